"""Reading blocks on every core, with the result of reading them one after another."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial

from streameval.crew import CORES, crew
from streameval.formats.fields import Chooser, Habits, Outline
from streameval.formats.interpreter import Interpreter
from streameval.formats.table import Table, Tally

# Parses one block, and adds the records that it cannot to the tally.
Parse = Callable[[Tally], Iterable[Table]]

_READING_ROWS = 2**18
_READING_SCORES = 2**21  # a larger table is made of fresh memory, which is slow to touch


def interpret(blocks: Iterable[Parse], chooser: Chooser, habits: Habits) -> Iterator[Interpreter]:
    """Each block, read, in order. ``habits`` learns from each before it is yielded.

    A block starts before those ahead of it have ended, and is read again if they changed a habit.
    """

    def run(parse: Parse, own_habits: Habits) -> Interpreter:
        interpreter = Interpreter(chooser, own_habits)
        interpreter.add_all(parse(interpreter.rejected))
        return interpreter

    running: deque[tuple[Parse, Outline, Future[Interpreter]]] = deque()
    remaining = iter(blocks)
    try:
        while True:
            depth = 2 * CORES if habits.rows else 1
            while len(running) < depth and (parse := next(remaining, None)):
                work = crew().submit(partial(run, parse, habits.copy()))
                running.append((parse, habits.outline(), work))
            if not running:
                return
            parse, assumed, work = running.popleft()
            crew().work_until(work.done)
            part = work.result()
            if assumed != habits.outline():
                part = run(parse, habits.copy())
            habits.learn(part.learnt)
            yield part
    finally:
        crew().work_until(lambda: all(work.done() for _, _, work in running))


def groups(parts: Iterable[Interpreter]) -> Iterator[list[Interpreter]]:
    """Blocks to hand on together: as many as make a table of moderate size."""
    group: list[Interpreter] = []
    rows, classes = 0, set[str]()
    for part in parts:
        rows, classes = rows + part.batch.size, classes.union(part.batch.score_classes)
        if group and (rows > _READING_ROWS or rows * len(classes) > _READING_SCORES):
            yield group
            group, rows, classes = [], part.batch.size, set(part.batch.score_classes)
        group.append(part)
    yield group
