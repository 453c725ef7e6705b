"""The errors that cachegap raises on purpose."""

import shlex


class InputError(ValueError):
    """Input that cannot be used. The message names the cause, and any cure."""


class TooLittleData(ValueError):
    """Valid data that cannot support the estimate. The message is a sentence on why."""


class NoData(InputError):
    """A file that holds no requests, times or gaps. In a folder it is passed over."""


class Unclear(InputError):
    """Input that can be read in more than one way, so the user is asked.

    `options` are the command-line arguments that give the likeliest answers.
    """

    def __init__(self, questions: list[str], options: list[str]) -> None:
        super().__init__(questions, options)
        self.questions, self.options = questions, options

    def __str__(self) -> str:
        likeliest = [f"Likeliest: {shlex.join(self.options)}"] if self.options else []
        return "\n".join(self.questions + likeliest)

    @classmethod
    def joined(cls, errors: "list[Unclear]") -> "Unclear":
        """The questions of several files, with each answer once."""
        questions = [question for error in errors for question in error.questions]
        answers: list[tuple[str, ...]] = []  # each is an option with its value, if any
        for word in (word for error in errors for word in error.options):
            answers.append((word,) if word.startswith("--") else (*answers.pop(), word))
        options = [word for answer in dict.fromkeys(answers) for word in answer]
        return cls(questions, options)
