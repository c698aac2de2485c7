"""The score bins of one table. Coarser ones nest, as a `Histogram`'s.

Slices share their bins, which keeps a table small. A slice whose scores would fall into only a few
of them gets finer ones, or its AUC would tend to 0.5.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streameval.batch import Floats, Ints, Mask
from streameval.batch.arrays import distinct
from streameval.history.sparse import union
from streameval.summary.histogram import shifts_to_fit
from streameval.summary.score_keys import key_scores, score_keys

_SAMPLE_PER_BIN = 4
_FULL_HISTOGRAMS = 4
_FEWEST_BINS = 64
_FEW_BINS = 32
_BIT_LENGTHS = 66  # 0 to 64, and one that rounding may add


class Grid(NamedTuple):
    keys: Ints  # ascending: the lowest score key of each bin
    shifts: Ints  # for each slice, how many low bits of a key its bins ignore
    classes: int  # how many scores a row has

    @classmethod
    def of(cls, scores: Floats, classes: int, bins: int) -> tuple[Grid, Ints]:
        """A grid of about ``bins`` for one slice, and each score's position in it."""
        keys, bins = score_keys(scores), _budget(bins, classes)
        sample = np.sort(keys[:: max(len(keys) // (_SAMPLE_PER_BIN * bins), 1)])
        (shift,) = shifts_to_fit(sample[None], bins)
        keys >>= shift
        keys, positions = distinct(keys)
        return cls(keys << shift, np.array([shift]), classes), positions

    @classmethod
    def merge(
        cls, parts: Sequence[Grid], bins: int, cells: Iterable[tuple[Ints, Ints]] | None = None
    ) -> Grid:
        """Grids of the same slices. ``cells`` has each part's cells, as their slices and bins.

        Without it, all slices get the same bins.
        """
        least, classes = np.max([p.shifts for p in parts], axis=0), max(p.classes for p in parts)
        keys, shared = union([part.keys for part in parts]), int(least.max())
        shared += shifts_to_fit(keys[None] >> shared, _budget(bins, classes))[0]
        if cells is None or (least == shared).all():
            return cls(union([keys >> shared << shared]), np.full(len(least), shared), classes)
        used = [
            owner * len(keys) + keys.searchsorted(part.keys).take(position)
            for part, (owner, position) in zip(parts, cells, strict=True)
        ]
        owner, position = np.divmod(union(used), len(keys))
        keys = keys.take(position)
        shifts = _shifts_leaving(_few(bins, classes), keys, owner, len(least)).clip(least, shared)
        shift = shifts.take(owner)
        return cls(union([keys >> shift << shift]), shifts, classes)

    def fits(self, bins: int) -> bool:
        return len(self.keys) <= _budget(bins, self.classes)

    def too_coarse(self, owner: Ints, position: Ints, slices: int, bins: int) -> Mask:
        """Which slices have their scores in only a few bins, given each score's slice and bin."""
        used = np.zeros((slices, len(self.keys)), bool)
        used.ravel()[np.multiply(owner, len(self.keys), dtype=np.int64) + position] = True
        return np.asarray(used.sum(axis=1) <= _few(bins, self.classes))

    def moved(self, places: Ints, slices: int) -> Grid:
        """For a table with more slices, in which its own lie at ``places``."""
        shifts = np.zeros(slices, np.int64)
        np.maximum.at(shifts, places, self.shifts)
        return self._replace(shifts=shifts)

    def positions_in(self, coarser: Grid, shift: int) -> Ints:
        """For slices with that shift. A bin that none of them uses may land anywhere."""
        return coarser.keys[:-1].searchsorted(self.keys >> shift << shift)

    def middles(self) -> Floats:
        return key_scores(self.keys + (1 << int(self.shifts[0])) // 2)


def _budget(bins: int, classes: int) -> int:
    """Many classes share the space of a few full histograms."""
    return max(_FEWEST_BINS, bins * _FULL_HISTOGRAMS // max(classes, _FULL_HISTOGRAMS))


def _few(bins: int, classes: int) -> int:
    return min(_FEW_BINS, _budget(bins, classes) // 4)


def _shifts_leaving(bins: int, keys: Ints, owner: Ints, slices: int) -> Ints:
    """For each slice, the most bits to drop from its ascending keys that leave over ``bins``.

    >>> _shifts_leaving(2, np.array([0, 1, 4, 8, 3, 9]), np.array([0, 0, 0, 0, 1, 1]), 2).tolist()
    [2, -1]
    """
    # Neighbours stay apart while their highest differing bit survives.
    _, lengths = np.frexp((keys[1:] ^ keys[:-1]).view(np.uint64).astype(float))
    lengths *= owner[1:] == owner[:-1]
    counts = np.bincount(owner[1:] * _BIT_LENGTHS + lengths, minlength=slices * _BIT_LENGTHS)
    apart = counts.reshape(slices, -1)[:, :0:-1].cumsum(axis=1)
    return np.asarray((apart >= bins).sum(axis=1) - 1)
