"""Jobs shared by one thread for each core. A thread that would wait does a job instead.

More threads than cores would be simpler, but they spend a fifth of their time handing the
interpreter lock to one another.
"""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

Answer = TypeVar("Answer")

# Over a third of the work holds the interpreter lock, so further threads would only wait for it.
CORES = min(4, os.cpu_count() or 1)
_OWN_THREADS = 2  # one reads and one counts


class ThreadPool:
    def __init__(self, extra_threads: int) -> None:
        self._extra_threads = extra_threads
        self.reset()

    def reset(self) -> None:
        """Start with no job and no thread, as a forked child must."""
        self._jobs: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._changed = threading.Condition()
        self._started = 0

    def submit(self, job: Callable[[], Answer]) -> Future[Answer]:
        answer: Future[Answer] = Future()
        with self._changed:
            self._jobs.append((job, answer))
            self._changed.notify_all()
            if self._started < self._extra_threads:
                self._started += 1
                forever = partial(self.work_until, lambda: False)
                threading.Thread(target=forever, name="streameval-parse", daemon=True).start()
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


# Made on import: two threads that each made one on first use would wait on different pools.
POOL = ThreadPool(CORES - _OWN_THREADS)
os.register_at_fork(after_in_child=POOL.reset)
