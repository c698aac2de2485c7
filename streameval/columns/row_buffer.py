"""Rows given one at a time, gathered into a batch.

Each row is checked as it comes, so a bad one raises at its caller and costs no other.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection
from enum import Enum
from math import isnan, nan
from struct import Struct
from typing import Any

import numpy as np

from streameval import columns
from streameval.batch import NUMBER_COLUMNS, Batch, Ints, Names
from streameval.utils.limits import MAX_NAME_LENGTH
from streameval.values.answers import OBJECT, Rules, answer_names, object_answer
from streameval.values.classes import ClassKinds, class_name

Pair = tuple[str | None, str | None]
# Sees each new pair, and gives the one to count. It may raise InputError.
Admit = Callable[[Pair], Pair]

# Pairs are forgotten past this many, so that a stream of junk names cannot fill memory.
_REMEMBERED_PAIRS = 1 << 16
_MOST_SCORES = 1 << 20


class RowBuffer:
    """A row is the number of its (label, prediction) pair, its score, and any rarer values."""

    def __init__(
        self,
        classes: tuple[str, ...] = (),
        rules: Rules = (),
        admit: Admit | None = None,
        seen: Callable[[], ClassKinds] = ClassKinds,
    ) -> None:
        """``seen`` gives the kinds of the classes in earlier batches."""
        self._classes, self._rules, self._seen = classes, rules, seen
        self._admit: Admit = admit or (lambda pair: pair)
        self.score_cells = 0  # of the rows that have a score for each class
        self.known: dict[Any, dict[Any, int]] = {}  # by raw label, then raw prediction
        self.pairs: list[Pair] = []
        self.cells: list[int] = []
        self.scores: list[float] = []
        self.extras: defaultdict[str, dict[int, Any]] = defaultdict(dict)  # by column, then row
        self._table: tuple[Names, Names] | None = None
        self._begin()

    def _begin(self) -> None:
        """Set up what a subclass keeps."""

    def __len__(self) -> int:
        return len(self.cells)

    def cell(self, y_true: object, y_pred: object) -> int:
        try:
            return self.known[y_true][y_pred]
        except (KeyError, TypeError):
            label, prediction = class_name(y_true), answer_names([y_pred], self._rules)[0]
        if prediction == OBJECT:
            prediction = object_answer(self.kinds(label), not isinstance(y_pred, dict))
        self.pairs.append(self._admit((label, prediction)))
        if _can_be_found(y_true) and _can_be_found(y_pred):
            self.known.setdefault(y_true, {})[y_pred] = len(self.pairs) - 1
        return len(self.pairs) - 1

    def kinds(self, label: str | None = None) -> ClassKinds:
        """Of all the rows so far, and of one more label."""
        kinds = self._seen().merged(ClassKinds.of([label] if label else [], []))
        if kinds.answers_in_words or not self.pairs:
            return kinds
        sides = ([*filter(None, side)] for side in zip(*self.pairs, strict=True))
        return kinds.merged(ClassKinds.of(*sides))

    def has_label(self, cell: int) -> bool:
        return self.pairs[cell][0] is not None

    def append(
        self,
        cell: int,
        score: object = None,
        weight: object = None,
        time: float | None = None,
        confidence: object = None,
        **more: Any,
    ) -> None:
        """``more`` holds an id, a model, a version, or slice values, already checked."""
        parsed = nan if score is None else columns.score(score, self._classes)
        if isinstance(parsed, tuple):
            self.score_cells += len(parsed[0])
            more["scores"], parsed = parsed, nan
        if weight is not None:
            more["weight"] = columns.weight(weight)
        if confidence is not None:
            more["confidence"] = columns.number(confidence, "confidence")
        if time is not None and not isnan(time):
            more["time"] = time
        for name, value in more.items():
            if value is not None:
                self.extras[name][len(self.cells)] = value
        self.cells.append(cell)
        self.scores.append(parsed)

    @property
    def is_large(self) -> bool:
        return self.score_cells >= _MOST_SCORES

    def _empty(self) -> RowBuffer:
        return type(self)(self._classes, self._rules, self._admit, self._seen)

    def successor(self) -> RowBuffer:
        """An empty buffer that knows the same pairs. This one stays as it is, for its readers."""
        fresh = self._empty()
        if len(self.pairs) < _REMEMBERED_PAIRS:
            fresh.known, fresh.pairs, fresh._table = self.known, self.pairs, self._table
        return fresh

    def batch(self, size: int | None = None) -> Batch:
        """The first ``size`` rows, or all."""
        rows = len(self.cells)
        if not rows:
            return Batch(0)
        narrow = 0 < len(self.pairs) <= 256
        cells = np.array(bytearray(self.cells), np.int64) if narrow else _array(self.cells, "q")
        score = _array(self.scores, "d")
        finite = np.isfinite(score)
        found: dict[str, Any] = {"slices": {}}
        if finite.any():
            found["score"] = score if finite.all() else np.where(finite, score, nan)
        for name, values in self.extras.items():
            _add_column(found, name, values, rows)
        return columns.settle_empty(Batch(rows, **self._class_columns(cells), **found))[:size]

    def _class_columns(self, cells: Ints) -> dict[str, Any]:
        if self._table is None or len(self._table[0].codes) < len(self.pairs):
            places = np.arange(len(self.pairs))
            labels, predictions = zip(*self.pairs, strict=True)
            self._table = Names.folded(places, labels), Names.folded(places, predictions)
        label, prediction = (Names(each.codes.take(cells), each.values) for each in self._table)
        return {"label": label, "prediction": prediction}


def _array(values: Collection[float], kind: str) -> np.ndarray:
    """struct packs numbers several times faster than NumPy converts them."""
    return np.frombuffer(Struct(f"{len(values)}{kind}").pack(*values), kind)


def _can_be_found(value: object) -> bool:
    """Whether a dict would find the value again: not NaN, and not an array or tensor."""
    if isinstance(value, str):
        return len(value) <= MAX_NAME_LENGTH  # A longer answer is not worth its memory.
    return value is None or (isinstance(value, int | float | np.generic | Enum) and value == value)


def _add_column(found: dict[str, Any], name: str, values: dict[int, Any], rows: int) -> None:
    if name == "scores":
        found |= columns.vector_columns(rows, list(values), list(values.values()))
    elif name in NUMBER_COLUMNS or name == "read_at":
        found[name] = np.full(rows, NUMBER_COLUMNS.get(name, nan))
        places = slice(None) if len(values) == rows else _array(values, "q")
        found[name][places] = _array(values.values(), "d")
    elif name == "id":
        import pyarrow as pa  # Slow to import, and only joins need it.

        found[name] = pa.array([values.get(row) for row in range(rows)], pa.string())
    elif name == "slices":
        for field in dict.fromkeys(field for row in values.values() for field in row):
            column = [values.get(row, {}).get(field) for row in range(rows)]
            found[name][field] = columns.names(column)
    else:
        found[name] = columns.names([values.get(row) for row in range(rows)])
