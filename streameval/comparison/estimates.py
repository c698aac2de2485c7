"""Differences in the metrics of counts, with their variances.

The last axis of every array is the class or the cell. Any axes before it are separate comparisons,
which is how thousands of them are simulated at once.
"""

from math import erfc, sqrt
from typing import NamedTuple

import numpy as np

from streameval.batch import Array, Floats, Ints, Mask
from streameval.metrics.classification import divide

# A class with few rows is pulled towards all classes, as if by this many rows of them.
_PRIOR_ROWS = 2


class Estimate(NamedTuple):
    """NaN where the metric is undefined on either side."""

    champion: Floats
    candidate: Floats
    variance: Floats  # of the difference
    # What one outcome can change. It keeps an interval wide when few outcomes show any variance.
    step: Floats

    @property
    def difference(self) -> Floats:
        return self.candidate - self.champion

    @property
    def p_value(self) -> float:
        """Two-sided, for a single comparison."""
        if not self.variance:
            return float(not self.difference)
        return erfc(abs(self.difference) / sqrt(2 * self.variance))


class Totals(NamedTuple):
    """One side's weight in each class."""

    tp: Floats
    fp: Floats
    fn: Floats

    @classmethod
    def of(cls, label: Ints, prediction: Ints, weights: Floats, classes: int) -> "Totals":
        right = weights * (label == prediction)
        wrong = weights - right
        parts = (right, label), (wrong, prediction), (wrong, label)
        return cls(*(_sums_by(codes, values, classes) for values, codes in parts))


class Share(NamedTuple):
    """The weights of hits and of misses, and the sums of their squares."""

    hits: Floats
    misses: Floats
    hit_squares: Floats
    miss_squares: Floats

    @classmethod
    def of(cls, hits: Mask, misses: Mask, weight: Floats) -> "Share":
        return cls(*(each @ rows for each in (weight, weight * weight) for rows in (hits, misses)))


def _sums_by(codes: Ints, values: Floats, size: int) -> Floats:
    rows = values.reshape(-1, len(codes))
    places = codes + size * np.arange(len(rows))[:, None]
    sums: Array = np.bincount(places.ravel(), rows.ravel(), size * len(rows))
    return sums.reshape(*values.shape[:-1], size)


def _total(values: Array) -> Floats:
    return np.asarray(values.sum(axis=-1))


def _ratio(above: Array, below: Array, undefined: float = np.nan) -> Floats:
    above, below = np.broadcast_arrays(above, below)
    return divide(above, below, undefined)


def unpaired_share(champion: Share, candidate: Share) -> Estimate:
    """Each side's variance is at least what it would be if both were equally good."""
    sides = champion, candidate
    totals = [each.hits + each.misses for each in sides]
    pooled = _ratio(champion.hits + candidate.hits, totals[0] + totals[1])
    shares, variances, steps = [], [], []
    for each, total in zip(sides, totals, strict=True):
        shares.append(share := _ratio(each.hits, total))
        steps.append(_ratio(each.hit_squares + each.miss_squares, total * total))
        own = each.hit_squares * (1 - share) ** 2 + each.miss_squares * share**2
        variances.append(np.maximum(_ratio(own, total * total), pooled * (1 - pooled) * steps[-1]))
    return Estimate(shares[0], shares[1], variances[0] + variances[1], np.maximum(*steps))


def paired_share(champion: Share, candidate: Share, discordant_squares: Floats) -> Estimate:
    """For two shares of the same rows. The variance is that of McNemar's test."""
    total = champion.hits + champion.misses
    squares = champion.hit_squares + champion.miss_squares
    shares = _ratio(champion.hits, total), _ratio(candidate.hits, total)
    return Estimate(*shares, _ratio(discordant_squares, total**2), _ratio(squares, total**2))


def _accuracy(weights: Totals, squares: Totals) -> Share:
    return Share(*map(_total, (weights.tp, weights.fn, squares.tp, squares.fn)))


def _class_share(weights: Totals, squares: Totals, place: int, misses: str) -> Share:
    parts = weights.tp, getattr(weights, misses), squares.tp, getattr(squares, misses)
    return Share(*(each[..., place] for each in parts))


def unpaired(
    champion: tuple[Totals, Totals], candidate: tuple[Totals, Totals], positive: int | None
) -> dict[str, Estimate]:
    """Each side has the totals of its weights, and of their squares."""
    accuracy = unpaired_share(_accuracy(*champion), _accuracy(*candidate))
    estimates = {"accuracy": accuracy, "f1_macro": _unpaired_f1(champion, candidate, accuracy.step)}
    if positive is not None:
        for key, misses in (("precision_binary", "fp"), ("recall_binary", "fn")):
            shares = (_class_share(*each, positive, misses) for each in (champion, candidate))
            estimates[key] = unpaired_share(*shares)
    return estimates


