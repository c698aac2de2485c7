"""One source's chunks to readings, in order. Each record is kept, filtered or rejected, once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby

import msgspec
import numpy as np

from streameval.batch import Batch, Chunk, FilePart, Names, Reading
from streameval.causes import Sampler
from streameval.formats.fields.block_reader import BlockReader
from streameval.formats.fields.cardinality_check import CardinalityCheck
from streameval.formats.fields.chooser import FieldChooser, FieldUsage
from streameval.formats.fields.diagnosis import Diagnosis
from streameval.formats.fields.passed_over import suggestive
from streameval.formats.fields.view import FieldView
from streameval.formats.parallel import Parse, groups, read_blocks
from streameval.formats.platforms.table_to_json import json_lines
from streameval.formats.rejections import RecordError, RejectionCounts
from streameval.formats.sampling import FieldSampler
from streameval.formats.small_files import SmallFiles, join_lines, join_tables
from streameval.formats.stored import StoredReader
from streameval.formats.stream import Lines, Stream, joined
from streameval.formats.stream_registry import StreamRegistry
from streameval.formats.syntax import parquet
from streameval.formats.syntax.csv_rows import CsvRows
from streameval.formats.syntax.json_lines import JsonLines
from streameval.formats.table import RecordTable
from streameval.formats.usual_names import abridged
from streameval.settings.schema import Feed
from streameval.values.classes import ClassKinds


class Reader:
    """Takes one caller at a time, who uses up each result before the next call."""

    def __init__(self, feed: Feed, joining: bool = False, wants_ids: bool = False) -> None:
        joining = joining or feed.role == "labels"
        self._chooser = FieldChooser(feed.settings, feed.role, joining, wants_ids)
        self._pushed = feed.source == "http"
        self._streams = StreamRegistry(self._chooser, self._pushed)
        self._usage = FieldUsage()
        self._cardinality = CardinalityCheck()
        self._diagnosis = Diagnosis(self._chooser, feed.source)
        self._sampler: FieldSampler | None = None
        self.format: str | None = None

    def sample_with(self, sampler: Sampler | None) -> None:
        """From now on, some predictions come with their other fields."""
        if sampler and self._chooser.role == "predictions":
            self._sampler = FieldSampler(sampler)
            if sampler.wants_ids:
                self._chooser = replace(self._chooser, wants_ids=True)

    @property
    def fields(self) -> dict[str, str]:
        """The field in use for each role."""
        used = self._usage.most_used()
        fields = {role: used[role] for role in self._chooser.roles if role in used}
        if columns := self._usage.class_scores.values():
            fields["scores"] = abridged(columns, 10)
        return fields

    def expect_classes(self, predictions: Iterable[Reader]) -> None:
        """Until labels show what their classes are like, the predictions do."""
        shown = filter(None, (each._usage.kinds.predictions for each in predictions))
        self._usage.kinds = self._usage.kinds._replace(predictions=min(shown, default=0))

    @property
    def found(self) -> tuple[str, ...]:
        """The fields of typical records, chosen or not."""
        return self._diagnosis.found.names

    @property
    def notes(self) -> tuple[str, ...]:
        """On fields that look useful but were passed over."""
        return self._diagnosis.found.notes

    @property
    def problem(self) -> str | None:
        """Why what has been read so far cannot be evaluated as asked."""
        return self._cardinality.problem or self._diagnosis.problem(self._usage, self.format)

    @property
    def has_lasting_problem(self) -> bool:
        """Whether reading on is unlikely to remove the problem, so a report may stop now."""
        return self._cardinality.problem is not None

    @property
    def absent(self) -> dict[str, str]:
        """A message, by role, for each option whose field this source has not had."""
        return self._diagnosis.absent(self._usage)

    def read(self, chunks: Iterable[Chunk]) -> Iterator[Reading]:
        """A few chunks are taken ahead, so that they are parsed side by side."""
        for _, run in groupby(chunks, self._run_of):
            yield from self._read_run(next(run), run)  # noqa: B031

    def read_together(self, chunks: Sequence[Chunk]) -> Reading | None:
        """One reading, with a part for each of these chunks, which begin files.

        None, with nothing read, unless they are alike and faultless. So each fault is found and
        counted just as if its file were alone.
        """
        if (files := self._joined(chunks)) is None:
            return None
        block = BlockReader(self._chooser, self._usage.copy())
        records = files.records
        block.add_all(
            self._parse(records, block.rejected) if isinstance(records, Lines) else [records]
        )
        if block.rejected.by_reason or block.ignored.by_reason or not block.batch.size:
            return None
        self._usage.learn(block.learnt)
        self.format = files.format
        self._streams.fractions = files.fractions or self._streams.fractions
        kept = files.count(block.batch["line"])
        filtered = files.filtered + sum(files.count(each.lines) for each in block.tables) - kept
        batch = self._sampled(block, chunks[0].backlog).batch
        which = files.file_of(batch["line"])
        block.batch = batch.replace(
            line=batch["line"] - np.take(files.starts, which),
            file=Names(which.astype(np.int32), tuple(chunk.file for chunk in chunks)),
        )
        for chunk, saved, rows in zip(chunks, files.streams, kept.tolist(), strict=False):
            saved.proven = rows > 0
            self._streams.add_idle(chunk, saved)
        reading = self._merge([block], chunks[0], RejectionCounts({}, int(files.filtered.sum())))
        parts = (
            FilePart(count, [replace(each, count=rows) for each in reading.rejections if rows])
            for count, rows in zip(filtered.tolist(), kept.tolist(), strict=True)
        )
        return replace(reading, parts=tuple(parts))

    def _joined(self, chunks: Sequence[Chunk]) -> SmallFiles | None:
        """None if any of them may go on from an earlier chunk."""
        if not self._streams.are_new(chunks):
            return None
        if chunks[0].path and not self._chooser.settings.unpack:
            return join_tables(chunks, self._needed_columns)
        return join_lines(chunks, self._chooser, self._streams.fractions)

    def _run_of(self, chunk: Chunk) -> object:
        """Until a stream's layout is settled, each chunk waits for the one before it."""
        settled = self._streams.is_settled(chunk) and not chunk.last and chunk.table is None
        return (chunk.stream, chunk.file, chunk.backlog) if settled else object()

    def _read_run(self, chunk: Chunk, later: Iterator[Chunk]) -> Iterable[Reading]:
        stream = self._streams.stream_of(chunk)
        self.format = stream.name
        if stream.format != "parquet" and chunk.table is None:
            return self._read_lines(stream, chunk, later)
        self._streams.drop(chunk)
        return self._read_arrow(stream, chunk) if chunk.path or chunk.data or chunk.table else ()

    def finish(self) -> Iterable[Reading]:
        """Whatever is still held back, now that every stream has ended."""
        return list(self.read(self._streams.finish()))

    def save(self) -> bytes:
        usage, streams = self._usage, self._streams
        uses = [(*use, rows) for use, rows in usage.rows.items()]
        stored = StoredReader(
            streams.save(),
            uses,
            usage.class_scores,
            streams.headers,
            usage.kinds,
            streams.fractions,
        )
        return msgspec.msgpack.encode(stored)

    def restore(self, saved: bytes) -> None:
        stored = msgspec.msgpack.decode(saved, type=StoredReader)
        self.format = self._streams.restore(stored)
        uses = Counter({(role, name): rows for role, name, rows in stored.uses})
        self._usage = FieldUsage(uses, stored.class_scores, ClassKinds(*stored.class_kinds))

    def _read_lines(
        self, stream: Stream, chunk: Chunk, later: Iterator[Chunk]
    ) -> Iterator[Reading]:
        def in_order() -> Iterator[Lines]:
            for each in chain([chunk], later):
                for block in stream.blocks(each, rejected, final):
                    if block.header and self._chooser.settings.unpack:
                        yield from self._unpacked(self._parse(block, rejected), stream, rejected)
                    else:
                        yield block

        final, rejected = self._streams.is_final(chunk), RejectionCounts()
        lines = joined(in_order()) if stream.unwrapper.name else in_order()
        blocks = (partial(self._parse, block) for block in lines)
        for reading in self._readings(blocks, chunk, rejected):
            self.format = stream.name
            stream.proven |= reading.batch.size > 0
            yield reading
        self._streams.note_read(chunk)

    def _parse(self, block: Lines, rejected: RejectionCounts) -> Iterable[RecordTable]:
        if block.header:
            tables = CsvRows(block.header, rejected, block.starts).tables(block.data, block.numbers)
        else:
            tables = JsonLines(self._chooser.matters, rejected).tables(block.data, block.numbers)
        size = sum(len(data) for data, _ in block.wrapped) or len(block.data)
        row_bytes = size / max(len(block.numbers), 1)
        return (replace(each, wrapped=block.wrapped, row_bytes=row_bytes) for each in tables)

    def _unpacked(
        self, tables: Iterable[RecordTable], stream: Stream, rejected: RejectionCounts
    ) -> Iterator[Lines]:
        """The tables must come in order, as the stream's platform learns from them."""
        for table in filter(len, tables):
            data = json_lines(table, self._chooser.settings.unpack, self._chooser.matters)
            yield stream.unwrap(Lines(data, table.lines), rejected)

    def _read_arrow(self, stream: Stream, chunk: Chunk) -> Iterator[Reading]:
        def parse(
            load: Callable[[], RecordTable], rejected: RejectionCounts
        ) -> Iterable[RecordTable]:
            return [load()]

        rejected = RejectionCounts()
        loads: Iterable[Callable[[], RecordTable]]
        if chunk.table:
            loads = [partial(parquet.table_of, chunk.table, chunk.first_line)]
        else:
            loads = parquet.parquet_tables(chunk.path or chunk.data, self._needed_columns, rejected)
        blocks = (partial(parse, load) for load in loads)
        if self._chooser.settings.unpack:
            lines = self._unpacked((load() for load in loads), stream, rejected)
            blocks = (partial(self._parse, block) for block in lines)
        return self._readings(blocks, chunk, rejected)

    def _readings(
        self, blocks: Iterable[Parse], chunk: Chunk, rejected: RejectionCounts
    ) -> Iterator[Reading]:
        """``rejected`` gathers what is lost in cutting the blocks, and is emptied as we go."""
        read = read_blocks(blocks, self._chooser, self._usage)
        for parts in groups((self._sampled(block, chunk.backlog) for block in read), self._pushed):
            reading = self._merge(parts, chunk, rejected)
            rejected.by_reason, rejected.filtered = {}, 0
            if reading.batch.size or reading.filtered or reading.rejections:
                yield reading

    def _sampled(self, block: BlockReader, backlog: bool) -> BlockReader:
        if self._sampler:
            self._sampler.add_sample(block, backlog)
        block.tables = []  # They hold the block's bytes.
        return block

    def _needed_columns(self, head: RecordTable) -> set[str] | None:
        if self._chooser.settings.unpack or self._chooser.settings.multilabel:
            return None
        try:
            fields = self._chooser.choose(FieldView(head), self._usage)
        except RecordError:
            return None
        if fields.class_scores or not fields.by_role.keys() & {"score", "scores", "confidence"}:
            return None  # Any other column may be named after a class.
        if "*" in fields.by_role.get("label", ""):
            return None
        roots = {name for path in fields.by_role.values() for name in (path, path.split(".")[0])}
        roots |= self._sampler.columns_to_read(head) if self._sampler else set()
        roots |= set(suggestive(head.keys)) if "prediction" not in fields.by_role else set()
        return roots | set(filter(self._chooser.matters, head.keys))

    def _merge(self, parts: list[BlockReader], chunk: Chunk, rejected: RejectionCounts) -> Reading:
        ignored = RejectionCounts()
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
            blanks=Batch.concat([each for part in parts for each in part.blanks]) or None,
        )
        self._diagnosis.observe(reading)
        return self._cardinality.screen(reading, self.fields)


def absent_everywhere(readers: Iterable[Reader]) -> str | None:
    """The message for an option, such as --where, whose field neither side of a join has."""
    absent = [reader.absent for reader in readers if reader.fields]
    common = (
        text for each in absent for role, text in each.items() if all(role in a for a in absent)
    )
    return next(common, None)
