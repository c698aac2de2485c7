"""Names for a part of the rows, and for a range of values."""

from __future__ import annotations

from typing import NamedTuple

VERSION = "version"  # the slice field that holds a model's version

Interval = tuple[float, float]


class Slice(NamedTuple):
    field: str
    value: str
