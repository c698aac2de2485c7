"""Whole processes reading logs: `report` and `watch` beside river with orjson, and DuckDB."""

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

from benchmarks.harness import COMMAND, Row, main, race, timed
from testkit.watch import eventually, fetch, watching

ROWS = 4_000_000
RIVER_WINDOW = 10_000
_OUTCOMES = r"streameval_outcomes_total\{.*\}"


def predictions(size: int) -> pl.DataFrame:
    """A day of a binary model's log, with the fields that such a log usually has."""
    random = np.random.default_rng(0)
    score = random.beta(0.5, 0.5, size)
    milliseconds = int(time.time() * 1000) - np.linspace(86_400_000, 0, size).astype(np.int64)
    return pl.DataFrame(
        {
            "id": "req-" + pl.Series(np.arange(size)).cast(pl.String).str.zfill(12),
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
    frame = frame.with_columns(pl.col("timestamp").dt.strftime("%Y-%m-%dT%H:%M:%S%.3fZ"))
    (frame.write_csv if path.suffix == ".csv" else frame.write_ndjson)(path)
    return path


def accuracy(frame: pl.DataFrame) -> float:
    right = (frame["label"] == frame["prediction"]).to_numpy()
    return np.average(right, weights=frame.get_column("sample_weight", default=None))


def output(*command) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def report(path: Path, *options: str) -> float:
    results = json.loads(output(*COMMAND, "report", path, "--json", *options))["results"]
    return results[0]["metrics"]["accuracy"]


def peer(*arguments) -> float:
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


def large_log(folder: Path, rows: int) -> Iterator[Row]:
    frame = predictions(rows)
    path, wanted = write(frame, folder / "log.jsonl"), accuracy(frame)
    last_window = accuracy(frame.tail(RIVER_WINDOW))
    peers = {
        "river": (best(partial(timed, partial(peer, "river", path, "binary")), last_window, 2), 10),
        "DuckDB": (best(partial(timed, partial(peer, "duckdb", path)), wanted), 1),
    }
    clean = best(partial(timed, partial(report, path)), wanted)
    caught_up = best(partial(catch_up, path, rows), wanted)
    for work, ours in (("`report`", clean), ("`watch` catching up", caught_up)):
        for name, (theirs, target) in peers.items():
            yield ratio(f"{work}, {rows:,} JSON lines", ours, name, theirs, rows, target)
    yield with_junk(path, wanted, clean, rows)
    for ending, name in (("csv", "CSV"), ("parquet", "Parquet")):
        other = write(frame, folder / f"log.{ending}")
        duckdb = {"DuckDB": partial(peer, "duckdb", other)}
        work = f"`report`, {rows:,} rows of {name}"
        yield race(work, partial(report, other), duckdb, math.isclose, rows, 1)
        if ending == "csv":
            yield with_junk(
                other, wanted, best(partial(timed, partial(report, other)), wanted), rows
            )


def with_junk(path: Path, wanted: float, clean: float, rows: int) -> Row:
    """The same log with a text line, or a record cut short, after every hundredth line."""
    spoilt = path.with_stem("junk")
    with open(path, "rb") as source, open(spoilt, "wb") as target:
        for number, line in enumerate(source, 1):
            target.write(line)
            if number % 100 == 0:
                target.write(b"WARNING: retrying\n" if number % 200 else line[:40] + b"\n")
    seconds = best(partial(timed, partial(report, spoilt)), wanted)
    spoilt.unlink()
    return ratio(f"`report`, {path.suffix} with 1% junk lines", seconds, "clean", clean, rows, 0.5)


def with_classes(frame: pl.DataFrame, classes: int) -> pl.DataFrame:
    random = np.random.default_rng(1)
    scores = random.dirichlet(np.full(classes, 0.3), len(frame))
    label = (scores.cumsum(axis=1) > random.random((len(frame), 1))).argmax(axis=1)
    return frame.drop("score").with_columns(label=label, prediction=scores.argmax(1), scores=scores)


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
    for classes, rows in ((10, 500_000), (100, 100_000), (1000, 20_000)):
        yield f"{classes:,}-class score vectors", with_classes(log(rows), classes), "classes", []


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
        yield from large_log(folder, int(ROWS * scale))
        for work, frame, kind, options in untuned(scale):
            path, rows = write(frame, folder / "log.jsonl"), len(frame)
            last_window = accuracy(frame.tail(RIVER_WINDOW))
            theirs = best(partial(timed, partial(peer, "river", path, kind)), last_window, 2)
            commands = {"report": partial(timed, partial(report, path, *options))}
            if kind != "slices":  # `growth` waits for every slice as well.
                commands["watch"] = partial(catch_up, path, rows, *options)
            for command, side in commands.items():
                ours = best(side, accuracy(frame), 2)
                yield ratio(f"`{command}`, {rows:,} lines, {work}", ours, "river", theirs, rows, 1)


if __name__ == "__main__":
    main(run)
