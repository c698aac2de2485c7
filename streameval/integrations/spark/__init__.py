"""The same evaluation on Apache Spark, for more rows than one machine can keep.

Spark distributes the rows, keeps them by id and recovers from failures. Executors run streameval's
own reading, matching and counting on them, and only summaries reach the driver.
"""

from streameval.integrations.spark.report import evaluate
from streameval.integrations.spark.stream import Watch, watch

__all__ = ["Watch", "evaluate", "watch"]
