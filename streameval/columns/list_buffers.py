"""Row buffers for values that list classes. Each row takes a cell of its own."""

from __future__ import annotations

from collections.abc import Collection
from itertools import compress
from typing import Any

from streameval.batch import Batch, Ints
from streameval.columns.lists import Codes, ListEncoder, marks
from streameval.columns.row_buffer import RowBuffer
from streameval.values.lists import offered_tags, ranking_of, tags_of


class TagBuffer(RowBuffer):
    """For rows whose label and prediction are sets of tags."""

    def _begin(self) -> None:
        self._labels = ListEncoder(lambda tag: self._admit((tag, None)))
        self._predictions = ListEncoder(lambda tag: self._admit((None, tag)))
        self._true: list[Collection[str] | None] = []
        self._predicted: list[Collection[str] | None] = []

    def cell(self, y_true: object, y_pred: object) -> int:
        true, predicted = self._tags(y_true, self._labels), self._tags(y_pred, self._predictions)
        if not (cell := len(self._true)):
            self._predictions.encode(offered_tags(y_pred, self._classes))
        self._true.append(true)
        self._predicted.append(predicted)
        return cell

    def _tags(self, value: Any, encoder: ListEncoder) -> Collection[str] | None:
        """The usual forms take a short cut, if all their tags have been seen."""
        try:
            if type(value) is list:
                if encoder.known.issuperset(tags := {*value}):
                    return tags
            elif type(value) is dict and not (flags := bytes(value.values())).strip(b"\0\1"):
                if encoder.known.issuperset(chosen := (*compress(value, flags),)):
                    return chosen
        except (TypeError, ValueError):
            pass
        return encoder.checked(tags_of(value, self._classes))

    def has_label(self, cell: int) -> bool:
        return self._true[cell] is not None

    def batch(self, size: int | None = None) -> Batch:
        """A lone score belongs to no tag."""
        return super().batch(size).replace(score=None, confidence=None)

    def _class_columns(self, cells: Ints) -> dict[str, Any]:
        true, labelled = self._labels.named_column(self._true)
        predicted, logged = self._predictions.named_column(self._predicted)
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
        self._rankings: dict[int, Codes] = {}  # by cell

    def cell(self, y_true: object, y_pred: object) -> int:
        if (ranked := ranking_of(y_pred)) is None:
            return super().cell(y_true, y_pred)
        codes = self._encoder.encode(ranked)
        self.pairs.append(self.pairs[super().cell(y_true, ranked[0] if ranked else None)])
        self._rankings[len(self.pairs) - 1] = codes
        return len(self.pairs) - 1

    def _class_columns(self, cells: Ints) -> dict[str, Any]:
        columns = super()._class_columns(cells)
        if self._rankings:
            rows = list(map(self._rankings.get, cells.tolist()))
            columns["ranking"] = self._encoder.column(rows)[0]
        return columns

    def successor(self) -> RowBuffer:
        return self._empty() if self._rankings else super().successor()
