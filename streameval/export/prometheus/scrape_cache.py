"""Answer scrapes promptly, however long a large monitor takes to compute them.

A small monitor is computed for each scrape. A large one is computed just before the next scrape is
due, and a scrape that finds it unfinished gets the previous body, up to a stated age.
"""

import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from streameval.snapshot import Snapshot

MAX_RESULTS_AND_CLASSES = 500  # of a small monitor; each is 5 to 20 series
_SLICE_RESULT = 0.25  # of a whole model's, in cost
MAX_WAIT_SECONDS = 0.15
MAX_AGE_SECONDS = 60.0


class _CachedScrape(NamedTuple):
    snapshot: weakref.ref[Snapshot]  # A large one holds many summaries.
    text: bytes
    large: bool
    began: float
    took: float


class Scrapes:
    """Any thread may call `body`. A snapshot is written once, however many ask for it."""

    def __init__(
        self,
        snapshot: Callable[[], Snapshot],
        render: Callable[[Snapshot], bytes],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._snapshot, self._render, self._clock = snapshot, render, clock
        self._worker = ThreadPoolExecutor(1, "streameval-scrape")
        self._lock = threading.Lock()
        self._latest: _CachedScrape | None = None
        self._job: Future[bytes] | None = None
        self._ahead: threading.Timer | None = None
        self._asked = clock()

    def body(self) -> bytes:
        with self._lock:
            latest, now = self._latest, self._clock()
            interval, self._asked = now - self._asked, now
            if latest is not None and latest.large:
                # Twice the last duration, since the work shares its core with reading.
                self._start_after(interval - 2 * latest.took)
        if latest is None or not latest.large or now - latest.began > MAX_AGE_SECONDS:
            return self._worker.submit(self._compute).result()
        if now - latest.began < 3 * latest.took:
            return latest.text
        job = self._start()
        return job.result() if wait([job], MAX_WAIT_SECONDS).done else latest.text

    def close(self) -> None:
        if self._ahead is not None:
            self._ahead.cancel()
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _start_after(self, seconds: float) -> None:
        if self._ahead is not None:
            self._ahead.cancel()
        self._ahead = threading.Timer(seconds, self._start)
        self._ahead.daemon = True
        self._ahead.start()

    def _start(self) -> Future[bytes]:
        with self._lock:
            if self._job is None or self._job.done():
                self._job = self._worker.submit(self._compute)
            return self._job

    def _compute(self) -> bytes:
        began = self._clock()
        snapshot, latest = self._snapshot(), self._latest
        if latest is not None and snapshot is latest.snapshot():
            self._latest = latest._replace(began=began)
            return latest.text
        text = self._render(snapshot)
        classes = sum(len(model.class_counts) for model in snapshot.models.values())
        results = sum(_SLICE_RESULT if each.slice else 1 for each in snapshot.results)
        large = results + classes > MAX_RESULTS_AND_CLASSES
        done = self._clock()
        self._latest = _CachedScrape(weakref.ref(snapshot), text, large, began, done - began)
        return text
