"""Scrapes, memory and an open page, for 20 models × 50 slices while `watch` reads flat out.

A day of history first fills every bucket of every default window, with more rows for each slice
than its histogram has bins. From then on the log is kept ahead of the monitor, so it never rests.
"""

import gzip
import json
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import psutil

from benchmarks.harness import COMMAND, Row, main

MODELS, SLICES, WINDOWS = 20, 50, 4
WINDOW_SECONDS = (86_400, 3600, 300)
BUCKETS, ROWS_PER_BUCKET = 60, 300  # of each slice
ACCURACY = 0.75  # of a calibrated, uniform score cut at 0.5
LEAD_BYTES = 250e6
PATIENCE_SECONDS = 60  # without progress
AS_PROMETHEUS = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}


def lines(size, seed, weighted, times=None):
    """JSON lines, spread evenly between two ``times`` or else untimed."""
    random = np.random.default_rng(seed)

    def names(kind, count):
        return pl.Series([f"{kind}-{n}" for n in range(count)])[random.integers(count, size=size)]

    scores = random.random(size).round(6)
    columns = {
        "model": names("model", MODELS),
        "region": names("region", SLICES),
        "label": (random.random(size) < scores).astype(int),
        "prediction": (scores >= 0.5).astype(int),
        "score": scores,
    }
    if weighted:
        columns["sample_weight"] = random.lognormal(size=size).round(3)
    if times:
        columns["timestamp"] = np.linspace(*times, size).round(3)
    return pl.DataFrame(columns).write_ndjson().encode()


def has_every_slice(scrape):
    return scrape.count(b"\nstreameval_slice_roc_auc{") == MODELS * SLICES * WINDOWS


class Monitor:
    """A `watch` process, seen from outside."""

    def __init__(self, process, port):
        self.process = psutil.Process(process.pid)
        self.url = f"http://127.0.0.1:{port}"

    def get(self, path):
        request = urllib.request.Request(self.url + path, headers=AS_PROMETHEUS)
        with urllib.request.urlopen(request, timeout=120) as response:
            zipped = response.headers.get("Content-Encoding") == "gzip"
            return gzip.decompress(response.read()) if zipped else response.read()

    def results(self):
        return json.loads(self.get("/api/results?model=model-0&window=all"))

    def wait_for(self, rows, every_slice=True):
        deadline, evaluated = time.monotonic() + PATIENCE_SECONDS, None
        while time.monotonic() < deadline:
            time.sleep(0.5)
            with suppress(OSError):
                before, evaluated = evaluated, self.results()["records"]["evaluated"]
                if evaluated != before:
                    deadline = time.monotonic() + PATIENCE_SECONDS
                if evaluated == rows and (not every_slice or has_every_slice(self.get("/metrics"))):
                    return
        raise AssertionError(f"the monitor shows {evaluated} rows of {rows}, or lacks a slice")

    def oldest_figures_seconds(self):
        """A quick scrape may show old figures: the age of the oldest model's, and slice's."""
        now, ages = time.time(), {False: [], True: []}
        for result in json.loads(self.get("/api/results?window=5m"))["results"]:
            ended = datetime.fromisoformat(result["end"]).timestamp()
            ages[result["slice"] is not None].append(max(now - ended, 0))
        return max(ages[False]), max(ages[True])

    def peak_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition("VmHWM:")[2].split()[0])

    def bytes_read(self):
        """Asking the system, unlike asking the monitor, costs it nothing and is never cached."""
        return self.process.io_counters().read_chars

    def log_bytes_read(self):
        """Without the main thread's reads, which are nearly all of the state, at checkpoints."""
        pid = self.process.pid
        main_thread = int(Path(f"/proc/{pid}/task/{pid}/io").read_text().split()[1])
        return self.bytes_read() - main_thread


class Writer:
    """Adds log files to stay ahead of the monitor. They reach about 5 GB."""

    def __init__(self, folder, monitor, weighted):
        self._folder, self._monitor, self._weighted = folder, monitor, weighted
        self._start, self._log_start = monitor.bytes_read(), monitor.log_bytes_read()
        self.rows = self.bytes = 0
        self.starved = False

    def top_up(self):
        read = self._monitor.bytes_read() - self._start
        # One checkpoint of a large state can read more than the whole lead.
        self.starved |= 0 < self.bytes <= self._monitor.log_bytes_read() - self._log_start
        while self.bytes < read + LEAD_BYTES:
            path = self._folder / f"live-{self.rows:012}.jsonl"
            # Fresh rows each time: repeated ones would raise drift alerts, which cost time.
            self.bytes += path.write_bytes(lines(400_000, self.rows + 1, self._weighted))
            self.rows += 400_000


