"""Tensors, as KServe and Seldon send them, cut into rows."""

from typing import Any

from streameval.formats.envelopes.base import Refusal
from streameval.formats.envelopes.outputs import check_batch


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
        raise Refusal("malformed", f"a tensor of shape {shape[:8]} has {len(values)} values")
    rows = shape[0] if shape and size else size
    check_batch(rows)
    if rows == size:
        return values
    width = size // rows
    return [values[start : start + width] for start in range(0, size, width)]
