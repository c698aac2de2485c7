"""At ten times the usual size, time and memory grow no faster than the job.

Each case is a whole ``report`` process. Retained ids are covered by the join benchmark. Last,
``watch`` catches up on a day's log of many slices, whose cost must follow the rows.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from benchmarks import logs
from benchmarks.harness import COMMAND, Row, main, timed

_SLICE_DAY = r'streameval_slice_window_outcomes\{.*window="24h".*\}'

# A child's peak memory starts from its parent's, so a small process must stand between.
_LAUNCHER = """
import os, sys
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ)
_, status, usage = os.wait4(pid, 0)
print(usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def write_log(path, rows, classes, slices):
    """Write the log, and return its accuracy."""
    random, right = np.random.default_rng(0), 0
    with open(path, "wb") as file:
        for start in range(0, rows, 500_000):
            size = min(500_000, rows - start)
            label = random.integers(classes, size=size)
            guess = np.where(random.random(size) < 0.8, label, random.integers(classes, size=size))
            columns = {"label": label, "prediction": guess, "confidence": random.random(size)}
            pl.DataFrame(columns | {"shop": random.integers(slices, size=size)}).write_ndjson(file)
            right += int((label == guess).sum())
    return right / rows


def measure(folder, rows, classes=2, slices=1):
    log = Path(folder) / "log.jsonl"
    accuracy = write_log(log, rows, classes, slices)
    command = [*COMMAND, "report", log, "--json", *(["--by", "shop"] if slices > 1 else [])]
    began = time.perf_counter()
    done = subprocess.run([COMMAND[0], "-c", _LAUNCHER, *command], capture_output=True, check=True)
    seconds = time.perf_counter() - began
    found = msgspec.json.decode(done.stdout)["results"][0]["metrics"]["accuracy"]
    if abs(found - accuracy) > 1e-12:
        raise AssertionError(f"accuracy is {accuracy}, not {found}")
    os.remove(log)
    return seconds, int(done.stderr.split()[-1]) / 1024


def sliced_backlog(folder, rows, slices):
    """`watch` has its default windows, and river one rolling window for each slice."""
    regions = pl.Series([f"region-{n}" for n in range(slices)])
    # Without its oldest hour, the whole log stays in the 24h window while it is read.
    frame = logs.predictions(rows * 24 // 23).tail(rows)
    frame = frame.with_columns(region=regions[np.random.default_rng(0).integers(slices, size=rows)])
    log = logs.write(frame, Path(folder) / "sliced.jsonl")
    ours = logs.best(
        partial(logs.catch_up, log, rows, "--by", "region", series=_SLICE_DAY),
        logs.accuracy(frame),
        2,
    )
    river = partial(timed, partial(logs.peer, "river", log, "slices"))
    theirs = logs.best(river, logs.accuracy(frame.tail(logs.RIVER_WINDOW)), 1)
    work = f"`watch` catching up, {rows:,} lines of a day, {slices:,} slices"
    return logs.ratio(work, ours, "river", theirs, rows, 1)


def run(scale: float) -> Iterator[Row]:
    rows = int(2_000_000 * scale)
    cases = (("rows", rows, 1.5), ("classes", 1000, 10), ("slices", 200, 10))
    with tempfile.TemporaryDirectory() as folder:
        for name, usual, most_memory in cases:
            small, large = (measure(folder, **{"rows": rows, name: n}) for n in (usual, 10 * usual))
            time_growth, memory_growth = large[0] / small[0], large[1] / small[1]
            yield Row(
                f"{usual:,} → {10 * usual:,} {name}",
                f"time {time_growth:.1f}×, memory {memory_growth:.1f}×",
                f"10×, {most_memory:g}×",
                time_growth <= 10 and memory_growth <= most_memory,
                f"{small[0]:.1f} → {large[0]:.1f} s, {small[1]:.0f} → {large[1]:.0f} MB",
            )
        for size, slices in ((500_000, 200), (100_000, 1000), (1_000_000, 1000)):
            yield sliced_backlog(folder, max(int(size * scale), 10 * slices), slices)


if __name__ == "__main__":
    main(run)
