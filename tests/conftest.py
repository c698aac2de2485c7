import os
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

from testkit.data import DATA
from testkit.postgres import PASSWORD, Postgres, programs
from testkit.s3 import S3Server
from tests.support import program, unavailable

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


# Each extra is also a marker, for the tests that need it.
EXTRAS = {"kafka": "confluent_kafka", "postgres": "psycopg", "spark": "pyspark"}


def pytest_itemcollected(item):
    if any(map(item.get_closest_marker, EXTRAS)):
        item.add_marker("extra")


def pytest_runtest_setup(item):
    for extra, module in EXTRAS.items():
        if item.get_closest_marker(extra) and not find_spec(module):
            stop = pytest.fail if os.environ.get("STREAMEVAL_REQUIRE_EXTRAS") else pytest.skip
            stop(f'{module} is not installed; install ".[{extra}]"')


@pytest.fixture(scope="session")
def data():
    """The folder of real predictions, which are read in place."""
    if not DATA.is_dir():
        unavailable(f"no real predictions at {DATA}; set STREAMEVAL_TEST_DATA")
    return DATA


@pytest.fixture(scope="session")
def postgres_server():
    if not programs():
        unavailable("PostgreSQL is not installed; .ci/install-tools installs it")
    server = Postgres()
    yield server
    server.close()


@pytest.fixture
def postgres(postgres_server, monkeypatch):
    """A running server, with its password in the environment. Mark the test ``postgres``."""
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    return postgres_server


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    server = S3Server(tmp_path_factory.mktemp("s3"), program("weed"))
    yield server
    server.close()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An empty prefix on a running server, which the environment points to."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_SESSION_TOKEN", raising=False)
    return s3_server.new_prefix()


@pytest.fixture(autouse=True)
def private_state(tmp_path_factory, monkeypatch):
    """Keep the default state folder out of the user's home."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("xdg")))
