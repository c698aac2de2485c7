"""A temporary file of columns, which come back exactly as they went in."""

from __future__ import annotations

import io
import tempfile
from typing import IO, NamedTuple

import numpy as np

from streameval.batch import Array
from streameval.errors import StateError

IN_MEMORY_BYTES = 2**21


class SpilledColumn(NamedTuple):
    offset: int
    size: int
    dtype: np.dtype[np.generic]
    first_bits: int | None  # of a float64 column that is stored as steps from row to row


class SpillFile:
    def __init__(self) -> None:
        self._file: IO[bytes] = io.BytesIO()
        self._size = 0
        self._latest: dict[str, tuple[Array, SpilledColumn]] = {}

    def write(self, name: str, column: Array) -> SpilledColumn:
        """Predictions that come with their labels are spooled twice, but written only once."""
        if name not in self._latest or self._latest[name][0] is not column:
            self._latest[name] = column, self._append(column)
        return self._latest[name][1]

    def _append(self, column: Array) -> SpilledColumn:
        stored = SpilledColumn(self._size, len(column), column.dtype, None)
        if column.dtype == np.float64:
            # Times that rise by under a quarter of an hour at once need half the bytes.
            bits = column.view(np.uint64)
            if (steps := bits[1:] - bits[:-1]).max(initial=0) < 2**32:
                column, stored = steps.astype(np.uint32), stored._replace(first_bits=int(bits[0]))
        try:
            if not self._latest:
                self._file = tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES)  # noqa: SIM115
            self._file.seek(self._size)
            self._size += self._file.write(np.ascontiguousarray(column).data)
            self._file.flush()
        except OSError as error:
            raise StateError(
                f"cannot write the temporary file that puts rows in time order for drift: {error}; "
                "set TMPDIR to a folder with room, or give --drift-detector none"
            ) from error
        return stored

    def read(self, stored: SpilledColumn) -> Array:
        self._file.seek(stored.offset)
        if stored.first_bits is None:
            return np.frombuffer(self._file.read(stored.size * stored.dtype.itemsize), stored.dtype)
        bits = np.full(stored.size, stored.first_bits, np.uint64)
        bits[1:] = np.frombuffer(self._file.read(4 * (stored.size - 1)), np.uint32)
        return bits.cumsum().view(np.float64)

    def clear(self) -> None:
        self._file.close()
        self._size, self._latest = 0, {}
