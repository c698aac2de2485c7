"""Pushed records, on their way from the server's thread to the pipeline's.

A sender is answered only once its records are durable, in one of two ways. A large request waits
for the checkpoint that counts it. A checkpoint costs too much for each of many small requests, so
one is written to the state as it came (the request log), and is deleted by the checkpoint
that counts it. Request keys are stored in both, so a retry counts once even across a crash.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import xxhash

from streameval.batch import Chunk
from streameval.errors import StateError
from streameval.formats.syntax.json_split import count_lines
from streameval.settings import Role
from streameval.sources.base import POSITION, QUEUE_POLL_SECONDS, READ_BYTES, Source
from streameval.sources.push_refusals import Refusals
from streameval.utils import heap
from streameval.utils.codec import Changes

MAX_QUEUED_BYTES = 32 * 2**20
MAX_QUEUED_REQUESTS = 10_000
REMEMBERED_REQUESTS = 10_000
SMALL_BYTES = 64 * 1024
MAX_LOGGED_BYTES = 2**20 - 1
# A checkpoint costs as much as thousands of records, so it waits this long for those still queued.
GATHER_SECONDS = 0.05
_OWN_CHUNK_BYTES = 2**20
_ENTRY_PREFIX = "request-"

Receipt = Future[None]


class Overloaded(Exception):
    """There is no room for the request now. Nothing of it was kept."""


class Stopped(Exception):
    """The source closed before the request was stored."""


class Delivery(msgspec.Struct, frozen=True):
    """The records of one request. This is also the stored form of a log entry."""

    lines: bytes
    records: int
    digest: int
    keyed: bool  # only a retry has the same digest
    kind: str  # a format is recognised once for each stream, so each kind has its own
    received_at: float

    @classmethod
    def of(cls, lines: bytes, key: str | None, kind: str) -> Delivery:
        seed = xxhash.xxh3_64_intdigest(ascii(key).encode())
        digest = xxhash.xxh3_64_intdigest(lines, seed)
        return cls(lines, count_lines(lines), digest, key is not None, kind, time.time())


class _PushPosition(msgspec.Struct, array_like=True):
    lines_read: int
    keys: list[int]
    refused: dict[str, int] = {}
    unanswered: list[int] = []  # the digests of stored requests whose senders got no 200


class _PushRequest(NamedTuple):
    delivery: Delivery
    receipt: Receipt
    entry: str | None = None  # its key in the request log, if its sender has been answered


class PushSource(Source):
    """``wake`` starts the pipeline's next step. ``commit`` stores entries, from any thread."""

    poll_seconds = QUEUE_POLL_SECONDS
    behind = False  # Logged requests do not set it: they gather until the pipeline's next poll.

    def __init__(
        self, role: Role, wake: Callable[[], None], commit: Callable[[Changes], None]
    ) -> None:
        self._path = f"/v1/{role}"
        self._wake, self._commit = wake, commit
        self.refusals = Refusals(self._path)
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "streameval-requests")
        self._closed = False
        self._started_at = time.time()
        # A request moves through these in order. A large one skips the first.
        self._unwritten: list[_PushRequest] = []
        self._queued: deque[_PushRequest] = deque()
        self._read: list[Receipt] = []
        self._saved: list[Receipt] = []
        self._entries_read: list[str] = []
        self._bytes_read = 0  # since the last checkpoint, which empties the request log
        self._next_entry = 0
        self._queued_bytes = 0
        self._commit_due = 0.0
        self._lines_read = 0
        self._keys_read: deque[int] = deque(maxlen=REMEMBERED_REQUESTS)
        self._by_key: dict[int, Receipt] = {}
        self._unanswered: dict[int, list[Receipt]] = {}

    def submit(self, delivery: Delivery) -> tuple[Receipt, bool]:
        """Queue records. Returns what resolves once they are durable, and whether it is a retry."""
        size = len(delivery.lines)
        with self._lock:
            if self._closed:
                raise Stopped
            if (earlier := self._earlier(delivery)) is not None:
                return earlier, True
            fullness = max(
                (self._queued_bytes + size) / MAX_QUEUED_BYTES,
                (len(self._queued) + len(self._unwritten) + 1) / MAX_QUEUED_REQUESTS,
            )
            # Large requests leave room for small ones, whose senders may never retry.
            if fullness > (1 if size <= SMALL_BYTES else 0.9):
                raise Overloaded
            request = _PushRequest(delivery, _receipt())
            self._track(request)
            # Once the pipeline lags, every sender waits for it, which slows them down.
            if size > MAX_LOGGED_BYTES or fullness > 0.5:
                self._await_checkpoint([request])
            else:
                self._unwritten.append(request)
                if len(self._unwritten) == 1:
                    self._writer.submit(self._write_log)
        return request.receipt, False

    def _track(self, request: _PushRequest) -> None:
        self._queued_bytes += len(request.delivery.lines)
        if request.delivery.keyed:
            self._by_key[request.delivery.digest] = request.receipt

    def _await_checkpoint(self, requests: list[_PushRequest]) -> None:
        self._queued += requests
        self.behind = True
        self._wake()

    def _write_log(self) -> None:
        """Store the small requests that have arrived, in one transaction, and answer them."""
        with self._lock:
            requests, self._unwritten = self._unwritten, []
        entries = {
            f"{_ENTRY_PREFIX}{n:016d}": each for n, each in enumerate(requests, self._next_entry)
        }
        self._next_entry += len(entries)
        try:
            self._commit({key: msgspec.msgpack.encode(r.delivery) for key, r in entries.items()})
        except StateError:
            # The checkpoint then either stores them, or stops the monitor and names the cause.
            with self._lock:
                self._await_checkpoint(requests)
            return
        with self._lock:
            self._queued += (each._replace(entry=key) for key, each in entries.items())
            if self._queued_bytes >= READ_BYTES // 2:
                self._wake()
        for each in requests:
            each.receipt.set_result(None)

    def expect_retry(self, digest: int, receipt: Receipt) -> None:
        """A sender with no key got no 200, so take the next equal request as its retry."""
        with self._lock:
            self._unanswered.setdefault(digest, []).append(receipt)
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
    def wants_commit(self) -> bool:
        waiting = bool(self._read) or self._bytes_read >= MAX_QUEUED_BYTES
        return waiting and (not self.behind or time.monotonic() >= self._commit_due)

    def read(self) -> list[Chunk]:
        chunks = []
        for (kind, written_at, _), run in groupby(self._take(), key=self._chunk_key):
            deliveries = list(run)
            if lines := sum(each.records for each in deliveries):
                data = b"".join(each.lines for each in deliveries)
                place = f"{self._path}:{kind}", self._path, self._lines_read + 1
                chunks.append(Chunk(data, *place, lines=lines, written_at=written_at))
                self._lines_read += lines
        return chunks

    def _chunk_key(self, delivery: Delivery) -> tuple[str, float | None, object]:
        """Small requests in a row share a chunk. A large one is its own, which spares a copy."""
        replayed = delivery.received_at < self._started_at
        written_at = delivery.received_at // 1 if replayed else None
        return delivery.kind, written_at, len(delivery.lines) >= _OWN_CHUNK_BYTES and object()

    def _take(self) -> list[Delivery]:
        taken, size = [], 0
        if not self._read:
            self._commit_due = time.monotonic() + GATHER_SECONDS
        with self._lock:
            while self._queued and size < READ_BYTES:
                delivery, receipt, entry = self._queued.popleft()
                taken.append(delivery)
                size += len(delivery.lines)
                if entry is None:
                    self._read.append(receipt)
                else:
                    self._entries_read.append(entry)
                if delivery.keyed:
                    if len(self._keys_read) == REMEMBERED_REQUESTS:
                        del self._by_key[self._keys_read[0]]
                    self._keys_read.append(delivery.digest)
            self._queued_bytes -= size
            self._bytes_read += size
            self.behind = bool(self._queued)
        return taken

    def status(self) -> dict[str, Any]:
        return {"bytes_behind": self._queued_bytes, **self.refusals.status()}

    def changes(self) -> Changes:
        """The position, and the deletion of the logged requests that have been read."""
        self._saved += self._read
        self._read = []
        saved = set(self._saved)
        with self._lock:
            unanswered = [
                digest
                for digest, receipts in self._unanswered.items()
                for receipt in receipts
                if receipt.done() or receipt in saved
            ]
        position = self._lines_read, list(self._keys_read), self.refusals.counts, unanswered
        entries, self._entries_read = self._entries_read, []
        return {POSITION: msgspec.msgpack.encode(_PushPosition(*position))} | dict.fromkeys(entries)

    def start(self, entries: Mapping[str, bytes]) -> None:
        if POSITION in entries:
            self._restore(entries[POSITION])
        self._replay_log(entries)

    def _restore(self, saved: bytes) -> None:
        position = msgspec.msgpack.decode(saved, type=_PushPosition)
        self._lines_read = position.lines_read
        self.refusals.counts |= position.refused
        self._keys_read.extend(position.keys)
        self._by_key.update(dict.fromkeys(self._keys_read, _STORED))
        for digest in position.unanswered:
            self.expect_retry(digest, _STORED)

    def _replay_log(self, entries: Mapping[str, bytes]) -> None:
        """Queue the requests that were answered, but not yet counted, when the last run ended."""
        for key in sorted(filter(is_logged_request, entries)):
            request = _PushRequest(
                msgspec.msgpack.decode(entries[key], type=Delivery), _STORED, key
            )
            self._track(request)
            self._await_checkpoint([request])
            self._next_entry = int(key.removeprefix(_ENTRY_PREFIX)) + 1

    def committed(self) -> None:
        if self._bytes_read > READ_BYTES:
            heap.trim()  # Large bodies leave holes that the next ones do not fit.
        self._bytes_read = 0
        receipts, self._saved = self._saved, []
        for receipt in receipts:
            receipt.set_result(None)

    def stop_accepting(self) -> None:
        """Afterwards the queue only shrinks, and no log entry is being written."""
        with self._lock:
            self._closed = True
        self._writer.shutdown()
        self.behind = bool(self._queued)

    def close(self) -> None:
        self.stop_accepting()
        queued = (each.receipt for each in self._queued if each.entry is None)
        receipts = [*self._saved, *self._read, *queued]
        self._saved, self._read, self._queued = [], [], deque()
        for receipt in receipts:
            receipt.set_exception(Stopped())


def is_logged_request(key: str) -> bool:
    return key.rpartition("/")[2].startswith(_ENTRY_PREFIX)


def _receipt() -> Receipt:
    receipt: Receipt = Future()
    receipt.set_running_or_notify_cancel()  # A sender that hangs up cannot cancel it.
    return receipt


_STORED = _receipt()
_STORED.set_result(None)
