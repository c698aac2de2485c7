"""Each job is done once, by whichever thread has nothing else to do."""

import threading
from functools import partial

import pytest

from streameval.pipeline.prefetch import prefetch
from streameval.utils.thread_pool import ThreadPool, thread_pool


@pytest.mark.parametrize("extra_threads", [0, 3])
def test_every_job_is_done_once_and_errors_reach_whoever_asks(extra_threads):
    workers, done = ThreadPool(extra_threads), []
    answers = [workers.submit(partial(done.append, number)) for number in range(500)]
    failure = workers.submit(lambda: 1 / 0)
    workers.work_until(lambda: all(each.done() for each in [*answers, failure]))
    assert sorted(done) == list(range(500))
    with pytest.raises(ZeroDivisionError):
        failure.result()


def test_a_caller_that_waits_for_items_does_the_jobs_that_they_need():
    meeting = threading.Barrier(2, timeout=20)

    def items():
        answers = [thread_pool().submit(meeting.wait) for _ in range(2)]
        thread_pool().work_until(lambda: all(each.done() for each in answers))
        yield sorted(each.result() for each in answers)

    with prefetch(items()) as results:
        assert list(results) == [[0, 1]]
