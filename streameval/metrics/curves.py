"""ROC, precision-recall and calibration curves, thinned to a size that can be drawn."""

import numpy as np

from streameval.batch import Floats
from streameval.metrics.counting import divide
from streameval.metrics.probability import probabilities
from streameval.metrics.view import View

Curve = dict[str, list[float | None]]

_POINTS = 200
# Dense near 0, where the curves of good models turn.
_GRID = np.linspace(0, 1, 101) ** 2


def roc_curve(view: View) -> Curve | None:
    """For several classes, the mean of their one-vs-rest curves, which has no thresholds."""
    rates = [_rates(counts) for counts in view.rankings.values()]
    if not rates:
        return None
    if len(rates) == 1:
        return _thinned(view, rates[0], fpr=rates[0][0], tpr=rates[0][1])
    tpr = np.mean([np.interp(_GRID, *each) for each in rates], axis=0)
    return _mean_curve(fpr=np.append(0, _GRID), tpr=np.append(0, tpr))


def pr_curve(view: View) -> Curve | None:
    rankings = list(view.rankings.values())
    if not rankings:
        return None
    if len(rankings) == 1:
        rates = _rates(rankings[0])
        return _thinned(view, rates, recall=rates[1], precision=_precisions(rankings[0]))
    recall = 1 - _GRID[::-1]
    steps = [_precisions(each)[np.searchsorted(_rates(each)[1], recall)] for each in rankings]
    return _mean_curve(recall=recall, precision=np.mean(steps, axis=0))


def calibration_curve(view: View) -> Curve | None:
    scores = probabilities(view)
    if scores is None:
        return None
    weight, predicted, observed = scores.calibration[:, scores.calibration[0] > 0]
    return {
        "predicted": (predicted / weight).tolist(),
        "observed": (observed / weight).tolist(),
        "count": weight.tolist(),
    }


def _flagged(counts: Floats) -> Floats:
    """False and true positives as the threshold falls, starting from none."""
    return np.concatenate([np.zeros((2, 1)), counts[:, ::-1].cumsum(axis=1)], axis=1)


def _rates(counts: Floats) -> Floats:
    flagged = _flagged(counts)
    return np.asarray(flagged / flagged[:, -1:])


def _precisions(counts: Floats) -> Floats:
    false, true = _flagged(counts)
    return divide(true, true + false, 1.0)


def _thinned(view: View, rates: Floats, **axes: Floats) -> Curve:
    """Keep points evenly spaced along the ROC curve's length."""
    travelled = rates.sum(axis=0)
    steps = np.linspace(0, travelled[-1], _POINTS) if len(travelled) > _POINTS else travelled
    kept = np.unique(np.searchsorted(travelled, steps))
    histogram = view.histogram
    edges = [None, *(histogram.thresholds()[::-1].tolist() if histogram else ())]
    thresholds = [edges[point] if point < len(edges) else None for point in kept.tolist()]
    return {name: axis[kept].tolist() for name, axis in axes.items()} | {"thresholds": thresholds}


def _mean_curve(**axes: Floats) -> Curve:
    curve: Curve = {name: axis.tolist() for name, axis in axes.items()}
    return curve | {"thresholds": [None] * len(next(iter(axes.values())))}
