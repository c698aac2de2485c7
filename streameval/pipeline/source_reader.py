"""Parses the chunks of one configured source into readings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple, cast

import numpy as np

from streameval.batch import Batch, Chunk, Names, Origin, Reading
from streameval.formats import Reader
from streameval.pipeline.chunk_groups import in_groups, smaller
from streameval.settings import Feed
from streameval.sources.base import Piece, Replay
from streameval.sources.paths import family
from streameval.status import Loss, Rejection, SourceStatus
from streameval.utils import codec
from streameval.utils.text import encodable


class _ChunkContext(NamedTuple):
    """What a run of chunks has in common, and passes on to its readings."""

    file: str
    written_at: float | None
    origin: Origin | None

    @classmethod
    def of(cls, chunk: Chunk) -> "_ChunkContext":
        return cls(encodable(chunk.file), chunk.written_at, chunk.origin)


class SourceReader:
    def __init__(self, feed: Feed, joining: bool, wants_ids: bool = False) -> None:
        self.feed, self.name = feed, feed.source
        self.parser = Reader(feed, joining, wants_ids)
        self.records = 0
        self.changed = False

    def read(self, pieces: Iterable[Piece]) -> Iterator[Reading]:
        for shared, run in groupby(
            in_groups(pieces), lambda p: _ChunkContext.of(p) if isinstance(p, Chunk) else type(p)
        ):
            self.changed = True
            if isinstance(shared, _ChunkContext):
                yield from map(self._counted, self._parse(shared, cast(Iterator[Chunk], run)))
            elif shared is list:
                for files in cast(Iterator[list[Chunk]], run):
                    yield from map(self._counted, self._parse_files(files))
            else:
                yield from self._read_notices(cast(Iterator[Piece], run))

    def follow(self, readers: Iterable["SourceReader"]) -> None:
        """Learn from what the other sources have given so far."""
        if self.feed.role == "labels":
            others = (each.parser for each in readers if each.feed.role == "predictions")
            self.parser.expect_classes(others)

    def finish(self) -> Iterator[Reading]:
        for reading in self.parser.finish():
            yield self._counted(replace(reading, batch=self._owned(reading.batch)))

    def status(self, of_source: Mapping[str, Any]) -> SourceStatus:
        return SourceStatus(
            encodable(self.name),
            self.feed.role,
            self.records,
            of_source.get("bytes_behind"),
            of_source.get("messages_behind"),
            self.parser.format,
            dict(self.parser.fields),
            of_source.get("problem") or self.parser.problem,
            of_source.get("refused_requests"),
            self.parser.notes,
        )

    def save(self) -> bytes:
        self.changed = False
        return codec.encode([self.records, self.parser.save()])

    def restore(self, saved: bytes) -> None:
        self.records, parser = codec.decode(saved)
        self.parser.restore(parser)

    def _read_notices(self, pieces: Iterable[Piece]) -> Iterator[Reading]:
        for piece in pieces:
            if isinstance(piece, Loss):
                yield Reading(Batch(0), piece.file, losses=[piece])
            elif isinstance(piece, Rejection):
                yield self._counted(Reading(Batch(0), piece.file, rejections=[piece]))
            elif isinstance(piece, Origin):
                yield Reading(Batch(0), origin=piece)
            elif isinstance(piece, Replay):
                readings = list(self._parse(_ChunkContext.of(piece.chunk), [piece.chunk]))
                yield from readings if piece.chunk.origin else ()

    def _parse(self, shared: _ChunkContext, chunks: Iterable[Chunk]) -> Iterator[Reading]:
        """A format goes by the ending that a file had at first, and messages by its real name."""
        file, written_at, origin = shared
        for reading in self.parser.read(replace(chunk, file=family(file)) for chunk in chunks):
            batch = self._owned(reading.batch)
            if written_at is not None:
                batch = batch.replace(known_at=np.full(batch.size, written_at))
            yield replace(
                reading,
                batch=batch,
                blanks=reading.blanks and self._owned(reading.blanks),
                origin=origin,
                file=file,
                rejections=[replace(each, file=file) for each in reading.rejections],
                ignored_values=[replace(each, file=file) for each in reading.ignored_values],
            )

    def _parse_files(self, chunks: Sequence[Chunk]) -> Iterator[Reading]:
        if len(chunks) == 1:
            yield from self._parse(_ChunkContext.of(chunks[0]), chunks)
            return
        names = tuple(encodable(chunk.file) for chunk in chunks)
        families = [replace(c, file=family(name)) for c, name in zip(chunks, names, strict=True)]
        if (reading := self.parser.read_together(families)) is None:
            for some in smaller(chunks):
                yield from self._parse_files(some)
            return
        codes = cast(Names, reading.batch.file).codes
        batch = self._owned(reading.batch).replace(file=Names(codes, names))
        if chunks[0].written_at is not None:
            batch = batch.replace(known_at=np.array([each.written_at for each in chunks])[codes])
        parts = [
            part._replace(file=name, origin=chunk.origin)
            for part, name, chunk in zip(reading.parts, names, chunks, strict=True)
        ]
        yield replace(reading, batch=batch, file=names[0], parts=parts)

    def _owned(self, batch: Batch) -> Batch:
        """Rows from a model's own source are that model's, unless a prediction names another."""
        if self.feed.model is None:
            return batch
        named = batch.model if self.feed.role == "predictions" else None
        return batch.replace(model=Names.filled(named, self.feed.model, batch.size))

    def _counted(self, reading: Reading) -> Reading:
        self.records += reading.records
        return reading
