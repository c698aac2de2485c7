"""Follow streaming DataFrames, and serve what ``streameval watch`` serves."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from math import inf
from os import PathLike, fspath
from typing import Any, Self

import msgspec
import pyspark
from pyspark.sql import DataFrame, SparkSession

from streameval.errors import SettingsError, StreamevalError
from streameval.history import HistoryView
from streameval.integrations.spark import query
from streameval.integrations.spark.checkpoint import Checkpoint, state_folder
from streameval.integrations.spark.job import MICRO_BATCH_PROPERTY, Job
from streameval.integrations.spark.options import spark_settings
from streameval.integrations.spark.report import by_role
from streameval.monitor.snapshots import Snapshots
from streameval.pipeline.baselines import load_baselines
from streameval.result import Result
from streameval.settings import Role
from streameval.snapshot import Snapshot
from streameval.utils.limits import MAX_SECONDS_AHEAD
from streameval.utils.units import parse_seconds
from streameval.web.server import serve

logger = logging.getLogger(__name__)

_ROCKSDB = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"
_PROVIDER = "spark.sql.streaming.stateStore.providerClass"
# Outcomes whose times advance this much faster than the clock are old ones, being caught up on.
_CATCH_UP_SPEED = 10


def watch(
    predictions: DataFrame,
    labels: DataFrame | None = None,
    *,
    checkpoint: str | PathLike[str],
    trigger: str | float = "10s",
    clock: Callable[[], float] = time.time,
    **settings: Any,
) -> Watch:
    """Start a streaming query, and serve /metrics and the page from the driver.

    ``checkpoint`` is Spark's checkpoint location, and ``trigger`` the time between micro-batches.
    ``settings`` are the options of ``streameval watch``.
    """
    frames = by_role(predictions, labels, streaming=True)
    try:
        interval = parse_seconds(trigger)
    except ValueError as error:
        raise SettingsError(f"trigger cannot be {trigger!r}: {error}") from None
    job = Job.of(spark_settings(settings, True, labels is not None), True, frames, clock())
    return Watch(job, frames, fspath(checkpoint), interval, clock)


class Watch:
    """A running monitor. ``url`` is its page, and ``query`` is Spark's StreamingQuery."""

    def __init__(
        self,
        job: Job,
        frames: dict[Role, DataFrame],
        checkpoint: str,
        interval: float,
        clock: Callable[[], float],
    ) -> None:
        self._clock, self._interval = clock, interval
        self._lock = threading.RLock()
        self._failure: BaseException | None = None
        self._last_outcome: tuple[float, float] | None = None  # its time, and when it was merged
        self._catching_up_until = -inf
        self.query: Any = None
        spark = frames["predictions"].sparkSession
        file_system = spark.sparkContext._jsc.hadoopConfiguration().get("fs.defaultFS")
        folder = state_folder(checkpoint, job.settings.state, file_system)
        with ExitStack() as stack:
            self._checkpoint = Checkpoint(job, folder)
            stack.callback(self._close_state)
            self._driver = self._checkpoint.driver
            load_baselines(self._driver, job.settings)
            self._snapshots = Snapshots(self._driver, paced=False)
            self._snapshots.sources = self._driver.sources()
            hooks: dict[str, Any] = {"reset_baseline": self.reset_baseline, "healthy": self.healthy}
            self.url = stack.enter_context(
                serve(job.settings, self.snapshot, history=self.history_view, **hooks)
            )
            writer = query.rows_to_count(job, frames).writeStream
            writer = writer.foreachBatch(self._run).option("checkpointLocation", checkpoint)
            with _streaming_defaults(spark):
                self.query = writer.trigger(processingTime=f"{interval:f} seconds").start()
            stack.callback(self.query.stop)
            self._resources = stack.pop_all()
        logger.info("serving on %s", self.url)

    def _run(self, rows: DataFrame, batch: int) -> None:
        context = rows.sparkSession.sparkContext
        with self._changing():
            query_id = context.getLocalProperty("sql.streaming.queryId")
            micro_batch = self._checkpoint.begin(query_id, batch, self._clock())
        # Spark runs all of a micro-batch's tasks from here, so each sees this property.
        context.setLocalProperty(MICRO_BATCH_PROPERTY, msgspec.json.encode(micro_batch).decode())
        # A replay must run too, or Spark's state store would miss its rows.
        aggregate = query.aggregate(self._driver.job, rows)
        with self._changing():
            self._checkpoint.end(aggregate, now := self._clock())
            self._note_pace(now, took=now - micro_batch.now)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """After a failure, memory may be ahead of the state, so nothing more is committed."""
        with self._lock:
            if self._failure:
                raise self._failure
            try:
                yield
            except BaseException as error:
                self._failure = error
                raise

    def _note_pace(self, now: float, took: float) -> None:
        """Drift pages no one while the next micro-batch may bring more of a backlog."""
        times = [model.counters.last_outcome_time for model in self._driver.models.values()]
        newest = max(filter(None, times), default=now)
        before, then = self._last_outcome or (-inf, now)
        fast = newest - before > _CATCH_UP_SPEED * (now - then)
        old = newest < now - MAX_SECONDS_AHEAD
        self._catching_up_until = now + 2 * (took + self._interval) if fast and old else -inf
        self._last_outcome = newest, now

    def snapshot(self) -> Snapshot:
        """Every result, with the record counts and alerts, as of the last micro-batch."""
        with self._lock:
            now = self._clock()
            self._snapshots.catching_up = now < self._catching_up_until
            return self._snapshots.take(now)

    def result(
        self,
        model: str | None = None,
        window: str | None = None,
        slice: tuple[str, object] | None = None,
    ) -> Result:
        """See `Snapshot.result`."""
        return self.snapshot().result(model, window, slice)

    def history_view(self, model: str | None = None) -> HistoryView | None:
        with self._lock:
            return self._driver.history_view(model, self._clock(), self._lock)

    def reset_baseline(self, model: str | None = None) -> None:
        """Accept today's quality as normal, for one model or all."""
        with self._lock:
            self._driver.reset_baseline(model)
            with self._changing():
                self._checkpoint.commit(self._clock())

    def healthy(self) -> bool:
        return self._failure is None and (self.query is None or bool(self.query.isActive))

    def wait(self, timeout: float | None = None) -> None:
        """Block until the query stops or the timeout passes. Raises whatever stopped it."""
        try:
            self.query.awaitTermination(timeout)
        except pyspark.errors.StreamingQueryException:
            if isinstance(self._failure, StreamevalError):
                raise self._failure from None
            raise

    def stop(self) -> None:
        self._resources.close()

    def _close_state(self) -> None:
        with self._lock:
            self._checkpoint.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


@contextmanager
def _streaming_defaults(spark: SparkSession) -> Iterator[None]:
    """Settings for the query started within, wherever the session has none of its own."""
    defaults = {
        _PROVIDER: _ROCKSDB,  # Spark's default keeps every row in the executors' heap.
        "spark.sql.streaming.stateStore.rocksdb.changelogCheckpointing.enabled": "true",
        "spark.sql.streaming.noDataMicroBatches.enabled": "false",
    }
    version = tuple(map(int, spark.version.split(".")[:2]))
    if version >= (4, 3) and spark.conf.get(_PROVIDER, _ROCKSDB) == _ROCKSDB:
        # Earlier formats scan all of the state in every micro-batch to find what has expired.
        defaults["spark.sql.streaming.join.stateFormatVersion"] = "4"
    unset = [key for key in defaults if spark.conf.get(key, None) is None]
    for key in unset:
        spark.conf.set(key, defaults[key])
    try:
        yield
    finally:
        for key in unset:
            spark.conf.unset(key)
