"""Which rows of a log have waited long enough, whatever order their times came in.

A row is closed once a sweep has passed over it with a horizon at or after its time. Horizons only
advance, so they and one row number say which rows are closed.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from streameval.batch import Array, Floats, Mask
from streameval.join.rows import JoinRows
from streameval.join.segment import LogSegment
from streameval.join.segment_log import SegmentLog

_ZONE_ROWS = 1 << 15
_ZONE_BYTES = 1 << 24


class SavedExpiry(msgspec.Struct):
    closed: int
    horizons: list[float]
    swept: int
    first_open_row: int = 0


class Expiry:
    def __init__(self, log: SegmentLog, owner: str) -> None:
        """``owner`` is the column of model codes that picks a row's horizon; -1 is any model."""
        self.log = log
        self.closed = 0
        self.scanned = 0  # a measure of the last sweep's work, in rows
        self.earliest = np.inf  # the time of the oldest row that it left open
        self.first_open_row = 0  # as of the last sweep
        self._owner = owner
        self._horizons: Floats = np.full(1, -np.inf)  # by owner + 1
        self._swept = 0
        # By a zone's first row: each owner's earliest open time. A sweep skips zones with none due.
        self._zones: dict[int, Floats] = {}

    def horizons(self, owners: Array) -> Floats:
        return np.append(self._horizons, -np.inf).take(owners + 1, mode="clip")

    def is_open(self, rows: JoinRows) -> Mask:
        if not self.closed:
            return np.ones(rows.size, bool)
        return (rows["row"] >= self._swept) | (rows["at"] > self.horizons(rows[self._owner]))

    def sweep(self, horizons: Floats) -> Iterator[JoinRows]:
        """Close the rows at or before their horizon, and yield them."""
        before = self.horizons(np.arange(len(horizons)) - 1)
        horizons = np.maximum(horizons, before)
        self.scanned = 0
        if self._swept == self.log.end and self._zones and (horizons == before).all():
            return
        for segment in self.log.segments:
            for start, end in _zones(segment):
                earliest = self._zones.get(start)
                self.scanned += 100
                unread = max(start, self._swept)
                if earliest is None or (earliest <= horizons[: len(earliest)]).any():
                    unread, self._zones[start] = start, np.zeros(0)
                if unread < end:
                    yield from self._close(_read(segment, unread, end), start, horizons)
        self._horizons, self._swept = horizons, self.log.end
        self.earliest = float(np.concatenate([[np.inf], *self._zones.values()]).min())
        self.first_open_row = self._find_first_open_row()

    def _find_first_open_row(self) -> int:
        for segment in self.log.segments:
            for start, end in _zones(segment):
                if np.isfinite(self._zones[start]).any():
                    return start + int(self.is_open(_read(segment, start, end)).argmax())
        return self.log.end

    def _close(self, rows: JoinRows, zone: int, horizons: Floats) -> Iterator[JoinRows]:
        self.scanned += rows.size
        owners, times = rows[self._owner].astype(np.intp) + 1, rows["at"]
        was_open = self.is_open(rows)
        due = was_open & (times <= horizons[owners])
        earliest = np.full(len(horizons), np.inf)
        earliest[: len(self._zones[zone])] = self._zones[zone]
        np.minimum.at(earliest, owners, np.where(was_open & ~due, times, np.inf))
        self._zones[zone] = earliest
        if due.any():
            self.closed += int(due.sum())
            yield rows.keep(due)

    def evict(self) -> Iterator[tuple[JoinRows, Mask]]:
        """The rows of the first segment, which is about to be dropped, and which were open."""
        segment = self.log.segments[0]
        for start, end in _zones(segment):
            self._zones.pop(start, None)
            rows = _read(segment, start, end)
            is_open = self.is_open(rows)
            self.closed += int(is_open.sum())
            yield rows, is_open

    def forget_first(self) -> None:
        """The first segment is about to be dropped, and its rows are of no more interest."""
        for start, _ in _zones(self.log.segments[0]):
            self._zones.pop(start, None)

    def save(self) -> SavedExpiry:
        return SavedExpiry(self.closed, self._horizons.tolist(), self._swept, self.first_open_row)

    def restore(self, saved: SavedExpiry) -> None:
        self.closed, self._swept = saved.closed, saved.swept
        self._horizons, self.first_open_row = np.array(saved.horizons), saved.first_open_row


def _zones(segment: LogSegment) -> Iterator[tuple[int, int]]:
    step = min(_ZONE_ROWS, _ZONE_BYTES // segment.dtype.itemsize)
    for start in range(segment.start, segment.end, step):
        yield start, min(start + step, segment.end)


def _read(segment: LogSegment, start: int, end: int) -> JoinRows:
    return segment.scan(start - segment.start, end - segment.start).replace(
        row=np.arange(start, end)
    )
