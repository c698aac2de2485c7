"""What the windows of a whole model and of its slices share: a buffer, and sets of windows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from math import inf
from typing import Any, Generic, TypeVar

import numpy as np

from streameval.batch import Batch
from streameval.result import Result
from streameval.summary import ClassMap, Scoring, Summary
from streameval.summary.summary import SUMMARY_COLUMNS
from streameval.utils import codec
from streameval.utils.codec import Changes
from streameval.utils.units import Span
from streameval.windows.bucket import S
from streameval.windows.calendar import Calendar
from streameval.windows.stored_buffer import StoredBuffer
from streameval.windows.window_set import PERIOD, WindowSet

_GroupKey = TypeVar("_GroupKey")

BUFFERED = "waiting"  # what the buffer is stored under
_ROWS_PER_ROOM = 1 << 15  # A larger buffer gives each set more room for held rows.


@dataclass(frozen=True)
class Context:
    """What all of a model's results are read with."""

    model: str
    class_map: ClassMap
    withheld: str | None
    # False once slices have stopped keeping per-class scores, as the rest would be partial.
    slice_scores: bool
    # For each field that was added at a restart, the time of the last prediction without it.
    sliced_since: Mapping[str, float]

    def result(self, summary: Summary, scoring: Scoring, **place: Any) -> Result:
        return Result(
            summary, scoring, self.class_map, model=self.model, withheld=self.withheld, **place
        )


@dataclass(frozen=True)
class WindowOptions:
    spans: tuple[Span, ...]
    calendar: Calendar | None
    scoring: Scoring
    # Among assumed labels nearly every correction is a positive, which would fill a window.
    corrects_in_place: bool
    # The time of the latest stored outcome, after which a window added at a restart begins.
    latest: Callable[[], float]


class Windows(ABC, Generic[_GroupKey, S]):
    """A consumer. Count windows get nothing from `add_summaries`."""

    def __init__(
        self, options: WindowOptions, kind: type[S], bins: int, buffer: StoredBuffer
    ) -> None:
        self._options, self._bins, self.buffer = options, bins, buffer
        self._kind: type[S] = kind
        self._calendar, self._scoring = options.calendar, options.scoring
        self.sets: dict[_GroupKey, WindowSet[S]] = {}
        self._rows = 0
        self._unstored: Changes = {}
        self._context: Context | None = None
        self.results: list[Result] = []
        self.refreshed_at = -inf

    def __getitem__(self, key: _GroupKey) -> WindowSet[S]:
        if key not in self.sets:
            self.sets[key] = WindowSet(self._options.spans, self._kind, self._scoring, self._bins)
        return self.sets[key]

    @abstractmethod
    def _by_set(self, outcomes: Batch) -> Iterator[tuple[_GroupKey, Batch]]: ...

    @abstractmethod
    def _read(self, context: Context, now: float) -> Iterator[Result]:
        """``context`` is the same object for as long as it stays the same."""

    @abstractmethod
    def _name(self, key: _GroupKey) -> str:
        """What a set is stored under."""

    def add_predictions(self, predictions: Batch, now: float) -> None:
        """Windows hold outcomes only."""

    def add_outcomes(self, outcomes: Batch, now: float) -> None:
        if self.buffer.add(self._kept(outcomes)):
            self.flush(now)

    def correct(self, retracted: Batch, corrected: Batch, now: float) -> None:
        in_place = corrected if self._options.corrects_in_place else Batch(0)
        if retracted.size or in_place.size:
            self.flush(now)
            old, new = (dict(self._by_set(self._kept(rows))) for rows in (retracted, in_place))
            for key in old | new:
                self[key].retract(old.get(key, Batch(0)), now, new.get(key, Batch(0)))
        if corrected.size and not in_place.size:
            self.add_outcomes(corrected, now)

    def _kept(self, outcomes: Batch) -> Batch:
        timed = ["time"] if self._calendar else []
        return outcomes.select(*SUMMARY_COLUMNS, "known_at", "serial", *timed)

    def flush(self, now: float) -> None:
        if not (outcomes := self.buffer.take()).size:
            return
        places, first, self._rows = outcomes.time, self._rows, self._rows + outcomes.size
        if self._calendar and self._calendar.span.rows:
            places = np.arange(first, self._rows, dtype=np.float64)
        if self._calendar and places is not None:
            outcomes = outcomes.replace(**{PERIOD: self._calendar.numbers(places)})
        for key, rows in self._by_set(outcomes):
            self[key].add(rows, now, room=max(self.buffer.capacity // _ROWS_PER_ROOM, 1))

    def refresh(self, context: Context, now: float) -> None:
        """Bring ``results`` up to date. Figures of windows that have not changed are kept."""
        self.flush(now)
        if self._context is None or context != self._context:
            self._context = context
        self.results = []  # So that the old summaries can go as the new ones come.
        self.results, self.refreshed_at = list(self._read(self._context, now)), now

    @staticmethod
    def _placed(result: Result, span: Span | None, now: float, since: float) -> Result:
        filling = since > -inf and (span is None or result.outcomes < span.rows)
        if span and span.seconds:
            result.start, result.end = now - span.seconds, now
            filling = since > result.start
        result.since = since if filling else None
        return result

    def _periods(self, key: _GroupKey) -> Iterator[tuple[S, str, tuple[float, float]]]:
        """Each period's summary, the name of its span, and its edges."""
        if (calendar := self._calendar) is None:
            return
        periods = self.sets[key].periods
        numbers = np.array(sorted(periods), np.int64)
        starts, ends = calendar.starts(numbers).tolist(), calendar.starts(numbers + 1).tolist()
        for period, start, end in zip(numbers.tolist(), starts, ends, strict=True):
            end = min(end, self._rows) if calendar.span.rows else end
            yield periods[period], calendar.span.name, (start, end)

    def unstored_bytes(self) -> int:
        return sum(each.unstored_bytes() for each in self.sets.values())

    def changes(self) -> Changes:
        changes, self._unstored = self._unstored, {}
        for key, each in self.sets.items():
            changes |= codec.nest(self._name(key), each.changes())
        return changes | codec.nest(BUFFERED, self.buffer.changes())
