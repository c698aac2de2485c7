"""Accuracy, macro F1 and AUC that follow single rows in and out, in plain Python for speed."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from math import inf, nan

import numpy as np

from streameval.batch import Floats
from streameval.metrics import Counts, classification
from streameval.summary import Histogram

# A sum this far below a weight that has left it may be mostly rounding.
_ROUNDING = 1e-6


@dataclass(slots=True, eq=False)
class ClassTotals:
    """One class's weight as truth, as prediction and as both, and its rows as either."""

    tp: float = 0.0
    support: float = 0.0
    predicted: float = 0.0
    rows: int = 0


class IncrementalCounts:
    def __init__(self, counts: Counts, classes: list[str]) -> None:
        _, label_rows, predicted_rows = counts.by_class(counts.rows)
        rows = (label_rows + predicted_rows).astype(int)
        columns = (each.tolist() for each in (counts.tp, counts.support, counts.predicted, rows))
        present = dict(zip(counts.classes, map(ClassTotals, *columns), strict=True))
        self.totals = {name: ClassTotals() for name in classes} | present
        self._right, self._total = counts.right, counts.total
        self._heaviest_gone = 0.0
        self._stale = set(present.values())
        self._f1: dict[ClassTotals, float] = {}  # of the classes that occur
        self._figures: tuple[float, float] | None = None

    def change(self, label: ClassTotals, prediction: ClassTotals, weight: float, rows: int) -> None:
        """Add a row, or take one back by negating its ``weight`` and ``rows``."""
        self._total += weight
        label.support += weight
        label.rows += rows
        prediction.predicted += weight
        prediction.rows += rows
        self._stale.add(label)
        if label is prediction:
            self._right += weight
            label.tp += weight
        else:
            self._stale.add(prediction)
        if rows < 0 and -weight > self._heaviest_gone:
            self._heaviest_gone = -weight

    def figures(self) -> tuple[float, float] | None:
        """Accuracy and macro F1, or None if only a full result can be trusted."""
        if not self._stale:
            return self._figures
        f1, rounding = self._f1, _ROUNDING * self._heaviest_gone
        for totals in self._stale:
            above, below = classification.f1(totals)
            if below > rounding and totals.rows:
                f1[totals] = above / below
            elif totals.rows:
                return None
            else:
                totals.tp = totals.support = totals.predicted = 0.0
                f1.pop(totals, None)
        # With next to nothing right, the names may not be comparable.
        if self._right <= rounding + _ROUNDING * self._total:
            return None
        self._stale.clear()
        self._figures = self._right / self._total, sum(f1.values()) / len(f1)
        return self._figures


class IncrementalAuc:
    """Exact among the scores it is given, which rank against a fixed histogram of earlier ones.

    Everything is counted twice over, so that a tie is worth a whole number.
    """

    def __init__(self, negatives: Floats, positives: Floats, earlier: Histogram | None) -> None:
        negatives, positives = np.sort(negatives), np.sort(positives)
        # Each side ends in infinity, so that a search always lands on a score.
        self._negatives, self._positives = [*negatives.tolist(), inf], [*positives.tolist(), inf]
        self._negative_rows, self._positive_rows = len(negatives), len(positives)
        ranks = negatives.searchsorted(positives) + negatives.searchsorted(positives, "right")
        self._wins = int(ranks.sum())
        self._edges: list[float] = []
        self._below: list[list[int]] = []
        if earlier is not None:
            counts = earlier.counts.astype(np.int64)
            self._negative_rows, self._positive_rows = counts.sum(axis=1).tolist()
            # Each bin's two edges, and for each stretch between edges, the rows below it.
            self._edges = earlier.edges().tolist()
            running = 2 * counts.cumsum(axis=1)
            stretches = np.stack([running - counts, running], axis=2)
            self._below = [[0, *side] for side in stretches.reshape(2, -1).tolist()]
            self._wins = int(earlier.counts[1] @ stretches[0, :, 0])

    def change(self, positive: bool, score: float, rows: int) -> None:
        """Add a score, or with ``rows`` of -1, take one back."""
        others = self._negatives if positive else self._positives
        below = bisect_left(others, score)
        below += bisect_right(others, score, below) if others[below] == score else below
        if self._edges:
            below += self._below[not positive][bisect_right(self._edges, score)]
        if positive:
            own = self._positives
            self._wins += rows * below
            self._positive_rows += rows
        else:
            own = self._negatives
            self._wins += rows * (2 * self._positive_rows - below)
            self._negative_rows += rows
        place = bisect_right(own, score)
        if rows > 0:
            own[place:place] = (score,)  # Quicker than insert, which moves items one by one.
        else:
            del own[place - 1]

    def value(self) -> float:
        pairs = self._negative_rows * self._positive_rows
        return self._wins / (2 * pairs) if pairs else nan
