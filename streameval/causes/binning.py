"""Every field of some rows as a few bins: missing, common texts, and rounded numeric ranges.

No bin is named after a value that few rows have. A field of ids or free text gets none.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from streameval.batch import Array, Floats, Ints, Table
from streameval.causes.fields import OTHER
from streameval.status import Condition
from streameval.utils.limits import MIN_ROWS_TO_NAME

# A field's slots: these two, then its texts, then from `Binned.first_number` its numbers.
MISSING, UNNAMED, FIRST_TEXT = range(3)

_QUANTILES = np.array([0.02, *np.arange(1, 20) / 20, 0.98])
_MAX_TEXTS, _MAX_NUMBER_BINS = 60, 40
_MAX_DISTINCT_TEXTS = 300
_PROBED_ROWS = 2048  # of each period, to place the bins
_POINT_SHARE = 0.025  # a value that is this common has a bin to itself
_LARGEST_NAMED = 1e6  # a larger whole number may be an account's
_SMALLEST_CODE = 1e9


class Bins(NamedTuple):
    """One field. Numeric bin ``k`` runs from ``edges[k - 1]`` up to ``edges[k]``."""

    field: str
    texts: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()
    points: tuple[float | None, ...] = ()  # each numeric bin's only value, if it has one
    whole: bool = False

    def bounds(self, first: int, last: int) -> tuple[float | None, float | None]:
        low = high = None
        if first:
            low = self.edges[first - 1] if self.points[first] is None else self.points[first]
        if last < len(self.edges):
            high = self.edges[last] - self.whole if self.points[last] is None else self.points[last]
        return low, high


class Binned:
    def __init__(
        self, rows: Table, vocabulary: Mapping[str, Mapping[int, str]], split: int = 0
    ) -> None:
        """``rows`` are in order. Those before ``split`` and the rest weigh alike in the edges."""
        numbers, texts = (_columns(rows, kind) for kind in ("numbers", "texts"))
        periods = [each for each in np.split(np.arange(rows.size), [split]) if len(each)]
        probed = np.concatenate([each[:: len(each) // _PROBED_ROWS + 1] for each in periods])
        self.fields: list[Bins] = []
        self.numbers = numbers
        found = []
        for name in dict.fromkeys([*numbers, *texts]):
            named = _text_bins(texts[name], vocabulary.get(name, {})) if name in texts else ((), 0)
            bins = _number_bins(name, numbers[name][probed]) if name in numbers else Bins(name)
            # A key that few rows have, as in an object keyed by user, is itself a rare value.
            is_common = named and np.count_nonzero(named[1]) >= MIN_ROWS_TO_NAME
            if named is not None and bins is not None and (is_common or bins.points):
                self.fields.append(Bins(name, named[0], bins.edges, bins.points, bins.whole))
                found.append(named[1])
        self.first_number = FIRST_TEXT + max((len(each.texts) for each in self.fields), default=0)
        self.slots = self.first_number + max((len(each.points) for each in self.fields), default=0)
        self.codes = np.zeros((len(self.fields), rows.size), np.uint8)
        for codes, bins, text_codes in zip(self.codes, self.fields, found, strict=True):
            codes[:] = text_codes
            if bins.points:
                column, places = numbers[bins.field], np.full_like(codes, self.first_number)
                for edge in bins.edges:  # quicker than searchsorted on so few
                    places += column >= np.float32(edge)
                np.copyto(codes, places, where=~np.isnan(column))

    def sums(
        self, rows: Ints, groups: Ints, count: int, weights: Floats, fields: Ints | None = None
    ) -> Floats:
        """The weight of these rows by field, slot and group."""
        offsets, size = groups * self.slots, count * self.slots
        sums = [
            np.bincount(offsets + self.codes[field].take(rows), weights, size)
            for field in (range(len(self.fields)) if fields is None else fields)
        ]
        return np.array(sums, float).reshape(len(sums), count, self.slots).transpose(0, 2, 1)

    def slots_of(self, field: int) -> list[int]:
        bins = self.fields[field]
        numeric = range(self.first_number, self.first_number + len(bins.points))
        return [*numeric, *range(FIRST_TEXT, FIRST_TEXT + len(bins.texts)), UNNAMED, MISSING]

    def condition(self, field: int, first: int, last: int) -> Condition:
        bins = self.fields[field]
        if first < self.first_number:
            value = (None, OTHER, *bins.texts)[first]
            return {"field": bins.field, "value": value}
        first, last = first - self.first_number, last - self.first_number
        if first == last and (point := bins.points[first]) is not None:
            return {"field": bins.field, "value": number(point)}
        low, high = bins.bounds(first, last)
        return {"field": bins.field, "low": low, "high": high}


def number(value: float) -> str:
    return f"{value + 0:.7g}"


def values_in_words(condition: Condition) -> str:
    """
    >>> [values_in_words(c) for c in ({"low": 1, "high": 2}, {"high": 2}, {"value": None})]
    ['1 to 2', 'up to 2', 'missing']
    """
    if "value" in condition:
        return condition["value"] or "missing"
    low, high = condition.get("low"), condition.get("high")
    if low is None:
        return "any number" if high is None else f"up to {number(high)}"
    if high is None:
        return f"{number(low)} or more"
    return number(low) if low == high else f"{number(low)} to {number(high)}"


def in_words(where: tuple[Condition, ...]) -> str:
    return " and ".join(
        f"{each['field']}{'=' if each.get('value') else ' '}{values_in_words(each)}"
        for each in where
    )


def _columns(rows: Table, kind: str) -> dict[str, Array]:
    matrix = rows.columns.get(kind)
    return dict(zip(matrix.names, matrix.values.T.copy(), strict=True)) if matrix else {}


def _text_bins(hashes: Array, names: Mapping[int, str]) -> tuple[tuple[str, ...], Array] | None:
    """The common values and each row's slot, or None for a field that has too many."""
    present = ~np.isnan(hashes)
    distinct, places, counts = np.unique(hashes[present], return_inverse=True, return_counts=True)
    common = [
        place
        for place in np.argsort(-counts, stable=True)[:_MAX_TEXTS].tolist()
        if counts[place] >= MIN_ROWS_TO_NAME and int(distinct[place]) in names
    ]
    unnamed = counts.sum() - counts[common].sum()
    if len(distinct) > _MAX_DISTINCT_TEXTS or unnamed > max(counts.sum() / 2, len(hashes) / 50):
        return None
    slots, codes = np.full(len(distinct), UNNAMED, np.uint8), np.zeros(len(hashes), np.uint8)
    slots[common] = FIRST_TEXT + np.arange(len(common))
    codes[present] = slots[places]
    return tuple(names[int(distinct[place])] for place in common), codes


