"""Each signal's counts in the latest hours that had rows."""

from __future__ import annotations

import msgspec
import numpy as np

from streameval.batch import Array
from streameval.drift.band.hours import HOUR, WEEK
from streameval.drift.band.normal import BySignal

KEPT_HOURS = 12 * WEEK
# Whether an hour may be learned from. One in an early incident may be, until others replace it.
USABLE, PROVISIONAL, EXCLUDED = range(3)


class HourlyCounts(BySignal):
    """By signal and hour. This is a stored form."""

    trials: Array
    losses: Array
    use: Array


class HourlyHistory(msgspec.Struct):
    """Hours are numbered from 0 in the order that they ended. This is a stored form."""

    counts: HourlyCounts
    hours: Array  # since the epoch
    end_rows: Array
    bursts: Array  # the angle of a short fall that recurs so often as to be normal
    first: int = 0

    @classmethod
    def empty(cls) -> HourlyHistory:
        counts = HourlyCounts(
            *(np.zeros((0, 0), dtype) for dtype in (np.float32, np.float32, np.int8))
        )
        return cls(counts, np.zeros(0, int), np.zeros(0, int), np.zeros(0))

    @property
    def end(self) -> int:
        return self.first + len(self.hours)

    def extended(self, counts: HourlyCounts, hours: Array, end_rows: Array) -> HourlyHistory:
        own = self.counts
        return HourlyHistory(
            HourlyCounts(
                np.hstack([own.trials, counts.trials], dtype=np.float32),
                np.hstack([own.losses, counts.losses], dtype=np.float32),
                np.hstack([own.use, counts.use], dtype=np.int8),
            ),
            np.append(self.hours, hours),
            np.append(self.end_rows, end_rows),
            np.append(self.bursts, np.zeros(len(hours))),
            self.first,
        )

    def between(self, start: int, stop: int) -> HourlyHistory:
        start = max(start, self.first)
        kept, own = slice(start - self.first, stop - self.first), self.counts
        counts = HourlyCounts(own.trials[:, kept], own.losses[:, kept], own.use[:, kept])
        return HourlyHistory(
            counts, self.hours[kept], self.end_rows[kept], self.bursts[kept], start
        )

    def hour_of(self, row: int) -> int:
        return self.first + int(self.end_rows.searchsorted(row, "right"))

    def time_at(self, row: int) -> float | None:
        at = self.hour_of(row) - self.first
        return float(self.hours[at]) * HOUR if at < len(self.hours) else None

    def first_row(self, hour: int) -> int:
        return int(self.end_rows[max(hour - 1 - self.first, 0)])
