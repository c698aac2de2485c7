"""Small Spark sessions on the loopback address, for the tests and the benchmark."""

import os
import sys
from contextlib import contextmanager

ENVIRONMENT = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
OPTIONS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.sql.session.timeZone": "UTC",
}


@contextmanager
def session(master="local[2]", **options):
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    os.environ.update(ENVIRONMENT)
    spark = SparkSession.builder.master(master).config(map=OPTIONS | options).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    try:
        yield spark
    finally:
        spark.stop()
        # The JVM would otherwise stay for as long as this process.
        gateway, SparkContext._gateway, SparkContext._jvm = SparkContext._gateway, None, None
        gateway.shutdown()
        gateway.proc.stdin.close()
        gateway.proc.wait(60)
