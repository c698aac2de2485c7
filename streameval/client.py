"""Send predictions and labels from serving code to ``streameval watch http``.

Logging never waits for the network and never raises for a value. A record is either stored by the
monitor once, however often its batch is retried, or counted in `Client.dropped`.
"""

from __future__ import annotations

import http.client
import logging
import multiprocessing.util
import os
import random
import threading
import time
import weakref
from collections import deque
from contextlib import closing
from datetime import datetime
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec

from streameval.errors import SettingsError

logger = logging.getLogger(__name__)

_BATCH_BYTES = 2**20
_MAX_RECORD_BYTES = 8 * 2**20  # so that no batch is too large for the monitor
_REQUEST_SECONDS = 60.0
_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 2.0
_WARN_EVERY_SECONDS = 60.0
# These condemn the batch itself. Anything else, a wrong token included, may yet be put right.
_FINAL_STATUSES = (400, 413, 415)
_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}


def _plain(value: Any) -> Any:
    """NumPy, pandas and PyTorch values, without importing any of them."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, datetime):
        return value.isoformat()
    return str(value)


_encode = msgspec.json.Encoder(enc_hook=_plain).encode


class Client:
    """Batches records and posts them from a thread. Safe across threads and forks.

    Args:
        url: The monitor's address.
        token: Its bearer token; by default ``$STREAMEVAL_TOKEN``.
        model: The model of predictions that name none.
        max_queue_bytes: Past this many unsent bytes, new records are dropped.
        flush_seconds: How long a record may wait for others to share its request.
        exit_seconds: How long `close`, or the end of the process, waits for unsent records.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:19637",
        *,
        token: str | None = None,
        model: str | None = None,
        max_queue_bytes: int = 64 * 2**20,
        flush_seconds: float = 0.2,
        exit_seconds: float = 10.0,
    ) -> None:
        self._endpoint = _Endpoint(url, token or os.environ.get("STREAMEVAL_TOKEN", ""))
        self._model = model
        self._max_queue_bytes = max_queue_bytes
        self._flush_seconds = flush_seconds
        self._exit_seconds = exit_seconds
        self._closed = False
        self._start_afresh()
        _clients.add(self)

    def _start_afresh(self) -> None:
        """Also runs after a fork: the parent sends what it had queued, and its locks are unsafe."""
        self._lock = threading.RLock()
        self._progress = threading.Condition(self._lock)
        self._flushing = 0
        self._sender: threading.Thread | None = None
        self._predictions: deque[bytes] = deque()
        self._labels: deque[bytes] = deque()
        self._queued_bytes = 0
        self._warned_at: dict[str, float] = {}
        self._accepted = {"predictions": 0, "labels": 0}
        self._settled = {"predictions": 0, "labels": 0}
        self.sent = 0
        self.dropped = 0

    def log_prediction(
        self,
        id: object,
        prediction: object = None,
        *,
        score: object = None,
        confidence: float | None = None,
        model: str | None = None,
        version: object = None,
        timestamp: float | datetime | None = None,
        weight: float | None = None,
        label: object = None,
        **fields: object,
    ) -> None:
        """Queue a prediction, made now unless ``timestamp`` says when. ``fields`` are for --by."""
        record = {
            "id": id.decode(errors="replace") if isinstance(id, bytes) else id,
            "timestamp": time.time() if timestamp is None else timestamp,
        }
        if prediction is not None:
            record["prediction"] = prediction
        if score is not None:
            record["score"] = score
        if confidence is not None:
            record["confidence"] = confidence
        if model := model or self._model:
            record["model"] = model
        if version is not None:
            record["version"] = version
        if weight is not None:
            record["sample_weight"] = weight
        if label is not None:
            record["label"] = label
        if fields:
            # Nested, so that one named "target", say, is not taken for the label.
            record["fields"] = fields
        self._enqueue("predictions", self._predictions, record)

    def log_label(
        self,
        id: object,
        label: object,
        *,
        timestamp: float | datetime | None = None,
        weight: float | None = None,
    ) -> None:
        """Queue the truth for an id, known now unless ``timestamp`` says when."""
        record = {
            "id": id.decode(errors="replace") if isinstance(id, bytes) else id,
            "label": label,
            "timestamp": time.time() if timestamp is None else timestamp,
        }
        if weight is not None:
            record["sample_weight"] = weight
        self._enqueue("labels", self._labels, record)

    @property
    def queued(self) -> int:
        """Records not yet sent or dropped."""
        return sum(self._accepted.values()) - sum(self._settled.values())

    def flush(self, timeout: float | None = 30.0) -> bool:
        """Wait until nothing logged so far is still queued. False if the time ran out."""
        with self._lock:
            goal = dict(self._accepted)
            self._flushing += 1
            self._progress.notify_all()
            try:
                return self._progress.wait_for(
                    lambda: all(self._settled[role] >= goal[role] for role in goal), timeout
                )
            finally:
                self._flushing -= 1

    def close(self) -> None:
        """Flush for up to ``exit_seconds``, and drop what is left. Also runs at exit."""
        self.flush(self._exit_seconds)
        with self._lock:
            self._closed = True
            if unsent := self.queued:
                self._drop(unsent, "the client closed before the monitor took them")
            self._settled = dict(self._accepted)
            self._predictions.clear()
            self._labels.clear()
            self._progress.notify_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _enqueue(self, role: str, queue: deque[bytes], record: dict[str, object]) -> None:
        try:
            line = _encode(record)  # now, since the caller may reuse its arrays
        except Exception as error:  # A value's own methods may raise anything.
            self._drop(1, "a value cannot be written as JSON", f" ({error})")
            return
        size = len(line)
        with self._lock:
            if self._closed:
                self._drop(1, "the client is closed")
            elif size > _MAX_RECORD_BYTES:
                self._drop(1, f"a record is over {_MAX_RECORD_BYTES:,} bytes")
            elif self._queued_bytes + size > self._max_queue_bytes:
                self._drop(1, "the queue is full")
            else:
                queue.append(line)
                self._queued_bytes += size
                self._accepted[role] += 1
                if self._sender is None:
                    self._start_sender()

    def _start_sender(self) -> None:
        sender = threading.Thread(target=self._send_all, name="streameval-client", daemon=True)
        try:
            sender.start()
        except RuntimeError as error:  # Out of threads, or exiting; the next record tries again.
            self._warn("cannot start sending", f": {error}")
            return
        self._sender = sender
        # Unlike atexit, this also runs in the workers of multiprocessing.
        self._at_exit = multiprocessing.util.Finalize(None, self.close, exitpriority=0)

    def _send_all(self) -> None:
        """Runs only while there are records, so an idle client holds no thread."""
        while True:
            with self._lock:
                self._progress.wait_for(self._urgent, self._flush_seconds)
                if not self.queued:
                    self._at_exit.cancel()
                    self._sender = None
                    return
            self._send_batch("predictions", self._predictions)
            self._send_batch("labels", self._labels)

    def _urgent(self) -> bool:
        return self._closed or self._flushing > 0 or self._queued_bytes >= _BATCH_BYTES

    def _send_batch(self, role: str, queue: deque[bytes]) -> None:
        lines: list[bytes] = []
        size = 0
        with self._lock:
            while queue and size < _BATCH_BYTES:
                lines.append(queue.popleft())
                size += len(lines[-1])
        if not lines:
            return
        refusal = self._deliver(role, b"\n".join(lines))
        with self._lock:
            if self._closed:
                return
            if refusal:
                self._drop(len(lines), "the monitor refused them", f" ({refusal})")
            else:
                self.sent += len(lines)
            self._queued_bytes -= size
            self._settled[role] += len(lines)
            self._progress.notify_all()

    def _deliver(self, role: str, body: bytes) -> str | None:
        """Post until the monitor stores the batch, or gives its reason never to."""
        key = os.urandom(16).hex()
        delay = _FIRST_RETRY_SECONDS
        while not self._closed:
            status, reply = self._endpoint.post(role, body, key)
            if status == 200:
                break
            if status in _FINAL_STATUSES:
                return reply
            self._warn("cannot deliver records yet", f"; retrying ({reply})")
            # Not the shared generator, which the application may have seeded.
            time.sleep(random.SystemRandom().uniform(delay / 2, delay))
            delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
        return None

    def _drop(self, count: int, reason: str, detail: str = "") -> None:
        with self._lock:
            self.dropped += count
        self._warn(f"dropped records: {reason}", f"{detail}; {self.dropped} so far")

    def _warn(self, kind: str, detail: str) -> None:
        now = time.monotonic()
        if kind not in self._warned_at or now - self._warned_at[kind] > _WARN_EVERY_SECONDS:
            self._warned_at[kind] = now
            logger.warning("streameval.Client %s%s", kind, detail)


