"""How long the page rests after a piece of work, so that it takes a fixed share of one core.

The shares are smallest when ingest wants the time, and when nothing arrives at all.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from streameval.snapshot import Snapshot


class Shares(NamedTuple):
    view: float
    history: float


IDLE = Shares(view=0.05, history=0.002)
KEEPING_UP = Shares(view=0.10, history=0.025)
PRESSED = Shares(view=0.025, history=0.005)

_PRESSED_LOAD = 0.5  # cores in use by the whole process
_LEAST_LOAD = 0.25
_PRESSED_BYTES = 1_000_000
_PRESSED_MESSAGES = 10_000
_SHORTEST_READING_SECONDS = 1.0


class Clocks(NamedTuple):
    wall: Callable[[], float] = time.monotonic
    thread: Callable[[], float] = time.thread_time
    process: Callable[[], float] = time.process_time


class Pace:
    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._since = (clocks.wall(), clocks.process())
        self._records = 0
        self._shares = KEEPING_UP

    def shares(self, snapshot: Snapshot) -> Shares:
        """Judged by what the process has done since the last time it was judged."""
        now = (self._clocks.wall(), self._clocks.process())
        seconds, worked = now[0] - self._since[0], now[1] - self._since[1]
        if seconds >= _SHORTEST_READING_SECONDS:
            load = worked / seconds
            if load > _PRESSED_LOAD or _is_behind(snapshot):
                # Under a CPU quota the process has less than a core, so the page takes less too.
                cores = min(1, max(load, _LEAST_LOAD))
                self._shares = Shares(PRESSED.view * cores, PRESSED.history * cores)
            else:
                self._shares = IDLE if snapshot.records.read == self._records else KEEPING_UP
            self._since, self._records = now, snapshot.records.read
        return self._shares


def _is_behind(snapshot: Snapshot) -> bool:
    return any(
        (each.bytes_behind or 0) > _PRESSED_BYTES or (each.messages_behind or 0) > _PRESSED_MESSAGES
        for each in snapshot.sources
    )
