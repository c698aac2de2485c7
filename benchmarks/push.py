"""HTTP push and Kafka against a plain loop into river, and the cost of `Client.log_prediction`.

Our side is the durable `watch` pipeline with default settings; the peers keep nothing. The broker
is librdkafka's mock cluster, in this process.
"""

import json
import multiprocessing
import socket
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import confluent_kafka
import numpy as np
import orjson
import psutil

from benchmarks.harness import Row, main, race, timed
from benchmarks.peers import RiverPeer
from streameval import Client
from streameval.pipeline.live import Pipeline
from streameval.settings import load_settings
from testkit.http import ask
from testkit.kafka import Cluster
from testkit.watch import watching

BATCH = 10_000  # also the peer's window, so the last batch decides both sides' answers
SENDERS = 4
PEER_TAKE = 500  # messages a call; more wake the garbage collector and slow the peer
REPEATS = 3
KSERVE_WORKERS = 5
KSERVE_EVENTS = (
    ("request", '{"instances": [[6.8, 2.8, 4.8, 1.4]]}'),
    ("response", '{"predictions": [1]}'),
)
PARTITION_MESSAGES = 25_000  # what fits in the 5 MiB that the mock keeps of a partition


def records(count: int, ids: bool = True) -> tuple[list[bytes], float]:
    """Lines of about 150 bytes, and their accuracy."""
    random = np.random.default_rng(0)
    scores = random.random(count).round(6)
    labels = (random.random(count) < scores).astype(int)
    start = time.time() - 60
    lines = [
        orjson.dumps(
            {
                "id" if ids else "trace": f"req-{n:012d}",
                "timestamp": round(start + 50 * n / count, 3),
                "model": "fraud",
                "region": "eu-west",
                "latency_ms": n % 97,
                "label": label,
                "prediction": int(score >= 0.5),
                "score": score,
            }
        )
        for n, (label, score) in enumerate(zip(labels.tolist(), scores.tolist(), strict=True))
    ]
    return lines, float(np.mean(labels == (scores >= 0.5)))


def feed(peer: RiverPeer, lines) -> None:
    matrix_update, auc_update = peer.matrix_update, peer.auc_update
    for record in map(orjson.loads, lines):
        matrix_update(record["label"], record["prediction"])
        auc_update(record["label"], record["score"])


class RiverHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        lines = self.rfile.read(int(self.headers["Content-Length"])).splitlines()
        feed(self.server.peer, lines)
        self.server.count += len(lines)
        self.send_response(200)
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps([self.server.count, self.server.peer.read()[0]]).encode())

    def log_message(self, *_):
        pass


def river_server(stack: ExitStack) -> str:
    server = stack.enter_context(HTTPServer(("127.0.0.1", 0), RiverHandler))
    server.peer, server.count = RiverPeer(BATCH), 0
    process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
    process.start()
    stack.callback(process.join)
    stack.callback(process.terminate)
    return f"http://127.0.0.1:{server.server_port}"


def monitor(stack: ExitStack, *options: str):
    state = stack.enter_context(tempfile.TemporaryDirectory())
    return stack.enter_context(watching("http", "--state", state, *options))


def post_all(url: str, bodies: list[bytes]) -> None:
    def post(body: bytes) -> None:
        reply = ask(url, "/v1/predictions", body, {"Content-Type": "application/x-ndjson"})
        assert reply.status == 200, reply

    with ThreadPoolExecutor(SENDERS) as senders:
        list(senders.map(post, bodies[:-1]))
    post(bodies[-1])


def http(count: int, ids: bool) -> Row:
    lines, accuracy = records(count, ids)
    bodies = [b"\n".join(lines[start : start + BATCH]) for start in range(0, count, BATCH)]
    last_accuracy = np.mean(
        [r["label"] == r["prediction"] for r in map(json.loads, lines[-BATCH:])]
    )
    with ExitStack() as stack:
        peers = [river_server(stack) for _ in range(REPEATS)]
        monitors = [monitor(stack) for _ in range(REPEATS)]

        def ours():
            watch = monitors.pop()
            post_all(watch.url, bodies)
            while (total := (watch.results()["results"] or [{}])[0]).get("outcomes") != count:
                time.sleep(0.01)
            return total["outcomes"], total["metrics"]["accuracy"]

        def river():
            post_all(url := peers.pop(), bodies)
            return ask(url, "/").json()

        def agree(mine, theirs):
            return np.allclose([*mine, *theirs], [count, accuracy, count, last_accuracy], rtol=1e-9)

        work = f"HTTP push, {count:,} records {'with' if ids else 'without'} ids, {SENDERS} senders"
        return race(work, ours, {"river": river}, agree, count, 2, REPEATS)


