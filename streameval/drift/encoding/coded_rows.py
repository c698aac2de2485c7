"""Rows as drift keeps them: a few narrow columns, with names as codes that never change."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streameval.batch import Array, Table


def slice_column(field: str) -> str:
    return f"by:{field}"


def mistake_column(metric: str) -> str:
    """It holds 1 where the metric counts a row against the model, 0 where for it, else -1."""
    return f"mistake:{metric}"


def draws(start: int, size: int) -> NDArray[np.uint32]:
    """Evenly spread numbers that depend only on a row's position, so batching cannot move them."""
    mixed = np.arange(size, dtype=np.uint32)
    mixed += np.uint32(start % 2**32)
    mixed *= np.uint32(0x9E3779B1)
    mixed ^= mixed >> np.uint32(15)
    mixed *= np.uint32(0x85EBCA6B)
    return mixed


class CodedRows(Table):
    """A missing code is -1 and a missing number is NaN."""

    __slots__ = ()

    def __init__(self, columns: Mapping[str, Array] | None = None) -> None:
        super().__init__(len(next(iter((columns or {}).values()), ())), columns)

    @classmethod
    def missing(cls, name: str, dtype: np.dtype[Any]) -> Any:
        return 1.0 if name == "weight" else super().missing(name, dtype)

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

    def detached(self) -> Self:
        """With copies of the columns that are views, which would keep a whole batch alive."""
        views = {name: each.copy() for name, each in self.columns.items() if each.base is not None}
        return self.replace(**views) if views else self

    def without_blanks(self) -> Self:
        """Without columns in which no row has a value, which come of sharing a batch."""
        return self.select(*(name for name, each in self.columns.items() if _has_value(name, each)))


def _has_value(name: str, column: Array) -> bool:
    if name == "weight":
        return bool((column != 1).any())
    return bool((~np.isnan(column) if column.dtype.kind == "f" else column >= 0).any())
