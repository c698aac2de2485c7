"""The histograms of up to 32 groups in one pair of arrays. Each has its own bins."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streameval.batch import Array, Floats, Ints, Mask
from streameval.summary.histogram import Histogram, shifts_to_fit
from streameval.summary.score_keys import score_keys
from streameval.summary.sums import run_bounds, sum_by_key

# A score key plus the offset takes 58 bits, which leaves 5 for the group and 1 for the truth.
GROUPS, _KEY_BITS, _OFFSET = 32, 58, 1 << 56
_FIRST_CELLS = np.arange(GROUPS) << _KEY_BITS
_KEY_ZEROS = _FIRST_CELLS + _OFFSET


@dataclass(frozen=True, slots=True)
class HistogramStack:
    cells: Ints  # ascending: the group above the score key, whose dropped bits are 0
    counts: Floats  # a row of negatives and a row of positives
    shifts: Ints  # by group

    @classmethod
    def of(
        cls, group: Array, scores: Floats, positive: Mask, weight: Floats | None, bins: int
    ) -> HistogramStack:
        cells = score_keys(scores)
        cells += _KEY_ZEROS.take(group)
        if weight is None:
            packed = cells.view(np.uint64)
            packed <<= 1
            packed |= positive
            packed.sort()
            positive = (packed & 1).astype(bool)
            packed >>= 1
        else:
            order = cells.argsort()
            cells, positive, weight = cells.take(order), positive.take(order), weight.take(order)
        shifts = _shifts_to_fit(cells, bins)
        bounds = run_bounds(cells := _rounded(cells, shifts))
        starts = bounds[:-1]
        if weight is None:
            positives = np.add.reduceat(positive, starts, dtype=float)
            counts = [bounds[1:] - starts - positives, positives]
        else:
            counts = [np.add.reduceat(weight * side, starts) for side in (~positive, positive)]
        return cls(cells.take(starts), np.array(counts), shifts)

    @classmethod
    def of_histograms(cls, histograms: Mapping[int, Histogram]) -> HistogramStack:
        ordered, shifts = sorted(histograms.items()), np.zeros(GROUPS, np.int64)
        shifts[list(histograms)] = [each.shift for each in histograms.values()]
        cells = [(each.keys << each.shift) + _KEY_ZEROS[group] for group, each in ordered]
        return cls(np.concatenate(cells), np.hstack([each.counts for _, each in ordered]), shifts)

    @classmethod
    def merge(cls, parts: Sequence[HistogramStack], bins: int) -> HistogramStack:
        shifts = np.max([part.shifts for part in parts], axis=0)
        cells, counts = sum_by_key(
            np.concatenate([part._cells_at(shifts) for part in parts]),
            np.concatenate([part.counts for part in parts], axis=1),
        )
        if (fitting := _shifts_to_fit(cells, bins)).any():
            shifts = np.maximum(shifts, fitting)
            cells, counts = sum_by_key(_rounded(cells, shifts), counts)
        return cls(cells, counts, shifts)

    def _cells_at(self, shifts: Ints) -> Ints:
        return self.cells if (shifts == self.shifts).all() else _rounded(self.cells, shifts)

    def __getitem__(self, group: int) -> Histogram:
        own, shift = slice(*_bounds(self.cells)[group : group + 2]), int(self.shifts[group])
        return Histogram((self.cells[own] - _KEY_ZEROS[group]) >> shift, self.counts[:, own], shift)

    def negated(self) -> HistogramStack:
        return HistogramStack(self.cells, -self.counts, self.shifts)

    def by_falling_score(self) -> Floats:
        """The counts by truth, group and bin. A group with fewer bins ends in empty ones."""
        bounds = _bounds(self.cells)
        sizes = np.diff(bounds)
        width = max(int(sizes.max()), 1)
        cells = (np.arange(GROUPS) * width + bounds[1:] - 1).repeat(sizes)
        cells -= np.arange(len(cells))
        counts = np.zeros((2, GROUPS * width))
        counts[0, cells], counts[1, cells] = self.counts
        return counts.reshape(2, GROUPS, width)

    def to_plain(self) -> tuple[Any, ...]:
        """(sizes, each group's first cell, the steps from it in bins, counts, shifts)."""
        bounds = _bounds(self.cells)
        sizes = np.diff(bounds)
        starts = bounds[:-1][sizes > 0]
        steps = np.diff(self.cells, prepend=0)
        steps[starts] = 0
        steps >>= self.shifts.repeat(sizes)
        return sizes, self.cells.take(starts), steps, self.counts, self.shifts

    @classmethod
    def from_plain(cls, plain: Sequence[Any]) -> HistogramStack:
        sizes, firsts, steps, counts, shifts = plain
        cells, used = (steps << shifts.repeat(sizes)).cumsum(), sizes[sizes > 0]
        cells += (firsts - cells.take(used.cumsum() - used)).repeat(used)
        return cls(cells, counts, shifts)


def _bounds(cells: Ints) -> Ints:
    """Where each group's cells begin, and the last one's end."""
    bounds = np.empty(GROUPS + 1, np.int64)
    bounds[:-1], bounds[-1] = cells.searchsorted(_FIRST_CELLS), len(cells)
    return bounds


def _rounded(cells: Ints, shifts: Ints) -> Ints:
    return cells & (-1 << shifts).repeat(np.diff(_bounds(cells))) if shifts.any() else cells


def _shifts_to_fit(cells: Ints, bins: int) -> Ints:
    bounds, shifts = _bounds(cells), np.zeros(GROUPS, np.int64)
    for group in np.flatnonzero(np.diff(bounds) > bins).tolist():
        (shifts[group],) = shifts_to_fit(cells[None, bounds[group] : bounds[group + 1]], bins)
    return shifts
