"""The errors a user can cause. Each message names the cause and the remedy."""


class StreamevalError(Exception):
    """Base of every error below. The command line prints it and exits with 2."""


class SettingsError(StreamevalError, ValueError):
    """An option, or a combination of options, cannot work."""


class InputError(StreamevalError, ValueError):
    """Data cannot be read or evaluated as given."""


class StateError(StreamevalError):
    """Stored state cannot be opened or written."""
