"""A self-scaling histogram of the scores of negatives and positives.

Bins are score keys with just enough low bits dropped for the occupied ones to fit a budget.
Coarser bins nest, so merging parts gives exactly the histogram of the whole. The only loss is the
order of scores within a bin, which `streameval.metrics.ranking.auc_error_bound` measures.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streameval.batch import Floats, Ints, Mask
from streameval.summary.score_keys import key_scores, score_keys
from streameval.summary.sums import run_starts, sum_by_key

_KEY_ROUNDING = 1e-12


@dataclass(frozen=True, slots=True)
class Histogram:
    keys: Ints  # ascending
    counts: Floats  # a row of negatives and a row of positives
    shift: int  # low bits dropped from the keys

    @classmethod
    def of(cls, scores: Floats, positive: Mask, weight: Floats | None, bins: int) -> Histogram:
        keys = score_keys(scores)
        if weight is not None:
            order = keys.argsort()
            keys, weight, positive = keys.take(order), weight.take(order), positive.take(order)
            return cls(keys, np.array([weight * ~positive, weight * positive]), 0)._fit(bins)
        # The truth rides in the lowest bit, so a plain sort does the work of a slow argsort.
        keys <<= 1
        keys |= positive
        keys.sort()
        truth = keys & 1
        keys >>= 1
        shift = _shift_to_fit(keys, bins)
        keys >>= shift
        starts = run_starts(keys)
        counts = np.empty((2, len(starts)))
        counts[1] = np.add.reduceat(truth, starts)
        counts[0, :-1], counts[0, -1:] = starts[1:], len(keys)
        counts[0] -= starts + counts[1]
        return cls(keys.take(starts), counts, shift)

    @classmethod
    def merge(cls, parts: Sequence[Histogram], bins: int) -> Histogram:
        shift = max(part.shift for part in parts)
        keys, counts = sum_by_key(
            np.concatenate([part.keys >> (shift - part.shift) for part in parts]),
            np.concatenate([part.counts for part in parts], axis=1),
        )
        merged = cls(keys, counts, shift)
        return merged if len(keys) <= bins else merged._fit(bins)

    def negated(self) -> Histogram:
        return Histogram(self.keys, -self.counts, self.shift)

    def thresholds(self) -> Floats:
        """The lowest score that each bin can hold."""
        return key_scores(self.keys << self.shift)

    def edges(self) -> Floats:
        """Ascending: where the first bin begins, where it has ended, and so on for each bin."""
        low, high = self.thresholds(), key_scores((self.keys + 1) << self.shift)
        # Keys are rounded, and a score that many rows share must not fall just outside its bin.
        slack = _KEY_ROUNDING * np.abs(low - (low > 0.5))
        edges = np.array([low - slack, np.maximum(high - slack, np.nextafter(low + slack, np.inf))])
        return np.maximum.accumulate(edges.T.ravel())

    def _fit(self, bins: int) -> Histogram:
        shift = _shift_to_fit(self.keys, bins)
        keys = self.keys >> shift
        starts = run_starts(keys)
        counts = np.add.reduceat(self.counts, starts, axis=1)
        return Histogram(keys.take(starts), counts, self.shift + shift)


def _shift_to_fit(keys: Ints, bins: int) -> int:
    """The fewest low bits to drop from ascending keys to leave at most ``bins`` distinct."""
    if len(keys) <= bins:
        return 0
    # Neighbours stay apart while their highest differing bit survives.
    differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
    differences.partition(-bins)
    return int(differences[-bins]).bit_length()
