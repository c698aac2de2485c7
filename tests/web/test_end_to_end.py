"""Real monitors, killed and restarted under real senders."""

import csv
import gzip
import json
import os
import random
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPException

import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from streameval import Client, Monitor
from testkit.http import ask, jsonl
from testkit.kafka import Cluster
from tests.support import eventually, fetch, free_port, report, watching

APPLICATION = """
import os
from streameval import Client

client = Client(os.environ["MONITOR"], exit_seconds=25)
client.log_prediction("warm-up", 1, label=1)  # in the master, so it is queued during the forks

def app(environ, start_response):
    n = int(environ["QUERY_STRING"])
    client.log_prediction(n, 1, score=0.9)
    client.log_label(n, int(n % 4 > 0))
    start_response("200 OK", [])
    return [str(os.getpid()).encode()]
"""


class Restartable:
    def __init__(self, stack, *arguments):
        self._stack, self._arguments, self._port = stack, arguments, free_port()
        self.start()

    def start(self):
        self.watch = self._stack.enter_context(watching(*self._arguments, port=self._port))
        self.url = self.watch.url

    def kill(self):
        self.watch.process.kill()
        self.watch.process.wait()

    def after(self, records):
        """The results, once this many records have been read."""

        def read():
            results = self.watch.results()
            return results["records"]["read"] >= records and results

        return eventually(read)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def monitor(stack, tmp_path):
    return Restartable(stack, "http", "--state", tmp_path / "state")


def accuracy(results):
    return results["results"][0]["metrics"]["accuracy"]


def test_a_200_survives_kill_9_and_a_retry_counts_once(monitor):
    # With no ids, only the request's key can tell a retry from a new batch.
    body = jsonl([{"label": n % 4 > 0, "prediction": 1} for n in range(100)])
    stored, going = [], [True]

    def post(key):
        try:
            return ask(monitor.url, "/v1/predictions", body, {"Idempotency-Key": key}).status == 200
        except HTTPException:
            return False

    def send(sender):
        while going:
            key = f"{sender}-{len(stored)}"
            eventually(lambda key=key: post(key))
            stored.append(key)

    with ThreadPoolExecutor(3) as pool:
        senders = [pool.submit(send, sender) for sender in range(3)]
        try:
            for _ in range(2):
                eventually(lambda goal=len(stored) + 10: len(stored) > goal)  # noqa: B008
                monitor.kill()
                monitor.start()
        finally:
            going.clear()
        for sender in senders:
            sender.result()
    monitor.kill()
    monitor.start()
    assert ask(monitor.url, "/v1/predictions", body, {"Idempotency-Key": stored[-1]}).json() == {
        "records": 100,
        "repeated": True,
    }
    results = monitor.watch.results()
    assert (results["records"]["evaluated"], accuracy(results)) == (100 * len(stored), 0.75)


def test_single_events_are_visible_once_answered_and_survive_kill_9(monitor):
    def send(numbers):
        def post(n):
            return ask(monitor.url, "/v1/predictions", jsonl([{"label": n % 2, "prediction": 1}]))

        with ThreadPoolExecutor(5) as senders:
            assert {reply.status for reply in senders.map(post, numbers)} == {200}

    for turn in range(1, 4):
        send(range(20))
        assert monitor.watch.results()["records"]["evaluated"] == 220 * turn - 200
        send(range(200))
        monitor.kill()
        monitor.start()
        results = monitor.watch.results()
        assert (results["records"]["read"], accuracy(results)) == (220 * turn, 0.5)


