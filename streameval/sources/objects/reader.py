"""Turn a downloaded object into pieces, leaving out what has been counted.

An object that begins with counted bytes, its own or a copy's, adds only what follows them. Any
other new version goes to the journal, which compares its rows with the earlier ones.
"""

import os
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import IO

from xxhash import xxh3_64_intdigest
from zlib_ng.zlib_ng import crc32

from streameval.batch import CHUNK_BYTES, Chunk, Origin
from streameval.sources import fingerprint
from streameval.sources.base import Age, Piece, Replay
from streameval.sources.content import Plain, content_of, is_parquet, uncompressed_name
from streameval.sources.lines import Cursor, cut_finished, ending_of, pieces_of
from streameval.sources.objects.bucket import ListedObject, ObjectGone
from streameval.sources.objects.downloads import Downloads, discard
from streameval.sources.objects.registry import Counted, ObjectRegistry

# No pieces means that a download is awaited. The registry always covers what has been yielded.
ReadSteps = Iterator[list[Piece]]


class ObjectReader:
    def __init__(self, source: str, registry: ObjectRegistry, downloads: Downloads) -> None:
        self._source, self._registry, self._downloads = source, registry, downloads
        self.bytes_read = 0  # of the current object, as it is stored

    def read(self, listed: ListedObject, file: IO[bytes], age: Age) -> ReadSteps:
        """If it raises `StoreUnreadable`, it does so before anything is counted."""
        url, content = listed.url, content_of(file, listed.url)
        own, likeness = self._registry.by_url.get(url), _likeness(self._source, url, content)
        earlier, (offset, checksum) = yield from self._find_earlier(url, content, likeness)
        stream = earlier.stream if earlier and offset else os.urandom(8).hex()
        lineage = earlier.lineage if earlier else stream
        counted = Counted(*listed[1:], stream, lineage, likeness, offset, checksum)
        self._registry.put(url, counted)
        origin, opening = Origin(stream, lineage), list[Piece]()
        if own and own.stream != stream:
            opening.append(Origin(own.stream, own.lineage, event="forgotten"))
            opening.append(self._registry.gone(counted))
        if own and own.cursor and earlier is own and offset and own.read_by == self._source:
            counted.cursor = own.cursor
        elif own and own.cursor:
            opening.append(Chunk(b"", url, url, own.cursor.line, last=True))
            origin = origin._replace(after_gap=not offset)
        if counted.cursor or not offset or content.read_at(offset, 1):
            counted.cursor, counted.read_by = counted.cursor or Cursor(), self._source
            for pieces in self._read_on(url, content, counted, origin, age):
                self._registry.changed.add(url)
                yield opening + pieces
                opening = []
        self.bytes_read = 0
        if opening:
            yield opening

    def _read_on(
        self, url: str, content: Plain, counted: Counted, origin: Origin, age: Age
    ) -> ReadSteps:
        """Counted lines are replayed, so that the format knows what it would have known."""

        def marked(piece: Piece) -> Piece:
            if isinstance(piece, Chunk):
                return replace(piece, origin=origin, written_at=age.written_at)
            return piece

        if is_parquet(content):
            data = content.mapped()
            counted.offset, counted.checksum = len(data), crc32(data)
            counted.cursor = counted.read_by = None
            yield [marked(Chunk(b"", url, url, 1, age.backlog, last=True, path=data))]
            return
        while cursor := counted.cursor:
            repeated = counted.offset - cursor.offset
            cut = cut_finished(content, cursor, min(repeated or CHUNK_BYTES, CHUNK_BYTES))
            pieces = pieces_of(cut, cursor, url, url, age.backlog)
            if not cut.passed:
                counted.cursor = counted.read_by = None
                yield list(map(marked, ending_of(content, url, cursor, age.backlog)))
                return
            counted.cursor, counted.offset = cut.cursor, max(counted.offset, cut.cursor.offset)
            counted.checksum = crc32(cut.passed[repeated:], counted.checksum)
            self.bytes_read = content.stored_offset(cut.cursor.offset)
            if repeated:
                pieces = [Replay(each) for each in pieces if isinstance(each, Chunk)]
            if pieces:
                yield list(map(marked, pieces))

    def _find_earlier(
        self, url: str, content: Plain, likeness: int
    ) -> Generator[list[Piece], None, tuple[Counted | None, tuple[int, int]]]:
        """What an object repeats or rewrites, and the size and checksum of what it repeats."""
        own, others = self._registry.by_url.get(url), self._registry.alike(likeness)
        others.pop(url, None)
        grown = own if own and _begins_with(content, own) else None
        if own and not grown:  # Its old copies say nothing of which rows were edited.
            others = {name: each for name, each in others.items() if each.lineage != own.lineage}
        rewritten, longest = own, True
        for name, other in sorted(others.items(), key=lambda each: -each[1].offset):
            if grown and other.offset <= grown.offset:
                break
            if _begins_with(content, other):
                return other, (other.offset, other.checksum)
            if longest:
                longest = False
                try:
                    if size := (yield from self._size_as_start_of(content, name, other)):
                        return other, (size, fingerprint.checksum(content, 0, size))
                except ObjectGone:
                    rewritten = rewritten or other
        return (grown, (grown.offset, grown.checksum)) if grown else (rewritten, (0, 0))

    def _size_as_start_of(
        self, content: Plain, url: str, other: Counted
    ) -> Generator[list[Piece], None, int]:
        """The size of content that repeats the start of another object, or else 0."""
        download = self._downloads.fetch(url)
        try:
            while not download.done():
                yield []
            original = content_of(download.result(), url)
            is_start = not content.read_at(other.offset, 1) and _begins_with(original, other)
            is_start = is_start and fingerprint.one_begins_the_other(content, original)
            return fingerprint.length(content) if is_start else 0
        finally:
            discard(download)


def _likeness(source: str, url: str, content: Plain) -> int:
    """By its opening. An object with too few lines to tell can repeat only its compressed twin."""
    opening = fingerprint.read_opening(content)
    telling = fingerprint.is_telling(opening)
    mark = opening[: fingerprint.TELLING_LINES] if telling else uncompressed_name(url)
    return xxh3_64_intdigest(ascii([source, mark]).encode())


def _begins_with(content: Plain, counted: Counted) -> bool:
    """Whether it has the counted bytes, and does not go on within their last line."""
    offset = counted.offset
    if not offset or fingerprint.checksum(content, 0, offset) != counted.checksum:
        return False
    around = content.read_at(offset - 1, 2)
    ends_line = around[:1] == b"\n" or around[1:] in (b"", b"\r", b"\n")
    return ends_line or counted.cursor is not None
