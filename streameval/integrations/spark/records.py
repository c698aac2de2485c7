"""Predictions and labels as rows of one table, which Spark shuffles and keeps by id.

This schema is stored in checkpoints, so no setting changes it: the names of a row's scores and
slices travel in its ``layout``. Its lists, such as tags, travel as JSON after its slices.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.batch import LIST_COLUMNS, Batch, Floats, Ints, Names
from streameval.formats.cells import lists
from streameval.integrations.spark.aggregate import Aggregate, CountKey
from streameval.integrations.spark.job import Job
from streameval.integrations.spark.reading import FILE_PATH, read, tables
from streameval.join.counts import id_shape
from streameval.settings import Role
from streameval.sources.paths import writing_order

# The kinds of row. RECORD_COUNTS carries an aggregate with the counts of what was read.
PREDICTION, LABEL, WITHOUT_ID, RECORD_COUNTS = range(4)

PAYLOAD = "digest"  # that aggregate or, for a label, the path of its file
_NAMES = ("label", "prediction", "model", "version")
_NUMBERS = ("score", "confidence", "weight", "time", "known_at")
_STAMPS = [("key", pa.string()), ("batch", pa.int64()), ("clock", pa.int64())]
KEYS = pa.schema(_STAMPS)
RECORDS = pa.schema(
    [
        *_STAMPS,
        ("kind", pa.int8()),
        ("arrival", pa.int64()),
        ("read_at", pa.float64()),
        *((name, pa.string()) for name in (*_NAMES, "layout")),
        *((name, pa.float64()) for name in _NUMBERS),
        ("scores", pa.list_(pa.float64())),
        ("slices", pa.list_(pa.string())),
        (PAYLOAD, pa.binary()),
    ]
)
_PARTITION_BITS = 36


def encode(job: Job, role: Role, partition: int, batches: Iterable[Any]) -> Iterator[Any]:
    """One partition of a DataFrame as records, and last the counts of what was read."""
    aggregate, spare_key = Aggregate(), _spare_key(job, role, partition)
    arrival = partition << _PARTITION_BITS
    for batch in read(job, role, batches, aggregate):
        has_id = batch.id.is_valid().to_numpy(zero_copy_only=False)
        kinds = np.where(has_id, LABEL if role == "labels" else PREDICTION, WITHOUT_ID)
        columns = {"key": batch.id.fill_null(spare_key), "kind": kinds.astype(np.int8)}
        columns["arrival"] = np.arange(arrival, arrival + batch.size)
        arrival += batch.size
        yield _stamped(job, RECORDS, columns | _columns(batch))
        _note_times(job, role, batch, aggregate)
        aggregate.id_shapes[role] = id_shape(batch.id[-1].as_py() or "")
    counts = {"key": [spare_key], "kind": [RECORD_COUNTS], "arrival": [arrival]}
    yield _stamped(job, RECORDS, counts | {PAYLOAD: [aggregate.to_bytes(job.fingerprint())]})


def _note_times(job: Job, role: Role, batch: Batch, aggregate: Aggregate) -> None:
    since = _since(job, batch, np.full(batch.size, job.micro_batch().now))
    timed = batch.has("time") | (not job.timed)
    aggregate.count_each(f"{role}_read", "", job.steps(since))
    aggregate.counts[CountKey(f"{role}_untimed")] += int((~timed).sum())
    aggregate.note_time(CountKey(role), since[timed].max(initial=-np.inf))


def keys(job: Job, role: Role, partition: int, batches: Iterable[Any]) -> Iterator[Any]:
    """The keys that `encode` gives the same partition."""
    for batch in read(job, role, batches, Aggregate()):
        yield _stamped(job, KEYS, {"key": batch.id.drop_null().unique()})
    yield _stamped(job, KEYS, {"key": [_spare_key(job, role, partition)]})


def _spare_key(job: Job, role: Role, partition: int) -> str:
    """For rows that have no id. No id starts with a space."""
    return f" {role} {job.micro_batch().batch} {partition}"


def _since(job: Job, batch: Batch, read_at: Floats) -> Floats:
    """When each row's wait began."""
    if not job.timed or batch.time is None:
        return read_at
    return np.fmin(batch.time, read_at)


def _stamped(job: Job, schema: Any, columns: dict[str, Any]) -> Any:
    size, micro_batch = len(columns["key"]), job.micro_batch()
    stamps = {"batch": micro_batch.batch, "clock": micro_batch.clock, "read_at": micro_batch.now}
    columns = columns | {name: np.full(size, value) for name, value in stamps.items()}
    arrays = [columns.get(field.name, pa.nulls(size, field.type)) for field in schema]
    return pa.record_batch(arrays, schema=schema)


