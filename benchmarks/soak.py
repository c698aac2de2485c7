"""100M records through a durable join, with scrapes, rotation and restarts.

The restarts come in the first quarter, so that one process then lives long enough to show a leak.
At full scale it takes several minutes and about 4 GB of disk.
"""

import tempfile
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import Row, main
from testkit.watch import Watch, eventually, fetch

ROUNDS = 200
RESTARTS = 6
ALLOWED_GROWTH = 1.15
_ROUND = b"@@@@"


class Writer:
    """Writes the same pairs under new ids each round, and rotates both logs after it."""

    def __init__(self, folder: Path, pairs: int) -> None:
        random = np.random.default_rng(0)
        truth = (random.random(pairs) < 0.3).astype(int)
        scores = 1 / (1 + np.exp(-random.normal(2.4 * truth - 1.2, 1.2)))
        labels, predictions = truth.tolist(), (scores >= 0.5).astype(int).tolist()
        predicted = b'{"id":"%s-%d","region":"r%d","prediction":%d,"score":%.6f}\n'
        self.log, self.labels = folder / "predictions.jsonl", folder / "labels.jsonl"
        self._blocks = {
            self.log: b"".join(
                predicted % (_ROUND, row, row % 20, predictions[row], scores[row])
                for row in range(pairs)
            ),
            self.labels: b"".join(
                b'{"id":"%s-%d","label":%d}\n' % (_ROUND, row, labels[row])
                for row in random.permutation(pairs).tolist()
            ),
        }
        self.confusion = Counter(zip(map(str, labels), map(str, predictions), strict=True))
        self._rotated: deque[tuple[int, Path]] = deque()

    def write(self, number: int) -> None:
        for path, block in self._blocks.items():
            if number:
                self._rotated.append((number - 1, path.rename(f"{path}-2027010{number:07}")))
            path.write_bytes(block.replace(_ROUND, b"%04d" % number))

    def delete_before(self, number: int) -> None:
        while self._rotated and self._rotated[0][0] < number:
            self._rotated.popleft()[1].unlink()


class Soak:
    def __init__(self, writer: Writer, folder: Path, wait_seconds: int) -> None:
        self._arguments = [writer.log, "--labels", writer.labels, "--state", folder / "state"]
        self._arguments += ["--by", "region", "--label-wait", f"{wait_seconds}s"]
        self.watch = Watch(*self._arguments)
        self.scrapes = 0
        self.done = threading.Event()

    def keep_scraping(self) -> None:
        while not self.done.wait(1):
            with suppress(OSError):  # It may be restarting.
                fetch(f"{self.watch.url}/metrics")
                self.scrapes += 1

    def restart(self, kill: bool) -> None:
        if kill:
            self.watch.process.kill()
        self.watch.stop()
        self.watch = Watch(*self._arguments)

    def wait_for(self, outcomes: int) -> None:
        def reached() -> bool:
            assert self.watch.process.poll() is None, self.watch.log()
            time.sleep(0.1)
            return (self.watch.sample("streameval_outcomes_total") or 0) >= outcomes

        eventually(reached, 600)

    def heap_bytes(self) -> int:
        """Without the pages of mapped files, which the system takes back when it needs them."""
        memory = psutil.Process(self.watch.process.pid).memory_info()
        return memory.rss - getattr(memory, "shared", 0)


def _drive(soak: Soak, writer: Writer, pairs: int) -> list[int]:
    heap, calm = [], ROUNDS // 4
    every = calm // RESTARTS
    soak.watch.wait_until_up()
    for number in range(ROUNDS):
        writer.write(number)
        if 0 < number <= every * RESTARTS and number % every == 0:
            soak.restart(kill=number // every % 2 == 1)
        soak.wait_for((number - 3) * pairs)
        if number >= calm:
            writer.delete_before(number - 8)
            heap.append(soak.heap_bytes())
    soak.wait_for(ROUNDS * pairs)
    return heap


def run(scale: float) -> Iterator[Row]:
    pairs = int(100_000_000 * scale) // ROUNDS // 2
    records = 2 * pairs * ROUNDS
    with tempfile.TemporaryDirectory() as name:
        writer = Writer(Path(name), pairs)
        soak, start = Soak(writer, Path(name), wait_seconds=20), time.monotonic()
        threading.Thread(target=soak.keep_scraping, daemon=True).start()
        try:
            heap = _drive(soak, writer, pairs)
            final = soak.watch.results()
        finally:
            soak.done.set()
            soak.watch.stop()
    seconds = time.monotonic() - start
    total = next(each for each in final["results"] if not each["window"] and not each["slice"])
    counted = {(cell["label"], cell["prediction"]): cell["count"] for cell in total["confusion"]}
    expected = {cell: count * ROUNDS for cell, count in writer.confusion.items()}
    if counted != expected or final["records"]["read"] != records:
        raise AssertionError(f"wrote {records} as {expected}; got {counted}, {final['records']}")
    events = f"{2 * (ROUNDS - 1)} rotations, {RESTARTS} restarts, {soak.scrapes} scrapes"
    yield Row(f"soak of {records:,} records", "exact", "exact", True, f"{events}, {seconds:.0f} s")
    third = len(heap) // 3
    early, late = max(heap[:third]), max(heap[-third:])
    peaks = f"{early / 1e6:.0f} MB, then {late / 1e6:.0f} MB"
    work, flat = "its peak heap, last quarter against second", late <= early * ALLOWED_GROWTH
    yield Row(work, f"{late / early:.2f}×", f"{ALLOWED_GROWTH}×", flat, peaks)


if __name__ == "__main__":
    main(run)
