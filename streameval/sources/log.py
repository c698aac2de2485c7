"""One followed log: how far it has been read, and the file that holds it now.

Bytes are accepted only if the log's marks still hold after they were read, so a truncation
between two looks never mixes two logs.
"""

import math
import os
import time
import uuid
from dataclasses import dataclass, field, replace
from zlib import crc32

from streameval.batch import CHUNK_BYTES, Chunk
from streameval.sources import last_line, marks
from streameval.sources.base import Piece, Replay
from streameval.sources.content import Damage, Plain, open_content, uncompressed_name
from streameval.sources.files import PARQUET_MAGIC, is_parquet, pieces_of
from streameval.sources.lines import Cursor, Cut, cut_lines, take_rest
from streameval.sources.paths import Found, family
from streameval.status import Rejection

MAX_AUDITED_BYTES = 256 * 1024 * 1024
_AUDIT_SHARE = 0.02  # of the time

Signature = tuple[int, int]


def signature(status: os.stat_result) -> Signature:
    return status.st_size, status.st_mtime_ns


class Moved(Exception):
    """The file no longer holds the log."""


@dataclass
class Position:
    """All that is stored about a log."""

    source: str
    path: str = ""
    real_path: str = ""
    inode: tuple[int, int] = (0, 0)
    stream: str = field(default_factory=lambda: uuid.uuid4().hex)
    cursor: Cursor = field(default_factory=Cursor)
    opening: list[int] = field(default_factory=list)
    tail: int = 0
    checksum: int | None = None  # of all that was read, where edits in place are looked for
    read_to_end: Signature | None = None  # of the file, when there was nothing more to read
    read_by: str | None = None  # the source whose format has seen the header
    damage: str | None = None
    skipped: bool = False  # rotated away before we first looked
    lost_at: float | None = None  # set while no file is known to hold the log
    seen_gone: bool = False  # its file was seen missing or emptied
    replaced: bool = False  # a label file that has since been rewritten


