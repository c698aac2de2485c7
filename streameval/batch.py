"""Rows as columns: the one shape in which predictions, labels and outcomes travel."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.status import Rejection

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
# Rows picked by a slice, a mask or positions.
Rows = slice | NDArray[Any]


@dataclass(frozen=True, slots=True)
class Names:
    """A column of names: ``values[codes[row]]``, with code -1 where a row has none.

    Values are distinct and already folded by `class_name`. Some may go unused.
    """

    codes: NDArray[np.int32]
    values: tuple[str, ...]

    @classmethod
    def folded(cls, codes: NDArray[Any], names: Sequence[str | None]) -> Names:
        """Build a column from names that may repeat or be None."""
        positions: dict[str, int] = {}
        recode = [-1 if n is None else positions.setdefault(n, len(positions)) for n in names]
        if len(positions) == len(names):
            return cls(codes.astype(np.int32, copy=False), tuple(positions))
        return cls(np.array([*recode, -1], np.int32).take(codes), tuple(positions))

    @classmethod
    def constant(cls, name: str | None, size: int) -> Names:
        if name is None:
            return cls(np.full(size, -1, np.int32), ())
        return cls(np.zeros(size, np.int32), (name,))

    @classmethod
    def filled(cls, column: Names | None, name: str, size: int) -> Names:
        """The column with ``name`` in every row that has none."""
        if column is None:
            return cls.constant(name, size)
        if column.codes.min(initial=0) >= 0:
            return column
        codes = np.where(column.codes < 0, len(column.values), column.codes)
        return cls.folded(codes, [*column.values, name])

    @classmethod
    def concat(cls, columns: Sequence[Names]) -> Names:
        values = columns[0].values
        if all(column.values == values for column in columns):
            return cls(np.concatenate([column.codes for column in columns]), values)
        values = tuple(dict.fromkeys(name for column in columns for name in column.values))
        positions = {name: code for code, name in enumerate(values)}
        codes = [column.lookup([positions[n] for n in column.values], -1) for column in columns]
        return cls(np.concatenate(codes, dtype=np.int32), values)

    def __getitem__(self, rows: Rows) -> Names:
        return Names(self.codes[rows], self.values)

    def lookup(self, per_value: Sequence[Any], missing: Any) -> NDArray[Any]:
        """Spread one entry per value over the rows."""
        return np.array([*per_value, missing]).take(self.codes)

    def compact(self) -> Names:
        """The same column without unused values."""
        used = np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:].tolist()
        if all(used):
            return self
        names = [name if count else None for name, count in zip(self.values, used, strict=True)]
        return Names.folded(self.codes, names)

    def groups(self) -> Iterator[tuple[str | None, Rows]]:
        """Each name in use, with its rows in their order."""
        for code, rows in group_rows(self.codes):
            yield (self.values[code] if code >= 0 else None), rows

    def to_list(self) -> list[str | None]:
        names = (*self.values, None)
        return [names[code] for code in self.codes.tolist()]


def group_rows(keys: NDArray[Any]) -> Iterator[tuple[int, Rows]]:
    """Each distinct whole number in ``keys``, ascending, with its rows in their order."""
    if not len(keys):
        return
    low, high = int(keys.min()), int(keys.max())
    if low == high:
        yield low, slice(None)
        return
    # NumPy sorts 16-bit keys by radix, which is several times quicker.
    order = np.argsort((keys - low).astype(np.uint16) if high - low < 2**16 else keys, stable=True)
    ordered = keys[order]
    starts = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist()]
    for start, end in zip(starts, [*starts[1:], len(keys)], strict=True):
        yield int(ordered[start]), order[start:end]


def order_of(keys: Ints) -> Ints:
    """A stable argsort, by a plain sort of each key above its position, which is much quicker.

    Keys must leave room for the position in 63 bits.

    >>> order_of(np.array([7, 2, 7, 0]))
    array([3, 1, 0, 2])
    """
    bits = len(keys).bit_length()
    packed: Ints = keys << bits
    packed |= np.arange(len(keys))
    packed.sort()
    packed &= (1 << bits) - 1
    return packed


NAME_COLUMNS = ("label", "prediction", "model", "version")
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


@dataclass(frozen=True, slots=True)
class Batch:
    """Equally long columns. A column is None when no row has it. Arrays are never changed."""

    size: int
    label: Names | None = None
    prediction: Names | None = None
    # Scores are finite, or NaN where a row has none.
    score: Floats | None = None  # of the positive class
    confidence: Floats | None = None  # of the predicted class
    scores: Floats | None = None  # one column for each of score_classes
    score_classes: tuple[str, ...] = ()
    cut: Mask | None = None  # rows whose prediction came from a threshold on ``score``
    weight: Floats | None = None  # finite and not negative
    # Epoch seconds, or NaN. An outcome keeps its prediction's time.
    time: Floats | None = None
    known_at: Floats | None = None  # places a row in time windows; NaN for untimed backlog
    model: Names | None = None
    version: Names | None = None
    slices: Mapping[str, Names] = field(default_factory=dict)
    id: Any = None  # a pyarrow string array, with nulls
    serial: Ints | None = None  # numbers predictions as they are read, so it names an outcome
    line: Ints | None = None  # in the file it came from, counting from 1

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, rows: Rows) -> Batch:
        if isinstance(rows, slice):
            size = len(range(*rows.indices(self.size)))
            if size == self.size:
                return self
        else:
            rows = np.flatnonzero(rows) if rows.dtype == bool else rows
            size = len(rows)
        columns: dict[str, Any] = {
            name: column[rows]
            for name in (*NAME_COLUMNS, *NUMBER_COLUMNS, "scores")
            if (column := getattr(self, name)) is not None
        }
        if self.id is not None:
            columns["id"] = self.id[rows] if isinstance(rows, slice) else self.id.take(rows)
        slices = {name: column[rows] for name, column in self.slices.items()}
        return Batch(size, score_classes=self.score_classes, slices=slices, **columns)

    def keep(self, mask: Mask) -> Batch:
        """The rows in ``mask``, without a copy when that is all of them."""
        return self if mask.all() else self[mask]

    def replace(self, **columns: Any) -> Batch:
        return replace(self, **columns)

    def has(self, column: str) -> Mask:
        """Which rows have a value in a column of names or floats."""
        values = getattr(self, column)
        if values is None:
            return np.zeros(self.size, bool)
        if isinstance(values, Names):
            return values.codes >= 0
        present: Mask = ~np.isnan(values)
        return present if present.ndim == 1 else np.asarray(present.any(axis=1))

    @classmethod
    def concat(cls, batches: Sequence[Batch]) -> Batch:
        """Stack batches. A column that only some have is missing in the rows of the others."""
        batches = [batch for batch in batches if batch.size]
        if len(batches) <= 1:
            return batches[0] if batches else cls(0)
        sizes = [batch.size for batch in batches]
        columns: dict[str, Any] = {}
        for name in (*NAME_COLUMNS, *NUMBER_COLUMNS, "id"):
            parts = [getattr(batch, name) for batch in batches]
            if any(part is not None for part in parts):
                columns[name] = _stack(name, parts, sizes)
        slices = {
            name: _stack("label", [batch.slices.get(name) for batch in batches], sizes)
            for name in dict.fromkeys(name for batch in batches for name in batch.slices)
        }
        return cls(sum(sizes), slices=slices, **columns, **_stack_scores(batches))

    def to_plain(self) -> dict[str, Any]:
        """Every column but ``id``, in a form that `streameval.codec` stores."""
        names = ("size", *NAME_COLUMNS, *NUMBER_COLUMNS, "scores", "score_classes", "slices")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Batch:
        def names(stored: Mapping[str, Any]) -> Names:
            return Names(stored["codes"], tuple(stored["values"]))

        columns: dict[str, Any] = {
            k: names(v) if k in NAME_COLUMNS else v for k, v in plain.items()
        }
        columns["slices"] = {key: names(value) for key, value in plain["slices"].items()}
        columns["score_classes"] = tuple(plain["score_classes"])
        return cls(**columns)


def _stack(name: str, parts: list[Any], sizes: list[int]) -> Any:
    sized = zip(parts, sizes, strict=True)
    if name in NAME_COLUMNS:
        return Names.concat([Names.constant(None, n) if p is None else p for p, n in sized])
    if name in NUMBER_COLUMNS:
        missing = NUMBER_COLUMNS[name]
        return np.concatenate([np.full(n, missing) if p is None else p for p, n in sized])
    import pyarrow as pa  # Only joins have ids, and Evaluator should not pay for the import.

    return pa.concat_arrays([pa.nulls(n, pa.string()) if p is None else p for p, n in sized])


def _stack_scores(batches: Sequence[Batch]) -> dict[str, Any]:
    layouts = dict.fromkeys(batch.score_classes for batch in batches)
    classes = tuple(dict.fromkeys(name for layout in layouts for name in layout))
    if not classes:
        return {}
    if len(layouts) == 1:
        stacked = np.concatenate([batch.scores for batch in batches if batch.scores is not None])
        return {"scores": stacked, "score_classes": classes}
    positions = {name: column for column, name in enumerate(classes)}
    scores = np.full((sum(map(len, batches)), len(classes)), np.nan)
    start = 0
    for batch in batches:
        rows = scores[start : start + batch.size]
        if batch.scores is not None:
            rows[:, [positions[name] for name in batch.score_classes]] = batch.scores
        start += batch.size
    return {"scores": scores, "score_classes": classes}


# Enough to repay the fixed costs of parsing, and little enough to stay in the processor's cache.
CHUNK_BYTES = 2**22


@dataclass(frozen=True, slots=True)
class Chunk:
    """Bytes from a source, on their way to a format: whole lines, or one whole Parquet file."""

    data: bytes
    # Identifies one run of lines, such as a file across its renames. A rewritten file is a new one.
    stream: str
    file: str  # for messages, and for its ending; a compression ending is already undone
    first_line: int = 1
    backlog: bool = False  # written before we were following, so its age is unknown
    last: bool = False  # the stream has ended, so nothing may be held back
    path: str | None = None  # given instead of ``data`` for a file that is not made of lines
    lines: int = 0  # in ``data``, if the source has counted them


@dataclass(frozen=True, slots=True)
class Reading:
    """What a format made of some records. Each is in ``batch``, filtered or rejected."""

    batch: Batch
    file: str = ""
    backlog: bool = False
    filtered: int = 0
    rejections: Sequence[Rejection] = ()
    ignored_values: Sequence[Rejection] = ()  # bad values in rows that ``batch`` keeps
    # The rows are edits: each replaces the row with its id that this source delivered before.
    revised: bool = False

    @property
    def records(self) -> int:
        return self.batch.size + self.filtered + sum(each.count for each in self.rejections)
