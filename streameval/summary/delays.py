"""How long labels take. Every estimate of a wait or of maturity is made here."""

from __future__ import annotations

from math import inf

import msgspec
import numpy as np

from streameval.batch import Array, Floats

# Predictions are mature, and a wait is long enough, once this share of their labels has come.
COVERED_SHARE = 0.99
# Delays nearly as long as a stream are cut short by its end, so none is known to be enough.
_LONGEST_SHARE_OF_SPAN = 0.75
# A float's leading bits number its bin: 32 for each doubling.
_DROPPED_BITS = 47
_ONE_SECOND = int(np.float64(1).view(np.int64)) >> _DROPPED_BITS


def covering_delay(delays: Floats, weights: Array | None = None, span: float = inf) -> float:
    """The delay within which nearly all labels came; inf if ``span`` seconds cannot show it.

    >>> delays, weights = np.array([5.0, 60.0, 900.0]), np.array([900, 95, 5])
    >>> covering_delay(delays, weights), covering_delay(delays, weights, span=70)
    (60.0, inf)
    """
    delay = float(np.quantile(delays, COVERED_SHARE, weights=weights, method="inverted_cdf"))
    return delay if delay < _LONGEST_SHARE_OF_SPAN * span else inf


class DelayHistogram(msgspec.Struct, frozen=True):
    """Stored under these field names.

    >>> DelayHistogram.of(np.array([0.0, 100.0])).columns()
    (array([  1.03125, 102.     ]), array([1., 1.]))
    """

    weights: dict[int, float] = {}  # by bin

    @classmethod
    def of(cls, delays: Floats, weights: Floats | None = None) -> DelayHistogram:
        bins = np.maximum(delays, 1.0).view(np.int64) >> _DROPPED_BITS
        sums = np.bincount(bins - _ONE_SECOND, weights)
        used = np.flatnonzero(sums)
        return cls(dict(zip(used.tolist(), sums[used].tolist(), strict=True)))

    def merged(self, other: DelayHistogram) -> DelayHistogram:
        added = {bin: self.weights.get(bin, 0) + each for bin, each in other.weights.items()}
        return DelayHistogram(self.weights | added)

    def decayed(self, factor: float, least: float) -> DelayHistogram:
        """Without the bins that then weigh no more than ``least``."""
        scaled = ((bin, each * factor) for bin, each in self.weights.items())
        return DelayHistogram({bin: each for bin, each in scaled if each > least})

    def columns(self, upper: bool = True) -> tuple[Floats, Floats]:
        """The upper or lower bound of each bin in use, and its weight."""
        bins = np.fromiter(self.weights, np.int64) + (_ONE_SECOND + upper)
        return (bins << _DROPPED_BITS).view(np.float64), np.fromiter(self.weights.values(), float)
