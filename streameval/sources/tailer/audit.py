"""Look for edits in what has been read of a file, a little at a time."""

import time

from streameval.sources import fingerprint
from streameval.sources.content import Compressed, Plain

_STEP_BYTES = 64 * 1024 * 1024
_SHARE = 0.02  # of the time
# Growth explains a file's change, so an edit is less likely, and a busy log is never done with.
_GROWING_SHARE, _GROWING_SECONDS = 0.0005, 30.0
_FREE_SECONDS = 0.0005


class Audit:
    def __init__(self) -> None:
        self.passed: object = None  # the last version of the file that was found unedited
        self.next_at = 0.0
        self._target: tuple[object, int, int] | None = None
        self._offset = self._total = 0
        self._stepped_at = self._cost = self._grown_at = 0.0
        self._size: int | None = None
        self._grown: object = None  # the version that last grew

    def step(self, content: Plain, version: object, size: int, checksum: int, now: float) -> bool:
        """False once the first ``size`` bytes prove to have another checksum."""
        if self._size not in (None, size):
            self._grown, self._grown_at = version, now
        self._size, growing = size, version == self._grown
        self._plan(growing)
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
        self._stepped_at, self._cost = now, time.thread_time() - started
        self._plan(growing)
        if end < size:
            return True
        self._target, self.passed = None, version if self._total == checksum else None
        return self._total == checksum

    def _plan(self, growing: bool) -> None:
        self.next_at = self._stepped_at + self._cost / _SHARE if self._cost > _FREE_SECONDS else 0.0
        if growing and self.next_at > self._stepped_at:
            unhurried = self._stepped_at + self._cost / _GROWING_SHARE
            self.next_at = max(self.next_at, min(unhurried, self._grown_at + _GROWING_SECONDS))
