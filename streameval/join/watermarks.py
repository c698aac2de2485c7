"""How far each source has got, which is the clock that the label wait runs on.

A source's watermark is the latest time it has delivered or, if most of its records have no time,
when it was last read. It stands still while the source is silent, so an outage ends no wait.
"""

from collections.abc import Mapping
from math import inf
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streameval.settings.schema import Role, Settings

# After this many more records of the other kind, a source counts as timed or as untimed.
_MAX_TIMED_LEAD = 100


class _Watermark(msgspec.Struct):
    source: str
    role: Role
    model: str | None  # set for a label source that serves one model
    newest: float = -inf  # a record with no time counts from when it was read
    read_at: float = inf
    newest_timed: float = -inf
    timed_lead: int = 0  # records with a time, minus those without

    @property
    def time(self) -> float:
        is_timed = self.timed_lead >= 0 and self.newest_timed > -inf
        return self.newest_timed if is_timed else self.newest


class Watermarks:
    def __init__(self, settings: Settings, sources: Mapping[str, Role]) -> None:
        self.private = {name for name, table in settings.models.items() if table.get("labels")}
        self.newest_own_label = -inf
        self._sources = sources
        # A source holds the clock before its first record too, but pushes may use one role only.
        self._marks = {
            (feed.source, feed.role, model): _Watermark(feed.source, feed.role, model)
            for feed in settings.feeds()
            if feed.source in sources and feed.source != "http"
            for model in [feed.model if feed.role == "labels" else None]
        }

    def note(
        self,
        source: str,
        role: Role,
        model: str | None,
        times: ArrayLike,
        now: float,
        timed: ArrayLike = True,
    ) -> None:
        """``timed`` says which of ``times`` are the records' own."""
        model = model if model in self.private else None
        mark = self._marks.setdefault((source, role, model), _Watermark(source, role, model))
        times, timed = np.broadcast_arrays(np.asarray(times, float), timed)
        newest, count = float(times.max()), int(np.count_nonzero(timed))
        mark.newest, mark.read_at = max(mark.newest, newest), now
        if count < times.size:
            newest = float(times[timed].max(initial=-inf))
        mark.newest_timed = max(mark.newest_timed, newest)
        lead = mark.timed_lead + 2 * count - times.size
        mark.timed_lead = max(-_MAX_TIMED_LEAD, min(lead, _MAX_TIMED_LEAD))

    def _of(self, role: Role, model: str | None = None) -> list[_Watermark]:
        model = model if model in self.private else None
        return [mark for mark in self._marks.values() if (mark.role, mark.model) == (role, model)]

    def newest(self, role: Role) -> float:
        return max(
            (mark.newest for mark in self._marks.values() if mark.role == role), default=-inf
        )

    def slowest_labels(self, model: str | None) -> tuple[float, str | None]:
        """The watermark and name of the slowest label source that serves a model."""
        marks = ((mark.time, mark.source) for mark in self._of("labels", model))
        # Until there is a label source, the labels inside prediction records are all there is.
        return min(marks, default=(self.newest_own_label, None))

    def of_predictions(self, now: float) -> float:
        """The time by the predictions' own clock. It runs on when a model stops sending."""
        running = (m.time + max(now - m.read_at, 0) for m in self._of("predictions"))
        return max(running, default=-inf)

    def for_predictions(self, model: str | None, now: float) -> float:
        return min(self.slowest_labels(model)[0], self.of_predictions(now))

    def for_labels(self, model: str | None) -> float:
        predictions = min((mark.time for mark in self._of("predictions")), default=-inf)
        return min(self.slowest_labels(model)[0], predictions)

    def save(self) -> dict[str, Any]:
        return {"marks": list(self._marks.values()), "own_label": self.newest_own_label}

    def restore(self, saved: Mapping[str, Any]) -> None:
        self.newest_own_label = saved["own_label"]
        for mark in msgspec.convert(saved["marks"], list[_Watermark]):
            if mark.source in self._sources:
                self._marks[mark.source, mark.role, mark.model] = mark