def kserve_event(number: int) -> bytes:
    kind, body = KSERVE_EVENTS[number % 2]
    lines = (
        "POST /v1/predictions HTTP/1.1",
        "Host: 127.0.0.1",
        "Content-Type: application/json",
        f"Content-Length: {len(body)}",
        "Ce-Specversion: 1.0",
        f"Ce-Id: req-{number // 2:012d}",
        f"Ce-Type: org.kubeflow.serving.inference.{kind}",
        "Ce-Source: http://localhost:9081/",
        f"Ce-Time: {datetime.now(UTC).isoformat()}",
        "Ce-Inferenceservicename: churn",
        "Ce-Component: predictor",
    )
    return "\r\n".join([*lines, "", body]).encode()


def kserve(inferences: int) -> Row:
    """KServe's logger: each worker sends one event and waits. An inference makes two events."""
    events = list(map(kserve_event, range(2 * inferences)))

    def work(worker: int) -> None:
        # A plain socket, since http.client would take as much of the machine as the monitor does.
        with socket.create_connection(("127.0.0.1", watch.port)) as connection:
            for event in events[worker::KSERVE_WORKERS]:
                connection.sendall(event)
                reply = b""
                while not reply.endswith(b"}") and (part := connection.recv(4096)):
                    reply += part
                assert reply.startswith(b"HTTP/1.1 200"), reply

    with tempfile.TemporaryDirectory() as state:
        with watching("http", "--state", state) as watch:
            process = psutil.Process(watch.process.pid)
            cpu_before = sum(process.cpu_times()[:2])
            with ThreadPoolExecutor(KSERVE_WORKERS) as workers:
                seconds, _ = timed(lambda: list(workers.map(work, range(KSERVE_WORKERS))))
            cpu_ms = 1000 * (sum(process.cpu_times()[:2]) - cpu_before) / (2 * inferences)
            process.kill()
        with watching("http", "--state", state) as watch:
            records = watch.results()["records"]
    assert (records["read"], records["pending"]) == (2 * inferences, inferences)
    rate = inferences / seconds
    detail = f"{cpu_ms:.2f} ms of CPU an event; all there after `kill -9`"
    work_name = f"KServe's logger, {KSERVE_WORKERS} workers, {inferences:,} inferences"
    return Row(work_name, f"{rate:,.0f} inferences/s", "1,000", rate >= 1000, detail)


def kafka(count: int) -> Row:
    lines, accuracy = records(count)
    partitions = range(-(-count // PARTITION_MESSAGES))
    with closing(Cluster()) as cluster, tempfile.TemporaryDirectory() as folder:
        source = cluster.create("t", len(partitions))
        for each in partitions:
            cluster.send("t", lines[each :: len(partitions)], partition=each)

        def ours():
            state = Path(tempfile.mkdtemp(dir=folder))
            with Pipeline(load_settings(sources=source, state=state)) as pipeline:
                deadline = time.monotonic() + 300
                while pipeline.monitor.snapshot().records.evaluated < count:
                    assert time.monotonic() < deadline, pipeline.monitor.snapshot().sources
                    if not pipeline.step():
                        time.sleep(0.01)
                total = pipeline.monitor.result()
            return total.outcomes, total.accuracy

        def river():
            peer, seen = RiverPeer(BATCH), 0
            quick = {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100, "log_level": 0}
            config = {"bootstrap.servers": cluster.address, "group.id": "river", **quick}
            with closing(
                confluent_kafka.Consumer(config | {"enable.auto.commit": False})
            ) as reader:
                reader.assign([confluent_kafka.TopicPartition("t", n, 0) for n in partitions])
                while seen < count:
                    messages = reader.consume(min(PEER_TAKE, count - seen), timeout=30)
                    assert messages, f"the mock cluster kept only {seen:,} messages"
                    feed(peer, [message.value() for message in messages])
                    seen += len(messages)
            return seen, peer.read()[0]

        def agree(mine, theirs):
            # Partitions interleave freely, so the peer's window is a random sample.
            exact = np.allclose([*mine, theirs[0]], [count, accuracy, count], rtol=1e-9)
            return exact and abs(theirs[1] - accuracy) < 0.03

        work = f"Kafka, {count:,} messages in {len(partitions)} partitions"
        return race(work, ours, {"river": river}, agree, count, 2, REPEATS)


def client(count: int) -> Row:
    """Wall time, so it includes whatever the sending thread takes from the caller."""
    ids = [f"req-{n:012d}" for n in range(count)]
    with ExitStack() as stack:
        watch = monitor(stack)
        with Client(watch.url, model="fraud", exit_seconds=120) as sender:
            start = time.perf_counter()
            for id in ids:
                sender.log_prediction(id, 1, score=0.93, region="eu-west")
            micros = (time.perf_counter() - start) / count * 1e6
        assert (sender.sent, sender.dropped) == (count, 0)
    detail = f"{count:,} calls in a row, all stored by a live monitor"
    return Row("`Client.log_prediction`", f"{micros:.2f} µs", "under 5 µs", micros < 5, detail)


def run(scale: float) -> Iterator[Row]:
    count = max(2, round(80 * scale)) * BATCH
    yield http(count, ids=True)
    yield http(count, ids=False)
    yield kserve(count // 80)
    yield kafka(count)
    yield client(min(count, 400_000))


if __name__ == "__main__":
    main(run)
