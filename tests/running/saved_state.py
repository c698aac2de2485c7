"""A small state that every later release must open. To save one for the current format:

python -m tests.running.saved_state
"""

import random
import shutil
import tempfile
from pathlib import Path

from streameval.state.store import VERSION
from tests.following.rig import append
from tests.running.driving import run_once
from tests.support import write_jsonl

SAVED = Path(__file__).with_name("saved_states")
PREDICTIONS, LABELLED = 400, 300

_chance = random.Random(1)
SCORES = [round(_chance.random(), 4) for _ in range(PREDICTIONS)]
TRUTH = [int(_chance.random() < score) for score in SCORES]


def write_logs(folder):
    records = [
        {"id": f"r{row}", "region": "ab"[row % 2], "score": score}
        for row, score in enumerate(SCORES)
    ]
    append(write_jsonl(folder / "predictions.jsonl", records), ["not a record"])
    append(folder / "labels.csv", ["id,label"])
    write_labels(folder, range(LABELLED))


def write_labels(folder, rows):
    append(folder / "labels.csv", [f"r{row},{TRUTH[row]}" for row in rows])


def watch(folder):
    options = {"by": "region", "label_wait": "36500d", "state": folder / "state"}
    return run_once(folder / "predictions.jsonl", labels=folder / "labels.csv", **options)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_logs(Path(name))
        watch(Path(name))
        print(shutil.make_archive(str(SAVED / f"format-{VERSION}"), "zip", Path(name) / "state"))
