"""The share of labels that were predicted right, in young cohorts against older ones.

Labels are compared only with others of the same delay, and pooled with Mantel and Haenszel's
weights. So it does not matter that young cohorts lack their slow labels, whichever those are.
"""

from typing import NamedTuple

import numpy as np

from streameval.batch import Floats, Mask
from streameval.drift.signals.blocks import ratio
from streameval.late_labels.label_counts import DELAY_BOUNDS, CohortCells

_FALL_DEVIATIONS, _RECOVERY_DEVIATIONS = 4.25, 3.0
_WANDER_DEVIATIONS = 3.0


class Trials(NamedTuple):
    """By cohort and delay: labels, and those predicted right, as if they were unweighted."""

    labels: Floats
    hits: Floats

    @classmethod
    def of(cls, cells: CohortCells, chosen: Mask) -> "Trials":
        shape = int(cells.cohort[-1]) + 1, len(DELAY_BOUNDS)
        places = cells.cohort * shape[1] + cells.delay
        sides = chosen & cells.right, chosen & ~cells.right
        hits, misses = (
            np.bincount(places[side], cells.weight[side], shape[0] * shape[1]).reshape(shape)
            for side in sides
        )
        totals = np.array([hits.sum(), misses.sum()])
        usual = ratio(np.array([cells.squared_weight[side].sum() for side in sides]), totals)
        # The weight of one trial. A share's variance depends most on its rarer side's weights.
        unit = (usual @ totals[::-1] / totals.sum() if totals.all() else usual.max()) or 1.0
        return cls((hits + misses) / unit, hits / unit)

    def only(self, mask: Mask) -> "Trials":
        return Trials(self.labels * mask, self.hits * mask)

    def from_each_cohort(self) -> "Trials":
        """For each cohort, the sums over it and all younger ones."""
        return Trials(*(each[::-1].cumsum(axis=0)[::-1] for each in self))


class ShareDifference(NamedTuple):
    """Two shares at the same delays, and the trials that each is worth."""

    before: Floats
    after: Floats
    before_trials: Floats
    after_trials: Floats

    @classmethod
    def of(cls, before: Trials, after: Trials) -> "ShareDifference":
        weights = ratio(before.labels * after.labels, before.labels + after.labels)
        weights = ratio(weights, weights.sum(axis=-1, keepdims=True))
        shares, sizes = [], []
        for labels, hits in (before, after):
            per_label = ratio(weights, labels)
            shares.append((per_label * hits).sum(axis=-1).clip(0, 1))
            sizes.append(ratio(np.ones(len(weights)), (per_label * weights).sum(axis=-1)))
        return cls(*shares, *sizes)

    def deviations(self, allowed: float, extra_variance: float = 0.0) -> Floats:
        """How far the fall exceeds ``allowed``, on the arcsine scale, which suits few trials."""
        pairs = ((self.before - allowed).clip(min=0), self.before_trials), self[1::2]
        high, low = (np.arcsin(np.sqrt((share * n + 3 / 8) / (n + 3 / 4))) for share, n in pairs)
        variance = sum(1 / (4 * n + 2) for _, n in pairs) + extra_variance
        return np.where(self.after_trials > 0, (high - low) / np.sqrt(variance), 0)


class Fall(NamedTuple):
    cohort: int  # the first that fell
    deviations: float
    reference: Trials  # what was normal before it, by delay
    wander: float


def find_fall(trials: Trials, onsets: Mask, tolerance: float, wander: float) -> Fall | None:
    """The clearest fall that begins at one of ``onsets``. ``wander`` is the least to allow for."""
    after = trials.from_each_cohort()
    before = Trials(*((each[0] - each).clip(min=0) for each in after))
    difference = ShareDifference.of(before, after)
    cohort = int(np.where(onsets, difference.deviations(tolerance), -np.inf).argmax())
    wander = max(wander, _wander(Trials(*(each[:cohort] for each in trials))))
    # A cycle or a slow change moves whole runs of cohorts, so more of them do not average it out.
    extra = wander * (_WANDER_DEVIATIONS / _FALL_DEVIATIONS) ** 2
    deviations = float(difference.deviations(tolerance, extra)[cohort])
    if not onsets[cohort] or deviations < _FALL_DEVIATIONS:
        return None
    return Fall(cohort, deviations, Trials(*(each[cohort] for each in before)), wander)


def _wander(trials: Trials) -> float:
    """The variance between cohorts that is clearly beyond sampling noise, on the arcsine scale."""
    shares = ratio(trials.hits.sum(axis=0), trials.labels.sum(axis=0)).clip(0, 1)
    variance = trials.labels @ (shares * (1 - shares))
    squares = ratio((trials.hits.sum(axis=1) - trials.labels @ shares) ** 2, variance)
    cohorts = np.count_nonzero(variance)
    excess = squares.sum() - cohorts - np.sqrt(2 * cohorts)
    return float(excess / (4 * trials.labels.sum())) if excess > 0 else 0.0


def find_recovery(trials: Trials, reference: Trials, drop: float, tolerance: float) -> int | None:
    """The first cohort from which on the share is near the reference, and clearly off the drop."""
    difference = ShareDifference.of(reference, trials.from_each_cohort())
    deviations = -difference.deviations(drop / 2)
    near = difference.before - difference.after <= max(tolerance, drop / 8)
    recovered = near & (deviations >= _RECOVERY_DEVIATIONS)
    return int(np.where(recovered, deviations, 0).argmax()) if recovered.any() else None
