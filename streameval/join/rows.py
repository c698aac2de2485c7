"""The join's own rows: fixed-width numbers only, so that they can be written and mapped as is."""

from __future__ import annotations

from typing import Any

import numpy as np

from streameval.batch import Array, Mask, Table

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
    "predicted_tags": np.int16(-1),
    "ranking": np.int16(-1),
    SLICE: np.int16(-1),
    "reuse": np.bool_(False),  # it has no time, and came after the wait of its id's last use
    # Labels.
    "label": np.int16(-1),
    "true_tags": np.int16(-1),
    "scope": np.int16(-1),  # the only model that the label serves
    "aim": np.float64(np.nan),  # stands in for a missing time when choosing among uses of an id
    "inline": np.bool_(False),  # it came inside a prediction record
    "source": np.int16(0),
    "file": np.uint16(0),  # a hash of its lineage, or else of its name
    "revised": np.bool_(False),  # it is an edit of an earlier line
    "copy": np.bool_(False),  # a duplicate from another source, kept since sources have ranks
    # The outcome log.
    "kind": np.uint8(0),
    "prediction_row": np.int64(-1),
    "label_row": np.int64(-1),
    "known_at": np.float64(np.nan),
}
# Columns that exist only in memory.
_WORKING: dict[str, np.generic] = {
    "row": np.int64(-1),  # in its log
    "entry": np.int64(-1),  # the latest entry about it in the outcome log
    "group": np.int64(-1),  # one number for each id at hand
    "arrival": np.int64(-1),  # the order of reading, among rows not yet stored
    "read_at": np.float64(np.nan),
    "closed": np.bool_(False),  # its wait is over
    # Of the prediction that an edit replaces. The time is -inf for none, and NaN if not given.
    "earlier_time": np.float64(np.nan),
    "earlier_version": np.int16(-1),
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


def is_record(labels: JoinRows) -> Mask:
    """The labels that count as matched or unmatched. The rest are accounted for elsewhere."""
    return np.asarray(~(labels["inline"] | labels["copy"]))


class JoinRows(Table):
    """A column that is absent reads as its default. Only "scores" and lists of codes are 2-D."""

    __slots__ = ()

    @classmethod
    def missing(cls, name: str, dtype: np.dtype[Any]) -> np.generic:
        return default(name)

    def column(self, name: str) -> Array:
        column = self.get(name)
        if column is None:
            value = default(name)
            return np.ndarray(self.size, value.dtype, value.tobytes(), strides=(0,))
        return column

    def worth_storing(self) -> dict[str, Array]:
        """The lasting columns that hold anything but their default."""
        return {
            name: column
            for name, column in self.columns.items()
            if name not in _WORKING
            and not (same(column[:1], default(name)).all() and same(column, default(name)).all())
        }

    def matrix(self, name: str, width: int = 0) -> Array:
        """A 2-D column, widened with its default, as for classes that came after these rows."""
        known = self.columns.get(name, np.empty((self.size, 0), default(name).dtype))
        missing = width - known.shape[1]
        return (
            np.pad(known, ((0, 0), (0, missing)), constant_values=default(name))
            if missing > 0
            else known
        )
