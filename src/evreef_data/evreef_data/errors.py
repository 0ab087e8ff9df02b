"""The one error that users are meant to read."""


class InputError(ValueError):
    """A file, setting or device cannot be used. The message is one line: what, then why."""
