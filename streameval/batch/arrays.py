"""Grouping, sorting and counting on plain arrays, in the ways that NumPy does quickest."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
# Rows picked by a slice, a mask or positions.
Rows = slice | Array

# With few codes in many rows, comparing with each is quicker than one bincount.
FEW_CODES, _MANY_ROWS = 16, 2000
# A table with this many cells for each key is still quicker to fill than the keys are to sort.
_CELLS_PER_KEY = 4
# argmin has a quarter of the fixed cost of min, but copies an array that is strided or read-only.
_FEW_VALUES = 1 << 14


def group_rows(keys: Array) -> Iterator[tuple[int, Rows]]:
    """Each distinct whole number in ``keys``, ascending, with its rows in their order."""
    if not len(keys):
        return
    low, high = int(lowest(keys)), int(highest(keys))
    if low == high:
        yield low, slice(None)
        return
    # NumPy sorts 16-bit keys by radix, which is several times quicker.
    order = np.argsort((keys - low).astype(np.uint16) if high - low < 2**16 else keys, stable=True)
    ordered = keys[order]
    starts = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist()]
    for start, end in zip(starts, [*starts[1:], len(keys)], strict=True):
        yield int(ordered[start]), order[start:end]


def order_of(keys: Ints) -> Ints:
    """A stable argsort, by a plain sort of each key above its position, which is much quicker.

    Keys must leave room for the position in 63 bits.

    >>> order_of(np.array([7, 2, 7, 0]))
    array([3, 1, 0, 2])
    """
    bits = len(keys).bit_length()
    packed: Ints = keys << bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


def lowest(values: Array) -> Any:
    """``values.min()`` as a Python number. It is NaN if any value is."""
    return values.item(values.argmin()) if values.size <= _FEW_VALUES else values.min().item()


def highest(values: Array) -> Any:
    return values.item(values.argmax()) if values.size <= _FEW_VALUES else values.max().item()


def as_range(rows: Ints) -> slice | None:
    """The slice that picks the same rows, if there is one. It spares a copy of every column."""
    if len(rows) and rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all():
        return slice(int(rows[0]), int(rows[-1]) + 1)
    return None


def bincount(codes: Array, weight: Array | None = None, size: int = 0) -> Array:
    """``np.bincount``, which is at its slowest on few codes.

    >>> bincount(np.array([1, 0, 1]), size=3)
    array([1, 2, 0])
    """
    if weight is None and size <= FEW_CODES and len(codes) >= _MANY_ROWS:
        size = max(size, highest(codes) + 1)
        if size <= FEW_CODES:
            return np.array([np.count_nonzero(codes == code) for code in range(size)], int)
    return np.bincount(codes, weight, size)


def running_total(values: Array) -> Array:
    """
    >>> running_total(np.array([True, False, True]))
    array([0, 1, 1, 2])
    """
    running = np.zeros(len(values) + 1, np.uint64 if values.dtype == np.uint64 else np.int64)
    np.add.accumulate(values, dtype=running.dtype, out=running[1:])
    return running


def recode(table: Array, codes: Array) -> Array:
    """``table[codes]``, for codes from 0. Two classes need only arithmetic, which is quicker."""
    if len(table) != 2:
        return table.take(codes)
    return np.asarray(codes.astype(table.dtype, copy=False) * (table[1] - table[0]) + table[0])


def filled_forward(values: Floats, first: float = -np.inf) -> Floats:
    """With each NaN replaced by the value before it, or by ``first`` if there is none.

    >>> filled_forward(np.array([np.nan, 3.0, np.nan])).tolist()
    [-inf, 3.0, 3.0]
    """
    source = np.maximum.accumulate(np.arange(1, len(values) + 1) * ~np.isnan(values))
    return np.append(first, values).take(source)


def fits_a_table(cells: int, keys: int) -> bool:
    return cells <= _CELLS_PER_KEY * keys + 1024


def distinct(values: Ints) -> tuple[Ints, Ints]:
    """The values that occur, ascending, and the position of each value among them.

    >>> [each.tolist() for each in distinct(np.array([9, 7, 9]))]
    [[7, 9], [1, 0, 1]]
    """
    if not len(values):
        return values, values
    low = lowest(values)
    if not fits_a_table(span := highest(values) - low + 1, len(values)):
        return np.unique(values, return_inverse=True)
    offsets, used = values - low, np.zeros(span, bool)
    used[offsets] = True
    return used.nonzero()[0] + low, offsets if used.all() else (used.cumsum() - 1).take(offsets)


def ranges(starts: Ints, counts: Ints) -> Ints:
    """
    >>> ranges(np.array([5, 9, 2]), np.array([2, 0, 1]))
    array([5, 6, 2])
    """
    offsets: Ints = np.repeat(starts - np.cumsum(counts) + counts, counts)
    return offsets + np.arange(len(offsets))
