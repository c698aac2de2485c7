"""Brings rows to a detector in batches of a useful size and, in a report, in order of time."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from streameval.batch import Array, Batch, BatchBuffer
from streameval.drift.detection.detector import Detector
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.sorting.external_sort import ExternalSort
from streameval.drift.sorting.spill_file import SpillFile
from streameval.utils import codec

_QUEUED_CELLS, _QUEUED_SECONDS = 2**14, 1.0
_MOST_ROWS = 2**18


class BatchQueue:
    """Buffers small batches for up to a second, since the work on each has a fixed cost."""

    def __init__(self, work: Callable[[Batch], None], done: Callable[[], None]) -> None:
        self._work, self._done = work, done
        self._buffer = BatchBuffer(Batch, _QUEUED_CELLS)
        self._since = math.inf

    def add(self, batch: Batch, now: float) -> None:
        cells = batch.size * (1 + len(batch.score_classes))
        if cells >= _QUEUED_CELLS:
            self._pass_on()
        self._since = min(self._since, now)
        if self._buffer.add(batch, cells):
            self._pass_on()
        if now - self._since >= _QUEUED_SECONDS:
            self.flush()

    def _pass_on(self) -> None:
        batch = self._buffer.take()
        for start in range(0, batch.size, _MOST_ROWS):
            self._work(batch[start : start + _MOST_ROWS])

    def flush(self) -> None:
        if self._since < math.inf:
            self._since = math.inf
            self._pass_on()
            self._done()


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

    def add(self, rows: CodedRows, times: Array) -> None:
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
