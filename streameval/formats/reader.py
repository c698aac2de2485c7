"""One source's chunks to readings, in order. Each record is kept, filtered or rejected, once."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial

import numpy as np

from streameval import codec
from streameval.batch import Batch, Chunk, Reading
from streameval.formats import typed
from streameval.formats.delimited import Delimited
from streameval.formats.diagnosis import Diagnosis
from streameval.formats.fields import Chooser, Habits, Outline, listing
from streameval.formats.interpreter import Interpreter
from streameval.formats.jsonl import JsonLines
from streameval.formats.scores import MAX_SCORE_CELLS
from streameval.formats.stream import Lines, Stream, format_of
from streameval.formats.table import Table, Tally, UnusableError
from streameval.formats.unpacking import unpacked
from streameval.formats.variety import Variety
from streameval.formats.view import View
from streameval.settings.schema import Feed

# Parses one block, and adds the records that it cannot to the tally.
Parse = Callable[[Tally], Iterable[Table]]

_THREADS = min(8, os.cpu_count() or 1)
_READING_ROWS = 2**18
_STATE_VERSION = 1


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """The threads that every reader shares. A forked child needs its own."""
    # Having freed one block this large, glibc keeps freed memory instead of handing it back, to
    # be faulted in again for the next block. Faults are otherwise a third of the cost.
    np.empty(31 * 2**20, np.uint8)
    return ThreadPoolExecutor(_THREADS, "streameval-read")


class Reader:
    """Takes one caller at a time, who uses up each result before the next call."""

    def __init__(self, feed: Feed, joining: bool = False) -> None:
        self._chooser = Chooser(feed.settings, feed.role, joining or feed.role == "labels")
        self._pushed = feed.source == "http"
        self._streams: dict[str, Stream] = {}
        self._habits = Habits()
        self._variety = Variety()
        self._diagnosis = Diagnosis(self._chooser, feed.source)
        self.format: str | None = None

    @property
    def fields(self) -> dict[str, str]:
        """The field in use for each role."""
        used = self._habits.favourites()
        fields = {role: used[role] for role in self._chooser.roles if role in used}
        if columns := self._habits.class_scores.values():
            fields["scores"] = listing(columns, 10)
        return fields

    @property
    def found(self) -> tuple[str, ...]:
        """The fields of typical records, chosen or not."""
        return self._diagnosis.found[1]

    @property
    def problem(self) -> str | None:
        """Why what has been read so far cannot be evaluated as asked."""
        return self._variety.problem or self._diagnosis.problem(self._habits, self.format)

    @property
    def hopeless(self) -> bool:
        """Whether reading on is unlikely to remove the problem, so a report may stop now."""
        return self._variety.problem is not None

    @property
    def absent(self) -> dict[str, str]:
        """A message, by role, for each option whose field this source has not had."""
        return self._diagnosis.absent(self._habits)

    def read(self, chunk: Chunk) -> Iterable[Reading]:
        if chunk.stream not in self._streams:
            layout = format_of(chunk, self._chooser)
            self._streams[chunk.stream] = Stream(layout, self._chooser, pushed=self._pushed)
        stream = self._streams[chunk.stream]
        if chunk.last or stream.format == "parquet":
            self.forget(chunk.stream)
        self.format = stream.name
        if stream.format == "parquet":
            return self._read_parquet(chunk) if chunk.path or chunk.data else ()
        return self._read_lines(stream, chunk)

    def finish(self) -> Iterable[Reading]:
        """Whatever is still held back, now that every stream has ended."""
        return [
            reading
            for name, stream in list(self._streams.items())
            for reading in self.read(Chunk(b"", name, stream.file, stream.next_line, last=True))
        ]

    def forget(self, stream: str) -> None:
        self._streams.pop(stream, None)

    def save(self) -> bytes:
        return codec.encode(
            {
                "version": _STATE_VERSION,
                "streams": {name: stream.save() for name, stream in self._streams.items()},
                "uses": [[*use, rows] for use, rows in self._habits.rows.items()],
                "class_scores": self._habits.class_scores,
            }
        )

    def restore(self, saved: bytes) -> None:
        state = codec.decode(saved)
        self._streams = {n: Stream.restore(s, self._chooser) for n, s in state["streams"].items()}
        uses = Counter({(role, name): rows for role, name, rows in state["uses"]})
        self._habits = Habits(uses, state["class_scores"])
        self.format = next((stream.name for stream in self._streams.values()), None)

    def _read_lines(self, stream: Stream, chunk: Chunk) -> Iterator[Reading]:
        def parse(block: Lines, rejected: Tally) -> Iterable[Table]:
            if stream.header is None:
                return JsonLines(self._chooser.matters, rejected).tables(*block)
            return self._unpacked(Delimited(stream.header, rejected).tables(*block), rejected)

        rejected = Tally()
        blocks = (partial(parse, block) for block in stream.blocks(chunk, rejected))
        for reading in self._readings(blocks, chunk, rejected):
            self.format = stream.name
            stream.proven |= reading.batch.size > 0
            yield reading

    def _read_parquet(self, chunk: Chunk) -> Iterator[Reading]:
        def parse(load: Callable[[], Table], rejected: Tally) -> Iterable[Table]:
            return self._unpacked([load()], rejected)

        rejected = Tally()
        tables = typed.parquet_tables(chunk.path or chunk.data, self._needed_columns, rejected)
        return self._readings((partial(parse, load) for load in tables), chunk, rejected)

    def _readings(
        self, blocks: Iterable[Parse], chunk: Chunk, rejected: Tally
    ) -> Iterator[Reading]:
        """``rejected`` gathers what is lost in cutting the blocks, and is emptied as we go."""
        for parts in _groups(self._interpret(blocks)):
            reading = self._merge(parts, chunk, rejected)
            rejected.by_reason, rejected.filtered = {}, 0
            if reading.batch.size or reading.filtered or reading.rejections:
                yield reading

    def _unpacked(self, tables: Iterable[Table], rejected: Tally) -> Iterable[Table]:
        return (
            unpacked(tables, self._chooser, rejected) if self._chooser.settings.unpack else tables
        )

    def _needed_columns(self, head: Table) -> set[str] | None:
        if self._chooser.settings.unpack:
            return None
        try:
            fields = self._chooser.choose(View(head), self._habits)
        except UnusableError:
            return None
        if not fields.by_role.keys() & {"score", "scores", "confidence"}:
            return None  # Any other column may be named after a class.
        roots = {name for path in fields.by_role.values() for name in (path, path.split(".")[0])}
        return roots | set(filter(self._chooser.matters, head.keys))

    def _interpret(self, blocks: Iterable[Parse]) -> Iterator[Interpreter]:
        """Read blocks on every core, with the result of reading them one after another."""
        running: deque[tuple[Parse, Outline, Future[Interpreter]]] = deque()
        remaining = iter(blocks)
        while True:
            while len(running) < (2 * _THREADS if self._habits.rows else 1):
                if (parse := next(remaining, None)) is None:
                    break
                work = _pool(os.getpid()).submit(self._run, parse, self._habits.copy())
                running.append((parse, self._habits.outline(), work))
            if not running:
                return
            parse, assumed, work = running.popleft()
            part = work.result()
            if assumed != self._habits.outline():
                part = self._run(parse, self._habits.copy())
            self._habits.learn(part.learnt)
            yield part

    def _run(self, parse: Parse, habits: Habits) -> Interpreter:
        interpreter = Interpreter(self._chooser, habits)
        interpreter.add_all(parse(interpreter.rejected))
        return interpreter

    def _merge(self, parts: list[Interpreter], chunk: Chunk, rejected: Tally) -> Reading:
        ignored = Tally()
        for part in parts:
            rejected.extend(part.rejected.by_reason.values())
            ignored.extend(part.ignored.by_reason.values())
            self._diagnosis.found = max(self._diagnosis.found, part.found)
        reading = Reading(
            Batch.concat([part.batch for part in parts]),
            chunk.file,
            chunk.backlog,
            rejected.filtered + sum(part.rejected.filtered for part in parts),
            rejected.of_file(chunk.file),
            ignored.of_file(chunk.file),
        )
        self._diagnosis.observe(reading)
        return self._variety.screen(reading, self.fields)


def _groups(parts: Iterable[Interpreter]) -> Iterator[list[Interpreter]]:
    """Blocks to hand on together: as many as make a table of moderate size."""
    group: list[Interpreter] = []
    rows, classes = 0, set[str]()
    for part in parts:
        rows, classes = rows + part.batch.size, classes.union(part.batch.score_classes)
        if group and (rows > _READING_ROWS or rows * len(classes) > MAX_SCORE_CELLS):
            yield group
            group, rows, classes = [], part.batch.size, set(part.batch.score_classes)
        group.append(part)
    yield group


def absent_everywhere(readers: Iterable[Reader]) -> str | None:
    """The message for an option, such as --where, whose field neither side of a join has."""
    absent = [reader.absent for reader in readers if reader.fields]
    common = (
        text for each in absent for role, text in each.items() if all(role in a for a in absent)
    )
    return next(common, None)
