"""One source's streams, and what a new one inherits from the earlier ones of its file."""

from collections.abc import Sequence

from streameval.batch import Chunk
from streameval.formats.fields.chooser import FieldChooser
from streameval.formats.stored import StoredReader, StoredStream
from streameval.formats.stream import Stream, format_of
from streameval.formats.syntax.csv_header import Header

_REMEMBERED_HEADERS = 256
# A stream that ends within a line is kept under this prefix, for its rotation to go on with.
_ENDED = "ended:"
_MOST_ENDED = 16
_MOST_OPEN = 64


class StreamRegistry:
    def __init__(self, chooser: FieldChooser, pushed: bool) -> None:
        self._chooser, self._pushed = chooser, pushed
        self._open: dict[str, Stream] = {}
        self._idle: dict[str, StoredStream] = {}  # streams that hold nothing back
        self._finishing = False
        self.headers: dict[str, Header] = {}  # by file, the latest last
        self.fractions: dict[str, int] = {}  # that the latest file left; see `PlatformState`

    def stream_of(self, chunk: Chunk) -> Stream:
        if chunk.stream in self._open:
            return self._open[chunk.stream]
        self._set_aside_oldest()
        if chunk.stream in self._idle:
            return self._resume(chunk.stream, self._idle.pop(chunk.stream))
        stream = Stream(format_of(chunk, self._chooser), self._chooser, self._pushed)
        stream.earlier_header = self.headers.get(chunk.file)
        stream.unwrapper.begin({} if self._pushed else self.fractions)
        for name, earlier in list(self._open.items()):
            if earlier.file == chunk.file and not self._pushed:
                stream.unwrapper.take_fragments(earlier.unwrapper)
                if name.startswith(_ENDED) and not earlier.unwrapper.holds_fragments:
                    del self._open[name]
        return self._open.setdefault(chunk.stream, stream)

    def is_settled(self, chunk: Chunk) -> bool:
        """Whether the chunk's stream has given usable rows, so that its layout is known."""
        return chunk.stream in self._open and self._open[chunk.stream].proven

    def is_final(self, chunk: Chunk) -> bool:
        """Whether no rotation will go on with a line that this chunk leaves unfinished."""
        ended = chunk.last and sum(name.startswith(_ENDED) for name in self._open)
        return self._finishing or ended >= _MOST_ENDED

    def are_new(self, chunks: Sequence[Chunk]) -> bool:
        """Whether each is of another file, and none may go on from an earlier chunk."""
        files = {chunk.file for chunk in chunks}
        return not (
            self._pushed
            or len(files) < len(chunks)
            or any(stream.file in files for stream in self._open.values())
            or any(chunk.stream in self._open or chunk.stream in self._idle for chunk in chunks)
        )

    def note_read(self, chunk: Chunk) -> None:
        """The lines of this chunk, and of any that followed it unbroken, have been read."""
        stream = self._open[chunk.stream]
        self.fractions = stream.unwrapper.fractions or self.fractions
        if chunk.last:
            self.drop(chunk)
            if stream.unwrapper.holds_fragments:
                self._open[_ENDED + chunk.stream] = stream
        # A header with no row yet may be all that a file holds when it is rotated.
        if stream.header and (stream.proven or (stream.next_line == 1 and stream.header_is_sure)):
            self._remember(chunk.file, stream.header)

    def add_idle(self, chunk: Chunk, stream: StoredStream) -> None:
        """A stream whose first chunk was read together with those of other files."""
        if not chunk.last:
            self._idle[chunk.stream] = stream
        if stream.header:
            self._remember(chunk.file, stream.header)

    def drop(self, chunk: Chunk) -> None:
        del self._open[chunk.stream]

    def finish(self) -> list[Chunk]:
        """A last chunk for each open stream."""
        self._finishing = True
        return [Chunk(b"", n, s.file, s.next_line, last=True) for n, s in self._open.items()]

    def save(self) -> dict[str, StoredStream]:
        return self._idle | {name: stream.save() for name, stream in self._open.items()}

    def restore(self, stored: StoredReader) -> str | None:
        """Gives the format of the first stream."""
        formats = []
        for name, each in stored.streams.items():
            self._set_aside_oldest()
            formats.append(self._resume(name, each).name)
        self.headers, self.fractions = stored.headers, stored.fractions
        return next(iter(formats), None)

    def _resume(self, name: str, stored: StoredStream) -> Stream:
        stream = self._open[name] = Stream(stored.format, self._chooser, self._pushed)
        stream.restore(stored)
        return stream

    def _set_aside_oldest(self) -> None:
        """A file that has gone is remembered for days, and its stored form is far smaller."""
        for name, stream in list(self._open.items())[:-_MOST_OPEN]:
            if stream.proven and not (stream.held or stream.unwrapper.holds_fragments):
                self._idle[name] = self._open.pop(name).save()

    def _remember(self, file: str, header: Header) -> None:
        self.headers.pop(file, None)
        self.headers[file] = header
        if len(self.headers) > _REMEMBERED_HEADERS:
            del self.headers[next(iter(self.headers))]
