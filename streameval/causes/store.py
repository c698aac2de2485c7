"""One model's sampled rows, from their prediction until long after their label, within a budget.

The join keeps only a row's serial number, by which its id, origin and fields are found here. When
the store is full it is thinned: a report's evenly, a live one's most among the oldest rows.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from streameval.batch import (
    Array,
    Batch,
    BatchBuffer,
    Floats,
    Ints,
    Matrix,
    NameDictionary,
    Names,
    Sparse,
    Table,
    group_rows,
)
from streameval.causes import task_columns
from streameval.causes.thinning import favouring, thin
from streameval.causes.vocabulary import CommonValues
from streameval.summary.summary import COUNTED_COLUMNS
from streameval.utils import codec
from streameval.utils.limits import MAX_FEATURES, MAX_SAMPLE_BYTES

_MOST_LIVE_ROWS, _MOST_REPORT_ROWS, _FEWEST_ROWS = 2**15, 2**17, 512
_MOST_LIVE_EXAMPLES = 2**13  # rows that have no fields, and so serve only as examples
_BYTES_PER_ROW = 90  # besides its id and fields
_PART_ROWS = 2048  # smaller parts are merged
_ROWS_PER_BATCH = 32  # whose memory a buffered batch takes, besides that of its own
_PAGE_ROWS = 2048  # of the label columns, in one stored entry
_DENSE_ROWS = 1000  # the age up to which rows are equally worth keeping
_MATRICES = ("numbers", "texts")
_FROM_BATCH = (*COUNTED_COLUMNS, "time", "known_at", "score", "confidence", "slices")
_PLAIN = ("serial", "number", "time", "known_at", "score", "stands_for", "line", "id", "edited")
# The columns that a label changes, as they are before it.
_UNLABELLED: dict[str, np.generic] = {
    "label": np.int32(-1),
    "prediction": np.int32(-1),
    "outcome": np.int64(-1),
    "weight": np.float32(1),
}


class _StoredPart(msgspec.Struct):
    columns: dict[str, Any]
    matrices: dict[str, tuple[tuple[str, ...], Any]]
    file: tuple[tuple[str, ...], Any]
    slices: dict[str, tuple[tuple[str, ...], Any]]


class _StoredSample(msgspec.Struct):
    revision: int = 0
    thinnings: int = 0
    label_lag: float = 0.0  # the predictions made while a label is awaited


class SampleStore:
    def __init__(self, live: bool, task_blanks: Mapping[str, Array] | None = None) -> None:
        self._blanks: dict[str, Any] = {**_UNLABELLED, **(task_blanks or {})}
        self.budget_bytes = MAX_SAMPLE_BYTES
        self.vocabulary = CommonValues()
        self.revision = 0  # rises with each sampled prediction and outcome
        self._live = live
        self._head = _StoredSample()
        self._classes = NameDictionary()
        self._new, self._labelled = BatchBuffer(Batch, _PART_ROWS), BatchBuffer(Batch, _PART_ROWS)
        self._parts: list[Table] = []  # never changed
        self._serials: Ints = np.zeros(0, np.int64)
        self._labels = self._unlabelled(0)
        self._predictions = self._outcomes = 0
        self._saved: set[str] = set()
        self._changed_pages: set[int] = set()
        self._saved_classes = 0

    def _unlabelled(self, rows: int) -> dict[str, Array]:
        return {name: np.full((rows, *each.shape), each) for name, each in self._blanks.items()}

    def add_predictions(self, batch: Batch, first: int) -> None:
        """``first`` is the number of the batch's first row among the model's predictions."""
        self._predictions = first + batch.size
        if batch.sample is not None:
            rows = _sampled(batch, first)
            self.revision += rows.size
            if self._new.add(rows, rows.size + _ROWS_PER_BATCH):
                self.flush()

    def add_outcomes(self, batch: Batch, first: int | None) -> None:
        """Corrections have no ``first``, and a row with no label loses the one that it had."""
        self._outcomes = self._outcomes if first is None else first + batch.size
        if batch.sample is None:
            return
        rows = _sampled(batch, -batch.size if first is None else first)
        self.revision += rows.size
        # An edit outside a join is a new row, which was no prediction.
        if (edited := rows["edited"]).any():
            self._new.add(rows[edited].replace(number=np.full(edited.sum(), self._predictions)))
        rows = rows.select("serial", "number", *COUNTED_COLUMNS)
        if self._labelled.add(rows, rows.size + _ROWS_PER_BATCH):
            self.flush()

    def attach(self, outcomes: Batch) -> Batch:
        """Give joined outcomes the ``sample`` that their predictions had."""
        if outcomes.sample is not None or outcomes.serial is None:
            return outcomes
        self.flush()
        rows, slots = self._find(outcomes.serial)
        if not len(rows):
            return outcomes
        order = slots.argsort(stable=True)
        rows, slots, starts = rows[order], slots[order], self._starts()
        found = Table.concat(
            [
                self._parts[number][slots[own] - starts[number]]
                for number, own in group_rows(starts.searchsorted(slots, "right") - 1)
            ]
        )
        self._head.label_lag = max(
            float(self._predictions - np.quantile(found["number"], 0.1)),
            self._head.label_lag * 0.5 ** (found.size / _FEWEST_ROWS),
        )
        table = found.select("serial", "stands_for", "id", "file", "line", "numbers").replace(
            edited=np.zeros(found.size, bool),
            texts=self.vocabulary.decode(found.columns["texts"]) if "texts" in found else None,
        )
        order = rows.argsort()
        return outcomes.replace(sample=Sparse(outcomes.size, rows[order], table[order]))

    def _starts(self) -> Ints:
        return np.cumsum([0, *map(len, self._parts)])

    def _find(self, serials: Ints) -> tuple[Ints, Ints]:
        """Which of these are kept, and in which slots."""
        if not len(self._serials):
            return np.zeros(0, int), np.zeros(0, int)
        order = self._serials.argsort(stable=True)
        ascending = self._serials[order]
        places = np.minimum(ascending.searchsorted(serials), len(order) - 1)
        rows = np.flatnonzero(ascending[places] == serials)
        return rows, order[places[rows]]

    def flush(self) -> None:
        if (new := self._new.take()).size:
            self._append(new)
        if (labelled := self._labelled.take()).size:
            self._label(labelled)
        if new.size and len(self._serials) > (capacity := self._capacity()):
            self._thin(capacity * 3 // 4)

    def _append(self, rows: Batch) -> None:
        part = Table(rows.size, rows.select(*_PLAIN, "file", "slices", "numbers").columns)
        blank = np.full(rows.size, np.nan)
        score = rows.score if rows.score is not None else rows.confidence
        part = part.replace(
            texts=self.vocabulary.encode(rows.columns["texts"]) if "texts" in rows else None,
            time=blank if rows.time is None else rows.time,
            known_at=blank if rows.known_at is None else rows.known_at,
            score=blank if score is None else score,
        )
        merged = part
        while self._parts and self._parts[-1].size <= min(merged.size, _PART_ROWS):
            merged = Table.concat([self._parts.pop(), merged])
        self._parts.append(_commonest_fields(merged))
        start, self._serials = len(self._serials), np.append(self._serials, part["serial"])
        for name, blanks in self._unlabelled(part.size).items():
            self._labels[name] = np.concatenate([self._labels[name], blanks])
        self._changed_pages.update(range(start // _PAGE_ROWS, self._pages()))

    def _pages(self) -> int:
        return -(-len(self._serials) // _PAGE_ROWS)

    def _label(self, outcomes: Batch) -> None:
        rows, slots = self._find(outcomes["serial"])
        outcomes, labels = outcomes[rows], self._labels
        for name in ("label", "prediction"):
            column = getattr(outcomes, name) or Names.constant(None, outcomes.size)
            labels[name][slots] = self._classes.encode(column)
        for name in labels.keys() - _UNLABELLED:
            labels[name][slots] = task_columns.encode(name, outcomes, self._classes)
        labels["weight"][slots] = 1 if outcomes.weight is None else outcomes.weight
        np.maximum.at(labels["outcome"], slots, outcomes["number"])
        self._changed_pages.update(np.bincount(slots // _PAGE_ROWS).nonzero()[0].tolist())

    def _capacity(self) -> int:
        fields = {
            (kind, name)
            for part in self._parts
            for kind in _MATRICES
            if kind in part
            for name in part.columns[kind].names
        }
        ids = max(part["id"].itemsize for part in self._parts)
        tags = self._blanks["tags"].nbytes if "tags" in self._blanks else 0
        most = _MOST_LIVE_ROWS if fields else _MOST_LIVE_EXAMPLES
        most = most if self._live else _MOST_REPORT_ROWS
        fitting = self.budget_bytes // (_BYTES_PER_ROW + ids + 4 * len(fields) + tags)
        return max(min(fitting, most), _FEWEST_ROWS)

    def _thin(self, most: int) -> None:
        table = _commonest_fields(Table.concat(self._parts))
        rows, weights = thin(table["stands_for"], self._importance(table), most)
        table = _commonest_fields(table[rows].replace(stands_for=weights))
        self._parts = [table.replace(file=table.columns["file"].compact())]
        self._serials = table["serial"]
        self._labels = {name: column[rows] for name, column in self._labels.items()}
        self.vocabulary.keep_only(table.columns.get("texts"))
        self._head.thinnings += 1
        self._changed_pages = set(range(self._pages()))

    def _importance(self, table: Table) -> Floats:
        labels = self._labels
        labelled = labels["label"] >= 0
        wrong = labelled & (labels["label"] != labels["prediction"])
        importance = favouring(wrong, table["stands_for"] * labelled)
        if not self._live:
            return importance
        age = np.maximum(self._predictions - table["number"], 0)
        since_label = np.maximum(self._outcomes - labels["outcome"], 0)
        # Rows whose labels are yet to come are kept evenly. Until one has, that may be any row.
        lag = (self._head.label_lag if self._outcomes else age.max()) + _DENSE_ROWS
        by_label = np.where(labelled, 1 / (since_label + _DENSE_ROWS), (age < 2 * lag) * 8 / lag)
        return np.asarray(importance * (1 / (age + _DENSE_ROWS) + by_label))

    def contents(self) -> Contents:
        self.flush()
        labels = {name: column.copy() for name, column in self._labels.items()}
        names, vocabulary = tuple(self._classes.names), dict(self.vocabulary.names)
        return Contents(list(self._parts), labels, names, vocabulary, self.revision)

    def changes(self) -> codec.Changes:
        self.flush()
        if not self._changed_pages:
            return {}
        parts = {
            f"rows/{self._head.thinnings}/{start:09}+{part.size}": part
            for start, part in zip(self._starts().tolist(), self._parts, strict=False)
        }
        names = {*parts, *(f"labels/{page:04}" for page in range(self._pages()))}
        changes: codec.Changes = dict.fromkeys(self._saved - names)
        changes |= {name: _encoded(parts[name]) for name in parts.keys() - self._saved}
        for page in self._changed_pages:
            rows = slice(page * _PAGE_ROWS, (page + 1) * _PAGE_ROWS)
            columns = {name: column[rows] for name, column in self._labels.items()}
            changes[f"labels/{page:04}"] = codec.encode(columns)
        if self.vocabulary.changed:
            changes["vocabulary"] = codec.encode(self.vocabulary.names)
        if len(self._classes) != self._saved_classes:
            changes["classes"] = codec.encode(self._classes.names)
        self._saved, self._changed_pages = names, set()
        self.vocabulary.changed, self._saved_classes = False, len(self._classes)
        self._head.revision = self.revision
        return changes | {"head": codec.encode(self._head)}

    def restore(self, entries: Mapping[str, bytes], predictions: int, outcomes: int) -> None:
        self._predictions, self._outcomes = predictions, outcomes
        if "head" not in entries:
            return
        self._head = msgspec.msgpack.decode(entries["head"], type=_StoredSample)
        self._saved = {name for name in entries if name.startswith(("rows/", "labels/"))}
        names = sorted(self._saved)
        self._parts = [_decoded(entries[name]) for name in names if name.startswith("rows/")]
        pages = [codec.decode(entries[name]) for name in names if name.startswith("labels/")]
        # --top-k may have been added since.
        pages = [self._unlabelled(len(page["label"])) | page for page in pages]
        self._labels = {n: np.concatenate([page[n] for page in pages]) for n in self._blanks}
        self._serials = np.concatenate([part["serial"] for part in self._parts])
        self._classes = NameDictionary(codec.decode(entries.get("classes", codec.encode([]))))
        self.vocabulary = CommonValues(codec.decode(entries.get("vocabulary", codec.encode({}))))
        self._saved_classes, self.revision = len(self._classes), self._head.revision


class Contents(msgspec.Struct):
    """A store at one moment. Nothing changes it, so any thread may read it."""

    parts: list[Table]
    labels: dict[str, Array]
    classes: tuple[str, ...]
    vocabulary: dict[str, Mapping[int, str]]
    revision: int

    @property
    def fields(self) -> bool:
        return any(kind in part for part in self.parts for kind in _MATRICES)

    def without_fields(self) -> Contents:
        parts = [part.replace(numbers=None, texts=None) for part in self.parts]
        return msgspec.structs.replace(self, parts=parts)

    def table(self) -> Table:
        return _commonest_fields(Table.concat(self.parts)).replace(**self.labels)


def _sampled(batch: Batch, first: int) -> Batch:
    assert batch.sample is not None
    rows, table = batch.sample.rows, batch.sample.table
    return batch.select(*_FROM_BATCH)[rows].replace(**table.columns, number=first + rows)


def _commonest_fields(table: Table) -> Table:
    """Keys that come and go, as in an object keyed by id, must not widen the table for ever."""
    for kind in _MATRICES:
        matrix = table.columns.get(kind)
        if matrix and len(matrix.names) > MAX_FEATURES:
            kept = np.sort(np.isnan(matrix.values).sum(axis=0).argsort(stable=True)[:MAX_FEATURES])
            names = tuple(matrix.names[column] for column in kept)
            table = table.replace(**{kind: Matrix(matrix.values[:, kept], names)})
    return table


def _encoded(part: Table) -> bytes:
    columns = part.columns
    return codec.encode(
        _StoredPart(
            {name: part[name] for name in _PLAIN},
            {kind: (m.names, m.values) for kind in _MATRICES if (m := columns.get(kind))},
            (columns["file"].values, columns["file"].codes),
            {name: (each.values, each.codes) for name, each in columns.get("slices", {}).items()},
        )
    )


def _decoded(data: bytes) -> Table:
    stored = msgspec.convert(codec.decode(data), _StoredPart)
    return Table(len(stored.columns["serial"]), stored.columns).replace(
        **{kind: Matrix(values, names) for kind, (names, values) in stored.matrices.items()},
        file=Names(stored.file[1], stored.file[0]),
        slices={name: Names(codes, values) for name, (values, codes) in stored.slices.items()},
    )
