"""Metrics of the confusion counts, as scikit-learn defines them. NaN means undefined."""

from collections.abc import Callable
from math import nan, sqrt
from typing import Protocol, TypeVar

import numpy as np

from streameval.batch import Floats
from streameval.metrics.resolved_summary import Counts, ResolvedSummary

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
    return np.asarray(
        np.divide(above, below, out=np.full(below.shape, float(undefined)), where=below > 0)
    )


def accuracy(resolved: ResolvedSummary) -> float:
    counts = resolved.counts
    return float(counts.tp.sum()) / counts.total if counts.total > 0 else nan


def majority_accuracy(resolved: ResolvedSummary) -> float:
    counts = resolved.counts
    return float(counts.support.max()) / counts.total if counts.total > 0 else nan


def macro(ratio: Ratio, resolved: ResolvedSummary) -> float:
    counts = resolved.counts
    return float(divide(*ratio(counts), 0).sum()) / len(counts.tp) if counts.total > 0 else nan


def weighted(ratio: Ratio, resolved: ResolvedSummary) -> float:
    counts = resolved.counts
    if counts.total <= 0:
        return nan
    return float((divide(*ratio(counts), 0) * counts.support).sum()) / counts.total


def binary(ratio: Ratio, resolved: ResolvedSummary) -> float:
    place = resolved.positive_place
    return nan if place is None else float(divide(*ratio(resolved.counts))[place])


def balanced_accuracy(resolved: ResolvedSummary) -> float:
    counts = resolved.counts
    return float(np.nanmean(divide(*recall(counts)))) if counts.total > 0 else nan


def f1_macro_harmonic(resolved: ResolvedSummary) -> float:
    mean_precision, mean_recall = macro(precision, resolved), macro(recall, resolved)
    both = mean_precision + mean_recall
    return 2 * mean_precision * mean_recall / both if both else 0.0


def mcc(resolved: ResolvedSummary) -> float:
    """Undefined when the truth has one class; 0 for a model that predicts only one."""
    counts = resolved.counts
    if np.count_nonzero(counts.support) < 2:
        return nan
    if np.count_nonzero(counts.predicted) < 2:
        return 0.0
    truth, predicted = counts.support / counts.total, counts.predicted / counts.total
    spread = sqrt(abs(float(truth @ (1 - truth)) * float(predicted @ (1 - predicted))))
    return (accuracy(resolved) - float(truth @ predicted)) / spread if spread > 0 else nan


def kappa(resolved: ResolvedSummary) -> float:
    counts = resolved.counts
    if np.count_nonzero(counts.support + counts.predicted) < 2:
        return nan
    by_chance = float((counts.support / counts.total) @ (counts.predicted / counts.total))
    return (accuracy(resolved) - by_chance) / (1 - by_chance) if by_chance < 1 else nan
