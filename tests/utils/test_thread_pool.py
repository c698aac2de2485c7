"""Each job is done once, by whichever thread has nothing else to do."""

import subprocess
import sys
import threading
from functools import partial
from textwrap import dedent

import pytest

from streameval.pipeline.prefetch import prefetch
from streameval.utils.thread_pool import POOL, ThreadPool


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
        answers = [POOL.submit(meeting.wait) for _ in range(2)]
        POOL.work_until(lambda: all(each.done() for each in answers))
        yield sorted(each.result() for each in answers)

    with prefetch(items()) as results:
        assert list(results) == [[0, 1]]


def test_reading_on_many_cores_ends_and_does_so_in_a_forked_child():
    script = """
        import os
        os.cpu_count = lambda: 8
        from streameval.pipeline.prefetch import prefetch
        from streameval.utils.thread_pool import POOL

        def items():
            yield POOL.submit(lambda: 7).result()

        def read():
            with prefetch(items()) as results:
                return sum(results)

        first = read()
        if not os.fork():
            os._exit(POOL.submit(read).result())
        print(first, os.waitstatus_to_exitcode(os.wait()[1]))
    """
    done = subprocess.run([sys.executable, "-c", dedent(script)], capture_output=True, timeout=30)
    assert done.stdout == b"7 7\n", done.stderr
