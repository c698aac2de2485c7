"""Pushed records, on their way from the server's thread to the pipeline's.

A sender is answered only once a checkpoint holds its records. The keys of recent requests are in
that same checkpoint, so a retry counts once even if the monitor died before it could answer.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import msgspec
import xxhash

from streameval.batch import Chunk
from streameval.formats.syntax.json_split import count_lines
from streameval.settings import Role
from streameval.sources.base import READ_BYTES

MAX_QUEUED_BYTES = 64 * 2**20
MAX_QUEUED_REQUESTS = 10_000
REMEMBERED_REQUESTS = 10_000
# A commit costs as much as thousands of records, so it waits this long for those still queued.
GATHER_SECONDS = 0.05
_OWN_CHUNK_BYTES = 2**20

Receipt = Future[None]


class Overloaded(Exception):
    """There is no room for the request now. Nothing of it was kept."""


class Stopped(Exception):
    """The source closed before the request was stored."""


@dataclass(frozen=True, slots=True)
class Delivery:
    """The records of one request."""

    lines: bytes
    records: int
    digest: int
    keyed: bool  # the sender vouches that only a retry has the same digest
    kind: str  # a format is recognised once for each stream, so each kind has its own

    @classmethod
    def of(cls, lines: bytes, key: str | None, kind: str) -> Delivery:
        seed = xxhash.xxh3_64_intdigest(ascii(key).encode())
        digest = xxhash.xxh3_64_intdigest(lines, seed)
        return cls(lines, count_lines(lines), digest, key is not None, kind)


def _chunk_key(delivery: Delivery) -> tuple[str, object]:
    """Small requests in a row share a chunk. A large one is its own, which spares a copy."""
    return delivery.kind, len(delivery.lines) >= _OWN_CHUNK_BYTES and object()


class PushSource:
    name = "http"
    finished = False

    def __init__(self, role: Role, wake: Callable[[], None]) -> None:
        self._path = f"/v1/{role}"
        self._wake = wake
        self._lock = threading.Lock()
        self._closed = False
        # A request moves through these three in order.
        self._queued: deque[tuple[Delivery, Receipt]] = deque()
        self._read: list[Receipt] = []
        self._saved: list[Receipt] = []
        self._queued_bytes = 0
        self._commit_due = 0.0
        self._lines_read = 0
        self._keys_read: deque[int] = deque(maxlen=REMEMBERED_REQUESTS)
        self._by_key: dict[int, Receipt] = {}
        self._unanswered: dict[int, list[Receipt]] = {}

    def submit(self, delivery: Delivery) -> tuple[Receipt, bool]:
        """Queue records. Returns what resolves once they are durable, and whether it is a retry."""
        with self._lock:
            if self._closed:
                raise Stopped
            if (earlier := self._earlier(delivery)) is not None:
                return earlier, True
            full = self._queued_bytes + len(delivery.lines) > MAX_QUEUED_BYTES
            if full or len(self._queued) >= MAX_QUEUED_REQUESTS:
                raise Overloaded
            receipt: Receipt = Future()
            receipt.set_running_or_notify_cancel()  # A sender that hangs up cannot recall it.
            self._queued.append((delivery, receipt))
            self._queued_bytes += len(delivery.lines)
            if delivery.keyed:
                self._by_key[delivery.digest] = receipt
        self._wake()
        return receipt, False

    def expect_retry(self, delivery: Delivery, receipt: Receipt) -> None:
        """The sender got no 200, so take the next request with the same records as its retry."""
        if delivery.keyed:
            return
        with self._lock:
            self._unanswered.setdefault(delivery.digest, []).append(receipt)
            if len(self._unanswered) > REMEMBERED_REQUESTS:
                del self._unanswered[next(iter(self._unanswered))]

    def _earlier(self, delivery: Delivery) -> Receipt | None:
        if delivery.keyed:
            return self._by_key.get(delivery.digest)
        receipts = self._unanswered.pop(delivery.digest, [])
        if len(receipts) > 1:
            self._unanswered[delivery.digest] = receipts
        return receipts.pop() if receipts else None

    @property
    def behind(self) -> bool:
        return bool(self._queued)

    @property
    def wants_commit(self) -> bool:
        return bool(self._read) and (not self._queued or time.monotonic() >= self._commit_due)

    def read(self) -> list[Chunk]:
        chunks = []
        for (kind, _), run in groupby(self._take(), key=_chunk_key):
            deliveries = list(run)
            if lines := sum(each.records for each in deliveries):
                data = b"".join(each.lines for each in deliveries)
                stream = f"{self._path}:{kind}"
                chunks.append(Chunk(data, stream, self._path, self._lines_read + 1, lines=lines))
                self._lines_read += lines
        return chunks

    def _take(self) -> list[Delivery]:
        taken, size = [], 0
        if not self._read:
            self._commit_due = time.monotonic() + GATHER_SECONDS
        with self._lock:
            while self._queued and size < READ_BYTES:
                delivery, receipt = self._queued.popleft()
                taken.append(delivery)
                size += len(delivery.lines)
                self._read.append(receipt)
                if delivery.keyed:
                    if len(self._keys_read) == REMEMBERED_REQUESTS:
                        del self._by_key[self._keys_read[0]]
                    self._keys_read.append(delivery.digest)
            self._queued_bytes -= size
        return taken

    def status(self) -> dict[str, Any]:
        return {"bytes_behind": self._queued_bytes}

    def save(self) -> bytes:
        self._saved += self._read
        self._read = []
        return msgspec.msgpack.encode((self._lines_read, list(self._keys_read)))

    def restore(self, saved: bytes) -> None:
        self._lines_read, keys = msgspec.msgpack.decode(saved)
        stored: Receipt = Future()
        stored.set_result(None)
        self._keys_read.extend(keys)
        self._by_key.update(dict.fromkeys(self._keys_read, stored))

    def committed(self) -> None:
        receipts, self._saved = self._saved, []
        for receipt in receipts:
            receipt.set_result(None)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            receipts = [*self._saved, *self._read, *(receipt for _, receipt in self._queued)]
            self._saved, self._read, self._queued = [], [], deque()
        for receipt in receipts:
            receipt.set_exception(Stopped())
