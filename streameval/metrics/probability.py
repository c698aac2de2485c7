"""Metrics that read scores as probabilities, and so are undefined for scores outside 0..1."""

from math import nan

import numpy as np

from streameval.metrics.resolved_summary import ResolvedSummary
from streameval.summary import ScoreSummary
from streameval.summary.summary import CONFIDENCE, VECTOR


def probabilities(resolved: ResolvedSummary) -> ScoreSummary | None:
    scores = resolved.scores
    return scores if scores and scores.are_probabilities and _weight(scores) > 0 else None


def _weight(scores: ScoreSummary) -> float:
    return float(scores.calibration[0].sum())


def log_loss(resolved: ResolvedSummary) -> float:
    """In natural logarithms.

    >>> round(evaluate([0, 1], score=[0.5, 0.5]).log_loss, 3)
    0.693
    """
    scores = probabilities(resolved)
    return scores.log_loss_sum / _weight(scores) if scores and resolved.kind != CONFIDENCE else nan


def brier(resolved: ResolvedSummary) -> float:
    """Summed over classes when there are more than two.

    >>> evaluate([0, 1], score=[0.5, 1.0]).brier, evaluate([0, 1], [0, 1], [-2.0, 3.0]).brier
    (0.125, nan)
    """
    scores = probabilities(resolved)
    if scores is None or resolved.kind == CONFIDENCE:
        return nan
    # Two classes count each error twice; scikit-learn halves that to match a single score.
    halved = resolved.kind == VECTOR and len(scores.histograms) <= 2
    return scores.brier_sum / _weight(scores) / (2 if halved else 1)


def ece(resolved: ResolvedSummary) -> float:
    """The expected calibration error.

    >>> evaluate([0, 0, 1, 1], score=[0.75] * 4).ece
    0.25
    """
    scores = probabilities(resolved)
    if scores is None:
        return nan
    _, expected, observed = scores.calibration
    return float(np.abs(expected - observed).sum()) / _weight(scores)
