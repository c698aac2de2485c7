"""Sparse confusion counts: one cell for each (label, prediction) pair that has occurred."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any

import numpy as np
from msgspec import Struct

from streameval.batch import Array, Floats, Ints, Names
from streameval.summary.sums import count_by_key, sum_by_key


class Confusion(Struct, frozen=True):
    """Names are kept as they were spelt; a `ClassMap` matches them up when they are read."""

    labels: tuple[str, ...]  # sorted, and each in use
    predictions: tuple[str, ...]
    # Ascending: label's position × len(predictions) + prediction's position. In a stack, each
    # group's cells follow those of the one before.
    cells: Ints
    counts: Floats  # for each cell: rows, their weight, and their squared weights

    @classmethod
    def of(
        cls,
        label: Names,
        prediction: Names,
        weight: Floats | None = None,
        group: Array | None = None,
    ) -> Confusion:
        size = len(label.values) * len(prediction.values)
        wide = group is not None or size >= 2**31
        keys: Array = label.codes.astype(np.int64 if wide else np.int32)
        keys *= len(prediction.values)
        keys += prediction.codes
        if group is not None:
            keys += np.multiply(group, size, dtype=np.int64)
            size *= int(group.max()) + 1
        return cls(label.values, prediction.values, *count_by_key(keys, weight, size)).tidied()

    @classmethod
    def merge(cls, parts: Sequence[Confusion]) -> Confusion:
        parts = [part for part in parts if len(part.cells)]
        if len(parts) <= 1:
            return parts[0] if parts else EMPTY
        first = parts[0]
        # Few classes mostly fill the same cells in every part.
        if all(part._layout() == first._layout() for part in parts[1:]):
            stacked = np.array([part.counts for part in parts])
            if stacked.min() >= 0:
                return cls(first.labels, first.predictions, first.cells, stacked.sum(axis=0))
        labels = _union([part.labels for part in parts])
        predictions = _union([part.predictions for part in parts])
        counts = np.concatenate([part.counts for part in parts], axis=1)
        cells = np.concatenate([part._cells_among(labels, predictions) for part in parts])
        merged = cls(labels, predictions, *sum_by_key(cells, counts))
        return merged.tidied() if counts.min() < 0 else merged

    @property
    def rows(self) -> int:
        return int(np.add.reduce(self.counts[0]))

    def negated(self) -> Confusion:
        return Confusion(self.labels, self.predictions, self.cells, -self.counts)

    def renamed(self, predictions: Sequence[str | None]) -> Confusion:
        """With each prediction under the name at its position, which several may share."""
        label, prediction = self.positions()
        names = Names.folded(prediction, predictions)
        cells = sum_by_key(label * len(names.values) + names.codes, self.counts)
        return Confusion(self.labels, names.values, *cells).tidied()

    def without(self, names: Collection[str]) -> Confusion:
        """Without the cells that have one of these names, as label or as prediction."""
        if not names:
            return self
        label, prediction = self.positions()
        gone = np.isin(self.labels, [*names])[label]
        gone |= np.isin(self.predictions, [*names])[prediction]
        kept = self.cells[~gone], self.counts[:, ~gone]
        return Confusion(self.labels, self.predictions, *kept).tidied()

    def to_plain(self) -> tuple[Any, ...]:
        """(labels, predictions, cells, counts), or () if empty."""
        return (self.labels, self.predictions, self.cells, self.counts) if len(self.cells) else ()

    @classmethod
    def from_plain(cls, plain: Sequence[Any]) -> Confusion:
        return cls(tuple(plain[0]), tuple(plain[1]), *plain[2:]) if plain else EMPTY

    def positions(self) -> tuple[Ints, Ints]:
        """Each cell's position in ``labels`` and in ``predictions``."""
        return np.divmod(self.cells, max(len(self.predictions), 1))

    def grouped_positions(self) -> tuple[Ints, Ints, Ints]:
        """In a stack: each cell's group, and its `positions` there."""
        rows, prediction = self.positions()
        return *np.divmod(rows, max(len(self.labels), 1)), prediction

    def in_group(self, group: int) -> Confusion:
        first = group * len(self.labels) * len(self.predictions)
        return Confusion(self.labels, self.predictions, self.cells + first, self.counts)

    def of_group(self, group: int) -> Confusion:
        size = len(self.labels) * len(self.predictions)
        own = slice(*self.cells.searchsorted((group * size, (group + 1) * size)))
        cells = self.cells[own] - group * size
        return Confusion(self.labels, self.predictions, cells, self.counts[:, own]).tidied()

    def rows_by_name(self) -> tuple[dict[str, float], dict[str, float]]:
        """The rows of each label, and of each prediction."""
        labels, predictions = (
            dict(zip(names, np.bincount(at, self.counts[0], len(names)).tolist(), strict=True))
            for names, at in zip((self.labels, self.predictions), self.positions(), strict=True)
        )
        return labels, predictions

    def _layout(self) -> tuple[object, ...]:
        return self.labels, self.predictions, self.cells.tobytes()

    def _cells_among(self, labels: tuple[str, ...], predictions: tuple[str, ...]) -> Ints:
        if (labels, predictions) == (self.labels, self.predictions):
            return self.cells
        group, label, prediction = self.grouped_positions()
        rows = group * len(labels) + _places_among(self.labels, labels).take(label)
        columns = _places_among(self.predictions, predictions).take(prediction)
        return np.asarray(rows * len(predictions) + columns)

    def tidied(self) -> Confusion:
        """The same counts with names sorted and unused ones gone, so equal counts look equal."""
        is_full = 0 < len(self.cells) == len(self.labels) * len(self.predictions)
        if is_full and _ascend(self.labels) and _ascend(self.predictions):
            return self
        _, label, prediction = self.grouped_positions()
        labels, predictions = _used(self.labels, label), _used(self.predictions, prediction)
        cells = self._cells_among(labels, predictions)
        if cells is self.cells:
            return self
        order = cells.argsort()
        return Confusion(labels, predictions, cells.take(order), self.counts.take(order, axis=1))


EMPTY = Confusion((), (), np.zeros(0, np.int64), np.zeros((3, 0)))


def _union(names: list[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(sorted(set().union(*dict.fromkeys(names))))


def _ascend(names: tuple[str, ...]) -> bool:
    return list(names) == sorted(names)


def _used(names: tuple[str, ...], positions: Ints) -> tuple[str, ...]:
    return tuple(sorted([names[each] for each in np.bincount(positions).nonzero()[0].tolist()]))


def _places_among(names: tuple[str, ...], among: tuple[str, ...]) -> Ints:
    return np.fromiter(map(_places(among).get, names, repeat(-1)), np.int64, len(names))


@lru_cache(maxsize=4)  # A merge asks for the same labels and predictions once for each part.
def _places(names: tuple[str, ...]) -> dict[str, int]:
    return {name: place for place, name in enumerate(names)}
