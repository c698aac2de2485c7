"""The tracks of a whole model or of its slices, and the results last read from them."""

from collections.abc import Collection, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from math import inf

import msgspec
import numpy as np

from streameval import codec
from streameval.batch import Batch
from streameval.codec import Changes
from streameval.result import Result
from streameval.status import Slice
from streameval.summary import ClassMap, Scoring, Summary
from streameval.summary.summary import VECTOR
from streameval.tracking.waiting import Waiting
from streameval.units import Span
from streameval.values.classes import natural_order
from streameval.windows import Calendar, Track

# Summarising costs about as much for one row as for a thousand, so rows wait until there are many
# or someone reads them.
MOST_WAITING_ROWS = 1 << 18
_WAITING = "waiting"


@dataclass(frozen=True)
class Context:
    """What all of a model's results are read with."""

    model: str
    class_map: ClassMap
    withheld: str | None
    # False once slices have stopped keeping per-class scores, as the rest would be partial.
    slice_scores: bool


class Tracks:
    def __init__(
        self,
        sliced: bool,
        spans: tuple[Span, ...],
        calendar: Calendar | None,
        scoring: Scoring,
        bins: int,
    ) -> None:
        self._sliced, self._spans, self._calendar = sliced, spans, calendar
        self._scoring, self._bins = scoring, bins
        self.tracks: dict[Slice | None, Track] = {}
        # One track is cheap to bring up to date; many slices are not.
        self.room = MOST_WAITING_ROWS if sliced else 20_000
        self._waiting = Waiting(classes_per_row=16 if sliced else 256)
        self._rows = 0
        self._abandoned: Changes = {}
        self._context: Context | None = None
        self._live: dict[tuple[Slice | None, str | None], tuple[Summary, Result]] = {}
        self.results: list[Result] = []
        self.refreshed_at = -inf

    def __getitem__(self, key: Slice | None) -> Track:
        if key not in self.tracks:
            self.tracks[key] = Track(self._spans, self._scoring, self._bins)
        return self.tracks[key]

    def add(self, outcomes: Batch, now: float) -> None:
        time = outcomes.time if self._calendar else None
        slices = outcomes.slices if self._sliced else {}
        self._waiting.add(outcomes.replace(time=time, slices=slices))
        if self._waiting.fills(self.room):
            self.flush(now)

    def retract(self, outcomes: Batch, now: float, replacements: Batch) -> None:
        self.flush(now)
        old, new = (dict(self._by_track(rows)) for rows in (outcomes, replacements))
        for key in old | new:
            self[key].retract(old.get(key, Batch(0)), now, new.get(key, Batch(0)))

    def flush(self, now: float) -> None:
        outcomes = self._waiting.take()
        if outcomes.size:
            for period, part in self._by_period(outcomes):
                for key, rows in self._by_track(part):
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

    def _by_track(self, outcomes: Batch) -> Iterator[tuple[Slice | None, Batch]]:
        bare = outcomes.replace(slices={}, time=None)
        if not self._sliced:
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
        for key in sorted(self.tracks, key=_slice_order):
            track = self.tracks[key]
            self.results.append(self._result(context, key, track.total(), None, now))
            for window in track.windows:
                summary = track.summary(window, now)
                self.results.append(self._result(context, key, summary, window.span, now))
            self.results += self._period_results(context, key)
        self.refreshed_at = now

    def _result(
        self, context: Context, key: Slice | None, summary: Summary, span: Span | None, now: float
    ) -> Result:
        name = span.name if span else None
        kept = self._live.get((key, name))
        if kept is not None and kept[0] is summary:
            result = copy(kept[1])
        else:
            result = self._new_result(context, key, summary, name)
        if span and span.seconds:
            result.start, result.end = now - span.seconds, now
        self._live[key, name] = summary, result
        return result

    def _period_results(self, context: Context, key: Slice | None) -> Iterator[Result]:
        if (calendar := self._calendar) is None:
            return
        for period, bucket in sorted(self.tracks[key].periods.buckets.items()):
            result = self._new_result(context, key, bucket.summary(), calendar.span.name)
            result.start, result.end = calendar.start(period), calendar.start(period + 1)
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
        changes |= codec.nest(_WAITING, self._waiting.changes(self.tracks))
        for key, track in self.tracks.items():
            if changed := track.changes():
                changes |= codec.nest(msgspec.json.encode(key).decode(), changed)
        return changes

    def restore(self, entries: Mapping[str, bytes], fields: Collection[str], latest: float) -> None:
        """Slices of a field that is no longer in ``fields`` are deleted, as they would go stale."""
        parts = codec.unnest(entries)
        self._waiting.restore(parts.pop(_WAITING, {}), fields)
        for name, stored in parts.items():
            key = msgspec.json.decode(name, type=Slice | None)
            if key is None or key.field in fields:
                self[key].restore(stored, latest)
            else:
                self._abandoned |= codec.nest(name, dict.fromkeys(stored))


def _slice_order(key: Slice | None) -> tuple[object, ...]:
    return () if key is None else (key.field, natural_order(key.value))
