"""The join's own rows: fixed-width numbers only, so that they can be written and mapped as is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streameval.batch import Ints, Mask
from streameval.join.arrays import Array, as_range

# What ``at`` means: the record's own time, when it was read, or when it was found as backlog.
TIMED, READ, BACKLOG = range(3)
SLICE = "slice:"

# The value, and so the type, of each column in rows that lack it.
_DEFAULTS: dict[str, np.generic] = {
    "id": np.uint64(0),  # the id's hash
    "at": np.float64(np.nan),
    "timing": np.uint8(TIMED),
    "weight": np.float64(1),
    # Predictions.
    "serial": np.int64(-1),
    "model": np.int16(0),
    "version": np.int16(-1),
    "prediction": np.int16(-1),
    "score": np.float64(np.nan),
    "confidence": np.float64(np.nan),
    "scores": np.float64(np.nan),
    SLICE: np.int16(-1),
    "reuse": np.bool_(False),  # it has no time, and came after the wait of its id's last use
    # Labels.
    "label": np.int16(-1),
    "scope": np.int16(-1),  # the only model that the label serves
    "aim": np.float64(np.nan),  # stands in for a missing time when choosing among uses of an id
    "inline": np.bool_(False),  # it came inside a prediction record
    "source": np.int16(0),
    "place": np.uint32(0),  # a hash of its file and line
    "revised": np.bool_(False),  # it is an edit of an earlier line
    "copy": np.bool_(False),  # a duplicate from another source, kept since sources have ranks
    # The journal.
    "kind": np.uint8(0),
    "prediction_row": np.int64(-1),
    "label_row": np.int64(-1),
    "known_at": np.float64(np.nan),
}
# Columns that exist only in memory.
_WORKING: dict[str, np.generic] = {
    "row": np.int64(-1),  # in its log
    "entry": np.int64(-1),  # the latest journal row about it
    "group": np.int64(-1),  # one number for each id at hand
    "arrival": np.int64(-1),  # the order of reading, among rows not yet stored
    "read_at": np.float64(np.nan),
    "closed": np.bool_(False),  # its wait is over
    "rank": np.int64(0),  # of a label's source
}


def default(name: str) -> np.generic:
    if name in _WORKING:
        return _WORKING[name]
    return _DEFAULTS[SLICE if name.startswith(SLICE) else name]


def same(left: Array, right: Array | np.generic) -> Mask:
    """Which rows are equal, where NaN equals NaN."""
    equal: Mask = left == right
    if left.dtype.kind == "f":
        equal |= np.isnan(left) & np.isnan(right)
    return equal if equal.ndim == 1 else np.asarray(equal.all(axis=1))


def is_record(labels: Table) -> Mask:
    """The labels that count as matched or unmatched. The rest are accounted for elsewhere."""
    return np.asarray(~(labels["inline"] | labels["copy"]))


@dataclass(frozen=True, slots=True)
class Table:
    """Equally long columns. One that is absent reads as its default. Only "scores" is 2-D."""

    size: int
    columns: dict[str, Array]

    def __getitem__(self, name: str) -> Array:
        column = self.columns.get(name)
        if column is None:
            value = default(name)
            return np.ndarray(self.size, value.dtype, value.tobytes(), strides=(0,))
        return column

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def adding(self, **columns: Array) -> Table:
        return Table(self.size, self.columns | columns)

    def without(self, name: str) -> Table:
        return Table(self.size, {n: column for n, column in self.columns.items() if n != name})

    def take(self, rows: Ints) -> Table:
        if len(rows) == self.size and as_range(rows) == slice(0, self.size):
            return self
        columns = {name: column.take(rows, axis=0) for name, column in self.columns.items()}
        return Table(len(rows), columns)

    def keep(self, mask: Mask) -> Table:
        return self if mask.all() else self.take(np.flatnonzero(mask))

    def worth_storing(self) -> dict[str, Array]:
        """The lasting columns that hold anything but their default."""
        return {
            name: column
            for name, column in self.columns.items()
            if name not in _WORKING
            and not (same(column[:1], default(name)).all() and same(column, default(name)).all())
        }

    @classmethod
    def concat(cls, tables: Sequence[Table]) -> Table:
        tables = [table for table in tables if table.size]
        if len(tables) <= 1:
            return tables[0] if tables else cls(0, {})
        names = dict.fromkeys(name for table in tables for name in table.columns)
        columns = {n: np.concatenate([t[n] for t in tables]) for n in names if n != "scores"}
        if "scores" in names:
            width = max(table["scores"].shape[1] for table in tables if "scores" in table)
            columns["scores"] = np.concatenate([table.scores(width) for table in tables])
        return cls(sum(table.size for table in tables), columns)

    def scores(self, width: int) -> Array:
        """The score matrix, with NaN for the classes that appeared after these rows."""
        known = self.columns.get("scores", np.empty((self.size, 0)))
        missing = width - known.shape[1]
        return np.pad(known, ((0, 0), (0, missing)), constant_values=np.nan) if missing else known
