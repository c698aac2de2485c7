"""On the driver: the clock that Spark's watermark follows, and so when Spark drops rows.

Rows are stamped with this clock, and dropped once it has advanced by the retention time. Dropping
cannot be undone, so the clock waits for where most of both sources' recent records are. It also
waits until the disk budget is full, unless rows have no time to tell the uses of an id apart.
"""

from collections.abc import Mapping
from math import floor, inf

import msgspec
import numpy as np

from streameval.integrations.spark.job import Job

# A source's position follows about this many of its latest records, so that no stray one moves it.
_POSITION_RECORDS = 100
# After a stop, a source that catches up at least this fast still finds its rows.
_MAX_SPEED = 2
_BYTES_PER_RECORD = 175


class ClockReading(msgspec.Struct, array_like=True):
    clock: float
    newest: float  # the latest time among the rows stamped from then until the next mark
    records: int = 0


class EvictionClock(msgspec.Struct):
    clock: int = 0
    marks: list[ClockReading] = []
    first_clock: int = 0
    advanced_at: float | None = None
    positions: dict[str, float] = {}  # by role

    def note(self, job: Job, role: str, steps: Mapping[int, int]) -> None:
        """Take the number of a micro-batch's records in each step of time."""
        times, counts = np.array(list(steps)) * job.step_seconds, list(steps.values())
        median = float(np.quantile(times, 0.5, weights=counts, method="inverted_cdf"))
        position = self.positions.get(role, median)
        weight = min(sum(counts) / _POSITION_RECORDS, 1)
        self.positions[role] = position + weight * (median - position)
        if not self.marks or self.clock - self.marks[-1].clock >= job.step_seconds:
            self.marks.append(ClockReading(self.clock, -inf))
        self.marks[-1].newest = max(self.marks[-1].newest, float(times.max()) + job.step_seconds)
        self.marks[-1].records += sum(counts)

    def advance(self, job: Job, now: float) -> int:
        retention = job.retention_seconds
        position = min(self.positions.get(role, -inf) for role in job.inputs)
        room = job.settings.disk_budget // _BYTES_PER_RECORD if job.timed else -1
        excess = sum(mark.records for mark in self.marks) - room
        done = position - retention - job.step_seconds
        while self.marks and excess > 0 and self.marks[0].newest < done:
            excess -= self.marks.pop(0).records
        limit = self.marks[0].clock + retention if self.marks else inf
        if self.advanced_at is None:
            self.clock = max(self.clock, floor(min(now, limit)))
            self.first_clock, self.advanced_at = self.first_clock or self.clock, now
        elif (elapsed := now - self.advanced_at) >= 1:  # The clock counts whole seconds.
            limit = min(now, limit, self.clock + _MAX_SPEED * elapsed)
            limit = limit if job.timed else min(limit, position)
            self.clock, self.advanced_at = floor(max(self.clock, limit)), now
        return self.clock

    def first_drop(self, job: Job) -> float:
        """No row is dropped until the clock has passed this."""
        return self.first_clock + job.retention_seconds
