"""Times as epoch seconds: from Python's values, from numbers in any unit, and across zones."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from math import nan
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from streameval.batch import Floats
from streameval.columns.numeric import number, numbers
from streameval.errors import InputError
from streameval.values.classes import is_missing

# Epoch seconds up to the year 5138; a larger number is in a finer unit.
LATEST_SECONDS = 1e11
_QUARTER_HOUR = 900  # zones change their offset only on one


def seconds(value: Any) -> float:
    """Epoch seconds from a datetime, ISO text or an epoch number in any unit. No zone means UTC."""
    try:
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        elif isinstance(value, str):
            value = datetime.fromisoformat(value.strip())
        if is_missing(value) or value != value:
            return nan
        if isinstance(value, date):
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except ValueError as error:
        raise InputError(f"cannot read the timestamp: {error}") from None
    epoch = number(value, "timestamp")
    return epoch if abs(epoch) < LATEST_SECONDS else float(epoch_seconds(np.array(epoch)))


def times(values: Any) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind == "M":
        return np.asarray((array - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if array.dtype.kind in "iuf":
        return epoch_seconds(numbers(array, "timestamp"))
    return np.array([seconds(value) for value in array.tolist()], np.float64)


def epoch_seconds(epochs: Floats) -> Floats:
    """Seconds, milliseconds, microseconds or nanoseconds: only one gives a date near ours.

    A number too large for any of them stays at `LATEST_SECONDS` or beyond.

    >>> epoch_seconds(np.array([1.7e9, 1.7e12, 1.7e18])).tolist()
    [1700000000.0, 1700000000.0, 1700000000.0]
    """
    for _ in range(3):
        if not (finer := np.abs(epochs) >= LATEST_SECONDS).any():
            break
        epochs = epochs / 1000 if finer.all() else np.where(finer, epochs / 1000, epochs)
    return epochs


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
