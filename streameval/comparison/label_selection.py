"""Whether a model's own output decides which of its predictions get a label.

Such labels are a biased sample, in which the model's mistakes of one kind are mostly missing.
"""

from collections.abc import Iterator

import numpy as np

from streameval.batch import Batch, Floats, Ints
from streameval.comparison.arms import FrozenArm
from streameval.comparison.sides import ClassCodes, Side
from streameval.summary.tags import FOUND, as_predicted
from streameval.values.classes import same_class

_NEARLY_ALL = 0.98
_FEWEST_ROWS = 100
_TIME_STRATA = 20
_SCORE_BINS = 10
# A group must be labelled this much more often than the rest, by this many standard errors.
_LEAST_RATIO = 1.2
_STANDARD_ERRORS = 4.5
_FEWEST_FLAGGED, _FEWEST_MISSED = 20, 5


def blocks_flagged(side: Side, assumed: str) -> bool:
    """Whether what a side flags always has the assumed label, though some other rows do not.

    The join asks this of a whole model, in which a shadow's flagged rows do get labels.
    """
    if FOUND in side.arm.outcomes or not side.context.total.resolved.counts.classes:
        return False
    classes = ClassCodes(side)
    codes = classes.of(side, side.arm.outcomes)
    other = np.array([not same_class(name, assumed) for name in classes.dictionary.names])
    found, flagged = (other[each] for each in codes)
    enough = flagged.sum() >= _FEWEST_FLAGGED and found.sum() >= _FEWEST_MISSED
    return bool(enough and not found[flagged].any())


def depends_on_score(arm: FrozenArm) -> bool:
    """Whether a group of scores, or a predicted class, surely has labels more or less often."""
    if arm.label_coverage > _NEARLY_ALL:
        return False
    rows = _old_enough(_with_enough_labelled(arm), arm.outcomes)
    labelled = rows["labelled"]
    if rows.size < _FEWEST_ROWS or not labelled.any():
        return False
    # Scores may have a daily cycle while labels are late, so like times are compared.
    strata = _bins(rows["time"], _TIME_STRATA)
    expected = (np.bincount(strata, labelled) / np.maximum(np.bincount(strata), 1))[strata]
    for groups in _groupings(rows):
        sizes, seen, due = (np.bincount(groups, each) for each in (None, labelled, expected))
        variance = np.bincount(groups, expected * (1 - expected)) * (1 - sizes / rows.size)
        rest = (seen.sum() - seen) / np.maximum(due.sum() - due, 1e-9)
        margin = _STANDARD_ERRORS * np.sqrt(variance) + _STANDARD_ERRORS
        excess = np.maximum(seen - _LEAST_RATIO * rest * due, rest * due / _LEAST_RATIO - seen)
        if ((excess > margin) & (sizes < rows.size)).any():
            return True
    return False


def _with_enough_labelled(arm: FrozenArm) -> Batch:
    """Where labels are rare, a sample of predictions has too few, so outcomes stand in for them."""
    rows = arm.predictions
    wanted = rows.size // 10
    if np.count_nonzero(rows["labelled"]) >= wanted:
        return rows
    outcomes = arm.outcomes.keep(arm.samples["outcomes"].covers(arm.outcomes["key"]))
    labelled = as_predicted(outcomes).select(*rows.columns)[np.argsort(outcomes["key"])[:wanted]]
    labelled = labelled.replace(labelled=np.ones(labelled.size, bool))
    return Batch.concat([rows.keep(~rows["labelled"]), labelled])


def _old_enough(predictions: Batch, outcomes: Batch) -> Batch:
    """Leave out those whose labels may still come, since quick labels may be of one class."""
    if "label_time" not in outcomes:
        return predictions
    delays = outcomes["label_time"] - outcomes["time"]
    if not len(delays := delays[~np.isnan(delays)]):
        return predictions
    end = np.fmax.reduce(outcomes["label_time"]) - np.quantile(delays, 0.95)
    old = predictions.keep(~(predictions["time"] > end))
    return old if old.size >= _FEWEST_ROWS else predictions


def _groupings(rows: Batch) -> Iterator[Ints]:
    if rows.prediction is not None:
        yield rows.prediction.codes.astype(np.int64) + 1
    for scores in (rows.score, rows.confidence):
        if scores is not None:
            yield _bins(scores, _SCORE_BINS)


def _bins(values: Floats, count: int) -> Ints:
    """Bins of about equal size. NaN goes in the last."""
    ordered = np.sort(values)
    return np.unique(ordered[:: max(len(ordered) // count, 1)][1:]).searchsorted(values)
