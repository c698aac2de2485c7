"""Self-scaling histograms of the scores of negatives and positives.

Bins are score keys with just enough low bits dropped for the occupied ones to fit a budget.
Coarser bins nest, so merging parts gives exactly the histogram of the whole. The only loss is the
order of scores within a bin, which `streameval.metrics.ranking.auc_error_bound` measures.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np
from msgspec import Struct

from streameval.batch import Array, Floats, Ints, Mask
from streameval.batch.arrays import as_range, ranges, running_total
from streameval.summary.score_keys import key_scores, score_keys
from streameval.summary.sums import run_bounds, sum_by_key

# A score key plus the offset takes 58 bits, which leaves 5 for a group and 1 for the truth.
GROUPS, _KEY_BITS, _OFFSET = 32, 58, 1 << 56
_FIRST_CELLS = np.arange(GROUPS) << _KEY_BITS
_KEY_ZEROS = _FIRST_CELLS + _OFFSET
_KEY_ROUNDING = 1e-12
_BLOCK_CELLS = 1 << 17
_CELLS_PER_BIN = 8  # Scores mostly fill at least one in this many of the bins in their range.


class Histogram(Struct, frozen=True):
    keys: Ints  # ascending
    counts: Floats  # a row of negatives and a row of positives
    shift: int  # low bits dropped from the keys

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


class Histograms(Mapping[str, Histogram]):
    """Named histograms, end to end in one pair of arrays, so that no step loops over them."""

    __slots__ = ("_places", "bounds", "cells", "counts", "names", "shifts")

    def __init__(
        self, names: tuple[str, ...], cells: Ints, counts: Floats, bounds: Ints, shifts: Ints
    ) -> None:
        self.names, self.shifts = names, shifts
        self.cells, self.counts = cells, counts  # the keys of each in turn, and their counts
        self.bounds = bounds  # where each begins, and the last ends
        self._places: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getitem__(self, name: str) -> Histogram:
        self._places = self._places or {each: at for at, each in enumerate(self.names)}
        place = self._places[name]
        own = slice(self.bounds[place], self.bounds[place + 1])
        return Histogram(self.cells[own], self.counts[:, own], int(self.shifts[place]))

    @property
    def sizes(self) -> Ints:
        return self.bounds[1:] - self.bounds[:-1]

    @classmethod
    def of(
        cls,
        names: tuple[str, ...],
        scores: Floats,
        positive: Mask,
        weight: Floats | None,
        bins: int,
    ) -> Histograms:
        """One for each row of the matrices, whose columns are outcomes."""
        keys, truth, weight = _sorted(score_keys(scores), positive, weight)
        bounds = np.arange(0, len(keys) + 1, scores.shape[1])
        return cls._counted(names, keys, truth, weight, bounds, bins)

    @classmethod
    def of_groups(
        cls,
        names: tuple[str, ...],
        group: Array,
        scores: Floats,
        positive: Mask,
        weight: Floats | None,
        bins: int,
    ) -> Histograms:
        """One for each of up to `GROUPS` names that has scores. ``group`` picks a score's name."""
        keys = score_keys(scores)
        keys += _KEY_ZEROS.take(group)
        keys, truth, weight = _sorted(keys.view(np.uint64)[None], positive[None], weight)
        keys = keys.view(np.int64)
        sizes = np.diff(keys.searchsorted(_FIRST_CELLS), append=len(keys))
        keys -= _KEY_ZEROS.repeat(sizes)
        names = tuple([names[each] for each in sizes.nonzero()[0].tolist()])
        return cls._counted(names, keys, truth, weight, running_total(sizes[sizes > 0]), bins)

    @classmethod
    def _counted(
        cls,
        names: tuple[str, ...],
        keys: Ints,
        truth: Array,
        weight: Floats | None,
        bounds: Ints,
        bins: int,
    ) -> Histograms:
        """From the rows of each histogram in turn, by ascending key."""
        shifts = np.array(wanted := shifts_to_fit(keys, bins, bounds))
        if any(wanted):
            keys >>= wanted[0] if len(names) == 1 else shifts.repeat(np.diff(bounds))
        runs = run_bounds(keys, bounds)
        counts = np.empty((2, len(runs) - 1))
        if weight is None:
            positives = running_total(truth).take(runs)
            counts[1] = positives[1:] - positives[:-1]
            counts[0] = runs[1:] - runs[:-1] - counts[1]
        else:
            counts[:] = [np.add.reduceat(weight * side, runs[:-1]) for side in (~truth, truth)]
        return cls(names, keys.take(runs[:-1]), counts, runs.searchsorted(bounds), shifts)

    @classmethod
    def of_named(cls, named: Mapping[str, Histogram]) -> Histograms:
        return cls.concat(
            [
                cls((name,), h.keys, h.counts, np.array([0, len(h.keys)]), np.array([h.shift]))
                for name, h in named.items()
            ]
        )

    @classmethod
    def concat(cls, parts: Sequence[Histograms]) -> Histograms:
        """A name that several parts have repeats, until a `merge`."""
        if len(parts) <= 1:
            return parts[0] if parts else NO_HISTOGRAMS
        return cls(
            tuple(chain.from_iterable(part.names for part in parts)),
            np.concatenate([part.cells for part in parts]),
            np.concatenate([part.counts for part in parts], axis=1),
            running_total(np.concatenate([part.sizes for part in parts])),
            np.concatenate([part.shifts for part in parts]),
        )

    @classmethod
    def merge(cls, parts: Sequence[Histograms], bins: int) -> Histograms:
        return cls.concat([cls._merged(block, bins) for block in _blocks(parts)])

    @classmethod
    def _merged(cls, parts: Sequence[Histograms], bins: int) -> Histograms:
        if not (every := cls.concat(parts)):
            return every
        # Bins that are nearly as coarse as they will end up fit a table, which spares a sort.
        if len(every.cells) > 2 * bins and (likely := _likely_shift(parts, bins)):
            summed = every._summed(np.maximum(every.shifts, likely))
            if summed.sizes.min() > bins:  # So they had to be coarser than that.
                return summed._coarsened(bins)
        return every._summed(every.shifts)._coarsened(bins)

    def within(self, bins: int) -> Histograms:
        if self.sizes.max(initial=0) <= bins:
            return self
        return self.concat([block._coarsened(bins) for (block,) in _blocks([self])])

    def _coarsened(self, bins: int) -> Histograms:
        more = shifts_to_fit(self.cells, bins, self.bounds)
        return self._summed(self.shifts + more) if any(more) else self

    def _at(self, places: Ints) -> Histograms:
        starts, sizes = self.bounds.take(places), self.sizes.take(places)
        own = (
            slice(starts[0], starts[0] + sizes.sum()) if as_range(places) else ranges(starts, sizes)
        )
        names = tuple([self.names[place] for place in places.tolist()])
        cells = self.cells[own], self.counts[:, own]
        return Histograms(names, *cells, running_total(sizes), self.shifts.take(places))

    def _summed(self, least_shifts: Ints) -> Histograms:
        """With those of one name added up, at the largest of their ``least_shifts``."""
        places = {name: place for place, name in enumerate(dict.fromkeys(self.names))}
        place = np.fromiter(map(places.__getitem__, self.names), np.int64, len(self))
        shifts, sizes, cells = np.zeros(len(places), np.int64), self.sizes, self.cells
        np.maximum.at(shifts, place, least_shifts)
        if (more := shifts.take(place) - self.shifts).any():
            cells = cells >> more.repeat(sizes)
        if len(places) == 1:
            cells, counts = sum_by_key(cells, self.counts)
            bounds = np.array([0, len(cells)])
        else:
            cells, counts, bounds = _sum_apart(place, self.bounds, cells, self.counts)
        return Histograms(tuple(places), cells, counts, bounds, shifts)

    def negated(self) -> Histograms:
        return Histograms(self.names, self.cells, -self.counts, self.bounds, self.shifts)

    def by_falling_score(self, values: Array, spare_bins: int = 0) -> Array:
        """Rows of a value for each cell, by histogram and bin. A shorter one ends in zeros."""
        if len(self.names) == 1 and not spare_bins:
            return values[:, None, ::-1]
        width = int(self.sizes.max(initial=1)) + spare_bins
        cells = (np.arange(len(self)) * width + self.bounds[1:] - 1).repeat(self.sizes)
        cells -= np.arange(len(cells))
        spread = np.zeros((len(values), len(self) * width), values.dtype)
        for row, own in zip(spread, values, strict=True):
            row[cells] = own
        return spread.reshape(len(values), len(self), width)

    def to_plain(self) -> tuple[Any, ...]:
        """(names, shifts, sizes, each one's first key, the steps between keys, counts).

        Steps are small, so they take few bytes.
        """
        starts, steps = self.bounds[:-1][self.sizes > 0], self.cells.copy()
        steps[1:] -= self.cells[:-1]
        steps[starts] = 0
        lists = (each.tolist() for each in (self.shifts, self.sizes, self.cells.take(starts)))
        return self.names, *lists, steps, self.counts

    @classmethod
    def from_plain(cls, plain: Any) -> Histograms:
        if isinstance(plain, dict):  # The first release stored {name: (keys, counts, shift)}.
            return cls.of_named({name: Histogram(*each) for name, each in plain.items()})
        names, *lists, steps, counts = plain
        shifts, sizes, firsts = (np.array(each, np.int64) for each in lists)
        bounds, cells, filled = running_total(sizes), steps.cumsum(), sizes > 0
        cells += (firsts - cells.take(bounds[:-1][filled])).repeat(sizes[filled])
        return cls(tuple(names), cells, counts, bounds, shifts)


