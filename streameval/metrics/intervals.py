"""95% intervals from summaries alone. They assume that outcomes are independent.

Proportions get Wilson's interval, and F1 gets it through the Jaccard index, which is one. Averages
combine their classes' distances to each bound in quadrature (MOVER). AUC gets DeLong's interval,
widened where too few rows are ranked wrongly for its normal approximation to hold.
"""

from math import sqrt

import numpy as np

from streameval.batch import Floats
from streameval.metrics import counting
from streameval.metrics.counting import Ratio, divide
from streameval.metrics.ranking import auc, share_below
from streameval.metrics.view import Counts, View
from streameval.status import Interval

Z = 1.959963984540054

_DELONG_ROWS = 30
_DELONG_MISTAKES = 7


def wilson(share: Floats, size: Floats) -> tuple[Floats, Floats]:
    centre = (share * size + Z * Z / 2) / (size + Z * Z)
    spread = Z * np.sqrt((size * share * (1 - share)).clip(min=0) + Z * Z / 4) / (size + Z * Z)
    return np.clip(centre - spread, 0, share), np.clip(centre + spread, share, 1)


def _proportion(hits: Floats, hit_squares: Floats, total: Floats, squares: Floats) -> Floats:
    """Wilson's bounds, with as many rows as would give the variance that the weights do."""
    share = divide(hits, total, 0).clip(0, 1)
    spread = hit_squares * (1 - share) ** 2 + (squares - hit_squares) * share**2
    size = np.where(
        (share > 0) & (share < 1),
        divide(share * (1 - share) * total**2, spread, 0),
        divide(total**2, squares, 0),
    )
    return np.array(wilson(share, size))


def per_class(ratio: Ratio, counts: Counts) -> Floats:
    """A row of lower and a row of upper bounds; 0 to 1 where the figure is undefined."""
    right, row, column = counts.by_class(counts.squares)
    if ratio is counting.precision:
        return _proportion(counts.tp, right, counts.predicted, column)
    if ratio is counting.recall:
        return _proportion(counts.tp, right, counts.support, row)
    either = counts.support + counts.predicted - counts.tp
    jaccard = _proportion(counts.tp, right, either, row + column - right)
    return 2 * jaccard / (1 + jaccard)


def accuracy(view: View) -> Interval:
    counts = view.counts
    right_squares = counts.by_class(counts.squares)[0]
    sums = (counts.tp, right_squares, counts.support, counts.squares)
    low, high = _proportion(*(each.sum(keepdims=True) for each in sums))[:, 0].tolist()
    return low, high


def binary(ratio: Ratio, view: View) -> Interval:
    low, high = per_class(ratio, view.counts)[:, view.positive_place].tolist()
    return low, high


def macro(ratio: Ratio, view: View) -> Interval:
    size = len(view.counts.classes)
    return _average(ratio, view.counts, np.full(size, 1 / size))


def balanced_accuracy(view: View) -> Interval:
    present = view.counts.support > 0
    return _average(counting.recall, view.counts, present / present.sum())


def weighted(ratio: Ratio, view: View) -> Interval:
    counts = view.counts
    if ratio is counting.recall:
        return accuracy(view)
    shares = counts.support / counts.total
    values = divide(*ratio(counts), 0)
    # The class mix is a sample too.
    mix_variance = counts.by_class(counts.squares)[1] @ (values - values @ shares) ** 2
    return _average(ratio, counts, shares, float(mix_variance) / counts.total / counts.total)


def _average(ratio: Ratio, counts: Counts, shares: Floats, variance: float = 0.0) -> Interval:
    values = divide(*ratio(counts), 0)
    distances = (per_class(ratio, counts) - values) * shares
    inflation = _f1_inflation(counts, values, shares) if ratio is counting.f1 else 1.0
    return _combine(float(values @ shares), distances, inflation, variance)


def _f1_inflation(counts: Counts, values: Floats, shares: Floats) -> float:
    """A mistake lowers the F1 of two classes at once, so their errors do not simply add."""
    scale = divide(shares, counts.support + counts.predicted, 0)
    right = counts.label == counts.prediction
    by_label = (scale * values)[counts.label] * ~right
    by_prediction = (scale * values)[counts.prediction] * ~right
    by_both = (2 * scale * (1 - values))[counts.label] * right
    apart = float(counts.squares @ (by_label**2 + by_prediction**2 + by_both**2))
    return 1 + 2 * float(counts.squares @ (by_label * by_prediction)) / apart if apart else 2.0


def _combine(value: float, distances: Floats, inflation: float, variance: float = 0.0) -> Interval:
    below, above = np.sqrt(inflation * (distances**2).sum(axis=1) + Z * Z * variance).tolist()
    return max(value - below, 0.0), min(value + above, 1.0)


def roc_auc(view: View) -> Interval:
    rankings = list(view.rankings.values())
    sizes = _rows_per_weight(view)
    values = np.array([auc(counts) for counts in rankings])
    bounds = np.array([_delong(counts, sizes[name]) for name, counts in view.rankings.items()]).T
    # A summary lacks the covariance between classes, so take each row as counting for two.
    inflation = min(len(rankings), 2)
    return _combine(float(values.mean()), (bounds - values) / len(rankings), inflation)


def _rows_per_weight(view: View) -> dict[str, Floats]:
    """For each ranking, the independent rows that a unit of negative and positive weight is."""
    confusion = view.summary.confusion
    label = confusion.positions()[0]
    sums = np.array([np.bincount(label, each) for each in confusion.counts[1:]])
    total = sums.sum(axis=1)
    places = view.label_places()
    sizes = {}
    for name in view.rankings:
        own = sums[:, places.get(name, [])].sum(axis=1)
        weights, squares = np.array([total - own, own]).T
        sizes[name] = divide(weights, squares, 1.0)
    return sizes


def _delong(counts: Floats, rows_per_weight: Floats) -> Interval:
    negatives, positives = counts
    value = auc(counts)
    sizes = counts.sum(axis=1) * rows_per_weight
    placements = ((negatives, 1 - share_below(positives)), (positives, share_below(negatives)))
    variance = sum(
        float((weights * (placed - value) ** 2).sum() / weights.sum()) / max(size - 1, 1)
        for (weights, placed), size in zip(placements, sizes.tolist(), strict=True)
    )
    low, high = value - Z * sqrt(variance), value + Z * sqrt(variance)
    fewest = float(sizes.min())
    if fewest < _DELONG_ROWS or fewest * min(value, 1 - value) < _DELONG_MISTAKES:
        size = min(value * (1 - value) / variance, 2 * fewest) if variance else 2 * fewest
        wide_low, wide_high = wilson(np.array(value), np.array(size))
        low, high = min(low, float(wide_low)), max(high, float(wide_high))
    return max(low, 0.0), min(high, 1.0)
