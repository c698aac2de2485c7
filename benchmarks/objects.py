"""Objects in SeaweedFS on loopback, against a plain boto3 loop into river; and the cost of polls.

Figures are CPU time without the server's. Our side is a whole process, where the loop pays for no
start-up. Loopback has no latency, so nothing is gained here by downloading side by side.
"""

import json
import math
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from datetime import datetime, timedelta
from itertools import islice
from operator import itemgetter
from pathlib import Path

from benchmarks.harness import COMMAND, Row, main
from benchmarks.sources import WINDOW, json_lines, make_records, river_on_json
from streameval.sources.objects import ObjectPattern
from streameval.sources.objects.bucket import ObjectStore
from streameval.sources.objects.followed import FollowedPrefix
from streameval.sources.objects.lister import Lister
from streameval.sources.objects.registry import Counted
from testkit.http import connect
from testkit.s3 import BUCKET, Prefix, S3Server
from testkit.watch import eventually, watching

ROWS = 1_000_000
ROWS_IN_AN_OBJECT = (10_000, 1_000, 100)
MOST_OBJECTS = 3_000
OLD_OBJECTS = 100_000
REPEATS = 2


def _cpu(work: Callable[[], object]) -> tuple[float, object]:
    def used() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, answer = used(), work()
    return used() - start, answer


def _boto3_lines(client, prefix: Prefix) -> Iterator[bytes]:
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix.name):
        for each in page["Contents"]:
            yield from (
                client.get_object(Bucket=BUCKET, Key=each["Key"])["Body"].read().splitlines()
            )


def _report(url: str) -> dict:
    return json.loads(subprocess.check_output([*COMMAND, "report", url, "--json"]))


def _watch(url: str, rows: int) -> dict:
    with tempfile.TemporaryDirectory() as state, watching(url, "--state", state) as watch:
        eventually(lambda: time.sleep(1) or watch.results()["records"]["evaluated"] == rows, 600)
        return watch.results()


def _reading(server: S3Server, rows: int, each: int) -> Iterator[Row]:
    prefix, records, right = server.new_prefix(), make_records(rows), []
    for number in range(rows // each):
        prefix.put(f"{number:05}.jsonl", json_lines(part := list(islice(records, each))))
        right += [record["label"] == record["prediction"] for record in part]
    loop = (
        _cpu(lambda: river_on_json(_boto3_lines(server.client, prefix))) for _ in range(REPEATS)
    )
    theirs, accuracy = min(loop)
    assert math.isclose(accuracy, sum(right[-WINDOW:]) / len(right[-WINDOW:]))
    sides = {"report": lambda: _report(prefix.url), "watch": lambda: _watch(prefix.url, len(right))}
    for command, side in sides.items():
        ours, answer = min((_cpu(side) for _ in range(REPEATS)), key=itemgetter(0))
        whole = next(result for result in answer["results"] if result["window"] is None)
        assert whole["outcomes"] == len(right)
        assert math.isclose(whole["metrics"]["accuracy"], sum(right) / len(right))
        work = f"`{command}` on S3, {rows // each:,} objects of {each:,} rows"
        detail = f"{ours / rows * 1e6:.2f} against {theirs / rows * 1e6:.2f} µs of CPU a row"
        yield Row(work, f"{theirs / ours:.2f}× boto3 and river", "2×", theirs >= 2 * ours, detail)


def _polling(server: S3Server, count: int) -> Iterator[Row]:
    """An object a minute, in hourly folders. They are entered as counted, without being read."""
    prefix = server.new_prefix()

    def write(minutes: range) -> None:
        with closing(connect(server.filer)) as filer:  # It takes writes faster than the gateway.
            for minute in minutes:
                key = f"{datetime(2025, 1, 1) + timedelta(minutes=minute):%Y/%m/%d/%H/%M}.jsonl"
                filer.request("PUT", f"/buckets/{BUCKET}/{prefix.name}/{key}", b"{}\n")
                assert filer.getresponse().read()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write, (range(at, min(at + 60, count)) for at in range(0, count, 60))))
    pattern = ObjectPattern(prefix.url)
    followed = FollowedPrefix(pattern, [], 5.0, lambda: None)
    registry = followed._registry
    for number, (url, *version) in enumerate(
        Lister(pattern, ObjectStore(prefix.url)).sweep().objects.values()
    ):
        registry.put(url, Counted(*version, str(number), str(number), number))
    assert len(registry.by_url) == count
    with closing(followed):

        def look() -> int:
            followed.read()
            wait([listing := followed.listing])
            followed.read()
            assert not followed.behind
            return listing.result().requests

        for kind, due in (("Sweep", "_sweep_at"), ("Poll", "_poll_at")):
            setattr(followed, due, 0.0)
            seconds, requests = _cpu(look)
            rest = getattr(followed, due) - time.monotonic()
            detail = f"{requests} requests and {seconds * 1000:,.0f} ms, every {rest:.0f} s"
            yield Row(
                f"{kind} of {count:,} old objects", f"{seconds / rest:.2%} of a core", detail=detail
            )


def run(scale: float) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, closing(S3Server(Path(folder))) as server:
        os.environ.update(server.environment)
        for each in ROWS_IN_AN_OBJECT:
            yield from _reading(server, int(min(ROWS, MOST_OBJECTS * each) * scale), each)
        yield from _polling(server, int(OLD_OBJECTS * scale))


if __name__ == "__main__":
    main(run)
