import pytest

from tests.pipeline.watcher import shorten_waits


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    shorten_waits(monkeypatch.setattr)


@pytest.fixture
def server(s3_server):
    """For a test that stops it, or changes its users."""
    yield s3_server
    s3_server.start()
