"""Row buffers for values that list classes. Each row takes a cell of its own."""

from __future__ import annotations

from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np

from streameval.batch import Batch, BitLists, Ints, Mask, NameLists
from streameval.columns.lists import Listed, ListEncoder, marks
from streameval.columns.row_buffer import RowBuffer
from streameval.values.lists import offered_tags, ranking_of, tags_of


class _TagRows:
    """A row is None, known names, or a flag for each key of the objects that have been given."""

    def __init__(self, classes: tuple[str, ...], admit: Callable[[str], object]) -> None:
        self.encoder, self._classes = ListEncoder(admit), classes
        self.rows: list[Any] = []
        self._keys: list[Any] | None = None

    def checked(self, value: Any) -> Any:
        """The usual forms take a short cut, once their tags have been seen."""
        try:
            if type(value) is list:
                if self.encoder.known.issuperset(tags := {*value}):
                    return tags
            elif type(value) is dict and [*value] == self._keys:
                flags = bytearray(value.values())
                if not flags.strip(b"\0\1"):
                    return flags
        except (TypeError, ValueError):
            pass
        names = self.encoder.encode(tags_of(value, self._classes))
        first_object = self._keys is None and type(value) is dict
        if first_object and list(self.encoder.encode(value) or ()) == [*value]:
            self._keys = [*value]
            return self.checked(value)
        return names

    def column(self) -> tuple[NameLists, Mask]:
        rows, keys = self.rows, self._keys
        if keys is not None:
            if set(map(type, rows)) == {bytearray}:
                mask = np.frombuffer(b"".join(rows), bool).reshape(len(rows), len(keys))
                return BitLists.of_mask(mask, tuple(keys)), np.ones(len(rows), bool)
            rows = [[*compress(keys, row)] if type(row) is bytearray else row for row in rows]
        return self.encoder.column(rows)


class TagBuffer(RowBuffer):
    """For rows whose label and prediction are sets of tags."""

    def _begin(self) -> None:
        self._true = _TagRows(self._classes, lambda tag: self._admit((tag, None)))
        self._predicted = _TagRows(self._classes, lambda tag: self._admit((None, tag)))

    def cell(self, y_true: object, y_pred: object) -> int:
        true, predicted = self._true.checked(y_true), self._predicted.checked(y_pred)
        if not (cell := len(self._true.rows)):
            self._predicted.encoder.encode(offered_tags(y_pred, self._classes))
        self._true.rows.append(true)
        self._predicted.rows.append(predicted)
        return cell

    def has_label(self, cell: int) -> bool:
        return self._true.rows[cell] is not None

    def batch(self, size: int | None = None) -> Batch:
        """A lone score belongs to no tag."""
        return super().batch(size).replace(score=None, confidence=None)

    def _class_columns(self, cells: Ints) -> dict[str, Any]:
        (true, labelled), (predicted, logged) = self._true.column(), self._predicted.column()
        return {
            "label": marks(true, labelled)[cells],
            "prediction": marks(predicted, logged)[cells],
            "true_tags": true[cells],
            "predicted_tags": predicted[cells] if logged.any() else None,
        }


class RankingBuffer(RowBuffer):
    """For rows whose prediction may be a ranked list."""

    def _begin(self) -> None:
        self._encoder = ListEncoder()
        self._rankings: dict[int, Listed] = {}  # by cell

    def cell(self, y_true: object, y_pred: object) -> int:
        if (ranked := ranking_of(y_pred)) is None:
            return super().cell(y_true, y_pred)
        names = self._encoder.encode(ranked)
        self.pairs.append(self.pairs[super().cell(y_true, ranked[0] if ranked else None)])
        self._rankings[len(self.pairs) - 1] = names
        return len(self.pairs) - 1

    def _class_columns(self, cells: Ints) -> dict[str, Any]:
        columns = super()._class_columns(cells)
        if self._rankings:
            rows = list(map(self._rankings.get, cells.tolist()))
            columns["ranking"] = self._encoder.column(rows)[0]
        return columns

    def successor(self) -> RowBuffer:
        return self._empty() if self._rankings else super().successor()
