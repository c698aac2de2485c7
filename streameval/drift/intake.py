"""Brings rows to a watcher in batches of a useful size and, in a report, in order of time."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from streameval import codec
from streameval.batch import Batch
from streameval.drift.rows import Array, Rows
from streameval.drift.spool import Spool
from streameval.drift.watcher import LONGEST_STEP, Watcher

_QUEUED_ROWS, _QUEUED_SECONDS = 4_096, 1.0


class Queue:
    """Gathers a trickle of small batches, since each pass over the signals has a fixed cost."""

    def __init__(self, work: Callable[[Batch], None], done: Callable[[], None]) -> None:
        self._work, self._done = work, done
        self._batches: list[Batch] = []
        self._rows, self._since = 0, 0.0

    def add(self, batch: Batch, now: float) -> None:
        if batch.size >= _QUEUED_ROWS:
            self.flush()
        self._since = self._since if self._batches else now
        self._batches.append(batch)
        self._rows += batch.size
        if self._rows >= _QUEUED_ROWS or now - self._since >= _QUEUED_SECONDS:
            self.flush()

    def flush(self) -> None:
        if not self._batches:
            return
        batch, self._batches, self._rows = Batch.concat(self._batches), [], 0
        for start in range(0, batch.size, LONGEST_STEP):
            self._work(batch[start : start + LONGEST_STEP])
        self._done()


class Chronology:
    """Judges rows as they come while their times rise. If they stop, it starts again at the end."""

    def __init__(self, watcher: Watcher, sorts: bool) -> None:
        self._watcher, self._sorts = watcher, sorts
        self._spool: Spool | None = None
        self._before_spool = b""
        self._unjudged = 0

    @property
    def count(self) -> int:
        return self._watcher.history.end + self._unjudged

    def add(self, rows: Rows, times: Array) -> None:
        if self._sorts and self._spool is None and not np.isnan(times).all():
            self._spool = Spool()
            self._before_spool = codec.encode((self._watcher.state(), self._watcher.fixed_parts()))
        if self._spool:
            self._spool.add(rows, times)
        if self._spool and not self._spool.in_order:
            self._unjudged += len(rows)
        else:
            self._watcher.add(rows.adding(time=times))

    def pause(self) -> None:
        """No more rows are at hand. Only a live monitor is in a hurry for its verdicts."""
        if self._watcher.live:
            self._watcher.catch_up()

    def finish(self) -> None:
        if self._spool and self._unjudged:
            self._watcher.restore(*codec.decode(self._before_spool))
            for rows in self._spool.sorted():
                self._watcher.add(rows)
        if self._spool:
            self._spool.close()
        self._watcher.catch_up()
        self._spool, self._unjudged = None, 0