class Log:
    def __init__(self, position: Position) -> None:
        self.position = position
        self.content: Plain | None = None
        self.status: os.stat_result | None = None  # None until its file has been found
        self.compressed = False
        self.backlog_bytes = 0  # of the file on disk, written before we were following
        self.changed_at = -math.inf
        self._tail: bytes | None = None
        self._retry_at = self._audit_at = 0.0
        self._ends_lines = False

    @property
    def lost(self) -> bool:
        return self.position.lost_at is not None

    @property
    def deleted(self) -> bool:
        return self.status is not None and self.status.st_nlink == 0

    @property
    def unread(self) -> bool:
        if self.status is None or self.position.skipped:
            return False
        return signature(self.status) != self.position.read_to_end

    def ready(self, now: float) -> bool:
        return now >= self._retry_at and self.unread

    def rest(self, now: float) -> None:
        self._retry_at = now + last_line.PAUSE_SECONDS

    def bytes_behind(self) -> int:
        if self.status is None or not self.unread:
            return 0
        return max(0, self.status.st_size - self._stored_offset())

    def backlog_left(self) -> int:
        return max(0, self.backlog_bytes - self._stored_offset())

    def _stored_offset(self) -> int:
        if not self.compressed:
            return self.position.cursor.offset
        # A decompressor reads ahead, so it has the last byte before we have the last line.
        return max(0, self.content.stored_offset(0) - 1) if self.content else 0

    def attach(self, found: Found) -> None:
        """Read from this file from now on."""
        position = self.position
        if found.inode != position.inode:
            self.close()
        position.source, position.inode = found.source, found.inode
        position.path, position.real_path = found.path, found.real_path
        position.lost_at, position.seen_gone = None, False
        position.skipped = position.skipped and not found.named
        self.compressed = uncompressed_name(found.path) != found.path
        self.status, self._retry_at = found.stat, 0.0

    def detach(self, now: float, seen_gone: bool) -> None:
        self.close()
        self.status, self.backlog_bytes = None, 0
        self.position.lost_at, self.position.seen_gone = now, seen_gone

    def notice(self, status: os.stat_result, now: float) -> None:
        """Take in a new look at the file."""
        if self.status and signature(status) != signature(self.status):
            self.changed_at, self._retry_at = now, 0.0
            if self.compressed and status.st_nlink:
                self.close()  # A decompressor that has met the end does not go on.
        self.status = status

    def open(self) -> Plain:
        if self.content is None:
            try:
                content = open_content(self.position.path)
            except FileNotFoundError:
                raise Moved from None
            status = content.stat()
            if (status.st_dev, status.st_ino) != self.position.inode:
                content.close()
                raise Moved
            self.content = content
        return self.content

    def close(self) -> None:
        if self.content:
            self.content.close()
        self.content, self._tail = None, None

    def tail_in(self, content: Plain) -> bytes | None:
        """The bytes that were read last, if a file has them just before the cursor."""
        offset = self.position.cursor.offset
        tail = marks.read_tail(content, offset)
        whole = len(tail) == min(offset, marks.TAIL_BYTES)
        return tail if whole and crc32(tail) == self.position.tail else None

    def is_edited_in(self, content: Plain) -> bool:
        """Whether a label file differs anywhere from what was read."""
        size, checksum = self.position.cursor.offset, self.position.checksum
        if checksum is None or size > MAX_AUDITED_BYTES:
            return False
        return marks.checksum(content, size) != checksum

    def check(self, content: Plain) -> bytes:
        """The tail, or `Moved` unless a file holds this log. Learns any new opening lines."""
        known = self.position.opening
        opening = marks.read_opening(content)
        if opening[: len(known)] != known or (tail := self.tail_in(content)) is None:
            raise Moved
        self.position.opening = opening
        return tail

    def read(self, size: int, now: float) -> list[Piece]:
        """Lines of up to about ``size`` bytes, or `Moved`."""
        self.notice(status := self.open().stat(), now)
        content, position = self.open(), self.position
        backlog = self.backlog_left() > 0
        if is_parquet(content):
            return self._read_parquet(content, status, backlog)
        if backlog and not self.compressed:
            size = min(size, self.backlog_left())
        replay = self._replay(content)
        if self.compressed and self._tail is None:
            self._tail = self.check(content)  # It cannot cheaply be read backwards afterwards.
        size = content.size_to_line_end(position.cursor.offset, min(size, CHUNK_BYTES))
        cut = cut_lines(content, position.cursor, size)
        if cut.rest and not content.damage:
            cut = self._take_or_wait(cut, content, status, now)
        if not self.compressed:
            self._tail = self.check(content)
        pieces = pieces_of(cut, position.cursor, position.stream, position.path, backlog)
        if cut.passed:
            self._advance(cut, status, backlog)
            position.read_by = position.source
            return replay + pieces
        if content.damage:
            return self._damaged(content.damage, status, now)
        if not cut.rest and self._audit(content, now):
            position.read_to_end, position.damage = signature(status), None
        return []

    def _replay(self, content: Plain) -> list[Piece]:
        position = self.position
        if position.read_by in (None, position.source):
            return []
        lines = marks.first_lines(content)[: position.cursor.line - 1]
        return [Replay(Chunk(b"\n".join([*lines, b""]), position.stream, position.path))]

    def _advance(self, cut: Cut, status: os.stat_result, backlog: bool) -> None:
        position, size = self.position, marks.TAIL_BYTES
        self._tail = ((self._tail or b"") + cut.passed[-size:])[-size:]
        position.cursor, position.tail = cut.cursor, crc32(self._tail)
        self._ends_lines = not backlog and cut.cursor.within is None
        if position.checksum is not None:
            position.checksum = crc32(cut.passed, position.checksum)
        elif not self.compressed and cut.cursor.offset >= status.st_size:
            position.read_to_end = signature(status)

    def _audit(self, content: Plain, now: float) -> bool:
        """Look for edits before the tail. False if it is too soon after the last look."""
        if self.compressed:
            return True
        if now < self._audit_at:
            self._retry_at = self._audit_at
            return False
        started = time.thread_time()
        if self.is_edited_in(content):
            raise Moved
        if (seconds := time.thread_time() - started) > 0.001:
            self._audit_at = now + seconds / _AUDIT_SHARE
        return True

    def _still_seconds(self, status: os.stat_result, now: float) -> float:
        if status.st_mtime > now and self.changed_at == -math.inf:
            self.changed_at = now  # The file's clock runs ahead of ours.
        return now - (self.changed_at if self.changed_at > -math.inf else status.st_mtime)

    def _take_or_wait(self, cut: Cut, content: Plain, status: os.stat_result, now: float) -> Cut:
        if self.compressed:
            return take_rest(cut)
        first = next(iter(marks.first_lines(content)), b"")
        pause = last_line.pause_before_taking(cut.rest, first, status.st_size, self._ends_lines)
        if self.deleted or family(self.position.path) != self.position.path:
            pause = min(pause, last_line.LONG_PAUSE_SECONDS)
        if (wait := pause - self._still_seconds(status, now)) <= 0:
            return take_rest(cut)
        self._retry_at = now + min(wait, last_line.PAUSE_SECONDS)
        return cut

    def _damaged(self, damage: Damage, status: os.stat_result, now: float) -> list[Piece]:
        wait = last_line.LONG_PAUSE_SECONDS - self._still_seconds(status, now)
        if damage.reason == "damaged_file" and wait > 0:
            self._retry_at = now + wait  # It may still be being written.
            return []
        position = self.position
        counted, position.damage = position.damage, damage.detail
        position.read_to_end = signature(status)
        if counted:
            return []
        return [Rejection(damage.reason, 1, damage.detail, position.path, position.cursor.line)]

    def _read_parquet(self, content: Plain, status: os.stat_result, backlog: bool) -> list[Piece]:
        position, size = self.position, status.st_size
        if position.cursor.offset:
            self.check(content)
            position.read_to_end = signature(status)
            return []
        position.read_to_end = signature(status)
        tail = marks.read_tail(content, size)
        if not tail[1:].endswith(PARQUET_MAGIC):
            position.damage = "it has no Parquet footer yet"
            return []
        position.cursor, position.tail = replace(position.cursor, offset=size), crc32(tail)
        position.opening = marks.read_opening(content)
        position.checksum = position.damage = None
        file = position.path
        return [Chunk(b"", position.stream, file, backlog=backlog, last=True, path=file)]
