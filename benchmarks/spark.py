"""``evaluate`` beside MLlib's evaluators, and the costs from which a cluster is sized."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from pyspark.ml.evaluation import BinaryClassificationEvaluator, MulticlassClassificationEvaluator
from pyspark.sql import functions as sql

from benchmarks.harness import Row, main, race, timed
from streameval.integrations.spark import evaluate, query, watch
from streameval.integrations.spark.job import Job
from streameval.integrations.spark.options import spark_settings
from testkit.spark import session

ROWS = 20_000_000
STREAM_PAIRS = 200_000  # in each micro-batch
STREAM_BATCHES = 4
CORES = 2


def outcomes(spark, start: int, end: int):
    rows = spark.range(start, end, numPartitions=CORES).withColumn("score", sql.rand(start))
    return rows.withColumns(
        {
            "label": (sql.rand(end + CORES) < sql.col("score")).cast("double"),
            "prediction": (sql.col("score") >= 0.5).cast("double"),
        }
    )


def stored(frame, folder: Path):
    frame.write.parquet(str(folder))
    return frame.sparkSession.read.parquet(str(folder))


def ours(frame) -> tuple[float, float, float]:
    result = evaluate(frame).result()
    return result.accuracy, result.f1_weighted, result.roc_auc


def mllib(frame) -> tuple[float, float, float]:
    counting = (MulticlassClassificationEvaluator(metricName=name) for name in ("accuracy", "f1"))
    accuracy, f1 = (evaluator.evaluate(frame) for evaluator in counting)
    return accuracy, f1, BinaryClassificationEvaluator(rawPredictionCol="score").evaluate(frame)


def agree(one, other) -> bool:
    return all(
        abs(a - b) < limit for a, b, limit in zip(one, other, (1e-9, 1e-9, 1e-4), strict=True)
    )


def driver_bytes(frame) -> int:
    frames = {"predictions": frame}
    job = Job.of(spark_settings({}, live=False, joining=False), False, frames, time.time())
    return len(query.aggregate(job, query.rows_to_count(job, frames)))


def batch_rows(spark, folder: Path, rows: int) -> Iterator[Row]:
    small = stored(outcomes(spark, 0, rows // 100), folder / "small")
    large = stored(outcomes(spark, 0, rows), folder / "large")
    ours(small), mllib(small)  # Warm the JVM and the Python workers.
    peers = {"MLlib": lambda: mllib(large)}
    yield race(f"Spark `evaluate`, {rows:,} rows", lambda: ours(large), peers, agree, rows, 2, 1)
    few, many = driver_bytes(small), driver_bytes(large)
    # Counts take a wider integer type as they grow, but there are no more of them.
    figure, detail = f"{many / few:.2f}× for 100× the rows", f"{few:,} and {many:,} bytes"
    yield Row("Spark bytes to the driver", figure, "under 1.5×", many < 1.5 * few, detail)


def stream_rows(spark, folder: Path, pairs: int) -> Iterator[Row]:
    """Each micro-batch has new predictions, and the labels of those in the one before."""
    now = time.time()
    for batch in range(STREAM_BATCHES + 1):
        rows = outcomes(spark, batch * pairs, (batch + 1) * pairs).coalesce(1)
        rows = rows.withColumns(
            {"id": sql.md5(sql.col("id").cast("string")), "timestamp": sql.lit(now)}
        )
        rows.drop("label").write.parquet(str(folder / "waiting" / f"predictions{batch}"))
        rows.select("id", "label", "timestamp").write.parquet(
            str(folder / "waiting" / f"labels{batch + 1}")
        )

    def deliver(side: str, batch: int) -> None:
        for file in (folder / "waiting").glob(f"{side}{batch}/*.parquet"):
            file.rename(folder / side / file.name)

    def stream(side: str):
        (folder / side).mkdir()
        schema = spark.read.parquet(str(folder / "waiting" / f"{side}1")).schema
        return spark.readStream.schema(schema).parquet(str(folder / side))

    frames, seconds = (stream("predictions"), stream("labels")), []
    options = {"checkpoint": folder / "checkpoint", "listen": "127.0.0.1:0", "trigger": "0.1s"}
    with watch(*frames, **options) as monitor:
        for batch in range(STREAM_BATCHES + 1):
            deliver("predictions", batch), deliver("labels", batch)
            seconds.append(timed(monitor.query.processAllAvailable)[0])
        if monitor.result().outcomes != STREAM_BATCHES * pairs:
            raise AssertionError(f"the stream joined {monitor.result().outcomes} pairs")
        progress = [each for each in monitor.query.recentProgress if each["stateOperators"]][-1]
    rate = STREAM_BATCHES * pairs / sum(seconds[1:]) / CORES
    yield Row(
        "Spark `watch` with labels", f"{rate:,.0f} pairs/s a core", detail=f"{pairs:,} a batch"
    )
    size = progress["stateOperators"][0]["customMetrics"]["rocksdbSstFileSize"]
    retained = (STREAM_BATCHES + 0.5) * pairs
    detail = "32-character ids, with times and one score"
    yield Row("Spark state store", f"{size / retained:.0f} bytes a pair", detail=detail)


def run(scale: float) -> Iterator[Row]:
    # A snapshot at every micro-batch writes the state store's files, so that they can be measured.
    options = {
        "spark.driver.memory": "6g",
        "spark.sql.streaming.stateStore.minDeltasForSnapshot": "1",
    }
    with tempfile.TemporaryDirectory() as path, session(f"local[{CORES}]", **options) as spark:
        yield from batch_rows(spark, Path(path), int(ROWS * scale))
        yield from stream_rows(spark, Path(path), int(STREAM_PAIRS * scale))


if __name__ == "__main__":
    main(run)
