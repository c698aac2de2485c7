"""Batches to the join's rows and back. Every name is stored once and has a code."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import xxhash

from streameval.batch import (
    LIST_COLUMNS,
    NAME_COLUMNS,
    Array,
    Batch,
    Floats,
    NameDictionary,
    NameLists,
    Names,
)
from streameval.join.arrays import code_counts
from streameval.join.rows import BACKLOG, READ, SLICE, TIMED, JoinRows
from streameval.utils import codec
from streameval.utils.limits import MAX_CLASSES, MAX_TIMES_LIMIT_KEPT

# In one field: as many as a monitor keeps, idle ones included.
MAX_NAMES = MAX_CLASSES * MAX_TIMES_LIMIT_KEPT
# Codes that are packed into keys must fit two bytes. Others take four once they need them.
_MOST_NARROW_NAMES = 32_000
_NARROW = ("model", "scope", "version", "source", "scores")
_PAGE = 128  # names in one state entry, so that a new name rewrites few others
_PREFIX = "names/"
_NUMBERS = ("score", "confidence", "weight", "serial")


def hash_ids(ids: pa.Array) -> Array:
    """64 bits for each id, the same in every process and release."""
    texts = ids.view(pa.binary()).to_pylist()
    if ids.null_count:
        texts = [text or b"" for text in texts]
    return np.fromiter(map(xxhash.xxh3_64_intdigest, texts), np.uint64, len(texts))


def most_names(field: str) -> int:
    return min(MAX_NAMES, _MOST_NARROW_NAMES) if field in _NARROW else MAX_NAMES


class _Dictionaries(dict[str, NameDictionary]):
    def __missing__(self, field: str) -> NameDictionary:
        return self.setdefault(field, NameDictionary(limit=most_names(field)))


class RowEncoder:
    def __init__(self) -> None:
        self._fields = _Dictionaries()
        self._saved_sizes: dict[str, int] = {}

    def names(self, field: str) -> list[str]:
        return self._fields[field].names

    def code(self, field: str, name: str) -> int:
        return self._fields[field].code(name)

    def encode(self, field: str, column: Names) -> Array:
        codes = self._fields[field].encode(column)
        return codes.astype(np.promote_types(codes.dtype, np.int16), copy=False)

    def decode(self, field: str, codes: Array) -> Names:
        """The column, naming only the values in use. A field may have far more than a batch."""
        used = [code for code in code_counts(codes) if code >= 0]
        values = tuple(map(self.names(field).__getitem__, used))
        if used != list(range(len(used))):
            table = np.full(used[-1] + 2, -1, np.int32)
            table[used] = range(len(used))
            codes = table.take(codes)
        return Names(codes.astype(np.int32), values)

    def prediction_rows(self, batch: Batch, now: float) -> JoinRows:
        named = {name: getattr(batch, name) for name in NAME_COLUMNS}
        named |= {SLICE + field: column for field, column in batch.slices.items()}
        columns = {field: self.encode(field, c) for field, c in named.items() if c is not None}
        columns |= {name: c for name in _NUMBERS if (c := getattr(batch, name)) is not None}
        if batch.scores is not None:
            places = np.array([self.code("scores", name) for name in batch.score_classes])
            columns["scores"] = np.full((batch.size, max(places.max() + 1, 1)), np.nan)
            columns["scores"][:, places[places >= 0]] = batch.scores[:, places >= 0]
        return JoinRows(batch.size, columns | self._listed_codes(batch) | _times(batch, now))

    def label_rows(self, batch: Batch, now: float) -> JoinRows:
        columns = {"label": self.encode("label", batch.label or Names.constant(None, batch.size))}
        if batch.model is not None:
            columns["scope"] = self.encode("model", batch.model)
        if batch.version is not None:
            columns["version"] = np.maximum(self.encode("version", batch.version), -1)
        if batch.weight is not None:
            columns["weight"] = batch.weight
        return JoinRows(batch.size, columns | self._listed_codes(batch) | _times(batch, now))

    def _listed_codes(self, batch: Batch) -> dict[str, Array]:
        """Each row's codes, filled up with -1. Tags are sorted, so equal sets have equal rows."""
        columns = {}
        for name in filter(batch.__contains__, LIST_COLUMNS):
            lists = batch.lists(name)
            codes = lists.padded(self.encode(name, lists.names))
            columns[name] = codes if name == "ranking" else -np.sort(-codes)
        return columns

    def _lists(self, rows: JoinRows, name: str) -> NameLists | None:
        if name not in rows:
            return None
        used = rows[name] >= 0
        return NameLists.sized(used.sum(axis=1), self.decode(name, rows[name][used]))

    def predictions(self, rows: JoinRows) -> Batch:
        """Undo `prediction_rows`."""
        timed = rows["timing"] == TIMED
        names = {n: self.decode(n, rows[n]) for n in rows.columns if _holds_names(n)}
        numbers: dict[str, Any] = {n: np.ascontiguousarray(rows[n]) for n in _NUMBERS if n in rows}
        scores, score_classes = self._scores(rows)
        return Batch(
            rows.size,
            model=self.decode("model", rows["model"]),
            version=names.pop("version", None),
            prediction=names.pop("prediction", None),
            slices={field.removeprefix(SLICE): column for field, column in names.items()},
            id_hash=rows.get("id"),
            scores=scores,
            score_classes=score_classes,
            predicted_tags=self._lists(rows, "predicted_tags"),
            ranking=self._lists(rows, "ranking"),
            time=np.where(timed, rows["at"], np.nan) if timed.any() else None,
            known_at=own_known_at(rows),
            **numbers,
        )

    def outcomes(self, predictions: JoinRows, entries: JoinRows) -> Batch:
        """Predictions with their labels. A label's weight, unless it is 1, replaces theirs."""
        batch = self.predictions(predictions)
        weight = batch.weight
        if "weight" in entries:
            weight = np.where(entries["weight"] != 1, entries["weight"], predictions["weight"])
        return batch.replace(
            label=self.decode("label", entries["label"]),
            true_tags=self._lists(entries, "true_tags"),
            known_at=np.ascontiguousarray(entries["known_at"]),
            weight=weight,
            predicted_at=batch.known_at,
        )

    def _scores(self, rows: JoinRows) -> tuple[Floats | None, tuple[str, ...]]:
        if "scores" not in rows:
            return None, ()
        used = np.flatnonzero(~np.isnan(rows["scores"]).all(axis=0)).tolist()
        classes = tuple(self.names("scores")[code] for code in used)
        return rows["scores"].take(used, axis=1) if used else None, classes

    def changes(self) -> dict[str, bytes]:
        saved, self._saved_sizes = self._saved_sizes, self.sizes()
        return {
            f"{_PREFIX}{page:04d}/{field}": codec.encode(
                self.names(field)[page * _PAGE : (page + 1) * _PAGE]
            )
            for field, size in self._saved_sizes.items()
            if size > saved.get(field, 0)
            for page in range(saved.get(field, 0) // _PAGE, (size - 1) // _PAGE + 1)
        }

    def restore(self, entries: Mapping[str, bytes]) -> None:
        for key in sorted(key for key in entries if key.startswith(_PREFIX)):
            field = key.split("/", 2)[2]
            for name in codec.decode(entries[key]):
                self.code(field, name)
        self._saved_sizes = self.sizes()

    def sizes(self) -> dict[str, int]:
        return {field: len(names) for field, names in self._fields.items() if names}


def own_known_at(rows: JoinRows) -> Floats:
    """The records' own time, else the time of reading, else NaN for backlog."""
    known_at = np.fmin(rows["at"], rows["read_at"]) if "read_at" in rows else rows["at"].copy()
    if "timing" in rows:
        known_at[rows["timing"] == BACKLOG] = np.nan
    return known_at


def _holds_names(column: str) -> bool:
    return column in ("version", "prediction") or column.startswith(SLICE)


def _times(batch: Batch, now: float) -> dict[str, Array]:
    timed = batch.has("time")
    if batch.time is not None and timed.all():
        return {"at": batch.time}
    at = np.full(batch.size, now, float)
    timing = np.full(batch.size, BACKLOG, np.uint8)
    for times, meaning in (("known_at", READ), ("time", TIMED)):
        present = batch.has(times)
        if present.any():
            np.copyto(at, getattr(batch, times), where=present)
            timing[present] = meaning
    return {"at": at, "timing": timing}