def _columns(batch: Batch) -> dict[str, Any]:
    size = batch.size
    columns = {name: _text(names) for name in _NAMES if (names := getattr(batch, name))}
    columns |= {name: values for name in _NUMBERS if (values := getattr(batch, name)) is not None}
    if FILE_PATH in batch:
        columns[PAYLOAD] = batch.columns[FILE_PATH].cast(pa.binary())
    if batch.scores is not None:
        columns["scores"] = _lists(pa.array(batch.scores.ravel()), size)
    listed = [name for name in LIST_COLUMNS if name in batch]
    if batch.slices or listed:
        texts = (list(map(json.dumps, batch.lists(name).to_list())) for name in listed)
        by_field = pa.concat_arrays([*map(_text, batch.slices.values()), *map(pa.array, texts)])
        by_row = np.arange(len(by_field)).reshape(-1, size).T.ravel()
        columns["slices"] = _lists(by_field.take(by_row), size)
    if batch.scores is not None or batch.slices or listed:
        layout = [batch.score_classes, list(batch.slices), *listed]
        columns["layout"] = pa.repeat(json.dumps(layout), size)
    return columns


def _text(names: Names) -> Any:
    return pa.array(names.values, pa.string()).take(pa.array(names.codes, mask=names.codes < 0))


def _lists(values: Any, size: int) -> Any:
    offsets = np.arange(0, len(values) + 1, len(values) // size, dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, values)


def _names(column: Any) -> Names:
    coded = column.dictionary_encode()
    codes = coded.indices.fill_null(-1).to_numpy()
    return Names(codes, tuple(coded.dictionary.to_pylist()))


def whole_ids(batches: Iterable[Any]) -> Iterator[Any]:
    """Regroup records that are sorted by key, so that no id is split between tables."""
    held = None
    for table in tables(batches):
        table = table if held is None else pa.concat_tables([held, table])
        last = pc.index(table["key"], table["key"][-1]).as_py()
        held = table.slice(last)
        if last:
            yield table.slice(0, last)
    if held is not None:
        yield held


@dataclass(frozen=True)
class SideRecords:
    """One side's records, oldest first. Each one's serial is its position."""

    batch: Batch
    group: Ints  # the same number for the same id, on either side
    new: np.ndarray  # read in this micro-batch
    read_at: Floats
    since: Floats  # when its wait began
    clock: Ints

    @classmethod
    def of(cls, job: Job, table: Any, groups: Ints, wanted: np.ndarray) -> SideRecords:
        batches, arrivals = table["batch"].to_numpy(), table["arrival"].to_numpy()
        rows = np.flatnonzero(wanted)
        files = _file_ranks(table[PAYLOAD].take(rows))
        rows = rows[np.lexsort((arrivals[rows], files, batches[rows]))]
        # Spark gives a record once for each partition in which its id arrived.
        first = np.ones(len(rows), bool)
        first[1:] = (np.diff(arrivals[rows]) != 0) | (np.diff(batches[rows]) != 0)
        rows = rows[first]
        table = table.take(rows)
        batch = _decode(table).replace(serial=np.arange(len(rows)))
        read_at = table["read_at"].to_numpy()
        new = batches[rows] == job.micro_batch().batch
        since, clock = _since(job, batch, read_at), table["clock"].to_numpy()
        return cls(batch, groups[rows], new, read_at, since, clock)


def _file_ranks(paths: Any) -> Ints:
    """Spark reads files by size, but a later label wins in the order that `report` reads them."""
    names = _names(paths.cast(pa.string()).combine_chunks())
    ranks = {name: rank for rank, name in enumerate(sorted(names.values, key=writing_order))}
    return names.lookup([ranks[name] for name in names.values], 0)


def _decode(table: Any) -> Batch:
    if not table.num_rows:
        return Batch(0)
    rows = np.arange(table.num_rows)
    layouts = [(name, rows[at]) for name, at in _names(table["layout"].combine_chunks()).groups()]
    if len(layouts) == 1:
        return _decode_alike(table, layouts[0][0])
    parts = [_decode_alike(table.take(members), layout) for layout, members in layouts]
    return Batch.concat(parts)[np.concatenate([members for _, members in layouts]).argsort()]


def _decode_alike(table: Any, layout: str | None) -> Batch:
    size = table.num_rows
    filled = {
        name: column.combine_chunks()
        for name, column in zip(table.column_names, table.columns, strict=True)
        if column.null_count < size
    }
    columns: dict[str, Any] = {name: _names(filled[name]) for name in filled.keys() & _NAMES}
    for name in filled.keys() & _NUMBERS:
        columns[name] = filled[name].fill_null(1.0 if name == "weight" else np.nan).to_numpy()
    classes, fields, *listed = json.loads(layout) if layout else ([], [])
    if classes:
        columns["scores"] = filled["scores"].flatten().to_numpy().reshape(size, -1)
    slices = {name: _names(pc.list_element(filled["slices"], at)) for at, name in enumerate(fields)}
    for at, name in enumerate(listed, len(fields)):
        columns[name] = lists.rankings(pc.list_element(filled["slices"], at))[0]
    ids = pc.if_else(pc.equal(filled["kind"], WITHOUT_ID), None, filled["key"])
    return Batch(size, id=ids, slices=slices, score_classes=tuple(classes), **columns)
