"""A column that holds a list of names in each row, such as a row's tags."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from xxhash import xxh3_64_intdigest

from streameval.batch.arrays import Array, Floats, Ints, Mask, Rows, ranges, running_total
from streameval.batch.names import Names


class NameLists:
    """Row ``r`` holds ``names[starts[r] : starts[r + 1]]``, and no name twice.

    >>> lists = NameLists(np.array([0, 2, 2, 3]), Names(np.array([1, 0, 1]), ("a", "b")))
    >>> lists[np.array([2, 0])].to_list(), lists.padded().tolist()
    ([['b'], ['b', 'a']], [[1, 0], [-1, -1], [1, -1]])
    """

    def __init__(self, starts: Ints, names: Names) -> None:
        self.starts, self.names = starts, names

    @property
    def values(self) -> tuple[str, ...]:
        """The names that rows may hold."""
        return self.names.values

    @classmethod
    def sized(cls, sizes: Array, names: Names) -> NameLists:
        return cls(running_total(sizes), names)

    @classmethod
    def empty(cls, size: int) -> NameLists:
        return cls(np.zeros(size + 1, np.int64), Names.constant(None, 0))

    @classmethod
    def of_mask(cls, mask: Mask, values: tuple[str, ...]) -> NameLists:
        """From a matrix with a column for each of ``values``."""
        cells, width = np.flatnonzero(mask), max(len(values), 1)
        rows = cells // width
        names = Names((cells - rows * width).astype(np.int32), values)
        return cls.sized(np.bincount(rows, minlength=len(mask)), names)

    @classmethod
    def concat(cls, columns: Sequence[NameLists]) -> NameLists:
        sizes = np.concatenate([each.sizes() for each in columns])
        return cls.sized(sizes, Names.concat([each.names for each in columns]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, rows: Rows) -> NameLists:
        sizes, firsts = self.sizes()[rows], self.starts[:-1][rows]
        return NameLists.sized(sizes, self.names[ranges(firsts, sizes)])

    def sizes(self) -> Ints:
        return np.diff(self.starts)

    def has_any(self) -> Mask:
        return self.sizes() > 0

    def totals(self, weight: Floats | None) -> Floats:
        """The weight of the rows that hold each of `values`."""
        weight = None if weight is None else np.repeat(weight, self.sizes())
        return np.bincount(self.names.codes, weight, len(self.values)).astype(float)

    def rows(self) -> Ints:
        """The row of each of ``names``."""
        return np.repeat(np.arange(len(self)), self.sizes())

    def positions(self) -> Ints:
        """The place of each of ``names`` in its row."""
        return np.arange(self.starts[-1]) - np.repeat(self.starts[:-1], self.sizes())

    def lower_case(self) -> NameLists:
        if all(name == name.casefold() for name in self.values):
            return self
        names = Names.folded(self.names.codes, [name.casefold() for name in self.names.values])
        return NameLists(self.starts, names)

    def only(self, kept: Mask) -> NameLists:
        """Every row, with those of its names that ``kept`` marks."""
        return NameLists(running_total(kept).take(self.starts), self.names[np.flatnonzero(kept)])

    def sums(self, per_name: Array) -> Array:
        """Each row's sum of whole numbers, given one for each of ``names``."""
        return np.diff(running_total(per_name).take(self.starts))

    def hashes(self, ordered: bool = False) -> Array:
        """64 bits for each row, which are 0 for an empty one and the same in every process."""
        seeds = [xxh3_64_intdigest(name.encode(errors="replace")) for name in self.names.values]
        hashes = np.array(seeds, np.uint64).take(self.names.codes)
        return self.sums(
            hashes * (2 * self.positions() + 1).astype(np.uint64) if ordered else hashes
        )

    def padded(self, codes: Array | None = None) -> Array:
        """The codes, or others in their place, as a matrix that is filled up with -1."""
        codes, sizes = self.names.codes if codes is None else codes, self.sizes()
        matrix = np.full((len(self), int(sizes.max(initial=1))), -1, codes.dtype)
        matrix[np.arange(matrix.shape[1]) < sizes[:, None]] = codes
        return matrix

    def to_list(self) -> list[list[str | None]]:
        names = self.names.to_list()
        return [names[start:end] for start, end in pairwise(self.starts.tolist())]
