"""Times as epoch seconds: from Python's values, from numbers in any unit, and across zones."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from math import inf, isnan
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from streameval.batch import Floats
from streameval.columns.containers import has_zone
from streameval.columns.numeric import number, numbers
from streameval.errors import InputError
from streameval.values.classes import is_missing, means_no_value
from streameval.values.times import (
    COMPACT_DATE_RANGES,
    LATEST_SECONDS,
    datetime_time,
    number_time,
    text_time,
)

_QUARTER_HOUR = 900  # zones change their offset only on one


def seconds(value: Any, zone: str = "UTC") -> float:
    """Epoch seconds, or NaN, from a datetime, text or a number. One with no zone is in ``zone``."""
    if isinstance(value, str):
        if isnan(parsed := text_time(value, zone)) and not means_no_value(value):
            raise InputError("cannot read the timestamp; give ISO 8601 text or an epoch time")
        return parsed
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, date) and not is_missing(value):
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        return datetime_time(moment, zone)
    return number_time(number(value, "timestamp"), zone)


def times(values: Any, zone: str = "UTC") -> Floats:
    array = np.asarray(values)
    if array.dtype.kind == "M":
        shown = np.asarray((array - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
        return shown if has_zone(values) else from_local(shown, zone)
    if array.dtype.kind in "iuf":
        return number_times(numbers(array, "timestamp"), zone)
    return np.reshape([seconds(value, zone) for value in array.ravel().tolist()], array.shape)


def number_times(values: Floats, zone: str = "UTC") -> Floats:
    """`number_time` of each. Epoch times need only divisions, so few values reach it.

    >>> number_times(np.array([1.7e9, 1.7e12, 20250304, -1])).tolist()
    [1700000000.0, 1700000000.0, 1741046400.0, nan]
    """
    times, low, high = (
        values,
        np.fmin.reduce(values, None, initial=inf),
        np.fmax.reduce(values, None, initial=0),
    )
    for _ in range(3):
        if (finer := times >= LATEST_SECONDS).any():
            times = times / 1000 if finer.all() else np.where(finer, times / 1000, times)
    for start, end in (*COMPACT_DATE_RANGES, (-inf, 0), (LATEST_SECONDS * 1e9, inf)):
        if low <= end and high >= start and (rows := (values >= start) & (values <= end)).any():
            distinct, places = np.unique(values[rows], return_inverse=True)
            times = times.copy()
            times[rows] = np.take([number_time(each, zone) for each in distinct.tolist()], places)
    return times


def to_local(times: Floats, zone: str) -> Floats:
    """What the zone's clocks show at epoch times, in seconds since they showed 1970."""
    if zone == "UTC":
        return times
    return times + _offsets(times, lambda at: datetime.fromtimestamp(at, ZoneInfo(zone)))


def from_local(times: Floats, zone: str) -> Floats:
    """Undo `to_local`. A time that the clocks show twice is the earlier."""
    if zone == "UTC":
        return times
    origin = datetime(1970, 1, 1, tzinfo=ZoneInfo(zone))
    return times - _offsets(times, lambda at: origin + timedelta(seconds=at))


def _offsets(times: Floats, moment: Callable[[float], datetime]) -> Floats:
    quarters, rows = np.unique(np.floor(np.nan_to_num(times) / _QUARTER_HOUR), return_inverse=True)
    offsets = (moment(each * _QUARTER_HOUR).utcoffset() for each in quarters.tolist())
    return np.array([(each or timedelta()).total_seconds() for each in offsets]).take(rows)
