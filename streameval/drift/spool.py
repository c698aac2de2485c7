"""Puts a report's rows in order of time, on disk, in memory that barely grows with their number.

Rows are sorted in runs and written in pages. Reading the pages in order of their first times needs
about one page of each run at once.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from streameval.drift.rows import Array, Rows
from streameval.errors import StateError

RUN_ROWS = 2**18
_PAGE_ROWS = 2**13
_PAGES_AT_ONCE = 8


class _Page(NamedTuple):
    first_time: float
    offset: int
    size: int
    types: tuple[tuple[str, str], ...]


def _is_sorted(times: Array) -> bool:
    return not (times[1:] < times[:-1]).any()


def _by_time(rows: Rows) -> Rows:
    times = rows["time"]
    return rows if _is_sorted(times) else rows.take(times.argsort(stable=True))


class Spool:
    def __init__(self) -> None:
        self.size = 0
        self._held: list[Rows] = []
        self._pages: list[_Page] = []
        self._file: IO[bytes] | None = None
        self._last_time: float | None = None

    def add(self, rows: Rows, times: Array) -> None:
        """A row with no time stays behind the row before it."""
        if (missing := np.isnan(times)).any():
            before = np.nanmin(times) if self._last_time is None else self._last_time
            source = np.maximum.accumulate(np.where(missing, 0, np.arange(1, len(times) + 1)))
            times = np.concatenate([[before], times])[source]
        self._last_time = times[-1]
        rows = rows.adding(time=times)
        while len(rows):
            room = RUN_ROWS - self.size % RUN_ROWS
            self._held.append(rows.take(slice(room)))
            self.size += len(self._held[-1])
            rows = rows.take(slice(room, None))
            if not self.size % RUN_ROWS:
                self._write_run()

    def _write_run(self) -> None:
        run, self._held = _by_time(Rows.concat(self._held)), []
        try:
            file = self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            for start in range(0, len(run), _PAGE_ROWS):
                page = run.take(slice(start, start + _PAGE_ROWS))
                first = float(page["time"][0])
                # Within a page, half the bytes are enough to keep the order.
                page = page.adding(time=(page["time"] - first).astype(np.float32))
                types = tuple((name, column.dtype.str) for name, column in page.columns.items())
                self._pages.append(_Page(first, file.tell(), len(page), types))
                file.writelines(column.data for column in page.columns.values())
            file.flush()
        except OSError as error:
            raise StateError(
                f"cannot write the temporary file that puts rows in time order for drift: {error}; "
                "set TMPDIR to a folder with room, or give --drift-detector none"
            ) from error

    def _read(self, page: _Page) -> Rows:
        assert self._file is not None
        self._file.seek(page.offset)
        columns = {name: np.empty(page.size, dtype) for name, dtype in page.types}
        for column in columns.values():
            self._file.readinto(column.data)  # type: ignore[attr-defined]
        return Rows(columns).adding(time=np.add(columns["time"], page.first_time, dtype=float))

    def drain(self) -> Iterator[Rows]:
        """Every row, oldest first. The spool is then empty."""
        if self._held and not self._pages:
            yield _by_time(Rows.concat(self._held))
        elif self._held:
            self._write_run()
        pages, waiting = sorted(self._pages), Rows({})
        for start in range(0, len(pages), _PAGES_AT_ONCE):
            stop = start + _PAGES_AT_ONCE
            waiting = _by_time(Rows.concat([waiting, *map(self._read, pages[start:stop])]))
            horizon = pages[stop].first_time if stop < len(pages) else np.inf
            ready = int(waiting["time"].searchsorted(horizon, side="right"))
            yield waiting.take(slice(ready))
            waiting = waiting.take(slice(ready, None))
        if self._file:
            self._file.close()
        self.size, self._held, self._pages, self._file = 0, [], [], None
