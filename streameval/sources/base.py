"""What the pipeline asks of a source. No two of its methods are called at once."""

import threading
from collections.abc import Container, Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from streameval.batch import Chunk, Origin
from streameval.status import Loss, Rejection
from streameval.utils.codec import Changes

# About the most that one `Source.read` returns, so that no source starves the others.
READ_BYTES = 8 * 1024 * 1024
# How long a source is left unread while nobody asks for results: if its data may soon be gone, as
# a rule, and if it queues its data.
QUICK_POLL_SECONDS, POLL_SECONDS, QUEUE_POLL_SECONDS = 0.1, 1.0, 5.0
# A file or object that has gone is remembered for this long, in case it turns up again.
REMEMBER_SECONDS = 7 * 86_400.0
# The entry of a source that has one position.
POSITION = "position"


class Replay(NamedTuple):
    """Lines that are counted already: a header for the format, or rows for the journal."""

    chunk: Chunk


class FromFeed(NamedTuple):
    """In a source that serves several feeds, says which the next pieces are from."""

    key: str


# A source rejects by itself what it would be unsafe to hand on, such as an endless line.
# An origin alone is an event for the journal.
Piece = Chunk | Rejection | Replay | Origin | FromFeed


class Age(NamedTuple):
    """See `Chunk`."""

    backlog: bool
    written_at: float | None = None


class Source:
    finished = False  # Set it once a report has read it all.
    # Its rows can be read again and can change, so its chunks have an `Origin`.
    rereadable = False

    @property
    def behind(self) -> bool:
        """Whether more is waiting to be read. The join expires nothing while it is."""
        return False

    @property
    def wants_commit(self) -> bool:
        """Whether someone waits for what was read to be durable."""
        return False

    @property
    def poll_seconds(self) -> float:
        return POLL_SECONDS

    def start(self, entries: Mapping[str, bytes]) -> None:
        """In `watch`, before the first read: go on from the entries that were stored, if any."""

    def lost_in_crash(self) -> Sequence[Loss]:
        """In `watch`, if the last run did not stop cleanly."""
        return ()

    def read(self) -> Sequence[Piece]:
        """The next whole lines, or nothing when idle. Never blocks for long."""
        raise NotImplementedError

    def status(self) -> dict[str, Any]:
        """Any of ``bytes_behind``, ``messages_behind``, ``problem`` and ``refused_requests``."""
        return {}

    def statuses(self) -> list[dict[str, Any]]:
        """The status of each feed that it serves."""
        return [self.status()]

    def changes(self) -> Changes:
        """The entries to store, for `start` to go on after every piece returned so far."""
        return {}

    def committed(self) -> None:
        """The last changes are durable. Nothing has been read since they were given."""

    def close(self) -> None:
        pass


class FiniteSource(Source):
    """For a report: each read is the next of ``steps``."""

    def __init__(self, steps: Generator[list[Piece], None, None]) -> None:
        self._steps = steps

    def read(self) -> list[Piece]:
        pieces = next(self._steps, None)
        self.finished = pieces is None
        return pieces or []

    def close(self) -> None:
        self._steps.close()


def forgotten(origin: Origin, lineages: Container[str]) -> Origin:
    """Tells the journal that a stream is forgotten, given the lineages that are still known."""
    return origin._replace(event="forgotten" if origin.lineage in lineages else "lineage forgotten")


def to_the_end(source: Source, stop: threading.Event | None = None) -> Iterator[Piece]:
    while not (source.finished or (stop and stop.is_set())):
        yield from source.read()
