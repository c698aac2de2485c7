from importlib.metadata import version

import pytest

from testkit.spark import session
from tests.support import program


@pytest.fixture(scope="package")
def spark():
    program("java")
    with session() as spark:
        assert spark.version == version("pyspark"), "SPARK_HOME names another Spark"
        yield spark
