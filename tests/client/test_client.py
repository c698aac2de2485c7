import subprocess
import sys
import threading
import time
import uuid
from datetime import UTC, datetime
from enum import Enum

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streameval import Client, SettingsError
from tests.support import eventually


def run_script(script, server):
    preamble = "import sys\nfrom streameval import Client\nclient = Client(sys.argv[1])\n"
    command = [sys.executable, "-c", preamble + script, server.url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_records_are_batched_stamped_and_sent_with_the_token(server):
    with Client(server.url + "/behind/", token="s3cret", model="m", flush_seconds=60) as client:
        client.log_prediction(1, 0, score=0.0, version=2, weight=3, region="eu")
        client.log_prediction(2, "cat", confidence=0.5, model="n", label="dog", timestamp=5)
        client.log_label(1, 0)
    first, second, label = server.records
    assert abs(first.pop("timestamp") - time.time()) < 60
    assert first == {
        "id": 1,
        "prediction": 0,
        "score": 0.0,
        "model": "m",
        "version": 2,
        "sample_weight": 3,
        "fields": {"region": "eu"},
    }
    assert second == {
        "id": 2,
        "prediction": "cat",
        "confidence": 0.5,
        "model": "n",
        "label": "dog",
        "timestamp": 5,
    }
    assert label["label"] == 0
    assert [path for path, _ in server.requests] == ["/behind/v1/predictions", "/behind/v1/labels"]
    assert server.requests[0][1]["Authorization"] == "Bearer s3cret"
    assert (client.sent, client.dropped, client.queued) == (3, 0, 0)


def test_values_are_sent_as_they_were_when_logged(server):
    scores, key = np.array([0.25, 0.75], np.float32), uuid.UUID(int=1)
    with Client(server.url) as client:
        client.log_prediction(np.int64(2**60 + 1), np.str_("a"), score=scores)
        scores[:] = 0
        client.log_label(key, np.bool_(True), timestamp=pd.Timestamp("2025-01-01", tz="UTC"))
        client.log_label(b"k", pd.NA, timestamp=datetime(2025, 1, 1, tzinfo=UTC))
    prediction, first, second = server.records
    assert (prediction["id"], prediction["prediction"]) == (2**60 + 1, "a")
    assert prediction["score"] == [0.25, 0.75]
    assert (first["id"], first["label"], second["id"]) == (str(key), True, "k")
    assert len({datetime.fromisoformat(each["timestamp"]) for each in (first, second)}) == 1


def test_classes_may_be_bytes_or_booleans(server):
    with Client(server.url) as client:
        client.log_prediction(1, np.bytes_(b"cat"), score={True: 0.75, np.int64(0): 0.25})
    [record] = server.records
    assert (record["prediction"], record["score"]) == ("cat", {"True": 0.75, "0": 0.25})


def test_a_member_of_an_enum_is_its_value(server):
    cat, dog = Enum("Pet", {"CAT": "cat", "DOG": "dog"})
    with Client(server.url) as client:
        client.log_prediction(1, cat, score={cat: 0.75, dog: 0.25})
    [record] = server.records
    assert (record["prediction"], record["score"]) == ("cat", {"cat": 0.75, "dog": 0.25})


def test_an_arrow_scalar_is_its_value(server):
    with Client(server.url) as client:
        client.log_prediction(1, pa.scalar(b"cat"), label=pa.scalar(None, pa.string()))
    [record] = server.records
    assert (record["prediction"], record["label"]) == ("cat", None)


def test_bytes_are_text_wherever_a_name_is_given(server):
    with Client(server.url) as client:
        names = {"model": b"pets", "version": b"v2", "label": np.array(b"cat"), "region": b"eu"}
        client.log_prediction(1, np.array([b"cat"], object), timestamp=0, **names)
    assert server.records == [
        {"id": 1, "timestamp": 0, "prediction": ["cat"], "label": "cat"}
        | {"model": "pets", "version": "v2", "fields": {"region": "eu"}}
    ]


def test_a_value_that_cannot_be_sent_costs_only_its_record(server, caplog):
    loop = []
    loop.append(loop)
    with Client(server.url) as client:
        for value in (loop, "\ud800", "x" * 9_000_000, "fine"):
            client.log_prediction(1, 1, note=value)
    assert (client.sent, client.dropped) == (1, 3)
    assert "cannot be written as JSON" in caplog.text


def test_the_log_quotes_no_record(server, caplog):
    class Unwritable:
        def __str__(self):
            raise ValueError("jo@example.com")

    server.statuses = [422, 400]
    with Client(server.url) as client:
        client.log_label("jo@example.com", 1)
        client.log_label(Unwritable(), 1)
    assert all(cause in caplog.text for cause in ("answered 422", "answered 400", "ValueError"))
    assert "example.com" not in caplog.text


def test_a_retry_keeps_its_key(server):
    server.statuses = [429, 503, 401]
    with Client(server.url) as client:
        client.log_label(1, 1)
        assert client.flush()
        client.log_label(1, 1)
    keys = [headers["Idempotency-Key"] for _, headers in server.requests]
    assert (len(keys), len(set(keys[:4])), len(set(keys))) == (5, 1, 2)
    assert (client.sent, client.dropped) == (2, 0)


def test_a_refused_batch_is_counted_and_later_ones_go(server):
    server.statuses = [413]
    with Client(server.url) as client:
        client.log_label(1, 1)
        client.flush()
        client.log_label(2, 1)
    assert (client.sent, client.dropped, server.records[0]["id"]) == (1, 1, 2)


def test_the_queue_is_bounded_and_keeps_the_oldest(server, caplog):
    server.usual = 503
    with Client(server.url, max_queue_bytes=1000) as client:
        for n in range(100):
            client.log_label(n, 1)
        assert not client.flush(0.05)
        kept = client.queued
        server.usual = 200
    assert 0 < kept == 100 - client.dropped < 100
    assert [record["id"] for record in server.records] == list(range(kept))
    assert caplog.text.count("the queue is full") == 1


def test_closing_gives_up_in_time_and_counts_what_is_left(server):
    server.usual = 503
    with Client(server.url, exit_seconds=0.1) as client:
        client.log_label(1, 1)
    client.log_label(2, 1)
    assert (client.sent, client.dropped, client.queued) == (0, 2, 0)


def test_threads_lose_nothing_and_an_idle_client_holds_no_thread(server):
    client = Client(server.url, flush_seconds=0.001)

    def log(start):
        for n in range(start, 20_000, 4):
            client.log_prediction(n, 1)

    threads = [threading.Thread(target=log, args=(start,)) for start in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    eventually(lambda: all(each.name != "streameval-client" for each in threading.enumerate()))
    assert sorted(record["id"] for record in server.records) == list(range(20_000))


def test_the_sender_imports_nothing_that_a_fork_could_interrupt(server):
    script = """
before = set(sys.modules)
client.log_label(1, 1)
client.flush()
print(set(sys.modules) - before)
"""
    assert run_script(script, server) == "set()\n"


def test_every_process_flushes_its_own_records_on_exit(server):
    script = """
import multiprocessing, os, warnings
warnings.simplefilter("ignore")
client.log_label("before", 1)
if not os.fork():
    client.log_label("forked", 1)
    sys.exit()
os.wait()
worker = multiprocessing.get_context("fork").Process(target=client.log_label, args=("worker", 1))
worker.start()
worker.join()
client.log_label("after", 1)
print("numpy" in sys.modules)
"""
    assert run_script(script, server) == "False\n"
    assert sorted(each["id"] for each in server.records) == ["after", "before", "forked", "worker"]


@pytest.mark.parametrize("url", ["localhost:1", "http://", "http://a:b@localhost", "http://h:x"])
def test_a_wrong_url_is_refused_at_once(url):
    with pytest.raises(SettingsError, match="http://HOST:PORT"):
        Client(url)
