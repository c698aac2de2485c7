"""100M records through one `watch` with every feature on, and scrapes, rotation and restarts.

`--scale 10` makes it a billion. The restarts come early, so that one process then lives long enough
to show a leak. It needs about 15 GB of disk at any scale.
"""

import json
import math
import re
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from http.client import HTTPException
from itertools import cycle
from pathlib import Path

import psutil

from benchmarks.harness import Row, main
from benchmarks.soak_logs import Writer
from testkit.watch import Watch, eventually, fetch

RECORDS = 100_000_000
LEAST_ROUNDS, MOST_PAIRS_A_ROUND = 200, 250_000
RESTARTS, ROUNDS_BETWEEN_RESTARTS = 6, 8
ALLOWED_GROWTH = 1.15
ROUTES = ("/", "/api/results", "/api/history?model=fraud&every=1h&by=region")


class Soak:
    def __init__(self, writer: Writer, folder: Path) -> None:
        self._arguments = ["--config", writer.config, "--state", folder / "state"]
        self.watch = Watch(*self._arguments)
        self.reads = 0
        self.done = threading.Event()

    def keep_reading(self) -> None:
        """`wait_for` scrapes /metrics all the while."""
        routes = cycle(ROUTES)
        while not self.done.wait(5):
            with suppress(OSError, HTTPException):  # It may be restarting.
                fetch(self.watch.url + next(routes))
                self.reads += 1

    def restart(self, kill: bool) -> None:
        if kill:
            self.watch.process.kill()
        self.watch.stop()
        self.watch = Watch(*self._arguments)

    def wait_for(self, outcomes: int) -> None:
        def reached() -> bool:
            assert self.watch.process.poll() is None, self.watch.log()
            metrics = fetch(f"{self.watch.url}/metrics")
            rejected = re.search(r"^streameval_rejected_records_total.* [1-9]\S*$", metrics, re.M)
            assert not rejected, self.watch.results()["rejections"]
            counts = re.findall(r"^streameval_outcomes_total\{.*\} (\S+)", metrics, re.M)
            return sum(map(float, counts)) >= outcomes or time.sleep(0.2)

        try:
            eventually(reached, 120)
        except AssertionError as error:
            raise AssertionError(f"not {outcomes:,}: {self.watch.results()['records']}") from error

    def heap_bytes(self) -> int:
        """Without the pages of mapped files, which the system takes back when it needs them."""
        memory = psutil.Process(self.watch.process.pid).memory_info()
        return memory.rss - getattr(memory, "shared", 0)


def _drive(soak: Soak, writer: Writer, rounds: int) -> list[int]:
    """The heap after each round of the last three quarters."""
    heap, last_restart = [], RESTARTS * ROUNDS_BETWEEN_RESTARTS
    soak.watch.wait_until_up()
    for number in range(rounds):
        writer.write(number)
        if 0 < number <= last_restart and number % ROUNDS_BETWEEN_RESTARTS == 0:
            soak.restart(kill=number // ROUNDS_BETWEEN_RESTARTS % 2 == 1)
        soak.wait_for((number - 3) * writer.outcomes_per_round)
        if number > last_restart:
            writer.delete_before(number - 8)
        if number >= rounds // 4:
            heap.append(soak.heap_bytes())
    soak.wait_for(rounds * writer.outcomes_per_round)
    return heap


def _cells(results: list[dict]) -> Counter:
    counts = Counter()
    for cell in (cell for result in results for cell in result["confusion"]):
        counts[cell["label"], cell["prediction"]] += cell["count"]
    return counts


def _check_counts(watch: Watch, writer: Writer) -> None:
    final = watch.results()
    totals = [each for each in final["results"] if not each["window"]]
    found, wanted = {"records": final["records"]["read"]}, {"records": writer.records}
    for model, cells in writer.cells.items():
        own = [each for each in totals if each["model"] == model]
        days = json.loads(fetch(f"{watch.url}/api/history?model={model}&every=1d"))["results"]
        for part, results in {
            "in all": [each for each in own if not each["slice"]],
            "by region": [each for each in own if (each["slice"] or {}).get("field") == "region"],
            "by day": [each for each in days if each["window"]],
        }.items():
            found[model, part], wanted[model, part] = _cells(results), cells
    found["evaluated"], wanted["evaluated"] = final["records"]["evaluated"], writer.outcomes
    tags = next(each for each in totals if each["model"] == "tags")
    exact = round(tags["metrics"]["accuracy"] * tags["outcomes"])
    found["tags"], wanted["tags"] = Counter(rows=tags["outcomes"], exact=exact), writer.tags
    if wrong := {key: (found[key], wanted[key]) for key in wanted if found[key] != wanted[key]}:
        raise AssertionError(f"counted, and written: {wrong}; {final['records']}")


def _findings(watch: Watch) -> Row:
    """The features had work to do."""
    final = watch.results()
    alerts = [each for each in final["alerts"] if each["model"] == "fraud"]
    counts = {
        "alerts that name the faulty carrier": sum(
            "carrier=A" in each["explanation"]["cause"] for each in alerts
        ),
        "floor breaches": sum(each["kind"] == "floor" for each in alerts),
        "comparisons": len(final["comparisons"]),
    }
    listed = "; ".join(f"{name}: {count}" for name, count in counts.items())
    return Row("What it found", listed, "some of each", all(counts.values()))


def run(scale: float) -> Iterator[Row]:
    pairs = min(int(RECORDS * scale) // LEAST_ROUNDS // 2, MOST_PAIRS_A_ROUND)
    with tempfile.TemporaryDirectory() as name:
        writer = Writer(Path(name), pairs)
        rounds = math.ceil(RECORDS * scale / (writer.outcomes_per_round + pairs))
        soak, start = Soak(writer, Path(name)), time.monotonic()
        threading.Thread(target=soak.keep_reading, daemon=True).start()
        try:
            heap = _drive(soak, writer, rounds)
            seconds = time.monotonic() - start
            soak.done.set()
            soak.restart(kill=False)  # Slices may lag a running monitor's totals.
            soak.watch.wait_until_up()
            _check_counts(soak.watch, writer)
            findings = _findings(soak.watch)
        finally:
            soak.done.set()
            soak.watch.stop()
    events = f"{writer.rotations:,} rotations, {RESTARTS} restarts, {soak.reads} reads of the API"
    work = f"Soak of {writer.records:,} records"
    yield Row(work, "exact", "exact", True, f"{events}, {seconds:.0f} s")
    yield findings
    third = len(heap) // 3
    early, late = max(heap[:third]), max(heap[-third:])
    peaks = f"{early / 1e6:.0f} MB, then {late / 1e6:.0f} MB"
    work, flat = "Its peak heap, last quarter against second", late <= early * ALLOWED_GROWTH
    yield Row(work, f"{late / early:.2f}×", f"{ALLOWED_GROWTH}×", flat, peaks)


if __name__ == "__main__":
    main(run)
