"""The book's machinery: `page` is what notebooks call, and `build` turns the notebooks into a site."""

FORMATS = ("svg", "pdf", "png", "csv")


class BuildError(RuntimeError):
    """The book could not be built. The message says where it failed and why."""
