"""Arrow arrays to NumPy and back, through their buffers.

pyarrow's own conversions, and every compute call with a Python value, import pandas where it is
installed, which would triple our start-up time. A *text column* is a binary array with no nulls:
an empty cell means no value, and bytes are decoded only once they turn out to matter.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval.batch import Floats, Ints, Mask
from streameval.batch.arrow import from_numpy as from_numpy

Array: TypeAlias = Any  # pyarrow ships no types
Bytes = NDArray[np.uint8]
_OPENING_BYTES = 4096


def to_numpy(array: Array, dtype: Any, missing: float = 0) -> NDArray[Any]:
    """The values of a fixed-width array, with ``missing`` for its nulls."""
    validity, data = array.buffers()[:2]
    if not len(array):
        return np.zeros(0, dtype)
    if dtype is bool:
        values: NDArray[Any] = _bits(data, array)
    else:
        values = np.frombuffer(data, dtype, array.offset + len(array))[array.offset :]
    return np.where(_bits(validity, array), values, missing) if array.null_count else values


def _bits(buffer: Any, array: Array) -> Mask:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def only(text: Array, rows: Mask) -> Array:
    """A text column as strings, with nulls outside ``rows``. Casts pass over nulls."""
    validity = None if rows.all() else from_numpy(rows).buffers()[1]
    buffers = [validity, pa.py_buffer(offsets(text)), text.buffers()[2]]
    return pa.Array.from_buffers(pa.string(), len(text), buffers)


def without(column: Array, rows: Mask) -> Array:
    """Any column, with nulls in ``rows``."""
    kept = from_numpy(~rows).buffers()[1]
    places = pa.Array.from_buffers(
        pa.int64(), len(rows), [kept, pa.py_buffer(np.arange(len(rows)))]
    )
    return column.take(places)


def offsets(column: Array) -> NDArray[np.int32]:
    """Where each cell of a text or list column starts, and where the last ends."""
    stored = np.frombuffer(column.buffers()[1], np.int32)
    return stored[column.offset : column.offset + len(column) + 1]


def content(text: Array) -> Bytes:
    """The bytes that `offsets` point into."""
    return np.frombuffer(text.buffers()[2] or b"\0", np.uint8)


def bytes_of(texts: Array) -> bytes:
    """The text of all the rows, end to end."""
    bounds = offsets(texts)
    return bytes(content(texts)[bounds[0] : bounds[-1]])


def first_bytes(text: Array) -> Bytes:
    """The first byte of each cell, or 0 for an empty one."""
    bounds = offsets(text)
    return content(text).take(bounds[:-1], mode="clip") * (bounds[1:] > bounds[:-1])


def filled(text: Array) -> Mask:
    bounds = offsets(text)
    return bounds[1:] > bounds[:-1]


def equal(text: Array, cell: bytes) -> Mask:
    return to_numpy(pc.equal(text, text_column([cell])[0]), bool)


def cut(data: Any, bounds: NDArray[Any]) -> Array:
    """The text column whose cells lie between consecutive ``bounds`` of ``data``."""
    buffers = [None, pa.py_buffer(bounds.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(bounds) - 1, buffers)


def windows(data: Any, width: int) -> NDArray[np.void]:
    """The ``width`` bytes that start at each place."""
    return np.ndarray(len(data) - width + 1, f"V{width}", data, strides=(1,))


def of_one_width(cells: NDArray[np.void]) -> Array:
    bounds = np.arange(0, cells.nbytes + 1, cells.itemsize, dtype=np.int32)
    return cut(np.ascontiguousarray(cells).view(np.uint8), bounds)


def spans(data: Any, starts: NDArray[Any], ends: NDArray[Any]) -> Array:
    """The text column of ``data[start:end]``, for spans that are in order and do not overlap."""
    lengths = ends - starts
    if len(lengths) and (width := int(lengths[0])) and (lengths == width).all():
        return of_one_width(windows(data, width)[starts])
    bounds = _with_gaps(starts, ends)
    return cut(data, bounds).take(from_numpy(np.arange(1, len(bounds), 2, dtype=np.int32)))


def span_numbers(data: Any, starts: NDArray[Any], ends: NDArray[Any]) -> Floats:
    """The numbers that fill such spans. The text between them is cast as nulls, to save a copy."""
    every_other = pa.py_buffer(b"\xaa" * (len(starts) // 4 + 1))
    buffers = [every_other, pa.py_buffer(_with_gaps(starts, ends)), pa.py_buffer(data)]
    numbers = pa.Array.from_buffers(pa.string(), 2 * len(starts), buffers).cast(pa.float64())
    return np.frombuffer(numbers.buffers()[1], np.float64, len(numbers))[1::2].copy()


def _with_gaps(starts: NDArray[Any], ends: NDArray[Any]) -> NDArray[np.int32]:
    bounds = np.zeros(2 * len(starts) + 1, np.int32)
    bounds[1::2], bounds[2::2] = starts, ends
    return bounds


def text_column(cells: Sequence[bytes]) -> Array:
    bounds = np.zeros(len(cells) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, cells), np.int32, len(cells)), out=bounds[1:])
    return cut(b"".join(cells), bounds)


def replace_cells(text: Array, rows: Ints, cells: Sequence[bytes]) -> Array:
    positions = np.arange(len(text))
    positions[rows] = len(text) + np.arange(len(rows))
    return pa.concat_arrays([text, text_column(cells)]).take(from_numpy(positions))


def distinct(column: Array) -> tuple[NDArray[np.int32], Array]:
    """Each row's position among the column's distinct values (-1 for null), and those values."""
    if column.type == pa.binary() and (few := _few_distinct(column)):
        return few
    if pa.types.is_integer(column.type) and len(column) and not column.null_count:
        numbers = to_numpy(column, str(column.type))
        if int(low := numbers.min()) + 1 == (high := numbers.max()):
            return (numbers == high).astype(np.int32), from_numpy(np.array([low, high]))
    if not pa.types.is_dictionary(column.type):
        column = column.dictionary_encode()
    return to_numpy(column.indices.cast(pa.int32()), np.int32, -1), column.dictionary


def _few_distinct(text: Array) -> tuple[NDArray[np.int32], Array] | None:
    """`distinct` without hashing, for the commonest columns: 0 and 1, or one name throughout."""
    bounds = offsets(text)
    width = int(bounds[-1] - bounds[0]) // max(1, len(text))
    if not width or not (np.diff(bounds) == width).all():
        return None
    cells = content(text)[bounds[0] : bounds[-1]]
    if width == 1 and cells.max() - (low := cells.min()) <= 1:
        values = np.arange(int(low), int(cells.max()) + 1, dtype=np.uint8)
        return (cells - low).astype(np.int32), cut(values, np.arange(len(values) + 1))
    if (cells[width:] == cells[:-width]).all():
        return np.zeros(len(text), np.int32), text.slice(0, 1)
    return None


def rare_positions(marks: Mask) -> Ints:
    """`np.flatnonzero`, in a third of the time where few are true."""
    bits = np.packbits(marks, bitorder="little")
    bits.resize(len(bits) + -len(bits) % 8, refcheck=False)
    opening = bits[:_OPENING_BYTES]
    for size in (8, 4, 2, 1):
        # Where no word has two marks, the bits below each mark give its place.
        if np.bitwise_count(opening.view(f"<u{size}")).max(initial=0) <= 1:
            places = np.flatnonzero((words := bits.view(f"<u{size}")) != 0)
            below = (marked := words.take(places)) - 1
            if not (marked & below).any():
                places *= 8 * size
                places += np.bitwise_count(below)
                return places
    octets = np.flatnonzero(bits != 0)
    within = np.flatnonzero(np.unpackbits(bits[octets], bitorder="little").view(bool))
    return np.asarray(octets[within >> 3] * 8 + (within & 7))


def line_bounds(data: bytes) -> Ints:
    """Where each line of ``data``, which ends in a newline, starts, and where the last ends."""
    return np.append(0, rare_positions(np.frombuffer(data, np.uint8) == ord("\n")) + 1)
