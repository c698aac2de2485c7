"""The total and the windows of one stream of outcomes: a model, or one slice of it.

A few rows spread over many buckets are held as rows and added in at each read, since a summary for
each bucket would cost more time and memory than they do. The figures are the same either way.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from streameval.batch import Batch, Floats
from streameval.summary import Scoring, Summary
from streameval.utils import codec
from streameval.utils.codec import Changes
from streameval.utils.units import Span
from streameval.windows.bucket import Bucket
from streameval.windows.count import CountWindow, last
from streameval.windows.periods import Periods
from streameval.windows.time import TimeWindow, split_by_bucket

MOST_HELD_ROWS = 4096
_MOST_HELD_SCORES = 1 << 21
_MANY_BUCKETS = 16
_NO_ROWS, _NOTHING = Batch(0), Summary()


class WindowSet:
    def __init__(self, spans: Iterable[Span], scoring: Scoring, bins: int) -> None:
        self._scoring, self._bins = scoring, bins
        self._total = Bucket()
        self.periods = Periods()
        self.windows = [
            CountWindow(span, scoring, bins) if span.rows else TimeWindow(span) for span in spans
        ]
        self._timed = [each for each in self.windows if isinstance(each, TimeWindow)]
        self._counted = [each for each in self.windows if isinstance(each, CountWindow)]
        self._hold(_NO_ROWS)
        self._changed = False
        self._abandoned: Changes = {}

    def _hold(self, outcomes: Batch) -> None:
        # The latest outcomes, which are in no summary or window yet, nor in `changes`.
        self.held, self.held_changed = outcomes, True
        self._held_summary: Summary | None = None
        # By window, while rows are held: what a summary was made from, and that summary.
        self._read: dict[Span | None, tuple[Summary, int, Summary]] = {}

    def add(self, outcomes: Batch, now: float, period: int | None = None) -> None:
        rows = Batch.concat([self.held, outcomes])
        room = min(MOST_HELD_ROWS, _MOST_HELD_SCORES // max(len(rows.score_classes), 1))
        # The latest rows of a backlog are its sparsest, since short windows have narrow buckets.
        held = rows.size if rows.size <= room else min(room // 2, outcomes.size)
        if rows.known_at is None or not self._span_many_buckets(rows.known_at[-held:]):
            held = 0
        self._hold(last(rows, held) if held else _NO_ROWS)
        self._count(rows[: rows.size - held], now, period)

    def _span_many_buckets(self, times: Floats) -> bool:
        seconds = np.fmax.reduce(times) - np.fmin.reduce(times)
        return any(seconds > _MANY_BUCKETS * window.width for window in self._timed)

    def _count(self, outcomes: Batch, now: float, period: int | None = None) -> None:
        if outcomes.size:
            for time, summary in self._by_bucket(outcomes, now):
                self.add_summary(summary, time, now, period)
            for window in self._counted:
                window.add(outcomes)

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

    def _by_bucket(self, outcomes: Batch, now: float) -> Iterator[tuple[float, Summary]]:
        bare = outcomes.replace(known_at=None, serial=None)
        for time, rows in split_by_bucket(outcomes.known_at, self._timed, now):
            yield time, Summary.of(bare[rows], self._scoring, self._bins)

    def add_summary(
        self, summary: Summary, time: float, now: float, period: int | None = None
    ) -> None:
        self._changed = True
        self._total.add(summary)
        for window in self._timed:
            window.add(summary, time, now)
        if period is not None:
            self.periods.add(summary, period)

    def total(self) -> Summary:
        return self._joined(None, self._total.summary(), self.held)

    def summary(self, window: CountWindow | TimeWindow, now: float) -> Summary:
        """The same object for as long as the window's contents stay the same."""
        if self.held.known_at is None:
            return window.summary(now)
        if isinstance(window, CountWindow):
            return self._joined(window.span, _NOTHING, window.rows(self.held))
        inside = window.places(self.held.known_at, now) >= 0
        return self._joined(window.span, window.summary(now), self.held.keep(inside))

    def _joined(self, span: Span | None, earlier: Summary, rows: Batch) -> Summary:
        if not rows.size:
            return earlier
        read = self._read.get(span)
        if read is None or read[0] is not earlier or read[1] != rows.size:
            merged = Summary.merge([earlier, self._summarise(rows)])
            read = self._read[span] = earlier, rows.size, merged
        return read[2]

    def _summarise(self, rows: Batch) -> Summary:
        """The longer windows mostly take all the held rows, and can share their summary."""
        if rows.size != self.held.size:
            return Summary.of(rows, self._scoring, self._bins)
        self._held_summary = self._held_summary or Summary.of(rows, self._scoring, self._bins)
        return self._held_summary

    def changes(self) -> Changes:
        changes, self._abandoned = self._abandoned, {}
        if self._changed:
            self._changed = False
            changes["total"] = self._total.to_bytes()
            for window in self.windows:
                changes |= codec.nest(_key(window.span), window.changes())
        return changes

    def restore(self, entries: Mapping[str, bytes], latest: float) -> None:
        """A new window starts after the ``latest`` outcome. One that is gone is deleted."""
        self._total.add(Summary.from_bytes(entries["total"]))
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
