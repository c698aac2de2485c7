"""Puts a report's rows in order of time, on disk, in memory that barely grows with their number.

Rows are sorted in runs and written in pages. Reading the pages in order of their first times needs
about one page of each run at once.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.drift.rows import Array, Rows
from streameval.errors import StateError

RUN_ROWS = 2**18
IN_MEMORY_BYTES = 2**21
_PAGE_ROWS = 2**13
_PAGES_AT_ONCE = 8


class _Page(NamedTuple):
    first_time: float
    offset: int
    size: int
    types: tuple[tuple[str, np.dtype[np.generic]], ...]


def _is_sorted(times: Array) -> bool:
    return bool((times[1:] >= times[:-1]).all())


def _by_time(rows: Rows) -> Rows:
    times = rows["time"]
    return rows if _is_sorted(times) else rows.take(times.argsort(stable=True))


class Spool:
    def __init__(self) -> None:
        self.size = 0
        self.in_order = True
        self._held: list[Rows] = []
        self._held_rows = 0
        self._pages: list[_Page] = []
        self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
        self._last_time = -np.inf

    def add(self, rows: Rows, times: Array) -> None:
        """A row with no time stays behind the row before it. Some row must have one by now."""
        rising = _is_sorted(times) and times[0] >= self._last_time
        if not rising and (missing := np.isnan(times)).any():
            before = self._last_time if self.size else np.nanmin(times)
            source = np.maximum.accumulate(np.where(missing, 0, np.arange(1, len(times) + 1)))
            times = np.concatenate([[before], times])[source]
            rising = _is_sorted(times) and times[0] >= self._last_time
        self.in_order &= bool(rising)
        self.size, self._last_time = self.size + len(rows), times[-1]
        if self.in_order:
            self._write(rows.adding(time=times), len(rows))
            return
        self._held.append(rows.adding(time=times))
        self._held_rows += len(rows)
        if self._held_rows >= RUN_ROWS:
            self._write_held()

    def _write_held(self) -> None:
        run, self._held, self._held_rows = Rows.concat(self._held), [], 0
        self._write(_by_time(run), _PAGE_ROWS)

    def _write(self, run: Rows, page_rows: int) -> None:
        try:
            for start in range(0, len(run), page_rows):
                page = run.take(slice(start, start + page_rows))
                first = float(page["time"][0])
                # Within a page, half the bytes are enough to keep the order.
                page = page.adding(time=(page["time"] - first).astype(np.float32))
                types = tuple((name, column.dtype) for name, column in page.columns.items())
                self._pages.append(_Page(first, self._file.tell(), len(page), types))
                for column in page.columns.values():
                    self._file.write(column.data)
            self._file.flush()
        except OSError as error:
            raise StateError(
                f"cannot write the temporary file that puts rows in time order for drift: {error}; "
                "set TMPDIR to a folder with room, or give --drift-detector none"
            ) from error

    def _read(self, page: _Page) -> Rows:
        self._file.seek(page.offset)
        columns = {name: np.empty(page.size, dtype) for name, dtype in page.types}
        for column in columns.values():
            self._file.readinto(column.data)
        return Rows(columns).adding(time=np.add(columns["time"], page.first_time, dtype=float))

    def sorted(self) -> Iterator[Rows]:
        """Every row, oldest first."""
        if self._held:
            self._write_held()
        pages, waiting = sorted(self._pages), Rows({})
        for start in range(0, len(pages), _PAGES_AT_ONCE):
            stop = start + _PAGES_AT_ONCE
            waiting = _by_time(Rows.concat([waiting, *map(self._read, pages[start:stop])]))
            horizon = pages[stop].first_time if stop < len(pages) else np.inf
            ready = int(waiting["time"].searchsorted(horizon, side="right"))
            yield waiting.take(slice(ready))
            waiting = waiting.take(slice(ready, None))

    def close(self) -> None:
        self._file.close()
