"""Rows as drift keeps them: a few narrow columns, with names as codes that never change."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.batch import Batch, Floats, Names
from streameval.classes import match_classes
from streameval.summary import Scoring

Array = NDArray[Any]

VERSION = "version"
# Each row of a multiclass model keeps two of its scores, so memory does not grow with the classes.
MAX_RANKED_CLASSES = 64
# Up to this many codes, comparing with each is quicker than one bincount.
FEW_CODES = 16
_MISSING: dict[str, Any] = {"weight": 1.0}
_LARGEST = 1e37  # leaves room to add and subtract in float32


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
class Rows:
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

    def take(self, rows: slice | Array) -> Rows:
        """The rows in a slice, or at some positions."""
        if isinstance(rows, slice):
            return Rows({name: column[rows] for name, column in self.columns.items()})
        return Rows({name: column.take(rows) for name, column in self.columns.items()})

    def where(self, mask: Array) -> Rows:
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def adding(self, **columns: Array) -> Rows:
        return Rows({**self.columns, **columns})

    def only(self, *names: str) -> Rows:
        return Rows({name: self[name] for name in names if name in self})

    def without(self, name: str) -> Rows:
        return Rows({key: column for key, column in self.columns.items() if key != name})

    def without_blanks(self) -> Rows:
        """Without columns in which no row has a value, which come of sharing a batch."""
        return self.only(*(name for name, each in self.columns.items() if _has_value(name, each)))

    @classmethod
    def concat(cls, parts: Sequence[Rows]) -> Rows:
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        types = {name: column.dtype for part in parts for name, column in part.columns.items()}
        return cls({name: _stack(parts, name, dtype) for name, dtype in types.items()})


def _has_value(name: str, column: Array) -> bool:
    if name in _MISSING:
        return bool((column != _MISSING[name]).any())
    return bool((~np.isnan(column) if column.dtype.kind == "f" else column >= 0).any())


def _stack(parts: Sequence[Rows], name: str, dtype: np.dtype[Any]) -> Array:
    missing = _MISSING.get(name, np.nan if dtype.kind == "f" else -1)
    return np.concatenate(
        [part[name] if name in part else np.full(len(part), missing, dtype) for part in parts]
    )


class Vocabulary:
    """Gives each name a code, in order of first use."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self.names = list(names)
        self.codes = {name: code for code, name in enumerate(names)}
        self._recoded: tuple[tuple[str, ...], Array] = ((), np.array([-1], np.int32))

    def __len__(self) -> int:
        return len(self.names)

    def code(self, name: str) -> int:
        if name not in self.codes:
            self.codes[name] = len(self.names)
            self.names.append(name)
        return self.codes[name]

    def encode(self, column: Names) -> Array:
        values, table = self._recoded
        if column.values != values:
            if not all(name in self.codes for name in column.values):
                column = column.compact()
            codes = [*map(self.code, column.values), -1]
            # One more than a code must fit too.
            table = np.array(codes, np.min_scalar_type(-2 - len(self)))
            self._recoded = column.values, table
        complete = column.codes.min(initial=0) >= 0
        return recode(table[:-1], column.codes) if complete else table.take(column.codes)

    def decode(self, codes: Array) -> Names:
        return Names(codes.astype(np.int32), tuple(self.names))


class Encoder:
    """Turns batches into rows, and holds the vocabularies that give their codes a meaning."""

    def __init__(self, scoring: Scoring) -> None:
        self.scoring = scoring
        self.vocabularies: dict[str, Vocabulary] = {}
        self.labels = self.vocabulary("label")
        self.classes = self.vocabulary("prediction")

    def vocabulary(self, column: str) -> Vocabulary:
        if column not in self.vocabularies:
            self.vocabularies[column] = Vocabulary()
        return self.vocabularies[column]

    def to_plain(self) -> dict[str, list[str]]:
        return {column: each.names for column, each in self.vocabularies.items()}

    def restore(self, plain: Mapping[str, Sequence[str]]) -> None:
        for column, names in plain.items():
            for name in names:
                self.vocabulary(column).code(name)

    def predictions(self, batch: Batch) -> Rows:
        """What a model said, without truth or slices."""
        predicted = batch.prediction
        assert predicted is not None
        columns = {"prediction": self.classes.encode(predicted)}
        if batch.cut is not None and batch.score is not None and self.scoring.threshold is None:
            undecided = batch.cut & (abs(batch.score - 0.5) > 0.5)
            columns |= {"undecided": undecided.astype(np.int8)} if undecided.any() else {}
        numbers = {"score": batch.score, "confidence": batch.confidence, "weight": batch.weight}
        if batch.score is None and batch.confidence is None and batch.scores is not None:
            numbers["confidence"] = _scores_at(batch.scores, _columns_of(predicted, batch))
        return Rows(columns | {k: _narrow(v) for k, v in numbers.items() if v is not None})

    def outcomes(self, batch: Batch, start: int, predictions: Rows | None = None) -> Rows:
        """Labelled rows from outcome number ``start``, whose predictions may be encoded already."""
        labels = batch.label
        assert labels is not None
        columns = {"label": self.labels.encode(labels)}
        slices = {VERSION: batch.version, **batch.slices}
        for field, values in slices.items():
            if values is not None:
                column = slice_column(field)
                columns[column] = self.vocabulary(column).encode(values)
        if batch.score is None and 1 < len(batch.score_classes) <= MAX_RANKED_CLASSES:
            columns |= self._own_and_rival(batch, labels, start)
        return (predictions or self.predictions(batch)).adding(**columns)

    def _own_and_rival(self, batch: Batch, labels: Names, start: int) -> dict[str, Array]:
        """The scores of the true class and of one other: a fair sample for one-vs-rest AUC."""
        assert batch.scores is not None
        count = len(batch.score_classes)
        own = _columns_of(labels, batch)
        step = (draws(start, batch.size) >> np.uint32(16)) * np.uint32(count - 1) >> np.uint32(16)
        rival = (own + 1 + step) % count
        codes = np.array([self.classes.code(name) for name in batch.score_classes], np.int32)
        return {
            "own_score": _narrow(_scores_at(batch.scores, own)),
            "rival_score": _narrow(_scores_at(batch.scores, rival)),
            "rival": codes.take(rival),
        }


def _columns_of(names: Names, batch: Batch) -> Array:
    matched = match_classes(names.values, batch.score_classes)
    columns = {name: column for column, name in enumerate(batch.score_classes)}
    return names.lookup([columns.get(matched[name], -1) for name in names.values], -1)


def _scores_at(scores: Floats, columns: Array) -> Floats:
    return np.where(columns >= 0, scores[np.arange(len(scores)), columns], np.nan)


def _narrow(numbers: Floats) -> Array:
    with np.errstate(over="ignore"):
        narrow = numbers.astype(np.float32)
    return np.clip(narrow, -_LARGEST, _LARGEST, out=narrow)
