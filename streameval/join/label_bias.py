"""Evidence that assumed labels would bias the figures, because real ones are late or impossible."""

from math import ceil, inf

import msgspec
import numpy as np

from streameval.batch import Floats, Mask
from streameval.summary.delays import DelayHistogram, covering_delay
from streameval.utils.units import format_seconds, whole_units

# Figures are withheld when the newest assumed labels would miss more than this share of real ones.
_MAX_LATE_SHARE = 0.05
_MIN_LATE_LABELS = 2.5  # three, with room for their decay
# Late labels that all came within this time are one backfill, which has already corrected itself.
_BACKFILL_SECONDS = 12 * 3600
_LEAST_WEIGHT = 0.01

_MIN_FLAGGED = 20
_MIN_OTHER_LABELS = 5


class LateLabels(msgspec.Struct):
    """The delays of a model's first labels, with weights that decay over the labels' own time."""

    labels: float = 0.0
    late: DelayHistogram = DelayHistogram()
    time: float = -inf
    first_late_time: float = inf
    last_late_time: float = -inf

    def add(
        self, times: Floats, delays: Floats, late: Mask, wait: float, counts: Floats | float = 1.0
    ) -> None:
        if not len(times):
            return
        half_life = max(wait, self._median_late_delay(), 1.0)
        time = max(self.time, float(times.max()))
        decay, self.time = 2 ** ((self.time - time) / half_life), time
        weights = counts * np.exp2((times - time) / half_life)
        self.labels = self.labels * decay + float(weights.sum())
        self.late = self.late.decayed(decay, _LEAST_WEIGHT)
        if not self.late.weights:
            self.first_late_time = inf
        if late.any():
            self.first_late_time = min(self.first_late_time, float(times[late].min()))
            self.last_late_time = max(self.last_late_time, float(times[late].max()))
            self.late = self.late.merged(DelayHistogram.of(delays[late], weights[late]))

    def _median_late_delay(self) -> float:
        if not self.late.weights:
            return 0.0
        delays, weights = self.late.columns()
        return float(np.quantile(delays, 0.5, weights=weights, method="inverted_cdf"))

    def covering_wait(self) -> float:
        """0 if the wait that they had covers the labels."""
        if not self.late.weights:
            return 0.0
        delays, weights = self.late.columns()
        in_time = max(self.labels - weights.sum(), 0)
        return covering_delay(np.append(delays, 0), np.append(weights, in_time))

    def note(self, wait: float, waited: float) -> str | None:
        """``waited`` is how long the newest prediction with an assumed label has had by now."""
        shortest, weights = self.late.columns(upper=False)
        missed = float(weights[shortest >= waited].sum())
        sustained = self.last_late_time - self.first_late_time >= min(wait, _BACKFILL_SECONDS)
        if not sustained or missed < max(_MAX_LATE_SHARE * self.labels, _MIN_LATE_LABELS):
            return None
        needed = whole_units(self.covering_wait(), ceil)
        remedy = f"Set --label-wait {format_seconds(needed)} to cover them."
        if needed <= wait:
            remedy = "They return once the predictions assumed under a shorter --label-wait mature."
        return (
            f"{missed / self.labels:.0%} of recent labels came after the label wait, so many "
            f"assumed labels are wrong for now, and figures are withheld. {remedy}"
        )


class FlaggedLabels(msgspec.Struct):
    """Whether flagged predictions, those of any class but the assumed one, ever get a label."""

    flagged_labelled: int = 0
    flagged_assumed: int = 0
    others_labelled: int = 0

    def note(self, assumed: str) -> str | None:
        if (
            self.flagged_labelled
            or self.flagged_assumed < _MIN_FLAGGED
            or self.others_labelled < _MIN_OTHER_LABELS
        ):
            return None
        return (
            f"Predictions of {assumed!r} have had {self.others_labelled:,} labels, and the "
            f"{self.flagged_assumed:,} of other classes have had none, as when flagged "
            "transactions are blocked. --assume-label would call them all wrong, so figures are "
            "withheld. Label those cases, or let a weighted sample of them through."
        )
