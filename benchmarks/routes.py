"""The memory that each HTTP route takes above an idle `watch`, at the limits. Needs Linux."""

import gzip
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Row, main
from testkit.http import ask, connect
from testkit.watch import Watch, eventually, watching

TARGET_MB = 200
OPEN_METRICS = {"Accept": "application/openmetrics-text;version=1.0.0", "Accept-Encoding": "gzip"}
SENDERS = 12


def memory_mb(watch: Watch, field: str) -> float:
    status = Path(f"/proc/{watch.process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1000


def measure(watch: Watch, name: str, work: Callable[[], str]) -> Row:
    """What a route leaves behind also counts against the next."""
    Path(f"/proc/{watch.process.pid}/clear_refs").write_text("5")  # resets the peak
    start = time.perf_counter()
    detail = f"{work()} in {time.perf_counter() - start:.1f} s; {watch.idle:,.0f} MB idle"
    above = memory_mb(watch, "VmHWM") - watch.idle
    return Row(name, f"{above:,.0f} MB", f"{TARGET_MB} MB", above <= TARGET_MB, detail)


def download(watch: Watch, path: str, headers: dict[str, str]) -> str:
    with closing(connect(watch.url)) as connection:
        connection.request("GET", path, headers=headers)
        reply = connection.getresponse()
        assert reply.status == 200
        return f"{sum(map(len, iter(partial(reply.read, 2**20), b''))) / 1e6:,.1f} MB sent"


def take_snapshot(watch: Watch) -> str:
    assert ask(watch.url, "/api/results?model=absent").status == 404
    return "no result sent"


def wait_until_idle(watch: Watch) -> None:
    """Slices are refreshed in the background, a model at a time."""

    def cpu_ticks() -> int:
        return sum(map(int, Path(f"/proc/{watch.process.pid}/stat").read_text().split()[13:15]))

    def is_idle() -> bool:
        before = cpu_ticks()
        time.sleep(5)
        return cpu_ticks() - before < 50

    eventually(is_idle, 900)
    watch.idle = memory_mb(watch, "VmRSS")


def refresh(watch: Watch) -> str:
    """The peak lasts, so it includes the slices that are refreshed after the reply."""
    idle = watch.idle
    take_snapshot(watch)
    wait_until_idle(watch)
    watch.idle = idle
    return "after new rows in every slice,"


def reads(rows: int, models: int, classes: int, slices: int) -> Iterator[Row]:
    random = np.random.default_rng(0)
    label = random.integers(0, classes, rows)
    columns = {
        "timestamp": np.full(rows, int(time.time())),
        "model": random.integers(0, models, rows),
        "shop": random.integers(0, slices, rows),
        "label": label,
        "prediction": np.where(random.random(rows) < 0.5, label, random.permutation(label)),
        "confidence": random.random(rows).round(3),
    }
    shape = f"{models:,} × {classes:,} classes × {slices:,} slices"
    with tempfile.TemporaryDirectory() as folder:
        pyarrow.csv.write_csv(pa.table(columns), f"{folder}/log.csv")
        with watching(f"{folder}/log.csv", "--by", "shop", "--state", f"{folder}/state") as watch:
            wait_until_idle(watch)
            take_snapshot(watch)
            wait_until_idle(watch)
            with open(f"{folder}/log.csv", "ab") as log:
                more = pa.table(columns).slice(0, rows // 20)
                pyarrow.csv.write_csv(more, log, pyarrow.csv.WriteOptions(include_header=False))
            yield measure(watch, f"A fresh snapshot, {shape}", partial(refresh, watch))
            for path, headers in (
                ("/metrics", {}),
                ("/metrics", OPEN_METRICS),
                ("/api/page?window=all", {}),
                ("/", {}),
                ("/plotly.min.js", {}),
                ("/api/results", {}),
            ):
                name = f"GET {path}{', OpenMetrics' if headers else ''}, {shape}"
                yield measure(watch, name, partial(download, watch, path, headers))
            assert watch.sample("streameval_read_records_total") == rows + rows // 20


def pushes(name: str, line: bytes, zipped: bool = False) -> Row:
    """Each sender posts one body of the largest size, and retries while it is told to."""
    count = min(1_000_000, 2**24 // len(line % 0))

    def send(sender: int) -> None:
        body = b"".join(line % n for n in range(sender * count, (sender + 1) * count))
        headers = {"Content-Encoding": "gzip"} if zipped else {}
        body = gzip.compress(body, 1) if zipped else body
        while (status := ask(watch.url, "/v1/predictions", body, headers).status) != 200:
            assert status == 429
            time.sleep(0.2)

    def send_all() -> str:
        with ThreadPoolExecutor(SENDERS) as senders:
            list(senders.map(send, range(SENDERS)))
        return f"{SENDERS * count:,} records"

    with tempfile.TemporaryDirectory() as state, watching("http", "--state", state) as watch:
        ask(watch.url, "/v1/predictions", line % (10**8 - 1))
        wait_until_idle(watch)
        row = measure(watch, f"{SENDERS} pushes of 16 MiB at once, {name}", send_all)
        assert watch.results()["records"]["read"] == SENDERS * count + 1
        return row


def run(scale: float) -> Iterator[Row]:
    rows = int(1_000_000 * scale)
    for models, classes, slices in ((1, 1000, 1000), (1, 25_000, 2), (200, 100, 50)):
        yield from reads(rows, models, classes, slices)
    usual = b'{"id":"%08d","label":1,"prediction":1,"score":0.9,"note":"' + b"x" * 90 + b'"}\n'
    yield pushes("of 150-byte records", usual)
    yield pushes("gzipped", usual, zipped=True)
    yield pushes("of 41-byte records with no id", b'{"n":"%08d","label":1,"prediction":1}\n')
    yield pushes("of 33-byte records that the join retains", b'{"id":"%08d","prediction":1}\n')


if __name__ == "__main__":
    main(run)
