"""Lists of a few names, as one bit for each. Indicator arrays are counted without being listed."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from streameval.batch.arrays import Array, Floats, Ints, Mask, Rows
from streameval.batch.lists import NameLists
from streameval.batch.names import Names

MOST_BITS = 64
_BIT_MASKS = (1 << np.arange(8)).astype(np.uint8)[:, None]
_BITS_OF_BYTE = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(float)


class BitLists(NameLists):
    """Bit ``n`` of a row's word says whether it has ``values[n]``.

    >>> lists = BitLists.of_mask(np.array([[True, True], [False, True]]), ("a", "b"))
    >>> lists.to_list(), lists.totals(None).tolist()
    ([['a', 'b'], ['b']], [1.0, 2.0])
    """

    def __init__(self, words: Array, values: tuple[str, ...]) -> None:
        self.words, self._values = words, values

    @classmethod
    def of_mask(cls, mask: Mask, values: tuple[str, ...]) -> NameLists:
        """Plain lists, if there are too many names for a word."""
        if not 0 < len(values) <= MOST_BITS:
            return NameLists.of_mask(mask, values)
        # Packing whole words at once is several times faster than packing each row.
        padded = np.zeros((len(mask), 32 if len(values) <= 32 else 64), bool)
        row = f"V{len(values)}"  # As one item, a row is copied at once.
        padded[:, : len(values)].view(row)[:] = np.ascontiguousarray(mask, bool).view(row)
        words = np.packbits(padded, bitorder="little").view(f"<u{padded.shape[1] // 8}")
        return cls(words, values)

    @cached_property
    def _listed(self) -> NameLists:
        rows = np.ascontiguousarray(self.words)[:, None].view(np.uint8)
        bits = np.unpackbits(rows, axis=1, count=len(self._values), bitorder="little")
        return NameLists.of_mask(bits.view(bool), self._values)

    @property
    def starts(self) -> Ints:  # type: ignore[override]
        return self._listed.starts

    @property
    def names(self) -> Names:  # type: ignore[override]
        return self._listed.names

    @property
    def values(self) -> tuple[str, ...]:
        return self._values

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, rows: Rows) -> BitLists:
        return BitLists(self.words[rows], self._values)

    def sizes(self) -> Ints:
        return np.bitwise_count(self.words).astype(np.int64)

    def has_any(self) -> Mask:
        return np.asarray(self.words != 0)

    def totals(self, weight: Floats | None) -> Floats:
        size = len(self._values)
        parts = [(self.words >> first).astype(np.uint8) for first in range(0, size, 8)]
        if weight is None:
            bits = (bit for part in parts for bit in part & _BIT_MASKS)
            return np.fromiter(map(np.count_nonzero, bits), float, size)
        sums = [np.bincount(part, weight, 256) @ _BITS_OF_BYTE for part in parts]
        return np.concatenate(sums, dtype=float)[:size]
