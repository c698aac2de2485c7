"""A block of lines on its way to becoming a table, which may leave any line to be read alone."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streameval.batch import Ints, Mask
from streameval.formats.cells import arrays, convert
from streameval.formats.cells.arrays import Array
from streameval.formats.platforms import arrow_json, bulk
from streameval.formats.platforms.batches import MAX_BATCH_ROWS, MAX_GROWTH
from streameval.formats.platforms.bulk import Columns, require
from streameval.formats.platforms.unwrapped import Unwrapped
from streameval.formats.syntax import parquet
from streameval.formats.table import RecordTable

# An id that `id_text` would respell before a position is added to it.
_RESPELT_ID = r"^$|^[^!-~]|[^!-~]$|\.0*$"
_MEMBER_BYTES = 32  # more than a number and its punctuation


class Block:
    """Whole lines. Once they are read, indexing gives a field of those that are still kept."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.texts = arrays.cut(data, arrays.line_bounds(data))
        self.lines = np.arange(len(self.texts))
        self._filtered = self.lines[:0]
        self._columns: Columns = {}

    def read(self, wanted: arrow_json.Wanted = None) -> Columns:
        """Parse the lines that look like objects, for the ``wanted`` keys or else for all."""
        content, ends = arrays.content(self.texts), arrays.offsets(self.texts)[1:] - 2
        closed = content[ends - (content[ends] == ord("\r"))] == ord("}")
        self.keep(closed & (arrays.first_bytes(self.texts) == ord("{")))
        texts = self.texts if self.keeps_all() else bulk.take(self.texts, self.lines)
        self._columns = bulk.members(arrow_json.objects(texts, wanted))
        return self._columns

    def __getitem__(self, path: str) -> Array:
        first, *steps = path.split(".")
        column = self._columns[first]
        for step in steps:
            column = bulk.members(column)[step]
        return column

    def keep(self, rows: Mask) -> None:
        """Leave the other rows to be read line by line."""
        if not rows.all():
            self.lines, kept = self.lines[rows], arrays.from_numpy(rows)
            self._columns.update({key: each.filter(kept) for key, each in self._columns.items()})
        require(len(self.lines))

    def filter(self, rows: Mask) -> None:
        """Count these rows as being of no concern."""
        self._filtered = np.append(self._filtered, self.lines[rows])
        self.keep(~rows)

    def keeps_all(self) -> bool:
        return len(self.lines) == len(self.texts)

    def rest(self) -> tuple[bytes, Ints]:
        """The lines that were neither kept nor filtered, and where they are."""
        lines = np.delete(np.arange(len(self.texts)), np.append(self.lines, self._filtered))
        return arrays.bytes_of(bulk.take(self.texts, lines)), lines

    def rows(self, counts: Ints, own: Columns, shared: Columns, ids: Iterable[str]) -> Unwrapped:
        """So many rows for each line, with their ``own`` fields and the line's ``shared`` ones."""
        require((counts > 0) & (counts <= MAX_BATCH_ROWS))
        shared = {key: column for key, column in shared.items() if key not in own}
        requests = np.repeat(np.arange(len(counts)), counts)
        if len(requests) > len(counts):
            self._check_growth(counts, shared)
            positions = _positions(counts)
            numbered = {key: _id_text(shared[key]) for key in ids if key in shared}
            shared = {key: bulk.take(each, requests) for key, each in (shared | numbered).items()}
            shared |= {key: bulk.joined(shared[key], positions).view(bulk.TEXT) for key in numbered}
        table = _table(shared | own, self.lines[requests])
        return Unwrapped(filtered=len(self._filtered), tables=[table])

    def _check_growth(self, counts: Ints, shared: Columns) -> None:
        if counts.max() > MAX_GROWTH:
            widest = sum(
                len(key) + _MEMBER_BYTES + int(np.diff(arrays.offsets(convert.as_text(each))).max())
                for key, each in shared.items()
            )
            sizes = np.diff(arrays.offsets(self.texts))[self.lines].astype(np.int64)
            require((counts <= MAX_GROWTH) | (counts * widest <= MAX_GROWTH * sizes))


def _positions(counts: Ints) -> Array:
    """What follows a request's id in each of its rows: "#0", "#1"…, or nothing if it has one."""
    places = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts - (counts > 1), counts)
    return bulk.take(bulk.text_of(["", *(f"#{at}" for at in range(counts.max()))]), places)


def _id_text(column: Array) -> Array:
    require(column.type in (bulk.TEXT, pa.int64()))
    text = column.cast(bulk.TEXT)
    require(~convert.matching(text.drop_null(), _RESPELT_ID))
    return text


def _table(columns: Columns, lines: Ints) -> RecordTable:
    require(columns)
    for column in columns.values():
        values = column.flatten() if pa.types.is_list(column.type) else column
        if values.type == pa.float64():
            bulk.numbers(values)  # A long id among fractions would have been rounded.
    batch = pa.RecordBatch.from_arrays(list(columns.values()), list(columns))
    return replace(parquet.table_of(batch), lines=lines.astype(np.float64), varied=True)