def _number_bins(field: str, column: Array) -> Bins | None:
    values = column[~np.isnan(column)]
    if len(values) < MIN_ROWS_TO_NAME:
        return Bins(field)
    distinct, counts = np.unique(values, return_counts=True)
    whole = bool((distinct % 1 == 0).all())
    if _is_clock(values, len(distinct)) or (whole and _are_codes(distinct, counts)):
        return None
    below = np.append(0, counts.cumsum())
    cuts = distinct[below.searchsorted(_QUANTILES * len(values), "right") - 1].astype(float)
    common = counts >= max(_POINT_SHARE * len(values), MIN_ROWS_TO_NAME)
    common &= abs(distinct) < _LARGEST_NAMED
    points = [float(number(each)) for each in distinct[common].tolist()]
    wanted = {*_rounded(cuts, whole), *points, *_just_above(distinct, common, whole)}
    edges = np.array(sorted(wanted))
    # An edge stays only if rows lie between it and the next, and below it.
    starts = below[distinct.searchsorted(edges.astype(np.float32))]
    edges = edges[(starts > 0) & (starts < np.append(starts[1:], len(values)))]
    edges = edges[:: len(edges) // _MAX_NUMBER_BINS + 1]
    sizes = np.diff([0, *below[distinct.searchsorted(edges.astype(np.float32))], len(values)])
    only: list[float | None] = [None] * len(sizes)
    for point, value, count in zip(points, distinct[common], counts[common], strict=True):
        place = int(edges.astype(np.float32).searchsorted(value, "right"))
        only[place] = point if count >= 0.98 * sizes[place] else only[place]
    return Bins(field, (), tuple(edges.tolist()), tuple(only), whole)


def _rounded(cuts: Floats, whole: bool) -> Iterator[float]:
    """Each cut, to as few digits as keep it near its place between its neighbours."""
    cuts = np.array(sorted(set(cuts.tolist())))  # np.unique would import numpy.ma.
    gaps = np.diff(cuts)
    for cut, gap in zip(cuts, np.fmin([np.nan, *gaps], [*gaps, np.nan]), strict=True):
        if gap > 0:
            digits = -math.floor(math.log10(gap))
            yield float(round(float(cut), min(digits, 0) if whole else digits))


def _just_above(distinct: Array, common: Array, whole: bool) -> Iterator[float]:
    for place in np.flatnonzero(common[:-1]).tolist():
        value, gap = float(distinct[place]), float(distinct[place + 1]) - float(distinct[place])
        digits = 0 if whole else -math.floor(math.log10(gap / 2))
        yield round(value + 10.0**-digits, digits)


def _is_clock(values: Array, distinct: int) -> bool:
    """A counter or a time only rises, so it has changed at any onset."""
    spaced = values[:: len(values) // 64 + 1]
    return distinct > 3 and bool((spaced[1:] >= spaced[:-1]).all()) and len(set(spaced)) > 3


def _are_codes(distinct: Array, counts: Ints) -> bool:
    typical = abs(distinct[counts.cumsum().searchsorted(counts.sum() / 4)])
    unique = len(distinct) > 0.95 * counts.sum()
    return bool(typical >= (_LARGEST_NAMED if unique else _SMALLEST_CODE))
