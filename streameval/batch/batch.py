"""The table in which predictions, labels and outcomes travel.

The columns below are the ones that most code reads. Any other passes through unchanged.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Generic, Self, TypeVar

import numpy as np

from streameval.batch.arrays import Floats, Ints, Mask, Rows
from streameval.batch.lists import NameLists
from streameval.batch.names import Names
from streameval.batch.table import Matrix, Sparse, Table

T = TypeVar("T")

NAME_COLUMNS = ("label", "prediction", "model", "version")
# Each column of `NameLists` that is read from records, with the column that it is the detail of.
LIST_COLUMNS = {"true_tags": "label", "predicted_tags": "prediction", "ranking": "prediction"}
# Each numeric column, with what a row holds when it has no value.
NUMBER_COLUMNS: dict[str, Any] = {
    "score": np.nan,
    "confidence": np.nan,
    "cut": False,
    "weight": 1.0,
    "time": np.nan,
    "known_at": np.nan,
    "serial": -1,
    "line": -1,
}

JOIN_ID = "join_id"  # a column of the hashes by which the join knows ids

_EVERY_ROW = slice(None)
# Stored checksums of baselines depend on this order.
_ORDER = ("size", *NAME_COLUMNS, *NUMBER_COLUMNS, "scores", "score_classes", "slices")


class Column(Generic[T]):
    """A typed attribute for a column. It is None when no row has a value."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, table: Table, owner: type) -> T | None:
        return table.columns.get(self._name)


class Batch(Table):
    __slots__ = ()

    label = Column[Names]()
    prediction = Column[Names]()
    # Scores are finite, or NaN where a row has none.
    score = Column[Floats]()  # of the positive class
    confidence = Column[Floats]()  # of the predicted class
    cut = Column[Mask]()  # rows whose prediction came from a threshold on ``score``
    weight = Column[Floats]()  # finite and not negative
    # Epoch seconds, or NaN. An outcome keeps its prediction's time.
    time = Column[Floats]()
    known_at = Column[Floats]()  # places a row in time windows; NaN for untimed backlog
    predicted_at = Column[Floats]()  # of a joined outcome: its prediction's ``known_at``
    model = Column[Names]()
    version = Column[Names]()
    serial = Column[Ints]()  # numbers predictions as they are read, so it names an outcome
    line = Column[Ints]()  # in the file it came from, counting from 1
    file = Column[Names]()  # only if the rows are from several
    # For sampled rows: serial, id, file, line, how many rows each stands_for, and their other
    # fields as numbers and texts.
    sample = Column[Sparse]()

    def __init__(
        self, size: int, label: Names | None = None, prediction: Names | None = None, **columns: Any
    ) -> None:
        self.size, self.columns = size, {}
        self.columns = self.replace(label=label, prediction=prediction, **columns).columns

    @property
    def id(self) -> Any:
        """An Arrow array of text, with nulls."""
        return self.columns.get("id")

    @property
    def slices(self) -> Mapping[str, Names]:
        slices: Mapping[str, Names] = self.columns.get("slices", {})
        return slices

    @property
    def scores(self) -> Floats | None:
        """One column for each of `score_classes`."""
        matrix: Matrix | None = self.columns.get("scores")
        return None if matrix is None else matrix.values

    @property
    def score_classes(self) -> tuple[str, ...]:
        matrix: Matrix | None = self.columns.get("scores")
        return () if matrix is None else matrix.names

    def lists(self, name: str) -> NameLists:
        """A column of lists, which are empty if the batch lacks it."""
        column: NameLists | None = self.columns.get(name)
        return NameLists.empty(self.size) if column is None else column

    def classes(self, role: str) -> tuple[str, ...]:
        """The names that labels or predictions may have, those in lists included."""
        names: tuple[str, ...] = self.columns[role].values if role in self.columns else ()
        for name, own in LIST_COLUMNS.items():
            if own == role and name in self.columns:
                names += self.columns[name].values
        return names

    @classmethod
    def missing(cls, name: str, dtype: np.dtype[Any]) -> Any:
        return NUMBER_COLUMNS.get(name, super().missing(name, dtype))

    def replace(self, **columns: Any) -> Self:
        """``scores`` is a plain array, whose classes stay unless ``score_classes`` is given."""
        if "scores" in columns or "score_classes" in columns:
            classes = columns.pop("score_classes", self.score_classes)
            scores = columns.get("scores", self.scores)
            columns["scores"] = None if scores is None else Matrix(scores, classes)
        return super().replace(**columns)

    def has(self, column: str) -> Mask:
        """Which rows have a value in a column of names or floats."""
        values = self.columns.get(column)
        if values is None:
            return np.zeros(self.size, bool)
        if isinstance(values, Names):
            return values.codes >= 0
        if isinstance(values, Matrix):
            # The first column mostly settles it, which spares a pass over every class.
            present = ~np.isnan(values.values[:, :1]).all(axis=1)
            return np.asarray(present if present.all() else ~np.isnan(values.values).all(axis=1))
        return np.asarray(~np.isnan(values))

    def rows_with(self, column: str) -> Rows | None:
        """`has`, as a slice if that is every row, and None if it is none."""
        values = self.columns.get(column)
        if values is None or not self.size:
            return None
        if isinstance(values, Names) and values.is_complete:
            return _EVERY_ROW
        count = np.count_nonzero(present := self.has(column))
        return _EVERY_ROW if count == self.size else present if count else None

    def having(self, *columns: str) -> Self:
        """The rows that have a value in each of these columns."""
        batch = self
        for column in columns:
            if (rows := batch.rows_with(column)) is not _EVERY_ROW:
                batch = batch[slice(0) if rows is None else rows]
        return batch

    def place(self, row: int, file: str) -> tuple[str, int | None]:
        """A row's file and line. ``file`` serves unless the rows are from several."""
        own = file if self.file is None else self.file.values[self.file.codes[row]]
        return own, None if self.line is None else int(self.line[row])

    def to_plain(self) -> dict[str, Any]:
        """The stored form, for `codec`. Ids and the sample are left out."""
        columns = {"size": self.size, "score_classes": self.score_classes, "slices": {}}
        columns |= self.replace(id=None, sample=None).columns
        return {name: _plain(columns[name]) for name in (*_ORDER, *columns) if name in columns}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Batch:
        columns = {name: _restored(column) for name, column in plain.items()}
        columns["score_classes"] = tuple(plain["score_classes"])
        return cls(**columns)


def _plain(column: Any) -> Any:
    if isinstance(column, Names):
        return {"codes": column.codes, "values": column.values}
    if isinstance(column, NameLists):
        return _plain(column.names) | {"starts": column.starts}
    if isinstance(column, Mapping):
        return {name: _plain(each) for name, each in column.items()}
    return column.values if isinstance(column, Matrix) else column


def _restored(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    if isinstance(plain.get("values"), list | tuple):
        names = Names(plain["codes"], tuple(plain["values"]))
        return NameLists(plain["starts"], names) if "starts" in plain else names
    return {name: _restored(each) for name, each in plain.items()}
