"""How scores lie beside the logged predictions, which shows what the scores mean.

It counts rows, without their labels or weights. One score falls into fixed bins, four to each
doubling of its distance from 0 or, above 0.5, from 1. So ``1 - score`` has the mirrored bins.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from streameval.batch import Array, Floats, Ints, Mask, Names
from streameval.summary.confusion import EMPTY, Confusion
from streameval.summary.scoring import columns_of
from streameval.summary.sums import sum_by_key

# A cell's bits, from the highest: its field, the first 11 of the distance as a float32, whether
# the score is above 0.5, and whether the positive class was predicted.
SCORE, CONFIDENCE, COLUMN = range(3)
_FIELD_SHIFT, _DROPPED_BITS = 13, 21
_GROUP_SHIFT = 15  # In a stack, the group lies above those.
_NO_CELLS = np.zeros(0, np.int64), np.zeros((1, 0))


class Agreement(Struct, frozen=True):
    cells: Ints  # ascending
    counts: Floats  # one row
    # With over two scores in a row: the best-scored class as the label, against the prediction.
    best: Confusion = EMPTY

    @classmethod
    def of_scores(
        cls, field: int, scores: Floats, flagged: Mask, group: Array | None = None
    ) -> Agreement:
        high = scores > 0.5
        with np.errstate(over="ignore"):
            bits = (scores - high).astype(np.float32).view(np.uint32)
        bits >>= _DROPPED_BITS
        bits <<= 2
        sides = high.view(np.uint8)
        bits |= sides + sides + flagged.view(np.uint8)
        if group is None:
            counts = np.bincount(bits)
            counts = counts.take(used := counts.astype(bool).nonzero()[0])
        else:
            used, counts = np.unique(
                group.astype(np.uint32) << _GROUP_SHIFT | bits, return_counts=True
            )
            used = used.astype(np.int64)
        return cls(used | field << _FIELD_SHIFT if field else used, counts[None].astype(float))

    @classmethod
    def of_best(cls, best: Ints, classes: tuple[str, ...], prediction: Names) -> Agreement:
        """Predictions that are no scored class are left out."""
        said = columns_of(prediction, classes)
        if said.min() < 0:
            best, said = best[said >= 0], said[said >= 0]
        sides = (Names(each.astype(np.int32, copy=False), classes) for each in (best, said))
        return cls(*_NO_CELLS, Confusion.of(next(sides), next(sides)) if len(said) else EMPTY)

    @classmethod
    def merge(cls, parts: Sequence[Agreement]) -> Agreement | None:
        if len(parts) <= 1:
            return parts[0] if parts else None
        cells = np.concatenate([part.cells for part in parts])
        counts = np.concatenate([part.counts for part in parts], axis=1)
        return cls(*sum_by_key(cells, counts), Confusion.merge([part.best for part in parts]))

    def negated(self) -> Agreement:
        return Agreement(self.cells, -self.counts, self.best.negated())

    def in_group(self, group: int) -> Agreement:
        return Agreement(self.cells | group << _GROUP_SHIFT, self.counts)

    def of_group(self, group: int) -> Agreement | None:
        first, end = self.cells.searchsorted((group << _GROUP_SHIFT, group + 1 << _GROUP_SHIFT))
        cells = self.cells[first:end] - (group << _GROUP_SHIFT)
        return Agreement(cells, self.counts[:, first:end]) if end > first else None

    def groups(self, field: int) -> Ints:
        """The group of each cell of `scores`."""
        return self.cells[self._of_field(field)] >> _GROUP_SHIFT

    def _of_field(self, field: int) -> Mask:
        # Taking back a row that an earlier release counted leaves a negative count.
        return np.asarray((self.cells >> _FIELD_SHIFT & 3 == field) & (self.counts[0] > 0))

    def flags_above_half(self) -> bool:
        """Whether the flagged rows are exactly those whose number is above 0.5."""
        return not np.count_nonzero((self.cells ^ self.cells >> 1) & 1)

    def scores(self, field: int) -> tuple[Floats, Mask, Floats]:
        """For each cell of a field: a score in its bin, whether it was flagged, and its rows."""
        own = self._of_field(field)
        cells = self.cells[own] & (1 << _FIELD_SHIFT) - 1
        distances = (cells >> 2 << _DROPPED_BITS).astype(np.uint32).view(np.float32)
        return distances.astype(float) + (cells >> 1 & 1), cells & 1 == 1, self.counts[0, own]

    def to_plain(self) -> tuple[Any, ...]:
        return self.cells, self.counts, self.best.to_plain()

    @classmethod
    def from_plain(cls, plain: Sequence[Any]) -> Agreement:
        return cls(plain[0], plain[1], Confusion.from_plain(plain[2]))
