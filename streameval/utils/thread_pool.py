"""Jobs shared by one thread for each core. A thread that would wait does a job instead.

More threads than cores would be simpler, but they spend a fifth of their time handing the
interpreter lock to one another.
"""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import cache, partial
from typing import Any, TypeVar

Answer = TypeVar("Answer")

CORES = min(8, os.cpu_count() or 1)
_OWN_THREADS = 2  # one reads and one counts


class ThreadPool:
    def __init__(self, extra_threads: int) -> None:
        self._jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._changed = threading.Condition()
        forever = partial(self.work_until, lambda: False)
        for _ in range(extra_threads):
            threading.Thread(target=forever, name="streameval-parse", daemon=True).start()

    def submit(self, job: Callable[[], Answer]) -> Future[Answer]:
        answer: Future[Answer] = Future()
        self._jobs.append((job, answer))
        self.notify()
        return answer

    def notify(self) -> None:
        """Call on changing anything that `work_until` may be waiting for."""
        with self._changed:
            self._changed.notify_all()

    def work_until(self, done: Callable[[], bool]) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: done() or self._jobs)
                if done():
                    return
                job = self._jobs.popleft()
            self._do(*job)
            del job  # A thread that goes on to wait must not hold a block.

    def _do(self, job: Callable[[], Answer], answer: Future[Answer]) -> None:
        try:
            answer.set_result(job())
        except BaseException as error:
            answer.set_exception(error)
            if not isinstance(error, Exception):
                raise
        finally:
            self.notify()


@cache
def _pool_of(process: int) -> ThreadPool:
    return ThreadPool(CORES - _OWN_THREADS)


def thread_pool() -> ThreadPool:
    """This process's. A forked child needs its own."""
    return _pool_of(os.getpid())
