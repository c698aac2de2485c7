"""The consecutive periods of a report, by prediction time or by row number."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from streameval.batch import Floats, Rows, group_rows
from streameval.summary import Summary
from streameval.units import Span
from streameval.windows.bucket import Bucket

_DAY = 86_400
_WEEK = 7 * _DAY
_FIRST_MONDAY = 4 * _DAY
# Every zone changes its offset on a quarter of an hour.
_OFFSET_STEP = 900
_EPOCH = datetime(1970, 1, 1)


class Calendar:
    """Numbers periods. Days begin at midnight in the given zone, and weeks on a Monday."""

    def __init__(self, span: Span, timezone: str) -> None:
        self.span = span
        self._length = span.rows or span.seconds
        self._origin = _FIRST_MONDAY if span.seconds and span.seconds % _WEEK == 0 else 0
        local = timezone != "UTC" and span.seconds and span.seconds % _DAY == 0
        self._zone = ZoneInfo(timezone) if local else UTC

    def split(self, places: Floats) -> Iterator[tuple[int | None, Rows]]:
        """Rows by period, given their times or row numbers; None for those with no time."""
        untimed = np.isnan(places)
        places = np.where(untimed, 0, places)
        if self._zone is not UTC:
            steps, step = np.unique(places // _OFFSET_STEP, return_inverse=True)
            places = places + np.take([self._offset(at * _OFFSET_STEP) for at in steps], step)
        periods = np.floor((places - self._origin) / self._length).astype(np.int64)
        none = int(periods.min()) - 1
        periods[untimed] = none
        for period, rows in group_rows(periods):
            yield (None if period == none else period), rows

    def start(self, period: int) -> float:
        start = period * self._length + self._origin
        if self._zone is UTC:
            return start
        return (_EPOCH + timedelta(seconds=start)).replace(tzinfo=self._zone).timestamp()

    def _offset(self, time: float) -> float:
        return (datetime.fromtimestamp(time, self._zone).utcoffset() or timedelta()).total_seconds()


class Periods:
    """A summary for each period. All but the one last added to are packed."""

    def __init__(self) -> None:
        self.buckets: dict[int, Bucket] = {}
        self._open: int | None = None

    def add(self, summary: Summary, period: int) -> None:
        if self._open is not None and period != self._open:
            self.buckets[self._open].pack()
        self._open = period
        self.buckets.setdefault(period, Bucket()).add(summary)
