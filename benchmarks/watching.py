"""``watch`` as a process: a trickle of single lines, delay to /metrics, and idling."""

import math
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.harness import Row, main, race
from benchmarks.sources import json_lines, make_records, river_on_json
from testkit.watch import Watch, eventually, watching

_COPY_BY_LINE = """
import sys
with open(sys.argv[1], "rb") as lines, open(sys.argv[2], "ab", buffering=0) as log:
    for line in lines:
        log.write(line)
"""


def _wait_for(watch: Watch, outcomes: int) -> None:
    eventually(lambda: watch.sample("streameval_outcomes_total") == outcomes, 600)


def _last_accuracy(watch: Watch) -> float:
    return watch.sample("streameval_accuracy", window="10000rows")


def _options(folder: Path) -> list:
    """The default windows, and one that is the peer's."""
    windows = [f"--window={span}" for span in ("5m", "1h", "24h", "10000rows")]
    return [*windows, "--state", folder / "state", "--reset"]


def _follow(log: Path, size: int) -> Iterator[bytes]:
    with open(log, "rb") as file:
        for _ in range(size):
            line = file.readline()
            while not line.endswith(b"\n"):
                time.sleep(0.001)
                line += file.readline()
            yield line


def _trickle(folder: Path, size: int) -> Row:
    (lines := folder / "lines").write_bytes(json_lines(make_records(size, seed=1)))
    followed, plain = folder / "followed.jsonl", folder / "plain.jsonl"

    def writing(log: Path) -> subprocess.Popen:
        log.touch()
        return subprocess.Popen([sys.executable, "-c", _COPY_BY_LINE, lines, log])

    def ours() -> float:
        with writing(followed):
            _wait_for(watch, size)
        return _last_accuracy(watch)

    def river() -> float:
        with writing(plain):
            return river_on_json(_follow(plain, size))

    with watching(followed, *_options(folder)) as watch:
        work = f"following a writer of one line at a time, {size:,} lines"
        return race(work, ours, {"river": river}, math.isclose, size, target=1, repeats=1)


def _share_of_a_core(watch: Watch, seconds: float, each_tick=lambda: None) -> float:
    process, start = psutil.Process(watch.process.pid), time.monotonic()
    before = sum(process.cpu_times()[:2])
    while time.monotonic() - start < seconds:
        each_tick()
        time.sleep(0.01)
    return (sum(process.cpu_times()[:2]) - before) / (time.monotonic() - start)


def _at_rest(folder: Path, scale: float) -> Iterator[Row]:
    path, labels = folder / "quiet.jsonl", folder / "labels.jsonl"
    path.write_bytes(json_lines(make_records(50_000)))
    labels.touch()
    lines = iter(json_lines(make_records(10_000, seed=2)).splitlines(keepends=True))
    seconds = min(60, max(5, 20 * scale))
    with (
        watching(path, "--labels", labels, "--state", folder / "quiet") as watch,
        open(path, "ab", buffering=0) as log,
    ):
        _wait_for(watch, 50_000)
        delays = []
        for outcomes in range(50_001, 50_031):
            time.sleep(random.uniform(0, 0.2))
            start = time.monotonic()
            log.write(next(lines))
            _wait_for(watch, outcomes)
            delays.append(time.monotonic() - start)
        median, worst = f"median {statistics.median(delays):.2f} s of 30", max(delays)
        yield Row("an appended line shows in /metrics", f"{worst:.2f} s", "1 s", worst < 1, median)
        time.sleep(2)
        idle = _share_of_a_core(watch, seconds)
        yield Row("idle `watch` with a join", f"{idle:.2%} of a core", "1%", idle < 0.01)
        slow = _share_of_a_core(watch, seconds / 2, lambda: log.write(next(lines)))
        yield Row("the same at about 100 lines a second", f"{slow:.1%} of a core")


def run(scale: float) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        yield _trickle(Path(name), int(500_000 * scale))
        yield from _at_rest(Path(name), scale)


if __name__ == "__main__":
    main(run)
