"""A self-scaling histogram of the scores of negatives and positives.

Bins are score keys with just enough low bits dropped for the occupied ones to fit a budget.
Coarser bins nest, so merging parts gives exactly the histogram of the whole. The only loss is the
order of scores within a bin, which `streameval.metrics.ranking.auc_error_bound` measures.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from streameval.batch import Floats, Ints, Mask
from streameval.summary.score_keys import key_scores, score_keys
from streameval.summary.sums import run_bounds, sum_by_key

_KEY_ROUNDING = 1e-12
_FEW = 2


@dataclass(frozen=True, slots=True)
class Histogram:
    keys: Ints  # ascending
    counts: Floats  # a row of negatives and a row of positives
    shift: int  # low bits dropped from the keys

    @classmethod
    def of_each(
        cls, scores: Floats, positive: Mask, weight: Floats | None, bins: int
    ) -> list[Histogram]:
        """A histogram for each row of the matrices, whose columns are outcomes."""
        keys = score_keys(scores)
        if weight is None:
            # The truth is packed into the lowest bit, so a plain sort replaces a slow argsort.
            keys <<= 1
            keys |= positive
            keys.sort()
            truth: np.ndarray = (keys & 1).ravel()
            keys >>= 1
        else:
            order = keys.argsort()
            weight = weight.take(order).ravel()
            order += np.arange(0, keys.size, keys.shape[1])[:, None]
            keys, truth = keys.take(order), positive.take(order).ravel()
        shifts = shifts_to_fit(keys, bins)
        if any(shifts):
            keys >>= np.array(shifts)[:, None]
        bounds = run_bounds(keys)
        starts = bounds[:-1]
        counts = np.empty((2, len(starts)))
        if weight is None:
            positives = truth.cumsum(out=truth).take(bounds[1:] - 1)
            positives[1:] -= positives[:-1]
            counts[0], counts[1] = bounds[1:] - starts - positives, positives
        else:
            counts[:] = [np.add.reduceat(weight * side, starts) for side in (~truth, truth)]
        ends = bounds.searchsorted(np.arange(0, keys.size + 1, keys.shape[1])).tolist()
        keys = keys.take(starts)
        return [
            cls(keys[start:end], counts[:, start:end], shift)
            for (start, end), shift in zip(pairwise(ends), shifts, strict=True)
        ]

    @classmethod
    def merge(cls, parts: Sequence[Histogram], bins: int) -> Histogram:
        shift = max(part.shift for part in parts)
        keys, counts = sum_by_key(
            np.concatenate(
                [p.keys >> shift - p.shift if p.shift < shift else p.keys for p in parts]
            ),
            np.concatenate([part.counts for part in parts], axis=1),
        )
        return cls(keys, counts, shift).within(bins)

    def within(self, bins: int) -> Histogram:
        if more := shifts_to_fit(self.keys[None], bins)[0]:
            return Histogram(*sum_by_key(self.keys >> more, self.counts), self.shift + more)
        return self

    @staticmethod
    def to_plain(named: Mapping[str, Histogram]) -> Any:
        """The stored form: {name: (keys, counts, shift)} for a few.

        Each array has a fixed cost, so many are (names, shifts, sizes, the steps between all
        keys, all counts, True). Steps compress well. Without the True, they are the keys.
        """
        if len(named) <= _FEW:
            return {name: (each.keys, each.counts, each.shift) for name, each in named.items()}
        return (
            list(named),
            [each.shift for each in named.values()],
            [len(each.keys) for each in named.values()],
            np.diff(np.concatenate([each.keys for each in named.values()]), prepend=0),
            np.concatenate([each.counts for each in named.values()], axis=1),
            True,
        )

    @classmethod
    def from_plain(cls, plain: Any) -> dict[str, Histogram]:
        if isinstance(plain, dict):
            return {name: cls(*each) for name, each in plain.items()}
        names, shifts, sizes, keys, counts, *stepped = plain
        keys = keys.cumsum() if stepped else keys
        spans = pairwise(accumulate(sizes, initial=0))
        return {
            name: cls(keys[start:end], counts[:, start:end], shift)
            for name, shift, (start, end) in zip(names, shifts, spans, strict=True)
        }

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


def shifts_to_fit(keys: Ints, bins: int) -> list[int]:
    """For each row of ascending keys, the fewest low bits to drop to leave ``bins`` distinct."""
    if keys.shape[1] <= bins:
        return [0] * len(keys)
    # Neighbours stay apart while their highest differing bit survives.
    differences = (keys[:, 1:] ^ keys[:, :-1]).view(np.uint64)
    differences.partition(-bins)
    return [difference.bit_length() for difference in differences[:, -bins].tolist()]
