"""What history costs: a year of 20 models × 50 slices, and ingest with and without it."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, main
from benchmarks.logs import predictions, write
from streameval import Monitor
from streameval.history import HistoryQuery

MODELS, SLICES, DAY = 20, 50, 86_400
# Rows in each slice and period. More rows fill more of its bins, up to their limit.
ROWS_PER_DAY, ROWS_PER_HOUR, ROWS_PER_MINUTE = 600, 200, 60
OPTIONS = {"by": "shop"}

# Runs a script of this module in a fresh process, with or without history.
_LAUNCH = """
import sys
from streameval.monitor import model
if sys.argv[1] == "without":
    start = model.ModelTracker.__init__
    def without_history(self, *arguments):
        start(self, *arguments)
        self.history = self.consumers.pop("history") and None
    model.ModelTracker.__init__ = without_history
"""
_CATCH_UP = """
import threading, time
from streameval.pipeline.live import Pipeline
from streameval.settings import load_settings
settings = load_settings(sources=sys.argv[2], state=sys.argv[3], by=sys.argv[4:], reset=True)
with Pipeline(settings) as pipeline:
    began = time.process_time()
    while pipeline.step():
        pass
    (stop := threading.Event()).set()
    pipeline.run(stop)
    print([time.process_time() - began, pipeline.snapshot().records.evaluated])
"""
_RESTART = """
import os, time, psutil
from streameval import Monitor
monitor = Monitor(state=sys.argv[2], by="shop")
print([time.process_time(), psutil.Process().memory_info().rss], flush=True)
os._exit(0)
"""


def _script(text: str, *arguments: object) -> list[float]:
    command = [sys.executable, "-c", _LAUNCH + text, *map(str, arguments)]
    return json.loads(subprocess.check_output(command))


def _times(end: float) -> Iterator[np.ndarray]:
    """A year, denser where it is kept by the hour and by the minute."""
    for first, last, per_day in (
        (365, 36, ROWS_PER_DAY),
        (36, 1, ROWS_PER_HOUR * 24),
        (1, 0, ROWS_PER_MINUTE * 1440),
    ):
        times = np.arange(end - first * DAY, end - last * DAY, DAY / (per_day * SLICES))
        yield from np.array_split(times, len(times) // 250_000 + 1)


def _build_year(folder: Path, models: int) -> int:
    random, rows = np.random.default_rng(0), 0
    with Monitor(state=folder, drift_detector="none", **OPTIONS) as monitor:
        for model in range(models):
            for times in _times(time.time() - 2 * DAY):
                score = random.beta(0.5, 0.5, size := len(times))
                truth, shop = random.random(size) < score, random.integers(SLICES, size=size)
                monitor.update_many(truth, None, score, timestamp=times, shop=shop, model=model)
                rows += size
    return rows


def _year(folder: Path, scale: float) -> Iterator[Row]:
    """Models share nothing, so a smaller scale builds fewer of them and multiplies."""
    models = max(round(MODELS * min(scale, 1)), 1)
    rows, factor = _build_year(folder, models), MODELS / models
    built = f"{models} of {MODELS} models built, from {rows:,} rows"
    disk = factor * sum(path.stat().st_size for path in folder.rglob("*")) / 1e6
    yield Row("a year of 20 models × 50 slices", f"{disk:.0f} MB", "1 GB", disk <= 1000, built)
    (seconds, memory), (_, without) = (_script(_RESTART, s, folder) for s in ("with", "without"))
    yield Row("restart, whole process", f"{seconds:.2f} CPU s", "5 s", seconds <= 5, built)
    more = factor * (memory - without) / 1e6
    yield Row("memory after a restart", f"{more:+.0f} MB", "100 MB", more <= 100)
    with closing(Monitor(state=folder, **OPTIONS)) as monitor:
        began = time.process_time()
        points = monitor.history_view("0").chart(HistoryQuery())["points"]
        seconds = time.process_time() - began
    yield Row(
        "a year's chart", f"{seconds:.2f} CPU s", "0.3 s", seconds <= 0.3, f"{len(points)} days"
    )


def _ingest(folder: Path, size: int) -> Iterator[Row]:
    frame = predictions(size)
    newest = frame["timestamp"].max()
    year = frame.with_columns(timestamp=newest - (newest - frame["timestamp"]) * 365)
    for name, rows, by in (
        ("a day", frame, []),
        ("a day", frame, ["region"]),
        ("a year", year, ["region"]),
    ):
        log = write(rows, folder / "log.jsonl")
        best = {"with": np.inf, "without": np.inf}
        for side in [*best] * 3:
            seconds, evaluated = _script(_CATCH_UP, side, log, folder / "state", *by)
            assert evaluated == size
            best[side] = min(best[side], seconds)
        lost = 1 - best["without"] / best["with"]
        work = f"catching up on {name}, {size:,} rows{', 3 slices' if by else ''}"
        detail = f"{best['with']:.2f} against {best['without']:.2f} CPU s"
        yield Row(work, f"{lost:.0%} slower", "10%", lost <= 0.1, detail)


def run(scale: float) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _year(Path(folder, "year"), scale)
        yield from _ingest(Path(folder), max(int(4_000_000 * scale), 1_000_000))


if __name__ == "__main__":
    main(run)
