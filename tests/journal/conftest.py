import pytest

from tests.pipeline.watcher import shorten_waits


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    shorten_waits(monkeypatch.setattr)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs").mkdir()


@pytest.fixture
def log(tmp_path):
    return tmp_path / "logs" / "app.jsonl"
