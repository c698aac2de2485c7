"""Pieces that are read but not yet parsed. Parsing has a fixed cost, so short chunks join up."""

from collections import deque
from time import monotonic

from streameval.batch import Chunk
from streameval.pipeline.open_sources import OpenSource
from streameval.pipeline.small_files import as_one
from streameval.pipeline.source_reader import SourceReader
from streameval.sources.base import Piece

Pieces = deque[tuple[SourceReader, Piece]]

_JOINED_BYTES = 2**21


class Gathered:
    def __init__(self) -> None:
        self._by_source: dict[str, Pieces] = {}
        self._taken_at = monotonic()
        self._bytes = 0

    def __bool__(self) -> bool:
        return any(self._by_source.values())

    def read(self, source: OpenSource) -> None:
        held = self._by_source.setdefault(source.key, deque())
        earlier = len(held)
        for reader, piece in source.read():
            self._bytes += len(piece.data) if isinstance(piece, Chunk) else 0
            follows = 0 < len(held) == earlier and held[-1][0] is reader
            if follows and (both := as_one(held[-1][1], piece)):
                held[-1] = reader, both
            else:
                held.append((reader, piece))

    def may_wait(self, seconds: float) -> bool:
        """Whether there is little, and all of it was read within so many seconds."""
        return self._bytes < _JOINED_BYTES and monotonic() - self._taken_at < seconds

    def take(self) -> Pieces:
        pieces = deque(each for held in self._by_source.values() for each in held)
        self._by_source, self._taken_at, self._bytes = {}, monotonic(), 0
        return pieces
