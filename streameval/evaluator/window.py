"""The outcomes that an evaluator covers: all of them, the last N, or those of a recent time."""

from collections.abc import Iterable

from streameval.batch import Batch, BatchBuffer
from streameval.summary import FULL_BINS, Scoring, Summary
from streameval.utils.units import Span
from streameval.windows import Bucket, CountWindow, TimeWindow, split_by_bucket

_BUFFERED_ROWS = 1 << 15
_SCORES_PER_ROW = 64  # that take as much of the buffer as one more row


class EvaluatorWindow:
    def __init__(self, span: Span | None, scoring: Scoring) -> None:
        self._scoring = scoring
        self.window: Bucket | CountWindow | TimeWindow = Bucket()
        if span is not None:
            self.window = CountWindow(span, scoring, FULL_BINS) if span.rows else TimeWindow(span)
        # Every class ever predicted. A window in which one is absent must still know its name.
        self.predicted: set[str] = set()
        self._buffer = BatchBuffer(Batch, _BUFFERED_ROWS)

    def add(self, outcomes: Batch, now: float) -> None:
        load = outcomes.size * (1 + len(outcomes.score_classes) // _SCORES_PER_ROW)
        if load >= _BUFFERED_ROWS:
            self._flush(now)  # Joining it to buffered rows would copy it.
        if self._buffer.add(outcomes, load):
            self._flush(now)

    def _flush(self, now: float) -> None:
        outcomes, window = self._buffer.take(), self.window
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
        self._flush(now)
        window = self.window
        return window.summary() if isinstance(window, Bucket) else window.summary(now)

    def contents(self, now: float) -> tuple[list[tuple[float, Summary]], list[Batch]]:
        """Summaries with their times, and rows from the oldest. `extend` takes both."""
        self._flush(now)
        if isinstance(self.window, CountWindow):
            return [], self.window.parts()
        if isinstance(self.window, TimeWindow):
            return self.window.parts(), []
        return [(0.0, self.window.summary())], []

    def extend(
        self, summaries: Iterable[tuple[float, Summary]], rows: Iterable[Batch], now: float
    ) -> None:
        for time, summary in summaries:
            if isinstance(self.window, TimeWindow):
                self.window.add(summary, time, now)
            elif isinstance(self.window, Bucket):
                self.window.add(summary)
        for batch in rows:
            self.add(batch, now)
