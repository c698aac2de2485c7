"""``report`` and ``watch`` on a table, against a plain loop from its driver into river.

Our side is the whole process. The loop runs in this one, so it pays for no start-up. Times are CPU
seconds, and the database server's are counted on both sides.
"""

import gc
import json
import math
import os
import sqlite3
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain

import psutil

from benchmarks.harness import COMMAND, Row, main
from benchmarks.peers import RiverPeer
from benchmarks.sources import FIELDS, WINDOW, make_records
from testkit.postgres import PASSWORD, Postgres
from testkit.watch import eventually, watching

TABLE = """CREATE TABLE log (id text PRIMARY KEY, timestamp {}, region text, label int,
    prediction int, score double precision)"""
QUERY = "SELECT * FROM log"
TARGET = 2


def _river(rows: Iterable[tuple]) -> float:
    peer = RiverPeer(WINDOW)
    count, rank = peer.matrix_update, peer.auc_update
    for _, _, _, label, prediction, score in rows:
        count(label, prediction)
        rank(label, score)
    return peer.read()[0]


def _report(url: str, size: int) -> float:
    command = [*COMMAND, "report", url, "--query", QUERY, "--json"]
    (result,) = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["results"]
    assert result["outcomes"] == size
    return result["metrics"]["accuracy"]


def _watch(url: str, size: int) -> float:
    with tempfile.TemporaryDirectory() as state:
        options = ("--state", state, "--window", f"{WINDOW}rows", "--poll-interval", "1h")
        with watching(url, "--query", QUERY, *options) as watch:
            process, used = psutil.Process(watch.process.pid), -1.0
            # Asking for results costs CPU, so wait until it has gone quiet.
            while used < (used := sum(process.cpu_times()[:2])) - 0.05:
                psutil.wait_procs([process], timeout=1)
            eventually(lambda: watch.sample("streameval_outcomes_total") == size, 600)
            return watch.sample("streameval_accuracy", window=f"{WINDOW}rows")


def _cpu(work: Callable[[], float], expected: float, server: Callable[[], float]) -> tuple:
    """The seconds used here and by child processes, and those used by the server."""
    before = sum(os.times()[:4]), server()
    answer = work()
    own = sum(os.times()[:4]) - before[0]
    assert math.isclose(answer, expected), (answer, expected)
    return own, server() - before[1]


def _races(name: str, url: str, loop: Callable, right: list[bool], server=float) -> Iterator[Row]:
    size, recent = len(right), sum(right[-WINDOW:]) / len(right[-WINDOW:])
    sides = {
        "loop": (loop, recent),
        "report": (lambda: _report(url, size), sum(right) / size),
        "watch": (lambda: _watch(url, size), recent),
    }
    runs = [{side: _cpu(*each, server) for side, each in sides.items()} for _ in range(2)]
    best = {side: min((run[side] for run in runs), key=sum) for side in sides}

    def per_row(side: str) -> str:
        return " + ".join(f"{seconds / size * 1e6:.2f}" for seconds in best[side] if seconds)

    for command in ("report", "watch"):
        ratio = sum(best["loop"]) / sum(best[command])
        detail = f"{per_row(command)} against {per_row('loop')} µs of CPU a row"
        work = f"`{command}` on {name}, {size:,} rows"
        yield Row(work, f"{ratio:.2f}× river", f"{TARGET}×", ratio >= TARGET, detail)


def _on_postgres(rows: list[tuple], right: list[bool]) -> Iterator[Row]:
    os.environ["PGPASSWORD"] = PASSWORD
    with closing(Postgres()) as server:
        url = server.create_database()
        with server.connect(url) as connection:
            connection.execute(TABLE.format("bigint"))
            with connection.cursor().copy(f"COPY log ({', '.join(FIELDS)}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
            connection.execute(
                "ALTER TABLE log ALTER timestamp TYPE timestamptz USING to_timestamp(timestamp)"
            )
            connection.execute("VACUUM ANALYZE log")
            postmaster = psutil.Process(connection.info.backend_pid).parent()
            idle = len(postmaster.children()) - 1

        def loop() -> float:
            with (
                server.connect(url, False) as session,
                session.cursor("rows", binary=True) as cursor,
            ):
                cursor.execute(QUERY)
                return _river(chain.from_iterable(iter(lambda: cursor.fetchmany(10_000), [])))

        def server_seconds() -> float:
            """Of the sessions that have ended."""
            eventually(lambda: len(postmaster.children()) <= idle)
            return sum(postmaster.cpu_times()[2:4])

        yield from _races("PostgreSQL", url, loop, right, server_seconds)


def _on_sqlite(rows: list[tuple], right: list[bool]) -> Iterator[Row]:
    with tempfile.NamedTemporaryFile() as file, closing(sqlite3.connect(file.name)) as connection:
        with connection:
            connection.execute(TABLE.format("int"))
            connection.executemany("INSERT INTO log VALUES (?, ?, ?, ?, ?, ?)", rows)
        url = f"sqlite:///{file.name}"
        yield from _races("SQLite", url, lambda: _river(connection.execute(QUERY)), right)


def run(scale: float) -> Iterator[Row]:
    rows = [tuple(record.values()) for record in make_records(int(2_000_000 * scale))]
    right = [label == prediction for *_, label, prediction, _ in rows]
    gc.freeze()  # The loop must not pay for walking these.
    yield from _on_postgres(rows, right)
    yield from _on_sqlite(rows, right)


if __name__ == "__main__":
    main(run)
