"""The one kind of failure that a user should see."""


class TuneError(Exception):
    """A failure that the user reads as one message."""
