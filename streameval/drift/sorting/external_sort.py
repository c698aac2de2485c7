"""Puts a report's rows in order of time, on disk, in memory that barely grows with their number.

Rows are sorted in runs and written in pages. Reading the pages in order of their first times needs
about one page of each run at once. Rows with equal times keep the order in which they came.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from streameval.batch import Array, order_of
from streameval.batch.arrays import filled_forward
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.sorting.spill_file import SpilledColumn, SpillFile

RUN_ROWS = 2**18
_PAGE_ROWS = 2**13
_PAGES_AT_ONCE = 8


class _SpilledPage(NamedTuple):
    first_time: float
    number: int
    columns: dict[str, SpilledColumn]


def is_sorted(times: Array) -> bool:
    return bool((times[1:] >= times[:-1]).all())


def time_order(times: Array) -> Array:
    """A stable argsort."""
    keys, shift = times.view(np.int64) - times.min().view(np.int64), len(times).bit_length()
    # The bits of positive floats rise with them. For dates, there is room for about three months.
    if times.min() <= 0 or keys.max() >> (63 - shift):
        return times.argsort(stable=True)
    return order_of(keys)


def _by_time(rows: CodedRows) -> CodedRows:
    times = rows["time"]
    return rows if is_sorted(times) else rows[time_order(times)]


class ExternalSort:
    def __init__(self, spill: SpillFile) -> None:
        self._spill = spill
        self.size = 0
        self.in_order = True
        self._held: list[CodedRows] = []
        self._held_rows = 0
        self._pages: list[_SpilledPage] = []
        self._last_time = -np.inf

    def add(self, rows: CodedRows, times: Array) -> None:
        """A row with no time stays behind the row before it. Some row must have one by now."""
        rising = is_sorted(times) and times[0] >= self._last_time
        if not rising and np.isnan(times).any():
            times = filled_forward(times, self._last_time if self.size else np.nanmin(times))
            rising = is_sorted(times) and times[0] >= self._last_time
        self.in_order &= bool(rising)
        self.size, self._last_time = self.size + len(rows), times[-1]
        if self.in_order:
            self._write(rows.replace(time=times))
            return
        self._held.append(rows.replace(time=times))
        self._held_rows += len(rows)
        if self._held_rows >= RUN_ROWS:
            self._write_held()

    def _write_held(self) -> None:
        run, self._held, self._held_rows = CodedRows.concat(self._held), [], 0
        run = _by_time(run)
        for start in range(0, len(run), _PAGE_ROWS):
            self._write(run[start : start + _PAGE_ROWS])

    def _write(self, rows: CodedRows) -> None:
        columns = {name: self._spill.write(name, each) for name, each in rows.columns.items()}
        self._pages.append(_SpilledPage(float(rows["time"][0]), len(self._pages), columns))

    def _read(self, page: _SpilledPage) -> CodedRows:
        return CodedRows({name: self._spill.read(stored) for name, stored in page.columns.items()})

    def sorted(self) -> Iterator[CodedRows]:
        """Every row, oldest first."""
        if self._held:
            self._write_held()
        pages = sorted(self._pages)
        waiting: dict[int, CodedRows] = {}  # the rest of each page that has been read
        for start in range(0, len(pages), _PAGES_AT_ONCE):
            stop = start + _PAGES_AT_ONCE
            waiting |= {page.number: self._read(page) for page in pages[start:stop]}
            unread = pages[stop] if stop < len(pages) else _SpilledPage(np.inf, len(pages), {})
            ready = []
            for number in sorted(waiting):
                rows = waiting.pop(number)
                side: Literal["left", "right"] = "right" if number < unread.number else "left"
                cut = int(rows["time"].searchsorted(unread.first_time, side))
                ready.append(rows[:cut])
                if cut < len(rows):
                    waiting[number] = rows[cut:]
            yield _by_time(CodedRows.concat(ready))
