"""One schema behind the command line, TOML files and the library's keyword arguments."""

from streameval.settings.loading import did_you_mean, load_settings, read_config
from streameval.settings.schema import Feed, Role, Settings, flag

__all__ = ["Feed", "Role", "Settings", "did_you_mean", "flag", "load_settings", "read_config"]
