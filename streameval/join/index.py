"""From an id's hash to the rows of one segment that may hold it, at ten bytes a row.

An entry is the top 40 bits of the hash above a 24-bit row number, so plain sorting orders an
index. A bitmap in front of the entries turns away about 94% of absent ids without a search.
"""

from __future__ import annotations

import mmap
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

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
    """The entries lie in sorted runs, one after another, and runs are merged where they lie."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._bitmap: Array = np.zeros(0, np.uint8)
        self._entries: Array = np.zeros(0, np.uint64)
        self._bounds = [0]  # of the runs

    @classmethod
    def mapped(cls, data: Array, rows: int) -> IdIndex:
        """Use the bytes that `packed` gave, where they lie."""
        index = cls(rows)
        index._entries, index._bitmap = data[: rows * 8].view(np.uint64), data[rows * 8 :]
        index._bounds.append(rows)
        return index

    def add(self, ids: Array) -> None:
        """The hashes of the next rows. It may reorder the runs that earlier `Hits` point into."""
        if not len(self._entries):  # Its pages take memory only once they are written.
            space = mmap.mmap(-1, self._capacity * 8, flags=mmap.MAP_PRIVATE)
            self._entries = np.frombuffer(space, np.uint64)
        bounds, first = self._bounds, self._bounds[-1]
        run = np.bitwise_and(ids, ~_ROW, out=self._entries[first : (size := first + len(ids))])
        for start in range(0, len(ids), _PIECE_ROWS):
            piece = run[start : start + _PIECE_ROWS]
            piece |= np.arange(first + start, first + start + len(piece), dtype=np.uint64)
        run.sort()
        if size * _BITMAP_BYTES_PER_ROW > len(self._bitmap):
            self._fit_bitmap(min(size * _BITMAP_GROWTH, self._capacity))
        self._mark(run)
        merged = len(bounds) - 1
        while merged and bounds[merged] - bounds[merged - 1] <= _MERGE_RATIO * (
            size - bounds[merged]
        ):
            merged -= 1
        bounds.append(size)
        self._merge_from(merged)

    def packed(self) -> tuple[Array, Array]:
        """The entries as one run, and a bitmap sized for them."""
        self._merge_from(0)
        self._fit_bitmap(size := self._bounds[-1])
        return self._entries[:size], self._bitmap

    def _merge_from(self, run: int) -> None:
        if len(self._bounds) > run + 2:
            del self._bounds[run + 1 : -1]
            self._entries[self._bounds[-2] : self._bounds[-1]].sort()

    def search(self, ids: Array) -> Iterator[Hits]:
        """Look for hashes, which must be sorted."""
        places, bits = self._bits(ids)
        asked = np.flatnonzero((self._bitmap.take(places) & bits) != 0)
        if not len(asked):
            return
        lowest = ids[asked] & ~_ROW
        if len(asked) * (len(self._bounds) - 2) * _MERGES_IN_A_SEARCH > self._bounds[-1]:
            self._merge_from(0)
        for run in (self._entries[start:end] for start, end in pairwise(self._bounds)):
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
            self._mark(self._entries[: self._bounds[-1]])

    def _bits(self, ids: Array) -> tuple[Ints, Array]:
        # Scaling keeps the order, so sorted ids walk the bitmap from end to end.
        bit = (((ids >> 32) * np.uint64(len(self._bitmap) * 8)) >> 32).view(np.int64)
        return bit >> 3, np.uint8(1) << (bit.astype(np.uint8) & 7)

    def _mark(self, entries: Array) -> None:
        for start in range(0, len(entries), _PIECE_ROWS):
            places, bits = self._bits(entries[start : start + _PIECE_ROWS])
            self._bitmap[places] = self._bitmap.take(places) | bits
            # Of the entries that share a byte only the last was kept. Few need the slow way.
            lost = np.flatnonzero(self._bitmap.take(places) & bits == 0)
            np.bitwise_or.at(self._bitmap, places[lost], bits[lost])


class Hits(NamedTuple):
    """Ranges of one run: how many rows each id may have is known before any is read."""

    groups: Ints
    run: Array
    starts: Ints
    counts: Ints

    def from_row(self, groups: Mask, row: int) -> Hits:
        """Without the rows before ``row``, for the ids that ``groups`` picks."""
        if row <= 0:
            return self
        last_skipped = self.run[self.starts] & ~_ROW | np.uint64(row - 1)
        starts = self.run.searchsorted(last_skipped, "right")
        starts = np.where(groups[self.groups], starts, self.starts)
        return Hits(self.groups, self.run, starts, self.counts - (starts - self.starts))

    def pairs(self) -> Ints:
        """Each row number, in the top 32 bits, with the position of the id that found it."""
        ranges, positions = spread(self.starts, self.counts)
        rows: Ints = (self.run.take(positions) & _ROW).view(np.int64)
        return rows << 32 | self.groups[ranges]
