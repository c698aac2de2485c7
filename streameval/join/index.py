"""From an id's hash to the rows of one segment that may hold it, at ten bytes a row.

An entry is the top 40 bits of the hash above a 24-bit row number, so plain sorting orders an
index. A bitmap in front of the entries turns away about 94% of absent ids without a search.
"""

from __future__ import annotations

import mmap
from collections.abc import Iterator

import numpy as np

from streameval.batch import Array, Ints, Mask
from streameval.join.arrays import spread

MAX_ROWS = 1 << 24
INDEX_BYTES_PER_ROW = 10
_ROW = np.uint64(MAX_ROWS - 1)
_BITMAP_BYTES_PER_ROW = 2
_BITMAP_GROWTH = 8
_PIECE_ROWS = 1 << 16  # worked on at once, to keep temporary arrays small
# A run is merged into the one before once it is half its size: few runs to search, and few merges.
_MERGE_RATIO = 2
_MERGES_IN_A_SEARCH = 4  # the entries that can be merged in the time it takes to find one


class IdIndex:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._bitmap: Array = np.zeros(0, np.uint8)
        self._runs: list[Array] = []

    @classmethod
    def mapped(cls, data: Array, rows: int) -> IdIndex:
        """Use the bytes that `packed` gave, where they lie."""
        index = cls(rows)
        index._bitmap, index._runs = data[rows * 8 :], [data[: rows * 8].view(np.uint64)]
        return index

    def add(self, ids: Array, first_row: int) -> None:
        run = np.bitwise_and(ids, ~_ROW, out=_allocate(len(ids)))
        for start in range(0, len(ids), _PIECE_ROWS):
            piece = run[start : start + _PIECE_ROWS]
            piece |= np.arange(first_row + start, first_row + start + len(piece), dtype=np.uint64)
        run.sort()
        if (size := first_row + len(ids)) * _BITMAP_BYTES_PER_ROW > len(self._bitmap):
            self._fit_bitmap(min(size * _BITMAP_GROWTH, self._capacity))
        self._mark(run)
        merging = [run]
        while self._runs and len(self._runs[-1]) <= _MERGE_RATIO * sum(map(len, merging)):
            merging.append(self._runs.pop())
        self._runs.append(_merge(merging))

    def packed(self) -> tuple[Array, Array]:
        """The entries as one run, and a bitmap sized for them."""
        self._runs = [entries := _merge(self._runs)]
        self._fit_bitmap(len(entries))
        return entries, self._bitmap

    def search(self, ids: Array) -> Iterator[Hits]:
        """Look for hashes, which must be sorted."""
        places, bits = self._bits(ids)
        asked = np.flatnonzero((self._bitmap.take(places) & bits) != 0)
        if not len(asked):
            return
        lowest = ids[asked] & ~_ROW
        if len(asked) * (len(self._runs) - 1) * _MERGES_IN_A_SEARCH > sum(map(len, self._runs)):
            self._runs = [_merge(self._runs)]
        for run in self._runs:
            starts = run.searchsorted(lowest)
            found = np.flatnonzero(run.take(starts, mode="clip") & ~_ROW == lowest)
            if not len(found):
                continue
            starts, keys = starts[found], lowest[found]
            # Most ids occur once, which spares them the search for the end of their range.
            several = np.flatnonzero(run.take(starts + 1, mode="clip") & ~_ROW == keys)
            counts = np.ones(len(found), np.int64)
            counts[several] = run.searchsorted(keys[several] | _ROW, "right") - starts[several]
            yield Hits(asked[found], run, starts, counts)

    def _fit_bitmap(self, rows: int) -> None:
        if rows * _BITMAP_BYTES_PER_ROW != len(self._bitmap):
            self._bitmap = np.full(rows * _BITMAP_BYTES_PER_ROW, 0, np.uint8)
            for run in self._runs:
                self._mark(run)

    def _bits(self, ids: Array) -> tuple[Ints, Array]:
        # Scaling keeps the order, so sorted ids walk the bitmap from end to end.
        bit = (((ids >> 32) * np.uint64(len(self._bitmap) * 8)) >> 32).view(np.int64)
        return bit >> 3, np.uint8(1) << (bit.astype(np.uint8) & 7)

    def _mark(self, entries: Array) -> None:
        for start in range(0, len(entries), _PIECE_ROWS):
            places, bits = self._bits(entries[start : start + _PIECE_ROWS])
            self._bitmap[places] = self._bitmap.take(places) | bits
            # Of the neighbours that share a byte only the last was kept. Few need the slow way.
            lost = np.flatnonzero(places[1:] == places[:-1])
            np.bitwise_or.at(self._bitmap, places[lost], bits[lost])


class Hits:
    """Ranges of one run: how many rows each id may have is known before any is read."""

    def __init__(self, groups: Ints, run: Array, starts: Ints, counts: Ints) -> None:
        self.groups = groups
        self.counts = counts
        self._run = run
        self._starts = starts

    def from_row(self, groups: Mask, row: int) -> Hits:
        """Without the rows before ``row``, for the ids that ``groups`` picks."""
        if row <= 0:
            return self
        last_skipped = self._run[self._starts] & ~_ROW | np.uint64(row - 1)
        starts = self._run.searchsorted(last_skipped, "right")
        starts = np.where(groups[self.groups], starts, self._starts)
        return Hits(self.groups, self._run, starts, self.counts - (starts - self._starts))

    def pairs(self) -> Ints:
        """Each row number, in the top 32 bits, with the position of the id that found it."""
        ranges, positions = spread(self._starts, self.counts)
        rows: Ints = (self._run.take(positions) & _ROW).view(np.int64)
        return rows << 32 | self.groups[ranges]


def _merge(runs: list[Array]) -> Array:
    if len(runs) == 1:
        return runs[0]
    merged = np.concatenate(runs, out=_allocate(sum(map(len, runs))))
    merged.sort()
    return merged


def _allocate(entries: int) -> Array:
    if entries <= 4 * _PIECE_ROWS:
        return np.empty(entries, np.uint64)
    # Long runs are of ever new sizes, and the allocator would hold on to their pages.
    return np.frombuffer(mmap.mmap(-1, entries * 8, flags=mmap.MAP_PRIVATE), np.uint64)
