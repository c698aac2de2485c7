"""Run a generator in a second thread, a few items ahead, so that parsing overlaps counting."""

import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from queue import Empty, Queue
from typing import Any, TypeVar

from streameval.utils.thread_pool import POOL

Item = TypeVar("Item")

_DEPTH = 2
_END = object()


@contextmanager
def prefetch(
    items: Generator[Item, None, None], abandoned: threading.Event | None = None
) -> Iterator[Iterator[Item]]:
    """The same items, or the same error. The thread has ended when the block has.

    While the caller waits for an item, it does the pool's jobs. ``abandoned`` is set as the
    block ends, for a generator that may wait long between items.

    >>> with prefetch(number * 2 for number in range(4)) as doubled:
    ...     list(doubled)
    [0, 2, 4, 6]
    """
    queue: Queue[Any] = Queue(_DEPTH)
    abandoned = abandoned or threading.Event()

    def put(item: object) -> None:
        queue.put(item)
        POOL.notify()

    def take() -> Any:
        POOL.work_until(lambda: not queue.empty())
        return queue.get()

    def produce() -> None:
        try:
            with closing(items):
                for item in items:
                    put(item)
                    if abandoned.is_set():
                        break
            put(_END)
        except BaseException as error:
            put(error)

    def consume() -> Iterator[Item]:
        while (item := take()) is not _END:
            if isinstance(item, BaseException):
                raise item
            yield item

    thread = threading.Thread(target=produce, name="streameval-reader", daemon=True)
    thread.start()
    try:
        yield consume()
    finally:
        abandoned.set()
        while thread.is_alive():
            with suppress(Empty):
                queue.get_nowait()
            thread.join(0.001)