def test_pushes_with_a_bad_token_are_counted_logged_and_shown(stack, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMEVAL_TOKEN", "s3cret")
    monitor = Restartable(stack, "http", "--state", tmp_path)

    def refused():
        labels = {"role": "predictions", "reason": "bad_token"}
        return monitor.watch.sample("streameval_refused_requests_total", **labels)

    assert refused() == 0
    for headers in [{}, {"Authorization": "Bearer s3cret-old"}] * 10:
        assert ask(monitor.url, "/v1/predictions", b"{}", headers).status == 401
    eventually(lambda: refused() == 20)
    page = eventually(lambda: "20 so far" in (text := fetch(f"{monitor.url}/api/page")) and text)
    assert "the token is wrong" in json.loads(page)["overview"]["empty"][1]
    log = monitor.watch.log()
    assert log.count("refused a push from 127.0.0.1 with 401") == 1
    assert "s3cret" not in log + page
    monitor.watch.stop()
    monitor.start()
    assert refused() == 20


def test_bad_input_costs_no_good_record_and_the_monitor_goes_on(monitor):
    def good(n):
        return b'{"id": %d, "label": 1, "prediction": 1}' % n

    deep = b'{"a":' * 10_000 + b"1" + b"}" * 10_000
    for body in (b"{", b'{\n "id": 0,\n', b"[%s,%s,7,%s]" % (good(1), deep, good(2))):
        assert ask(monitor.url, "/v1/predictions", body).status == 200
    lines = b'{"id": 3, "lab\n\xff\xfe\n%s\r\n%s' % (good(4), good(4))
    assert ask(monitor.url, "/v1/predictions", lines).status == 200
    assert ask(monitor.url, "/v1/predictions", [b"x" * 10**6] * 100).status == 413
    bomb = gzip.compress(bytes(2**20)) * 4000
    assert ask(monitor.url, "/v1/labels", bomb, {"Content-Encoding": "gzip"}).status == 413
    assert ask(monitor.url, "/v1/predictions", good(5)).status == 200
    records = monitor.after(11)["records"]
    assert (records["evaluated"], records["duplicates"]) == (4, 1)
    assert records["rejected"] == {"malformed": 5, "too_deep": 1}


def test_shippers_kserve_and_the_client_share_one_monitor(monitor):
    def line(id):
        return json.dumps({"id": id, "prediction": 1, "model": "churn"})

    with Client(monitor.url, model="churn") as client:
        client.log_prediction("client", 1)
        client.flush()
        vector = [{"message": line("vector"), "source_type": "file", "host": "a", "file": "p.log"}]
        fluent = [{"date": time.time(), "log": line(id)} for id in ("fluent-1", "fluent-2")]
        event = {
            "Ce-Specversion": "1.0",
            "Ce-Type": "org.kubeflow.serving.inference.response",
            "Ce-Id": "kserve",
            "Ce-Source": "http://localhost:9081/",
            "Ce-Inferenceservicename": "churn",
        }
        for body, headers in (
            (json.dumps(vector), {"User-Agent": "Vector/0.50.0 (x86_64-unknown-linux-gnu)"}),
            ("".join(map(json.dumps, fluent)), {"User-Agent": "Fluent-Bit"}),
            ('{"predictions": [0]}', event),
        ):
            assert ask(monitor.url, "/v1/predictions", body.encode(), headers).status == 200
        for id in ("client", "vector", "fluent-1", "fluent-2", "kserve"):
            client.log_label(id, 1)
    results = monitor.after(10)
    assert (results["records"]["evaluated"], accuracy(results)) == (5, 0.8)


def test_the_client_and_the_library_agree(stack, tmp_path):
    monitor = Restartable(stack, "http", "--by", "target", "--by", "region", "--state", tmp_path)
    chance = random.Random(0)
    with Client(monitor.url) as client, Monitor(by=["target", "region"]) as local:
        for n in range(200):
            scores = {name: chance.random() for name in "abc"}
            label, weight = chance.choice("abc"), chance.randint(1, 3)
            # Fields that a log would use for its label and its id are only fields here.
            fields = {"target": f"t{n % 2}", "request_id": n % 7, "region": "eu"}
            for each in (client, local):
                each.log_prediction(n, score=scores, weight=weight, **fields)
                each.log_label(str(n), label)
        expected = local.snapshot().to_dict()

    def totals(results):
        return {str(r["slice"]): r["metrics"] for r in results["results"] if not r["window"]}

    pushed = totals(monitor.after(400))
    assert len(pushed) == 4
    assert pushed == {name: pytest.approx(each) for name, each in totals(expected).items()}


def test_four_gunicorn_workers_feed_a_monitor_that_restarts(monitor, stack, tmp_path):
    (tmp_path / "application.py").write_text(APPLICATION)
    port = free_port()
    address = f"127.0.0.1:{port}"
    command = [
        sys.executable,
        "-m",
        "gunicorn",
        "--preload",
        "--no-control-socket",
        "-w4",
        "-b",
        address,
        "application:app",
    ]
    environment = os.environ | {"MONITOR": monitor.url}
    gunicorn = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=environment))
    stack.callback(gunicorn.terminate)
    workers, asked = set(), []

    def predict(count=200):
        numbers = range(len(asked), len(asked) + count)
        with ThreadPoolExecutor(8) as pool:
            workers.update(pool.map(lambda n: fetch(f"http://{address}/?{n}"), numbers))
        asked.extend(numbers)
        return len(workers) == 4

    eventually(lambda: socket.create_connection(("127.0.0.1", port))).close()
    eventually(predict)
    monitor.after(100)
    predict()
    monitor.kill()
    predict()
    monitor.start()
    predict()
    gunicorn.terminate()
    assert gunicorn.wait(60) == 0
    results = monitor.after(2 * len(asked) + 1)
    assert (results["records"]["evaluated"], results["records"]["duplicates"]) == (
        len(asked) + 1,
        0,
    )
    assert accuracy(results) == pytest.approx((0.75 * len(asked) + 1) / (len(asked) + 1))


