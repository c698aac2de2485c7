"""The total and the windows of one stream of outcomes: a model, or a stack of its slices.

A few rows spread over many buckets are held as rows and added in at each read, since a summary for
each bucket would cost more time and memory than they do. The figures are the same either way.
"""

from collections.abc import Iterable, Iterator, Mapping
from math import inf
from typing import Any, Generic

import numpy as np

from streameval.batch import Batch, Floats
from streameval.summary import Scoring, Summary
from streameval.summary.scores import shared_budget
from streameval.summary.stack import SummaryStack
from streameval.utils import codec
from streameval.utils.codec import Changes
from streameval.utils.units import Span
from streameval.windows.bucket import WINDOW_BINS, Bucket, S, for_time_window
from streameval.windows.count import CountWindow, StackCountWindow, last
from streameval.windows.periods import Periods
from streameval.windows.time import TimeWindow, split_by_bucket

MOST_HELD_ROWS = 4096
_HELD_ROWS_OF_A_STACK = 8  # times as many
_MOST_HELD_SCORES = 1 << 20
_FEW_BUCKETS, _MANY_BUCKETS = 3, 16
# Held rows are summarised again after each add, so by this many their buckets would have paid off.
_MOST_HELD_ADDS = 16
_NO_ROWS = Batch(0)


