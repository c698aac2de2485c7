"""The durable join, as a whole `watch` process, against a dict in memory that feeds river.

Our side pays for start-up, times, drift detection, four windows, checkpoints and a clean stop. The
peer runs in this process and pays for none of them. Labels come in random order.
"""

import json
import shutil
import socket
import statistics
import subprocess
import tempfile
import threading
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
import polars as pl
import psutil

from benchmarks.harness import COMMAND, Row, main, race, timed
from benchmarks.peers import RiverPeer
from streameval.pipeline.live import Pipeline
from streameval.settings import load_settings

PAIRS = 3_000_000
RETAINED = 20_000_000
WINDOW = 10_000
MB = 1e6


class Logs:
    """A prediction log and a label log. What each id holds follows from its number."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.predictions, self.labels = folder / "predictions.jsonl", folder / "labels.jsonl"
        self.state = folder / "state"
        self.predictions.touch()
        self.labels.touch()
        self.scored = self.labelled = self.right = 0
        self._start = time.time() - 3 * 86_400

    @staticmethod
    def _facts(numbers: np.ndarray) -> tuple[pl.Expr, np.ndarray, np.ndarray]:
        mixed = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        score = (mixed >> 44) / 2**20
        truth = ((mixed >> 8) & 0xFFFFF) / 2**20 < score
        return ("req-" + pl.lit(pl.Series(mixed)).cast(pl.String)).alias("id"), score, truth

    def _append(self, path: Path, ids: pl.Expr, seconds: np.ndarray, **columns) -> None:
        frame = pl.DataFrame({"timestamp": (self._start + seconds).round(3), **columns})
        with path.open("ab") as file:
            frame.select(ids, pl.all()).write_ndjson(file)

    def score(self, count: int) -> None:
        for start in range(0, count, 1_000_000):
            numbers = np.arange(start, min(start + 1_000_000, count)) + self.scored
            ids, score, _ = self._facts(numbers)
            prediction = (score >= 0.5).astype(int)
            self._append(
                self.predictions, ids, numbers / 1000, prediction=prediction, score=score.round(6)
            )
        self.scored += count

    def label(self, numbers: np.ndarray) -> None:
        ids, score, truth = self._facts(numbers)
        seconds = 2 * 86_400 + (self.labelled + np.arange(len(numbers))) / 1000
        self._append(self.labels, ids, seconds, label=truth.astype(int))
        self.labelled += len(numbers)
        self.right += int((truth == (score >= 0.5)).sum())


@dataclass
class Run:
    accuracy: float
    seconds_to_start: float
    heap_bytes: int


def watch(logs: Logs) -> Run:
    """Run the monitor until it has taken in both logs, and stop it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    options = ["--labels", logs.labels, "--state", logs.state, "--listen", address]
    began, started, heap = time.perf_counter(), None, 0
    command = [*COMMAND, "watch", logs.predictions, *options]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        while True:
            assert process.poll() is None, process.stderr.read()
            memory = psutil.Process(process.pid).memory_info()
            heap = max(heap, memory.rss - getattr(memory, "shared", 0))
            if answer := fetch(address):
                started = started or time.perf_counter() - began
                if answer["records"]["read"] == logs.scored + logs.labelled:
                    break
            time.sleep(0.1)
    finally:
        process.terminate()
        process.communicate()
    assert answer["records"]["evaluated"] == logs.labelled, answer["records"]
    assert answer["records"]["pending"] == logs.scored - logs.labelled, answer["records"]
    total = next(each for each in answer["results"] if each["window"] is None)
    accuracy = total["metrics"]["accuracy"]
    assert not logs.labelled or abs(accuracy - logs.right / logs.labelled) < 1e-12
    return Run(accuracy, started, heap)


def fetch(address: str) -> dict | None:
    try:
        with urllib.request.urlopen(f"http://{address}/api/results") as response:
            return json.load(response)
    except OSError:
        return None


def dict_and_river(logs: Logs) -> float:
    pending, right, peer = {}, 0, RiverPeer(WINDOW)
    loads, count, rank = orjson.loads, peer.matrix_update, peer.auc_update
    with logs.predictions.open("rb") as lines:
        for record in map(loads, lines):
            pending[record["id"]] = record["prediction"], record["score"]
    with logs.labels.open("rb") as lines:
        for record in map(loads, lines):
            prediction, score = pending.pop(record["id"])
            count(label := record["label"], prediction)
            rank(label, score)
            right += label == prediction
    peer.read()
    return right / logs.labelled


