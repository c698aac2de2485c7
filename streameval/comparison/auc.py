"""The difference in AUC, with DeLong's variance. Several classes are averaged one-vs-rest."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from streameval.batch import Floats, Mask, order_of
from streameval.comparison.estimates import Estimate
from streameval.summary.score_keys import score_keys

# Each row's score for one class, whether the class is its truth, and its weight.
Ranking = tuple[Floats, Mask, Floats | None]


class _Auc(NamedTuple):
    value: float
    effects: Floats  # of each row; their squares sum to the variance
    step: float


def difference(rankings: Iterable[tuple[Ranking, Ranking]], paired: bool) -> Estimate | None:
    """From both sides' rankings of each class. A class counts if both have an AUC for it."""
    sums, classes = [_Auc(0.0, np.zeros(1), 0.0)] * 2, 0
    for sides in rankings:
        if (first := _auc(*sides[0])) and (second := _auc(*sides[1])):
            sums, classes = [_added(sums[0], first), _added(sums[1], second)], classes + 1
    if not classes:
        return None
    larger, smaller = sorted(sums, key=lambda each: each.step)
    if paired:
        variance = _squares(larger.effects - smaller.effects)
    else:
        # A few rows may all be ranked alike by chance, so their variance is at least the others'.
        variance = _squares(larger.effects)
        variance += max(_squares(smaller.effects), variance * smaller.step / larger.step)
    figures = sums[0].value, sums[1].value, variance / classes, smaller.step / classes
    return Estimate(*(np.array(each / classes) for each in figures))


def _added(a: _Auc, b: _Auc) -> _Auc:
    return _Auc(a.value + b.value, a.effects + b.effects, a.step + b.step)


def _squares(values: Floats) -> float:
    return float(np.einsum("i,i", values, values))


def _auc(score: Floats, positive: Mask, weight: Floats | None) -> _Auc | None:
    if not 2 <= np.count_nonzero(positive) <= len(score) - 2:
        return None
    # Scores that agree to about ten digits count as tied, which leaves room for a quick sort.
    keys = score_keys(score) >> len(score).bit_length()
    order = order_of(keys)
    keys = keys.take(order)
    cells = np.zeros(len(keys), np.int64)
    np.cumsum(keys[1:] != keys[:-1], out=cells[1:])
    ties = int(cells[-1]) + 1
    cells += ties * positive.take(order)
    weights = None if weight is None else weight.take(order)
    counts = np.bincount(cells, weights, 2 * ties).reshape(2, ties)
    totals = counts.sum(axis=1)
    if totals.min() <= 0:
        return None
    squares = totals
    if weight is not None:
        squares = np.bincount(positive, weight * weight, 2)
    # For each score, the share of the negatives and of the positives that rank lower.
    below = (counts.cumsum(axis=1) - counts / 2) / totals[:, None]
    value = float(np.einsum("i,i", counts[1], below[0]) / totals[1])
    rows = totals * totals / squares
    scales = np.sqrt(rows / np.maximum(rows - 1, 1)) / totals
    placements = np.concatenate(
        [(1 - below[1] - value) * scales[0], (below[0] - value) * scales[1]]
    )
    effects = np.empty(len(keys))
    effects[order] = placements.take(cells)
    return _Auc(value, effects if weight is None else effects * weight, 0.5 / float(rows.min()))
