"""Tasks through a running monitor: pushes, edited files, history and restarts."""

import json
import time

import numpy as np
import pytest

from streameval import Client
from testkit.tasks import as_lists, multilabel_reference, tagged
from tests.pipeline.watcher import Watcher
from tests.support import eventually, fetch, watching
from tests.tasks.logs import write

TAGS = ["art", "news", "spam", "sport", "tech"]
TRUTH, PREDICTED, SCORES = tagged(400, 5, per_row=1.5)
DAY = 86_400


def agrees(found, rows=slice(None)):
    expected = multilabel_reference(TRUTH[rows], PREDICTED[rows])
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=1e-9)


def test_pushed_tags_reach_the_history_across_a_restart(tmp_path):
    arguments = ("http", "--multilabel", "--classes", ",".join(TAGS), "--state", tmp_path)
    start = (time.time() // DAY - 3) * DAY
    with watching(*arguments) as watch, Client(watch.url) as client:
        for row, scores in enumerate(SCORES):
            client.log_prediction(row, score=scores, timestamp=start + row * DAY / 200)
            client.log_label(row, {"art"}, timestamp=start + 2 * DAY)
    with watching(*arguments) as watch, Client(watch.url) as client:
        for row, flags in enumerate(TRUTH):
            client.log_label(row, flags if row % 2 else as_lists([flags], TAGS)[0])
        changed = np.count_nonzero((np.arange(5) == 0) != TRUTH, axis=1).astype(bool).sum()
        eventually(lambda: watch.sample("streameval_label_corrections_total") == changed)
        agrees(watch.results()["results"][0]["metrics"])
        days = json.loads(fetch(f"{watch.url}/api/history?model=default&every=1d"))["results"]
    first, second = (each["metrics"] for each in days if each["start"] is not None)
    agrees(first, slice(200))
    agrees(second, slice(200, None))


@pytest.mark.parametrize("edited", ["label", "prediction"])
def test_a_file_whose_tags_are_edited(edited, tmp_path):
    lists = {"label": as_lists(TRUTH, TAGS), "prediction": as_lists(PREDICTED, TAGS)}
    final = {"id": list(range(400))} | {k: list(map(json.dumps, v)) for k, v in lists.items()}
    log = tmp_path / "a.csv"
    write(log, **final | {edited: ['["art"]'] * 100 + final[edited][100:]})
    with Watcher(log, multilabel=True, state=str(tmp_path / "state")) as watcher:
        watcher.settle()
        watcher.kill()
        write(log, **final)
        total = watcher.settle()["results"][0]
    assert total["outcomes"] == 400
    agrees(total["metrics"])
