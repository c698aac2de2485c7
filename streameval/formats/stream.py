"""One run of lines: its format, its header, and whatever must wait for the next chunk.

This is the only step that needs chunks in order. It leaves one record on each line.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from streameval.batch import CHUNK_BYTES, Chunk, Floats
from streameval.formats.fields.chooser import FieldChooser
from streameval.formats.platforms import Unwrapper
from streameval.formats.rejections import RejectionCounts
from streameval.formats.stored import StoredStream
from streameval.formats.syntax import csv_header, csv_quoting, json_split
from streameval.formats.syntax.csv_header import Header

DELIMITED = ("csv", "tsv")
_ENDINGS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
}
_BLOCK_LINES = 2**15  # of a large push, since the memory to parse follows the lines
_SAMPLE_BYTES = 64 * 1024
_GLANCE_BYTES = 2048  # at each later block, in case its sender is a platform


class Lines(NamedTuple):
    data: bytes  # empty, or ending in a newline
    numbers: Floats
    header: Header | None = None  # of these lines; the stream may have moved on to another
    wrapped: tuple[tuple[bytes, Floats], ...] = ()  # the lines as a platform logged them
    starts: Sequence[int] = (0,)  # what was added to each file's numbers, if there are several


def _blocks(
    data: bytes, first: int, chunk: Chunk, numbers: Floats | None = None
) -> Iterator[Lines]:
    """Equal pieces of what became of a chunk. Usually that is the chunk's own bytes, uncopied."""
    start = row = 0
    cuts = len(data) // (CHUNK_BYTES + 1)
    if len(data) > CHUNK_BYTES:
        cuts = max(cuts, chunk.lines // _BLOCK_LINES)
    size = len(data) // (cuts + 1)
    while start < len(data):
        end = data.find(b"\n", start + size) + 1 or len(data)
        block = data[start:end]
        rows = row + ((block is chunk.data and chunk.lines) or json_split.count_lines(block))
        own = np.arange(first + row, first + rows, 1.0) if numbers is None else numbers[row:rows]
        yield Lines(block, own)
        start, row = end, rows


def format_of(chunk: Chunk, chooser: FieldChooser) -> str:
    settings = chooser.settings
    by_ending = _ENDINGS.get(PurePath(chunk.file).suffix.lower())
    if chunk.path is not None:
        return "parquet"
    if chunk.from_query:
        named = settings.format if chooser.role == "predictions" else settings.label_format
        return named if named and named not in _ENDINGS.values() else "sql"
    if chooser.role == "predictions":
        return settings.format or by_ending or "jsonl"
    if settings.label_format:
        return settings.label_format
    # --format may well describe only the predictions.
    if by_ending in (*DELIMITED, "parquet") or settings.format in (*DELIMITED, "parquet"):
        return by_ending or settings.format or "jsonl"
    lists_ids = settings.label_value and not by_ending and b"{" not in chunk.data[:_SAMPLE_BYTES]
    return settings.format or by_ending or ("csv" if lists_ids else "jsonl")


class Stream:
    def __init__(self, format: str, chooser: FieldChooser, pushed: bool) -> None:
        self.format, self.chooser = format, chooser
        self.pushed = pushed  # by any number of senders, in whole lines
        self.file = ""
        self.header: Header | None = None
        self.earlier_header: Header | None = None  # of the log that last had this name
        self.spans_lines = False
        self.proven = False  # it has given usable rows, so its layout is settled
        self.is_sibling = False  # of a file that has shown which platforms to expect
        self.held = b""
        self.held_line = self.next_line = 1
        settings = chooser.settings
        is_named = format in _ENDINGS.values() and format in (
            settings.format,
            settings.label_format,
        )
        self.unwrapper = Unwrapper(settings, chooser.role, format, detect=not is_named)

    @property
    def name(self) -> str:
        is_table = self.format in (*DELIMITED, "parquet")
        return self.format if is_table else self.unwrapper.name or self.format

    @property
    def header_is_sure(self) -> bool:
        """Otherwise it may be the first record of a file that has no header."""
        return self.header is not None and any(map(self.chooser.matters, self.header.names))

    def begin_sibling(self) -> None:
        """Start on another file, which has the header and the platforms of this one."""
        self.is_sibling, self.spans_lines, self.next_line = True, False, 1
        self.unwrapper.begin(self.unwrapper.fractions)

    def blocks(self, chunk: Chunk, rejected: RejectionCounts, final: bool) -> Iterator[Lines]:
        """The flat records that this chunk completes. No rotation follows a ``final`` one."""
        for lines in self._records(chunk):
            self.next_line = int(lines.numbers[-1]) + 1
            yield lines if self.header else self.unwrap(lines, rejected)
        if chunk.last and self.unwrapper.holds_fragments:
            yield Lines(*self.unwrapper.flush(self.next_line - 1, rejected, torn=final))

    def _records(self, chunk: Chunk) -> Iterable[Lines]:
        self.file = chunk.file
        data = chunk.data.removeprefix(json_split.BOM)
        if data and not data.endswith(b"\n"):
            data += b"\n"
        first = self.held_line if self.held else chunk.first_line
        data, self.held = self.held + data, b""
        split = self._rows if self.format in DELIMITED else self._objects
        blocks = split(data, first, chunk)
        if self.held:
            self.held_line = (
                first + json_split.count_lines(data) - json_split.count_lines(self.held)
            )
        return blocks

    def _rows(self, data: bytes, first: int, chunk: Chunk) -> Iterable[Lines]:
        if self.header is None:
            if data.count(b"\n", 0, _SAMPLE_BYTES) <= 1:  # Excel's "CSV (Macintosh)"
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            *top, _ = data.split(b"\n", csv_header.MAX_TITLE_LINES)
            complete = (
                chunk.last or len(top) == csv_header.MAX_TITLE_LINES or len(data) > CHUNK_BYTES
            )
            found = csv_header.find([line.rstrip(b"\r") for line in top], self.chooser, complete)
            earlier = self.earlier_header
            if earlier and top and csv_header.is_missing(top[0], earlier, self.chooser):
                found = found if found and found[0].names == earlier.names else (earlier, 0)
            if found is None:
                self.held = b"" if complete else data
                return ()
            self.header, skipped = found
            data, first = data[sum(map(len, top[:skipped])) + skipped :], first + skipped
        delimiter, width = self.header.delimiter.encode(), len(self.header.names)
        data, self.held = csv_quoting.one_line_each(data, delimiter, width, chunk.last)
        blocks, done = list[Lines](), 0
        for start, end, later in csv_header.changes(data, self.header, self.chooser):
            if later != self.header:
                rows = data[done:start]
                blocks += (b._replace(header=self.header) for b in _blocks(rows, first, chunk))
                self.header, done, first = later, end, first + json_split.count_lines(rows) + 1
        rest = _blocks(data[done:], first, chunk)
        return chain(blocks, (b._replace(header=self.header) for b in rest))

    def _objects(self, data: bytes, first: int, chunk: Chunk) -> Iterable[Lines]:
        if not (self.proven or self.pushed or self.spans_lines):
            if data.find(b"}\r{", 0, _SAMPLE_BYTES) >= 0:
                data = data.replace(b"}\r", b"}\n")
            elif data.count(b"\n", 0, _SAMPLE_BYTES) <= 1 and data.count(b"\r", 0, -2):
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            self.spans_lines = json_split.spans_lines(data)
        if not self.spans_lines:
            return _blocks(data, first, chunk)
        records, starts, used = json_split.split(data, chunk.last)
        self.held = data[used:]
        newlines = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        numbers = first + np.searchsorted(newlines, starts)
        return _blocks(b"\n".join([*records, b""]), first, chunk, _in_order(numbers))

    def unwrap(self, lines: Lines, rejected: RejectionCounts) -> Lines:
        """JSON Lines, with any platform's lines as flat rows."""
        is_mixed = self.pushed or self.unwrapper.name
        sample = _SAMPLE_BYTES if not self.proven else _GLANCE_BYTES if is_mixed else 0
        sample *= not self.is_sibling
        data, numbers = self.unwrapper.unwrap(lines.data, lines.numbers, rejected, sample)
        if data is lines.data:
            return lines
        return Lines(data, _in_order(numbers), wrapped=((lines.data, lines.numbers),))

    def save(self) -> StoredStream:
        header = (
            self.header if self.header_is_sure else self.header and self.header.without_values()
        )
        return StoredStream(
            *(self.format, self.file, header, self.earlier_header, self.spans_lines, self.proven),
            *(self.held, self.held_line, self.next_line, self.unwrapper.save()),
        )

    def restore(self, saved: StoredStream) -> None:
        self.file, self.header, self.earlier_header = saved.file, saved.header, saved.earlier_header
        self.spans_lines, self.proven = saved.spans_lines, saved.proven
        self.held, self.held_line, self.next_line = saved.held, saved.held_line, saved.next_line
        self.unwrapper.restore(saved.platforms)


def joined(blocks: Iterable[Lines]) -> Iterator[Lines]:
    """Platforms' lines shrink to a fraction when flattened, and each block has a fixed cost."""
    run: list[Lines] = []
    for block in chain(blocks, [None]):
        run += [block] if block else []
        held = sum(len(data) for each in run for data, _ in each.wrapped)
        is_full = max(4 * sum(len(each.data) for each in run), held) > CHUNK_BYTES
        if run and (block is None or is_full):
            data, numbers, _, wrapped, _ = zip(*run, strict=True)
            run = []
            yield Lines(b"".join(data), np.concatenate(numbers), None, sum(wrapped, ()))


def _in_order(numbers: Any) -> Floats:
    """Line numbers with fractions that keep the order of records on one line."""
    return np.asarray(np.floor(numbers) + np.arange(len(numbers)) / (len(numbers) + 1))
