"""The total and the windows of one stream of outcomes: a model, or one slice of it."""

from collections.abc import Iterable, Mapping

from streameval import codec
from streameval.batch import Batch
from streameval.codec import Changes
from streameval.summary import Scoring, Summary
from streameval.units import Span
from streameval.windows.bucket import Bucket
from streameval.windows.periods import Periods
from streameval.windows.rows import CountWindow
from streameval.windows.time import TimeWindow, split_by_bucket


class Track:
    def __init__(self, spans: Iterable[Span], scoring: Scoring, bins: int) -> None:
        self._scoring, self._bins = scoring, bins
        self.total = Bucket()
        self.periods = Periods()
        self.windows = [
            CountWindow(span, scoring, bins) if span.rows else TimeWindow(span) for span in spans
        ]
        self._timed = [each for each in self.windows if isinstance(each, TimeWindow)]
        self._counted = [each for each in self.windows if isinstance(each, CountWindow)]
        self._changed = False
        self._abandoned: Changes = {}

    def add(self, outcomes: Batch, now: float, period: int | None = None) -> None:
        for time, rows in split_by_bucket(outcomes.known_at, self._timed, now):
            summary = Summary.of(outcomes[rows], self._scoring, self._bins)
            self.add_summary(summary, time, now, period)
        for window in self._counted:
            window.add(outcomes)

    def retract(self, outcomes: Batch, now: float) -> None:
        """Take back outcomes, given exactly as they were added."""
        for time, rows in split_by_bucket(outcomes.known_at, self._timed, now):
            summary = Summary.of(outcomes[rows], self._scoring, self._bins)
            self.add_summary(summary.negated(), time, now)
        if outcomes.serial is not None:
            for window in self._counted:
                window.remove(outcomes.serial)

    def add_summary(
        self, summary: Summary, time: float, now: float, period: int | None = None
    ) -> None:
        self._changed = True
        self.total.add(summary)
        for window in self._timed:
            window.add(summary, time, now)
        if period is not None:
            self.periods.add(summary, period)

    def changes(self) -> Changes:
        changes, self._abandoned = self._abandoned, {}
        if self._changed:
            self._changed = False
            changes["total"] = self.total.to_bytes()
            for window in self.windows:
                changes |= codec.nest(_key(window.span), window.changes())
        return changes

    def restore(self, entries: Mapping[str, bytes], latest: float) -> None:
        """A new window starts after the ``latest`` outcome. One that is gone is deleted."""
        self.total = Bucket(entries["total"])
        stored = codec.unnest(entries)
        for window in self.windows:
            if _key(window.span) in stored:
                window.restore(stored[_key(window.span)])
            elif isinstance(window, TimeWindow):
                window.since = latest
        for key in stored.keys() - {_key(window.span) for window in self.windows}:
            self._abandoned |= codec.nest(key, dict.fromkeys(stored[key]))


def _key(span: Span) -> str:
    """By length, so that a window renamed from 60m to 1h keeps its contents."""
    return f"{span.rows}rows" if span.rows else f"{span.seconds}s"
