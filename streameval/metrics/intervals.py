"""95% intervals from summaries alone. They assume that outcomes are independent.

Proportions get Wilson's interval, and F1 gets it through the Jaccard index, which is one. Averages
combine their classes' distances to each bound in quadrature (MOVER). AUC gets DeLong's interval,
widened where too few rows are ranked wrongly for its normal approximation to hold.
"""

import numpy as np

from streameval.batch import Floats
from streameval.metrics import classification
from streameval.metrics.classification import Ratio, divide
from streameval.metrics.ranking import Rankings, auc
from streameval.metrics.resolved_summary import Counts, ResolvedSummary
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
    if ratio is classification.precision:
        return _proportion(counts.tp, right, counts.predicted, column)
    if ratio is classification.recall:
        return _proportion(counts.tp, right, counts.support, row)
    either = counts.support + counts.predicted - counts.tp
    jaccard = _proportion(counts.tp, right, either, row + column - right)
    return 2 * jaccard / (1 + jaccard)


def accuracy(resolved: ResolvedSummary) -> Interval:
    counts = resolved.counts
    right_squares = counts.by_class(counts.squares)[0]
    sums = (counts.tp, right_squares, counts.support, counts.squares)
    low, high = _proportion(*(each.sum(keepdims=True) for each in sums))[:, 0].tolist()
    return low, high


def binary(ratio: Ratio, resolved: ResolvedSummary) -> Interval:
    low, high = per_class(ratio, resolved.counts)[:, resolved.positive_place].tolist()
    return low, high


def macro(ratio: Ratio, resolved: ResolvedSummary) -> Interval:
    size = len(resolved.counts.classes)
    return _average(ratio, resolved.counts, np.full(size, 1 / size))


def balanced_accuracy(resolved: ResolvedSummary) -> Interval:
    present = resolved.counts.support > 0
    return _average(classification.recall, resolved.counts, present / present.sum())


def weighted(ratio: Ratio, resolved: ResolvedSummary) -> Interval:
    counts = resolved.counts
    if ratio is classification.recall:
        return accuracy(resolved)
    shares = counts.support / counts.total
    values = divide(*ratio(counts), 0)
    # The class mix is a sample too.
    mix_variance = counts.by_class(counts.squares)[1] @ (values - values @ shares) ** 2
    return _average(ratio, counts, shares, float(mix_variance) / counts.total / counts.total)


def _average(ratio: Ratio, counts: Counts, shares: Floats, variance: float = 0.0) -> Interval:
    values = divide(*ratio(counts), 0)
    distances = (per_class(ratio, counts) - values) * shares
    inflation = _f1_inflation(counts, values, shares) if ratio is classification.f1 else 1.0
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


def roc_auc(resolved: ResolvedSummary) -> Interval:
    values = auc(resolved.rankings)
    bounds = _delong(
        resolved.rankings, values, resolved.rankings.sizes * _rows_per_weight(resolved)
    )
    # A summary lacks the covariance between classes, so take each row as counting for two.
    inflation = min(len(values), 2)
    return _combine(float(values.mean()), (bounds - values) / len(values), inflation)


def _rows_per_weight(resolved: ResolvedSummary) -> Floats:
    """For each ranking, the independent rows that a unit of negative and positive weight is."""
    confusion, classes = resolved.summary.confusion, len(resolved.rankings.classes)
    ranking = resolved.label_rankings().take(confusion.positions()[0])
    own = np.array([np.bincount(ranking + 1, each, classes + 1) for each in confusion.counts[1:]])
    weights, squares = np.stack([own.sum(axis=1, keepdims=True) - own, own], axis=1)[..., 1:]
    return divide(weights, squares, 1.0)


def _delong(rankings: Rankings, values: Floats, rows: Floats) -> Floats:
    """Lower and upper bounds, given each ranking's AUC and its negative and positive rows."""
    placements = enumerate((1 - rankings.share_below(1), rankings.share_below(0)))
    spread = [rankings.mean(truth, np.square(at - values[:, None])) for truth, at in placements]
    variance = (spread / np.maximum(rows - 1, 1)).sum(axis=0)
    low, high = values - Z * np.sqrt(variance), values + Z * np.sqrt(variance)
    fewest = rows.min(axis=0)
    few = (fewest < _DELONG_ROWS) | (fewest * np.minimum(values, 1 - values) < _DELONG_MISTAKES)
    size = np.minimum(divide(values * (1 - values), variance, np.inf), 2 * fewest)
    wide_low, wide_high = wilson(values, size)
    widened = np.minimum(low, wide_low), np.maximum(high, wide_high)
    return np.where(few, widened, (low, high)).clip(0, 1)
