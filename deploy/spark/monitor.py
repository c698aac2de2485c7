"""Follow two folders of Parquet files, and serve streameval's metrics from Spark's driver.

    spark-submit --master spark://HOST:7077 deploy/spark/monitor.py \\
        --predictions FOLDER --labels FOLDER --checkpoint FOLDER --config streameval.toml

For Kafka or Delta, change `stream`: any streaming DataFrame with named columns will do.
"""

import argparse

from pyspark.sql import DataFrame, SparkSession

from streameval.integrations.spark import watch
from streameval.settings import read_config


def stream(spark: SparkSession, folder: str, files: int) -> DataFrame:
    schema = spark.read.parquet(folder).schema
    return spark.readStream.schema(schema).option("maxFilesPerTrigger", files).parquet(folder)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--predictions", required=True, help="a folder with at least one file")
    parser.add_argument("--labels", help="the same, if the truth is not in the predictions")
    parser.add_argument("--checkpoint", required=True, help="a folder that every node can reach")
    parser.add_argument("--config", help="streameval's options, as TOML")
    parser.add_argument("--files", type=int, default=1000, help="the most files in a micro-batch")
    arguments = parser.parse_args()

    spark = SparkSession.builder.appName("streameval").getOrCreate()
    predictions = stream(spark, arguments.predictions, arguments.files)
    labels = stream(spark, arguments.labels, arguments.files) if arguments.labels else None
    settings = read_config(arguments.config) if arguments.config else {}
    with watch(predictions, labels, checkpoint=arguments.checkpoint, **settings) as monitor:
        print(f"streameval is at {monitor.url}", flush=True)
        monitor.wait()


if __name__ == "__main__":
    main()
