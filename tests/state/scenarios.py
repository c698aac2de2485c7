"""States that every later release must open. To save them from the installed release:

python -m tests.state.scenarios FOLDER
"""

import csv
import fcntl
import json
import os
import pickle
import shutil
import sys
import urllib.request
from contextlib import closing, contextmanager
from pathlib import Path

from streameval import Evaluator, Monitor
from testkit.kafka import Cluster
from tests.state import traffic
from tests.state.traffic import NOW, SAVED_ROWS
from tests.support import eventually, watching, write_jsonl

_LAUNCHER = [sys.executable, str(Path(__file__).with_name("launcher.py"))]
BEFORE, AFTER = slice(SAVED_ROWS), slice(SAVED_ROWS, None)


@contextmanager
def original_folder(name):
    """A state names its files by absolute path, so this is where they were when it was saved."""
    folder = Path(f"/tmp/streameval-saved-{name}")
    with open(f"{folder}.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder)


def append_csv(path, records):
    with open(path, "a", newline="") as file:
        writer = csv.DictWriter(file, list(records[0]), lineterminator="\n")
        if not file.tell():
            writer.writeheader()
        writer.writerows(records)


class Scenario:
    """Files for `watch`, written up to the saved point and then beyond it."""

    models = ("fraud",)
    saving_options = ()

    def __init__(self, folder):
        self.folder = folder
        self.rows = {model: traffic.rows(model) for model in self.models}
        self.environment = {"NOW": str(NOW)}
        self.records = 0

    def watch(self, *options):
        shared = ("--by", "region", "--weight-field", "weight", "--state", "state")
        arguments = (*self.options, *options, *shared)
        environment = os.environ | self.environment
        return watching(*arguments, command=_LAUNCHER, cwd=self.folder, env=environment)

    def write(self, name, records):
        (append_csv if name.endswith(".csv") else write_jsonl)(self.folder / name, records)
        self.records += len(records)

    def push(self, watch, part):
        pass

    def caught_up(self, watch):
        eventually(lambda: watch.results()["records"]["read"] >= self.records)

    def close(self):
        pass


class Unjoined(Scenario):
    """One CSV log that carries its labels, with a learned baseline."""

    options = ("log.csv",)

    def write_part(self, part):
        self.write("log.csv", self.rows["fraud"][part])


class Assumed(Scenario):
    """Only positives are labelled, and the last hour's predictions are still waiting."""

    options = ("log.jsonl", "--labels", "ids.csv", "--label-value", "1", "--assume-label", "0")
    options += ("--label-wait", "1h")

    def write_part(self, part):
        records = self.rows["fraud"][part]
        self.write("log.jsonl", traffic.predictions(records))
        found = [each for each in traffic.labels(records) if each.pop("label")]
        self.write("ids.csv", found)


class Joined(Scenario):
    """A model each from a file, Kafka and pushes, with late labels and a baseline file."""

    models = ("fraud", "topics", "pushed")
    options = ("log.jsonl", "kafka://127.0.0.1:1/topics", "http", "--labels", "labels.csv")
    options += ("--config", "config.toml")
    saving_options = ("--disk-budget", "8MB")  # small enough to seal segments

    def __init__(self, folder):
        super().__init__(folder)
        write_jsonl(folder / "baseline.jsonl", traffic.rows("fraud", broken=False)[:3_000])
        (folder / "config.toml").write_text('[models.fraud]\nbaseline = "baseline.jsonl"\n')
        self.cluster = Cluster(brokers=1)
        self.cluster.create("topics", 2)
        self.environment["BROKERS"] = self.cluster.address

    def write_part(self, part):
        self.write("log.jsonl", traffic.predictions(self.rows["fraud"][part]))
        messages = traffic.predictions(self.rows["topics"][part])
        for partition in (0, 1):
            self.cluster.send("topics", messages[partition::2], partition=partition)
        self.records += len(messages) + len(self.rows["pushed"][part])
        if part == BEFORE:
            self.write("log.jsonl", [{"id": "no-prediction"}])
        labels = traffic.labels_before_saving if part == BEFORE else traffic.labels_after_saving
        self.write("labels.csv", [each for rows in self.rows.values() for each in labels(rows)])

    def push(self, watch, part):
        body = json.dumps(traffic.predictions(self.rows["pushed"][part])).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{watch.url}/v1/predictions", body, headers)
        urllib.request.urlopen(request, timeout=60).close()

    def close(self):
        self.cluster.close()


WATCHES = {"unjoined": Unjoined, "assumed": Assumed, "joined": Joined}
MONITORED = ("fraud", "topics")
EVALUATORS = {
    "total": ("fraud", {}),
    "rows": ("fraud", {"window": 1_000, "threshold": 0.5}),
    "hours": ("fraud", {"window": "6h", "positive": 1}),
    "classes": ("topics", {"window": 1_000, "classes": traffic.TOPICS}),
}


def stopped_clock():
    return NOW


def open_monitor(folder):
    return Monitor(state=folder / "state", by="region", clock=stopped_clock)


def feed_monitor(monitor, part):
    labels = traffic.labels_before_saving if part == BEFORE else traffic.labels_after_saving
    for rows in map(traffic.rows, MONITORED):
        for record in traffic.predictions(rows[part]):
            record["score"] = record.pop("scores", None) or record["score"]
            monitor.log_prediction(**record)
        for record in labels(rows):
            monitor.log_label(**record)


def feed_evaluator(evaluator, records):
    for each in records:
        score = each.get("scores") or each["score"]
        evaluator.update(
            each["label"], each["prediction"], score, each.get("weight"), each["timestamp"]
        )


def figures_of(result):
    """What must stay as it was. Intervals and wording may improve."""
    return {key: result[key] for key in ("outcomes", "metrics", "classes", "confusion")}


def figures(document):
    def name(result):
        return f"{result['model']} {result['window']} {result['slice']}"

    counters = ("predictions", "outcomes", "label_corrections", "pending", "class_counts")
    alert = ("model", "slice", "metric", "kind", "fired_at_outcome", "resolved_at_outcome")
    return {
        "results": {name(result): figures_of(result) for result in document["results"]},
        "records": document["records"],
        "models": {
            name: {key: model[key] for key in counters}
            for name, model in document["models"].items()
        },
        "baselines": {name: each["drift"]["baseline"] for name, each in document["models"].items()},
        "alerts": [{key: each[key] for key in alert} for each in document["alerts"]],
    }


def _archive(folder, expected, target):
    (folder / "state" / "streameval.lock").unlink(missing_ok=True)
    (folder / "state" / "figures.json").write_text(json.dumps(expected))
    shutil.make_archive(str(target), "xztar", folder / "state")


def save(into):
    for name, kind in WATCHES.items():
        with original_folder(name) as folder, closing(kind(folder)) as scenario:
            scenario.write_part(BEFORE)
            with scenario.watch(*kind.saving_options) as watch:
                scenario.push(watch, BEFORE)
                scenario.caught_up(watch)
            with scenario.watch(*kind.saving_options) as watch:
                expected = figures(watch.results())
            _archive(folder, expected, into / name)
    with original_folder("monitor") as folder:
        with open_monitor(folder) as monitor:
            feed_monitor(monitor, BEFORE)
        _archive(folder, figures(monitor.snapshot().to_dict()), into / "monitor")
    with original_folder("evaluators") as folder:
        (folder / "state").mkdir()
        expected = {}
        for name, (model, options) in EVALUATORS.items():
            evaluator = Evaluator(**options, **{"clock": stopped_clock} if name == "hours" else {})
            feed_evaluator(evaluator, traffic.rows(model)[BEFORE])
            expected[name] = figures_of(evaluator.result().to_dict())
            (folder / "state" / f"{name}.pickle").write_bytes(pickle.dumps(evaluator))
        _archive(folder, expected, into / "evaluators")


if __name__ == "__main__":
    from tests.state import scenarios  # A pickle must not name its clock as part of __main__.

    scenarios.save(Path(sys.argv[1]).resolve())
