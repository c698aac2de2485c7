"""What every benchmark shares. A benchmark module defines ``run(scale) -> Iterator[Row]``."""

import argparse
import gc
import os
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

COMMAND = [sys.executable, "-m", "streameval"]
# An installed package is compiled once. Without this, each side would compile at every start.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@dataclass(frozen=True)
class Row:
    """One line of the table: a figure, its target, and the measurements behind it."""

    work: str
    figure: str
    target: str = ""
    met: bool | None = None
    detail: str = ""

    def __str__(self) -> str:
        verdict = {True: "met", False: "**missed**", None: ""}[self.met]
        return f"| {self.work} | {self.figure} | {self.target} | {verdict} | {self.detail} |"


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    gc.collect()
    start = time.perf_counter()
    answer = work()
    return time.perf_counter() - start, answer


def race(
    work: str,
    ours: Callable[[], Any],
    peers: dict[str, Callable[[], Any]],
    agree: Callable[[Any, Any], bool],
    rows: int,
    target: float,
    repeats: int = 3,
) -> Row:
    """Time all sides in turn, check their answers, and compare our best with the fastest peer's."""
    sides = {"streameval": ours, **peers}
    best = dict.fromkeys(sides, float("inf"))
    answers = {}
    for _ in range(repeats):
        for name, side in sides.items():
            seconds, answers[name] = timed(side)
            best[name] = min(best[name], seconds)
    for name in peers:
        if not agree(answers["streameval"], answers[name]):
            raise AssertionError(f"{work}: {answers['streameval']} but {name}: {answers[name]}")
    peer = min(peers, key=best.__getitem__)
    ratio = best[peer] / best["streameval"]
    rates = f"{rows / best['streameval']:,.0f} against {rows / best[peer]:,.0f} rows/s"
    return Row(work, f"{ratio:.2f}× {peer}", f"{target:g}×", ratio >= target, rates)


def show(rows: Iterable[Row]) -> None:
    print("| Work | Measured | Target | | Detail |\n|---|---|---|---|---|", flush=True)
    for row in rows:
        print(row, flush=True)


def main(run: Callable[[float], Iterable[Row]]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--scale", type=float, default=1.0, help="shrink or grow the inputs")
    show(run(parser.parse_args().scale))
