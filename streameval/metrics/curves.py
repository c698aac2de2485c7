"""ROC, precision-recall and calibration curves, thinned to a size that can be drawn."""

import numpy as np

from streameval.batch import Floats, Ints
from streameval.metrics.probability import probabilities
from streameval.metrics.ranking import precisions
from streameval.metrics.resolved_summary import ResolvedSummary
from streameval.summary import Histogram
from streameval.summary.score_keys import key_scores
from streameval.summary.sums import run_bounds

Curve = dict[str, list[float | None]]

_POINTS = 200
# Dense near 0, where the curves of good models turn.
_GRID = np.linspace(0, 1, 101) ** 2


def roc_curve(resolved: ResolvedSummary) -> Curve | None:
    """For several classes, the mean of their one-vs-rest curves, which has no thresholds."""
    if not resolved.rankings.classes:
        return None
    fpr, tpr = _rates(resolved.rankings.flagged())
    if len(fpr) == 1:
        return _thinned(resolved.histogram, fpr[0] + tpr[0], fpr=fpr[0], tpr=tpr[0])
    mean = np.mean([np.interp(_GRID, *each) for each in zip(fpr, tpr, strict=True)], axis=0)
    return _mean_curve(fpr=np.append(0, _GRID), tpr=np.append(0, mean))


def pr_curve(resolved: ResolvedSummary) -> Curve | None:
    if not resolved.rankings.classes:
        return None
    flagged = resolved.rankings.flagged()
    (fpr, recall), precision = _rates(flagged), precisions(flagged)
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
    flagged = every.only(np.arange(len(every.classes)) == every.classes.index(name)).flagged()
    (fpr, tpr), precision = _rates(flagged)[:, 0], precisions(flagged)[0]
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


def _rates(flagged: Floats) -> Floats:
    return np.asarray(flagged / flagged[..., -1:])


def evenly_spaced(travelled: Floats, points: int = _POINTS) -> Ints:
    """The points to keep, given how far along the ROC curve each one lies."""
    steps = np.linspace(0, travelled[-1], points) if len(travelled) > points else travelled
    kept = travelled.searchsorted(steps)
    return kept.take(run_bounds(kept)[:-1])


def _thinned(histogram: Histogram | None, travelled: Floats, **axes: Floats) -> Curve:
    kept = evenly_spaced(travelled)
    thresholds: list[float | None] = [None] * len(kept)
    if histogram:  # The first point flags nothing, and one past the last bin flags unscored rows.
        bins = kept[(kept > 0) & (kept <= len(histogram.keys))]
        thresholds[1 : len(bins) + 1] = key_scores(
            histogram.keys[-bins] << histogram.shift
        ).tolist()
    return {name: axis[kept].tolist() for name, axis in axes.items()} | {"thresholds": thresholds}


def _mean_curve(**axes: Floats) -> Curve:
    curve: Curve = {name: axis.tolist() for name, axis in axes.items()}
    return curve | {"thresholds": [None] * len(next(iter(axes.values())))}
