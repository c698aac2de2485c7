"""`report` beside DuckDB, as whole processes. The largest log takes 7 GB of disk."""

import math
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, main, race
from benchmarks.logs import ROWS, append, peer, predictions, report, results, write

FORMATS = {"jsonl": "JSON Lines", "csv": "CSV", "parquet": "Parquet"}
DAYS = 10


def figures(path: Path) -> list[float]:
    metrics = results(path)[0]["metrics"]
    return [metrics[key] for key in ("accuracy", "roc_auc", "log_loss")]


def same_answers(path: Path, rows: int, target: float) -> Row:
    work = f"`report`, {rows:,} rows of {FORMATS[path.suffix[1:]]}; counts, AUC and log loss"
    duckdb = {"DuckDB": partial(peer, "duckdb-metrics", path)}
    agree = partial(np.allclose, rtol=0, atol=1e-5)
    return race(work, partial(figures, path), duckdb, agree, rows, target)


def counts_alone(path: Path, rows: int) -> Row:
    work = f"`report`, {rows:,} rows of {FORMATS[path.suffix[1:]]}; DuckDB only counts"
    duckdb = {"DuckDB": partial(peer, "duckdb", path)}
    return race(work, partial(report, path), duckdb, math.isclose, rows, 1, repeats=2)


def run(scale: float) -> Iterator[Row]:
    rows = int(ROWS * scale)
    with tempfile.TemporaryDirectory() as name:
        frame, paths = predictions(rows), {each: Path(name, f"log.{each}") for each in FORMATS}
        for ending, path in paths.items():
            yield same_answers(write(frame, path), rows, 1 if ending == "parquet" else 2)
            path.unlink()
        for path in (paths["jsonl"], paths["csv"]):
            for days_ago in reversed(range(DAYS)):
                append(predictions(rows, days_ago), path)
            yield counts_alone(path, DAYS * rows)
            path.unlink()


if __name__ == "__main__":
    main(run)