_NONE = np.zeros(0, np.int64)
NO_HISTOGRAMS = Histograms((), _NONE, np.zeros((2, 0)), np.zeros(1, np.int64), _NONE)


def shifts_to_fit(keys: Ints, bins: int, bounds: Ints | None = None) -> list[int]:
    """The fewest low bits to drop from ascending keys to leave ``bins`` distinct.

    There is one answer for each stretch between ``bounds``, or else for all the keys.
    """
    keys = keys.ravel()
    ends = [0, len(keys)] if bounds is None else bounds.tolist()
    shifts, differences = [0] * (len(ends) - 1), None
    for place, (start, end) in enumerate(pairwise(ends)):
        if end - start > bins:
            if differences is None:
                differences = (keys[1:] ^ keys[:-1]).view(np.uint64)
            # Neighbours stay apart while their highest differing bit survives.
            (own := differences[start : end - 1]).partition(-bins)
            shifts[place] = own.item(-bins).bit_length()
    return shifts


def _blocks(parts: Sequence[Histograms]) -> Iterator[Sequence[Histograms]]:
    """The parts' histograms, a few names at a time, which bounds the memory of the work."""
    if (cells := sum(len(part.cells) for part in parts)) <= _BLOCK_CELLS:
        yield parts
        return
    names = dict.fromkeys(chain.from_iterable(dict.fromkeys(part.names for part in parts)))
    step = max(len(names) * _BLOCK_CELLS // cells, 1)
    numbers = {name: place // step for place, name in enumerate(names)}
    owners = [np.fromiter(map(numbers.__getitem__, part.names), np.int64) for part in parts]
    for number in range(-(-len(names) // step)):
        places = (np.flatnonzero(each == number) for each in owners)
        yield [part._at(own) for part, own in zip(parts, places, strict=True) if len(own)]


def _likely_shift(parts: Sequence[Histograms], bins: int) -> int:
    """A shift that a merge will probably exceed, or 0 if there is none above the parts' own."""
    largest = max(parts, key=lambda part: len(part.cells))
    if largest.sizes.min() <= bins // 2:
        return 0
    spans = largest.cells.take(largest.bounds[1:] - 1) - largest.cells.take(largest.bounds[:-1])
    more = np.frexp(spans // (_CELLS_PER_BIN * bins))[1]
    return int((largest.shifts + more).min()) if more.all() else 0


def _sorted(
    keys: Array, positive: Mask, weight: Floats | None
) -> tuple[Array, Array, Floats | None]:
    """The matrices' rows end to end, each by ascending key. ``keys`` is overwritten."""
    if weight is not None:
        order = keys.argsort()
        weight = weight.take(order).ravel()
        order += np.arange(0, keys.size, keys.shape[1])[:, None]
        return keys.take(order).ravel(), positive.take(order).ravel(), weight
    # The truth is packed into the lowest bit, so a plain sort replaces a slow argsort.
    keys <<= 1
    keys |= positive
    keys.sort()
    keys = keys.ravel()
    truth = keys.view(np.int64) & 1
    keys >>= 1
    return keys, truth, None


def _sum_apart(place: Ints, bounds: Ints, keys: Ints, counts: Floats) -> tuple[Ints, Floats, Ints]:
    """`sum_by_key` within each place, given that of each stretch. Also gives the new bounds."""
    sizes, places = np.diff(bounds), place.max() + 1
    filled = sizes > 0
    low, high = np.full(places, keys.max(initial=0)), np.full(places, keys.min(initial=0))
    np.minimum.at(low, place[filled], keys.take(bounds[:-1][filled]))
    np.maximum.at(high, place[filled], keys.take(bounds[1:][filled] - 1))
    spans = np.maximum(high - low + 1, 0)
    if spans.sum(dtype=float) > 2.0**62:  # Exact keys lie too far apart, but their ranks do not.
        distinct, ranks = np.unique(keys, return_inverse=True)
        ranks, counts, bounds = _sum_apart(place, bounds, ranks, counts)
        return distinct.take(ranks), counts, bounds
    # Each place's keys are moved to a range of their own.
    starts = running_total(spans)
    moves = starts[:-1] - low
    keys, counts = sum_by_key(keys + moves.take(place).repeat(sizes), counts)
    bounds = keys.searchsorted(starts)
    return keys - moves.repeat(np.diff(bounds)), counts, bounds
