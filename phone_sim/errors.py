"""The error that a phone's user is shown."""


class PhoneError(Exception):
    """Something the user can act on, in one line."""
