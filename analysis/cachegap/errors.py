"""The errors that cachegap raises on purpose."""


class InputError(ValueError):
    """Input that cannot be used. The message names the cause and, where there is one, the cure."""


class TooLittleData(ValueError):
    """The data is valid but cannot support the estimate. The message says why, as a sentence."""
