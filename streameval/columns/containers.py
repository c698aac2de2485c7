"""What `np.asarray` would lose from other libraries' containers: masks, types and zones."""

from collections.abc import Iterable
from typing import Any

import numpy as np


def unwrapped(values: Any) -> Any:
    """The only column of a frame, a masked array with None in its gaps, or else the values."""
    if isinstance(values, np.ndarray):
        is_masked = type(values) is not np.ndarray and isinstance(values, np.ma.MaskedArray)
        return np.array(values.tolist(), object) if is_masked else values
    headings: Any = getattr(values, "column_names", getattr(values, "columns", ()))
    return values[headings[0]] if len(headings) == 1 else values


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
