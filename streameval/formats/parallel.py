"""Reading blocks on every core, with the result of reading them one after another."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial

from streameval.formats.fields.block_reader import BlockReader
from streameval.formats.fields.chooser import FieldChooser, FieldUsage, UsageSignature
from streameval.formats.rejections import RejectionCounts
from streameval.formats.table import RecordTable
from streameval.utils.thread_pool import CORES, POOL

# Parses one block, and adds the records that it cannot to the counts.
Parse = Callable[[RejectionCounts], Iterable[RecordTable]]

_READING_ROWS = 2**18
_PUSHED_ROWS = 2**16  # fewer, as the requests are in memory too
_READING_SCORES = 2**21  # a larger table is made of fresh memory, which is slow to touch


def read_blocks(
    blocks: Iterable[Parse], chooser: FieldChooser, usage: FieldUsage
) -> Iterator[BlockReader]:
    """Each block, read, in order. ``usage`` learns from each before it is yielded.

    A block starts before those ahead of it have ended, and is read again if they changed the usage.
    """

    def run(parse: Parse, own_usage: FieldUsage) -> BlockReader:
        reader = BlockReader(chooser, own_usage)
        reader.add_all(parse(reader.rejected))
        return reader

    running: deque[tuple[Parse, UsageSignature, Future[BlockReader]]] = deque()
    remaining = iter(blocks)
    try:
        while True:
            depth = CORES + 1 if usage.rows else 1
            while len(running) < depth and (parse := next(remaining, None)):
                work = POOL.submit(partial(run, parse, usage.copy()))
                running.append((parse, usage.signature(), work))
            if not running:
                return
            parse, assumed, work = running.popleft()
            POOL.work_until(work.done)
            part = work.result()
            if assumed != usage.signature():
                part = run(parse, usage.copy())
            usage.learn(part.learnt)
            yield part
    finally:
        POOL.work_until(lambda: all(work.done() for _, _, work in running))


def groups(parts: Iterable[BlockReader], pushed: bool) -> Iterator[list[BlockReader]]:
    """Blocks to hand on together: as many as make a table of moderate size."""
    group: list[BlockReader] = []
    most = _PUSHED_ROWS if pushed else _READING_ROWS
    rows, classes = 0, set[str]()
    for part in parts:
        rows, classes = rows + part.batch.size, classes.union(part.batch.score_classes)
        if group and (rows > most or rows * len(classes) > _READING_SCORES):
            yield group
            group, rows, classes = [], part.batch.size, set(part.batch.score_classes)
        group.append(part)
    yield group
