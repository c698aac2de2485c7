"""Standard input, or a named pipe. What was read from one cannot be read again after a crash."""

import fcntl
import os
import select
import sys
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from streameval.batch import Chunk
from streameval.errors import InputError
from streameval.sources.base import POSITION, QUICK_POLL_SECONDS, READ_BYTES, Piece, Source
from streameval.sources.lines import Cursor, cut_lines, pieces_of, take_rest
from streameval.status import Loss
from streameval.utils.codec import Changes

_PIPE_BYTES = 1024 * 1024
_GATHER_SECONDS = 0.1
_PAUSE_SECONDS = 0.01
_NOT_LINES = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"PAR1\x15": "Parquet"}


class _Pipe:
    """A pipe's bytes by position. Positions never go back, so earlier bytes are dropped."""

    def __init__(self, path: str) -> None:
        # Without O_NONBLOCK, opening a named pipe waits for a writer.
        self.descriptor = os.dup(0) if path == "-" else os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        if sys.platform == "linux":
            with suppress(OSError):  # A larger pipe lets the writer go on while we parse.
                fcntl.fcntl(self.descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        self._start, self._held = 0, b""
        self.ended = False

    def ready(self, seconds: float = 0.0) -> bool:
        poll = select.poll()
        poll.register(self.descriptor, select.POLLIN)
        return bool(poll.poll(seconds * 1000))

    def read_at(self, offset: int, size: int) -> bytes:
        parts = [self._held[offset - self._start :]]
        missing = size - len(parts[0])
        deadline = time.monotonic() + _GATHER_SECONDS
        while missing > 0 and self.ready(_PAUSE_SECONDS if len(parts) > 1 else 0.0):
            parts.append(os.read(self.descriptor, missing))
            missing -= len(parts[-1])
            self.ended = not parts[-1]
            if self.ended or time.monotonic() > deadline:
                break
        self._start, self._held = offset, b"".join(parts)
        return self._held[:size]


class PipeSource(Source):
    poll_seconds = QUICK_POLL_SECONDS

    def __init__(self, path: str, follow: bool) -> None:
        self._file = "standard input" if path == "-" else path
        try:
            self._pipe = _Pipe(path)
        except OSError as error:
            raise InputError(f"cannot read {self._file}: {error.strerror}") from None
        self._follow = follow
        self._stream = uuid.uuid4().hex
        self._cursor = Cursor()
        self._abandoned: list[Piece] = []

    @property
    def behind(self) -> bool:
        return not self._pipe.ended and self._pipe.ready()

    def read(self) -> list[Piece]:
        if not self._follow:
            self._pipe.ready(_GATHER_SECONDS)
        cut = cut_lines(self._pipe, self._cursor, READ_BYTES)
        if not self._cursor.offset:
            self._refuse_binary(cut.passed or cut.rest)
        if cut.rest and self._pipe.ended:
            cut = take_rest(cut)
        pieces = pieces_of(cut, self._cursor, self._stream, self._file, not self._follow)
        pieces, self._abandoned, self._cursor = self._abandoned + pieces, [], cut.cursor
        if self._pipe.ended and not cut.passed and not self.finished:
            pieces.append(self._end_of(self._stream))
            self._cursor = replace(self._cursor, within=None)  # A named pipe may get a new writer.
        self.finished = self._pipe.ended and not cut.passed
        return pieces

    def changes(self) -> Changes:
        return {POSITION: self._stream.encode()}

    def start(self, entries: Mapping[str, bytes]) -> None:
        if POSITION in entries:
            self._abandoned = [self._end_of(entries[POSITION].decode())]

    def lost_in_crash(self) -> list[Loss]:
        return [Loss("pipe_crash", detail="the last run crashed, and a pipe cannot be read again")]

    def close(self) -> None:
        os.close(self._pipe.descriptor)

    def _end_of(self, stream: str) -> Chunk:
        return Chunk(b"", stream, self._file, self._cursor.line, not self._follow, last=True)

    def _refuse_binary(self, start: bytes) -> None:
        for magic, kind in _NOT_LINES.items():
            if start.startswith(magic):
                raise InputError(f"{self._file} holds {kind} data; give it as a file instead")
