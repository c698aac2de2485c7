"""How long the page rests after a piece of work, so that it takes a fixed share of one core.

The shares are smallest when ingest wants the time, and when nothing arrives at all.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from streameval.snapshot import Snapshot


class Shares(NamedTuple):
    """Of one core, by the state that the monitor is in."""

    idle: float
    keeping_up: float
    pressed: float


VIEW = Shares(idle=0.05, keeping_up=0.10, pressed=0.025)
HISTORY = Shares(idle=0.001, keeping_up=0.025, pressed=0.005)

# A load is the cores in use by the whole process.
_PRESSED_LOAD = 0.5
_LEAST_LOAD = 0.25
_RELIEF = 0.7  # pressure is over once the load falls to this part of what it was
_PRESSED_BYTES = 1_000_000
_PRESSED_MESSAGES = 10_000
_SHORTEST_READING_SECONDS = 1.0
_SHORTEST_REST_SECONDS = 0.5


class Clocks(NamedTuple):
    wall: Callable[[], float] = time.monotonic
    thread: Callable[[], float] = time.thread_time
    process: Callable[[], float] = time.process_time


class Moment(NamedTuple):
    wall: float
    process: float

    def load_since(self, earlier: "Moment") -> float:
        return (self.process - earlier.process) / (self.wall - earlier.wall)


class Rest(NamedTuple):
    start: Moment
    seconds: float
    # A backlog that has been read must not go on freezing the page.
    relieved_seconds: float
    relieved_load: float


class Pace:
    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._judged = self._now()
        self._records = 0
        self._idle = False
        self._pressed_cores = 0.0

    def rest(self, snapshot: Snapshot, cost: float, shares: Shares) -> Rest:
        """The rest that is due after work that took ``cost`` seconds of CPU."""
        now = self._now()
        if now.wall - self._judged.wall >= _SHORTEST_READING_SECONDS:
            self._judge(snapshot, now)
        usual = shares.idle if self._idle else shares.keeping_up
        share = shares.pressed * self._pressed_cores or usual
        return Rest(now, cost / share, cost / usual, _RELIEF * self._pressed_cores)

    def is_over(self, rest: Rest) -> bool:
        now = self._now()
        rested = now.wall - rest.start.wall
        if rested < max(_SHORTEST_REST_SECONDS, rest.relieved_seconds):
            return False
        return rested >= rest.seconds or now.load_since(rest.start) < rest.relieved_load

    def _judge(self, snapshot: Snapshot, now: Moment) -> None:
        load = now.load_since(self._judged)
        pressed = load > _PRESSED_LOAD or _is_behind(snapshot)
        # Under a CPU quota the process has less than a core, so the page takes less too.
        self._pressed_cores = min(1, max(load, _LEAST_LOAD)) if pressed else 0
        self._idle = not pressed and snapshot.records.read == self._records
        self._judged, self._records = now, snapshot.records.read

    def _now(self) -> Moment:
        return Moment(self._clocks.wall(), self._clocks.process())


def _is_behind(snapshot: Snapshot) -> bool:
    return any(
        (each.bytes_behind or 0) > _PRESSED_BYTES or (each.messages_behind or 0) > _PRESSED_MESSAGES
        for each in snapshot.sources
    )
