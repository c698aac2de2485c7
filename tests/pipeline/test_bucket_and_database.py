"""A SageMaker capture in a bucket, joined to labels in PostgreSQL, through crashes."""

import os
import random
import sys
import time
from datetime import UTC, datetime

import pytest

from testkit.platform_logs import capture
from tests.support import ROOT, Watch, eventually, report, watching

KILLS = int(os.environ.get("STREAMEVAL_KILLS", "4"))
ROWS = 150  # in an object
# The real command, with checkpoints so frequent that a kill may fall on any side of one.
_HURRIED = """
from streameval.cli.main import main
from tests.pipeline.watcher import shorten_waits
shorten_waits()
raise SystemExit(main())
"""
RUN = {"command": [sys.executable, "-c", _HURRIED], "cwd": ROOT}


def whole(results):
    result = next(r for r in results["results"] if r["window"] is None and r["slice"] is None)
    return result["confusion"], round(result["metrics"]["log_loss"], 9)


def captured(results):
    return next(source for source in results["sources"] if source["role"] == "predictions")


@pytest.mark.postgres
def test_watch_ends_where_a_report_on_local_copies_does(s3, postgres, tmp_path):
    draw, database, start = random.Random(19), postgres.create_database(), time.time() - 7200
    postgres.execute(database, "CREATE TABLE truth (id text PRIMARY KEY, label int)")
    objects, labels, unlabelled = {}, {}, []

    def write(key):
        """More requests in an object, which is overwritten if it exists."""
        for _ in range(ROWS):
            id, at = f"r{draw.getrandbits(64):x}", start + draw.uniform(0, 3600)
            when = datetime.fromtimestamp(at, UTC).isoformat()
            line = capture(id, f"{draw.random():.5f}", time=when)
            objects[key] = objects.get(key, "") + line + "\n"
            unlabelled.append(id)
        s3.put(key, objects[key].encode())

    def label(count):
        """Some requests, and correct a few earlier labels."""
        draw.shuffle(unlabelled)
        changes = {id: 1 - labels[id] for id in draw.sample(list(labels), min(10, len(labels)))}
        changes |= {unlabelled.pop(): draw.randrange(2) for _ in range(count)}
        labels.update(changes)
        upsert = """INSERT INTO truth SELECT * FROM unnest(%s::text[], %s::int[])
            ON CONFLICT (id) DO UPDATE SET label = excluded.label"""
        postgres.execute(database, upsert, [list(changes), list(changes.values())])

    arguments = (s3.url, "--labels", database, "--label-query", "SELECT id, label FROM truth")
    arguments += ("--state", tmp_path / "state", "--poll-interval", "0.05s")
    for kill in range(KILLS):
        watch = Watch(*arguments, **RUN)
        try:
            watch.wait_until_up()
            for hour in (kill + 1, draw.randrange(kill + 1)):  # The second is late.
                for name in draw.sample(range(6), 4):
                    write(f"AllTraffic/2025/03/04/{hour:02}/{name}.jsonl")
            label(len(unlabelled) * 2 // 3)
            time.sleep(draw.uniform(0, 0.3))
            assert watch.process.poll() is None, watch.log()
        finally:
            watch.process.kill()
            watch.process.wait()
    label(len(unlabelled) - 25)

    for key, text in objects.items():
        (path := tmp_path / "capture" / key).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    rows = postgres.execute(database, "SELECT id, label FROM truth")
    (tmp_path / "truth.csv").write_text("id,label\n" + "".join(f"{i},{y}\n" for i, y in rows))
    expected = report(tmp_path / "capture", "--labels", tmp_path / "truth.csv")
    assert expected["records"]["evaluated"] == len(labels)

    with watching(*arguments, **RUN) as watch:
        eventually(lambda: watch.results()["records"]["evaluated"] >= len(labels))
        eventually(lambda: whole(watch.results()) == whole(expected))
        eventually(lambda: not captured(watch.results())["bytes_behind"])
        results = watch.results()
    assert captured(results)["records"] == captured(expected)["records"]
    for kind in ("evaluated", "pending", "expired", "rejected"):
        assert results["records"][kind] == expected["records"][kind], kind
    assert not results["losses"]
