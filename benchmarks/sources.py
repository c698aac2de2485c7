"""``report`` on standard input, gzip, zstd and TSV, against a plain loop into river.

Our side is the whole process. The loop runs in this one, so it pays for no start-up.
"""

import csv
import gzip
import io
import json
import math
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa

from benchmarks.harness import COMMAND, Row, main, race
from benchmarks.peers import RiverPeer

WINDOW = 10_000
FIELDS = ("id", "timestamp", "region", "label", "prediction", "score")


def make_records(size: int, seed: int = 0) -> Iterator[dict]:
    random = np.random.default_rng(seed)
    labels = random.random(size) < 0.3
    scores = 1 / (1 + np.exp(-random.normal(np.where(labels, 1.2, -1.2), 1.2)))
    regions = random.choice(["eu-west", "us-east", "ap-south"], size)
    columns = zip(labels.tolist(), scores.round(6).tolist(), regions.tolist(), strict=True)
    for row, (label, score, region) in enumerate(columns):
        values = (f"request-{seed}-{row:012x}", 1_700_000_000 + row // 100, region, int(label))
        yield dict(zip(FIELDS, (*values, int(score >= 0.5), score), strict=True))


def json_lines(records: Iterable[dict]) -> bytes:
    return b"".join(orjson.dumps(each, option=orjson.OPT_APPEND_NEWLINE) for each in records)


def river_on_json(lines: Iterable[bytes]) -> float:
    """The accuracy of the last rows."""
    peer = RiverPeer(WINDOW)
    count, rank = peer.matrix_update, peer.auc_update
    for record in map(orjson.loads, lines):
        count(record["label"], record["prediction"])
        rank(record["label"], record["score"])
    return peer.read()[0]


def _river_on_tsv(path: Path) -> float:
    peer = RiverPeer(WINDOW)
    count, rank = peer.matrix_update, peer.auc_update
    with open(path, newline="") as file:
        rows = csv.reader(file, delimiter="\t")
        next(rows)
        for _, _, _, label, prediction, score in rows:
            count(truth := int(label), int(prediction))
            rank(truth, float(score))
    return peer.read()[0]


def _report(source: object, stdin=None) -> tuple[int, float]:
    command = [*COMMAND, "report", str(source), "--json"]
    done = subprocess.run(command, stdin=stdin, stdout=subprocess.PIPE, check=True)
    (result,) = json.loads(done.stdout)["results"]
    return result["outcomes"], result["metrics"]["accuracy"]


@contextmanager
def _piped(path: Path):
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as writer:
        yield writer.stdout


def _within(opening, work):
    with opening as file:
        return work(file)


def _write_inputs(folder: Path, size: int) -> np.ndarray:
    """Write every form of the same records, and return which of them are right."""
    data = json_lines(make_records(size))
    (folder / "log.jsonl").write_bytes(data)
    (folder / "log.jsonl.gz").write_bytes(gzip.compress(data, 6))
    (folder / "log.jsonl.zst").write_bytes(pa.compress(data, "zstd"))
    right = []
    with open(folder / "log.tsv", "w", newline="") as file:
        table = csv.writer(file, delimiter="\t", lineterminator="\n")
        table.writerow(FIELDS)
        for record in make_records(size):
            table.writerow(record.values())
            right.append(record["label"] == record["prediction"])
    return np.array(right)


def run(scale: float) -> Iterator[Row]:
    size = int(1_000_000 * scale)
    with tempfile.TemporaryDirectory() as name:
        right = _write_inputs(folder := Path(name), size)
        log, gz, zst, tsv = (folder / f"log.{e}" for e in ("jsonl", "jsonl.gz", "jsonl.zst", "tsv"))

        def agree(ours: tuple[int, float], theirs: float) -> bool:
            whole = ours[0] == size and math.isclose(ours[1], right.mean())
            return whole and math.isclose(theirs, right[-WINDOW:].mean())

        sides = {
            "standard input": (
                lambda: _within(_piped(log), lambda pipe: _report("-", pipe)),
                lambda: _within(_piped(log), river_on_json),
            ),
            "gzip": (
                lambda: _report(gz),
                lambda: _within(io.BufferedReader(gzip.open(gz)), river_on_json),  # noqa: SIM115
            ),
            "zstd": (
                lambda: _report(zst),
                lambda: _within(io.BufferedReader(pa.input_stream(zst)), river_on_json),
            ),
            "TSV": (lambda: _report(tsv), lambda: _river_on_tsv(tsv)),
        }
        for kind, (ours, loop) in sides.items():
            work = f"`report` on {kind}, {size:,} rows"
            yield race(work, ours, {"river": loop}, agree, size, target=2, repeats=2)


if __name__ == "__main__":
    main(run)
