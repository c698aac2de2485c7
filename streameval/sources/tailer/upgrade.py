"""Positions stored in format 1, which had no journal of the rows that were counted."""

from dataclasses import replace

from zlib_ng.zlib_ng import crc32

from streameval.batch import CHUNK_BYTES, Chunk
from streameval.sources import fingerprint
from streameval.sources.base import Piece, Replay
from streameval.sources.content import Plain, is_parquet, uncompressed_name
from streameval.sources.lines import Cursor, cut_lines
from streameval.sources.paths import family
from streameval.sources.tailer.log import Log, LogPosition, Moved
from streameval.utils.limits import MAX_RECORD_BYTES


def upgraded(position: LogPosition) -> LogPosition:
    """What was counted of each unrotated file is replayed into the journal."""
    if not position.lineage:
        position.lineage, position.first_path = position.stream, family(position.real_path)
        if position.cursor.offset and uncompressed_name(position.real_path) == position.first_path:
            position.replayed = Cursor()
    return position


def replay(log: Log, cursor: Cursor) -> list[Piece]:
    """Put the next counted rows in the journal, or raise `Moved`."""
    position, content = log.position, log.open()
    end, origin = position.cursor.offset, log.origin._replace(event="replayed")
    chunk = Chunk(b"", f"{position.stream} replayed", position.path, cursor.line, origin=origin)
    if not cursor.offset:
        log.check(content)
        checksum = fingerprint.checksum(content, 0, end)
        if position.checksum not in (None, checksum):
            position.edited = True
            raise Moved
        position.checksum = checksum
    if is_parquet(content):
        position.replayed = None
        return [Replay(replace(chunk, last=True, path=position.path))]
    data = content.read_at(cursor.offset, min(MAX_RECORD_BYTES, end - cursor.offset))
    last = cursor.offset + len(data) == end or not data
    data = data if last else data[: data.rfind(b"\n") + 1] or data
    after = Cursor(cursor.offset + len(data), cursor.line + data.count(b"\n"))
    position.replayed = None if last else after
    return [Replay(replace(chunk, data=data, last=last))]


def move_into_rewrite(position: LogPosition, content: Plain, opening: list[int]) -> bool:
    """Go on after the counted lines in a file that was rewritten before they were replayed."""
    if type(content) is not Plain or is_parquet(content):
        return False
    if fingerprint.is_repetitive(position.opening):
        return False
    alike = len(set(opening).intersection(position.opening)) >= fingerprint.TELLING_LINES
    if (cursor := _end_of_counted(position, content, alike)) is None:
        return False
    position.tail = crc32(fingerprint.read_tail(content, cursor.offset))
    position.cursor, position.opening, position.replayed = cursor, opening, Cursor()
    position.checksum, position.read_to_end, position.edited = None, None, False
    return True


def _end_of_counted(position: LogPosition, content: Plain, alike: bool) -> Cursor | None:
    """After the bytes that were read last or, in a file that begins alike, after as many lines."""
    cursor, before, by_number = Cursor(), b"", None
    while (cut := cut_lines(content, cursor, CHUNK_BYTES)).passed:
        data, end, line = before + cut.passed, len(before), cursor.line
        start = cursor.offset - len(before)
        while end := data.find(b"\n", end) + 1:
            line += 1
            if crc32(data[max(0, end - fingerprint.TAIL_BYTES) : end]) == position.tail:
                return Cursor(start + end, line)
            if line == position.cursor.line:
                by_number = Cursor(start + end, line)
        cursor, before = cut.cursor, data[-fingerprint.TAIL_BYTES :]
    return (by_number or cursor) if alike else None
