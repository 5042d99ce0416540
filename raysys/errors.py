"""The exceptions that every layer knows. Users are expected to see only the first."""


class UserError(Exception):
    """A mistake the user can fix. The message is one sentence: the cause, then the remedy."""


class Abandoned(Exception):
    """Ends a build on purpose, so that it does not count as failed."""
