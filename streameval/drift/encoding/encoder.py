"""Turns batches into coded rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from streameval.batch import Array, Batch, Floats, NameDictionary, Names
from streameval.drift.encoding import tag_bits
from streameval.drift.encoding.coded_rows import CodedRows, draws, mistake_column, slice_column
from streameval.status.slices import VERSION
from streameval.summary import Scoring
from streameval.summary.logits import ROUNDING
from streameval.summary.scoring import columns_of
from streameval.summary.tags import FOUND
from streameval.tasks import task_of

# Each row of a multiclass model keeps two of its scores, so memory does not grow with the classes.
MAX_RANKED_CLASSES = 64
_LARGEST = 1e37  # leaves room to add and subtract in float32


class Encoder:
    """Turns batches into rows, and holds the vocabularies that give their codes a meaning."""

    def __init__(self, scoring: Scoring) -> None:
        self.scoring, self.task = scoring, task_of(scoring)
        self.vocabularies: dict[str, NameDictionary] = {}
        self.labels = self.vocabulary("label")
        self.classes = self.vocabulary("prediction")

    @property
    def tags(self) -> NameDictionary:
        return self.vocabulary("tag") if self.scoring.multilabel else NameDictionary()

    @property
    def predicted_tags(self) -> NameDictionary:
        """Apart from `tags`, whose codes must not depend on how far predictions are read ahead."""
        return self.vocabulary("predicted tag") if self.scoring.multilabel else NameDictionary()

    def vocabulary(self, column: str) -> NameDictionary:
        if column not in self.vocabularies:
            self.vocabularies[column] = NameDictionary()
        return self.vocabularies[column]

    def to_plain(self) -> dict[str, list[str]]:
        return {column: each.names for column, each in self.vocabularies.items()}

    def restore(self, plain: Mapping[str, Sequence[str]]) -> None:
        for column, names in plain.items():
            for name in names:
                self.vocabulary(column).code(name)

    def predictions(self, batch: Batch) -> CodedRows:
        """What a model said, without truth or slices."""
        predicted = batch.prediction
        assert predicted is not None
        columns = {"prediction": self.classes.encode(predicted)}
        if batch.cut is not None and batch.score is not None and self.scoring.threshold is None:
            undecided = batch.cut & (abs(batch.score - 0.5) > 0.5 + ROUNDING)
            columns |= {"undecided": undecided.astype(np.int8)} if undecided.any() else {}
        numbers = {"score": batch.score, "confidence": batch.confidence, "weight": batch.weight}
        if (
            batch.score is None
            and batch.confidence is None
            and batch.scores is not None
            and not self.scoring.multilabel
        ):
            numbers["confidence"] = _scores_at(
                batch.scores, columns_of(predicted, batch.score_classes)
            )
        return CodedRows(columns | {k: _narrow(v) for k, v in numbers.items() if v is not None})

    def watched(self, batch: Batch, predictions: CodedRows) -> CodedRows:
        """The encoded ``predictions`` with the columns that only their detector needs."""
        columns = {}
        if self.scoring.multilabel:
            columns = tag_bits.encode_predicted(batch, self.predicted_tags)
        if batch.version is not None:
            columns[VERSION] = self.vocabulary(VERSION).encode(batch.version)
        return predictions.replace(**columns)

    def outcomes(self, batch: Batch, start: int, predictions: CodedRows | None = None) -> CodedRows:
        """Labelled rows from outcome number ``start``, whose predictions may be encoded already."""
        labels = batch.label
        assert labels is not None
        columns = {"label": self.labels.encode(labels)}
        slices = {VERSION: batch.version, **batch.slices}
        for field, values in slices.items():
            if values is not None:
                column = slice_column(field)
                columns[column] = self.vocabulary(column).encode(values)
        columns |= {mistake_column(k): v for k, v in self.task.mistakes(batch).items()}
        if FOUND in batch:
            columns |= tag_bits.encode(batch, self.tags)
        elif batch.score is None and 1 < len(batch.score_classes) <= MAX_RANKED_CLASSES:
            columns |= self._own_and_rival(batch, labels, start)
        return (predictions or self.predictions(batch)).replace(**columns)

    def _own_and_rival(self, batch: Batch, labels: Names, start: int) -> dict[str, Array]:
        """The scores of the true class and of one other: a fair sample for one-vs-rest AUC."""
        assert batch.scores is not None
        count = len(batch.score_classes)
        own = columns_of(labels, batch.score_classes)
        step = (draws(start, batch.size) >> np.uint32(16)) * np.uint32(count - 1) >> np.uint32(16)
        rival = (own + 1 + step) % count
        codes = np.array([self.classes.code(name) for name in batch.score_classes], np.int32)
        return {
            "own_score": _narrow(_scores_at(batch.scores, own)),
            "rival_score": _narrow(_scores_at(batch.scores, rival)),
            "rival": codes.take(rival),
        }


def _scores_at(scores: Floats, columns: Array) -> Floats:
    return np.where(columns >= 0, scores[np.arange(len(scores)), columns], np.nan)


def _narrow(numbers: Floats) -> Array:
    with np.errstate(over="ignore"):
        narrow = numbers.astype(np.float32)
    return np.clip(narrow, -_LARGEST, _LARGEST, out=narrow)
