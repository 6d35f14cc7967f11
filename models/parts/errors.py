"""The one exception that means "mend your input"."""


class InputError(ValueError):
    """The data, options or model cannot be used. The message names the cause and the mend."""
