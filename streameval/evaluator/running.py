"""The headline metrics kept up to date row by row, for callers who read after every update.

It starts from a full `Result` and follows the rows buffered since. It gives up, and a full result
is made instead, at any row that could change how classes are matched. Figures that it does not
follow are computed from the summary when they are read, as usual.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import repeat
from math import floor, inf, isfinite, nan
from typing import Any

import numpy as np

from streameval.batch import Batch, Names
from streameval.evaluator.scope import Scope
from streameval.result import Result
from streameval.rows import RowBuffer
from streameval.summary import ClassMap, Histogram, Scoring, Summary
from streameval.summary.summary import SINGLE
from streameval.windows import CountWindow, TimeWindow

# The places of a row's label and prediction among the classes, and whether it is a positive.
Step = tuple[int, int, bool]
Row = tuple[Step, float, float]  # with its score and weight

_MOST_ROWS_BEHIND = 2000
_DUST = 1e-9


class RunningCounts:
    def __init__(self, result: Result, places: dict[str, int]) -> None:
        counts = result.view.counts
        _, label_rows, predicted_rows = counts.by_class(counts.rows)
        columns = np.zeros((3, len(places)))
        columns[:, [places[name] for name in counts.classes]] = (
            counts.tp,
            counts.support + counts.predicted,
            label_rows + predicted_rows,
        )
        # By class: weight as both truth and prediction, weight as either, and rows as either.
        self._tp, self._either, self._rows = columns.tolist()
        self._f1 = [2 * tp / n if n else 0.0 for tp, n in zip(self._tp, self._either, strict=True)]
        self._classes = len(counts.classes)
        self.right, self.total = float(counts.tp.sum()), counts.total

    def change(self, label: int, prediction: int, weight: float, rows: int) -> None:
        tp, either, seen = self._tp, self._either, self._rows
        self.total += weight
        if label == prediction:
            self.right += weight
            tp[label] += weight
        for place in (label, prediction):
            either[place] += weight
            before = seen[place]
            seen[place] = after = before + rows
            if not (before and after):
                self._classes += rows
            # Weights that have all left the window leave rounding dust behind.
            if not after or either[place] <= -_DUST * weight:
                tp[place] = either[place] = 0.0
            self._f1[place] = 2 * tp[place] / either[place] if either[place] > 0 else 0.0

    def f1_macro(self) -> float:
        return float(sum(self._f1)) / self._classes


class RunningAuc:
    """Exact among the scores it is given, which rank against a fixed histogram of earlier ones."""

    def __init__(self, negatives: list[float], positives: list[float], earlier: Histogram | None):
        self._sides = sorted(negatives), sorted(positives)
        self._sizes = [float(len(negatives)), float(len(positives))]
        self._edges: list[float] = []
        self._below: list[list[float]] = []
        # Twice the pairs in which the positive scores higher, so that a tie counts 1.
        ranks = (np.searchsorted(self._sides[0], positives, side) for side in ("left", "right"))
        self._wins = float(sum(each.sum() for each in ranks))
        if earlier is not None:
            running = earlier.counts.cumsum(axis=1)
            self._sizes = running[:, -1].tolist()
            self._wins = float(earlier.counts[1] @ (2 * running[0] - earlier.counts[0]))
            # Each bin's two edges, and for each stretch between edges, twice the weight below it.
            self._edges = earlier.edges().tolist()
            stretches = np.stack([2 * running - earlier.counts, 2 * running], axis=2)
            self._below = [[0.0, *side] for side in stretches.reshape(2, -1).tolist()]

    def change(self, positive: bool, score: float, rows: int) -> None:
        own, others = self._sides[positive], self._sides[not positive]
        below: float = (lower := bisect_left(others, score))
        tied = lower < len(others) and others[lower] == score
        below += bisect_right(others, score, lower) if tied else lower
        if self._edges:
            below += self._below[not positive][bisect_right(self._edges, score)]
        self._wins += rows * (below if positive else 2 * self._sizes[1] - below)
        self._sizes[positive] += rows
        if rows > 0:
            own.insert(bisect_right(own, score), score)
        else:
            del own[bisect_right(own, score) - 1]

    def value(self) -> float:
        pairs = self._sizes[0] * self._sizes[1]
        return self._wins / (2 * pairs) if pairs else nan


class Running:
    def __init__(
        self,
        start: Result,
        class_map: ClassMap,
        scope: Scope,
        buffer: RowBuffer,
        clock: Callable[[], float],
    ) -> None:
        self._buffer, self._read, self._clock = buffer, len(buffer), clock
        self._class_map, self._scoring = class_map, start.scoring
        self._places = {name: place for place, name in enumerate(class_map.classes)}
        self._steps: dict[int, Step] = {}
        self._counts = RunningCounts(start, self._places)
        self._auc: RunningAuc | None = None
        self._window: deque[Row] | None = None
        self._limit = 0
        self._seconds, self._oldest, self._until = 0.0, -inf, inf
        earlier: Summary | Batch = start.summary
        # AUC is followed only where it plainly is one score's, with every weight 1.
        plain = start.view.kind == SINGLE and start.summary.scores.keys() == {SINGLE}
        plain &= len(self._places) <= 2 or self._scoring.positive is not None
        rows, weights, squares = start.summary.confusion.counts
        plain &= bool((rows == weights).all() and (rows == squares).all())
        window = scope.window
        if isinstance(window, CountWindow):
            self._limit = window.span.rows
            earlier = Batch.concat(window.parts())[-self._limit :]
            self._follow_rows(earlier, plain)
        elif plain:
            self._auc = RunningAuc([], [], start.view.histogram)
        if isinstance(window, TimeWindow) and start.end is not None:
            self._seconds = window.span.seconds
            self._oldest = window.oldest_bucket(start.end) * window.width
            self._until = (floor(start.end / window.width) + 1) * window.width
        self._summarise = partial(_summarise, earlier, self._limit, start.scoring, buffer)
        self._shared = {
            "scoring": start.scoring,
            "window": start.window,
            "_predicted_before": tuple(scope.predicted),
        }

    def _follow_rows(self, rows: Batch, with_auc: bool) -> None:
        def places(column: Names | None, classes: dict[str, str]) -> list[int]:
            assert column is not None
            found = [self._places.get(classes.get(name, name), -1) for name in column.values]
            return list(column.lookup(found, -1).tolist())

        assert rows.label is not None
        positive = self._scoring.positives(rows.label)
        labels = places(rows.label, self._class_map.labels)
        predictions = places(rows.prediction, self._class_map.predictions)
        score = np.full(rows.size, nan) if rows.score is None else rows.score
        weights = repeat(1.0) if rows.weight is None else rows.weight.tolist()
        steps = zip(labels, predictions, positive.tolist(), strict=True)
        self._window = deque(zip(steps, score.tolist(), weights, strict=False))
        if with_auc:
            sides = (score[side & rows.has("score")].tolist() for side in (~positive, positive))
            self._auc = RunningAuc(next(sides), next(sides), None)

    def _step(self, cell: int) -> Step | None:
        label, prediction = self._buffer.pairs[cell]
        labels, predictions = self._class_map.labels, self._class_map.predictions
        if label not in labels or prediction not in predictions:
            return None
        places = self._places[labels[label]], self._places[predictions[prediction]]
        step = self._steps[cell] = (*places, self._scoring.is_positive(label))
        return step

    def result(self) -> Result | None:
        """The result with every buffered row in it, or None when a full one is needed."""
        buffer, counts, window = self._buffer, self._counts, self._window
        cells, row = buffer.cells, self._read
        size = self._read = len(cells)
        now = self._clock() if self._seconds else 0.0
        if size - row > _MOST_ROWS_BEHIND or now >= self._until:
            return None
        while row < size:
            step = self._steps.get(cells[row]) or self._step(cells[row])
            weight = self._weigh(row, now) if buffer.extras else 1.0
            if step is None or weight is None:
                return None
            score, auc = buffer.scores[row], self._auc
            row += 1
            if auc is not None and isfinite(score):
                auc.change(step[2], score, 1)
            if window is not None:
                window.append((step, score, weight))
                if len(window) > self._limit:
                    old, old_score, old_weight = window.popleft()
                    if auc is not None and isfinite(old_score):
                        auc.change(old[2], old_score, -1)
                    if old == step and old_weight == weight:
                        continue
                    counts.change(old[0], old[1], -old_weight, -1)
            counts.change(step[0], step[1], weight, 1)
        # With next to nothing right, names may not be comparable, and rounding would show.
        if counts.right <= 1e-6 * counts.total or counts.total <= 0:
            return None
        result = Result.__new__(Result)
        known: dict[str, Any] = self._shared.copy()
        known["_source"] = partial(self._summarise, size)
        known["accuracy"] = known["f1_micro"] = counts.right / counts.total
        known["f1_macro"] = counts.f1_macro()
        if self._auc is not None:
            known["roc_auc"] = self._auc.value()
        if self._seconds:
            known["start"], known["end"] = now - self._seconds, now
        result.__dict__ = known
        return result

    def _weigh(self, row: int, now: float) -> float | None:
        """The weight of a row that may have more than a score, or None if it cannot be followed."""
        extras = self._buffer.extras
        if self._seconds and not self._oldest <= extras["time"][row] <= now:
            return None
        if len(extras) > bool(self._seconds):
            self._auc = None
        return float(extras["weight"].get(row, 1.0)) if "weight" in extras else 1.0


def _summarise(
    earlier: Summary | Batch, limit: int, scoring: Scoring, buffer: RowBuffer, size: int
) -> Summary:
    if isinstance(earlier, Summary):
        return Summary.merge([earlier, Summary.of(buffer.batch(size), scoring)])
    return Summary.of(Batch.concat([earlier, buffer.batch(size)])[-limit:], scoring)
