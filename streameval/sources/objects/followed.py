"""One followed source: when it is listed, what is still to be read, and what stands in the way.

Requests are made on other threads, so a silent server holds up no other source.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice
from typing import Any

from streameval.batch import Chunk
from streameval.sources.base import READ_BYTES, Age, Piece, Replay, Source
from streameval.sources.objects.bucket import ListedObject, ObjectGone, ObjectStore, StoreUnreadable
from streameval.sources.objects.downloads import Downloads
from streameval.sources.objects.lister import Lister, Listing
from streameval.sources.objects.pattern import ObjectPattern
from streameval.sources.objects.reader import ObjectReader, ReadSteps
from streameval.sources.objects.registry import ObjectRegistry
from streameval.sources.paths import writing_order
from streameval.status import Loss
from streameval.utils import codec

logger = logging.getLogger(__name__)

SECONDS_PER_REQUEST = 2.0  # of rest after a listing, as each request is paid for
_LISTING_SHARE = 0.1  # of the time, since Azure needs a request for each folder
# A version is known by its size and its second, so it is not read while that second may last.
SETTLING_SECONDS = 2.0
RETRY_SECONDS = 2.0
RETRY_FIRST_SECONDS = 60.0  # with objects that cannot be read, before later ones may go first
_FIRST_LISTING_SECONDS = 2.0
_MOST_RETRIES = 100  # after one listing
_LEAST_STEP_BYTES = 8 * 1024
_GATHERING_SECONDS = 0.25  # for more downloads, as small objects are parsed together


class FollowedPrefix(Source):
    rereadable = True

    def __init__(
        self,
        pattern: ObjectPattern,
        earlier: Sequence["FollowedPrefix"],
        interval: float,
        wake: Callable[[], None],
    ) -> None:
        """The ``earlier`` sources share their registry, and keep the objects that they name."""
        self.pattern, self._interval, self._wake = pattern, interval, wake
        self._earlier, bucket = [each.pattern for each in earlier], ObjectStore(pattern.base)
        self._registry: ObjectRegistry = earlier[0]._registry if earlier else ObjectRegistry()
        self._lister, self._downloads = Lister(pattern, bucket), Downloads(bucket, wake)
        self._reader = ObjectReader(pattern.key, self._registry, self._downloads)
        self._listing_thread = ThreadPoolExecutor(1, "streameval-listing")
        self.listing: Future[Listing] | None = None
        self._swept: Listing | None = None  # until the objects that it lacks have been noted
        self._listed_at = 0.0
        self._sweep_at, self._poll_at = 0.0, math.inf
        self._sweep_requests = 0
        self._current = False  # it has been swept since the start, and since any outage
        # When the newest object was written, of those that were there before it was first followed.
        self._undated_until: float | None = None
        self._undated_key = f"undated until {pattern.key}"
        self._queued: dict[str, Age] = {}
        self._steps: ReadSteps | None = None
        self._failing_since: float | None = None
        self._patient, self._retry_at = True, 0.0
        self._set_aside: dict[str, tuple[ListedObject, Age]] = {}
        self._listing_problem: str | None = None
        self._reading_problem: str | None = None

    @property
    def behind(self) -> bool:
        return not self._current or bool(self._downloads)

    def status(self) -> dict[str, Any]:
        waiting = self._downloads.bytes + sum(each.size for each, _ in self._set_aside.values())
        problem = self._listing_problem or self._reading_problem
        return {"bytes_behind": max(0, waiting - self._reader.bytes_read), "problem": problem}

    def start(self, entries: Mapping[str, bytes]) -> None:
        """Wait a moment for the first listing, which gives the size of the backlog."""
        if not self._earlier:
            self._registry.restore(entries)
        if saved := entries.get(self._undated_key):
            self._undated_until = codec.decode(saved)
        self._look()
        wait([self.listing] if self.listing else [], _FIRST_LISTING_SECONDS)
        self._look()

    def changes(self) -> codec.Changes:
        return self._registry.changes() | {self._undated_key: codec.encode(self._undated_until)}

    def _look(self) -> None:
        """Take in a listing that has ended, and start the next if it is due."""
        if self.listing and self.listing.done():
            ended, self.listing = self.listing, None
            try:
                self._take_in(ended.result())
            except StoreUnreadable as error:
                self._note_outage(str(error))
        now = time.monotonic()
        if self.listing is None and now >= min(self._sweep_at, self._poll_at):
            work = self._lister.sweep if now >= self._sweep_at else self._lister.poll
            self.listing, self._listed_at = self._listing_thread.submit(work), now
            self.listing.add_done_callback(lambda _: self._wake())

    def read(self) -> list[Piece]:
        self._look()
        swept, self._swept = self._swept, None
        pieces, budget = list(self._note_missing(swept) if swept else ()), READ_BYTES
        deadline = time.monotonic() + _GATHERING_SECONDS
        while budget > 0 and self._current and self._downloads:
            listed, download = self._downloads.first()
            if pieces and not download.done():
                wait([download], max(0.0, deadline - time.monotonic()))
            if not download.done() or time.monotonic() < self._retry_at:
                break
            try:
                self._steps = self._steps or self._reader.read(
                    listed, download.result(), self._queued[listed.url]
                )
                step = next(self._steps, None)
            except ObjectGone:
                pieces += self._lose(listed)
                step = None
            except StoreUnreadable as error:
                self._fail(listed, str(error))
                continue
            if step is None:
                self._finish(listed)
            elif not step:
                break
            else:
                pieces += step
                budget -= max(sum(map(_size, step)), _LEAST_STEP_BYTES)
        return pieces

    def close(self) -> None:
        self._listing_thread.shutdown(wait=False, cancel_futures=True)
        self._downloads.close()

    def _take_in(self, listing: Listing) -> None:
        self._plan(listing)
        if self._undated_until is None:
            self._undated_until = max((o.modified for o in listing.objects.values()), default=0.0)
        if self._failing_since and self._listed_at >= self._failing_since + RETRY_FIRST_SECONDS:
            self._patient = False  # The server answers, so the fault lies with the objects.
        self._queue_set_aside()
        self._queue([(each, self._age(each)) for each in self._changed(listing)])
        if not listing.complete:
            return
        problem = None if listing.objects else f"{self.pattern.why_empty()}; waiting for it"
        if problem and problem != self._listing_problem:
            logger.warning("%s", problem)
        elif self._listing_problem and not self._current:
            logger.info("%s can be read again", self.pattern.source)
            self._downloads.retry_failed()
        self._listing_problem, self._current = problem, True
        self._swept = listing

    def _plan(self, listing: Listing) -> None:
        now = time.monotonic()
        rest = max(listing.requests * SECONDS_PER_REQUEST, (now - self._listed_at) / _LISTING_SHARE)
        if listing.complete:
            self._sweep_at = now + max(self._interval, rest)
            self._sweep_requests = listing.requests
        requests = self._lister.requests_in_poll()
        rest = max(self._interval, requests * SECONDS_PER_REQUEST)
        self._poll_at = now + rest if 2 * requests <= self._sweep_requests else math.inf
        if self._failing_since and self._patient:
            self._poll_at = min(self._poll_at, max(now, self._failing_since + RETRY_FIRST_SECONDS))

    def _note_outage(self, problem: str) -> None:
        if self._current or not self._listing_problem:
            logger.warning("%s; still trying", problem)
        self._listing_problem, self._current = problem, False
        self._failing_since, self._patient = None, True
        now = time.monotonic()
        rest = max(RETRY_SECONDS, now - self._listed_at)
        self._sweep_at, self._poll_at = now + rest, math.inf

    def _changed(self, listing: Listing) -> Iterator[ListedObject]:
        known = self._registry.by_url
        for url, listed in listing.objects.items():
            counted = known.get(url)
            if counted and counted.is_all_of(listed):
                continue
            if url not in self._queued and url not in self._set_aside and self._owns(url):
                yield listed

    def _owns(self, url: str) -> bool:
        return self.pattern.matches(url) and not any(each.matches(url) for each in self._earlier)

    def _age(self, listed: ListedObject) -> Age:
        if self._current:
            return Age(backlog=False)
        dated = listed.modified > (self._undated_until or 0.0)
        return Age(True, min(listed.modified, time.time()) if dated else None)

    def _queue(self, objects: list[tuple[ListedObject, Age]]) -> None:
        objects.sort(key=lambda each: writing_order(each[0].url))
        self._queued |= {listed.url: age for listed, age in objects}
        now = time.time()
        self._downloads.add((o, min(o.modified, now) + SETTLING_SECONDS) for o, _ in objects)

    def _queue_set_aside(self) -> None:
        idle = (each for url, each in self._set_aside.items() if url not in self._queued)
        self._queue(list(islice(idle, _MOST_RETRIES)))

    def _note_missing(self, listing: Listing) -> Iterator[Piece]:
        known, now = self._registry.by_url, time.time()
        missing = list(filter(self._owns, known.keys() - listing.objects.keys() - {*self._queued}))
        for url in missing:
            if (counted := known[url]).gone_at is None:
                if counted.cursor:
                    yield from self._lose(ListedObject(url, counted.size, counted.modified))
                counted.gone_at = now
                self._registry.changed.add(url)
                yield self._registry.gone(counted)
        yield from self._registry.forget_old(missing, now)

    def _lose(self, listed: ListedObject) -> Iterator[Piece]:
        url = listed.url
        if (counted := self._registry.by_url.get(url)) and counted.cursor:
            yield Chunk(b"", url, url, counted.cursor.line, last=True)
            counted.cursor = counted.read_by = None
            self._registry.changed.add(url)
        yield Loss("file_gone", 1, f"{url} went before it was read to its end", url)

    def _fail(self, listed: ListedObject, problem: str) -> None:
        """Try again in order, since a later object would let the label wait run on."""
        if not self._reading_problem:
            logger.warning("%s; still trying", problem)
        self._reading_problem, self._steps = problem, None
        if self._patient and listed.url not in self._set_aside:
            self._failing_since = self._failing_since or time.monotonic()
            self._poll_at = min(self._poll_at, self._failing_since + RETRY_FIRST_SECONDS)
            self._downloads.retry_failed()
            self._retry_at = time.monotonic() + RETRY_SECONDS
        else:
            self._set_aside.pop(listed.url, None)  # They take turns.
            self._set_aside[listed.url] = listed, self._queued[listed.url]
            self._drop(listed)

    def _finish(self, listed: ListedObject) -> None:
        self._drop(listed)
        if self._set_aside.pop(listed.url, None):
            self._queue_set_aside()  # What kept it from being read may have kept the others.
        if not self._set_aside:
            self._reading_problem, self._failing_since, self._patient = None, None, True

    def _drop(self, listed: ListedObject) -> None:
        del self._queued[listed.url]
        self._downloads.drop_first()
        self._steps = None
        if not self._downloads:
            self._failing_since, self._patient = None, True


def _size(piece: Piece) -> int:
    chunk = piece.chunk if isinstance(piece, Replay) else piece
    return chunk.size if isinstance(chunk, Chunk) else 0
