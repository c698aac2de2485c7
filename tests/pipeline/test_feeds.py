"""A topic or database is known by its name, wherever it is reached."""

import sqlite3
from contextlib import closing

import pytest

from streameval.pipeline.feeds import feed_key, feeds_of, stored_key
from streameval.settings import load_settings
from tests.pipeline.driving import open_pipeline
from tests.support import eventually


def feeds(sources):
    query = {} if "kafka" in sources else {"query": "SELECT * FROM t"}
    return feeds_of(load_settings(sources=sources.split(), **query))


@pytest.mark.parametrize(
    ("before", "after", "kept"),
    [
        ("kafka://a:1/t", "kafka://a:1,b:1/t/", True),
        ("postgresql://me@a/shop", "postgres://you@b:5433/shop?sslrootcert=/etc/ca.crt", True),
        ("sqlite:////old/runs.db", "sqlite:////new/runs.db", True),
        ("kafka://a:1/t", "kafka://a:1/u", False),
        ("postgresql://me@a/shop", "postgresql://me@a/other", False),
        ("kafka://a:1/t", "kafka://b:1/t kafka://a:1/t", False),
        ("kafka://a:1/t", "kafka://b:1/t kafka://c:1/t", False),
        ("kafka://a:1/t kafka://b:1/t", "kafka://c:1/t", False),
    ],
)
def test_which_sources_keep_their_key(before, after, kept):
    stored, now = list(map(feed_key, feeds(before))), feeds(after)
    assert stored_key(now[0], now, stored) == (stored[0] if kept else feed_key(now[0]))


def test_a_database_that_moves_is_counted_once_and_its_edits_are_followed(tmp_path):
    def totals_after(statement, folder):
        with closing(sqlite3.connect(folder / "runs.db")) as database:
            database.executescript(statement)
        options = {"query": "SELECT * FROM t", "state": str(tmp_path / "state")}
        with open_pipeline(f"sqlite:///{folder}/runs.db", **options) as pipeline:
            eventually(lambda: not (pipeline.step() or pipeline._behind()))
            pipeline._checkpoint()
            result = pipeline.monitor.snapshot().result()
        return result.outcomes, result.accuracy

    (folder := tmp_path / "old").mkdir()
    rows = "CREATE TABLE t(id, label, prediction); INSERT INTO t VALUES (1, 1, 1), (2, 0, 0)"
    assert totals_after(rows, folder) == (2, 1.0)
    moved = folder.rename(tmp_path / "new")
    assert totals_after("UPDATE t SET label = 1", moved) == (2, 0.5)
