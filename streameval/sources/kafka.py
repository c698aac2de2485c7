"""A Kafka topic as a source. Each message counts once, across any crash.

Offsets live in our checkpoint, beside the counts they led to, and not in a consumer group. Every
instance therefore reads every partition, and none can end up with half of a join. Messages that
retention deleted before they were read are counted and reported.
"""

from __future__ import annotations

import logging
import time
from bisect import bisect_left
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import filterfalse, groupby
from typing import Any

import msgspec

from streameval.batch import Chunk
from streameval.errors import InputError
from streameval.settings import Feed
from streameval.sources.base import READ_BYTES
from streameval.sources.kafka_topic import Extent, Topic, Unreadable
from streameval.sources.messages import as_lines, cloud_event, one_object_each

logger = logging.getLogger(__name__)

SURVEY_SECONDS = 5.0
REPORT_STALL_SECONDS = 30.0
# With more messages alive at once, the garbage collector takes longer than the reading.
_TAKE_MESSAGES = 500
# Each partition's share of a read is parsed alone, at a fixed cost, so reads are large.
_TAKES_A_READ = 500
_READ_BYTES = 4 * READ_BYTES
# A failed broker loses only a partition's tail, while a new topic starts again from nothing.
_KEPT_BY_TRUNCATION = 0.9
_NOTICE_SECONDS = 3600.0
_REPORT_PAUSE_SECONDS = 0.005
_SCHEMA_PREFIX_BYTES = 5  # Schema Registry writes a zero and then the schema's id


