"""Confusion counts by class, once spellings are matched."""

from __future__ import annotations

from functools import lru_cache
from math import fsum, nan

import numpy as np

from streameval.batch import Array, Floats, Ints
from streameval.summary import ClassMap, Confusion, Summary
from streameval.summary.sums import sum_by_key
from streameval.values.answers import INVALID
from streameval.values.classes import natural_order


class Counts:
    """Confusion cells by class, and each class's weight as truth, as prediction and as both."""

    def __init__(self, classes: list[str], label: Ints, prediction: Ints, cells: Floats) -> None:
        self.classes = classes
        self.label, self.prediction = label, prediction
        self.rows, self.weights, self.squares = cells
        self.tp, self.support, self.predicted = self.by_class(self.weights)
        self.right, self.total = fsum(self.tp.tolist()), fsum(self.support.tolist())
        self.invalid_place = classes.index(INVALID) if INVALID in classes else None

    def averaged(self) -> Floats:
        """1 for each class that is in a macro average, and 0 for invalid answers."""
        return np.array([name != INVALID for name in self.classes], float)

    @property
    def invalid_rate(self) -> float:
        invalid = 0.0 if self.invalid_place is None else float(self.predicted[self.invalid_place])
        return invalid / self.total if self.total > 0 else nan

    @classmethod
    def of(cls, summary: Summary, class_map: ClassMap) -> Counts:
        confusion = summary.confusion.without(class_map.nulls)
        classes, label, prediction = class_places(confusion, class_map)
        at = confusion.positions()
        return cls(classes, label.take(at[0]), prediction.take(at[1]), confusion.counts)

    def by_class(self, per_cell: Floats) -> tuple[Floats, Floats, Floats]:
        """Sums over each class's diagonal cell, its row of the matrix, and its column."""
        size = len(self.classes)
        if not len(per_cell):  # Of nothing, bincount gives whole numbers.
            return np.zeros(size), np.zeros(size), np.zeros(size)
        right: Array = np.bincount(self.label, per_cell * (self.label == self.prediction), size)
        row: Array = np.bincount(self.label, per_cell, size)
        column: Array = np.bincount(self.prediction, per_cell, size)
        return right[:size], row[:size], column[:size]

    def pooled_matrix(self, groups: list[int], size: int) -> Floats:
        """The dense matrix of ``size`` groups of classes, given each class's group."""
        group = np.array(groups, np.int64)
        cells = np.zeros((size, size))
        np.add.at(cells, (group[self.label], group[self.prediction]), self.weights)
        return cells

    def matrix(self) -> tuple[Ints, Ints, Floats]:
        """Each cell's label and prediction, as places in ``classes``, and its weight, in order."""
        size = max(len(self.classes), 1)
        cells, weights = sum_by_key(self.label * size + self.prediction, self.weights[None])
        return cells // size, cells % size, weights[0]


def class_places(confusion: Confusion, class_map: ClassMap) -> tuple[list[str], Ints, Ints]:
    labels, predictions = confusion.labels, confusion.predictions
    return in_order(
        tuple(map(class_map.labels.get, labels, labels)),
        tuple(map(class_map.predictions.get, predictions, predictions)),
    )


@lru_cache(maxsize=16)  # Windows, periods and slices mostly have the same names.
def in_order(*sides: tuple[str, ...]) -> tuple[list[str], Ints, Ints]:
    """The classes among labels and predictions, and the place of each of those among them."""
    classes = sorted(set().union(*sides), key=natural_order)
    places = {name: place for place, name in enumerate(classes)}
    label, prediction = (np.array([places[name] for name in side], np.int64) for side in sides)
    return classes, label, prediction
