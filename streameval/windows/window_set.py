"""The total, windows and periods of one stream of outcomes: a model, or a stack of its slices.

A few rows spread over many buckets are held as rows and added to each time window's sum,
since a summary for each bucket would cost more time and memory. The figures are the same.
"""

from collections.abc import Iterable, Iterator, Mapping
from math import inf
from typing import Any, Generic

import numpy as np

from streameval.batch import Batch, split_buckets
from streameval.summary import Scoring, Summary
from streameval.summary.scores import shared_budget
from streameval.utils import codec
from streameval.utils.codec import Changes
from streameval.utils.units import Span
from streameval.windows.bucket import WINDOW_BINS, Bucket, S, for_time_window
from streameval.windows.count import CountWindow, StackCountWindow, last
from streameval.windows.time import TimeWindow, split_by_bucket

PERIOD = "period"  # in a report, the column that numbers each row's period

MOST_HELD_ROWS = 4096
_MOST_HELD_SCORES = 1 << 20
_FEW_BUCKETS = 8
_NO_ROWS = Batch(0)
_TOTAL, _HELD = "total", "held"


class WindowSet(Generic[S]):
    def __init__(self, spans: Iterable[Span], kind: type[S], scoring: Scoring, bins: int) -> None:
        self._kind: type[S] = kind
        self._scoring, self._bins = scoring, bins
        self.total: Bucket[S] = Bucket(kind=kind)
        self.periods: dict[int, S] = {}
        counted: Any = CountWindow if kind is Summary else StackCountWindow
        self.windows: list[CountWindow[S] | TimeWindow[S]] = [
            counted(span, scoring, bins) if span.rows else TimeWindow(span, kind) for span in spans
        ]
        self._timed: list[TimeWindow[S]] = [w for w in self.windows if isinstance(w, TimeWindow)]
        self._counted: list[CountWindow[S]] = [
            each for each in self.windows if isinstance(each, CountWindow)
        ]
        self._hold(_NO_ROWS)
        self._abandoned: Changes = {}

    def _hold(self, outcomes: Batch) -> None:
        self._held, self._held_is_stored = outcomes, False
        self._held_inside: dict[Span, int] = {}  # each time window, as of its last read
        for window in self._timed:
            window.forget_sum()

    def add(self, outcomes: Batch, now: float, room: int) -> None:
        """Up to ``room`` times `MOST_HELD_ROWS` may be held."""
        if PERIOD in outcomes:
            self._add_to_periods(outcomes)
            return
        for counted in self._counted:
            counted.add(outcomes)
        buckets = list(split_by_bucket(outcomes.known_at, self._timed, now))
        if len(buckets) > _FEW_BUCKETS:
            self.total.add(self._summarise(outcomes))
            self._hold_latest(Batch.concat([self._held, outcomes]), now, room)
            return
        bare = outcomes.replace(known_at=None, serial=None)
        parts = {time: self._summarise(bare[rows]) for time, rows in buckets}
        self.total.add(merged := self._kind.merge(parts.values()))
        whole = {buckets[0][0]: for_time_window(merged)} if self._timed else {}
        for window in self._timed:
            # The parts mostly share a bucket in the longer windows, which saves merging them again.
            apart = len(parts) > 1 and np.ptp(window.places(np.array(list(parts)), now))
            for time, summary in (parts if apart else whole).items():
                window.add(summary, time, now)

    def add_summary(self, summary: S, time: float, now: float, period: int | None = None) -> None:
        self.total.add(summary)
        self._add_to_period(summary, period)
        self._add_to_timed(summary, time, now)

    def _add_to_periods(self, outcomes: Batch) -> None:
        parts = {n: self._summarise(outcomes[rows]) for n, rows in split_buckets(outcomes[PERIOD])}
        self.total.add(self._kind.merge(parts.values()))
        for period, summary in parts.items():
            self._add_to_period(summary, period)

    def _add_to_period(self, summary: S, period: int | None) -> None:
        if period is not None:
            earlier = [self.periods[period]] if period in self.periods else []
            self.periods[period] = self._kind.merge([*earlier, summary])

    def _add_to_timed(self, summary: S, time: float, now: float) -> None:
        coarse = for_time_window(summary) if self._timed else summary  # once for all of them
        for window in self._timed:
            window.add(coarse, time, now)

    def _hold_latest(self, outcomes: Batch, now: float, room: int) -> None:
        """A backlog's latest rows are its sparsest, as short windows have narrow buckets."""
        most = min(room * MOST_HELD_ROWS, _MOST_HELD_SCORES // max(len(outcomes.score_classes), 1))
        held = outcomes.size if outcomes.size <= most else most // 2
        self._hold(last(outcomes, held).replace(serial=None) if held else _NO_ROWS)
        for time, summary in self._by_bucket(outcomes[: outcomes.size - held], now, coarse=True):
            self._add_to_timed(summary, time, now)

    def _by_bucket(self, rows: Batch, now: float, coarse: bool) -> Iterator[tuple[float, S]]:
        bins, scores = self._bins, rows.scores
        if coarse and self._kind is Summary and scores is not None and not np.isnan(scores).any():
            # Making each bucket with the bins that it will have is quicker than coarsening it.
            bins = min(bins, shared_budget(WINDOW_BINS, len(rows.score_classes)))
        bare = rows.replace(known_at=None, serial=None)
        for time, own in split_by_bucket(rows.known_at, self._timed, now) if rows.size else ():
            yield time, self._kind.of(bare[own], self._scoring, bins)

    def _summarise(self, outcomes: Batch) -> S:
        return self._kind.of(outcomes, self._scoring, self._bins)

    def retract(self, outcomes: Batch, now: float, replacements: Batch) -> None:
        """Take back outcomes, given exactly as they were added.

        ``replacements`` enter a count window only in the place of the outcome with their serial.
        """
        # This also forgets the sums, where a huge weight would cancel other buckets' small ones.
        self._hold_latest(self._held, now, room=0)
        for time, summary in self._by_bucket(outcomes, now, coarse=False):
            self.add_summary(summary.negated(), time, now)
        for time, summary in self._by_bucket(replacements, now, coarse=False):
            self.add_summary(summary, time, now)
        if outcomes.serial is not None:
            for window in self._counted:
                window.remove(outcomes.serial, replacements)

    def summaries(self, now: float) -> Iterator[tuple[S, Span | None, float]]:
        """The total and each window, with its span and the time before which it lacks outcomes."""
        yield self.total.summary(), None, -inf
        yield from ((self._summary(each, now), each.span, each.since) for each in self.windows)
        if self._held.size and not any(self._held_inside.values()):
            self._hold(_NO_ROWS)

    def _summary(self, window: CountWindow[S] | TimeWindow[S], now: float) -> S:
        """The same object for as long as the window's contents stay the same."""
        if isinstance(window, CountWindow) or self._held.known_at is None:
            return window.summary(now)
        inside = window.places(self._held.known_at, now) >= 0
        if (count := int(inside.sum())) != self._held_inside.get(window.span):
            self._held_inside[window.span] = count
            window.forget_sum()
        return window.summary(now, lambda: self._summarise(self._held.keep(inside)))

    def unstored_bytes(self) -> int:
        return sum(window.unstored_bytes() for window in self._timed)

    def changes(self) -> Changes:
        changes, self._abandoned = self._abandoned, {}
        if not self._held_is_stored:
            changes[_HELD] = codec.encode(self._held.to_plain()) if self._held.size else None
            self._held_is_stored = True
        if self.total.changed or self.unstored_bytes():
            changes[_TOTAL] = self.total.entry()
            for window in self.windows:
                changes |= codec.nest(_key(window.span), window.changes())
        return changes

    def restore(self, entries: Mapping[str, bytes], latest: float) -> None:
        """A new window starts after the ``latest`` outcome. One that is gone is deleted."""
        self.total.add(self._kind.from_bytes(entries[_TOTAL]))
        if _HELD in entries:
            self._hold(Batch.from_plain(codec.decode(entries[_HELD])))
        stored = codec.unnest(entries)
        for window in self.windows:
            if _key(window.span) in stored:
                window.restore(stored[_key(window.span)])
            else:
                window.since = latest
        for key in stored.keys() - {_key(window.span) for window in self.windows}:
            self._abandoned |= codec.nest(key, dict.fromkeys(stored[key]))


def _key(span: Span) -> str:
    """By length, so that a window renamed from 60m to 1h keeps its contents."""
    return f"{span.rows}rows" if span.rows else f"{span.seconds}s"