def _unpaired_f1(
    champion: tuple[Totals, Totals], candidate: tuple[Totals, Totals], step: Floats
) -> Estimate:
    """Macro F1 is lower on fewer rows, so both sides get the value expected at the smaller size.

    Only the classes that both sides have met count: whether a small side meets a rare class is
    chance. A class's F1 is 2J / (1 + J), where J is the share of hits among the rows that have the
    class as truth or prediction.
    """
    sides = champion, candidate
    true = champion[0].tp + champion[0].fn + candidate[0].tp + candidate[0].fn > 0
    jaccards, counts = [], []
    for weights, squares in sides:
        either = (weights.tp + weights.fp + weights.fn) * true
        jaccards.append(_ratio(weights.tp, either, 0))
        counts.append(_ratio(either * either, squares.tp + squares.fp + squares.fn, 0))
    hits, rows = jaccards[0] * counts[0] + jaccards[1] * counts[1], counts[0] + counts[1]
    overall = _ratio(_total(hits) + 1, _total(rows) + 2)[..., None]
    likely = (hits + _PRIOR_ROWS * overall) / (rows + _PRIOR_ROWS)
    fewest = np.minimum(*counts)
    both, classes = fewest > 0, _total(fewest > 0)
    values, variance = [], np.zeros(step.shape)
    for side, jaccard, count in zip(sides, jaccards, counts, strict=True):
        share = _accuracy(*side)
        own_step = _ratio(share.hit_squares + share.miss_squares, (share.hits + share.misses) ** 2)
        rate = _ratio(own_step, step, 1)[..., None]
        values.append(_ratio(_total(_thinned_f1(jaccard, count, rate) * both), classes))
        variance += _ratio(_f1_spread(jaccard, likely, count * both, _total(true) == 2), classes**2)
    # One outcome moves a rare class a long way, and a class that one side has yet to meet further.
    step = np.fmax(step, _ratio(_total(true / np.maximum(fewest, 1)), _total(true) ** 2))
    return Estimate(values[0], values[1], variance, step)


def _thinned_f1(jaccard: Floats, rows: Floats, rate: Floats) -> Floats:
    """The F1 to expect of each class if each row were kept at this rate, and some were left."""
    f1 = 2 * jaccard / (1 + jaccard)
    if (rate >= 1).all():
        return f1
    occurs = -np.expm1(rows * np.log1p(-np.minimum(rate, 1 - 1e-12)))
    # The mean of 1/m over samples that have m > 0 rows of the class, to second order.
    kept = np.maximum(rows * rate, 1e-300)
    inverse = np.minimum(occurs / kept * occurs * (1 + (1 - rate) / kept), 1)
    # F1 is concave in J: it falls to J itself at one row, and by 2/(1+J)² of that over m rows.
    fall = ((rows * inverse - 1) / np.maximum(rows - 1, 1)).clip(0, 1)
    curvature = 2 / (1 + jaccard) ** 2
    return np.asarray(f1 - (f1 - jaccard) * fall * (curvature + (1 - curvature) * inverse))


def _f1_spread(jaccard: Floats, likely: Floats, rows: Floats, binary: Floats) -> Floats:
    """The variance of the sum of the classes' F1."""
    inverse = _ratio(np.ones(1), rows, 0)
    # The further from 0 and 1 of the side's own J and both sides' J, so never the smaller variance.
    jaccard = np.where(abs(jaccard - 0.5) < abs(likely - 0.5), jaccard, likely)
    slope = 4 / (1 + jaccard) ** 4
    # On one row, F1 is J itself.
    own = (slope + np.maximum(1 - slope, 0) * inverse) * jaccard * (1 - jaccard) * inverse
    # A mistake lowers two classes at once. With more than two classes, this is an upper bound.
    by_mistakes = own * jaccard
    two = _total(np.sqrt(by_mistakes)) ** 2 - _total(by_mistakes)
    return np.asarray(_total(own) + np.where(binary, two, _total(by_mistakes)))


def paired(
    label: Ints,
    predictions: tuple[Ints, Ints],
    weights: Floats,
    squares: Floats,
    positive: int | None,
) -> dict[str, Estimate]:
    """A cell is a label with both sides' predictions. It has a sum of weights and of squares."""
    classes = int(max(codes.max() for codes in (label, *predictions))) + 1
    totals = [Totals.of(label, each, weights, classes) for each in predictions]
    right = [each == label for each in predictions]
    first, second = (Share(weights @ r, weights @ ~r, squares @ r, squares @ ~r) for r in right)
    accuracy = paired_share(first, second, squares @ (right[0] != right[1]))
    estimates = {"accuracy": accuracy}
    true = totals[0].tp + totals[0].fn > 0
    # Each figure is a mean over classes of tp / (tp + a × fp + b × fn).
    figures = {"f1_macro": (0.5, 0.5, _ratio(true, _total(true)[..., None]))}
    if positive is not None and positive < classes:
        only = (np.arange(classes) == positive).astype(float)
        figures |= {"precision_binary": (1, 0, only), "recall_binary": (0, 1, only)}
    pooled = Totals(*((a + b) / 2 for a, b in zip(*totals, strict=True)))
    usual = _ratio(_total(squares), _total(weights))
    for key, (a, b, mix) in figures.items():
        values, variances, steps = [], [], []
        # The delta method, and the same as if both were equally good. The larger variance counts.
        for basis in (totals, [pooled, pooled]):
            effects = []
            for each, prediction, hit in zip(basis, predictions, right, strict=True):
                below = each.tp + a * each.fp + b * each.fn
                value, scale = _ratio(each.tp, below, 0), _ratio(mix, below, 0)
                gain, loss = scale * (1 - value), scale * value
                missed = a * loss[..., prediction] + b * loss[..., label]
                effects.append(np.where(hit, gain[..., label], -missed))
                values.append(np.where(_total(scale) > 0, _total(value * mix), np.nan))
                steps.append(usual * _total(scale * mix))
            variances.append(_total(squares * (effects[1] - effects[0]) ** 2))
        estimates[key] = Estimate(values[0], values[1], np.maximum(*variances), steps[-1])
    return estimates
