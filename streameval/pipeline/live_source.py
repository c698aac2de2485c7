"""A followed source, its readers, and the pieces that wait to be parsed together."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter

from streameval.batch import Chunk, Reading
from streameval.pipeline.feeds import feed_key
from streameval.pipeline.source_reader import SourceReader
from streameval.settings import Feed
from streameval.sources.base import FromFeed, Piece, Source
from streameval.sources.paths import source_key
from streameval.status import SourceStatus


class LiveSource:
    def __init__(self, key: str, source: Source, feeds: Sequence[Feed], joining: bool) -> None:
        self.key, self.source, self.role = key, source, feeds[0].role
        self.readers = [SourceReader(feed, joining, source.rereadable) for feed in feeds]
        self._by_key = {source_key(reader.name): reader for reader in self.readers}
        self.unparsed: deque[tuple[SourceReader, Piece]] = deque()
        self.unparsed_bytes = 0

    def start(self, entries: Mapping[str, bytes], of_readers: Mapping[str, bytes]) -> None:
        for reader in self.readers:
            if saved := of_readers.get(feed_key(reader.feed)):
                reader.restore(saved)
        self.source.start(entries)

    @property
    def has_untimed_labels(self) -> bool:
        """Such a label goes to the latest prediction before it, so order of reading matters."""
        return self.role == "labels" and any("time" not in r.parser.fields for r in self.readers)

    @property
    def may_wait(self) -> bool:
        """Whether its pieces would mean the same if they were parsed later."""
        if self.unparsed and self.has_untimed_labels:
            return False
        # A file that is given by its name may soon be gone.
        return not any(isinstance(piece, Chunk) and piece.path for _, piece in self.unparsed)

    def gather(self, pieces: Iterable[Piece]) -> None:
        reader = self.readers[0]
        for piece in pieces:
            if isinstance(piece, FromFeed):
                reader = self._by_key[piece.key]
            else:
                self.unparsed.append((reader, piece))
                self.unparsed_bytes += len(piece.data) if isinstance(piece, Chunk) else 0

    def parse(self, all_readers: Sequence[SourceReader]) -> Iterator[tuple[SourceReader, Reading]]:
        """Each piece is freed once it is parsed."""
        taken = (self.unparsed.popleft() for _ in range(len(self.unparsed)))
        self.unparsed_bytes = 0
        for reader, run in groupby(taken, itemgetter(0)):
            reader.follow(all_readers)
            yield from ((reader, reading) for reading in reader.read(piece for _, piece in run))

    def statuses(self) -> list[SourceStatus]:
        return list(map(SourceReader.status, self.readers, self.source.statuses()))
