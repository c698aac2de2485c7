"""The Spark query: DataFrames in, one aggregate out."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from math import ceil
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from streameval.integrations.spark import records
from streameval.integrations.spark.aggregate import Aggregate
from streameval.integrations.spark.aggregator import Aggregator
from streameval.integrations.spark.incremental_join import IncrementalJoin
from streameval.integrations.spark.job import Job
from streameval.integrations.spark.reading import FILE_PATH, FILE_TIME, read
from streameval.settings import Role

_AGGREGATES = "data binary"


def rows_to_count(job: Job, frames: dict[Role, DataFrame]) -> DataFrame:
    """The rows that `aggregate` takes. In a join, each id's records share a partition."""
    needed = {role: _select(job, role, frame) for role, frame in frames.items()}
    if not job.joining:
        return needed["predictions"]
    both = _union(job, needed, records.encode, records.RECORDS)
    if not job.live:
        return both.repartition("key")
    return _records_of_changed_ids(job, _union(job, needed, records.keys, records.KEYS), both)


def _select(job: Job, role: Role, frame: DataFrame) -> DataFrame:
    columns: list[Any] = ["`" + name.replace("`", "``") + "`" for name in job.inputs[role].columns]
    if "time" not in job.inputs[role].fields.by_role:
        with suppress(AnalysisException):  # Only a plain scan of files has this column.
            file = frame["_metadata"]
            if role == "labels":
                columns.append(file["file_path"].alias(FILE_PATH))
            if job.live:
                columns.append(file["file_modification_time"].cast("double").alias(FILE_TIME))
    return frame.select(*columns)


def _union(
    job: Job, frames: dict[Role, DataFrame], convert: Callable[..., Iterator[Any]], schema: Any
) -> DataFrame:
    def task(role: Role, batches: Iterable[Any]) -> Iterator[Any]:
        return convert(job, role, TaskContext.get().partitionId(), batches)

    predictions, labels = (
        frame.mapInArrow(partial(task, role), from_arrow_schema(schema))
        for role, frame in frames.items()
    )
    return predictions.union(labels)


def _records_of_changed_ids(job: Job, keys: DataFrame, kept: DataFrame) -> DataFrame:
    """For each id in a micro-batch, every record that is kept under it, old or new.

    Joining the stream with its own keys makes Spark's state store the index. The watermark
    follows a clock that the driver sets, so no record is ever dropped for being late.
    """

    def on_clock(frame: DataFrame, name: str) -> DataFrame:
        timed = frame.withColumn("clock", sql.timestamp_seconds("clock"))
        return timed.withWatermark("clock", "1 second").alias(name)

    condition = sql.expr(
        "kept.key = changed.key AND kept.batch <= changed.batch AND kept.clock <= changed.clock "
        f"AND kept.clock >= changed.clock - INTERVAL {ceil(job.retention_seconds)} SECONDS"
    )
    joined = on_clock(keys, "changed").join(on_clock(kept, "kept"), condition)
    return joined.select("kept.*").withColumn("clock", sql.col("clock").cast("long"))


def aggregate(job: Job, rows: DataFrame) -> bytes:
    """Run the job. Executors merge their aggregates, so the driver receives just one."""
    rows = rows.sortWithinPartitions("key") if job.joining else rows
    parts = rows.mapInArrow(partial(_summarise, job), _AGGREGATES)
    merged = parts.repartition(1).mapInArrow(partial(_merge, job), _AGGREGATES).collect()
    return bytes(merged[0]["data"]) if merged else Aggregate().to_bytes(job.fingerprint())


def _summarise(job: Job, batches: Iterable[Any]) -> Iterator[Any]:
    aggregator = Aggregator(job)
    if job.joining:
        for table in records.whole_ids(batches):
            IncrementalJoin(aggregator, table).count_changes()
    else:
        for batch in read(job, "predictions", batches, aggregator.aggregate):
            aggregator.add_unjoined(batch)
    yield _serialised(job, aggregator.aggregate)


def _merge(job: Job, batches: Iterable[Any]) -> Iterator[Any]:
    merged, fingerprint = Aggregate(), job.fingerprint()
    for batch in batches:
        for data in batch["data"]:
            merged.merge(Aggregate.from_bytes(data.as_py(), fingerprint))
    yield _serialised(job, merged)


def _serialised(job: Job, aggregate: Aggregate) -> Any:
    return pa.record_batch({"data": [aggregate.to_bytes(job.fingerprint())]})
