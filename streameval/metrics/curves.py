"""ROC, precision-recall and calibration curves, thinned to a size that can be drawn."""

import numpy as np

from streameval.batch import Floats, Ints
from streameval.metrics.probability import probabilities
from streameval.metrics.ranking import Rankings, precisions
from streameval.metrics.resolved_summary import ResolvedSummary
from streameval.summary import Histogram
from streameval.summary.sums import run_bounds

Curve = dict[str, list[float | None]]

_POINTS = 200
# Dense near 0, where the curves of good models turn.
_GRID = np.linspace(0, 1, 101) ** 2


def roc_curve(resolved: ResolvedSummary) -> Curve | None:
    """For several classes, the mean of their one-vs-rest curves, which has no thresholds."""
    if not resolved.rankings.classes:
        return None
    fpr, tpr = _rates(resolved.rankings)
    if len(fpr) == 1:
        return _thinned(resolved.histogram, fpr[0] + tpr[0], fpr=fpr[0], tpr=tpr[0])
    mean = np.mean([np.interp(_GRID, *each) for each in zip(fpr, tpr, strict=True)], axis=0)
    return _mean_curve(fpr=np.append(0, _GRID), tpr=np.append(0, mean))


def pr_curve(resolved: ResolvedSummary) -> Curve | None:
    if not resolved.rankings.classes:
        return None
    (fpr, recall), precision = _rates(resolved.rankings), precisions(resolved.rankings)
    if len(fpr) == 1:
        return _thinned(
            resolved.histogram, fpr[0] + recall[0], recall=recall[0], precision=precision[0]
        )
    grid = 1 - _GRID[::-1]
    steps = np.array([each.searchsorted(grid) for each in recall])
    return _mean_curve(recall=grid, precision=np.take_along_axis(precision, steps, 1).mean(axis=0))


def class_curves(resolved: ResolvedSummary, name: str) -> dict[str, Curve] | None:
    """One class's ROC and precision-recall curves, against the rest."""
    every = resolved.class_rankings
    if name not in every.classes:
        return None
    rankings = every.only(np.arange(len(every.classes)) == every.classes.index(name))
    (fpr, tpr), precision = _rates(rankings)[:, 0], precisions(rankings)[0]
    scored = resolved.scored_class(name)
    histogram = (
        None if resolved.scores is None or scored is None else resolved.scores.histograms[scored]
    )
    return {
        "roc_curve": _thinned(histogram, fpr + tpr, fpr=fpr, tpr=tpr),
        "pr_curve": _thinned(histogram, fpr + tpr, recall=tpr, precision=precision),
    }


def calibration_curve(resolved: ResolvedSummary) -> Curve | None:
    scores = probabilities(resolved)
    if scores is None:
        return None
    weight, predicted, observed = scores.calibration[:, scores.calibration[0] > 0]
    return {
        "predicted": (predicted / weight).tolist(),
        "observed": (observed / weight).tolist(),
        "count": weight.tolist(),
    }


def _rates(rankings: Rankings) -> Floats:
    flagged = rankings.flagged()
    return np.asarray(flagged / flagged[..., -1:])


def evenly_spaced(travelled: Floats, points: int = _POINTS) -> Ints:
    """The points to keep, given how far along the ROC curve each one lies."""
    steps = np.linspace(0, travelled[-1], points) if len(travelled) > points else travelled
    kept = travelled.searchsorted(steps)
    return kept.take(run_bounds(kept)[:-1])


def _thinned(histogram: Histogram | None, travelled: Floats, **axes: Floats) -> Curve:
    kept = evenly_spaced(travelled)
    edges = [None, *(histogram.thresholds()[::-1].tolist() if histogram else ())]
    thresholds = [edges[point] if point < len(edges) else None for point in kept.tolist()]
    return {name: axis[kept].tolist() for name, axis in axes.items()} | {"thresholds": thresholds}


def _mean_curve(**axes: Floats) -> Curve:
    curve: Curve = {name: axis.tolist() for name, axis in axes.items()}
    return curve | {"thresholds": [None] * len(next(iter(axes.values())))}