class KafkaSource:
    wants_commit = False

    def __init__(self, feed: Feed, follow: bool, identity: str) -> None:
        self._topic = Topic(feed.source, feed.settings.kafka, identity)
        self.name = feed.source
        self._follow = follow
        self._next: dict[int, int] = {}  # the offset to read next, by partition
        self._ends: dict[int, int] = {}  # of the partitions being read, as last heard
        self._backlog_ends: dict[int, int] = {}
        self._surveyor = ThreadPoolExecutor(1, "streameval-kafka")
        self._survey: Future[dict[int, Extent]] | None = None
        self._survey_due = 0.0
        self._surveyed = False
        self._progress_at = time.monotonic()
        self._outage: str | None = None
        self._notice: tuple[str, float] | None = None  # with when it lapses
        self._tombstones_seen = False

    @property
    def behind(self) -> bool:
        return self._outage is not None or not self._surveyed or self._lag() > 0

    @property
    def finished(self) -> bool:
        return not self._follow and not self.behind

    def status(self) -> dict[str, Any]:
        notice = self._notice[0] if self._notice and time.monotonic() < self._notice[1] else None
        lag = self._lag() if self._ends else None
        return {"messages_behind": lag, "problem": self._outage or notice}

    def read(self) -> list[Chunk]:
        self._keep_surveying()
        chunks = self._fetch()
        if not self._follow and not chunks and self.behind:
            self._wait_for_report()
        return chunks

    def save(self) -> bytes:
        return msgspec.msgpack.encode(self._next)

    def restore(self, saved: bytes) -> None:
        self._next = msgspec.msgpack.decode(saved, type=dict[int, int])

    def committed(self) -> None:
        """The checkpoint is the only record of offsets, so there is no one to tell."""

    def close(self) -> None:
        self._surveyor.shutdown()
        self._topic.close()

    def _lag(self) -> int:
        return sum(max(end - self._next[partition], 0) for partition, end in self._ends.items())

    def _keep_surveying(self) -> None:
        """Look for new partitions and for outages, on a thread, as an answer can take seconds."""
        if self._survey is not None and self._survey.done():
            survey, self._survey = self._survey, None
            try:
                self._start(survey.result())
                self._set_outage(None)
            except Unreadable as error:
                self._set_outage(str(error))
        if self._survey is None and time.monotonic() >= self._survey_due:
            # After an outage every end is stale, and we would seem to have caught up.
            known = set(() if self._outage else self._ends)
            self._survey = self._surveyor.submit(self._topic.survey, known)
            self._survey_due = time.monotonic() + SURVEY_SECONDS

    def _set_outage(self, outage: str | None) -> None:
        if outage and not self._follow and not self._ends:
            raise InputError(f"{self.name}: {outage}")
        if outage and not self._outage:
            logger.warning("%s: %s; still trying", self.name, outage)
        elif self._outage and not outage:
            logger.info("%s can be read again", self.name)
        self._outage = outage

    def _start(self, extents: dict[int, Extent]) -> None:
        # Partitions that appear later are read whole, or their first messages would be missed.
        at_end = self._topic.starts_at_end and self._follow and not self._next
        new = extents.keys() - self._ends.keys()
        for partition in new:
            low, high = extents[partition]
            offset = self._next.get(partition, high if at_end else low)
            self._next[partition] = self._within(partition, offset, low, high)
            self._ends[partition] = self._backlog_ends[partition] = high
        if new:
            self._topic.start({partition: self._next[partition] for partition in new})
        if self._follow:
            self._ends |= {partition: extent.high for partition, extent in extents.items()}
        self._surveyed = True

    def _within(self, partition: int, offset: int, low: int, high: int) -> int:
        """Where to go on reading, with a notice if ``offset`` no longer exists."""
        place = f"{self._topic.name}[{partition}]"
        if offset < low:
            self._announce(
                f"{low - offset:,} messages of {place} (offsets {offset} to {low - 1}) were "
                "deleted by retention before they were read; the figures do not include them"
            )
        elif offset > high:
            shorter = f"{place} ends at offset {high}, before the {offset} already read"
            if high < offset * _KEPT_BY_TRUNCATION:
                self._announce(f"{shorter}, so it was recreated; reading it from its start")
                return low
            self._announce(f"{shorter}, so a broker lost its last messages; going on from there")
        return min(max(offset, low), high)

    def _announce(self, text: str) -> None:
        if self._notice is None or self._notice[0] != text:
            logger.warning("%s: %s", self.name, text)
        self._notice = text, time.monotonic() + _NOTICE_SECONDS

    def _fetch(self) -> list[Chunk]:
        """What is waiting, as a chunk for each partition, with `_next` moved past it."""
        fetched: dict[tuple[int, bool], tuple[int, list[bytes]]] = {}
        size = 0
        for _ in range(_TAKES_A_READ):
            if size >= _READ_BYTES or not (taken := self._topic.take(_TAKE_MESSAGES)):
                break
            self._progress_at = time.monotonic()
            for partition, backlog, messages in self._runs(taken):
                _, parts = fetched.setdefault((partition, backlog), (messages[0].offset(), []))
                parts.append(self._lines(messages))
                size += len(parts[-1])
        chunks = []
        for (partition, backlog), (offset, parts) in fetched.items():
            stream = f"{self._topic.name}[{partition}]"
            if data := b"".join(parts):
                chunks.append(Chunk(data, stream, f"{stream} from offset {offset}", 1, backlog))
        return chunks

    def _runs(self, taken: list[Any]) -> Iterator[tuple[int, bool, list[Any]]]:
        """Messages in a row from one partition, with whether they were there at the start."""
        kind = type(taken[0])  # Mapping its methods runs no Python code for each message.
        if events := list(filter(kind.error, taken)):
            taken = list(filterfalse(kind.error, taken))
        for partition, run in groupby(taken, kind.partition):
            if partition not in self._ends:
                continue
            messages = list(run)
            self._move(partition, messages[-1].offset() + 1)
            old = bisect_left(messages, self._backlog_ends[partition], key=kind.offset)
            if old:
                yield partition, True, messages[:old]
            # A report ends where the topic did when it began.
            if old < len(messages) and self._follow:
                yield partition, False, messages[old:]
        for event in events:
            self._handle(event)

    def _move(self, partition: int, offset: int) -> None:
        self._next[partition] = max(self._next[partition], offset)
        if self._follow:
            self._ends[partition] = max(offset, self._topic.fetched_high(partition))

    def _handle(self, event: Any) -> None:
        kind, partition = event.error().name(), event.partition()
        if kind == "_PARTITION_EOF":
            # The last offsets may be transaction markers, which never arrive as messages.
            if partition in self._ends:
                self._move(partition, event.offset())
                self._ends[partition] = min(self._ends[partition], self._next[partition])
        elif kind in ("_AUTO_OFFSET_RESET", "_LOG_TRUNCATION"):
            # The offset has gone. The next survey finds out where the partition starts now.
            if self._ends.pop(partition, None) is not None:
                self._topic.stop(partition)
                self._survey, self._survey_due, self._surveyed = None, 0.0, False
        elif kind != "GROUP_AUTHORIZATION_FAILED":  # We have no use for the group.
            self._announce(self._topic.describe(event.error()))

    def _lines(self, messages: list[Any]) -> bytes:
        kind = type(messages[0])
        values = list(filter(None, map(kind.value, messages)))
        if len(values) < len(messages) and not self._tombstones_seen:
            self._tombstones_seen = True
            logger.info("%s: skipping tombstones, which hold no record", self.name)
        if any(map(_is_event, filter(kind.headers, messages))) or not one_object_each(values):
            return b"".join(map(_message_lines, filter(kind.value, messages)))
        return b"\n".join([*values, b""])

    def _wait_for_report(self) -> None:
        if time.monotonic() - self._progress_at > REPORT_STALL_SECONDS:
            cause = self.status()["problem"] or "the brokers sent nothing"
            raise InputError(f"{self.name}: stalled for {REPORT_STALL_SECONDS:g} s: {cause}")
        time.sleep(_REPORT_PAUSE_SECONDS)


def _is_event(message: Any) -> bool:
    return any(name == "ce_specversion" for name, _ in message.headers() or ())


def _message_lines(message: Any) -> bytes:
    value: bytes = message.value()
    if _is_event(message):
        headers = [(k, v.decode(errors="replace")) for k, v in message.headers() if v is not None]
        return cloud_event(headers, value)
    if value.startswith(b"\0"):
        value = value[_SCHEMA_PREFIX_BYTES:]
        if not value.startswith((b"{", b"[")):
            return b"a binary message, such as Avro or Protobuf; only JSON can be read\n"
    return as_lines(value)
