"""Metrics of the confusion counts, as scikit-learn defines them. NaN means undefined."""

from collections.abc import Callable
from math import fsum, nan, sqrt
from typing import Protocol, TypeVar

import numpy as np

from streameval.batch import Floats
from streameval.metrics.counts import Counts
from streameval.metrics.resolved_summary import ResolvedSummary

# A per-class figure as (numerator, denominator).
Ratio = Callable[[Counts], tuple[Floats, Floats]]
Sum = TypeVar("Sum", float, Floats)


class HasTotals(Protocol[Sum]):
    """The counts of every class, or of one."""

    tp: Sum
    support: Sum
    predicted: Sum


def precision(counts: Counts) -> tuple[Floats, Floats]:
    return counts.tp, counts.predicted


def recall(counts: Counts) -> tuple[Floats, Floats]:
    return counts.tp, counts.support


def f1(counts: HasTotals[Sum]) -> tuple[Sum, Sum]:
    return 2.0 * counts.tp, counts.support + counts.predicted


def false_positive_rate(counts: Counts) -> tuple[Floats, Floats]:
    return counts.predicted - counts.tp, counts.total - counts.support


def divide(above: Floats, below: Floats, undefined: float = nan) -> Floats:
    quotients = np.empty(below.shape)
    quotients.fill(undefined)
    np.divide(above, below, out=quotients, where=below > 0.0)
    return quotients


def accuracy(resolved: ResolvedSummary) -> float:
    """With one label a row, the micro averages are the same figure.

    >>> result = evaluate([0, 1, 1, 1], [0, 1, 1, 0])
    >>> result.accuracy, result.precision_micro, result.recall_micro, result.f1_micro
    (0.75, 0.75, 0.75, 0.75)
    """
    counts = resolved.counts
    return counts.right / counts.total if counts.total > 0 else nan


def invalid_rate(resolved: ResolvedSummary) -> float:
    """Invalid answers are wrong, and in no macro average.

    >>> result = evaluate(["yes", "no", "no", "no"], ["**Yes**", "No.", "", "I cannot say."])
    >>> result.invalid_rate, result.accuracy, result.precision_macro
    (0.5, 0.5, 1.0)
    """
    return resolved.counts.invalid_rate


def macro(ratio: Ratio, resolved: ResolvedSummary) -> float:
    """A class's 0/0 counts as 0.

    >>> result = evaluate([0, 0, 0, 1, 1], [0, 0, 0, 0, 0])
    >>> result.precision_macro, result.recall_macro, result.f1_macro
    (0.3, 0.5, 0.375)
    """
    counts = resolved.counts
    classes = len(counts.tp) - (counts.invalid_place is not None)
    if not classes or counts.total <= 0:
        return nan
    return fsum(divide(*ratio(counts), 0).tolist()) / classes


def weighted(ratio: Ratio, resolved: ResolvedSummary) -> float:
    """Each class counts as often as it is the truth.

    >>> result = evaluate([0, 0, 0, 1], [0, 1, 1, 1])
    >>> round(result.precision_weighted, 3), result.recall_weighted, result.f1_weighted
    (0.833, 0.5, 0.5)
    """
    counts = resolved.counts
    if (support := float(counts.support.sum())) <= 0:
        return nan
    return float((divide(*ratio(counts), 0) * counts.support).sum()) / support


def binary(ratio: Ratio, resolved: ResolvedSummary) -> float:
    """Undefined without a positive class, or at 0/0.

    >>> result = evaluate([1, 1, 1, 1, 0], [1, 0, 0, 0, 0])
    >>> result.precision_binary, result.recall_binary, result.f1_binary
    (1.0, 0.25, 0.4)
    """
    place = resolved.positive_place
    return nan if place is None else float(divide(*ratio(resolved.counts))[place])


def balanced_accuracy(resolved: ResolvedSummary) -> float:
    """A class that is only predicted is left out.

    >>> evaluate(["a", "a", "b"], ["a", "c", "b"]).balanced_accuracy
    0.75
    """
    counts = resolved.counts
    truths = np.count_nonzero(counts.support > 0)
    return fsum(divide(*recall(counts), 0).tolist()) / int(truths) if truths else nan


def f1_macro_harmonic(resolved: ResolvedSummary) -> float:
    """It is never under the mean of the classes' F1.

    >>> result = evaluate([0, 0, 0, 1], [0, 1, 1, 1])
    >>> round(result.f1_macro_harmonic, 3), result.f1_macro
    (0.667, 0.5)
    """
    mean_precision, mean_recall = macro(precision, resolved), macro(recall, resolved)
    both = mean_precision + mean_recall
    return 2 * mean_precision * mean_recall / both if both else 0.0


def mcc(resolved: ResolvedSummary) -> float:
    """Undefined when the truth has one class; 0 for a model that predicts only one.

    >>> evaluate([0, 1], [1, 0]).mcc, evaluate([0, 1], [1, 1]).mcc, evaluate([1, 1], [0, 1]).mcc
    (-1.0, 0.0, nan)
    """
    counts = resolved.counts
    if np.count_nonzero(counts.support) < 2:
        return nan
    if np.count_nonzero(counts.predicted) < 2:
        return 0.0
    truth, predicted = counts.support / counts.total, counts.predicted / counts.total
    spread = sqrt(abs(float(truth @ (1 - truth)) * float(predicted @ (1 - predicted))))
    return (accuracy(resolved) - float(truth @ predicted)) / spread if spread > 0 else nan


def kappa(resolved: ResolvedSummary) -> float:
    """Undefined when only one class occurs.

    >>> evaluate([0, 0, 1, 1], [0, 1, 1, 1]).kappa, evaluate([1], [1]).kappa
    (0.5, nan)
    """
    counts = resolved.counts
    if np.count_nonzero(counts.support + counts.predicted) < 2:
        return nan
    by_chance = float((counts.support / counts.total) @ (counts.predicted / counts.total))
    return (accuracy(resolved) - by_chance) / (1 - by_chance) if by_chance < 1 else nan
