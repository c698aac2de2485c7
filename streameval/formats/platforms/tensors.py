"""Tensors, as KServe and Seldon send them, cut into rows."""

from typing import Any

import numpy as np
import pyarrow as pa

from streameval.batch import Ints
from streameval.formats.cells.arrays import Array
from streameval.formats.platforms import bulk
from streameval.formats.platforms.batches import check_batch
from streameval.formats.platforms.unwrapped import Refusal


def tensor_rows(shape: list[int], values: list[Any]) -> list[Any]:
    """One value or one array for each row, from row-major values that may be flat or nested.

    >>> tensor_rows([2, 2], [0.3, 0.7, 0.9, 0.1]), tensor_rows([2, 1], [[1], [0]])
    ([[0.3, 0.7], [0.9, 0.1]], [1, 0])
    """
    while values and type(values[0]) is list:
        if any(type(part) is not list for part in values):
            raise Refusal("malformed", "a tensor mixes arrays and single values")
        values = [value for part in values for value in part]
    size = 1
    for length in shape:
        size = min(size * max(length, 0), len(values) + 1)
    if size != len(values):
        raise Refusal("malformed", f"a tensor has {len(values)} values, unlike its shape")
    rows = shape[0] if shape and size else size
    check_batch(rows)
    if rows == size:
        return values
    width = size // rows
    return [values[start : start + width] for start in range(0, size, width)]


def tensor_columns(shapes: Array, values: Array) -> tuple[Ints, Array]:
    """`tensor_rows` of many tensors whose rows are equally wide, with the count of each one's."""
    sizes, values = bulk.elements(values)
    while pa.types.is_list(values.type):
        lengths, values = bulk.elements(values)
        sizes = np.diff(np.append(0, lengths.cumsum())[np.append(0, sizes.cumsum())])
    ranks, lengths = bulk.elements(shapes)
    bulk.require((ranks == ranks[0]) & (ranks > 0))
    shape = bulk.numbers(lengths).reshape(len(ranks), -1)
    width = shape[0, 1:].prod()
    bulk.require((shape > 0) & (shape <= len(values)))
    bulk.require((shape.prod(axis=1) == sizes) & (shape[:, 0] * width == sizes))
    if width > 1:
        values = bulk.arrays_of(np.full(len(values) // int(width), int(width)), values)
    return shape[:, 0].astype(np.int64), values
