"""Steps on columns of records, each of which insists that they are plainly regular.

Anything else raises `Unusual`, and is then read line by line. So nothing here rejects a record,
or needs to say why.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.batch import Floats, Ints, Mask
from streameval.formats.cells import arrays
from streameval.formats.cells.arrays import Array

Columns = dict[str, Array]

TEXT = pa.string()

_MOST_POSITIONS = 64
_EXACT_FLOATS = 2**53


class Unusual(Exception):
    """These records cannot be read as columns."""


def require(condition: Any) -> None:
    if not np.all(condition):
        raise Unusual


def whole(column: Array) -> Array:
    """The column, which must have no nulls."""
    require(column.null_count == 0)
    return column


def absent(column: Array) -> bool:
    return bool(column.null_count == len(column))


def present(column: Array) -> Mask:
    """Which rows are not null."""
    return arrays.to_numpy(column.is_valid(), bool)


def equal(column: Array, text: str) -> Mask:
    """Which rows hold this text."""
    return arrays.to_numpy(pc.equal(column, _scalar(text.encode()).cast(TEXT)), bool, False)


def first_text(*columns: Array) -> Array:
    """In each row, the first text that is not null."""
    return pc.coalesce(*(column.cast(TEXT) for column in columns))


def members(column: Array) -> Columns:
    """A column for each key of the objects. Where there are no objects, any key is null."""
    if pa.types.is_null(column.type):
        return defaultdict(lambda: column)
    require(pa.types.is_struct(column.type))
    return {key.name: member for key, member in zip(column.type, column.flatten(), strict=True)}


def filled_members(column: Array) -> Columns:
    """The members of objects that all have the same keys, and no nulls."""
    return {key: whole(member) for key, member in members(column).items()}


def first_row(columns: Columns) -> dict[str, Any]:
    return {key: column[0].as_py() for key, column in columns.items()}


def elements(column: Array) -> tuple[Ints, Array]:
    """The length of each row's array, and all their elements, none of which is null."""
    require(pa.types.is_list(whole(column).type))
    return np.diff(arrays.offsets(column)).astype(np.int64), whole(column.flatten())


def arrays_of(lengths: Ints, values: Array) -> Array:
    """Undo `elements`."""
    bounds = np.append(0, lengths.cumsum()).astype(np.int32)
    return pa.ListArray.from_arrays(arrays.from_numpy(bounds), values)


def by_position(column: Array) -> list[Array]:
    """The elements of arrays that are all as long, as one column for each position."""
    lengths, values = elements(column)
    require(0 < lengths[0] <= _MOST_POSITIONS and (lengths == lengths[0]).all())
    starts = np.arange(0, len(values), lengths[0])
    return [take(values, starts + position) for position in range(lengths[0])]


def constant(column: Array) -> Any:
    """The one value, or array of values, that every row has."""
    if absent(column):
        return None
    if not pa.types.is_list(column.type):
        require(len(column.unique()) == 1)
    elif len(values := column.flatten()):
        lengths, _ = elements(column)
        require(lengths == lengths[0])
        require(values[lengths[0] :].equals(values[: len(values) - lengths[0]]))
    return column[0].as_py()


def is_number(column: Array) -> bool:
    return column.type in (pa.int64(), pa.float64())


def numbers(column: Array) -> Floats:
    """The numbers of a column, none so large that it may have been rounded."""
    require(is_number(column))
    values = arrays.to_numpy(column.cast(pa.float64(), safe=False), np.float64)
    require(np.abs(values) < _EXACT_FLOATS)
    return values


def take(column: Array, rows: Any) -> Array:
    return column.take(arrays.from_numpy(rows))


def each_distinct(column: Array, convert: Callable[[Any], Any]) -> Array:
    """``convert`` of each value, as text."""
    require(not pa.types.is_nested(whole(column).type))
    codes, values = arrays.distinct(column)
    return take(text_of([convert(value) for value in values.to_pylist()]), codes)


def text_of(values: Iterable[Any]) -> Array:
    return arrays.text_column([str(value).encode() for value in values]).view(TEXT)


def joined(*parts: Array | bytes) -> Array:
    """The text of the parts, end to end, in each row."""
    columns = (_scalar(part) if type(part) is bytes else _binary(part) for part in parts)
    return pc.binary_join_element_wise(*columns, _scalar(b""))


def _binary(column: Array) -> Array:
    require(column.type in (TEXT, pa.binary()))
    return column.view(pa.binary())


def _scalar(text: bytes) -> Any:
    return arrays.text_column([text])[0]