@contextmanager
def repeating(work, pause_seconds):
    stop = threading.Event()
    failures = []

    def loop():
        try:
            work()
            while not stop.wait(pause_seconds):
                work()
        except Exception as error:
            failures.append(error)

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if failures:
        raise failures[0]


@contextmanager
def watching(folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--by", "region", "--state", folder / "state", "--listen", f"127.0.0.1:{port}"]
    with (folder / "watch.log").open("w") as log:
        command = [*COMMAND, "watch", folder / "*.jsonl", *options]
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        yield Monitor(process, port)
    finally:
        process.kill()
        process.wait()


def scrape_seconds(monitor, count):
    """Scrapes come 2 s apart: often enough to measure, and seldom enough to find new figures."""
    seconds = []
    for _ in range(count):
        time.sleep(2)
        start = time.perf_counter()
        body = monitor.get("/metrics")
        seconds.append(time.perf_counter() - start)
        assert has_every_slice(body)
    return seconds, body.count(b"\nstreameval_")


def reading_rates(monitor, seconds):
    """Bytes a second with the page closed and open, in an order that cancels a steady trend."""
    rates = {False: [], True: []}
    for is_open in (False, True, True, False, True, False, False, True):
        # The page asks again a second after each answer.
        page = repeating(lambda: monitor.get("/api/page?model=model-0&window=24h"), 1)
        start, before = time.perf_counter(), monitor.log_bytes_read()
        with page if is_open else nullcontext():
            time.sleep(seconds)
        rates[is_open].append((monitor.log_bytes_read() - before) / (time.perf_counter() - start))
    return np.mean(rates[False]), np.mean(rates[True])


def fill_windows(folder, monitor, scale, weighted):
    """Write each window's history, about 2 GB, and wait for it to be read. Returns the rows."""
    size, rows = MODELS * SLICES * max(10, round(ROWS_PER_BUCKET * scale)), 0
    for span in WINDOW_SECONDS:
        now = time.time()
        with open(path := folder / f"history-{span}.jsonl", "wb") as file:
            for times in pairwise(np.linspace(now - span, now, BUCKETS + 1)):
                file.write(lines(size, rows, weighted, times))
                rows += size
        monitor.wait_for(rows, every_slice=span == WINDOW_SECONDS[-1])
        path.unlink()
    return rows


def under_load(scale, weighted):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with watching(folder) as monitor:
            history = fill_windows(folder, monitor, scale, weighted)
            writer = Writer(folder, monitor, weighted)
            with repeating(writer.top_up, 0.1):
                seconds, series = scrape_seconds(monitor, max(3, round(20 * scale)))
                ages = monitor.oldest_figures_seconds()
                closed, opened = reading_rates(monitor, max(1, 4 * scale))
            monitor.wait_for(history + writer.rows)
            peak = monitor.peak_bytes()
            assert not writer.starved, "the log ran dry, so ingest was not at its full rate"
            assert abs(monitor.results()["results"][0]["metrics"]["accuracy"] - ACCURACY) < 0.02

    work = f"{MODELS} models × {SLICES} slices under full ingest" + ", weighted" * weighted
    p99, slowdown = np.quantile(seconds, 0.99, method="higher"), 1 - opened / closed
    spread = f"{series:,} series; median {np.median(seconds) * 1000:.0f} ms of {len(seconds)}"
    yield Row(f"Scrape p99, {work}", f"{p99 * 1000:.0f} ms", "500 ms", bool(p99 <= 0.5), spread)
    age, detail = max(ages), "models {:.1f} s, slices {:.1f} s".format(*ages)
    yield Row("Age of the oldest figures then", f"{age:.1f} s", "5 s", age <= 5, detail)
    yield Row(f"Peak memory, {work}", f"{peak / 1e6:.0f} MB", "500 MB", peak <= 5e8, "resident")
    closed, opened = (rate * writer.rows / writer.bytes for rate in (closed, opened))
    rates = f"{opened:,.0f} against {closed:,.0f} rows/s"
    yield Row("Ingest lost to an open page", f"{slowdown:.1%}", "10%", bool(slowdown <= 0.1), rates)


def run(scale):
    for weighted in (False, True):
        yield from under_load(scale, weighted)


if __name__ == "__main__":
    main(run)
