"""The stream behind saved_checkpoints/format-1.zip.

To save a checkpoint of the installed streameval, run this module with the archive's path. The
archive also holds the figures at the stop, and those after `second_half`.
"""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

from testkit.spark import session

START, HOUR = 1_800_000_000.0, 3600.0
STOP = START + 2 * HOUR
SCHEMAS = {
    "predictions": "id string, model string, score double, region string, timestamp double",
    "labels": "id string, label string, timestamp double",
}
_PLACEHOLDER = "/SAVED"
OPTIONS = {
    "by": "region",
    "window": ["1h", "24h"],
    "label_wait": "10h",
    "models": {"fraud": {"assume_label": "0"}},
}


def _rows(ids, time):
    """Predictions and their labels. The same id always gives the same score and label."""
    predictions, labels = [], []
    for id in ids:
        rng, common = random.Random(id), {"id": str(id), "timestamp": time}
        score, region = rng.random(), rng.choice(["eu", "us"])
        for model in ("churn", "fraud"):
            predictions.append(common | {"model": model, "score": score, "region": region})
        labels.append(common | {"label": str(int(rng.random() < score))})
    return predictions, labels


def _predictions(ids, time):
    return _rows(ids, time)[0]


def _labels(ids, time):
    return _rows(ids, time)[1]


def _corrections(ids, time):
    return [row | {"label": str(1 - int(row["label"]))} for row in _labels(ids, time)]


def first_half():
    """Steps of (time, predictions, labels). Ids 150-199 lack labels, and 200-209 predictions."""
    unscored = {"id": "unscored", "model": "churn", "timestamp": START}
    yield START, [*_predictions(range(200), START), unscored], _labels(range(100), START)
    labels = [*_labels([*range(100, 150), *range(200, 210)], STOP), *_corrections(range(5), STOP)]
    yield STOP, _predictions(range(3), START), labels


def second_half():
    """Pairs, corrects and repeats stored rows, then ends their wait."""
    now = STOP + HOUR / 2
    labels = [*_labels(range(150, 190), now), *_corrections(range(100, 107), now)]
    yield now, [*_predictions(range(200, 210), STOP), *_predictions(range(4), START)], labels
    now = START + 11 * HOUR
    yield now, _predictions([300], now), _labels([300], now)


class Stream:
    def __init__(self, spark, folder, now):
        from streameval.integrations.spark import watch

        self.folder, self.now = folder, now
        frames = []
        for role, schema in SCHEMAS.items():
            (folder / role).mkdir(parents=True, exist_ok=True)
            frames.append(spark.readStream.json(str(folder / role), schema))
        options = OPTIONS | {"listen": "127.0.0.1:0", "trigger": "0.2s", "clock": lambda: self.now}
        self.monitor = watch(*frames, checkpoint=folder / "checkpoint", **options)

    def feed(self, steps):
        """One side at a time, so that the micro-batches are always the same."""
        for self.now, *sides in steps:
            for role, rows in zip(SCHEMAS, sides, strict=True):
                staged = self.folder / "staged"
                staged.write_text("".join(json.dumps(row) + "\n" for row in rows))
                staged.rename(self.folder / role / f"{self.now:.0f}.json")
                self.monitor.query.processAllAvailable()
        return self.monitor.snapshot().to_dict()


def _replace_paths(folder, old, new):
    """Spark records the absolute paths of its input files and of its state's schema."""
    for pattern in ("sources/*/*", "state/*/_metadata/*/*"):
        for file in (folder / "checkpoint").glob(pattern):
            file.write_text(file.read_text().replace(str(old), str(new)))


def unpack(archive, folder):
    """Gives the saved figures."""
    shutil.unpack_archive(archive, folder)
    _replace_paths(folder, _PLACEHOLDER, folder)
    return json.loads((folder / "figures.json").read_text())


def save(archive):
    with tempfile.TemporaryDirectory() as path, session("local[1]") as spark:
        running, saved = Path(path) / "running", Path(path) / "saved"
        stream = Stream(spark, running, START)
        with stream.monitor:
            figures = {"stopped": stream.feed(first_half())}
        shutil.copytree(running, saved, ignore=shutil.ignore_patterns(".*.crc"))
        _replace_paths(saved, running, _PLACEHOLDER)
        stream = Stream(spark, running, STOP)
        with stream.monitor:
            figures["continued"] = stream.feed(second_half())
        (saved / "figures.json").write_text(json.dumps(figures))
        shutil.make_archive(archive.removesuffix(".zip"), "zip", saved)


if __name__ == "__main__":
    save(sys.argv[1])
