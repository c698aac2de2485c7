"""The Spark plan: DataFrames in, one digest out."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import ceil
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from streameval.integrations.spark import records
from streameval.integrations.spark.digest import Digest
from streameval.integrations.spark.history import History
from streameval.integrations.spark.plan import Plan
from streameval.integrations.spark.reading import read
from streameval.integrations.spark.summarising import Summariser
from streameval.settings import Role

_DIGESTS = "digest binary"


def rows_to_count(plan: Plan, frames: dict[Role, DataFrame]) -> DataFrame:
    """The rows that `digest_of` takes. In a join, each id's records share a partition."""
    needed = {role: _select(frame, plan.sides[role].columns) for role, frame in frames.items()}
    if not plan.joining:
        return needed["predictions"]
    both = _union(plan, needed, records.encode, records.RECORDS)
    if not plan.live:
        return both.repartition("key")
    return _histories(plan, _union(plan, needed, records.touches, records.TOUCHES), both)


def _select(frame: DataFrame, columns: Iterable[str]) -> DataFrame:
    return frame.select(*("`" + name.replace("`", "``") + "`" for name in columns))


def _union(
    plan: Plan, frames: dict[Role, DataFrame], convert: Callable[..., Iterator[Any]], schema: Any
) -> DataFrame:
    def task(role: Role, batches: Iterable[Any]) -> Iterator[Any]:
        return convert(plan, role, TaskContext.get().partitionId(), batches)

    predictions, labels = (
        frame.mapInArrow(partial(task, role), from_arrow_schema(schema))
        for role, frame in frames.items()
    )
    return predictions.union(labels)


def _histories(plan: Plan, touches: DataFrame, kept: DataFrame) -> DataFrame:
    """For each id in a micro-batch, every record that is kept under it, old or new.

    Joining the stream with its own keys makes Spark's state store the index. The watermark
    follows a clock that the driver sets, so no record is ever dropped for being late.
    """

    def on_clock(frame: DataFrame, name: str) -> DataFrame:
        timed = frame.withColumn("clock", sql.timestamp_seconds("clock"))
        return timed.withWatermark("clock", "1 second").alias(name)

    condition = sql.expr(
        "kept.key = touch.key AND kept.batch <= touch.batch AND kept.clock <= touch.clock "
        f"AND kept.clock >= touch.clock - INTERVAL {ceil(plan.retention_seconds)} SECONDS"
    )
    return on_clock(touches, "touch").join(on_clock(kept, "kept"), condition).select("kept.*")


def digest_of(plan: Plan, rows: DataFrame) -> bytes:
    """Run the job. Executors merge their digests, so the driver receives just one."""
    rows = rows.sortWithinPartitions("key") if plan.joining else rows
    parts = rows.mapInArrow(partial(_summarise, plan), _DIGESTS)
    merged = parts.repartition(1).mapInArrow(partial(_merge, plan), _DIGESTS).collect()
    return bytes(merged[0].digest) if merged else Digest().to_bytes(plan.fingerprint())


def _summarise(plan: Plan, batches: Iterable[Any]) -> Iterator[Any]:
    summariser = Summariser(plan)
    if plan.joining:
        for table in records.whole_ids(batches):
            History(summariser, table).count_changes()
    else:
        for batch in read(plan, "predictions", batches, summariser.digest):
            summariser.add_unjoined(batch)
    yield _packed(plan, summariser.digest)


def _merge(plan: Plan, batches: Iterable[Any]) -> Iterator[Any]:
    merged, fingerprint = Digest(), plan.fingerprint()
    for batch in batches:
        for data in batch["digest"]:
            merged.merge(Digest.from_bytes(data.as_py(), fingerprint))
    yield _packed(plan, merged)


def _packed(plan: Plan, digest: Digest) -> Any:
    return pa.record_batch({"digest": [digest.to_bytes(plan.fingerprint())]})