class _Endpoint:
    """Follows no redirect and uses no proxy, so the token goes only where the URL says."""

    def __init__(self, url: str, token: str) -> None:
        try:
            parts = urlsplit(url)
            self._connect = _CONNECTIONS[parts.scheme]
            self._connect(parts.netloc)
            valid = bool(parts.hostname) and parts.username is None and parts.port != 0
        except (KeyError, ValueError, http.client.InvalidURL):
            valid = False
        if not valid:
            raise SettingsError("give the monitor's URL as http://HOST:PORT, with no password")
        token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise SettingsError("the token must be one line of ASCII text")
        self._host, self._path = parts.netloc, parts.path.rstrip("/")
        self._headers = {"Content-Type": "application/x-ndjson"}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    def post(self, role: str, body: bytes, key: str) -> tuple[int | None, str]:
        headers = {**self._headers, "Idempotency-Key": key}
        try:
            with closing(self._connect(self._host, timeout=_REQUEST_SECONDS)) as connection:
                connection.request("POST", f"{self._path}/v1/{role}", body, headers)
                response = connection.getresponse()
                reply = response.read(300).decode(errors="replace")
                return response.status, f"{self._host} answered {response.status} {reply!r}"
        except (OSError, ValueError, http.client.HTTPException) as error:
            return None, f"{self._host}: {error}"


_clients: weakref.WeakSet[Client] = weakref.WeakSet()


def _after_fork() -> None:
    for client in _clients:
        client._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
