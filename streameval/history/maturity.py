"""Whether a period has had the time to get its labels, judged from the delays seen so far."""

from math import inf
from typing import NamedTuple

import msgspec
import numpy as np

from streameval.batch import Floats
from streameval.status.join import COVERED_SHARE

# A float's leading bits number its bin: 16 for each doubling.
_DROPPED_BITS = 48
_ONE_SECOND = int(np.float64(1).view(np.int64)) >> _DROPPED_BITS


class DelayHistogram(msgspec.Struct, frozen=True):
    """The delays of first labels. Stored under these field names."""

    counts: dict[int, int] = {}  # by bin
    last_label: float = -inf

    @classmethod
    def of(cls, predicted_at: Floats, known_at: Floats) -> "DelayHistogram":
        delays = known_at - predicted_at
        if not (timed := ~np.isnan(delays)).all():
            delays, known_at = delays[timed], known_at[timed]
        bins = np.maximum(delays, 1).view(np.int64) >> _DROPPED_BITS
        counts = enumerate(np.bincount(bins - _ONE_SECOND).tolist())
        return cls({bin: n for bin, n in counts if n}, float(known_at.max(initial=-inf)))

    def merged(self, other: "DelayHistogram") -> "DelayHistogram":
        added = {bin: self.counts.get(bin, 0) + count for bin, count in other.counts.items()}
        return DelayHistogram(self.counts | added, max(self.last_label, other.last_label))

    def usual_seconds(self) -> float:
        """The delay within which nearly all labels came."""
        bins = sorted(self.counts)
        running = np.cumsum([self.counts[bin] for bin in bins])
        bin = bins[running.searchsorted(COVERED_SHARE * running[-1])]
        return float(np.int64((_ONE_SECOND + bin + 1) << _DROPPED_BITS).view(np.float64))


class Maturity(NamedTuple):
    until: float  # predictions made up to this time have had their labels
    last_prediction: float

    @classmethod
    def of(cls, delays: DelayHistogram, last_prediction: float, wait: float | None) -> "Maturity":
        """``wait`` is None where no label can follow its prediction."""
        if wait is None:
            return cls(inf, last_prediction)
        if not delays.counts:
            return cls(last_prediction - wait, last_prediction)
        # Time passes by the labels' own clock, so nothing matures while they are held up.
        return cls(delays.last_label - delays.usual_seconds(), last_prediction)

    def covers(self, end: float) -> bool:
        return min(end, self.last_prediction) <= self.until
