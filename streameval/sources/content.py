"""The bytes of an open file by position, with any compression undone.

A compressed file holds one block in memory, and is decompressed again from its start if an
earlier position is asked for. One that expands like a bomb is refused.
"""

import lzma
import mmap
import os
from typing import IO, NamedTuple, Protocol

import pyarrow as pa

_CODECS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}
_DAMAGE = (OSError, EOFError, lzma.LZMAError)
PARQUET_MAGIC = b"PAR1"
# Its writer may pause after the magic. Next comes a Thrift field, which no CSV header has.
_PARQUET_STARTS = (PARQUET_MAGIC, PARQUET_MAGIC + b"\x15")

# Real logs shrink 5 to 100 times. A bomb is a stretch this long that shrank far more.
BOMB_BYTES = 256 * 1024 * 1024
BOMB_RATIO = 500
_INPUT_BYTES = 128 * 1024
_STEP_BYTES = 4 * 1024 * 1024
_SALVAGE_BYTES = 64
_PEEK_BYTES = 32 * 1024
_COPIED_BYTES = 512 * 1024


class Damage(NamedTuple):
    """Why the rest of a file cannot be read."""

    reason: str
    detail: str


class Content(Protocol):
    def read_at(self, offset: int, size: int) -> bytes:
        """``size`` bytes, or fewer if there are no more yet."""


def uncompressed_name(path: str) -> str:
    """
    >>> uncompressed_name("day.csv.gz"), uncompressed_name("day.csv")
    ('day.csv', 'day.csv')
    """
    stem, ending = os.path.splitext(path)
    return stem if ending.lower() in _CODECS else path


def open_content(path: str) -> "Plain":
    return content_of(open(path, "rb", buffering=0), path)


def content_of(file: IO[bytes], name: str) -> "Plain":
    codec = _CODECS.get(os.path.splitext(name)[1].lower())
    return Compressed(file, codec) if codec else Plain(file)


class Plain:
    """An open file. It stays readable when it is renamed or deleted."""

    # Why the bytes ended before the file did, once a read has come that far.
    damage: Damage | None = None

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file  # unbuffered, as its descriptor is read too

    def stat(self) -> os.stat_result:
        return os.fstat(self._file.fileno())

    def read_at(self, offset: int, size: int) -> bytes:
        return os.pread(self._file.fileno(), size, offset)

    def mapped(self) -> memoryview:
        """The file's bytes, which outlive its closing."""
        if self.stat().st_size <= _COPIED_BYTES:  # Each map holds a file descriptor.
            return memoryview(self.read_at(0, _COPIED_BYTES))
        return memoryview(mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ))

    def size_to_line_end(self, offset: int, size: int) -> int:
        """``size``, or a little less so that a read ends a line, which saves copying it."""
        start = max(0, size - _PEEK_BYTES)
        end = self.read_at(offset + start, size - start).rfind(b"\n") + 1 if start else 0
        return start + end if end else size

    def stored_offset(self, offset: int) -> int:
        """About how much of the file on disk lies before a position that was just read."""
        return offset

    def close(self) -> None:
        self._file.close()


class Compressed(Plain):
    def __init__(self, file: IO[bytes], codec: str) -> None:
        super().__init__(file)
        self._codec = codec
        self._stream: pa.NativeFile | None = None
        self._start, self._held = 0, b""
        self._vetted = False

    def read_at(self, offset: int, size: int) -> bytes:
        if self._stream is None or offset < self._start:
            self._rewind()
        while self._start + len(self._held) < offset:
            self._start += len(self._held)
            self._held = self._expand(self._start, min(_STEP_BYTES, offset - self._start))
            if not self._held:
                return b""
        self._held, self._start = self._held[offset - self._start :], offset
        if (missing := size - len(self._held)) > 0:
            self._held += self._expand(offset + len(self._held), missing)
        return self._held[:size]

    def size_to_line_end(self, offset: int, size: int) -> int:
        return size

    def stored_offset(self, offset: int) -> int:
        return self._file.tell()

    def _open_stream(self) -> pa.NativeFile:
        self._file.seek(0)
        raw = open(self._file.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
        if self._codec == "xz":
            return pa.input_stream(lzma.open(raw))
        return pa.input_stream(raw, compression=self._codec, buffer_size=_INPUT_BYTES)

    def _rewind(self) -> None:
        self.damage = None
        self._start, self._held = 0, b""
        self._vetted = self._vetted or not self._starts_like_a_bomb()
        self._stream = self._open_stream()
        self._stretch = (0, 0)
        if not self._vetted:
            self.damage = _bomb()

    def _starts_like_a_bomb(self) -> bool:
        """Look ahead, so that a bomb is refused before any of it is parsed."""
        stream, expanded = self._open_stream(), 0
        try:
            while expanded >= (self._file.tell() - _INPUT_BYTES) * BOMB_RATIO:
                if not (size := stream.read_buffer(_STEP_BYTES // 4).size):
                    return False
                expanded += size
                if expanded > BOMB_BYTES and expanded > self._file.tell() * BOMB_RATIO:
                    return True
        except _DAMAGE:
            pass  # The real read meets the same damage, and keeps what comes before it.
        return False

    def _expand(self, position: int, size: int) -> bytes:
        if self.damage or self._stream is None:
            return b""
        expanded_from, stored_from = self._stretch
        if position - expanded_from > BOMB_BYTES:
            if position - expanded_from > (self._file.tell() - stored_from) * BOMB_RATIO:
                self.damage = _bomb()
                return b""
            self._stretch = (position, self._file.tell())
        try:
            return bytes(self._stream.read(size))
        except _DAMAGE as error:
            detail = f"it is cut short or is not {self._codec} data ({error})"
            self.damage = Damage("damaged_file", detail)
            return self._salvage(position, size)

    def _salvage(self, position: int, size: int) -> bytes:
        """The bytes before the damage: a read that fails returns none of them."""
        stream, saved = self._open_stream(), bytearray()
        try:
            while position and (skipped := stream.read_buffer(min(position, _STEP_BYTES)).size):
                position -= skipped
            while len(saved) < size and (piece := stream.read(_SALVAGE_BYTES)):
                saved += piece
        except _DAMAGE:
            pass
        return bytes(saved)


def is_parquet(content: Plain) -> bool:
    # The ending cannot tell: pandas suggests .parquet.gzip, and some exports have none.
    return type(content) is Plain and content.read_at(0, 5) in _PARQUET_STARTS


def _bomb() -> Damage:
    return Damage(
        "compression_bomb",
        f"it expands over {BOMB_RATIO} times for more than {BOMB_BYTES >> 20} MiB; "
        "if it is a real log, decompress it first",
    )
