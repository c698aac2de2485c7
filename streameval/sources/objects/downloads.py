"""A queue of objects, the first few of which are downloaded side by side."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO

from streameval.sources.objects.bucket import ListedObject, ObjectStore

_THREADS = 16
_OBJECTS_AHEAD = 32
_BYTES_AHEAD = 128 * 1024 * 1024

Download = Future[IO[bytes]]


class Downloads:
    def __init__(self, bucket: ObjectStore, wake: Callable[[], None]) -> None:
        """``wake`` is called, from another thread, whenever a download ends."""
        self._bucket, self._wake = bucket, wake
        self._threads = ThreadPoolExecutor(_THREADS, "streameval-objects")
        self._stop = threading.Event()
        self._waiting: deque[tuple[ListedObject, float]] = deque()
        self._started: deque[tuple[ListedObject, Download]] = deque()
        self.bytes = 0

    def __bool__(self) -> bool:
        return bool(self._started)

    def add(self, objects: Iterable[tuple[ListedObject, float]]) -> None:
        """Each object comes with the time before which it must not be read."""
        for listed, start in objects:
            self._waiting.append((listed, start))
            self.bytes += listed.size
        self._start_more()

    def first(self) -> tuple[ListedObject, Download]:
        return self._started[0]

    def drop_first(self) -> None:
        listed, download = self._started.popleft()
        discard(download)
        self.bytes -= listed.size
        self._start_more()

    def retry_failed(self) -> None:
        """They keep their places."""
        self._started = deque(
            (listed, self.fetch(listed.url) if each.done() and each.exception() else each)
            for listed, each in self._started
        )

    def fetch(self, url: str, start: float = 0.0) -> Download:
        """Download an object, whether or not it is in the queue."""

        def download() -> IO[bytes]:
            self._stop.wait(max(0.0, start - time.time()))
            return self._bucket.download(url, self._stop)

        started = self._threads.submit(download)
        started.add_done_callback(lambda _: self._wake())
        return started

    def close(self) -> None:
        self._stop.set()
        self._threads.shutdown(wait=False, cancel_futures=True)
        for _, download in self._started:
            discard(download)

    def _start_more(self) -> None:
        ahead = sum(listed.size for listed, _ in self._started)
        while self._waiting and len(self._started) < _OBJECTS_AHEAD and ahead < _BYTES_AHEAD:
            listed, start = self._waiting.popleft()
            self._started.append((listed, self.fetch(listed.url, start)))
            ahead += listed.size


def discard(download: Download) -> None:
    """Free its file, now or when it ends."""

    def close(ended: Download) -> None:
        if not ended.cancelled() and not ended.exception():
            ended.result().close()

    download.add_done_callback(close)
