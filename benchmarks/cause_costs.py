"""What sampling costs ingest with 100 fields, and how long an explanation takes."""

import itertools
import re
import resource
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.harness import COMMAND, Row, main
from streameval import Monitor
from streameval.causes import analysis
from testkit.watch import eventually, fetch, watching

FIELDS, TEXT_FIELDS = 100, 10
_ALERTING = re.compile(r"^streameval_drift_active.* 1", re.M)


def wide_rows(size: int, broken: bool = False, seed: int = 0) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    fields = {f"x{n}": random.normal(size=size).round(4) for n in range(FIELDS - TEXT_FIELDS)}
    words = np.array(["north", "south", "east", "west"])
    fields |= {f"t{n}": words[random.integers(4, size=size)] for n in range(TEXT_FIELDS)}
    label = random.integers(2, size=size)
    wrong = random.random(size) < np.where(broken & (fields["t0"] == "east"), 0.5, 0.1)
    score = ((label ^ wrong) + random.random(size).round(4)) / 2
    return pl.DataFrame({"label": label, "prediction": label ^ wrong, "score": score} | fields)


def cpu_seconds(*arguments: object) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = used()
    subprocess.run([*COMMAND, *map(str, arguments)], check=True, capture_output=True)
    return used() - start


def ingest(folder: Path, rows: int) -> Iterator[Row]:
    """A whole report, which also searches for weak segments."""
    part = wide_rows(20_000)
    table = pl.concat([part] * (rows // len(part)))
    for ending, write in (
        ("jsonl", table.write_ndjson),
        ("csv", table.write_csv),
        ("parquet", table.write_parquet),
    ):
        write(path := folder / f"log.{ending}")
        pairs = [
            [cpu_seconds("report", path, "--json", *extra) for extra in ((), ("--feature", "none"))]
            for _ in range(2)
        ]
        sampling, plain = np.min(pairs, axis=0)
        path.unlink()
        lost, detail = 1 - plain / sampling, f"{sampling:.2f} against {plain:.2f} CPU-seconds"
        work = f"Speed lost by `report`, {len(table):,} rows of {ending}"
        yield Row(work, f"{lost:.0%}", "10%", lost <= 0.1, detail)


def explanation() -> Row:
    spent, explain = [], analysis.explain

    def timed(*arguments):
        start = time.thread_time()
        cause = explain(*arguments)
        spent.append(time.thread_time() - start)
        return cause

    clock = itertools.count(0.0, 60)
    analysis.explain = timed
    try:
        with Monitor(clock=lambda: next(clock)) as monitor:
            for number in range(30):
                rows = wide_rows(2000, number >= 20, number).to_dict()
                monitor.update_many(rows.pop("label"), rows.pop("prediction"), **rows)
            [alert] = monitor.snapshot().alerts
    finally:
        analysis.explain = explain
    assert alert.explanation.segments[0].text == "t0=east"
    return Row(
        "An explanation from a full sample", f"{max(spent):.2f} CPU-s", "1 s", max(spent) < 1
    )


def slowest_scrapes(folder: Path, *options: str) -> tuple[float, float]:
    """The first scrape to show an alert, and the slowest of those while its rows keep coming."""
    wide_rows(30_000).write_csv(log := folder / "live.csv")
    waits: list[tuple[float, bool]] = []

    def has_counted(rows: int) -> bool:
        start = time.perf_counter()
        text = fetch(f"{watch.url}/metrics")
        waits.append((time.perf_counter() - start, bool(_ALERTING.search(text))))
        return f'streameval_outcomes_total{{model="default"}} {rows}' in text

    with TemporaryDirectory() as state, watching(log, "--state", state, *options) as watch:
        for step in range(21):
            eventually(partial(has_counted, 30_000 + 500 * step))
            with log.open("ab") as file:
                wide_rows(500, True, step + 1).write_csv(file, include_header=False)
        assert ("t0=east" in fetch(f"{watch.url}/metrics")) == (not options)
    first, *later = (seconds for seconds, alerting in waits if alerting)
    return first, max(later)


def scrapes(folder: Path) -> Iterator[Row]:
    both = slowest_scrapes(folder), slowest_scrapes(folder, "--feature", "none")
    works = "The scrape that first shows an alert", "The slowest later one"
    for work, ours, plain in zip(works, *both, strict=True):
        yield Row(work, f"{ours:.2f} s", detail=f"{plain:.2f} s with `--feature none`")


def run(scale: float) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        yield from ingest(Path(folder), max(int(1_000_000 * scale), 20_000))
        yield explanation()
        yield from scrapes(Path(folder))


if __name__ == "__main__":
    main(run)
