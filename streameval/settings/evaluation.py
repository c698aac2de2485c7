"""The options that a reader must know to understand the figures."""

from streameval.settings.schema import Settings, flag

_KEYS = (
    *("where", "ignore_label", "threshold", "positive"),
    *("assume_label", "label_value", "weight_field", "by"),
)


def evaluation_options(settings: Settings) -> dict[str, list[str]]:
    """Those that were given, as on the command line.

    >>> evaluation_options(Settings(where=(("region", "eu"),), threshold=0.0))
    {'--where': ['region=eu'], '--threshold': ['0.0']}
    """
    given = {key: getattr(settings, key) for key in _KEYS}
    return {
        flag(key): [
            "=".join(each) if isinstance(each, tuple) else str(each)
            for each in (value if isinstance(value, tuple) else (value,))
        ]
        for key, value in given.items()
        if value not in (None, ())
    }
