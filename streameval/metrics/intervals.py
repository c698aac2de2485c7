"""95% intervals from summaries alone. They assume that outcomes are independent.

Proportions get Wilson's interval, and F1 gets it through the Jaccard index, which is one. Averages
combine their classes' distances to each bound in quadrature (MOVER), and are extended by the bias
that small classes give them. AUC gets DeLong's interval, widened where too few rows are ranked
wrongly for its normal approximation to hold.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streameval.batch import Floats
from streameval.metrics import classification
from streameval.metrics.classification import Ratio, divide
from streameval.metrics.counts import Counts
from streameval.metrics.ranking import Rankings, auc
from streameval.metrics.resolved_summary import ResolvedSummary
from streameval.status import Interval

Z = 1.959963984540054

# A figure from few rows is pulled towards a pooled one, as if by this many rows of it.
_PRIOR_ROWS = 2
_DELONG_ROWS = 30
_DELONG_MISTAKES = 7


def wilson(share: Floats, size: Floats) -> tuple[Floats, Floats]:
    hits, widened = share * size, size + Z * Z
    centre = (hits + Z * Z / 2) / widened
    spread = Z * np.sqrt(np.maximum(hits * (1 - share), 0.0) + Z * Z / 4) / widened
    low, high = np.maximum(centre - spread, 0.0), np.maximum(centre + spread, share)
    return np.minimum(low, share), np.minimum(high, 1.0)


class _Proportion(NamedTuple):
    share: Floats  # of the weight that is hits
    size: Floats  # as many unweighted rows as would give the share its variance
    # The share's bias for each unit of share × (1 - share): positive if misses are heavier.
    bias: Floats


def _proportion(
    hits: Floats,
    hit_squares: Floats,
    total: Floats,
    squares: Floats,
    usual_miss: Floats | None = None,
) -> _Proportion:
    """``usual_miss`` is the weight to expect of a miss, if not that of the other rows."""
    share, usual = divide(hits, total, 0).clip(0, 1), divide(squares, total, 0)
    # A few hits or misses may all be light by chance, and so understate their side's weights.
    prior = _PRIOR_ROWS * usual
    hit = divide(hit_squares + prior * usual, hits + prior, 0)
    miss_squares = squares - hit_squares + prior * (usual if usual_miss is None else usual_miss)
    miss = divide(miss_squares, total - hits + prior, 0)
    size = divide(total, hit * (1 - share) + miss * share, 0)
    return _Proportion(share, size, divide(miss - hit, total, 0))


@lru_cache(maxsize=3)  # A result asks for each ratio several times.
def _class_proportions(ratio: Ratio, counts: Counts) -> _Proportion:
    """Each class's precision, recall or, for F1, Jaccard index."""
    right, row, column = counts.by_class(counts.squares)
    if ratio is classification.recall:
        return _proportion(counts.tp, right, counts.support, row)
    # A false positive is a row of another class, whose rows may be much heavier.
    total = counts.support.sum()
    others = divide(row.sum() - row, total - counts.support, row.sum() / (total or 1))
    if ratio is classification.precision:
        return _proportion(counts.tp, right, counts.predicted, column, others)
    either = counts.support + counts.predicted - counts.tp
    usual_miss = np.where(counts.support > 0, (others + divide(row, counts.support)) / 2, others)
    return _proportion(counts.tp, right, either, row + column - right, usual_miss)


def per_class(ratio: Ratio, counts: Counts) -> Floats:
    """A row of lower and a row of upper bounds; 0 to 1 where the figure is undefined."""
    return _bounds(ratio, *_class_proportions(ratio, counts)[:2])


def _bounds(ratio: Ratio, share: Floats, size: Floats) -> Floats:
    bounds = np.array(wilson(share, size))
    return 2 * bounds / (1 + bounds) if ratio is classification.f1 else bounds


def accuracy(resolved: ResolvedSummary) -> Interval:
    counts = resolved.counts
    right_squares = counts.by_class(counts.squares)[0]
    sums = (counts.tp, right_squares, counts.support, counts.squares)
    return of_share(*(each.sum(keepdims=True) for each in sums))


def of_share(*sums: Floats) -> Interval:
    """Given the weights and squared weights of some rows, and then of all."""
    return of_shares(*sums)[0]


def of_shares(*sums: Floats) -> list[Interval]:
    low, high = wilson(*_proportion(*sums)[:2])
    return list(zip(low.tolist(), high.tolist(), strict=True))


def binary(ratio: Ratio, resolved: ResolvedSummary) -> Interval:
    low, high = per_class(ratio, resolved.counts)[:, resolved.positive_place].tolist()
    return low, high


def macro(ratio: Ratio, resolved: ResolvedSummary, inflation: float | None = None) -> Interval:
    """``inflation`` of the variance is for tags, whose cells do not show what they share."""
    averaged = resolved.counts.averaged()
    return _average(ratio, resolved.counts, averaged / averaged.sum(), inflation=inflation)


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
    variance = float(mix_variance) / counts.total / counts.total
    return _average(ratio, counts, shares, variance, by_support=True)


def _average(
    ratio: Ratio,
    counts: Counts,
    shares: Floats,
    variance: float = 0.0,
    by_support: bool = False,
    inflation: float | None = None,
) -> Interval:
    values = divide(*ratio(counts), 0)
    share, size, bias = _class_proportions(ratio, counts)
    # A class of a few rows often shows 0 or 1, which understates its variance.
    pooled = share[size > 0].sum() / max(np.count_nonzero(size), 1)
    likely = (share * size + _PRIOR_ROWS * pooled) / (size + _PRIOR_ROWS)
    share_variance = divide(likely * (1 - likely), size, 0)
    errors = np.sqrt(share_variance)
    # How far each class's figure is expected to lie below its true value. A 0/0 counts as 0.
    shortfall = likely * (size == 0)
    excess = likely * (1 - likely) * bias.clip(max=1)
    if ratio is classification.f1:
        slope = 2 / (1 + likely) ** 2
        errors, excess = errors * slope, excess * slope
        inflation = inflation or _f1_inflation(counts, values, shares)
        if not by_support:  # F1 is concave in the Jaccard index. Weighting by support offsets that.
            shortfall = 2 * share_variance / (1 + likely) ** 3
    distances = np.maximum(np.abs(_bounds(ratio, share, size) - values), Z * errors)
    low, high = _combine(float(values @ shares), distances * shares, inflation or 1.0, variance)
    low -= max(float(excess @ shares), 0.0)
    if by_support and ratio is classification.precision:
        # A chance hit raises both a class's precision and its weight in the average.
        low -= float(share_variance @ counts.predicted) / counts.total
    return max(low, 0.0), min(high + float(shortfall @ shares), 1.0)


def _f1_inflation(counts: Counts, values: Floats, shares: Floats) -> float:
    """A mistake lowers the F1 of two classes at once, so their errors do not simply add."""
    # The floor keeps the squares below finite.
    scale = shares / (counts.support + counts.predicted).clip(min=1e-150)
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
    values = resolved.rankings.each(auc)
    bounds = _delong(resolved.rankings, values, resolved.rankings.sizes * rows_per_weight(resolved))
    # A summary lacks the covariance between classes, so take each row as counting for two.
    inflation = min(len(values), 2)
    return _combine(float(values.mean()), (bounds - values) / len(values), inflation)


def rows_per_weight(resolved: ResolvedSummary) -> Floats:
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
