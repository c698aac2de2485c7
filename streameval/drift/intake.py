"""Brings rows to a watcher in batches of a useful size and, in a report, in order of time."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from streameval import codec
from streameval.batch import Batch
from streameval.drift.rows import Array, Rows
from streameval.drift.scratch import Scratch
from streameval.drift.spool import Spool
from streameval.drift.watcher import Watcher

_QUEUED_CELLS, _QUEUED_SECONDS = 2**14, 1.0
_MOST_ROWS = 2**18


class Queue:
    """Gathers a trickle of small batches, since the work on each has a fixed cost."""

    def __init__(self, work: Callable[[Batch], None], done: Callable[[], None]) -> None:
        self._work, self._done = work, done
        self._batches: list[Batch] = []
        self._cells, self._since = 0, math.inf

    def add(self, batch: Batch, now: float) -> None:
        cells = batch.size * (1 + len(batch.score_classes))
        if cells >= _QUEUED_CELLS:
            self._pass_on()
        self._batches.append(batch)
        self._cells, self._since = self._cells + cells, min(self._since, now)
        if now - self._since >= _QUEUED_SECONDS:
            self.flush()
        elif self._cells >= _QUEUED_CELLS:
            self._pass_on()

    def _pass_on(self) -> None:
        batch, self._batches, self._cells = Batch.concat(self._batches), [], 0
        for start in range(0, batch.size, _MOST_ROWS):
            self._work(batch[start : start + _MOST_ROWS])

    def flush(self) -> None:
        if self._since < math.inf:
            self._since = math.inf
            self._pass_on()
            self._done()


class Chronology:
    """Judges rows as they come while their times rise. If they stop, it starts again at the end."""

    def __init__(self, watcher: Watcher, scratch: Scratch | None) -> None:
        """With no ``scratch`` to sort in, rows are judged as they come."""
        self._watcher, self._scratch = watcher, scratch
        self._spool: Spool | None = None
        self._before_spool = b""
        self._unjudged = 0

    @property
    def count(self) -> int:
        return self._watcher.history.end + self._unjudged

    def add(self, rows: Rows, times: Array) -> None:
        if self._scratch and self._spool is None and not np.isnan(times).all():
            self._spool = Spool(self._scratch)
            self._watcher.catch_up()
            self._before_spool = codec.encode((self._watcher.state(), self._watcher.fixed_parts()))
        if self._spool:
            self._spool.add(rows, times)
        if self._spool and not self._spool.in_order:
            self._unjudged += len(rows)
        else:
            self._watcher.add(rows.adding(time=times))

    def finish(self) -> None:
        if self._spool and self._unjudged:
            self._watcher.restore(*codec.decode(self._before_spool))
            for rows in self._spool.sorted():
                self._watcher.add(rows)
        self._watcher.catch_up()
        self._spool, self._unjudged = None, 0
