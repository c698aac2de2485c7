"""One process's unsent records, and the thread that sends them.

A record is either stored by the monitor once, however often its batch is retried, or counted as
dropped. A batch that is still unanswered at closing is counted as dropped, though it may be stored.
"""

import logging
import multiprocessing.util
import os
import random
import threading
import time
from collections import deque
from typing import NamedTuple

from streameval.client.endpoint import Endpoint
from streameval.client.shutdown import pending_flushes

logger = logging.getLogger(__name__)

_ROLES = ("predictions", "labels")
_BATCH_BYTES = 2**20
_MAX_RECORD_BYTES = 8 * 2**20  # so that no batch is too large for the monitor
_FIRST_RETRY_SECONDS = 0.1
_MAX_RETRY_SECONDS = 2.0
_WARN_EVERY_SECONDS = 60.0
# A retry cannot help with these. Any other cause, even a wrong token, may be fixed meanwhile.
_FINAL_STATUSES = (400, 413, 415)


class Limits(NamedTuple):
    max_queue_bytes: int
    flush_seconds: float
    exit_seconds: float


class Sender:
    def __init__(self, endpoint: Endpoint, limits: Limits) -> None:
        self._endpoint = endpoint
        self._limits = limits
        self._lock = threading.RLock()  # A signal handler may log in the middle of a call.
        self._progress = threading.Condition(self._lock)
        self._closed = self._sending = False
        self._flushing = 0
        self._queues: dict[str, deque[bytes]] = {role: deque() for role in _ROLES}
        self._queued_bytes = 0
        self._accepted = dict.fromkeys(_ROLES, 0)
        self._finished = dict.fromkeys(_ROLES, 0)
        self._warned_at: dict[str, float] = {}
        self.sent = self.dropped = 0

    @property
    def queued(self) -> int:
        return sum(self._accepted.values()) - sum(self._finished.values())

    def flush(self, timeout: float | None) -> bool:
        with self._lock:
            goal = dict(self._accepted)
            self._flushing += 1
            self._progress.notify_all()
            try:
                return self._progress.wait_for(
                    lambda: all(self._finished[role] >= goal[role] for role in goal), timeout
                )
            finally:
                self._flushing -= 1

    def close(self) -> None:
        self.flush(self._limits.exit_seconds)
        with self._lock:
            self._closed = True
            if unsent := self.queued:
                self.drop(unsent, "the client closed before the monitor took them")
            self._finished = dict(self._accepted)
            for queue in self._queues.values():
                queue.clear()
            self._progress.notify_all()

    def _flush_before_signal(self) -> None:
        # Not `close`: process 1 of a container ignores the signal, and may go on logging.
        if not self.flush(self._limits.exit_seconds):
            self._warn("is ending with records unsent", f": {self.queued}")

    def put(self, role: str, line: bytes) -> None:
        size = len(line)
        with self._lock:
            if self._closed:
                self.drop(1, "the client is closed")
            elif size > _MAX_RECORD_BYTES:
                self.drop(1, f"a record is over {_MAX_RECORD_BYTES:,} bytes")
            elif self._queued_bytes + size > self._limits.max_queue_bytes:
                self.drop(1, "the queue is full")
            elif self._sending or self._start_sending():
                self._queues[role].append(line)
                self._queued_bytes += size
                self._accepted[role] += 1

    def _start_sending(self) -> bool:
        if multiprocessing.util.is_exiting():
            self.drop(1, "the process is exiting, and its last flush is over")
            return False
        try:
            threading.Thread(target=self._send_all, name="streameval-client", daemon=True).start()
        except RuntimeError as error:
            self.drop(1, "no thread could be started", f" ({error})")
            return False
        # Unlike atexit, this also runs in the workers of multiprocessing.
        self._at_exit = multiprocessing.util.Finalize(None, self.close, exitpriority=0)
        pending_flushes.add(self._flush_before_signal)
        self._sending = True
        return True

    def _send_all(self) -> None:
        """Runs only while there are records, so an idle client holds no thread."""
        while True:
            with self._lock:
                self._progress.wait_for(self._should_send_now, self._limits.flush_seconds)
                if not self.queued:
                    self._at_exit.cancel()
                    pending_flushes.discard(self._flush_before_signal)
                    self._sending = False
                    return
            for role, queue in self._queues.items():
                self._send_batch(role, queue)

    def _should_send_now(self) -> bool:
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
                self.drop(len(lines), "the monitor refused them", f" ({refusal})")
            else:
                self.sent += len(lines)
            self._queued_bytes -= size
            self._finished[role] += len(lines)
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
            delay = min(2 * delay, _MAX_RETRY_SECONDS)
        return None

    def drop(self, count: int, reason: str, detail: str = "") -> None:
        with self._lock:
            self.dropped += count
        self._warn(f"dropped records: {reason}", f"{detail}; {self.dropped} so far")

    def _warn(self, kind: str, detail: str) -> None:
        now = time.monotonic()
        if kind not in self._warned_at or now - self._warned_at[kind] > _WARN_EVERY_SECONDS:
            self._warned_at[kind] = now
            logger.warning("streameval.Client %s%s", kind, detail)