def checkpoint_cost(logs: Logs, pairs: int = 1000) -> tuple[float, float]:
    """The median seconds and bytes that it takes to join and commit a few more pairs."""
    sources = {"sources": [str(logs.predictions)], "labels": [str(logs.labels)]}
    stopped, process, costs = threading.Event(), psutil.Process(), []
    stopped.set()

    def append() -> None:
        logs.score(pairs)
        logs.label(np.arange(logs.scored - pairs, logs.scored))

    append()  # An empty file is not looked at on every step.
    with Pipeline(load_settings(**sources, state=str(logs.state))) as pipeline:
        for _ in range(9):
            append()
            before = process.io_counters().write_chars
            seconds, _ = timed(lambda: (pipeline.step(), pipeline.run(stopped)))
            costs.append((seconds, process.io_counters().write_chars - before))
            deadline = time.monotonic() + 10  # A snapshot may be reused for a while.
            while pipeline.monitor.snapshot().records.evaluated != logs.labelled:
                assert time.monotonic() < deadline, "the timed step did not join the new pairs"
                time.sleep(0.1)
    seconds, written = zip(*costs, strict=True)
    return statistics.median(seconds), statistics.median(written)


def from_empty(folder: Path, pairs: int, seconds: list[float]) -> Iterator[Row]:
    logs = Logs(folder / "empty")
    logs.score(pairs)
    logs.label(np.random.default_rng(0).permutation(pairs))

    def ours() -> float:
        shutil.rmtree(logs.state, ignore_errors=True)
        took, done = timed(lambda: watch(logs))
        seconds.append(took)
        return done.accuracy

    peers = {"a dict feeding river": lambda: dict_and_river(logs)}
    work = f"Durable join of {pairs:,} pairs from JSON Lines"
    yield race(work, ours, peers, lambda a, b: abs(a - b) < 1e-12, pairs, 2, repeats=2)
    # The live figure includes the scratch file and the index that is still in memory.
    settings = load_settings(
        sources=[str(logs.predictions)], labels=[str(logs.labels)], state=str(logs.state)
    )
    with Pipeline(settings) as pipeline:
        budgeted = pipeline.monitor.snapshot().join.disk_bytes / pairs
    yield Row(
        "Disk for each pair, with its index", f"{budgeted:.0f} bytes", "about 100", budgeted <= 110
    )
    shutil.rmtree(logs.predictions.parent)


def with_rows_retained(folder: Path, pairs: int, retained: int, usual: float) -> Iterator[Row]:
    logs = Logs(folder / "full")
    logs.score(retained)
    filling = watch(logs)
    logs.score(pairs)
    logs.label(np.random.default_rng(1).choice(retained + pairs, pairs, replace=False))
    seconds, run = timed(lambda: watch(logs))
    share, heap = usual / seconds, max(filling.heap_bytes, run.heap_bytes) / MB
    work = f"The same with {retained:,} predictions retained, which the labels hit at random"
    rate = f"{pairs / seconds:,.0f} pairs/s, with the restart"
    yield Row(work, f"{share:.2f}× our rate", "0.5×", share >= 0.5, rate)
    yield Row("Peak heap of that process", f"{heap:.0f} MB", "500 MB", heap < 500)
    restart = watch(logs).seconds_to_start
    yield Row("Restart on that state, until it serves", f"{restart:.1f} s", "5 s", restart <= 5)
    full, bare = checkpoint_cost(logs), checkpoint_cost(Logs(folder / "bare"))
    growth = max(full[0] / bare[0], full[1] / bare[1])
    detail = " against ".join(f"{s * 1000:.0f} ms and {b / 1000:.0f} kB" for s, b in (full, bare))
    work = "Joining and committing 1,000 more pairs, on that state and on an empty one"
    yield Row(work, f"{growth:.2f}× the cost", "at most 2×", growth <= 2, detail)


def run(scale: float) -> Iterator[Row]:
    pairs, seconds = int(PAIRS * scale), []
    with tempfile.TemporaryDirectory() as folder:
        yield from from_empty(Path(folder), pairs, seconds)
        yield from with_rows_retained(Path(folder), pairs, int(RETAINED * scale), min(seconds))


if __name__ == "__main__":
    main(run)
