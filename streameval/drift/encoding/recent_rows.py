"""The most recent rows of a stream, in segments, so that a checkpoint writes only the new ones."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streameval.batch import Array
from streameval.drift.encoding.coded_rows import CodedRows

KEPT_ROWS = 65_536
_SEGMENT_ROWS = 2_048
_ROWS_PER_TIME = 16


class _Segment(NamedTuple):
    start: int
    rows: CodedRows
    times: Array  # of every sixteenth row of the stream


class RecentRows:
    """Rows by their number in the stream, counting from 0."""

    def __init__(self) -> None:
        self.end = 0
        self._segments: list[_Segment] = []

    def append(self, rows: CodedRows) -> None:
        first = (-1 - self.end) % _ROWS_PER_TIME
        times = rows["time"] if "time" in rows else np.broadcast_to(np.nan, len(rows))
        new = _Segment(self.end, rows.replace(time=None), times[first::_ROWS_PER_TIME].copy())
        if self._segments and len(self._segments[-1].rows) + len(rows) <= _SEGMENT_ROWS:
            last = self._segments.pop()
            joined = CodedRows.concat([last.rows, new.rows])
            new = _Segment(last.start, joined, np.concatenate([last.times, new.times]))
        self._segments.append(new)
        self.end += len(rows)

    def trim(self) -> None:
        """Keep at least `KEPT_ROWS`."""
        while len(self._segments) > 1 and self._segments[1].start <= self.end - KEPT_ROWS:
            del self._segments[0]

    def between(self, start: int, stop: int) -> CodedRows:
        """The rows from ``start`` up to ``stop`` that are still kept."""
        return CodedRows.concat(
            [
                each.rows[max(start - each.start, 0) : stop - each.start]
                for each in self._segments
                if each.start < stop and each.start + len(each.rows) > start
            ]
        )

    def time_at(self, count: int) -> float | None:
        """When the stream was about ``count`` rows long, if that is known."""
        wanted = max(count // _ROWS_PER_TIME - 1, 0)
        for each in self._segments:
            index = wanted - each.start // _ROWS_PER_TIME
            if 0 <= index < len(each.times) and math.isfinite(each.times[index]):
                return float(each.times[index])
        return None

    def parts(self) -> dict[str, Any]:
        """Each segment under a name that changes whenever its content does."""
        return {
            f"{each.start}+{len(each.rows)}": (each.start, each.rows.columns, each.times)
            for each in self._segments
        }

    def restore(self, parts: Iterable[Any]) -> None:
        self._segments = sorted(
            _Segment(start, CodedRows(rows), times) for start, rows, times in parts
        )
        self.end = max((each.start + len(each.rows) for each in self._segments), default=0)
