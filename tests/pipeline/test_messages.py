"""What the commands say when figures cannot be given."""

import gzip
import threading

from streameval.pipeline import schedule
from streameval.sources.tailer import source as tailer
from tests.pipeline.driving import open_pipeline
from tests.support import streameval, write_jsonl


def test_watch_logs_once_that_no_label_matches(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(schedule, "_NOTES_SECONDS", 0)
    monkeypatch.setattr(schedule, "_NOTES_SHARE", float("inf"))
    monkeypatch.setattr(tailer, "POLL_SECONDS", 0.1)
    log = write_jsonl(tmp_path / "log.jsonl", [{"id": "order-1", "prediction": 1}])
    labels = write_jsonl(tmp_path / "labels.jsonl", [{"id": "a", "label": 1}])
    ids = list("bcdef")

    class AfterMoreLabels(threading.Event):
        def is_set(self):
            if ids:
                write_jsonl(labels, [{"id": ids.pop(), "label": 1}])
            return not ids

    with open_pipeline(log, labels=labels) as pipeline:
        pipeline.run(AfterMoreLabels())
    [note] = [message for message in caplog.messages if "matches a prediction" in message]
    assert "'aaaaa-9'" in note
    assert "order-1" not in note


def test_a_compressed_file_without_its_ending_is_explained(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(b'{"label": 1, "prediction": 1}\n', mtime=0))
    done = streameval("report", tmp_path / "log")
    assert (done.returncode, "if it is compressed" in done.stderr) == (2, True)


def test_standard_input_is_named_once():
    done = streameval("report", "-", input="label,prediction\n1,1\n")
    assert done.stderr.count("standard input") == 1
