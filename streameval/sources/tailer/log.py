"""One followed log: how far it has been read, and the file that holds it now.

Bytes are accepted only if the log's fingerprint still holds after they were read, so a truncation
between two looks never mixes two logs.
"""

import math
import os
import uuid
from dataclasses import dataclass, field, replace

from zlib_ng.zlib_ng import crc32

from streameval.batch import CHUNK_BYTES, Chunk, Origin
from streameval.sources import fingerprint
from streameval.sources.base import Piece, Replay
from streameval.sources.content import (
    PARQUET_MAGIC,
    Damage,
    Plain,
    is_parquet,
    open_content,
    uncompressed_name,
)
from streameval.sources.lines import Cursor, Cut, cut_lines, pieces_of, take_rest
from streameval.sources.paths import ListedFile, family
from streameval.sources.tailer import last_line
from streameval.sources.tailer.audit import Audit
from streameval.status import Rejection

Signature = tuple[int, int]


def signature(status: os.stat_result) -> Signature:
    return status.st_size, status.st_mtime_ns


class Moved(Exception):
    """The file no longer holds the log."""


@dataclass
class LogPosition:
    """All that is stored about a log."""

    source: str
    path: str = ""
    real_path: str = ""
    inode: tuple[int, int] = (0, 0)
    stream: str = field(default_factory=lambda: uuid.uuid4().hex)
    cursor: Cursor = field(default_factory=Cursor)
    opening: list[int] = field(default_factory=list)
    tail: int = 0
    checksum: int | None = None  # of all that was read; None until a format 1 log is replayed
    read_to_end: Signature | None = None  # of the file, when there was nothing more to read
    first_modified_ns: int | None = None  # of the file, when it was first seen
    read_by: str | None = None  # the source whose format has seen the header
    damage: str | None = None
    skipped: bool = False  # rotated away before we first looked
    lost_at: float | None = None  # set while no file is known to hold the log
    seen_gone: bool = False  # its file was seen missing or emptied
    told_gone: bool = False  # the journal takes it to have no file
    edited: bool = False  # its file was found to differ from what was read
    replaced: bool = False  # a later log has taken over its lineage
    lineage: str = ""  # see `Origin`; empty in format 1, which had no journal
    copy: bool = False
    after_gap: bool = False
    reordered: bool = False
    unfinished: bool = False  # lost before it was seen to end
    first_path: str = ""
    undated_bytes: int = 0  # written at an unknown time, before its source was first followed
    replayed: Cursor | None = None  # how far the rows that format 1 counted are in the journal


