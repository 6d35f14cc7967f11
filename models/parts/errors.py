"""The exception for input that the user must correct."""


class InputError(ValueError):
    """The data, options or model cannot be used. The message names the cause and the remedy."""
