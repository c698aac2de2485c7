"""Recognise a log by what is in it, since names are rotated and inodes are reused.

Two things mark a log: its opening, which is a checksum of each of its first lines, and a checksum
of the bytes just before the cursor. Neither stores any of the log's text.
"""

from collections.abc import Sequence
from zlib import crc32

from streameval.sources.content import Content

OPENING_LINES = 32
TAIL_BYTES = 1024
_OPENING_BYTES = (8 * 1024, 256 * 1024)  # the usual need, and the most
_BLOCK_BYTES = 4 * 1024 * 1024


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
    periods = range(1, len(rows) // 2 + 1)
    return any(rows[period:] == rows[:-period] for period in periods)


def read_tail(content: Content, offset: int) -> bytes:
    """The bytes before an offset; fewer if the content ends earlier."""
    size = min(offset, TAIL_BYTES)
    return content.read_at(offset - size, size) if size else b""


def checksum(content: Content, size: int) -> int:
    """The CRC-32 of the first ``size`` bytes."""
    total = 0
    for offset in range(0, size, _BLOCK_BYTES):
        total = crc32(content.read_at(offset, min(_BLOCK_BYTES, size - offset)), total)
    return total
