"""On an executor: Arrow batches to streameval's, with every record accounted for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.batch import Batch, Floats, Names
from streameval.formats.fields.block_reader import BlockReader
from streameval.formats.fields.chooser import FieldUsage
from streameval.formats.fields.view import FieldView
from streameval.formats.syntax.parquet import table_of
from streameval.integrations.spark.aggregate import Aggregate
from streameval.integrations.spark.job import Job, MicroBatch
from streameval.monitor.cardinality_limits import CardinalityLimits
from streameval.settings import Role
from streameval.status import Rejection
from streameval.summary.logits import LogitReader

# Columns that the query adds to rows with no time, from the file that each is in.
FILE_PATH, FILE_TIME = "streameval_file_path", "streameval_file_time"
_TABLE_ROWS = 1 << 18
_TABLE_BYTES = 64 << 20


def tables(batches: Iterable[Any]) -> Iterator[Any]:
    """Spark's small Arrow batches, gathered until their fixed costs no longer matter."""
    gathered, rows, size = [], 0, 0
    for batch in batches:
        gathered.append(batch)
        rows, size = rows + batch.num_rows, size + batch.get_total_buffer_size()
        if rows >= _TABLE_ROWS or size >= _TABLE_BYTES:
            yield pa.Table.from_batches(gathered)
            gathered, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(gathered)


def read(job: Job, role: Role, batches: Iterable[Any], aggregate: Aggregate) -> Iterator[Batch]:
    """The usable rows, with their model and the time at which they became known."""
    side, micro_batch = job.inputs[role], job.micro_batch()
    record_counts, limits = aggregate.record_counts, CardinalityLimits()
    logits = LogitReader(job.settings)
    for table in tables(batches):
        reader = BlockReader(side.chooser, FieldUsage())
        reader.add(FieldView(table_of(table)), side.fields)
        reading = reader.reading()
        batch = reading.batch
        for name in {FILE_PATH, FILE_TIME}.intersection(table.column_names if batch.size else ()):
            rows = batch["line"].astype(int) - 1
            batch = batch.replace(**{name: table[name].combine_chunks().take(rows)})
        batch = batch.replace(line=None)
        if role == "predictions":
            batch = batch.replace(model=Names.filled(batch.model, job.settings.model, batch.size))
        batch, refused = limits.admit(batch, "", micro_batch.now if job.live else None)
        record_counts.count_read(role, table.num_rows)
        record_counts.filtered += reading.filtered
        record_counts.reject(without_position([*reading.rejections, *refused]), role)
        record_counts.ignore(without_position(reading.ignored_values), role)
        if batch.size:
            yield logits.read(batch).replace(known_at=_known_at(batch, micro_batch, job.live))


def without_position(rejections: Sequence[Rejection]) -> list[Rejection]:
    """A DataFrame's rows have no file or line to point to."""
    return [replace(each, file="", line=None) for each in rejections]


def _known_at(batch: Batch, micro_batch: MicroBatch, live: bool) -> Floats:
    times = np.full(batch.size, np.nan) if batch.time is None else batch.time
    if not live:
        return times
    # A backlog's untimed rows are as old as they can be: from the last stop, or else in no window.
    stopped_at = micro_batch.stopped_at or np.nan
    untimed: Floats | float = stopped_at if micro_batch.backlog else micro_batch.now
    if FILE_TIME in batch:
        written_at = np.asarray(batch[FILE_TIME])
        backlog = np.where(written_at >= stopped_at, stopped_at, np.nan)
        untimed = np.where(written_at < micro_batch.started_at, backlog, micro_batch.now)
    return np.where(np.isnan(times), untimed, np.minimum(times, micro_batch.now))
