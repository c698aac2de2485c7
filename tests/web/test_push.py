"""The push endpoint, with the test playing the pipeline's part."""

import gzip
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pyarrow as pa
import pytest

from streameval.settings import load_settings
from streameval.snapshot import Snapshot
from streameval.sources import push as queueing
from streameval.sources.push import Delivery, PushSource
from streameval.web import push as receiving
from streameval.web.server import serve
from testkit.http import ask, connect, jsonl
from tests.support import eventually

ROWS = [{"id": n, "prediction": "a\nb"} for n in range(3)]
PATH = "/v1/predictions"


def unlogged():
    return PushSource("predictions", lambda: None, lambda changes: pytest.fail("logged"))


@pytest.fixture(autouse=True)
def every_request_waits_for_a_checkpoint(monkeypatch):
    monkeypatch.setattr(queueing, "MAX_LOGGED_BYTES", -1)


class Endpoint:
    def __init__(self, url, source, senders):
        self.url, self.source, self._senders = url, source, senders

    def begin(self, body, headers=None):
        return self._senders.submit(ask, self.url, PATH, body, headers)

    def commit(self):
        data = b"".join(chunk.data for chunk in self.source.read())
        self.source.changes()
        self.source.committed()
        return data

    def post(self, body, headers=None):
        """The reply, and the records that the pipeline got meanwhile."""
        reply, data = self.begin(body, headers), []
        eventually(lambda: data.append(self.commit()) or reply.done())
        return reply.result(), [json.loads(line) for line in b"".join(data).splitlines()]


@pytest.fixture
def endpoint():
    source = unlogged()
    settings = load_settings(listen="127.0.0.1:0")
    with (
        serve(settings, lambda: Snapshot(0), push={"predictions": source}) as url,
        ThreadPoolExecutor(4) as senders,
        closing(source),
    ):
        yield Endpoint(url, source, senders)


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (jsonl(ROWS), {"Content-Type": "application/x-ndjson"}),
        (jsonl(ROWS), {"Content-Type": "application/x-www-form-urlencoded"}),
        (json.dumps(ROWS, indent=2).encode(), {"Content-Type": "application/json"}),
        ("".join(map(json.dumps, ROWS)).encode(), {"Content-Type": "application/json"}),
        (gzip.compress(json.dumps(ROWS).encode()), {"Content-Encoding": "gzip"}),
        (b"".join(gzip.compress(jsonl([r]) + b"\n") for r in ROWS), {"Content-Encoding": "GZIP"}),
        (zlib.compress(jsonl(ROWS)), {"Content-Encoding": "deflate"}),
        (pa.compress(jsonl(ROWS), "zstd", asbytes=True), {"Content-Encoding": "zstd"}),
        ([jsonl(ROWS)[:9], jsonl(ROWS)[9:]], {}),
    ],
    ids=["lines", "curl", "array", "json_stream", "gzip", "members", "zlib", "zstd", "chunked"],
)
def test_every_way_of_sending_gives_the_same_records(endpoint, body, headers):
    reply, records = endpoint.post(body, headers)
    assert (reply.status, reply.json()) == (200, {"records": 3, "repeated": False})
    assert records == ROWS


def test_the_answer_waits_for_the_commit(endpoint):
    reply = endpoint.begin(jsonl(ROWS))
    eventually(endpoint.source.read)
    assert endpoint.source.wants_commit
    endpoint.source.changes()
    with pytest.raises(TimeoutError):
        reply.result(0.2)
    endpoint.source.committed()
    assert reply.result(30).status == 200
    assert not endpoint.source.wants_commit


def test_a_commit_waits_for_queued_requests_but_not_for_long(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, time=lambda: 0.0)
    monkeypatch.setattr(queueing, "time", clock)
    source, delivery = unlogged(), Delivery.of(b"{}\n", None, "records")
    source.submit(delivery)
    source.read()
    assert source.wants_commit
    for share, wanted in ((0.4, False), (0.8, False), (1.2, True)):
        source.submit(delivery)
        clock.now = share * queueing.GATHER_SECONDS
        assert source.wants_commit == wanted
        source.read()


def test_small_requests_share_a_chunk_and_lines_are_numbered_through():
    source, large = unlogged(), b"{}\n" * 400_000
    for lines in (b"1\n", b"", b"2\n", large, large, b"3\n"):
        source.submit(Delivery.of(lines, None, "records"))
    assert [(chunk.data, chunk.first_line, chunk.lines) for chunk in source.read()] == [
        (b"1\n2\n", 1, 2),
        (large, 3, 400_000),
        (large, 400_003, 400_000),
        (b"3\n", 800_003, 1),
    ]


def test_stopping_tells_waiting_senders_to_retry(endpoint):
    reply = endpoint.begin(jsonl(ROWS))
    eventually(endpoint.source.read)
    endpoint.source.close()
    assert reply.result(30).status == 503
    assert ask(endpoint.url, PATH, jsonl(ROWS)).status == 503


