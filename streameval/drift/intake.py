"""Brings rows to a detector in batches of a useful size and in the order of their predictions."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from streameval.batch import Batch, BatchBuffer
from streameval.drift.detection.detector import Detector
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.encoding.recent_rows import KEPT_ROWS
from streameval.drift.sorting.external_sort import ExternalSort
from streameval.drift.sorting.reorder_buffer import ReorderBuffer
from streameval.drift.sorting.spill_file import SpillFile
from streameval.utils import codec

_QUEUED_CELLS = 2**14
_MOST_ROWS = 2**18
# A batch of labels has ended after this long with no more, or is taken to after this long in all.
_QUIET_SECONDS, _LONGEST_SECONDS = 2.0, 60.0


class BatchQueue:
    """Buffers small batches, since the work on each has a fixed cost."""

    def __init__(self, work: Callable[[Batch, float], None]) -> None:
        self._work, self._buffer = work, BatchBuffer(Batch, _QUEUED_CELLS)
        self._latest = 0.0  # when a batch last came

    def add(self, batch: Batch, now: float) -> None:
        cells = batch.size * (1 + len(batch.score_classes))
        if cells >= _QUEUED_CELLS:
            self.flush()
        self._latest = now
        if self._buffer.add(batch, cells):
            self.flush()

    def flush(self) -> None:
        batch = self._buffer.take()
        for start in range(0, batch.size, _MOST_ROWS):
            self._work(batch[start : start + _MOST_ROWS], self._latest)


class ArrivalOrder:
    """Holds a live stream's rows until their batch has ended, and judges them in order."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self.held = detector, ReorderBuffer()
        self._first = self._last = math.inf  # when the held rows came, if since a restart

    @property
    def count(self) -> int:
        return self._detector.recent.end + self.held.size

    def add(self, rows: CodedRows, batch: Batch, now: float) -> None:
        known = np.full(batch.size, np.nan) if batch.known_at is None else batch.known_at
        times = np.asarray(known if batch.time is None else batch.time, float)
        if np.array_equal(times, known):
            known = times  # One array is a quarter less to hold.
        elif (untimed := np.isnan(times)).any():
            times = np.where(untimed, known, times)
        rows = rows.replace(time=times, known_at=known)
        if batch.time is None and batch.serial is None:
            if self.held.size:
                self.finish()
            self._detector.add(rows)
            return
        self._first, self._last = min(self._first, now) if self.held.size else now, now
        # Times and serial numbers cannot be compared, so these all come before any time.
        places = times if batch.time is not None else batch["serial"] - 2.0**52
        if self.held.add(rows.replace(place=places, serial=batch.serial)):
            self.finish()

    def pause(self, now: float) -> None:
        """The sources have nothing unread, though more of a batch may be on its way."""
        self._first, self._last = min(self._first, now), min(self._last, now)
        waiting = 0 <= now - self._last < _QUIET_SECONDS and now - self._first < _LONGEST_SECONDS
        if not (waiting and self.held.is_sorted_by_score()):
            self.finish()

    def finish(self) -> None:
        count = self.held.size
        for rows in self.held.take():
            self._detector.add(rows)
        self._detector.catch_up()
        if count > KEPT_ROWS // 2:
            self._detector.recent.detach()


class TimeOrder:
    """Judges rows as they come while their times rise. If they stop, it starts again at the end."""

    def __init__(self, detector: Detector, spill: SpillFile | None) -> None:
        """With no ``spill`` to sort in, rows are judged as they come."""
        self._detector, self._spill = detector, spill
        self._sort: ExternalSort | None = None
        self._before_sort = b""
        self._unjudged = 0

    @property
    def count(self) -> int:
        return self._detector.recent.end + self._unjudged

    def add(self, rows: CodedRows, batch: Batch, now: float) -> None:
        times = np.full(batch.size, np.nan) if batch.time is None else batch.time
        if self._spill and self._sort is None and not np.isnan(times).all():
            self._sort = ExternalSort(self._spill)
            self._detector.catch_up()
            self._before_sort = codec.encode((self._detector.state(), self._detector.fixed_parts()))
        if self._sort:
            self._sort.add(rows, times)
        if self._sort and not self._sort.in_order:
            self._unjudged += len(rows)
        else:
            self._detector.add(rows.replace(time=times))

    def finish(self) -> None:
        if self._sort and self._unjudged:
            self._detector.restore(*codec.decode(self._before_sort))
            for rows in self._sort.sorted():
                self._detector.add(rows)
        self._detector.catch_up()
        self._sort, self._unjudged = None, 0
