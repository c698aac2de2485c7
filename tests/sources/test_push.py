"""The log of small requests, with a dict as the state."""

import threading
from contextlib import closing

import pytest

from streameval.errors import StateError
from streameval.sources import push
from streameval.sources.push import Delivery, PushSource


def opened(commit):
    return closing(PushSource("labels", lambda: None, commit))


def lines(source):
    return b"".join(chunk.data for chunk in source.read())


def test_a_small_request_is_answered_only_after_it_is_written():
    written = threading.Event()
    with opened(lambda changes: written.wait(30)) as source:
        receipt, _ = source.submit(Delivery.of(b"1\n", None, "records"))
        with pytest.raises(TimeoutError):
            receipt.result(0.1)
        written.set()
        receipt.result(30)
        assert (source.behind, lines(source), source.wants_commit) == (False, b"1\n", False)


def test_after_a_crash_only_uncounted_requests_are_replayed_and_their_retries_are_known():
    stored = {}
    deliveries = [Delivery.of(b"%d\n" % n, "key", "records") for n in range(12)]
    with opened(stored.update) as before:
        before.submit(deliveries[0])[0].result(30)
        before.read()
        for delivery in deliveries[1:]:
            before.submit(delivery)[0].result(30)
        stored |= before.changes()
    stored = {key: value for key, value in stored.items() if value is not None}
    with opened(stored.update) as after:
        after.start(stored)
        assert after.behind
        assert all(after.submit(each)[1] for each in deliveries)
        after.submit(Delivery.of(b"12\n", None, "records"))[0].result(30)
        *replayed, new = chunks = after.read()
        assert b"".join(c.data for c in chunks).split() == [b"%d" % n for n in range(1, 13)]
        assert (replayed[0].written_at, new.written_at) == (deliveries[1].received_at // 1, None)
        assert sum(map(push.is_logged_request, stored)) == 12
        assert after.changes().keys() == stored.keys()


def test_a_request_that_cannot_be_logged_waits_for_a_checkpoint():
    def full(changes):
        raise StateError("the disk is full")

    with opened(full) as source:
        receipt, _ = source.submit(Delivery.of(b"1\n", None, "records"))
        source.stop_accepting()
        assert (lines(source), source.wants_commit, receipt.done()) == (b"1\n", True, False)


def test_senders_wait_for_a_pipeline_that_lags(monkeypatch):
    monkeypatch.setattr(push, "MAX_QUEUED_REQUESTS", 4)
    with opened(lambda changes: None) as source:
        for _ in range(2):
            source.submit(Delivery.of(b"1\n", None, "records"))[0].result(30)
        receipt, _ = source.submit(Delivery.of(b"1\n", None, "records"))
        assert source.behind
        assert not receipt.done()


def test_the_retry_of_a_sender_that_hung_up_counts_once_after_a_restart():
    stored, queued = (Delivery.of(line * 600_000, None, "records") for line in (b"1\n", b"2\n"))
    with opened(lambda changes: None) as before, opened(lambda changes: None) as after:
        before.expect_retry(stored.digest, before.submit(stored)[0])
        before.read()
        before.expect_retry(queued.digest, before.submit(queued)[0])
        after.start(before.changes())
        assert [after.submit(each)[1] for each in (stored, stored, queued)] == [True, False, False]
