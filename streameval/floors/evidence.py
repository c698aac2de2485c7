"""How surely a metric differs from a floor, in a way that stays valid however often one looks.

A 95% interval is wrong in one look of 40, so it cannot be watched. Here it only gives the number of
independent trials that the outcomes are worth. By Chernoff's bound, that many trials of a model at
the floor reach a log-likelihood ratio of x with a chance under exp(-x).
"""

from math import log

from streameval.metrics.intervals import Z
from streameval.result import Result


def log_likelihood_ratio(result: Result, metric: str, floor: float, reference: Result) -> float:
    """``reference`` holds more of the model's outcomes, and so more of its rare heavy weights."""
    value = getattr(result, metric)
    trials = _trials(result, metric, value < floor)
    rows, weights, squares = reference.summary.confusion.counts.sum(axis=1)
    if rows * squares > 1.01 * weights * weights and reference.interval(metric):
        share = result.summary.confusion.counts[1].sum() / weights
        trials = min(trials, share * _trials(reference, metric, getattr(reference, metric) < 0.5))
    sides = (value, floor), (1 - value, 1 - floor)
    return trials * sum(seen * log(seen / expected) for seen, expected in sides if seen > 0)


def _trials(result: Result, metric: str, upwards: bool) -> float:
    """The size of the sample whose Wilson interval reaches as far as the metric's does."""
    bound = (result.interval(metric) or (0.0, 1.0))[upwards]
    distance = bound - getattr(result, metric)
    return Z * Z * bound * (1 - bound) / distance**2 if distance else 0.0
