"""A query as a source. A thread of its own waits for the database, so `read` never does."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from queue import Empty, Queue
from typing import Any

from streameval.errors import InputError
from streameval.settings import Feed
from streameval.sources.base import QUEUE_POLL_SECONDS, Piece, Source
from streameval.sources.sql.database import Database
from streameval.sources.sql.polling import Poller, PollStep
from streameval.sources.sql.query import BadQuery, SqlQuery, Unavailable
from streameval.utils.codec import Changes
from streameval.utils.pacing import Pacer

logger = logging.getLogger(__name__)

SILENCE_SECONDS = 60.0
# Of the time, for polls, and for reading the whole result where most polls go by a cursor.
POLL_SHARE, WHOLE_SHARE = 0.1, 0.01
_STEP_WAIT_SECONDS = 0.1
_CLOSE_SECONDS = 2.0

_PollSteps = Generator[PollStep | Unavailable, None, None]


class SqlSource(Source):
    poll_seconds = QUEUE_POLL_SECONDS
    rereadable = True

    def __init__(self, feed: Feed, wake: Callable[[], None] | None = None, key: str = "") -> None:
        """Reads the result once, or with ``wake`` polls it, under the journal's lineage ``key``."""
        self.name, self._feed, self._key = feed.source, feed, key
        self._following, self._wake = wake is not None, wake or (lambda: None)
        self._query = SqlQuery.of(feed)
        self._database = _database(feed, self._query, self._following)
        self._steps: Queue[PollStep | BaseException] = Queue(2)
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None
        self._changes: Changes = {}
        self._outage: str | None = None
        self._caught_up = self._delivering = False
        self._asked_at: float | None = None  # while the database is awaited
        self._slowest_answer = 0.0

    def start(self, entries: Mapping[str, bytes]) -> None:
        self._run(self._polls(Poller(self._feed, self._key, self._query, self._database, entries)))

    @property
    def behind(self) -> bool:
        return not self._caught_up or self._problem() is not None

    def read(self) -> list[Piece]:
        if self._thread is None:
            self._run(self._once())
        with suppress(Empty):
            while not self.finished:
                waits = self._delivering or not self._following
                step = self._steps.get(waits, _STEP_WAIT_SECONDS)
                if isinstance(step, BaseException):
                    self._fail(step)
                elif chunks := self._take(step):
                    return chunks
        return []

    def status(self) -> dict[str, Any]:
        return {"problem": self._problem()}

    def changes(self) -> Changes:
        changes, self._changes = self._changes, {}
        return changes

    def close(self) -> None:
        self._stop.set()
        self._database.cancel()
        with suppress(Empty):
            while True:
                self._steps.get_nowait()
        if self._thread:
            self._thread.join(_CLOSE_SECONDS)

    def _problem(self) -> str | None:
        asked_at, timeout = self._asked_at, max(SILENCE_SECONDS, 3 * self._slowest_answer)
        if asked_at is not None and time.monotonic() - asked_at > timeout:
            return f"the database has not answered for over {timeout:.0f} s"
        if self._thread and not (self._following or self._delivering or self.finished):
            return "the query has given no rows yet; try it with a LIMIT"  # `inspect` gives up
        return self._outage

    def _take(self, step: PollStep) -> list[Piece]:
        self._changes |= step.changes
        self._delivering = bool(step.chunks)
        self._caught_up = step.last or (self._caught_up and not step.chunks)
        self.finished = step.last and not self._following
        if step.last and self._outage:
            logger.info("%s can be read again", self.name)
            self._outage = None
        return list(step.chunks)

    def _fail(self, error: BaseException) -> None:
        if not isinstance(error, Unavailable):
            raise error
        if not self._following:
            raise InputError(f"{self.name}: {error}")
        if str(error) != self._outage:
            logger.warning("%s: %s; still trying", self.name, error)
        self._outage, self._delivering = str(error), False

    def _run(self, steps: _PollSteps) -> None:
        def work() -> None:
            try:
                with closing(steps):
                    for step in steps:
                        if self._stop.is_set():
                            return
                        self._steps.put(step)
                        self._wake()
            except BaseException as error:
                self._steps.put(error)
                self._wake()

        self._thread = threading.Thread(target=work, name="streameval-sql", daemon=True)
        self._thread.start()

    def _once(self) -> _PollSteps:
        line = 1
        with self._database.read() as transaction:
            for block in transaction.rows():
                chunk = replace(transaction.chunk(block.lines), stream=self.name, file=self.name)
                yield PollStep([replace(chunk, first_line=line, backlog=True)], {})
                line += len(block.lines)
        yield PollStep([], {}, last=True)

    def _polls(self, poller: Poller) -> _PollSteps:
        interval, whole_reads = self._feed.settings.poll_interval, Pacer(WHOLE_SHARE)
        first = True  # After a restart, new rows come before the search for edits.
        while not self._stop.is_set():
            whole = not poller.has_cursor or (not first and whole_reads.is_due())
            try:
                seconds = yield from self._timed(poller.poll(whole))
            except Unavailable as error:
                if isinstance(error, BadQuery) and not poller.has_worked:
                    raise InputError(f"{self.name}: {error}") from None
                yield error
                seconds = 0.0
            first = False
            if whole and poller.has_cursor:
                whole_reads.note_work(seconds)
                seconds = 0.0
            self._stop.wait(max(interval, seconds / POLL_SHARE - seconds))

    def _timed(self, steps: Iterator[PollStep]) -> Generator[PollStep, None, float]:
        """Returns the time that the steps took, without the time spent waiting to hand them on."""
        total = 0.0
        while True:
            self._asked_at = started = time.monotonic()
            try:
                step = next(steps)
            finally:
                self._asked_at = None
            total += (seconds := time.monotonic() - started)
            self._slowest_answer = max(self._slowest_answer, seconds)
            yield step
            if step.last:
                return total


def _database(feed: Feed, query: SqlQuery, following: bool) -> Database:
    if feed.source.startswith("sqlite"):
        from streameval.sources.sql.sqlite import Sqlite

        return Sqlite(feed.source, query, following)
    from streameval.sources.sql.postgres import Postgres

    return Postgres(feed.source, query, feed.settings.password_file, following)
