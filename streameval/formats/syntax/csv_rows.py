"""CSV and TSV lines to tables. Arrow reads them in bulk; a line that it cannot costs no other."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streameval.batch import Floats, Ints
from streameval.formats.cells import arrays
from streameval.formats.cells.arrays import Array
from streameval.formats.rejections import TOO_LARGE, RejectionCounts, malformed
from streameval.formats.syntax.csv_header import Header, split
from streameval.formats.syntax.csv_total_rows import unit_and_total_rows
from streameval.formats.table import RecordTable, example_of
from streameval.utils.limits import MAX_RECORD_BYTES


@dataclass(frozen=True)
class CsvRows:
    header: Header
    rejected: RejectionCounts
    starts: Sequence[int] = (0,)  # see `Lines`

    def tables(self, data: bytes, lines: Floats) -> Iterator[RecordTable]:
        """The records in ``data``, which has one to a line, on lines with these numbers."""
        columns = self._in_bulk(data, len(lines))
        if columns is None:
            data, lines = self._drop_bad_lines(data, lines)
            columns = self._in_bulk(data, len(lines))
        if columns is None:
            columns, lines = self._by_line(data, lines)
        kept = self._records(columns)
        files = np.split(kept, lines[kept].searchsorted(self.starts[1:]))
        for start, rows in zip(self.starts, files, strict=True):
            for row, kind in unit_and_total_rows(columns, rows, lines[rows[:1]] - start):
                self.rejected.add("not_a_record", lines[row], f"a row of {kind}")
                kept = kept[kept != row]
        if not len(kept):
            return
        by_name = dict(zip(self.header.names, columns, strict=True))

        def load(name: str) -> Array | None:
            if name not in by_name or len(kept) == len(lines):
                return by_name.get(name)
            return by_name[name].take(arrays.from_numpy(kept))

        example = example_of(
            {name: column[row].as_py().decode(errors="replace") for name, column in by_name.items()}
            for row in {int(kept[0]), int(kept[-1])}
        )
        decimal_comma = self.header.delimiter == ";"
        yield RecordTable(lines[kept], tuple(by_name), load, example, decimal_comma, varied=False)

    def _in_bulk(self, data: bytes, size: int) -> list[Array] | None:
        """Every column, if each line is one record."""
        names = [str(position) for position in range(len(self.header.names))]
        delimiter = self.header.delimiter
        # Arrow takes a quote after a space as text.
        spaced = b'"' in data and re.search(rb'%s ++"(?!")' % re.escape(delimiter.encode()), data)
        if spaced or not 0 < len(data) <= MAX_RECORD_BYTES:
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False, block_size=len(data) + 1, column_names=names
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary())),
            )
        except ValueError:
            return None
        columns = [column.chunk(0) for column in table.columns]
        # A quote left open in the last line takes that line's end into its cell.
        closed = len(columns[0]) == size and not columns[-1][-1].as_py().endswith(b"\n")
        return columns if closed else None

    def _drop_bad_lines(self, data: bytes, lines: Floats) -> tuple[bytes, Floats]:
        """Without the lines that plainly lack the header's number of cells."""
        content, bounds = np.frombuffer(data, np.uint8), arrays.line_bounds(data)
        delimiters = np.flatnonzero(content == ord(self.header.delimiter))
        plain = np.diff(bounds) <= MAX_RECORD_BYTES
        counts = np.diff(np.searchsorted(delimiters, bounds))
        if b'"' in data:
            quotes = np.flatnonzero(content == ord('"'))
            before = np.searchsorted(quotes, bounds)
            plain &= np.diff(before) & 1 == 0
            quoted = (np.searchsorted(quotes, delimiters) - np.repeat(before[:-1], counts)) & 1
            counts = np.diff(np.searchsorted(delimiters[quoted == 0], bounds))
        plain &= counts == len(self.header.names) - 1
        parts, done, kept = [], 0, np.ones(len(lines), bool)
        for row in np.flatnonzero(~plain).tolist():
            start, end = bounds[row : row + 2].tolist()
            line = data[start:end].rstrip(b"\r\n")
            parts.append(data[done:start])
            if cells := self._cells(line, lines[row]):
                surplus = len(cells) - len(self.header.names)
                parts.append(line.rsplit(self.header.delimiter.encode(), surplus)[0] + b"\n")
            done, kept[row] = end, bool(cells)
        return b"".join([*parts, data[done:]]), lines[kept]

    def _cells(self, line: bytes, number: float) -> list[str] | None:
        """A record's cells, perhaps with empty ones to spare. Latin-1 carries any bytes through."""
        delimiter, width = self.header.delimiter, len(self.header.names)
        if not line.strip(b" \r\x1a" + delimiter.encode()):
            return None
        if len(line) > MAX_RECORD_BYTES:
            self.rejected.add("too_large", number, TOO_LARGE)
            return None
        cells = split(line.decode("latin-1"), delimiter)
        if cells is not None and len(cells) >= width and not "".join(cells[width:]).strip():
            return cells
        fault = f"{len(cells)} cells, not the header's {width}" if cells else "an unpaired quote"
        self.rejected.add("malformed", number, malformed(line, fault))
        return None

    def _by_line(self, data: bytes, lines: Floats) -> tuple[list[Array], Floats]:
        texts = data.replace(b"\r\n", b"\n").split(b"\n")[:-1]
        rows = list(map(self._cells, texts, lines))
        columns = [
            arrays.text_column([row[position].encode("latin-1") for row in rows if row])
            for position in range(len(self.header.names))
        ]
        return columns, lines[np.array(list(map(bool, rows)), bool)]

    def _records(self, columns: list[Array]) -> Ints:
        """The rows that are neither empty nor the header again, as in files joined end to end."""
        empty = ~arrays.filled(columns[0])
        for column in columns[1:]:
            if empty.any():
                empty &= ~arrays.filled(column)
        written = split(self.header.line.decode("latin-1"), self.header.delimiter) or []
        repeats = np.ones(len(empty), bool)
        named = [pair for pair in zip(columns, written, strict=False) if pair[1]]
        # The first cell may open with a byte order mark, so the last ones decide.
        for column, name in named[1:][-2:] or named:
            repeats &= np.diff(arrays.offsets(column)) == len(name)
            if repeats.any():
                repeats &= arrays.equal(column, name.encode("latin-1"))
        return np.flatnonzero(~(empty | repeats))
