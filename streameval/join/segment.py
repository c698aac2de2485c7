"""One append-only file of fixed-width rows, read through a memory map.

Written bytes never change, so a length and a checksum describe a committed segment, and whatever
a crash leaves past that length is cut off. A full segment is sealed: its index moves to a file.
"""

import mmap
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from streameval.batch import Array, Ints, as_range
from streameval.errors import StateError
from streameval.join.index import INDEX_BYTES_PER_ROW, IdIndex
from streameval.join.rows import JoinRows

SUFFIXES = (".rows", ".index")
# A pointer into the outcome log, and an entry in the index.
OVERHEAD_BYTES = 4 + INDEX_BYTES_PER_ROW
# A column's name, type, and width if it is a matrix.
Layout = list[tuple[str, str, int]]


class SegmentInfo(msgspec.Struct):
    """All that is committed about a segment."""

    start: int  # the number of its first row in the log
    capacity: int
    layout: Layout
    indexed: bool
    # Pointers count from here, so that four bytes hold one.
    first_entry: int = msgspec.field(name="journal_start")
    first_tick: int  # a tick is the sequence number of an append, across all logs
    last_tick: int = 0
    rows: int = 0
    checksum: int = 0
    sealed: bool = False
    index_checksum: int = 0
    # In the outcome log: the last rows that its entries are about.
    last_prediction_row: int = -1
    last_label_row: int = -1
    written_at: float = 0.0  # by the wall clock, at the last append


class LogSegment:
    def __init__(self, directory: Path, log: str, info: SegmentInfo) -> None:
        self.info = info
        self.name = f"{log}-{info.start:015d}"
        self.dtype = np.dtype([(n, t, (w,) if w else ()) for n, t, w in info.layout])
        self.index = IdIndex(info.capacity)
        self.committed = False  # a checkpoint has named it, so its files must outlive the next
        self.changed = False
        self._rows_path, self._index_path = (directory / (self.name + end) for end in SUFFIXES)
        self._records: Array = np.empty(0, self.dtype)
        self._hasher = xxhash.xxh3_64()
        self._pointers = _EntryPointers(directory, info.capacity) if info.indexed else None

    @property
    def start(self) -> int:
        return self.info.start

    @property
    def end(self) -> int:
        return self.info.start + self.info.rows

    @property
    def disk_bytes(self) -> int:
        return self.info.rows * (self.dtype.itemsize + self.info.indexed * OVERHEAD_BYTES)

    def append(self, rows: JoinRows, tick: int) -> None:
        records = np.empty(rows.size, self.dtype)
        for name, _, width in self.info.layout:
            records[name] = rows.matrix(name, width) if width else rows[name]
        data = records.view(np.uint8).data
        with self._rows_path.open("ab" if self.info.rows else "wb") as file:
            file.write(data)
        self._hasher.update(data)
        if self._pointers:
            self.index.add(rows["id"])
            self._pointers.extend(rows.size)
        self.info.rows += rows.size
        self.info.checksum = self._hasher.intdigest()
        self.info.last_tick = tick
        self.changed = True
        if self.info.rows == self.info.capacity:
            self.seal()

    def seal(self) -> None:
        if self.info.sealed:
            return
        if self.info.indexed:
            with self._index_path.open("wb") as file:
                file.writelines(part.data for part in self.index.packed())
            self.info.index_checksum = self._map_index()
        self.info.sealed = self.changed = True

    def _map_index(self) -> int:
        """Returns the checksum of its file."""
        self.index = IdIndex.mapped(data := _map(self._index_path), self.info.rows)
        return xxhash.xxh3_64_intdigest(data.data)

    def read(self, offsets: Ints | slice) -> JoinRows:
        """Rows by their place in this segment, each with its latest outcome ``entry``."""
        if len(self._records) < self.info.rows:
            self._records = _map(self._rows_path).view(self.dtype)
        names = [name for name, _, _ in self.info.layout]
        if not isinstance(offsets, slice):
            offsets = as_range(offsets) or offsets
        if isinstance(offsets, slice):
            records = self._records[offsets]
            columns = {name: records[name] for name in names}
        else:
            # Whole records cost one cache miss each, and aligned copies are quicker from then on.
            records = self._records.take(offsets)
            columns = {name: records[name].copy() for name in names}
        pointers = self._pointers.values[: self.info.rows][offsets] if self._pointers else None
        return self._with_entries(len(records), columns, pointers)

    def scan(self, start: int, end: int) -> JoinRows:
        """As `read`, but copied from the file, so that a pass over it leaves nothing in memory."""
        offset = start * self.dtype.itemsize
        records = np.fromfile(self._rows_path, self.dtype, end - start, offset=offset)
        columns = {name: records[name] for name, _, _ in self.info.layout}
        pointers = self._pointers.scan(start, end) if self._pointers else None
        return self._with_entries(end - start, columns, pointers)

    def _with_entries(
        self, size: int, columns: dict[str, Array], pointers: Array | None
    ) -> JoinRows:
        if pointers is not None:
            columns["entry"] = np.where(
                pointers, pointers + np.int64(self.info.first_entry - 1), -1
            )
        return JoinRows(size, columns)

    def set_entries(self, offsets: Ints, entries: Ints) -> None:
        assert self._pointers
        self._pointers.values[as_range(offsets) or offsets] = entries - (self.info.first_entry - 1)

    def paths(self) -> list[Path]:
        has_index = self.info.sealed and self.info.indexed
        return [self._rows_path, self._index_path] if has_index else [self._rows_path]

    def reopen(self) -> None:
        """Check the files against the info, changing nothing."""
        info = self.info
        data = _map(self._rows_path)[: info.rows * self.dtype.itemsize]
        self._hasher.update(data.data)
        _verify(self._rows_path, self._hasher.intdigest(), info.checksum)
        self._records = data.view(self.dtype)
        self.committed = True
        if not self._pointers:
            return
        self._pointers.extend(info.rows)
        if info.sealed:
            _verify(self._index_path, self._map_index(), info.index_checksum)
        else:
            self.index.add(self._records["id"])

    def cut_uncommitted(self) -> None:
        if self._rows_path.stat().st_size > self._records.nbytes:
            os.truncate(self._rows_path, self._records.nbytes)

    def close(self) -> None:
        if self._pointers:
            with suppress(OSError):  # Closing retries a write that a full disk has refused.
                self._pointers.file.close()


class _EntryPointers:
    """Each row's latest outcome entry, in a temporary file that is rebuilt at start-up."""

    def __init__(self, directory: Path, capacity: int) -> None:
        self.file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        self.file.truncate(capacity * 4)
        self.values = np.frombuffer(mmap.mmap(self.file.fileno(), capacity * 4), np.uint32)
        self._bytes = 0

    def scan(self, start: int, end: int) -> Array:
        return np.frombuffer(os.pread(self.file.fileno(), (end - start) * 4, start * 4), np.uint32)

    def extend(self, rows: int) -> None:
        # Claim the blocks by writing: on a full disk, a store through the map kills the process.
        self.file.seek(self._bytes)
        self._bytes += self.file.write(bytes(rows * 4))
        self.file.flush()


def _map(path: Path) -> Array:
    # Unlike the standard library's, this map keeps no file descriptor open.
    with pa.memory_map(str(path)) as file:
        return np.frombuffer(file.read_buffer(), np.uint8)


def _verify(path: Path, checksum: int, expected: int) -> None:
    if checksum != expected:
        raise StateError(
            f"{path} is damaged: it is not what was written. Restore the state folder from a "
            "backup, or start afresh with --reset"
        )
