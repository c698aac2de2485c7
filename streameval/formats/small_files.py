"""The records of several small files as one block, since each block has a large fixed cost.

Each file is still cut into records by itself. Their lines are then numbered through.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
from msgspec import Struct

from streameval.batch import Chunk, Floats, Ints
from streameval.formats.fields.chooser import FieldChooser
from streameval.formats.rejections import RejectionCounts
from streameval.formats.stored import StoredStream
from streameval.formats.stream import DELIMITED, Lines, Stream, format_of
from streameval.formats.syntax import parquet
from streameval.formats.syntax.json_split import BOM
from streameval.formats.table import RecordTable


class SmallFiles(Struct, frozen=True):
    format: str
    records: Lines | RecordTable
    starts: Sequence[int]  # see `Lines`
    streams: list[StoredStream]  # as each file of lines left its own
    filtered: Ints  # by each file's platform
    fractions: dict[str, int]  # see `PlatformState`

    def file_of(self, lines: Floats | Ints) -> Ints:
        return np.searchsorted(self.starts, lines) - 1

    def count(self, lines: Floats | Ints) -> Ints:
        """How many of these lines each file has."""
        return np.bincount(self.file_of(lines), minlength=len(self.starts))


def join_tables(
    chunks: Sequence[Chunk], needed: Callable[[RecordTable], set[str] | None]
) -> SmallFiles | None:
    """Parquet files. ``needed`` names the columns to keep, given the first rows."""
    paths = [chunk.path for chunk in chunks if chunk.path]
    stacked = parquet.stacked_files(paths) if len(paths) == len(chunks) else None
    if stacked is None or not stacked[0].num_rows:
        return None
    table, sizes = stacked
    if (columns := needed(parquet.table_of(table.slice(0, parquet.HEAD_ROWS)))) is not None:
        table = table.select([at for at, name in enumerate(table.schema.names) if name in columns])
    records = parquet.table_of(table, 1, sum(chunk.size for chunk in chunks) / table.num_rows)
    starts = list(accumulate(sizes[:-1], initial=0))
    return SmallFiles("parquet", records, starts, [], np.zeros(len(chunks), int), {})


def join_lines(
    chunks: Sequence[Chunk], chooser: FieldChooser, fractions: Mapping[str, int]
) -> SmallFiles | None:
    """Each chunk begins a file. None unless they begin alike, and no record is rejected."""
    stream = Stream(format_of(chunks[0], chooser), chooser, pushed=False)
    stream.unwrapper.begin(fractions)
    is_delimited, openings = stream.format in DELIMITED, set[object]()
    if stream.format == "parquet" or (is_delimited and chooser.settings.unpack):
        return None
    for chunk in chunks:
        line = chunk.data[: chunk.data.find(b"\n") + 1]
        opening = line if is_delimited else stream.unwrapper.marks_in(line)
        openings.add((format_of(chunk, chooser), opening))
        if len(openings) > 1:
            return None
    blocks, streams, filtered, starts = list[Lines](), list[StoredStream](), [], [0]
    for chunk in chunks:
        if streams:
            stream.begin_sibling()
        if streams and is_delimited:
            chunk = replace(chunk, data=chunk.data[len(line) :], first_line=2, lines=0)
        own = list(stream.blocks(chunk, rejected := RejectionCounts(), final=False))
        if rejected.by_reason or stream.held or stream.unwrapper.holds_fragments:
            return None
        if is_delimited and not _has_only_header(stream, own, line):
            return None
        blocks += (_shifted(block, starts[-1]) for block in own)
        streams.append(stream.save())
        filtered.append(rejected.filtered)
        starts.append(starts[-1] + stream.next_line)
    if not any(block.data for block in blocks):
        return None
    data, numbers = _stacked([block[:2] for block in blocks])
    wrapped = [each for block in blocks for each in block.wrapped]
    logged, starts = (_stacked(wrapped),) if wrapped else (), starts[:-1]
    lines = Lines(data, numbers, stream.header, logged, starts)
    return SmallFiles(
        stream.name, lines, starts, streams, np.array(filtered), stream.unwrapper.fractions
    )


def _has_only_header(stream: Stream, blocks: list[Lines], first_line: bytes) -> bool:
    if not (stream.header and stream.header_is_sure):
        return False
    is_first = first_line.rstrip(b"\r\n").removeprefix(BOM) == stream.header.line
    return is_first and all(block.header == stream.header for block in blocks)


def _shifted(block: Lines, by: int) -> Lines:
    wrapped = tuple((data, numbers + by) for data, numbers in block.wrapped)
    return Lines(block.data, block.numbers + by, block.header, wrapped)


def _stacked(parts: Sequence[tuple[bytes, Floats]]) -> tuple[bytes, Floats]:
    data, numbers = zip(*parts, strict=True)
    return b"".join(data), np.concatenate(numbers)
