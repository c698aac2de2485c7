"""What the pipeline asks of a source. No two of its methods are called at once."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from streameval.batch import Chunk, Origin
from streameval.status import Rejection

# About the most that one `Source.read` returns, so that no source starves the others.
READ_BYTES = 8 * 1024 * 1024
# How long a source is left unread while nobody asks for results: if its data may soon be gone, as
# a rule, and if it queues its data.
QUICK_POLL_SECONDS, POLL_SECONDS, QUEUE_POLL_SECONDS = 0.1, 1.0, 5.0


@dataclass(frozen=True, slots=True)
class Replay:
    """Lines that are counted already: a header for the format, or rows for the journal."""

    chunk: Chunk


# A source rejects by itself what it would be unsafe to hand on, such as an endless line.
# An origin alone says that a log has been forgotten.
Piece = Chunk | Rejection | Replay | Origin


class Age(NamedTuple):
    """See `Chunk`."""

    backlog: bool
    written_at: float | None = None


class Source(Protocol):
    @property
    def name(self) -> str:
        """As configured, without secrets."""

    @property
    def behind(self) -> bool:
        """Whether more may be waiting. The join expires nothing while it is."""

    @property
    def finished(self) -> bool:
        """Whether a report has read it all."""

    @property
    def wants_commit(self) -> bool:
        """Whether someone waits for what was read to be durable."""

    def read(self) -> Sequence[Piece]:
        """The next whole lines, or nothing when idle. Never blocks for long."""

    def status(self) -> dict[str, Any]:
        """Any of ``bytes_behind``, ``messages_behind``, ``problem`` and ``refused_requests``."""

    def save(self) -> bytes:
        """The position after every chunk returned so far."""

    def restore(self, saved: bytes) -> None:
        """Go on from a saved position. Called before the first read."""

    def committed(self) -> None:
        """The last saved position is durable. Nothing was read since it was saved."""

    def close(self) -> None: ...


class Positionless:
    """For a source with no position to `save`, such as one that only a report reads."""

    def save(self) -> bytes:
        return b""

    def restore(self, saved: bytes) -> None:
        pass

    def committed(self) -> None:
        pass


def to_the_end(source: Source, stop: threading.Event | None = None) -> Iterator[Piece]:
    while not (source.finished or (stop and stop.is_set())):
        yield from source.read()
