"""Look for edits in what has been read of a file, a little at a time."""

import time

from streameval.sources import fingerprint
from streameval.sources.content import Compressed, Plain

_STEP_BYTES = 64 * 1024 * 1024
_SHARE = 0.02  # of the time
_FREE_SECONDS = 0.0005


class Audit:
    def __init__(self) -> None:
        self.passed: object = None  # the last version of the file that was found unedited
        self.next_at = 0.0
        self._target: tuple[object, int, int] | None = None
        self._offset = self._total = 0

    def step(self, content: Plain, version: object, size: int, checksum: int, now: float) -> bool:
        """False once the first ``size`` bytes prove to have another checksum."""
        if now < self.next_at:
            return True
        if self._target is None:
            self._target, self._offset, self._total = (version, size, checksum), 0, 0
        version, size, checksum = self._target
        started = time.thread_time()
        # A compressed file cannot cheaply be taken up again in its middle.
        end = size if isinstance(content, Compressed) else min(size, self._offset + _STEP_BYTES)
        self._total = fingerprint.checksum(content, self._offset, end, self._total)
        self._offset = end
        if (seconds := time.thread_time() - started) > _FREE_SECONDS:
            self.next_at = now + seconds / _SHARE
        if end < size:
            return True
        self._target, self.passed = None, version if self._total == checksum else None
        return self._total == checksum
