"""Noticing rows that arrive live, yet are dated too long ago for the shortest time window."""

from dataclasses import dataclass
from math import isnan

import numpy as np

from streameval.batch import Floats
from streameval.utils.units import Span

# One late delivery is no pattern.
_SECONDS_TO_TELL = 10


@dataclass
class StaleTimestamps:
    window: Span
    seconds: float  # the window's length
    _since: float | None = None
    _last_arrival: float = 0.0
    _age: float = 0.0

    @classmethod
    def of(cls, spans: tuple[Span, ...]) -> "StaleTimestamps | None":
        timed = {span.seconds: span for span in spans if span.seconds}
        return cls(timed[min(timed)], min(timed)) if timed else None

    def observe(self, times: Floats, now: float) -> None:
        """Take the times of labelled rows that are not backlog. One with none is on time."""
        if not len(times):
            return
        age = now - float(np.max(times))
        if isnan(age) or age <= self.seconds:
            self._since = None
        elif self._since is None:
            self._since = now
        self._last_arrival, self._age = now, age

    def note(self, now: float) -> str | None:
        if self._since is None or self._last_arrival - self._since < _SECONDS_TO_TELL:
            return None
        if now - self._last_arrival > self.seconds:
            return None  # The window would be empty anyway.
        age = f"{self._age / 3600:,.1f} hours" if self._age >= 3600 else f"{self._age:,.0f} seconds"
        return (
            f"Rows keep arriving, but the newest is dated {age} before it was read, so all miss "
            f"the {self.window.name} window. If their times are local, give --timezone; if the "
            "field is only a date, or not when the row was written, name another with --time-field."
        )
