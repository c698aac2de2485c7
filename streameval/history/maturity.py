"""Whether a period has had the time to get its labels, judged from the delays seen so far."""

from math import inf
from typing import NamedTuple

from streameval.summary.delays import DelayHistogram, covering_delay


class Maturity(NamedTuple):
    until: float  # predictions made up to this time have had their labels
    last_prediction: float

    @classmethod
    def of(
        cls, delays: DelayHistogram, last_label: float, last_prediction: float, wait: float | None
    ) -> "Maturity":
        """``wait`` is None where no label can follow its prediction."""
        if wait is None:
            return cls(inf, last_prediction)
        if not delays.weights:
            return cls(last_prediction - wait, last_prediction)
        # Time passes by the labels' own clock, so nothing matures while they are held up.
        return cls(last_label - covering_delay(*delays.columns()), last_prediction)

    def covers(self, end: float) -> bool:
        return min(end, self.last_prediction) <= self.until
