"""The peer of `benchmarks.keeping_up`: a dict feeding river, served by prometheus-client.

It keeps one window for each model and slice, stores nothing and looks for no drift. It looks at its
sources twice a second, so that a line shows within a second at the least cost.
"""

import sys
import time
from collections import Counter, defaultdict
from http.server import BaseHTTPRequestHandler, HTTPServer

from orjson import loads
from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from benchmarks.peers import RiverPeer

POLL_SECONDS = 0.5
METRICS = ("accuracy", "f1_macro", "f1_micro", "roc_auc")


class Monitor:
    def __init__(self):
        self.predictions, self.labels = {}, {}
        self.windows, self.outcomes = defaultdict(RiverPeer), Counter()

    def add_predictions(self, lines):
        for record in map(loads, lines):
            if (label := self.labels.pop(record["id"], None)) is None:
                self.predictions[record["id"]] = record
            else:
                self.count(record, label)

    def add_labels(self, lines):
        for record in map(loads, lines):
            if (prediction := self.predictions.pop(record["id"], None)) is None:
                self.labels[record["id"]] = record["label"]
            else:
                self.count(prediction, record["label"])

    def count(self, record, label):
        model, prediction, score = record["model"], record["prediction"], record["score"]
        self.windows[model, ""].update(label, prediction, score)
        self.windows[model, record["region"]].update(label, prediction, score)
        self.outcomes[model] += 1

    def collect(self):
        gauges = [GaugeMetricFamily(key, key, labels=["model", "region"]) for key in METRICS]
        for labels, window in list(self.windows.items()):
            for gauge, value in zip(gauges, window.read(), strict=True):
                gauge.add_metric(labels, value)
        outcomes = CounterMetricFamily("outcomes", "outcomes", labels=["model"])
        for model, count in list(self.outcomes.items()):
            outcomes.add_metric([model], count)
        return [*gauges, outcomes]


def follow_files(monitor, predictions, labels):
    with open(predictions, "rb") as first, open(labels, "rb") as second:
        rests = {first: b"", second: b""}
        while True:
            for file, add in ((first, monitor.add_predictions), (second, monitor.add_labels)):
                *lines, rests[file] = (rests[file] + file.read()).split(b"\n")
                add(lines)
            time.sleep(POLL_SECONDS)


def follow_kafka(monitor, address, partitions):
    from confluent_kafka import Consumer, TopicPartition

    adders = {"predictions": monitor.add_predictions, "labels": monitor.add_labels}
    config = {"bootstrap.servers": address, "group.id": "river", "enable.auto.commit": False}
    reader = Consumer(config | {"log_level": 0})
    reader.assign([TopicPartition(name, n, 0) for name in adders for n in range(int(partitions))])
    while True:
        while messages := reader.consume(500, 0):
            for topic, add in adders.items():
                add([message.value() for message in messages if message.topic() == topic])
        time.sleep(POLL_SECONDS)


def take_pushes(monitor, port):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            add = monitor.add_labels if self.path == "/v1/labels" else monitor.add_predictions
            add(self.rfile.read(int(self.headers["Content-Length"])).splitlines())
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()


if __name__ == "__main__":
    port, route, *arguments = sys.argv[1:]
    registry, monitor = CollectorRegistry(), Monitor()
    registry.register(monitor)
    start_http_server(int(port), "127.0.0.1", registry)
    {"file": follow_files, "Kafka": follow_kafka, "push": take_pushes}[route](monitor, *arguments)
