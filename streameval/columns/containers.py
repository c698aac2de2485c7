"""What `np.asarray` would lose from other libraries' containers: masks, types and zones."""

from collections.abc import Iterable, Iterator, Mapping, Sized, ValuesView
from itertools import islice
from typing import Any

import numpy as np

from streameval.errors import InputError
from streameval.values.classes import native

_EXACT_IN_FLOAT = 2**53


def headings(values: Any) -> list[Any]:
    """The names of a frame's columns. Anything else has none."""
    kind = type(values)  # pandas gives an instance an attribute for each of its labels.
    if not (hasattr(kind, "columns") and hasattr(kind, "__len__")):
        return []
    return list(values.column_names if hasattr(kind, "column_names") else values.columns)


def row_count(*columns: Any) -> int | None:
    """The length of the first column that has one.

    >>> row_count(iter([1]), "UTC", {"cat": [0.5, 0.5]}), row_count(None, 1.0)
    (2, None)
    """
    for column in columns:
        if (shape := getattr(column, "shape", None)) is not None:  # A sparse matrix has no len.
            size = shape[0] if shape else None
        elif isinstance(column, Mapping):
            size = row_count(*column.values())
        else:
            is_column = isinstance(column, Sized) and not isinstance(column, str | bytes)
            size = len(column) if is_column else None
        if size is not None:
            return int(size)
    return None


def unwrapped(values: Any, size: int | None = None) -> Any:
    """An argument of `update_many` as columns that can be read twice, with any mask applied.

    An iterator may be endless, so it is refused once it passes ``size`` rows.

    >>> unwrapped({"cat": iter([0.5]), "dog": np.ma.masked_less([0.5, -1], 0)})
    {'cat': [0.5], 'dog': array([0.5, nan])}
    """
    if values is None or type(values) is np.ndarray:
        return values
    if type(values) in (list, tuple):
        return list(map(native, values)) if values and hasattr(values[0], "as_py") else values
    if isinstance(values, np.ndarray):
        return _unmasked(values) if isinstance(values, np.ma.MaskedArray) else values
    if isinstance(values, Iterator | ValuesView):
        rows = list(islice(values, None if size is None else size + 1))
        if size is not None and len(rows) > size:
            raise InputError(f"a column has {size} rows, but an iterator has more")
        return unwrapped(rows)
    if isinstance(values, Mapping) and not hasattr(values, "tocoo"):  # as some sparse ones are
        return {name: unwrapped(column, size) for name, column in values.items()}
    return values[names[0]] if len(names := headings(values)) == 1 else values


def _unmasked(array: Any) -> Any:
    if not array.mask.any():
        return array.data
    if array.dtype.kind == "M":
        return array.filled(np.datetime64("NaT"))
    if array.dtype.kind in "biu" and (abs(array.compressed()) < _EXACT_IN_FLOAT).all():
        array = array.astype(float)
    return array.filled(np.nan) if array.dtype.kind == "f" else np.array(array.tolist(), object)


def type_of(column: Any) -> Any:
    """The column's type in its own library, or None."""
    return getattr(column, "dtype", getattr(column, "type", None))


def has_zone(column: Any) -> bool:
    """Polars and Arrow hand NumPy such a column as UTC, without saying so."""
    kind = getattr(type_of(column), "value_type", type_of(column))
    return bool(getattr(kind, "time_zone", None) or getattr(kind, "tz", None))


def to_list(column: Iterable[Any]) -> list[Any]:
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(column, method):
            return list(getattr(column, method)())
    return list(column)
