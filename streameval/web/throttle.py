"""How long the page pauses after a piece of work, so that it takes a fixed share of one core.

The shares are smallest when ingest wants the time, and when nothing arrives at all.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from streameval.snapshot import Snapshot

# Of one core, by the state that the monitor is in.
_IDLE_SHARE = 0.05
_KEEPING_UP_SHARE = 0.10
_BUSY_SHARE = 0.025

# A load is the cores in use by the whole process.
_BUSY_LOAD = 0.5
_MIN_LOAD = 0.25
_RECOVERY = 0.7  # a busy spell ends when the load falls to this share of its level
_BUSY_BYTES = 1_000_000
_BUSY_MESSAGES = 10_000
_MIN_MEASURE_SECONDS = 1.0
_MIN_PAUSE_SECONDS = 0.5


class Clocks(NamedTuple):
    wall: Callable[[], float] = time.monotonic
    thread: Callable[[], float] = time.thread_time
    process: Callable[[], float] = time.process_time


class Usage(NamedTuple):
    wall: float
    process: float

    def load_since(self, earlier: "Usage") -> float:
        return (self.process - earlier.process) / (self.wall - earlier.wall)


class Pause(NamedTuple):
    start: Usage
    seconds: float
    # The pause ends early if the load drops, so the page refreshes once a backlog is read.
    recovered_seconds: float
    recovered_load: float


class Throttle:
    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._measured = self._now()
        self._records = 0
        self._idle = False
        self._busy_cores = 0.0

    def pause(self, snapshot: Snapshot, cost: float) -> Pause:
        """The pause that is due after work that took ``cost`` seconds of CPU."""
        now = self._now()
        if now.wall - self._measured.wall >= _MIN_MEASURE_SECONDS:
            self._measure_load(snapshot, now)
        usual = _IDLE_SHARE if self._idle else _KEEPING_UP_SHARE
        share = _BUSY_SHARE * self._busy_cores or usual
        return Pause(now, cost / share, cost / usual, _RECOVERY * self._busy_cores)

    def is_over(self, pause: Pause) -> bool:
        now = self._now()
        elapsed = now.wall - pause.start.wall
        if elapsed < max(_MIN_PAUSE_SECONDS, pause.recovered_seconds):
            return False
        return elapsed >= pause.seconds or now.load_since(pause.start) < pause.recovered_load

    def _measure_load(self, snapshot: Snapshot, now: Usage) -> None:
        load = now.load_since(self._measured)
        busy = load > _BUSY_LOAD or _is_behind(snapshot)
        # Under a CPU quota the process has less than a core, so the page takes less too.
        self._busy_cores = min(1, max(load, _MIN_LOAD)) if busy else 0
        self._idle = not busy and snapshot.records.read == self._records
        self._measured, self._records = now, snapshot.records.read

    def _now(self) -> Usage:
        return Usage(self._clocks.wall(), self._clocks.process())


def _is_behind(snapshot: Snapshot) -> bool:
    return any(
        (each.bytes_behind or 0) > _BUSY_BYTES or (each.messages_behind or 0) > _BUSY_MESSAGES
        for each in snapshot.sources
    )