class Log:
    def __init__(self, position: LogPosition) -> None:
        self.position = position
        self.content: Plain | None = None
        self.status: os.stat_result | None = None  # None until its file has been found
        self.compressed = False
        self.backlog_bytes = 0  # of the file on disk, written before we were following
        self.changed_at = -math.inf
        self._tail: bytes | None = None
        self.written_after: float | None = None  # when the rest of the backlog was, at the earliest
        self._retry_at = 0.0
        self._audit = Audit()
        self._ends_lines = False

    @property
    def origin(self) -> Origin:
        position = self.position
        origin = Origin(position.stream, position.lineage, position.copy, position.after_gap)
        return origin._replace(reordered=position.reordered)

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
        return signature(self.status) != self.position.read_to_end or bool(self.position.replayed)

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

    def attach(self, found: ListedFile) -> None:
        """Read from this file from now on."""
        position = self.position
        if found.inode != position.inode:
            self.close()
        position.source, position.inode = found.source, found.inode
        position.path, position.real_path = found.path, found.real_path
        position.lost_at, position.seen_gone, position.unfinished = None, False, False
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
        tail = fingerprint.read_tail(content, offset)
        whole = len(tail) == min(offset, fingerprint.TAIL_BYTES)
        return tail if whole and crc32(tail) == self.position.tail else None

    def check(self, content: Plain) -> bytes:
        """The tail, or `Moved` unless a file holds this log. Learns any new opening lines."""
        known = self.position.opening
        opening = fingerprint.read_opening(content)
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
            return self._read_parquet(content, status, backlog, now)
        if backlog and not self.compressed:
            undated = position.undated_bytes - position.cursor.offset
            size = min(size, undated if undated > 0 else self.backlog_left())
        header = self._header(content)
        if self.compressed and self._tail is None:
            self._tail = self.check(content)  # It cannot cheaply be read backwards afterwards.
        size = content.size_to_line_end(position.cursor.offset, min(size, CHUNK_BYTES))
        cut = cut_lines(content, position.cursor, size)
        if cut.rest and not content.damage:
            cut = self._take_or_wait(cut, content, status, now)
        if not self.compressed:
            self._tail = self.check(content)
        pieces = pieces_of(cut, position.cursor, position.stream, position.path, backlog)
        pieces = [self._marked(each) if isinstance(each, Chunk) else each for each in pieces]
        if cut.passed:
            self._advance(cut, status, backlog)
            position.read_by = position.source
            return header + pieces
        if content.damage:
            return self._damaged(content.damage, status, now)
        if self._is_unedited(content, status, now) and not cut.rest:
            position.read_to_end, position.damage = signature(status), None
        return []

    def _marked(self, chunk: Chunk) -> Chunk:
        dated = chunk.backlog and self.position.cursor.offset >= self.position.undated_bytes
        return replace(chunk, origin=self.origin, written_at=self.written_after if dated else None)

    def _header(self, content: Plain) -> list[Piece]:
        """The first lines again, if the log has passed to another source, with its own format."""
        position = self.position
        if position.read_by in (None, position.source):
            return []
        lines = fingerprint.first_lines(content)[: position.cursor.line - 1]
        return [Replay(Chunk(b"\n".join([*lines, b""]), position.stream, position.path))]

    def _advance(self, cut: Cut, status: os.stat_result, backlog: bool) -> None:
        position, size = self.position, fingerprint.TAIL_BYTES
        if not position.cursor.offset:
            self._audit.passed = signature(status)
        self._tail = ((self._tail or b"") + cut.passed[-size:])[-size:]
        position.cursor, position.tail = cut.cursor, crc32(self._tail)
        self._ends_lines = not backlog and cut.cursor.within is None
        if position.checksum is not None:
            position.checksum = crc32(cut.passed, position.checksum)

    def _is_unedited(self, content: Plain, status: os.stat_result, now: float) -> bool:
        """False while that is not known yet, and `Moved` if it is edited."""
        position, audit = self.position, self._audit
        if position.checksum is None or audit.passed == signature(status):
            return True
        if not audit.step(
            content, signature(status), position.cursor.offset, position.checksum, now
        ):
            position.edited = True
            raise Moved
        if audit.passed != signature(status):
            self._retry_at = audit.next_at
        return audit.passed == signature(status)

    def _still_seconds(self, status: os.stat_result, now: float) -> float:
        if status.st_mtime > now and self.changed_at == -math.inf:
            self.changed_at = now  # The file's clock runs ahead of ours.
        return now - (self.changed_at if self.changed_at > -math.inf else status.st_mtime)

    def _take_or_wait(self, cut: Cut, content: Plain, status: os.stat_result, now: float) -> Cut:
        if self.compressed:
            return take_rest(cut)
        first = next(iter(fingerprint.first_lines(content)), b"")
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

    def _read_parquet(
        self, content: Plain, status: os.stat_result, backlog: bool, now: float
    ) -> list[Piece]:
        position, size = self.position, status.st_size
        if position.cursor.offset:
            self.check(content)
            if self._is_unedited(content, status, now):
                position.read_to_end = signature(status)
            return []
        position.read_to_end = signature(status)
        tail = fingerprint.read_tail(content, size)
        if not tail[1:].endswith(PARQUET_MAGIC):
            position.damage = "it has no Parquet footer yet"
            return []
        file = position.path
        chunk = self._marked(Chunk(b"", position.stream, file, 1, backlog, last=True, path=file))
        position.cursor, position.tail = replace(position.cursor, offset=size), crc32(tail)
        position.opening = fingerprint.read_opening(content)
        position.checksum, position.damage = fingerprint.checksum(content, 0, size), None
        return [chunk]
