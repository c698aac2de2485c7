"""One time, as people log it, to epoch seconds. What could be read two ways is not read."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from math import nan
from zoneinfo import ZoneInfo

# Epoch seconds up to the year 5138; a larger number is in a finer unit.
LATEST_SECONDS = 1e11
# As epoch times, 20250304, 202503041015 and 20250304101506 would be decades or centuries away.
COMPACT_DATE_RANGES = ((2e7, 2.1e7), (2e11, 2.1e11), (2e13, 2.1e13))

_COMPACT = re.compile(r"(20\d\d[01]\d[0-3]\d)(\d{4}|\d{6})?")
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]{{0,6}}"
_DAY_FIRST = rf"(?P<day>\d\d?)[ /-]{_MONTH}[ /-](?P<year>\d{{4}})"
_DAY_SECOND = rf"{_MONTH} (?P<day>\d\d?),? (?P<year>\d{{4}})"
_DATES = [
    re.compile(rf"(?:[a-z]{{3,9}},? )??{date}", re.I | re.A)
    for date in (r"(?P<year>\d{4})[/.](?P<month>\d\d?)[/.](?P<day>\d\d?)", _DAY_FIRST, _DAY_SECOND)
]


def number_time(number: float, zone: str = "UTC") -> float:
    """A compact date, or an epoch time in the one unit that gives a date near ours. Else NaN.

    >>> number_time(1.7e9), number_time(1.7e18), number_time(20250304), number_time(-1)
    (1700000000.0, 1700000000.0, 1741046400.0, nan)
    """
    if 1e8 < number < LATEST_SECONDS:
        return number
    if number % 1 == 0 and (compact := _COMPACT.fullmatch(f"{number:.0f}")):
        with suppress(ValueError):
            return datetime_time(datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}"), zone)
    for _ in range(3):
        number = number / 1000 if number >= LATEST_SECONDS else number
    return number if 0 <= number < LATEST_SECONDS else nan


def text_time(text: str, zone: str = "UTC", layout: str | None = None) -> float:
    """The time in text, or NaN. ``layout`` is for `strptime`, and is tried first.

    >>> text_time("1700000000"), text_time("14 Nov 2023 22:13:20 GMT"), text_time("04/03/2025")
    (1700000000.0, 1700000000.0, nan)
    """
    text = text.strip()
    if layout is not None:
        with suppress(ValueError, OverflowError, re.error):
            return datetime_time(datetime.strptime(text, layout), zone)
    with suppress(ValueError):
        return number_time(float(text.replace(",", ".")), zone)
    text = re.sub(r" ?(UTC|GMT|z)$", "Z", text)
    if date := next(filter(None, (pattern.match(text) for pattern in _DATES)), None):
        month = date["month"].lower()
        month = str(_MONTHS.index(month) + 1) if month in _MONTHS else month
        text = f"{date['year']}-{month:0>2}-{date['day']:0>2}{text[date.end() :]}"
    try:
        return datetime_time(datetime.fromisoformat(re.sub(r" (?=[+-]\d)", "", text)), zone)
    except (ValueError, OverflowError):
        return nan


def datetime_time(moment: datetime, zone: str = "UTC") -> float:
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC if zone == "UTC" else ZoneInfo(zone))
    return moment.timestamp()
