"""Rows as drift keeps them: a few narrow columns, with names as codes that never change."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

VERSION = "version"
# Up to this many codes, comparing with each is quicker than one bincount.
FEW_CODES = 16
_MISSING: dict[str, Any] = {"weight": 1.0}


def slice_column(field: str) -> str:
    return f"by:{field}"


def draws(start: int, size: int) -> NDArray[np.uint32]:
    """Evenly spread numbers that depend only on a row's position, so batching cannot move them."""
    mixed = np.arange(size, dtype=np.uint32)
    mixed += np.uint32(start % 2**32)
    mixed *= np.uint32(0x9E3779B1)
    mixed ^= mixed >> np.uint32(15)
    mixed *= np.uint32(0x85EBCA6B)
    return mixed


def recode(table: Array, codes: Array) -> Array:
    """``table[codes]``, for codes from 0. Two classes need only arithmetic, which is quicker."""
    if len(table) != 2:
        return table.take(codes)
    return np.asarray(codes.astype(table.dtype, copy=False) * (table[1] - table[0]) + table[0])


def totals(codes: Array, weight: Array | None, size: int = 0) -> Array:
    """The weight of each code, for at least ``size`` codes."""
    size = max(size, int(codes.max(initial=-1)) + 1)
    if weight is None and size <= FEW_CODES:
        return np.array([np.count_nonzero(codes == code) for code in range(size)], int)
    return np.bincount(codes, weight, size)


@dataclass(frozen=True, slots=True)
class CodedRows:
    """Equally long columns. A missing code is -1 and a missing number is NaN."""

    columns: Mapping[str, Array]

    def __len__(self) -> int:
        for column in self.columns.values():
            return len(column)
        return 0

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def get(self, name: str) -> Array | None:
        return self.columns.get(name)

    def codes(self, name: str) -> Array:
        return self[name] if name in self else np.full(len(self), -1, np.int32)

    def weights(self) -> Array:
        return self["weight"].astype(float) if "weight" in self else np.ones(len(self))

    def undecided(self) -> bool:
        """Whether predictions come from cutting scores that are not probabilities at 0.5."""
        return "undecided" in self and bool((self["undecided"] > 0).any())

    def slice_fields(self) -> list[tuple[str, str]]:
        """Each field that the rows are sliced by, with its column."""
        return [(name[3:], name) for name in sorted(self.columns) if name.startswith("by:")]

    def take(self, rows: slice | Array) -> CodedRows:
        """The rows in a slice, or at some positions."""
        if isinstance(rows, slice):
            return CodedRows({name: column[rows] for name, column in self.columns.items()})
        return CodedRows({name: column.take(rows) for name, column in self.columns.items()})

    def where(self, mask: Array) -> CodedRows:
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def adding(self, **columns: Array) -> CodedRows:
        return CodedRows({**self.columns, **columns})

    def only(self, *names: str) -> CodedRows:
        return CodedRows({name: self[name] for name in names if name in self})

    def without(self, name: str) -> CodedRows:
        return CodedRows({key: column for key, column in self.columns.items() if key != name})

    def without_blanks(self) -> CodedRows:
        """Without columns in which no row has a value, which come of sharing a batch."""
        return self.only(*(name for name, each in self.columns.items() if _has_value(name, each)))

    @classmethod
    def concat(cls, parts: Sequence[CodedRows]) -> CodedRows:
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        types = {name: column.dtype for part in parts for name, column in part.columns.items()}
        return cls({name: _stack(parts, name, dtype) for name, dtype in types.items()})


def _has_value(name: str, column: Array) -> bool:
    if name in _MISSING:
        return bool((column != _MISSING[name]).any())
    return bool((~np.isnan(column) if column.dtype.kind == "f" else column >= 0).any())


def _stack(parts: Sequence[CodedRows], name: str, dtype: np.dtype[Any]) -> Array:
    missing = _MISSING.get(name, np.nan if dtype.kind == "f" else -1)
    return np.concatenate(
        [part[name] if name in part else np.full(len(part), missing, dtype) for part in parts]
    )
