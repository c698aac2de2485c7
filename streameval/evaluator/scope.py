"""The outcomes that an evaluator covers: all of them, the last N, or those of a recent time."""

from __future__ import annotations

from streameval.batch import Batch
from streameval.summary import FULL_BINS, Scoring, Summary
from streameval.units import Span
from streameval.windows import Bucket, CountWindow, TimeWindow, split_by_bucket

# Summarising has a fixed cost, so short batches wait for company.
_WAITING_ROWS = 1 << 15
_WAITING_BATCHES = 512


class Scope:
    def __init__(self, span: Span | None, scoring: Scoring) -> None:
        self._scoring = scoring
        self.window: Bucket | CountWindow | TimeWindow = Bucket()
        if span is not None:
            self.window = CountWindow(span, scoring, FULL_BINS) if span.rows else TimeWindow(span)
        # Every class ever predicted. A window in which one is absent must still know its name.
        self.predicted: set[str] = set()
        self._waiting: list[Batch] = []
        self._waiting_rows = 0

    def add(self, outcomes: Batch, now: float) -> None:
        if outcomes.size >= _WAITING_ROWS:
            self._settle(now)
        if outcomes.size:
            self._waiting.append(outcomes)
            self._waiting_rows += outcomes.size
        if self._waiting_rows >= _WAITING_ROWS or len(self._waiting) >= _WAITING_BATCHES:
            self._settle(now)

    def _settle(self, now: float) -> None:
        outcomes, window = Batch.concat(self._waiting), self.window
        self._waiting, self._waiting_rows = [], 0
        if outcomes.prediction is None:
            return
        if isinstance(window, Bucket):
            window.add(Summary.of(outcomes, self._scoring))
            return
        if not self.predicted.issuperset(outcomes.prediction.values):
            self.predicted.update(outcomes.prediction.compact().values)
        if isinstance(window, CountWindow):
            window.add(outcomes)
        else:
            for time, rows in split_by_bucket(outcomes.known_at, [window], now):
                window.add(Summary.of(outcomes[rows], self._scoring), time, now)

    def summary(self, now: float) -> Summary:
        self._settle(now)
        window = self.window
        return window.summary() if isinstance(window, Bucket) else window.summary(now)

    def absorb(self, other: Scope, now: float) -> None:
        """Add the outcomes of a scope with the same span."""
        self._settle(now)
        other._settle(now)
        self.predicted |= other.predicted
        match self.window, other.window:
            case TimeWindow() as mine, TimeWindow() as theirs:
                mine.absorb(theirs, now)
            case CountWindow() as mine, CountWindow() as theirs:
                for part in theirs.parts():
                    mine.add(part)
            case Bucket() as mine, Bucket() as theirs:
                mine.add(theirs.summary())
