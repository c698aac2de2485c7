"""Score bins that all the histograms of one table share. Coarser ones nest, as a `Histogram`'s."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval.batch import Floats, Ints
from streameval.history.sparse import distinct
from streameval.summary.histogram import shifts_to_fit
from streameval.summary.score_keys import key_scores, score_keys

_SAMPLE_PER_BIN = 4
_FULL_HISTOGRAMS = 4
_FEWEST_BINS = 64


class Grid(NamedTuple):
    keys: Ints  # ascending
    shift: int
    classes: int  # how many scores a row has

    @classmethod
    def of(cls, scores: Floats, classes: int, bins: int) -> tuple[Grid, Ints]:
        """A grid of about ``bins``, and each score's position in it."""
        keys, bins = score_keys(scores), _budget(bins, classes)
        sample = np.sort(keys[:: max(len(keys) // (_SAMPLE_PER_BIN * bins), 1)])
        (shift,) = shifts_to_fit(sample[None], bins)
        keys >>= shift
        keys, positions = distinct(keys)
        return cls(keys, shift, classes), positions

    @classmethod
    def merge(cls, parts: Sequence[Grid], bins: int) -> Grid:
        shift, classes = max(part.shift for part in parts), max(part.classes for part in parts)
        keys, _ = distinct(np.concatenate([part.keys >> (shift - part.shift) for part in parts]))
        if more := shifts_to_fit(keys[None], _budget(bins, classes))[0]:
            keys, _ = distinct(keys >> more)
        return cls(keys, shift + more, classes)

    def fits(self, bins: int) -> bool:
        return len(self.keys) <= _budget(bins, self.classes)

    def positions_in(self, coarser: Grid) -> Ints:
        return coarser.keys.searchsorted(self.keys >> (coarser.shift - self.shift))

    def middles(self) -> Floats:
        return key_scores((self.keys << self.shift) + (1 << self.shift) // 2)


def _budget(bins: int, classes: int) -> int:
    """Many classes share the space of a few full histograms."""
    return max(_FEWEST_BINS, bins * _FULL_HISTOGRAMS // max(classes, _FULL_HISTOGRAMS))
