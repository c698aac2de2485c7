"""The headline metrics kept up to date row by row, for callers who read after every update.

It starts from a full `Result` and follows the rows buffered since. A full result is
made instead at any row that could change how classes are matched. Figures that it does not
follow are computed from the summary when they are read, as usual.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import floor, inf, isfinite, nan
from sys import maxsize

import numpy as np

from streameval.batch import Batch
from streameval.columns.row_buffer import RowBuffer
from streameval.evaluator.incremental_metrics import ClassTotals, IncrementalAuc, IncrementalCounts
from streameval.evaluator.window import EvaluatorWindow
from streameval.metrics import ResolvedSummary
from streameval.metrics.contradictions import may_be_contradicted
from streameval.result import Result
from streameval.summary import ClassMap, Scoring, Summary
from streameval.summary.logits import LogitReader
from streameval.summary.summary import SINGLE
from streameval.windows import CountWindow, TimeWindow

# The totals of a row's label and prediction, and whether it is a positive.
_CellTotals = tuple[ClassTotals, ClassTotals, bool]

_MOST_ROWS_BEHIND = 2000
_ROWS_TO_SETTLE = 100
_NO_SCORES = np.zeros(0)


@dataclass(frozen=True)
class _Start:
    """What an incremental result's other figures are computed from."""

    earlier: Summary | Batch  # the rows themselves, in a window of rows
    limit: int
    buffer: RowBuffer
    predicted: tuple[str, ...]
    logits: dict[str, int]


class _IncrementalResult(Result):
    # Slots take the place of the computed attributes, and are quicker to fill.
    __slots__ = ("_buffered", "_start", "accuracy", "f1_macro", "f1_micro", "scoring", "window")
    _start: _Start
    _buffered: int
    accuracy: float
    f1_macro: float
    f1_micro: float
    __init__: Callable[..., None] = object.__init__

    @cached_property
    def summary(self) -> Summary:  # type: ignore[override]
        start, later = self._start, self._start.buffer.batch(self._buffered)
        later = LogitReader(balances=dict(start.logits)).read(later)
        if isinstance(start.earlier, Summary):
            return Summary.merge([start.earlier, Summary.of(later, self.scoring)])
        return Summary.of(Batch.concat([start.earlier, later])[-start.limit :], self.scoring)

    @cached_property
    def resolved(self) -> ResolvedSummary:
        class_map = ClassMap.of(self.summary.confusion, self.scoring, self._start.predicted)
        return ResolvedSummary(self.summary, self.scoring, class_map)


class _RankedResult(_IncrementalResult):
    __slots__ = ("roc_auc",)
    roc_auc: float


