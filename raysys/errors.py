"""The exceptions that every layer knows."""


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
