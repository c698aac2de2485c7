"""Rows numbered in order of arrival, across segments. Only the oldest segment is ever dropped."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streameval.batch import Array, Ints, Mask, Rows, group_rows
from streameval.join.index import MAX_ROWS, Hits
from streameval.join.rows import JoinRows, default
from streameval.join.segment import OVERHEAD_BYTES, Layout, LogSegment, SegmentInfo

# Counting narrow rows as this wide bounds the open segment's index, which is in memory.
_NARROWEST_ROW_BYTES = 75
_FEWEST_ROWS = 64

SegmentHits = list[tuple[LogSegment, list[Hits]]]


class SegmentLog:
    def __init__(self, directory: Path, name: str, segment_bytes: int, indexed: bool) -> None:
        self.name = name
        self.segments: list[LogSegment] = []
        self.end = 0
        self._directory = directory
        self._segment_bytes = segment_bytes
        self._indexed = indexed

    @property
    def start(self) -> int:
        return self.segments[0].start if self.segments else self.end

    @property
    def row_bytes(self) -> int:
        return self.segments[-1].dtype.itemsize if self.segments else 0

    def append(self, rows: JoinRows, tick: int, next_entry: int) -> Ints:
        """Store rows and return their numbers."""
        first = self.end
        layout = self._layout_for(rows) if rows.size else []
        while (done := self.end - first) < rows.size:
            segment = self._writable(layout, tick, next_entry)
            room = segment.info.capacity - segment.info.rows
            columns = {name: column[done : done + room] for name, column in rows.columns.items()}
            segment.append(JoinRows(min(room, rows.size - done), columns), tick)
            self.end = segment.end
        return np.arange(first, self.end)

    def _layout_for(self, rows: JoinRows) -> Layout:
        """Layouts only widen, so records of varying shape do not start a segment each."""
        last = self.segments[-1].info.layout if self.segments else []
        widths = {name: width for name, _, width in last} or ({"id": 0} if self._indexed else {})
        types = {name: dtype for name, dtype, _ in last}
        for name, column in rows.worth_storing().items():
            if column.dtype == np.int32 and column.max() > np.iinfo(np.int16).max:
                types[name] = column.dtype.str
            widths[name] = max(widths.get(name, 0), column.shape[1] if column.ndim == 2 else 0)
        return [(name, types.get(name, default(name).dtype.str), n) for name, n in widths.items()]

    def _writable(self, layout: Layout, tick: int, next_entry: int) -> LogSegment:
        if self.segments:
            last = self.segments[-1]
            if last.info.layout == layout and not last.info.sealed:
                return last
            last.seal()
        width = OVERHEAD_BYTES + sum(np.dtype(t).itemsize * (w or 1) for _, t, w in layout)
        fitting = self._segment_bytes // max(width, _NARROWEST_ROW_BYTES)
        capacity = min(max(fitting, _FEWEST_ROWS), MAX_ROWS)
        return self.adopt(SegmentInfo(self.end, capacity, layout, self._indexed, next_entry, tick))

    def adopt(self, info: SegmentInfo) -> LogSegment:
        self.segments.append(LogSegment(self._directory, self.name, info))
        self.end = self.segments[-1].end
        return self.segments[-1]

    def take(self, rows: Ints) -> JoinRows:
        """Retained rows by number, in the order given."""
        parts = list(self._by_segment(rows))
        table = JoinRows.concat([segment.read(offsets) for segment, _, offsets in parts])
        if len(parts) > 1 and (rows[1:] < rows[:-1]).any():
            order = np.empty(len(rows), np.int64)
            order[np.concatenate([places for _, places, _ in parts])] = np.arange(len(rows))
            table = table[order]
        return table.replace(row=rows)

    def set_entries(self, rows: Ints, entries: Ints) -> None:
        """Point rows at the outcome log. Rows that are no longer retained are passed over."""
        for segment, places, offsets in self._by_segment(rows):
            segment.set_entries(offsets, entries[places])

    def _by_segment(self, rows: Ints) -> Iterator[tuple[LogSegment, Rows, Ints]]:
        if not len(rows) or not self.segments:
            return
        starts = np.array([segment.start for segment in self.segments])
        ends = starts.searchsorted([rows.min(), rows.max()], "right")
        numbers = ends if ends[0] == ends[1] else starts.searchsorted(rows, "right")
        for number, places in group_rows(numbers):
            if number:
                segment = self.segments[number - 1]
                yield segment, places, rows[places] - segment.start

    def search(self, ids: Array) -> SegmentHits:
        """Where these sorted hashes may be, without reading a row."""
        found = ((segment, list(segment.index.search(ids))) for segment in self.segments)
        return [(segment, hits) for segment, hits in found if hits]


def from_row(found: SegmentHits, groups: Mask, row: int) -> SegmentHits:
    """Leave out the rows before ``row``, for the ids that ``groups`` picks."""
    return [
        (segment, [each.from_row(groups, min(row, segment.end) - segment.start) for each in hits])
        for segment, hits in found
    ]


def gather(found: SegmentHits, ids: Array) -> JoinRows:
    """The rows that a search pointed at, oldest first, each with its id's position as ``group``."""
    tables = []
    for segment, hits in found:
        pairs = np.concatenate([each.pairs() for each in hits])
        pairs.sort()
        offsets, groups = pairs >> 32, pairs & 0xFFFF_FFFF
        rows = segment.read(offsets).replace(row=offsets + segment.start, group=groups)
        tables.append(rows.keep(rows["id"] == ids[groups]))
    return JoinRows.concat(tables)