class IncrementalResults:
    def __init__(
        self,
        start: Result,
        class_map: ClassMap,
        outcomes: EvaluatorWindow,
        buffer: RowBuffer,
        clock: Callable[[], float],
        logits: LogitReader,
    ) -> None:
        self._buffer, self._read, self._clock = buffer, len(buffer), clock
        self._class_map, self._scoring, self._window_name = class_map, start.scoring, start.window
        self._steps: dict[int, _CellTotals] = {}
        self._counts = IncrementalCounts(start.resolved.counts, class_map.classes)
        self._auc: IncrementalAuc | None = None
        # In a window of rows: each row's step, score and weight, kept for when it leaves.
        self._past: tuple[list[_CellTotals], list[float], list[float]] | None = None
        self._limit = 0
        self._seconds, self._oldest, self._until = 0.0, -inf, inf
        earlier: Summary | Batch = start.summary
        with_auc = _has_plain_auc(start, class_map)
        window = outcomes.window
        if isinstance(window, CountWindow):
            self._limit, earlier = window.span.rows, window.rows()
            self._follow_rows(earlier, with_auc)
        elif with_auc:
            self._auc = IncrementalAuc(_NO_SCORES, _NO_SCORES, start.resolved.histogram)
        if isinstance(window, TimeWindow) and start.end is not None:
            self._seconds = window.span.seconds
            self._oldest = window.oldest_bucket(start.end) * window.width
            self._until = (floor(start.end / window.width) + 1) * window.width
        predicted = tuple(outcomes.predicted)
        self._start = _Start(earlier, self._limit, buffer, predicted, dict(logits.balances))
        # Only a full result can tell that the predictions contradict the scores or the labels.
        unsettled = start.outcomes < _ROWS_TO_SETTLE and (
            (with_auc and may_be_contradicted(start.summary))
            or not class_map.predictions.keys() <= class_map.labels.keys()
        )
        self._last_row = self._read + start.outcomes // 4 if unsettled else maxsize

    def _follow_rows(self, rows: Batch, with_auc: bool) -> None:
        label, prediction = rows.label, rows.prediction
        assert label is not None
        assert prediction is not None
        width = len(prediction.values)
        pairs = label.codes * np.int64(width) + prediction.codes
        cells, places = np.unique(pairs, return_inverse=True)
        steps = [
            self._step(label.values[at // width], prediction.values[at % width]) for at in cells
        ]
        score = np.full(rows.size, nan) if rows.score is None else rows.score
        weights = [1.0] * rows.size if rows.weight is None else rows.weight.tolist()
        self._past = [steps[place] for place in places.tolist()], score.tolist(), weights
        if with_auc:
            scored, positive = rows.has("score"), self._scoring.positives(label)
            self._auc = IncrementalAuc(score[scored & ~positive], score[scored & positive], None)

    def _step(self, label: str, prediction: str) -> _CellTotals:
        totals, matched = self._counts.totals, self._class_map
        positive = self._scoring.is_positive(label)
        return totals[matched.labels[label]], totals[matched.predictions[prediction]], positive

    def _new_step(self, cell: int) -> _CellTotals | None:
        label, prediction = self._buffer.pairs[cell]
        if label not in self._class_map.labels or prediction not in self._class_map.predictions:
            return None
        return self._steps.setdefault(cell, self._step(label, prediction))

    def result(self) -> Result | None:
        """The result with every buffered row in it, or None when a full one is needed."""
        buffer, counts = self._buffer, self._counts
        cells, row = buffer.cells, self._read
        size = self._read = len(cells)
        now = self._clock() if self._seconds else 0.0
        if size - row > _MOST_ROWS_BEHIND or now >= self._until or size > self._last_row:
            return None
        while row < size:
            step = self._steps.get(cells[row]) or self._new_step(cells[row])
            weight = self._weigh(row, now) if buffer.extras else 1.0
            if step is None or weight is None:
                return None
            score, auc = buffer.scores[row], self._auc
            row += 1
            if auc is not None and isfinite(score):
                auc.change(step[2], score, 1)
            if self._past is not None:
                steps, scores, weights = self._past
                leaving = len(steps) - self._limit
                steps.append(step)
                scores.append(score)
                weights.append(weight)
                if leaving >= 0:
                    old = steps[leaving]
                    if auc is not None and isfinite(scores[leaving]):
                        auc.change(old[2], scores[leaving], -1)
                    if old[0] is step[0] and old[1] is step[1] and weights[leaving] == weight:
                        continue
                    counts.change(old[0], old[1], -weights[leaving], -1)
            counts.change(step[0], step[1], weight, 1)
        if (figures := counts.figures()) is None:
            return None
        result: _IncrementalResult
        if self._auc is None:
            result = _IncrementalResult()
        else:
            result = _RankedResult()
            result.roc_auc = self._auc.value()
        result._start, result._buffered = self._start, size
        result.scoring, result.window = self._scoring, self._window_name
        result.accuracy, result.f1_macro = figures
        result.f1_micro = result.accuracy
        if self._seconds:
            result.start, result.end = now - self._seconds, now
        return result  # type: ignore[no-any-return]

    def _weigh(self, row: int, now: float) -> float | None:
        """The weight of a row that may have more than a score, or None if it cannot be followed."""
        extras = self._buffer.extras
        if self._seconds and not self._oldest <= extras["time"][row] <= now:
            return None
        if len(extras) > bool(self._seconds):
            self._auc = None
        return float(extras["weight"].get(row, 1.0)) if "weight" in extras else 1.0


def can_follow(scoring: Scoring, class_map: ClassMap) -> bool:
    """Whether each row is one pair of classes, whose meaning no later row changes."""
    return not (scoring.multilabel or scoring.top_k or class_map.has_answers or class_map.nulls)


def _has_plain_auc(result: Result, class_map: ClassMap) -> bool:
    """Whether the AUC plainly is one score's, with every weight 1."""
    rows, weights, squares = result.summary.confusion.counts
    return (
        result.resolved.kind == SINGLE
        and result.summary.scores.keys() == {SINGLE}
        and (len(class_map.classes) <= 2 or result.scoring.positive is not None)
        and bool((rows == weights).all() and (rows == squares).all())
    )
