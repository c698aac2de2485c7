"""Logs and monitors for the views to show."""

import base64
import gzip
import re

import numpy as np

from streameval.monitor import Monitor
from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from tests.support import write_jsonl

NOW = 1_800_000_000.0
AWKWARD = (
    "<img src=x onerror=window.ran=1>",
    "</script><script>window.ran=1</script>",
    "<!--<script>",
    "[bold red]x[/]",
    "a\x1b[2Jb",
    "__proto__",
    "$app :smile:",
)


def reported(folder, records, **options):
    log = write_jsonl(folder / "log.jsonl", records)
    return evaluate_files(load_settings(sources=str(log), **options))


def report_data(page):
    """The JSON that an HTML report holds."""
    packed = re.search(r'id="data">(.*?)<', page.read_text())[1]
    return gzip.decompress(base64.b64decode(packed)).decode()


def awkward_records():
    """Every awkward name as a class, a slice value and a model."""
    return [
        {"label": label, "prediction": prediction, "model": model, "region": label}
        for model in AWKWARD
        for label in AWKWARD
        for prediction in (label, AWKWARD[0])
    ]


def drifting_records(rows=24_000):
    """Accuracy 0.9, except in region eu for a stretch in the middle. A row every 30 s."""
    random = np.random.default_rng(0)
    for row in range(rows):
        region = ("eu", "us", "asia")[row % 3]
        broken = region == "eu" and 10_000 <= row < 13_000
        label = int(random.random() < 0.4)
        prediction = label if random.random() < (0.4 if broken else 0.9) else 1 - label
        score = (prediction + random.random()) / 2
        record = {"timestamp": 1_704_067_200 + 30 * row, "region": region, "label": label}
        yield record | {"prediction": prediction, "score": score}


def fleet(models=20, classes=1000, slices=60, rows=3000, **options):
    random = np.random.default_rng(1)
    monitor = Monitor(by="shop", drift_detector="none", **options)
    for model in range(models):
        truth = np.arange(rows) % classes
        wrong = random.random(rows) < 0.1 + model / 100
        prediction = np.where(wrong, random.integers(0, classes, rows), truth)
        shop = random.integers(0, slices, rows)
        monitor.update_many(truth, prediction, model=f"model-{model}", shop=shop)
    return monitor
