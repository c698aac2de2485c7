"""Whole processes reading small, spoilt and unusual logs: `report` and `watch` beside river."""

import json
import math
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import COMMAND, Row, main, timed
from testkit.watch import eventually, fetch, watching

ROWS = 4_000_000
RIVER_WINDOW = 10_000
_NOW = int(time.time() * 1000)
_OUTCOMES = r"streameval_outcomes_total\{.*\}"


def predictions(size: int, days_ago: int = 0) -> pl.DataFrame:
    """A day of a binary model's log, with the fields that such a log usually has."""
    random = np.random.default_rng(days_ago)
    score = random.beta(0.5, 0.5, size)
    milliseconds = _NOW - (86_400_000 * (days_ago + np.linspace(1, 0, size))).astype(np.int64)
    numbers = pl.Series(np.arange(size) + days_ago * size)
    return pl.DataFrame(
        {
            "id": "req-" + numbers.cast(pl.String).str.zfill(12),
            "timestamp": pl.Series(milliseconds).cast(pl.Datetime("ms", "UTC")),
            "model": "fraud",
            "region": pl.Series(["eu", "us", "apac"]).gather(random.integers(0, 3, size)),
            "label": (random.random(size) < score).astype(np.int64),
            "prediction": (score >= 0.5).astype(np.int64),
            "score": score,
            "latency_ms": random.integers(1, 200, size),
        }
    )


def write(frame: pl.DataFrame, path: Path) -> Path:
    if path.suffix == ".parquet":
        frame.write_parquet(path)
        return path
    path.write_bytes(b"")
    return append(frame, path)


def append(frame: pl.DataFrame, path: Path) -> Path:
    frame = frame.with_columns(pl.col("timestamp").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"))
    with open(path, "ab") as file:
        if path.suffix == ".csv":
            frame.write_csv(file, include_header=not file.tell())
        else:
            frame.write_ndjson(file)
    return path


def accuracy(frame: pl.DataFrame) -> float:
    right = (frame["label"] == frame["prediction"]).to_numpy()
    return np.average(right, weights=frame.get_column("sample_weight", default=None))


def output(*command) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def results(path: Path, *options: str) -> list[dict]:
    return json.loads(output(*COMMAND, "report", path, "--json", *options))["results"]


def report(path: Path, *options: str) -> float:
    return results(path, *options)[0]["metrics"]["accuracy"]


def peer(*arguments):
    return json.loads(output(sys.executable, "-m", "benchmarks.log_peers", *arguments))


def catch_up(path: Path, rows: int, *options: str, series: str = _OUTCOMES) -> tuple[float, float]:
    """The seconds until `watch` exports every row in some series, and the accuracy of them all."""

    def exported() -> float:
        return sum(map(float, re.findall(series + r" (\S+)", fetch(f"{watch.url}/metrics"))))

    with tempfile.TemporaryDirectory() as state:
        start = time.perf_counter()
        with watching(path, *options, "--state", state) as watch:
            eventually(lambda: exported() == rows, 600)
            seconds = time.perf_counter() - start
            return seconds, watch.results()["results"][0]["metrics"]["accuracy"]


def best(work, wanted: float, repeats: int = 3) -> float:
    """The least seconds of several runs, each of which must give the wanted answer."""
    runs = [work() for _ in range(repeats)]
    if not all(math.isclose(answer, wanted) for _, answer in runs):
        raise AssertionError(f"{work} gave {runs}, not {wanted}")
    return min(seconds for seconds, _ in runs)


def ratio(work: str, ours: float, name: str, theirs: float, rows: int, target: float) -> Row:
    rates = f"{rows / ours:,.0f} against {rows / theirs:,.0f} rows/s"
    return Row(work, f"{theirs / ours:.2f}× {name}", f"{target:g}×", theirs / ours >= target, rates)


def with_junk(path: Path, wanted: float, rows: int) -> Row:
    """The same log with a text line, or a record cut short, after every hundredth line."""
    spoilt = path.with_stem("junk")
    with open(path, "rb") as source, open(spoilt, "wb") as target:
        for number, line in enumerate(source, 1):
            target.write(line)
            if number % 100 == 0:
                target.write(b"WARNING: retrying\n" if number % 200 else line[:40] + b"\n")
    clean, seconds = (best(partial(timed, partial(report, p)), wanted) for p in (path, spoilt))
    spoilt.unlink()
    return ratio(f"`report`, {path.suffix} with 1% junk lines", seconds, "clean", clean, rows, 0.5)


def untuned(scale: float) -> Iterator[tuple[str, pl.DataFrame, str, list[str]]]:
    """Each input, how river reads it, and our options."""
    random = np.random.default_rng(2)
    log = cache(lambda rows: predictions(max(100, int(rows * scale))))
    frame = log(500_000)
    words = pl.col("label", "prediction").replace_strict({0: "genuine", 1: "fraud"})
    yield "string classes", frame.with_columns(words), "words", ["--positive", "fraud"]
    yield "weights", frame.with_columns(sample_weight=random.random(len(frame))), "weights", []
    regions = pl.Series([f"region-{n}" for n in range(200)]).gather(
        random.integers(0, 200, len(frame))
    )
    yield "200 slices", frame.with_columns(region=regions), "slices", ["--by", "region"]
    frame = log(200_000)
    features = {f"feature_{n}": random.random(len(frame)).round(6) for n in range(100)}
    yield "100 unused features", frame.with_columns(**features), "binary", []


def against_river(
    folder: Path, work: str, frame: pl.DataFrame, kind: str, options=(), targets=(1, 1), repeats=2
) -> Iterator[Row]:
    """``targets`` are for `report` and `watch`."""
    path, rows = write(frame, folder / "log.jsonl"), len(frame)
    last_window = accuracy(frame.tail(RIVER_WINDOW))
    theirs = best(partial(timed, partial(peer, "river", path, kind)), last_window, 2)
    commands = {"`report`": partial(timed, partial(report, path, *options))}
    if kind != "slices":  # `growth` waits for every slice as well.
        commands["`watch` catching up"] = partial(catch_up, path, rows, *options)
    for (command, side), target in zip(commands.items(), targets, strict=False):
        ours = best(side, accuracy(frame), repeats)
        yield ratio(f"{command}, {rows:,} lines, {work}", ours, "river", theirs, rows, target)


def start_up(folder: Path) -> Iterator[Row]:
    small = write(predictions(100), folder / "small.jsonl")
    for work, command, limit in (
        ("`--help`", ["--help"], 0.3),
        ("`report` on 100 rows", ["report", small], 1),
    ):
        seconds = min(timed(partial(output, *COMMAND, *command))[0] for _ in range(5))
        yield Row(work, f"{seconds:.2f} s", f"{limit} s", seconds <= limit)


def run(scale: float) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from start_up(folder)
        frame = predictions(int(ROWS * scale))
        for ending in ("jsonl", "csv"):
            yield with_junk(write(frame, folder / f"log.{ending}"), accuracy(frame), len(frame))
        for case in untuned(scale):
            yield from against_river(folder, *case)


if __name__ == "__main__":
    main(run)
