"""The CPU that `watch` takes to keep up with a steady rate, beside a dict feeding river.

Both follow the same 5 models × 20 slices at the same time, and are scraped every 15 s. Each label
comes a second after its prediction. Files and Kafka are written 20 times a second, and pushes come
5 times a second, as the `Client` sends them. A full scale measures four scrapes, after a warm-up.
"""

import gzip
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.harness import Row, main
from benchmarks.scrape import AS_PROMETHEUS
from testkit.http import ask
from testkit.kafka import Cluster
from testkit.watch import eventually, free_port, watching

MODELS, SLICES = 5, 20
# The mock broker keeps 5 MiB of a partition, which must last a reader for some seconds.
PAIRS_PER_PARTITION, FEWEST_PARTITIONS = 1250, 4
SCRAPE_SECONDS = 15
# Drift detection first learns a baseline, and river's windows start empty.
WARM_UP_PAIRS = 100_000
ROLES = ("predictions", "labels")
# The most CPU at each rate: a share of a core, or else of the peer's.
SHARE_OF_A_CORE, SHARE_OF_RIVER = {20: 0.01}, {2000: 1, 20_000: 0.5}


def pairs(first: int, count: int, now: float) -> tuple[bytes, bytes]:
    """Lines of predictions made just now, and of their labels, due in a second."""
    random = np.random.default_rng(first)
    scores = random.random(count).round(6)
    ids = [f"req-{n:012d}" for n in range(first, first + count)]
    predictions = {
        "id": ids,
        "timestamp": np.full(count, round(now, 3)),
        "model": [f"model-{n}" for n in random.integers(MODELS, size=count).tolist()],
        "region": [f"region-{n}" for n in random.integers(SLICES, size=count).tolist()],
        "latency_ms": random.integers(5, 200, count),
        "prediction": (scores >= 0.5).astype(int),
        "score": scores,
    }
    labels = {
        "id": ids,
        "timestamp": np.full(count, round(now + 1, 3)),
        "label": (random.random(count) < scores).astype(int),
    }
    return tuple(pl.DataFrame(each).write_ndjson().encode() for each in (predictions, labels))


class Files:
    name, writes_a_second = "file", 20

    def __init__(self, stack: ExitStack, folder: Path, rate: int) -> None:
        self.peer_options = paths = [folder / f"{role}.jsonl" for role in ROLES]
        self.options = [paths[0], "--labels", paths[1]]
        self._logs = {path.stem: stack.enter_context(path.open("ab", 0)) for path in paths}

    def send(self, url: str, role: str, lines: bytes) -> None:
        self._logs[role].write(lines)


class Kafka:
    name, writes_a_second = "Kafka", 20

    def __init__(self, stack: ExitStack, folder: Path, rate: int) -> None:
        cluster = stack.enter_context(closing(Cluster()))
        partitions = max(FEWEST_PARTITIONS, rate // PAIRS_PER_PARTITION)
        predictions, labels = (cluster.create(role, partitions) for role in ROLES)
        self.options = [predictions, "--labels", labels]
        self.peer_options = [cluster.address, partitions]
        self._producer = cluster.producer()

    def send(self, url: str, role: str, lines: bytes) -> None:
        for line in lines.splitlines():
            self._producer.produce(role, line)
        assert self._producer.flush(30) == 0


class Pushes:
    name, writes_a_second = "push", 5

    def __init__(self, stack: ExitStack, folder: Path, rate: int) -> None:
        self.options, self.peer_options = ["http"], [free_port()]

    def send(self, url: str, role: str, lines: bytes) -> None:
        for each in (url, f"http://127.0.0.1:{self.peer_options[0]}"):
            assert ask(each, f"/v1/{role}", lines).status == 200


def outcomes(url: str) -> float:
    text = gzip.decompress(ask(url, "/metrics", headers=AS_PROMETHEUS).body)
    return sum(map(float, re.findall(rb"\n(?:streameval_)?outcomes_total\{.*\} (\S+)", text)))


def keep_up(kind: type, rate: int, scrapes: int) -> Row:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        route, port = kind(stack, folder, rate), free_port()
        command = [sys.executable, "-m", "benchmarks.keeping_up_peer", port, route.name]
        peer = stack.enter_context(subprocess.Popen(map(str, [*command, *route.peer_options])))
        stack.callback(peer.kill)
        options = [*route.options, "--by", "region", "--state", folder / "state"]
        watch = stack.enter_context(watching(*options))
        urls, send = (watch.url, f"http://127.0.0.1:{port}"), partial(route.send, watch.url)
        processes = [psutil.Process(each.pid) for each in (watch.process, peer)]

        def wait_for(count: int) -> None:
            for url in urls:
                eventually(lambda url=url: outcomes(url) == count, 120)

        def cpu_seconds() -> np.ndarray:
            return np.array([sum(each.cpu_times()[:2]) for each in processes])

        wait_for(0)
        for first in range(0, WARM_UP_PAIRS, 10_000):
            for role, lines in zip(ROLES, pairs(first, 10_000, time.time() - 1), strict=True):
                send(role, lines)
        wait_for(sent := WARM_UP_PAIRS)
        writes, due = route.writes_a_second, deque()
        began, before = time.monotonic(), cpu_seconds()
        for write in range(1, scrapes * SCRAPE_SECONDS * writes + 1):
            time.sleep(max(began + write / writes - time.monotonic(), 0))
            predictions, labels = pairs(sent, rate // writes, time.time())
            sent += rate // writes
            send("predictions", predictions)
            due.append(labels)
            if len(due) > writes:
                send("labels", due.popleft())
            if write % (SCRAPE_SECONDS * writes) == 0:
                shown, _ = map(outcomes, urls)
                # A second of labels is not due yet, and a second more may be on its way.
                assert shown >= sent - 2 * rate, f"watch is {sent - shown:,.0f} pairs behind"
        ours, theirs = (cpu_seconds() - before) / (time.monotonic() - began)
        send("labels", b"".join(due))
        wait_for(sent)
    work = f"{rate:,} pairs a second by {route.name}"
    if share := SHARE_OF_A_CORE.get(rate):
        return Row(
            work, f"{ours:.1%} of a core", f"{share:.0%}", ours < share, f"river {theirs:.1%}"
        )
    share, detail = SHARE_OF_RIVER[rate], f"{ours:.1%} against {theirs:.1%} of a core"
    return Row(work, f"{ours / theirs:.2f}× river", f"{share:g}×", ours <= share * theirs, detail)


def run(scale: float) -> Iterator[Row]:
    for rate in (*SHARE_OF_A_CORE, *SHARE_OF_RIVER):
        for kind in (Files, Kafka, Pushes):
            yield keep_up(kind, rate, max(1, round(4 * scale)))


if __name__ == "__main__":
    main(run)
