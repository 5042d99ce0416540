"""The exceptions that every layer knows."""

from collections.abc import Iterable


class UserError(Exception):
    """A mistake the user can fix. The message is one sentence: the cause, then the remedy."""


class Unavailable(OSError):
    """A service cannot be used just now. The message says when or how to resume."""


class WorkFailed(RuntimeError):
    """Memory ran out, workers kept dying, or there is a bug. The message has the log's path."""


class Abandoned(Exception):
    """Ends a build on purpose, so that it does not count as failed."""


class Refused(UserError, Abandoned):
    """A new artefact is of no use to the command, so the old one stays as if nothing had run."""


class NeedsAnswer(UserError):
    """Input that can be read once the user answers a question, with a flag or in a form.

    `problem` is the message without its advice about flags. `choices` are the possible answers.
    """

    def __init__(self, problem: str, remedy: str, choices: Iterable[str] = ()) -> None:
        self.problem, self.choices = problem, list(choices)
        super().__init__(problem, remedy, self.choices)

    def __str__(self) -> str:
        return f"{self.problem}: {self.args[1]}."


class UnknownColumns(NeedsAnswer):
    """No column is known to hold the title or abstract. The choices are the table's headers."""


class AmbiguousDate(NeedsAnswer):
    """A date could be day first or month first. The choices are the values of `date_order`."""


class NoAbstract(NeedsAnswer):
    """No abstract can be read from a manuscript. The choices hold its title, if it has one."""
