"""The windows of a whole model or of its slices, and the results last read from them."""

from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from math import inf

import msgspec
import numpy as np

from streameval.batch import Batch
from streameval.result import Result
from streameval.status import Slice
from streameval.summary import ClassMap, Scoring, Summary
from streameval.summary.summary import SUMMARY_COLUMNS, VECTOR
from streameval.utils import codec
from streameval.utils.codec import Changes
from streameval.utils.units import Span
from streameval.values.classes import natural_order
from streameval.windows.buffered_rows import BufferedRows
from streameval.windows.periods import Calendar
from streameval.windows.window_set import WindowSet

# Summarising costs about as much for one row as for a thousand, so rows are buffered until there
# are many or someone reads them.
MOST_BUFFERED_ROWS = 1 << 18
_BUFFERED = "waiting"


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


@dataclass(frozen=True)
class WindowOptions:
    spans: tuple[Span, ...]
    calendar: Calendar | None
    scoring: Scoring
    # Among assumed labels nearly every correction is a positive, which would fill a window.
    corrects_in_place: bool
    # The time of the latest stored outcome, after which a window added at a restart begins.
    latest: Callable[[], float]


class Windows:
    """A consumer. With ``fields`` it keeps their slices, of the rows as ``select`` gives them."""

    def __init__(
        self,
        options: WindowOptions,
        bins: int,
        fields: Collection[str] = (),
        select: Callable[[Batch], Batch] = lambda rows: rows,
    ) -> None:
        self._options, self._bins, self._fields, self._select = options, bins, fields, select
        self._calendar, self._scoring = options.calendar, options.scoring
        self.sets: dict[Slice | None, WindowSet] = {}
        # One set of windows is cheap to bring up to date; many slices are not.
        self.buffer = BufferedRows(MOST_BUFFERED_ROWS, 16) if fields else BufferedRows(20_000, 256)
        self._rows = 0
        self._abandoned: Changes = {}
        self._context: Context | None = None
        self._live: dict[tuple[Slice | None, str | None], tuple[Summary, Result]] = {}
        self.results: list[Result] = []
        self.refreshed_at = -inf

    def __getitem__(self, key: Slice | None) -> WindowSet:
        if key not in self.sets:
            self.sets[key] = WindowSet(self._options.spans, self._scoring, self._bins)
        return self.sets[key]

    def add_predictions(self, predictions: Batch, now: float) -> None:
        """Windows hold outcomes only."""

    def add_outcomes(self, outcomes: Batch, now: float) -> None:
        if (outcomes.slices or not self._fields) and self.buffer.add(self._kept(outcomes)):
            self.flush(now)

    def correct(self, retracted: Batch, corrected: Batch, now: float) -> None:
        in_place = corrected if self._options.corrects_in_place else Batch(0)
        if retracted.size or in_place.size:
            self.flush(now)
            old, new = (dict(self._by_slice(self._kept(rows))) for rows in (retracted, in_place))
            for key in old | new:
                self[key].retract(old.get(key, Batch(0)), now, new.get(key, Batch(0)))
        if corrected.size and not in_place.size:
            self.add_outcomes(corrected, now)

    def add_summaries(
        self, parts: Mapping[Slice | None, Summary], time: float, now: float, period: int | None
    ) -> None:
        """Count windows get none of them."""
        for key, summary in parts.items():
            if (key is not None) == bool(self._fields):
                self[key].add_summary(summary, time, now, period)

    def _kept(self, outcomes: Batch) -> Batch:
        optional = {"time": self._calendar, "slices": self._fields}
        return self._select(outcomes).select(
            *SUMMARY_COLUMNS, "known_at", "serial", *filter(optional.get, optional)
        )

    def flush(self, now: float) -> None:
        outcomes = self.buffer.take()
        if outcomes.size:
            for period, part in self._by_period(outcomes):
                for key, rows in self._by_slice(part):
                    self[key].add(rows, now, period)
        self._rows += outcomes.size

    def _by_period(self, outcomes: Batch) -> Iterator[tuple[int | None, Batch]]:
        places = outcomes.time
        if self._calendar and self._calendar.span.rows:
            places = np.arange(self._rows, self._rows + outcomes.size, dtype=np.float64)
        if self._calendar is None or places is None:
            yield None, outcomes
        else:
            yield from ((period, outcomes[rows]) for period, rows in self._calendar.split(places))

    def _by_slice(self, outcomes: Batch) -> Iterator[tuple[Slice | None, Batch]]:
        bare = outcomes.replace(slices={}, time=None)
        if not self._fields:
            yield None, bare
            return
        for field, column in outcomes.slices.items():
            for value, rows in column.groups():
                if value is not None:
                    yield Slice(field, value), bare[rows]

    def refresh(self, context: Context, now: float) -> None:
        """Bring ``results`` up to date. Figures of windows that have not changed are kept."""
        self.flush(now)
        if context != self._context:
            self._context, self._live = context, {}
        self.results = []
        for key in sorted(self.sets, key=slice_order):
            each = self.sets[key]
            since = context.sliced_since.get(key.field, -inf) if key else -inf
            self.results.append(self._result(context, key, each.total(), None, now, since))
            for window in each.windows:
                summary, began = each.summary(window, now), max(since, window.since)
                self.results.append(self._result(context, key, summary, window.span, now, began))
            self.results += self._period_results(context, key)
        self.refreshed_at = now

    def _result(
        self,
        context: Context,
        key: Slice | None,
        summary: Summary,
        span: Span | None,
        now: float,
        since: float,
    ) -> Result:
        name = span.name if span else None
        kept = self._live.get((key, name))
        if kept is not None and kept[0] is summary:
            result = copy(kept[1])
        else:
            result = self._new_result(context, key, summary, name)
        filling = since > -inf and (span is None or summary.outcomes < span.rows)
        if span and span.seconds:
            result.start, result.end = now - span.seconds, now
            filling = since > result.start
        result.since = since if filling else None
        self._live[key, name] = summary, result
        return result

    def _period_results(self, context: Context, key: Slice | None) -> Iterator[Result]:
        if (calendar := self._calendar) is None:
            return
        for period, bucket in sorted(self.sets[key].periods.buckets.items()):
            result = self._new_result(context, key, bucket.summary(), calendar.span.name)
            result.start, result.end = calendar.edges(period)
            if calendar.span.rows:
                result.end = min(result.end, self._rows)
            yield result

    def _new_result(
        self, context: Context, key: Slice | None, summary: Summary, window: str | None
    ) -> Result:
        if key is not None and not context.slice_scores:
            scores = {kind: each for kind, each in summary.scores.items() if kind != VECTOR}
            summary = replace(summary, scores=scores)
        return Result(
            summary,
            self._scoring,
            context.class_map,
            model=context.model,
            slice=key,
            window=window,
            withheld=context.withheld,
        )

    def changes(self) -> Changes:
        changes, self._abandoned = self._abandoned, {}
        changes |= codec.nest(_BUFFERED, self.buffer.changes(self.sets))
        for key, each in self.sets.items():
            if changed := each.changes():
                changes |= codec.nest(msgspec.json.encode(key).decode(), changed)
        return changes

    def restore(self, entries: Mapping[str, bytes]) -> None:
        """Slices of a field that is no longer kept are deleted, as they would go stale."""
        parts = codec.unnest(entries)
        self.buffer.restore(parts.pop(_BUFFERED, {}), self._fields)
        for name, stored in parts.items():
            key = msgspec.json.decode(name, type=Slice | None)
            if key is None or key.field in self._fields:
                self[key].restore(stored, self._options.latest())
            else:
                self._abandoned |= codec.nest(name, dict.fromkeys(stored))


def slice_order(key: Slice | None) -> tuple[object, ...]:
    return () if key is None else (key.field, natural_order(key.value))
