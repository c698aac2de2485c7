"""Metrics of the order of scores, from negatives and positives counted by rising score."""

from collections.abc import Callable
from math import nan

from streameval.batch import Floats
from streameval.metrics.counting import divide
from streameval.metrics.view import View


def over_classes(metric: Callable[[Floats], float], view: View) -> float:
    """The one-vs-rest mean over the classes that have both positives and negatives."""
    values = [metric(counts) for counts in view.rankings.values()]
    return sum(values) / len(values) if values else nan


def share_below(counts: Floats) -> Floats:
    """For each bin, the share of ``counts`` that ranks lower, with its own counted as half."""
    running: Floats = counts.cumsum()
    return (running - counts / 2) / float(running[-1])


def auc(counts: Floats) -> float:
    negatives, positives = counts
    return float((positives * share_below(negatives)).sum() / positives.sum())


def auc_error_bound(counts: Floats) -> float:
    """Pairs that share a bin count as half right, so at worst all of them are off by a half."""
    negatives, positives = counts
    return float((positives * (negatives / negatives.sum())).sum() / (2 * positives.sum()))


def average_precision(counts: Floats) -> float:
    false, true = counts[:, ::-1].cumsum(axis=1)
    return float((divide(true, true + false, 0) * counts[1, ::-1]).sum() / true[-1])
