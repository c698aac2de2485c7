"""A resting pipeline puts its work off, but not for a reader, and not where data could be lost."""

import os
import threading
import time
from contextlib import contextmanager

import pandas as pd
import pytest

from streameval.pipeline import schedule
from streameval.sources.push import Delivery, PushSource
from streameval.sources.tailer import source as tailer
from tests.pipeline.driving import open_pipeline, outcomes, run_once
from tests.support import eventually, write_jsonl


@pytest.fixture(autouse=True)
def long_rests(monkeypatch):
    monkeypatch.setattr(tailer, "POLL_SECONDS", 600)
    monkeypatch.setattr(PushSource, "poll_seconds", 600)
    monkeypatch.setattr(schedule, "_UNHURRIED_SHARE", 1e-9)
    monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("streameval.pipeline.live._POLL_WAIT_SECONDS", 60)


@contextmanager
def running(*sources):
    """The pipeline, and a list that grows with each checkpoint."""
    stop, checkpoints = threading.Event(), []
    with open_pipeline(*sources, window="24h") as pipeline:
        pipeline.monitor.committed = lambda: checkpoints.append(True)
        (thread := threading.Thread(target=pipeline.run, args=(stop,))).start()
        try:
            eventually(lambda: pipeline._running)
            yield pipeline, checkpoints
        finally:
            stop.set()
            thread.join(30)
        assert not thread.is_alive()


def evaluated(pipeline):
    pipeline.monitor._snapshots.hurry()
    return pipeline.snapshot().records.evaluated


def test_a_read_includes_the_push_before_it_and_needs_no_checkpoint():
    with running("http") as (pipeline, checkpoints):
        for count in (1, 2, 3):
            delivery = Delivery.of(b'{"label": 1, "prediction": 1}\n', None, "records")
            pipeline.push["predictions"].submit(delivery)[0].result(30)
            assert evaluated(pipeline) == count
        assert not checkpoints
        pipeline.reset_baseline(None)
        eventually(lambda: checkpoints)


def test_a_read_includes_the_line_before_it(tmp_path):
    (log := tmp_path / "log.jsonl").write_text('{"label": 1, "prediction": 1}\n')
    with running(log) as (pipeline, _), log.open("a") as file:
        eventually(lambda: evaluated(pipeline) == 1)
        for count in (2, 3, 4):
            print('{"label": 1, "prediction": 1}', file=file, flush=True)
            assert evaluated(pipeline) == count


def test_files_that_come_and_go_are_read_and_committed_unasked(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    write_jsonl(folder / "a.jsonl", outcomes(1))
    with running(folder) as (pipeline, checkpoints):
        write_jsonl(folder / "b.jsonl", outcomes(2, n=1))
        eventually(lambda: evaluated(pipeline) == 3)
        write_jsonl(folder / "c.jsonl", outcomes(4, n=2))
        eventually(lambda: pipeline.monitor.snapshot().records.evaluated == 7 and checkpoints)


def test_an_untimed_label_goes_to_the_prediction_read_before_it_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(tailer, "POLL_SECONDS", 1)
    log = write_jsonl(tmp_path / "log.jsonl", [{"id": 0, "time": time.time(), "prediction": 1}])
    labels = write_jsonl(tmp_path / "labels.jsonl", [{"id": 0, "label": 1}])
    with open_pipeline(log, labels=labels) as pipeline:
        pipeline.step()
        pipeline._running = True
        for use in range(4):
            write_jsonl(log, [{"id": 7, "time": time.time(), "prediction": use % 2}])
            pipeline.step()
            write_jsonl(labels, [{"id": 7, "label": use % 2}])
            pipeline.step()
        pipeline._running = False
        pipeline.step()
        result = pipeline.monitor.snapshot().result()
    assert (result.outcomes, result.accuracy) == (5, 1.0)


def test_pushes_are_taken_every_second_until_labels_show_that_they_have_times():
    with open_pipeline("http", window="24h") as pipeline:
        assert pipeline._rest_seconds() == 1
        label = b'{"id": 7, "label": 1, "time": %d}\n' % time.time()
        pipeline.push["labels"].submit(Delivery.of(label, None, "records"))[0].result(30)
        pipeline.step()
        assert pipeline._rest_seconds() == 600


def test_a_parquet_file_is_parsed_before_it_can_go(tmp_path, monkeypatch):
    monkeypatch.setattr(tailer, "POLL_SECONDS", 1)
    monkeypatch.setattr(tailer, "QUICK_POLL_SECONDS", 1)
    (folder := tmp_path / "inbox").mkdir()
    with open_pipeline(folder) as pipeline:
        pipeline.step()
        pipeline._running, source = True, pipeline._sources[0]
        pd.DataFrame(outcomes(5)).to_parquet(folder / "a.parquet")
        eventually(lambda: pipeline.step() or source.unparsed or source.readers[0].records)
        (folder / "a.parquet").unlink()
        pipeline._running = False
        pipeline.step()
        assert pipeline.monitor.snapshot().records.evaluated == 5


def test_a_pipe_is_read_and_committed_unasked(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with running(path) as (_, checkpoints), path.open("w") as pipe:
        print('{"label": 1, "prediction": 1}', file=pipe, flush=True)
        eventually(lambda: checkpoints, 8)


def test_a_stop_takes_what_waits_in_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with open_pipeline(path) as pipeline:
        write_jsonl(path, outcomes(100))
        (stop := threading.Event()).set()
        pipeline.run(stop)
        assert pipeline.monitor.snapshot().records.evaluated == 100


def test_lines_that_wait_unparsed_keep_their_numbers_and_count_at_a_stop(tmp_path, monkeypatch):
    monkeypatch.setattr(tailer, "POLL_SECONDS", 1)
    (log := tmp_path / "log.csv").write_text("label,prediction\n1,1\n")
    with open_pipeline(log) as pipeline, log.open("a") as file:
        pipeline.step()
        pipeline._running = True
        for line in ("1,0", "0,0", "1,1,1,1", "0,1"):
            print(line, file=file, flush=True)
            pipeline.step()
        assert pipeline.monitor.snapshot().records.read == 1
        (stop := threading.Event()).set()
        pipeline.run(stop)
    snapshot = run_once(log)
    assert (snapshot.records.read, snapshot.result().accuracy) == (5, 0.5)
    assert [each.line for each in snapshot.rejections] == [5]
