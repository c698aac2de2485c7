"""What waits for a checkpoint is bounded, and what has left memory is read back right."""

import time

import numpy as np
import polars as pl
import pytest

from streameval.pipeline import schedule
from streameval.windows import window_set
from tests.pipeline.driving import open_pipeline


def write_day(path, rows, accuracy):
    """Returns how many are right."""
    random, now = np.random.default_rng(rows), time.time()
    label, right = random.integers(2, size=rows), random.random(rows) < accuracy
    times = np.linspace(now - 80_000, now, rows)
    columns = {"label": label, "prediction": label ^ ~right, "timestamp": times}
    pl.DataFrame(columns | {"score": random.random(rows)}).write_ndjson(path)
    return right.sum()


def catch_up(pipeline):
    while pipeline.step():
        pass


def day_accuracy(pipeline):
    pipeline.monitor._snapshots.hurry()
    return pipeline.snapshot().result(window="24h").accuracy


@pytest.mark.parametrize(("most", "waits"), [(1 << 30, True), (1 << 16, False)])
def test_many_unstored_bytes_bring_a_checkpoint_forward(tmp_path, monkeypatch, most, waits):
    monkeypatch.setattr(schedule, "_MOST_UNSTORED_BYTES", most)
    monkeypatch.setattr(schedule, "_LARGEST_SHARE", 1e9)
    monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", 600)
    monkeypatch.setattr(schedule, "_LONG_SECONDS", 600)
    write_day(log := tmp_path / "log.jsonl", 50_000, 0.8)
    with open_pipeline(log, window="24h") as pipeline:
        catch_up(pipeline)
        assert (pipeline.monitor.unstored_bytes() > 1 << 16) == waits


def test_stored_blocks_follow_late_rows_through_restarts(tmp_path, monkeypatch):
    monkeypatch.setattr(window_set, "MOST_HELD_ROWS", 2)
    (logs := tmp_path / "logs").mkdir()
    right = total = 0
    for rows, accuracy, read in ((30_000, 0.9, True), (20_000, 0.6, False), (10, 1, True)):
        right, total = right + write_day(logs / f"{rows}.jsonl", rows, accuracy), total + rows
        with open_pipeline(logs, window="24h") as pipeline:
            catch_up(pipeline)
            if read:
                pipeline.monitor.snapshot()
                pipeline._checkpoint()
                assert pipeline.monitor.unstored_bytes() == 0
                assert day_accuracy(pipeline) == pytest.approx(right / total)
            pipeline._checkpoint()
        with open_pipeline(logs, window="24h") as pipeline:
            assert day_accuracy(pipeline) == pytest.approx(right / total)
