"""One table in either database, and a live pipeline that polls it."""

import sqlite3
import time
import uuid
from contextlib import closing

from streameval.pipeline.live import Pipeline
from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from streameval.sources.sql.source import SqlSource
from streameval.utils import codec
from testkit.watch import eventually


class SqliteDatabase:
    def __init__(self, path):
        self.path, self.url = path, f"sqlite:///{path}"

    def run(self, script):
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(f"BEGIN; {script}; COMMIT")

    def rows(self, query):
        with closing(sqlite3.connect(self.path)) as connection:
            return connection.execute(query).fetchall()


class PostgresDatabase:
    def __init__(self, server):
        # A schema is far quicker to make than a database.
        self.server, self.schema = server, f"test{uuid.uuid4().hex}"
        self.url = server.url("postgres") + f"?options=-csearch_path%3D{self.schema}"
        self.run(f"CREATE SCHEMA {self.schema}; GRANT USAGE ON SCHEMA {self.schema} TO PUBLIC")

    def run(self, script):
        self.server.execute(self.url, script)

    def rows(self, query):
        return self.server.execute(self.url, query)


def reported(*sources, **options):
    return evaluate_files(load_settings(sources=sources, **options))


def polling(*sources, **options):
    return Pipeline(load_settings(sources=sources, poll_interval="0.01s", **options))


def cells(snapshot):
    """Each model's outcomes, by label and prediction."""
    results = snapshot.to_dict()["results"]
    return {
        (result["model"], cell["label"], cell["prediction"]): cell["count"]
        for result in results
        if result["slice"] is None and result["window"] is None
        for cell in result["confusion"]
        if cell["count"]
    }


def look(pipeline):
    while pipeline.step():
        pass
    pipeline._checkpoint()
    pipeline.monitor._snapshots.hurry()
    return pipeline.monitor.snapshot()


def until(pipeline, check):
    return eventually(lambda: check(snapshot := look(pipeline)) and snapshot, seconds=20)


def after_a_poll(pipeline):
    """The snapshot once every query has had a poll that began after now."""
    now = time.time()
    keys = [each.key for each in pipeline._sources if type(each.source) is SqlSource]

    def polled(_):
        stored = pipeline._store._database.execute("SELECT key, value FROM entries")
        parts = codec.unnest({key.decode(): value for key, value in stored})
        positions = (parts.get(key, {}).get("position") for key in keys)
        return all(each and (codec.decode(each)["polled_at"] or 0) > now for each in positions)

    return until(pipeline, polled)
