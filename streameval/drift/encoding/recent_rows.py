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


class _RowRun(NamedTuple):
    start: int
    rows: CodedRows
    # Of every sixteenth row of the stream: when it was predicted, and when it became known.
    times: Array


class RecentRows:
    """Rows by their number in the stream, counting from 0."""

    def __init__(self) -> None:
        self.end = 0
        self._segments: list[_RowRun] = []

    def append(self, rows: CodedRows) -> None:
        first = (-1 - self.end) % _ROWS_PER_TIME
        times = np.full((2, len(range(first, len(rows), _ROWS_PER_TIME))), np.nan)
        for place, name in enumerate(("time", "known_at")):
            if name in rows:
                times[place] = rows[name][first::_ROWS_PER_TIME]
        new = _RowRun(self.end, rows.replace(time=None, known_at=None), times)
        if self._segments and len(self._segments[-1].rows) + len(rows) <= _SEGMENT_ROWS:
            last = self._segments.pop()
            joined = CodedRows.concat([last.rows, new.rows])
            new = _RowRun(last.start, joined, np.hstack([last.times, new.times]))
        self._segments.append(new)
        self.end += len(rows)

    def trim(self) -> None:
        """Keep at least `KEPT_ROWS`."""
        while len(self._segments) > 1 and self._segments[1].start <= self.end - KEPT_ROWS:
            del self._segments[0]

    def detach(self) -> None:
        """Keep nothing else of the batches that the rows came in."""
        self._segments = [each._replace(rows=each.rows.detached()) for each in self._segments]

    def between(self, start: int, stop: int) -> CodedRows:
        """The rows from ``start`` up to ``stop`` that are still kept."""
        return CodedRows.concat(
            [
                each.rows[max(start - each.start, 0) : stop - each.start]
                for each in self._segments
                if each.start < stop and each.start + len(each.rows) > start
            ]
        )

    def times_between(self, start: int, stop: int) -> tuple[Array, Array]:
        """Lengths of the stream over ``start`` and up to ``stop``, with the predictions' times."""
        times = self._times(start // _ROWS_PER_TIME, stop // _ROWS_PER_TIME)[0]
        return (stop // _ROWS_PER_TIME - np.arange(len(times))[::-1]) * _ROWS_PER_TIME, times

    def _times(self, start: int, stop: int) -> Array:
        firsts = ((each.start // _ROWS_PER_TIME, each.times) for each in self._segments)
        parts = (times[:, max(start - at, 0) : stop - at] for at, times in firsts if at < stop)
        return np.hstack([np.zeros((2, 0)), *parts])

    def time_at(self, count: int, known: bool = False) -> float | None:
        """When row ``count`` was predicted or, if asked for and recorded, became known."""
        at = max(count // _ROWS_PER_TIME - 1, 0)
        times = self._times(at, at + 1)[: 1 + known].ravel().tolist()
        return next(filter(math.isfinite, reversed(times)), None)

    def parts(self) -> dict[str, Any]:
        """Each segment under a name that changes whenever its content does."""
        return {
            f"{each.start}+{len(each.rows)}": (each.start, each.rows.columns, each.times)
            for each in self._segments
        }

    def restore(self, parts: Iterable[Any]) -> None:
        """Format 1 has one row of times."""
        self._segments = sorted(
            _RowRun(start, CodedRows(rows), np.broadcast_to(times, (2, times.shape[-1])))
            for start, rows, times in parts
        )
        self.end = max((each.start + len(each.rows) for each in self._segments), default=0)
