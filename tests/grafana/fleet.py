"""A live monitor in which everything that the dashboards show is happening, with awkward names."""

import itertools
import json
import threading
import time
from contextlib import contextmanager

import numpy as np

from tests.deploy.servers import prometheus
from tests.support import eventually, watching, write_jsonl

MODEL = 'it\'s "risk" (v2)|churn+\\d'
OTHER_MODEL = "churn7"
CLASSES = ('not "ok"', "ok.*[a]\\")
REGIONS = ("eu|us", 'the "rest"', "<b>apac</b>", "$job")


class Traffic:
    """Scored predictions and their labels. A broken model fails in one region, and shifts."""

    def __init__(self, folder):
        self.predictions, self.labels = folder / "predictions.jsonl", folder / "labels.jsonl"
        self.broken = False
        self._ids = itertools.count()
        self._random = np.random.default_rng(1)

    def write(self, rows):
        predictions, labels = [], []
        for model in (MODEL, OTHER_MODEL):
            for _ in range(rows):
                prediction, truth = self._predict(model)
                predictions.append(prediction)
                if self._random.random() < 0.9:
                    labels.append(
                        {"id": prediction["id"], "label": truth, "timestamp": time.time()}
                    )
        predictions[0]["score"] = "high"
        write_jsonl(self.predictions, predictions)
        write_jsonl(self.labels, [*labels, labels[0], {"label": CLASSES[0]}])

    def write_past(self):
        """Five days of a model that is worse every night, and once broke and recovered."""
        ages = np.linspace(5, 0, 20_000)
        times = time.time() - ages * 86_400
        accuracy = np.where(abs(ages - 1) < 0.1, 0.2, 0.9 - 0.15 * (times % 86_400 < 6 * 3600))
        wrong = self._random.random(len(times)) > accuracy
        rows = zip(times, self._random.integers(2, size=len(times)), wrong, strict=True)
        write_jsonl(
            self.predictions,
            (
                {"id": next(self._ids), "timestamp": at, "model": "nightly", "region": REGIONS[0]}
                | {"label": CLASSES[truth], "prediction": CLASSES[truth ^ miss]}
                for at, truth, miss in rows
            ),
        )

    def _predict(self, model):
        random, broken = self._random, self.broken and model == MODEL
        region = REGIONS[random.integers(len(REGIONS))]
        score = random.beta(0.5, 0.25 if broken else 0.5)
        chance = 0.5 if broken and region == REGIONS[0] else score
        prediction = {
            "id": next(self._ids),
            "timestamp": time.time() - random.exponential(60),
            "model": model,
            "version": f"v{random.integers(1, 3)}",
            "region": region,
            "prediction": CLASSES[int(score >= 0.5)],
            "score": score,
        }
        return prediction, CLASSES[int(random.random() < chance)]


def other_tasks(folder):
    """A config file that adds a multi-label model and one that ranks."""
    rows = {"tagger": {"label": ["a", "b"], "prediction": ["a"]}}
    rows["ranker"] = {"label": CLASSES[0], "prediction": CLASSES[::-1]}
    options, tables = {"tagger": "multilabel = true\nfloor = []", "ranker": "top_k = 2"}, []
    for name, row in rows.items():
        log = write_jsonl(folder / f"{name}.jsonl", [row | {"id": f"{name}{n}"} for n in range(9)])
        tables.append(f"[models.{name}]\nsources = ['{log}']\n{options[name]}\n")
    for name in (MODEL, OTHER_MODEL, "nightly"):
        tables.append(f"[models.{json.dumps(name)}]\npositive = {json.dumps(CLASSES[1])}\n")
    (folder / "tasks.toml").write_text("".join(tables))
    return folder / "tasks.toml"


@contextmanager
def live_fleet(folder, healthy_seconds=0):
    """A Prometheus that scrapes the monitor, once the odd model's drift has been seen."""
    from confluent_kafka import Producer

    # The mock cluster lives as long as this producer.
    kafka = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = kafka.list_topics(timeout=30).brokers.values()
    kafka.produce("labels", json.dumps({"id": "early", "label": CLASSES[0]}))
    kafka.flush(30)
    traffic = Traffic(folder)
    traffic.write(12_000)
    traffic.write_past()
    stop = threading.Event()

    def trickle():
        while not stop.wait(0.25):
            traffic.write(250)

    arguments = (
        *(traffic.predictions, "--labels", traffic.labels, "--state", folder / "state"),
        *("--labels", f"kafka://127.0.0.1:{broker.port}/labels"),
        *("--by", "region", "--version-field", "version"),
        *("--at", "recall=0.8", "--config", other_tasks(folder)),
        *("--floor", "accuracy=0.9", "--floor", "f1_macro=0.5", "--floor", "roc_auc=0.5"),
    )
    with watching(*arguments) as watch, prometheus(folder, [watch.port]) as server:
        writer = threading.Thread(target=trickle)
        writer.start()
        try:
            eventually(lambda: watch.sample("streameval_baseline", model=MODEL))
            time.sleep(healthy_seconds)
            traffic.broken = True
            eventually(lambda: server.value("max(streameval_drift_active)") == 1)
            yield server
        finally:
            stop.set()
            writer.join()
