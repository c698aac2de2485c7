"""Top-k accuracy, from the counts of the true class's rank."""

from math import nan

import numpy as np

from streameval.batch import Floats
from streameval.metrics import intervals
from streameval.metrics.resolved_summary import ResolvedSummary
from streameval.status import Interval
from streameval.summary import Confusion
from streameval.summary.summary import VECTOR


def why_undefined(k: int, ranks: Confusion) -> str | None:
    if not ranks.rows:
        return "--top-k needs a score for each class, or predictions that are ranked lists."
    longest = -1 - min(map(int, ranks.labels))
    if 0 < longest < k:
        return f"top_{k}_accuracy needs {k} ranked classes in a row, and the log has {longest}."
    return None


def _sums(k: int, resolved: ResolvedSummary) -> tuple[Floats, Floats] | None:
    """The counts of the rows whose class is among the first k, and of all ranked rows."""
    ranks = resolved.summary.ranks
    if VECTOR in resolved.contradicted:
        return None
    if not resolved.counts.total or why_undefined(k, ranks) or ranks.counts[1].sum() <= 0:
        return None
    hits = np.array([0 < int(rank) <= k for rank in ranks.labels])
    return ranks.counts[:, hits].sum(axis=1), ranks.counts.sum(axis=1)


def accuracy(k: int, resolved: ResolvedSummary) -> float:
    """
    >>> evaluate(["a", "c"], [["b", "a"], ["a", "b"]], top_k=2).top_2_accuracy
    0.5
    """
    sums = _sums(k, resolved)
    return nan if sums is None else float(sums[0][1] / sums[1][1])


def interval(k: int, resolved: ResolvedSummary) -> Interval:
    sums = _sums(k, resolved)
    assert sums is not None
    return intervals.of_share(*np.concatenate([each[1:] for each in sums])[:, None])
