"""`report`, and `watch` catching up, beside river with orjson: one score a row, and vectors."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Row, main
from benchmarks.logs import ROWS, against_river, predictions


def with_classes(frame: pl.DataFrame, classes: int) -> pl.DataFrame:
    random = np.random.default_rng(1)
    scores = random.dirichlet(np.full(classes, 0.3), len(frame))
    label = (scores.cumsum(axis=1) > random.random((len(frame), 1))).argmax(axis=1)
    return frame.drop("score").with_columns(label=label, prediction=scores.argmax(1), scores=scores)


def run(scale: float) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder, frame = Path(name), predictions(int(ROWS * scale))
        yield from against_river(folder, "binary", frame, "binary", targets=(12, 10), repeats=3)
        for classes, rows in ((10, 500_000), (100, 100_000), (1000, 20_000)):
            frame = with_classes(predictions(max(100, int(rows * scale))), classes)
            yield from against_river(folder, f"{classes:,}-class score vectors", frame, "classes")


if __name__ == "__main__":
    main(run)
