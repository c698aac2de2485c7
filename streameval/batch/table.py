"""The one container of rows: equally long columns, by name.

A column is a NumPy array, `Names`, `NameLists`,
a `Matrix`, `Sparse`, an Arrow array, or a dict of more columns.
Columns are never changed, so tables share them freely.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate
from typing import Any, Self, overload

import numpy as np
from msgspec import Struct

from streameval.batch.arrays import Array, Floats, Ints, Mask, Rows, as_range
from streameval.batch.lists import NameLists
from streameval.batch.names import Names


class Matrix(Struct, frozen=True):
    """A number for each row and name, or NaN where a row has none."""

    values: Array
    names: tuple[str, ...]

    def aligned(self, names: tuple[str, ...]) -> Floats:
        """The values in the columns of ``names``, which include this matrix's own."""
        if names == self.names:
            return self.values
        positions = {name: column for column, name in enumerate(names)}
        values = np.full((len(self.values), len(names)), np.nan, self.values.dtype)
        values[:, [positions[name] for name in self.names]] = self.values
        return values

    def select(self, names: Collection[str]) -> Matrix:
        columns = [column for column, name in enumerate(self.names) if name in names]
        return Matrix(self.values[:, columns], tuple(self.names[column] for column in columns))


class Sparse(Struct, frozen=True):
    """More columns, for a few ascending ``rows`` of a table of ``size``."""

    size: int
    rows: Ints
    table: Table

    @classmethod
    def concat(cls, parts: Sequence[Sparse | None], sizes: Sequence[int]) -> Sparse:
        starts = zip(parts, accumulate(sizes, initial=0), strict=False)
        rows = np.concatenate([start + part.rows for part, start in starts if part])
        return cls(sum(sizes), rows, Table.concat([part.table for part in parts if part]))

    def __getitem__(self, rows: Rows) -> Sparse:
        if isinstance(rows, slice) and rows.step is None:
            start, stop, _ = rows.indices(self.size)
            own = slice(*self.rows.searchsorted([start, stop]))
            return Sparse(max(stop - start, 0), self.rows[own] - start, self.table[own])
        places = np.full(self.size, -1, np.int32)
        places[self.rows] = np.arange(len(self.rows))
        places = places[rows]
        found = np.flatnonzero(places >= 0)
        return Sparse(len(places), found, self.table[places[found]])


class Table:
    """``table["name"]`` is a column; ``table[rows]`` is a slice, a mask or positions of rows.

    >>> table = Table.concat([Table(1, {"code": np.array([7])}), Table(1, {"x": np.array([0.5])})])
    >>> table["code"].tolist(), table[1:]["x"].tolist()
    ([7, -1], [0.5])
    """

    __slots__ = ("columns", "size")

    def __init__(self, size: int = 0, columns: Mapping[str, Any] | None = None) -> None:
        self.size = size
        self.columns: Mapping[str, Any] = columns or {}

    @classmethod
    def of(cls, size: int, columns: Mapping[str, Any]) -> Self:
        """Build any kind of table, whatever arguments its own constructor takes."""
        table = cls.__new__(cls)
        table.size, table.columns = size, columns
        return table

    @classmethod
    def missing(cls, name: str, dtype: np.dtype[Any]) -> Any:
        """What an array holds in the rows that have no value."""
        return {"f": np.nan, "i": -1}.get(dtype.kind, 0)

    def __len__(self) -> int:
        return self.size

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    @overload
    def __getitem__(self, key: str) -> Array: ...
    @overload
    def __getitem__(self, key: Rows) -> Self: ...
    def __getitem__(self, key: str | Rows) -> Array | Self:
        return self.column(key) if isinstance(key, str) else self._rows(key)

    def column(self, name: str) -> Array:
        column: Array = self.columns[name]
        return column

    def get(self, name: str) -> Array | None:
        return self.columns.get(name)

    def _rows(self, rows: Rows) -> Self:
        if isinstance(rows, slice):
            size = len(range(*rows.indices(self.size)))
            if size == self.size and rows.step is None:
                return self
        else:
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows
            size = len(rows)
            if size == self.size and as_range(rows) == slice(0, size):
                return self
        return self.of(size, _take(self.columns, rows))

    def keep(self, mask: Mask) -> Self:
        """The rows in ``mask``, without a copy when that is all of them."""
        return self if np.count_nonzero(mask) == len(mask) else self._rows(mask)

    def replace(self, **columns: Any) -> Self:
        """Add or replace columns. None removes one."""
        merged = {**self.columns, **columns}
        return self.of(self.size, {name: c for name, c in merged.items() if c is not None})

    def select(self, *names: str) -> Self:
        """Only these columns, as far as they exist."""
        return self.of(self.size, {name: self.columns[name] for name in names if name in self})

    @classmethod
    def concat(cls, tables: Sequence[Self]) -> Self:
        """Stack tables. A column that only some have is missing in the rows of the others."""
        filled = [table for table in tables if table.size]
        if len(filled) <= 1:
            return next(iter(filled or tables), cls.of(0, {}))
        sizes = [table.size for table in filled]
        return cls.of(sum(sizes), cls._stack("", [table.columns for table in filled], sizes))

    @classmethod
    def _stack(cls, name: str, parts: list[Any], sizes: list[int]) -> Any:
        present = [part for part in parts if part is not None]
        first, sized = present[0], zip(parts, sizes, strict=True)
        if isinstance(first, np.ndarray):
            if len(present) < len(parts) or first.ndim > 1:
                shape = max(part.shape[1:] for part in present)
                missing = np.array(cls.missing(name, first.dtype), first.dtype)
                parts = [_padded(part, (size, *shape), missing) for part, size in sized]
            return np.concatenate(parts)
        if isinstance(first, Names):
            return Names.concat([Names.constant(None, n) if p is None else p for p, n in sized])
        if isinstance(first, NameLists):
            return NameLists.concat([NameLists.empty(n) if p is None else p for p, n in sized])
        if isinstance(first, Matrix):
            layouts = dict.fromkeys(part.names for part in present)
            names = tuple(dict.fromkeys(each for layout in layouts for each in layout))
            aligned = [part and part.aligned(names) for part in parts]
            return Matrix(cls._stack(name, aligned, sizes), names)
        if isinstance(first, Sparse):
            return Sparse.concat(parts, sizes)
        if isinstance(first, Mapping):
            keys = dict.fromkeys(key for part in present for key in part)
            return {k: cls._stack(k, [(p or {}).get(k) for p in parts], sizes) for k in keys}
        import pyarrow as pa  # Slow to import, and only ids are Arrow arrays.

        return pa.concat_arrays([pa.nulls(n, first.type) if p is None else p for p, n in sized])


def _take(column: Any, rows: Rows) -> Any:
    if isinstance(column, np.ndarray):
        return column[rows] if isinstance(rows, slice) else column.take(rows, axis=0)
    if isinstance(column, Names):
        return Names(_take(column.codes, rows), column.values)
    if isinstance(column, NameLists | Sparse):
        return column[rows]
    if isinstance(column, Matrix):
        return Matrix(_take(column.values, rows), column.names)
    if isinstance(column, Mapping):
        return {name: _take(each, rows) for name, each in column.items()}
    return column[rows] if isinstance(rows, slice) else column.take(rows)


def _padded(part: Array | None, shape: tuple[int, ...], missing: Array) -> Array:
    if part is not None and part.shape == shape:
        return part
    padded = np.full(shape, missing, None if part is None else np.result_type(part, missing))
    if part is not None:
        padded[:, : part.shape[1]] = part
    return padded
