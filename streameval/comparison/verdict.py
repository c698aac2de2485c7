"""From estimates to intervals and verdicts. Arrays hold any number of comparisons at once.

For repeated looks, an interval is Robbins' normal-mixture confidence sequence: the chance that it
ever misses the true difference is what an ordinary interval risks in one look.
"""

from collections.abc import Mapping
from statistics import NormalDist

import numpy as np
from msgspec import Struct

from streameval.batch import Floats, Ints
from streameval.comparison.estimates import Estimate

# Places in `VERDICTS`.
UNDECIDED, BETTER, WORSE, EQUIVALENT = range(4)
# Precision and recall trade against each other with the threshold, so they decide nothing.
DECIDING = ("accuracy", "f1_macro", "roc_auc")
RISK = 0.05

# The sequence is tightest at about ten times this many outcomes, and barely widens after.
_PRIOR_OUTCOMES = 200
_GROWTH = np.geomspace(1.05, 1e6, 300)


class DecisionRule(Struct, frozen=True):
    tolerance: float
    sequential: bool
    deciding: tuple[str, ...] = DECIDING

    def margin(self, estimate: Estimate, outcomes: Floats | float, tests: int) -> Floats:
        """Half the interval's width, if ``tests`` share the risk.

        ``outcomes`` counts the pairs, or the smaller side.
        """
        z: Floats | float = NormalDist().inv_cdf(1 - RISK / tests / 2)
        if self.sequential:
            size = np.maximum(outcomes, 1) / _PRIOR_OUTCOMES
            z = np.sqrt((1 + 1 / size) * np.log((1 + size) * (tests / RISK) ** 2))
        return np.asarray(np.maximum(z * np.sqrt(estimate.variance), z * z * estimate.step))

    def metric(self, difference: Floats, margin: Floats) -> Ints:
        """A difference that is surely within the tolerance is equivalent, even if it is not 0."""
        cases = (
            abs(difference) + margin <= self.tolerance,
            difference > margin,
            -difference > margin,
        )
        return np.select(cases, (EQUIVALENT, BETTER, WORSE), UNDECIDED)

    def each(
        self, estimates: Mapping[str, Estimate], outcomes: Floats | float
    ) -> dict[str, tuple[Floats, Ints]]:
        """The difference and verdict of each deciding metric, with the risk shared among them."""
        deciding = {key: estimates[key] for key in self.deciding if key in estimates}

        def verdicts(tests: int) -> Ints:
            margins = ((e, self.margin(e, outcomes, tests)) for e in deciding.values())
            return np.array([self.metric(e.difference, margin) for e, margin in margins])

        found = verdicts(most := self.tests(estimates))
        # Hochberg's rule for one look: the more metrics differ, the less each has to.
        for tests in () if self.sequential else range(most - 1, 0, -1):
            differs = np.isin(looser := verdicts(tests), (BETTER, WORSE))
            found = np.where(differs & (differs.sum(axis=0) > most - tests), looser, found)
        pairs = zip(deciding.items(), found, strict=True)
        return {key: (e.difference, verdict) for (key, e), verdict in pairs}

    def tests(self, estimates: Mapping[str, Estimate]) -> int:
        # Between repeated looks, a metric may become defined.
        keys = self.deciding if self.sequential else estimates.keys() & self.deciding
        return max(len(keys), 1)

    def overall(self, estimates: Mapping[str, Estimate], outcomes: Floats | float) -> Ints:
        """Worse if any metric is. Better if one is, and no other looks beyond the tolerance."""
        differences, verdicts = map(
            np.array, zip(*self.each(estimates, outcomes).values(), strict=True)
        )
        cases = (
            (verdicts == WORSE).any(axis=0),
            (verdicts == BETTER).any(axis=0) & ~(differences < -self.tolerance).any(axis=0),
            (verdicts == EQUIVALENT).all(axis=0),
        )
        return np.select(cases, (WORSE, BETTER, EQUIVALENT), UNDECIDED)

    def growth_needed(self, estimates: Mapping[str, Estimate], outcomes: float) -> float | None:
        """How many times the outcomes would give a verdict, if the differences held."""
        same = np.ones(len(_GROWTH))
        later = {
            key: Estimate(
                e.champion * same, e.candidate * same, e.variance / _GROWTH, e.step / _GROWTH
            )
            for key, e in estimates.items()
        }
        decided = self.overall(later, outcomes * _GROWTH) != UNDECIDED
        return float(_GROWTH[decided.argmax()]) if decided.any() else None
