"""Parsing has a fixed cost, so short chunks of one file are joined, and small files are grouped."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import attrgetter

from streameval.batch import CHUNK_BYTES, Chunk
from streameval.sources.base import Piece

_SMALL_BYTES = CHUNK_BYTES // 16
_MOST_FILES = 1024
_TRIED_ALONE = 8
_context = attrgetter("stream", "file", "backlog", "written_at", "from_query", "origin")


def in_groups(pieces: Iterable[Piece]) -> Iterator[Piece | list[Chunk]]:
    """The pieces in order, with each run of small chunks that begin files as a list."""
    group: list[Chunk] = []
    size = 0
    for piece in _joined(pieces):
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


def smaller(group: Sequence[Chunk]) -> Iterator[Sequence[Chunk]]:
    """Parts to try instead. Few tries are wasted, whether one file has a fault or all do."""
    size = int(len(group) ** 0.5) if len(group) > _TRIED_ALONE else 1
    return (group[start : start + size] for start in range(0, len(group), size))


def _joined(pieces: Iterable[Piece]) -> Iterator[Piece]:
    held: Chunk | None = None
    for piece in pieces:
        if held and isinstance(piece, Chunk) and _follows(held, piece):
            data, lines = held.data + piece.data, held.lines + piece.lines
            piece = replace(held, data=data, lines=lines, last=piece.last)
        elif held:
            yield held
        held = piece if isinstance(piece, Chunk) and _may_grow(piece) else None
        if held is None:
            yield piece
    if held:
        yield held


def _may_grow(chunk: Chunk) -> bool:
    is_short = len(chunk.data) <= _SMALL_BYTES and chunk.data.endswith(b"\n")
    return is_short and chunk.lines > 0 and not chunk.last


def _follows(first: Chunk, second: Chunk) -> bool:
    only_ends = second.last and not second.data and second.path is None
    is_next = second.first_line == first.first_line + first.lines
    return is_next and (second.lines > 0 or only_ends) and _context(first) == _context(second)


def _is_small_start(chunk: Chunk) -> bool:
    return chunk.first_line == 1 and 0 < chunk.size <= _SMALL_BYTES and not chunk.from_query


def _fits(chunk: Chunk, group: list[Chunk], size: int) -> bool:
    first = group[0]
    if chunk.backlog != first.backlog or (chunk.written_at is None) != (first.written_at is None):
        return False
    return size + chunk.size <= CHUNK_BYTES and len(group) < _MOST_FILES
