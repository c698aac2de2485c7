import os
from importlib.metadata import version
from importlib.util import find_spec

import pytest

from testkit.spark import session
from tests.support import program


@pytest.fixture(scope="package", autouse=True)
def pyspark_is_installed():
    if not find_spec("pyspark"):
        stop = pytest.fail if os.environ.get("STREAMEVAL_REQUIRE_EXTRAS") else pytest.skip
        stop('pyspark is not installed; install ".[spark]"')


@pytest.fixture(scope="package")
def spark(pyspark_is_installed):
    program("java")
    with session() as spark:
        assert spark.version == version("pyspark"), "SPARK_HOME names another Spark"
        yield spark
