"""The one exception that users are expected to see."""


class UserError(Exception):
    """A mistake the user can fix. The message is one sentence: the cause, then the remedy."""
