"""Follow files while they change, and report on the same files."""

import json
import random
import time
from contextlib import contextmanager

import pytest

from streameval.pipeline.live import Pipeline
from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from tests.pipeline.watcher import settle
from tests.sources.rig import append, text

NOW = int(time.time())
both = pytest.mark.parametrize("down", [False, True])


@contextmanager
def watch(*sources, **options):
    with Pipeline(load_settings(sources=list(map(str, sources)), state="state", **options)) as run:
        yield run


def after(change, *sources, down=False, **options):
    with watch(*sources, **options) as run:
        settle(run)
        if not down:
            change()
            return settle(run)
    change()
    with watch(*sources, **options) as run:
        return settle(run)


def report(*sources, **options):
    return evaluate_files(load_settings(sources=list(map(str, sources)), **options))


def figures(snapshot):
    result = snapshot.result()
    return result.outcomes, result.accuracy, result.f1_macro


def lines(count, start=0, kind="id"):
    rows = []
    for number in range(start, start + count):
        chance = random.Random(number)
        row = {"label": chance.randrange(2), "prediction": chance.randrange(2)}
        extra = {"id": number, "time": NOW - 5000 + number // 20, "score": chance.random()}
        rows.append(json.dumps(row | {key: extra[key] for key in kind.split()}))
    return rows


def flipped(line):
    row = json.loads(line)
    return json.dumps(row | {"label": 1 - row["label"]})


def replace_file(path, rows):
    path.with_name("draft.tmp").write_text(text(rows))
    path.with_name("draft.tmp").rename(path)


def changed(rows, which, **fields):
    """Each of ``fields`` is a function of the old value."""
    records = [json.loads(row) for row in rows]
    for record in records[which]:
        record |= {name: change(record.get(name)) for name, change in fields.items()}
    return list(map(json.dumps, records))


def labels_apart(joined, count):
    append("labels.csv", ["id,label", *(f"{n},{n % 2}" for n in range(0, count, 3))])
    return {"labels": ["labels.csv"]} if joined else {}


def predictions_of_one(count=10):
    append("p.csv", ["id,time,prediction", *(f"{n},{NOW - 100},1" for n in range(count))])
