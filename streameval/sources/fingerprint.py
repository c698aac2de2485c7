"""Recognise a log by what is in it, since names are rotated and inodes are reused.

Two things mark a log: its opening, which is a checksum of each of its first lines, and a checksum
of the bytes just before the cursor. Neither stores any of the log's text.
"""

from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import count

from zlib_ng.zlib_ng import crc32

from streameval.sources.content import Content, Plain, open_content

OPENING_LINES = 32
TAIL_BYTES = 1024
_OPENING_BYTES = (8 * 1024, 256 * 1024)  # the usual need, and the most
TELLING_LINES = 16
_BLOCK_BYTES = 256 * 1024


def first_lines(content: Content) -> list[bytes]:
    """The first whole lines, without their newlines."""
    for size in _OPENING_BYTES:
        block = content.read_at(0, size)
        lines = block.split(b"\n", OPENING_LINES)[:-1]
        if len(lines) == OPENING_LINES or len(block) < size:
            break
    return lines


def read_opening(content: Content) -> list[int]:
    return [crc32(line) for line in first_lines(content)]


def shared_lines(opening: Sequence[int], other: Sequence[int]) -> int | None:
    """How many lines two openings have in common, or None if they differ in any."""
    shared = min(len(opening), len(other))
    return shared if opening[:shared] == other[:shared] else None


def is_repetitive(opening: Sequence[int]) -> bool:
    """Whether the lines only repeat a pattern, so that another log could well begin the same.

    >>> is_repetitive([9, 1, 2, 1, 2, 1]), is_repetitive([9, 1, 2, 2, 1, 3])
    (True, False)
    """
    rows = opening[1:]  # The first line may be a header.
    periods = range(1, len(rows) // 2 + 1) if rows and rows.count(rows[0]) > 1 else ()
    return any(rows[period:] == rows[:-period] for period in periods)


def read_tail(content: Content, offset: int) -> bytes:
    """The bytes before an offset; fewer if the content ends earlier."""
    size = min(offset, TAIL_BYTES)
    return content.read_at(offset - size, size) if size else b""


def is_telling(opening: Sequence[int]) -> bool:
    """Whether only a copy would begin with the same lines."""
    return len(set(opening)) >= TELLING_LINES and not is_repetitive(opening)


def one_begins_the_other(content: Content, other: Content) -> bool:
    for offset in count(0, _BLOCK_BYTES):
        blocks = (each.read_at(offset, _BLOCK_BYTES) for each in (content, other))
        shorter, longer = sorted(blocks, key=len)
        if len(shorter) < _BLOCK_BYTES or shorter != longer:
            break
    return longer.startswith(shorter)


def is_copy(content: Plain, path: str) -> bool:
    """Whether two uncompressed files agree for as far as both go."""
    with suppress(OSError), closing(open_content(path)) as other:
        return type(content) is type(other) is Plain and one_begins_the_other(content, other)
    return False


def length(content: Content) -> int:
    size = 0
    while block := content.read_at(size, _BLOCK_BYTES):
        size += len(block)
    return size


def checksum(content: Content, start: int, end: int, total: int = 0) -> int:
    """The CRC-32 up to ``end``, given the ``total`` up to ``start``."""
    for offset in range(start, end, _BLOCK_BYTES):
        total = crc32(content.read_at(offset, min(_BLOCK_BYTES, end - offset)), total)
    return total