@pytest.mark.kafka
def test_kafka_counts_once_across_kill_9_and_in_a_second_instance(stack, tmp_path, data):
    with open(data / "yardstick" / "two_class_example.csv") as file:
        rows = list(csv.DictReader(file)) * 6
    predictions = [
        {"id": n, "prediction": row["predicted"], "score": float(row["Class1"])}
        for n, row in enumerate(rows)
    ]
    labels = [{"id": n, "label": row["truth"]} for n, row in enumerate(rows)]
    random.Random(0).shuffle(labels)
    cluster = stack.enter_context(closing(Cluster()))
    sources = (cluster.create("p"), "--labels", cluster.create("l", 3), "--positive", "Class1")
    # One group for both instances, which would split the partitions between two subscribers.
    options = (*sources, "--kafka", "group.id=shared", "--kafka", "sasl.password=hunter2")
    first = Restartable(stack, *options, "--state", tmp_path / "first")
    second = Restartable(stack, *options, "--state", tmp_path / "second")
    for part in range(3):
        cluster.send("p", predictions[part::3])
        first.after(2000 * part + 1)
        if part:
            time.sleep(1.2 * (part - 1))  # Die once before a checkpoint and once after one.
        cluster.send("l", labels[part::3])
        if part:
            first.kill()
            first.start()
    truth = [row["truth"] for row in rows]
    expected = {
        "accuracy": accuracy_score(truth, [row["predicted"] for row in rows]),
        "roc_auc": roc_auc_score([t == "Class1" for t in truth], [p["score"] for p in predictions]),
    }
    for results in (first.after(6000), second.after(6000), report(*options)):
        records, metrics = results["records"], results["results"][0]["metrics"]
        assert (records["read"], records["evaluated"], records["duplicates"]) == (6000, 3000, 0)
        assert {key: metrics[key] for key in expected} == pytest.approx(expected, abs=1e-4)
        assert [source["messages_behind"] for source in results["sources"]] == [0, 0]
        assert "hunter2" not in json.dumps(results) + first.watch.log()
    assert not any(b"hunter2" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())
