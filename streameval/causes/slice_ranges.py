"""Turns a --by field that holds a quantity into about ten ranges, whose edges then never change."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping
from itertools import pairwise

import msgspec
import numpy as np

from streameval.batch import Batch, Floats, Names
from streameval.causes.fields import words
from streameval.utils.codec import Changes

_MOST_VALUES = 60  # that each stay a slice
_RANGES = 10
# Whole numbers are as often codes, such as a store's, so their field's name must say otherwise.
_QUANTITY = re.compile(
    r"\b(age.?|amount|balance|bytes|cents|chars|cost|count|days|delay|distance|duration|height|hours"
    r"|income|km|latency|length|miles|minutes|ms|price|quantity|salary|score|seconds|size|tenure"
    r"|tokens|total|weight|width|words|years)\b"
)
_CODE = re.compile(r"\b(code|id|version)$")


class _FieldRanges(msgspec.Struct, omit_defaults=True):
    """This is a stored form."""

    values: set[str] = set()  # so far, until there are too many
    edges: list[float] | None = None  # empty if each value stays a slice
    first_serial: int = 0  # of the rows that are in ranges


def _numbers(values: Collection[str]) -> Floats:
    """NaN for a value that is no number."""
    try:
        return np.array(values, float)
    except ValueError:
        return np.array(
            [each if re.fullmatch(r"-?\d+\.?\d*", each) else "nan" for each in values], float
        )


def is_quantity(field: str, values: Collection[str]) -> bool:
    """
    >>> is_quantity("x", ["1", "2.5"]), is_quantity("age", ["1", "2"]), is_quantity("x", ["1", "2"])
    (True, True, False)
    """
    numbers = _numbers([each for each in values if each not in ("NA", "N/A", "None")])
    if not len(numbers) or not np.isfinite(numbers).all() or _CODE.search(words(field)):
        return False
    return bool(_QUANTITY.search(words(field)) or (numbers % 1).any() or (numbers < -1).any())


class SliceRanges:
    def __init__(self) -> None:
        self._fields: dict[str, _FieldRanges] = {}
        self._changed: set[str] = set()

    def learn(self, batch: Batch, first_serial: int) -> None:
        for name, column in batch.slices.items():
            field = self._fields.setdefault(name, _FieldRanges())
            if field.edges is not None or field.values.issuperset(column.values):
                continue
            self._changed.add(name)
            earlier, field.values = field.values, field.values.union(column.values)
            if len(field.values) > _MOST_VALUES:
                field.edges, field.first_serial = [], first_serial
                if is_quantity(name, field.values):
                    rows = _numbers(column.values)[column.codes[column.codes >= 0]]
                    field.edges = _edges(np.append(rows, _numbers(list(earlier))))
                field.values = set()

    def applied(self, batch: Batch) -> Batch:
        """A row that is taken back gets the slice that it was counted in."""
        slices = dict(batch.slices)
        for name, column in batch.slices.items():
            if (field := self._fields.get(name)) and field.edges:
                ranged = _ranged(column, field.edges)
                if batch.serial is not None and (early := batch.serial < field.first_serial).any():
                    rows = np.arange(batch.size) + batch.size * early
                    ranged = Names.concat([ranged, column])[rows].compact()
                slices[name] = ranged
        return batch.replace(slices=slices) if slices else batch

    def changes(self) -> Changes:
        changed, self._changed = self._changed, set()
        return {name: msgspec.msgpack.encode(self._fields[name]) for name in changed}

    def restore(self, entries: Mapping[str, bytes], counted: Collection[str]) -> None:
        """A field that was ``counted`` before ranges existed keeps its values."""
        self._fields = {name: _FieldRanges(edges=[]) for name in counted}
        for name, data in entries.items():
            self._fields[name] = msgspec.msgpack.decode(data, type=_FieldRanges)


def _edges(values: Floats) -> list[float]:
    """
    >>> _edges(np.arange(18.0, 60))
    [25.0, 30.0, 35.0, 40.0, 45.0, 50.0, 55.0]
    """
    low, high = np.nanquantile(values, [0.05, 0.95])
    if low == high:
        low, high = np.nanmin(values), np.nanmax(values)
    if low == high:
        return []
    least = (high - low) / _RANGES
    power = 10.0 ** math.floor(math.log10(least))
    width = next(step * power for step in (1, 2, 5, 10) if step * power >= least)
    steps = range(math.floor(low / width) + 1, math.floor(high / width) + 1)
    return [float(f"{step * width:.12g}") for step in steps]


def _ranged(column: Names, edges: list[float]) -> Names:
    texts = [f"{edge:.12g}" for edge in edges]
    names = [
        f"under {texts[0]}",
        *(f"{a} to {b}" for a, b in pairwise(texts)),
        f"{texts[-1]} or more",
    ]
    numbers = _numbers(column.values)
    places = np.searchsorted(edges, numbers, "right")
    others = np.flatnonzero(np.isnan(numbers))
    places[others] = len(names) + np.arange(len(others))
    names += [column.values[code] for code in others.tolist()]
    return Names.folded(np.append(places, -1)[column.codes], names).compact()
