"""How long the page pauses after a piece of work, so that it takes a small share of one core."""

import time
from collections.abc import Callable
from typing import NamedTuple

from streameval.snapshot import Snapshot

_SHARE_OF_A_CORE = 0.10
_SHARE_WHEN_BUSY = 0.025  # of the process's CPU time, as a quota may give it less than a core
_BUSY_CORES, _BUSY_CORES_WHEN_BEHIND = 0.5, 0.2
_BEHIND_BYTES, _BEHIND_MESSAGES = 1_000_000, 10_000
_MIN_PAUSE_SECONDS = 0.5


class Clocks(NamedTuple):
    wall: Callable[[], float] = time.monotonic
    thread: Callable[[], float] = time.thread_time
    process: Callable[[], float] = time.process_time


class Pause:
    """Begins now, after work on ``snapshot`` that took ``cost`` seconds of CPU."""

    def __init__(self, clocks: Clocks, snapshot: Snapshot, cost: float) -> None:
        self._clocks, self._cost = clocks, cost
        self._wall, self._process = clocks.wall(), clocks.process()
        is_behind = any(
            (each.bytes_behind or 0) > _BEHIND_BYTES
            or (each.messages_behind or 0) > _BEHIND_MESSAGES
            for each in snapshot.sources
        )
        self._busy_cores = _BUSY_CORES_WHEN_BEHIND if is_behind else _BUSY_CORES

    def is_over(self) -> bool:
        elapsed, used = self._clocks.wall() - self._wall, self._clocks.process() - self._process
        if elapsed < max(_MIN_PAUSE_SECONDS, self._cost / _SHARE_OF_A_CORE):
            return False
        return used < self._busy_cores * elapsed or self._cost <= _SHARE_WHEN_BUSY * min(
            used, elapsed
        )
