"""Evaluate finished DataFrames."""

import time
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame

from streameval.errors import InputError
from streameval.integrations.spark import query
from streameval.integrations.spark.aggregate import Aggregate
from streameval.integrations.spark.driver import Driver
from streameval.integrations.spark.job import Job
from streameval.integrations.spark.label_checks import measure_maturity
from streameval.integrations.spark.options import spark_settings
from streameval.monitor.snapshots import Snapshots
from streameval.pipeline.baselines import load_baselines
from streameval.pipeline.report import why_nothing
from streameval.settings import Role
from streameval.snapshot import Snapshot

_NO_DRIFT = "On Spark, drift is judged from one period to the next; give every='1d' to look for it."


def evaluate(df: DataFrame, labels: DataFrame | None = None, **settings: Any) -> Snapshot:
    """Evaluate predictions, joining ``labels`` on id if the truth is not in their rows.

    ``settings`` are the options of ``streameval report``. The snapshot's ``result()`` holds the
    metrics, and its ``to_dict()`` is the form of ``report --json``.
    """
    frames = by_role(df, labels, streaming=False)
    now = time.time()
    job = Job.of(spark_settings(settings, False, labels is not None), False, frames, now)
    data = query.aggregate(job, query.rows_to_count(job, frames))
    # Which predictions are too new for an assumed label is known only once all labels are read.
    if maturity := measure_maturity(job, Aggregate.from_bytes(data, job.fingerprint())):
        job = replace(job, maturity=maturity)
        data = query.aggregate(job, query.rows_to_count(job, frames))
    driver = Driver(job)
    load_baselines(driver, job.settings)
    driver.merge(data, now)
    driver.finish(now)
    snapshots = Snapshots(driver, paced=False)
    snapshots.sources = driver.sources()
    snapshot = snapshots.take(now)
    if not snapshot.records.evaluated:
        raise InputError(why_nothing(snapshot))
    if job.settings.every or job.settings.drift_detector == "none":
        return snapshot
    return replace(snapshot, notes=[*snapshot.notes, _NO_DRIFT])


def by_role(
    predictions: DataFrame, labels: DataFrame | None, streaming: bool
) -> dict[Role, DataFrame]:
    frames: dict[Role, DataFrame] = {"predictions": predictions}
    if labels is not None:
        frames["labels"] = labels
    for role, frame in frames.items():
        if not isinstance(frame, DataFrame):
            raise InputError(f"{role} must be a Spark DataFrame, not {type(frame).__name__}")
        if frame.isStreaming != streaming:
            remedy = "read it with readStream, or call evaluate()" if streaming else "call watch()"
            raise InputError(f"{role} is {'not ' * streaming}a streaming DataFrame; {remedy}")
    return frames