class WindowSet(Generic[S]):
    def __init__(self, spans: Iterable[Span], kind: type[S], scoring: Scoring, bins: int) -> None:
        self._kind: type[S] = kind
        self._scoring, self._bins = scoring, bins
        self._nothing: S = kind()
        self._total: Bucket[S] = Bucket(kind=kind)
        self.periods: Periods[S] = Periods(kind)
        stacked = issubclass(kind, SummaryStack)
        self._room = MOST_HELD_ROWS * (_HELD_ROWS_OF_A_STACK if stacked else 1)
        self._held_adds = 0
        counted: Any = StackCountWindow if stacked else CountWindow
        self.windows: list[CountWindow[S] | TimeWindow[S]] = [
            counted(span, scoring, bins) if span.rows else TimeWindow(span, kind) for span in spans
        ]
        self._timed: list[TimeWindow[S]] = [
            each for each in self.windows if isinstance(each, TimeWindow)
        ]
        self._counted: list[CountWindow[S]] = [
            each for each in self.windows if isinstance(each, CountWindow)
        ]
        self._hold(_NO_ROWS)
        self._changed = False
        self._abandoned: Changes = {}

    def _hold(self, outcomes: Batch) -> None:
        # The latest outcomes, which are in no summary or window yet, nor in `changes`.
        self.held, self.held_changed = outcomes, True
        self._held_summary: S | None = None
        # By window, while rows are held: what a summary was made from, and that summary.
        self._read: dict[Span | None, tuple[S, int, S]] = {}

    def add(self, outcomes: Batch, now: float, period: int | None, share: float) -> None:
        """``share`` is the part of a stack's room for held rows that this model may use."""
        rows = Batch.concat([self.held, outcomes])
        room = max(int(self._room * share), MOST_HELD_ROWS)
        room = min(room, _MOST_HELD_SCORES // max(len(rows.score_classes), 1))
        # The latest rows of a backlog are its sparsest, since short windows have narrow buckets.
        held = rows.size if rows.size <= room else min(room // 2, outcomes.size)
        if self._held_adds >= _MOST_HELD_ADDS:
            held = min(held, outcomes.size)
        if rows.known_at is None or not self._span_many_buckets(rows.known_at[-held:]):
            held = 0
        self._held_adds = self._held_adds + 1 if held > outcomes.size else 0
        self._hold(last(rows, held) if held else _NO_ROWS)
        self._count(rows[: rows.size - held], now, period)

    def _span_many_buckets(self, times: Floats) -> bool:
        seconds = np.fmax.reduce(times) - np.fmin.reduce(times)
        return any(seconds > _MANY_BUCKETS * window.width for window in self._timed)

    def _count(self, outcomes: Batch, now: float, period: int | None = None) -> None:
        if outcomes.size:
            buckets = list(split_by_bucket(outcomes.known_at, self._timed, now))
            bare = outcomes.replace(known_at=None, serial=None)
            # Making each bucket with its own bins is quicker than merging and coarsening many.
            bins = self._bucket_bins(outcomes) if len(buckets) > _FEW_BUCKETS else self._bins
            if apart := bins < self._bins:
                self._add_to_total(self._kind.of(bare, self._scoring, self._bins), period)
            for time, rows in buckets:
                summary = self._kind.of(bare[rows], self._scoring, bins)
                if not apart:
                    self._add_to_total(summary, period)
                self._add_to_timed(summary, time, now)
            for window in self._counted:
                window.add(outcomes)

    def _bucket_bins(self, outcomes: Batch) -> int:
        """The budget that every bucket of these rows will have, if all of them score each class."""
        scores = outcomes.scores
        if self._kind is not Summary or scores is None or np.isnan(scores.min()):
            return self._bins
        return min(self._bins, shared_budget(WINDOW_BINS, len(outcomes.score_classes)))

    def retract(self, outcomes: Batch, now: float, replacements: Batch = _NO_ROWS) -> None:
        """Take back outcomes, given exactly as they were added.

        ``replacements`` enter a count window only in the place of the outcome with their serial.
        """
        self._count(self.held, now)
        self._hold(_NO_ROWS)
        for time, summary in self._by_bucket(outcomes, now) if outcomes.size else ():
            self.add_summary(summary.negated(), time, now)
        for time, summary in self._by_bucket(replacements, now) if replacements.size else ():
            self.add_summary(summary, time, now)
        if outcomes.serial is not None:
            for window in self._counted:
                window.remove(outcomes.serial, replacements)

    def _by_bucket(self, outcomes: Batch, now: float) -> Iterator[tuple[float, S]]:
        bare = outcomes.replace(known_at=None, serial=None)
        for time, rows in split_by_bucket(outcomes.known_at, self._timed, now):
            yield time, self._kind.of(bare[rows], self._scoring, self._bins)

    def add_summary(self, summary: S, time: float, now: float, period: int | None = None) -> None:
        self._add_to_total(summary, period)
        self._add_to_timed(summary, time, now)

    def _add_to_total(self, summary: S, period: int | None) -> None:
        self._changed = True
        self._total.add(summary)
        if period is not None:
            self.periods.add(summary, period)

    def _add_to_timed(self, summary: S, time: float, now: float) -> None:
        coarse = for_time_window(summary) if self._timed else summary  # once for all of them
        for window in self._timed:
            window.add(coarse, time, now)

    def total(self) -> S:
        return self._joined(None, self._total.summary(), self.held)

    def summaries(self, now: float) -> Iterator[tuple[S, Span | None, float]]:
        """The total and each window, with its span and the time before which it lacks outcomes."""
        yield self.total(), None, -inf
        yield from ((self._summary(each, now), each.span, each.since) for each in self.windows)

    def _summary(self, window: CountWindow[S] | TimeWindow[S], now: float) -> S:
        """The same object for as long as the window's contents stay the same."""
        if self.held.known_at is None:
            return window.summary(now)
        if isinstance(window, CountWindow):
            return self._joined(window.span, self._nothing, window.rows(self.held))
        inside = window.places(self.held.known_at, now) >= 0
        return self._joined(window.span, window.summary(now), self.held.keep(inside))

    def _joined(self, span: Span | None, earlier: S, rows: Batch) -> S:
        if not rows.size:
            return earlier
        read = self._read.get(span)
        if read is None or read[0] is not earlier or read[1] != rows.size:
            merged = self._kind.merge([earlier, self._summarise(rows)])
            merged = for_time_window(merged) if span and span.seconds else merged
            read = self._read[span] = earlier, rows.size, merged
        return read[2]

    def _summarise(self, rows: Batch) -> S:
        """The longer windows mostly take all the held rows, and can share their summary."""
        if rows.size != self.held.size:
            return self._kind.of(rows, self._scoring, self._bins)
        self._held_summary = self._held_summary or self._kind.of(rows, self._scoring, self._bins)
        return self._held_summary

    def unstored_bytes(self) -> int:
        return sum(window.unstored_bytes() for window in self._timed)

    def changes(self) -> Changes:
        changes, self._abandoned = self._abandoned, {}
        if self._changed or self.unstored_bytes():
            self._changed = False
            changes["total"] = self._total.to_bytes()
            for window in self.windows:
                changes |= codec.nest(_key(window.span), window.changes())
        return changes

    def restore(self, entries: Mapping[str, bytes], latest: float) -> None:
        """A new window starts after the ``latest`` outcome. One that is gone is deleted."""
        self._total.add(self._kind.from_bytes(entries["total"]))
        stored = codec.unnest(entries)
        for window in self.windows:
            if _key(window.span) in stored:
                window.restore(stored[_key(window.span)])
            else:
                window.since, self._changed = latest, True
        for key in stored.keys() - {_key(window.span) for window in self.windows}:
            self._abandoned |= codec.nest(key, dict.fromkeys(stored[key]))


def _key(span: Span) -> str:
    """By length, so that a window renamed from 60m to 1h keeps its contents."""
    return f"{span.rows}rows" if span.rows else f"{span.seconds}s"
