"""Hours of the clock: where they end in a stream, and their place in the local week."""

from __future__ import annotations

from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from streameval.batch import Array, bucket_of
from streameval.utils.units import LAST_TIME

HOUR, DAY, WEEK = 3_600, 24, 168
NO_HOUR = -1
# The epoch was on a Thursday.
_SINCE_MONDAY = 3 * DAY


class HourEnds(NamedTuple):
    rows: Array  # the stream's length when each hour was seen to be over
    hours: Array  # one more than those: each hour that ended, then the one still open

    @classmethod
    def find(cls, rows: Array, times: Array, open_hour: int) -> HourEnds:
        """The clock never runs back, so a late or untimed row counts in the open hour."""
        hours = bucket_of(np.where(times < LAST_TIME, times, np.nan), HOUR)
        changes = np.flatnonzero(hours != np.append(np.nan, hours[:-1]))
        rows, hours = rows[changes], hours[changes]
        clock = np.fmax.accumulate(np.concatenate([[open_hour], hours])).astype(int)
        ends = np.flatnonzero((clock[1:] > clock[:-1]) & (clock[:-1] != NO_HOUR))
        return cls(rows[ends], np.append(clock[ends], clock[-1]))

    def first(self, count: int) -> HourEnds:
        return HourEnds(self.rows[:count], self.hours[: count + 1])


@lru_cache(4_096)
def _offset(day: int, zone: str) -> int:
    offset = datetime.fromtimestamp((day + 0.5) * DAY * HOUR, ZoneInfo(zone)).utcoffset()
    return round(offset.total_seconds() / HOUR) if offset else 0


def local(hours: Array, zone: str) -> Array:
    """Hours since the epoch as hours since a Monday's midnight in a time zone.

    >>> local(np.array([0]), "Asia/Tokyo") - 3 * DAY
    array([9])
    """
    if zone == "UTC":
        return hours + _SINCE_MONDAY
    days, day = np.unique(hours // DAY, return_inverse=True)
    offsets = np.array([_offset(each, zone) for each in days.tolist()], int)
    return np.asarray(hours + offsets[day] + _SINCE_MONDAY)
