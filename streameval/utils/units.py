"""Times, durations, row counts and sizes as people write them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from numbers import Integral

DAY = 86_400
# In the year 6325. Much later times are outside the calendar.
LAST_TIME = 2**37

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_BYTES = {"b": 1} | {
    prefix + suffix: base ** (power + 1)
    for power, prefix in enumerate("kmgt")
    for suffix, base in (("b", 1000), ("ib", 1024))
}
_MONTH = 30 * DAY
_QUANTITY = re.compile(r"\s*(\d[\d_]*(?:\.\d+)?)\s*([a-z]*)\s*")


@dataclass(frozen=True)
class Span:
    """The length of a window or period: either ``seconds`` or ``rows``, with the other 0.

    A period of calendar ``months`` has only a nominal length in seconds.
    """

    name: str = field(compare=False)
    seconds: float = 0.0
    rows: int = 0
    months: int = 0


def _quantity(value: object, units: dict[str, int], example: str) -> float:
    match = _QUANTITY.fullmatch(str(value).lower())
    if match and "m" in units and str(value).rstrip().endswith("M"):
        raise ValueError("M could mean minutes or months; write m for minutes, or mo in --every")
    if match is None or match[2] not in units or float(match[1]) <= 0:
        raise ValueError(f"write it like {example}")
    return float(match[1]) * units[match[2]]


def parse_seconds(value: object) -> float:
    """
    >>> parse_seconds("1.5h")
    5400.0
    """
    if isinstance(value, timedelta):
        value = f"{value.total_seconds():f}s"
    return _quantity(value, _SECONDS, "30s, 5m, 1h, 14d or 2w")


def parse_bytes(value: object) -> int:
    """
    >>> parse_bytes("2 MB")
    2000000
    """
    return int(_quantity(value, _BYTES, "500MB or 20GB"))


def parse_span(value: object) -> Span:
    """
    >>> parse_span("5m").seconds, parse_span(1000).name
    (300.0, '1000rows')
    """
    if isinstance(value, Span):
        return value
    if isinstance(value, timedelta):
        value = format_seconds(value.total_seconds())
    text = f"{value}rows" if isinstance(value, Integral) else str(value).replace(" ", "")
    amount, text = _quantity(text, _SECONDS | {"rows": 1}, "5m, 1h, 7d or 1000rows"), text.lower()
    if not text.endswith("rows"):
        return Span(text, seconds=amount)
    if not amount.is_integer():
        raise ValueError("give a whole number of rows")
    return Span(f"{int(amount)}rows", rows=int(amount))


def parse_period(value: object) -> Span:
    """A span, or calendar months.

    >>> parse_period("3mo").months, parse_period("3m").seconds
    (3, 180.0)
    """
    if not str(value).lower().rstrip().endswith("mo"):
        return parse_span(value)
    months = _quantity(value, {"mo": 1}, "1mo or 3mo")
    if not months.is_integer() or months > 1200:
        raise ValueError("give a whole number of months, up to 1200")
    return Span(f"{int(months)}mo", seconds=months * _MONTH, months=int(months))


def format_seconds(seconds: float) -> str:
    """
    >>> format_seconds(1_209_600), format_seconds(90)
    ('14d', '90s')
    """
    for unit in "dhm":
        if seconds and seconds % _SECONDS[unit] == 0:
            return f"{int(seconds // _SECONDS[unit])}{unit}"
    return f"{seconds:.3f}".rstrip("0").rstrip(".") + "s"


def whole_units(seconds: float, rounding: Callable[[float], int]) -> int:
    """Rounded to the largest unit, up to days, that fits twice.

    >>> format_seconds(whole_units(44.2 * DAY, round)), format_seconds(whole_units(5430, int))
    ('44d', '90m')
    """
    unit = next((unit for unit in (DAY, 3600, 60) if seconds >= 2 * unit), 1)
    return rounding(seconds / unit) * unit


def format_time(time: float, seconds: bool = True) -> str:
    """
    >>> format_time(90), format_time(90, seconds=False)
    ('1970-01-01 00:01:30 UTC', '1970-01-01 00:01 UTC')
    """
    moment = datetime.fromtimestamp(time, UTC)
    return f"{moment:%Y-%m-%d %H:%M:%S} UTC" if seconds else f"{moment:%Y-%m-%d %H:%M} UTC"
