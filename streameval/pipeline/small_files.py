"""Gather small files that follow one another, so that they are parsed and counted together."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from streameval.batch import CHUNK_BYTES, Chunk
from streameval.sources.base import Piece

_SMALL_BYTES = CHUNK_BYTES // 8
_MOST_FILES = 1024
_context = attrgetter("stream", "file", "backlog", "written_at", "from_query", "origin")
_TRIED_ALONE = 8


def in_groups(pieces: Iterable[Piece]) -> Iterator[Piece | list[Chunk]]:
    """The pieces in order, with each run of small chunks that begin files as a list."""
    group: list[Chunk] = []
    size = 0
    for piece in pieces:
        if group and (both := as_one(group[-1], piece)) and _is_small_start(both):
            size += len(both.data) - len(group[-1].data)
            group[-1] = both
            continue
        small = piece if isinstance(piece, Chunk) and _is_small_start(piece) else None
        if group and not (small and _fits(small, group, size)):
            yield group
            group, size = [], 0
        if small:
            group.append(small)
            size += small.size
        else:
            yield piece
    if group:
        yield group


def as_one(first: Piece, second: Piece) -> Chunk | None:
    """One chunk, if the second goes on where the first ends."""
    if not (isinstance(first, Chunk) and isinstance(second, Chunk)):
        return None
    if first.last or not first.data.endswith(b"\n") or _context(first) != _context(second):
        return None
    if not first.lines or second.first_line != first.first_line + first.lines:
        return None
    if not (second.lines or (second.last and not second.data and second.path is None)):
        return None
    data, lines = first.data + second.data, first.lines + second.lines
    return replace(first, data=data, lines=lines, last=second.last)


def smaller(group: Sequence[Chunk]) -> Iterator[Sequence[Chunk]]:
    """Parts to try instead. Few tries are wasted, whether one file has a fault or all do."""
    size = int(len(group) ** 0.5) if len(group) > _TRIED_ALONE else 1
    return (group[start : start + size] for start in range(0, len(group), size))


def _is_small_start(chunk: Chunk) -> bool:
    return chunk.first_line == 1 and 0 < chunk.size <= _SMALL_BYTES and not chunk.from_query


def _fits(chunk: Chunk, group: list[Chunk], size: int) -> bool:
    first = group[0]
    if chunk.backlog != first.backlog or (chunk.written_at is None) != (first.written_at is None):
        return False
    return size + chunk.size <= CHUNK_BYTES and len(group) < _MOST_FILES
