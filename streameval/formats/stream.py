"""One run of lines: its format, its header, and whatever must wait for the next chunk.

This is the only step that needs chunks in order. It leaves one record on each line.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from streameval.batch import CHUNK_BYTES, Chunk, Floats
from streameval.formats import platforms
from streameval.formats.fields.chooser import FieldChooser
from streameval.formats.syntax import csv_header, csv_quoting, json_split
from streameval.formats.syntax.csv_header import Header
from streameval.formats.syntax.json_lines import holds_several
from streameval.formats.table import RecordTable, RejectionCounts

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
_SAMPLE_BYTES = 64 * 1024
_GLANCE_BYTES = 2048  # at each later push, in case its sender uses an envelope


class Lines(NamedTuple):
    data: bytes  # empty, or ending in a newline
    numbers: Floats
    header: Header | None = None  # of these lines; the stream may have moved on to another
    tables: tuple[RecordTable, ...] = ()  # of rows that an envelope has parsed already


def _blocks(
    data: bytes, first: int, chunk: Chunk, numbers: Floats | None = None
) -> Iterator[Lines]:
    """Equal pieces of what became of a chunk. Usually that is the chunk's own bytes, uncopied."""
    start = row = 0
    size = len(data) // (len(data) // (CHUNK_BYTES + 1) + 1)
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
    if chooser.role == "predictions":
        return settings.format or by_ending or "jsonl"
    if settings.label_format:
        return settings.label_format
    # --format may well describe only the predictions.
    if by_ending in (*DELIMITED, "parquet") or settings.format in (*DELIMITED, "parquet"):
        return by_ending or settings.format or "jsonl"
    lists_ids = settings.label_value and not by_ending and b"{" not in chunk.data[:_SAMPLE_BYTES]
    return settings.format or by_ending or ("csv" if lists_ids else "jsonl")


@dataclass
class Stream:
    format: str
    chooser: FieldChooser = field(repr=False)
    file: str = ""
    header: Header | None = None
    earlier_header: Header | None = None  # of the log that last had this name
    envelope: platforms.Envelope | None = None
    spans_lines: bool = False
    proven: bool = False  # it has given usable rows, so its layout is settled
    pushed: bool = False  # by any number of senders, in whole lines
    held: bytes = b""
    held_line: int = 1
    next_line: int = 1

    @property
    def name(self) -> str:
        is_table = self.format in (*DELIMITED, "parquet")
        return self.envelope.name if self.envelope and not is_table else self.format

    def blocks(self, chunk: Chunk, rejected: RejectionCounts) -> Iterator[Lines]:
        """The records that this chunk completes, without any envelope."""
        for lines in self._records(chunk):
            self.next_line = int(lines.numbers[-1]) + 1
            yield lines if self.header else self.unwrap(lines, False, rejected)
        if chunk.last and self.envelope:
            yield self.unwrap(Lines(b"", np.zeros(0)), True, rejected)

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
            self.spans_lines = json_split.spans_lines(data) or self._hides_envelopes(data)
        if not self.spans_lines:
            return _blocks(data, first, chunk)
        records, starts, used = json_split.split(data, chunk.last)
        self.held = data[used:]
        newlines = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        numbers = first + np.searchsorted(newlines, starts)
        return _blocks(b"\n".join([*records, b""]), first, chunk, _in_order(numbers))

    def _hides_envelopes(self, data: bytes) -> bool:
        """Whether records share a line, and show their envelope only once they are cut apart."""
        if not holds_several(sample := data[:_SAMPLE_BYTES]):
            return False
        whole = self._recognise(data)
        if whole is not None:
            return whole.name != "huggingface"  # whose arrays are its records
        return (
            self._recognise(b"\n".join([*json_split.split(sample, True).records, b""])) is not None
        )

    def unwrap(self, lines: Lines, last: bool, rejected: RejectionCounts) -> Lines:
        """JSON Lines without their envelope, if they have one."""
        may_have_one = self.pushed or not self.proven or self.chooser.settings.unpack
        if self.envelope is None and may_have_one and lines.data:
            size = _GLANCE_BYTES if self.proven else _SAMPLE_BYTES
            self.envelope = self._recognise(lines.data, size)
        if self.envelope is None:
            return lines
        numbers = np.append(lines.numbers, self.next_line - 1)
        unwrapped = self.envelope.unwrap(lines.data, last)
        rejected.extend(
            replace(each, line=int(numbers[np.clip(each.line or 0, 0, len(numbers) - 1)]))
            for each in unwrapped.rejections
        )
        origins = numbers.take(unwrapped.lines, mode="clip")
        rejected.filtered += unwrapped.filtered
        tables = (replace(each, lines=numbers[each.lines.astype(int)]) for each in unwrapped.tables)
        return Lines(unwrapped.data, _in_order(origins), tables=tuple(tables))

    def _recognise(self, data: bytes, size: int = _SAMPLE_BYTES) -> platforms.Envelope | None:
        settings, plain = self.chooser.settings, self.format in _ENDINGS.values()
        if (
            plain
            and not settings.unpack
            and self.format in (settings.format, settings.label_format)
        ):
            return None
        sample = data[: data.find(b"\n", size) + 1 or len(data)]
        return platforms.choose(None if plain else self.format, sample, settings, self.chooser.role)

    def save(self) -> dict[str, Any]:
        envelope = self.envelope and (self.envelope.name, self.envelope.save())
        saved = vars(self) | {"envelope": envelope}
        if self.header and not any(map(self.chooser.matters, self.header.names)):
            saved["header"] = self.header.without_values()
        return {name: value for name, value in saved.items() if name != "chooser"}

    @classmethod
    def restore(cls, saved: dict[str, Any], chooser: FieldChooser) -> Stream:
        plain: dict[str, Any] = saved | {"envelope": None}
        stream = cls(chooser=chooser, **plain)
        stream.header = saved["header"] and Header(*saved["header"])
        stream.earlier_header = stream.earlier_header and Header(*stream.earlier_header)
        if saved["envelope"]:
            name, state = saved["envelope"]
            stream.envelope = platforms.choose(name, b"", chooser.settings, chooser.role)
            if stream.envelope:
                stream.envelope.restore(state)
        return stream


def _in_order(numbers: Any) -> Floats:
    """Line numbers with fractions that keep the order of records on one line."""
    return np.asarray(np.floor(numbers) + np.arange(len(numbers)) / (len(numbers) + 1))