def test_overload_answers_429_and_keeps_nothing(endpoint, monkeypatch):
    monkeypatch.setattr(queueing, "MAX_QUEUED_BYTES", len(jsonl(ROWS)) + 30)
    first = endpoint.begin(jsonl(ROWS))
    eventually(lambda: endpoint.source.behind)
    second = ask(endpoint.url, PATH, jsonl(ROWS))
    assert (second.status, second.headers["Retry-After"]) == (429, "1")
    assert endpoint.commit().count(b"\n") == 3
    assert first.result(30).status == endpoint.post(jsonl(ROWS))[0].status == 200


def test_a_stalled_upload_times_out_and_frees_its_room(endpoint, monkeypatch):
    monkeypatch.setattr(receiving, "BODY_SECONDS", 0.2)
    monkeypatch.setattr(receiving, "MAX_RECEIVING_BYTES", 200)
    monkeypatch.setattr(receiving, "SMALL_BYTES", -1)
    assert ask(endpoint.url, PATH, b"x" * 140, {"Content-Length": "200"}).status == 408
    assert ask(endpoint.url, PATH, b"x" * 210).status == 429
    assert endpoint.post(jsonl(ROWS))[1] == ROWS


@pytest.mark.parametrize(
    ("body", "headers", "status", "says"),
    [
        (gzip.compress(jsonl(ROWS))[:-12], {"Content-Encoding": "gzip"}, 400, "not whole gzip"),
        (jsonl(ROWS), {"Content-Encoding": "gzip"}, 400, "not whole gzip"),
        (gzip.compress(jsonl(ROWS)), {}, 400, "Content-Encoding: gzip"),
        (jsonl(ROWS), {"Content-Encoding": "snappy"}, 415, "use gzip"),
        (b"\x92\x01\x02", {"Content-Type": "application/msgpack"}, 415, "send JSON"),
        (gzip.compress(bytes(2**20)) * 2000, {"Content-Encoding": "gzip"}, 413, "16 MiB"),
        (b"{}" * 1_000_001, {}, 413, "1,000,000 lines or objects"),
        (jsonl(ROWS), {"Origin": "null"}, 403, "web pages"),
    ],
    ids=["cut", "plain", "undeclared", "snappy", "msgpack", "bomb", "crowd", "page"],
)
def test_a_refused_request_names_the_cause_and_leaves_nothing(
    endpoint, body, headers, status, says
):
    reply, records = endpoint.post(body, headers)
    assert (reply.status, records) == (status, [])
    assert says in reply.json()["error"]


def test_only_a_key_makes_an_equal_batch_a_retry(endpoint):
    assert [len(endpoint.post(jsonl(ROWS))[1]) for _ in range(2)] == [3, 3]
    key = {"Idempotency-Key": "k"}
    assert endpoint.post(jsonl(ROWS), key)[1] == ROWS
    reply, records = endpoint.post(jsonl(ROWS), key)
    assert (reply.json()["repeated"], records) == (True, [])
    assert endpoint.post(jsonl(ROWS[:1]), key)[1] == ROWS[:1]


def test_a_sender_that_hung_up_is_expected_to_retry_once(endpoint):
    with closing(connect(endpoint.url)) as connection:
        connection.request("POST", PATH, jsonl(ROWS))
        eventually(lambda: endpoint.source.behind)
    eventually(lambda: endpoint.source._unanswered)
    assert [len(endpoint.post(jsonl(ROWS))[1]) for _ in range(2)] == [3, 3]
    assert not endpoint.source._unanswered


def test_a_retry_after_our_own_timeout_counts_once(endpoint, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(receiving, "COMMIT_SECONDS", 0.05)
        assert [ask(endpoint.url, PATH, jsonl(ROWS)).status for _ in range(2)] == [503, 503]
    assert endpoint.commit().count(b"\n") == 3
    reply, records = endpoint.post(jsonl(ROWS))
    assert (reply.status, records) == (200, [])


def test_only_the_keys_of_saved_records_survive_a_restart(monkeypatch):
    monkeypatch.setattr(queueing, "REMEMBERED_REQUESTS", 2)
    deliveries = [Delivery.of(b"{}\n", str(n), "records") for n in range(4)]
    before, after = (unlogged() for _ in range(2))
    for delivery in deliveries[:3]:
        before.submit(delivery)
    before.read()
    before.submit(deliveries[3])
    after.start(before.changes())
    assert [after.submit(each)[1] for each in deliveries] == [False, True, True, False]


def test_a_cloud_event_becomes_one_line_and_counts_once(endpoint):
    headers = {"Ce-Specversion": "1.0", "Ce-Id": "7", "Ce-Type": "t", "Content-Type": "text/csv"}
    body = b'{\n "predictions": [1]\n}'
    expected = {"specversion": "1.0", "id": "7", "type": "t", "data": {"predictions": [1]}}
    assert endpoint.post(body, headers)[1] == [expected]
    assert endpoint.post(body, headers)[1] == []
    assert len(endpoint.post(body, headers | {"Ce-Type": "other"})[1]) == 1
