"""A Kafka topic as a source. Each message counts once, across any crash.

Offsets live in our checkpoint, beside the counts they led to, and not in a consumer group. Every
instance therefore reads every partition, and none can end up with half of a join. Messages that
Kafka dropped before they were read are counted as a loss.
"""

from __future__ import annotations

import logging
import math
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import filterfalse, groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from streameval.batch import WINDOW_BUCKETS, Chunk
from streameval.errors import InputError
from streameval.settings import Feed
from streameval.sources.base import POSITION, QUEUE_POLL_SECONDS, READ_BYTES, Age, Piece, Source
from streameval.sources.kafka_topic import OffsetRange, Topic, TopicMetadata, TopicUnreadable
from streameval.sources.messages import as_lines, cloud_event, one_object_each
from streameval.status import Loss
from streameval.utils.codec import Changes

logger = logging.getLogger(__name__)

METADATA_SECONDS = 5.0
REPORT_STALL_SECONDS = 30.0
# With more messages alive at once, the garbage collector takes longer than the reading.
_TAKE_MESSAGES = 500
# Each partition's share of a read is parsed alone, at a fixed cost, so reads are large.
_TAKES_PER_READ = 500
_READ_BYTES = 4 * READ_BYTES
# For topics with no id: a failed broker loses only a partition's tail, but a new topic starts at 0.
_KEPT_BY_TRUNCATION = 0.9
_NOTICE_SECONDS = 3600.0
_REPORT_PAUSE_SECONDS = 0.005
_SELDON_TYPE = b"io.seldon.serving."
_SCHEMA_PREFIX_BYTES = 5  # Schema Registry writes a zero and then the schema's id


class _TopicPosition(msgspec.Struct, array_like=True):
    offsets: dict[int, int]
    topic_id: str | None = None


class _Draft(NamedTuple):
    """A chunk that is still being gathered."""

    age: Age
    offset: int
    parts: list[bytes]


class KafkaSource(Source):
    poll_seconds = QUEUE_POLL_SECONDS

    def __init__(self, feed: Feed, follow: bool, identity: str) -> None:
        self._topic = Topic(feed.source, feed.settings.kafka, follow, identity)
        self.name = feed.source
        self._follow = follow
        self._next: dict[int, int] = {}  # the offset to read next, by partition
        self._ends: dict[int, int] = {}  # of the partitions being read, as last heard
        self._backlog_ends: dict[int, int] = {}
        self._metadata_thread = ThreadPoolExecutor(1, "streameval-kafka")
        self._metadata: Future[TopicMetadata] | None = None
        self._metadata_due = 0.0
        self._has_metadata = False
        self._progress_at = time.monotonic()
        self._outage: str | None = None
        self._notice: tuple[str, float] | None = None  # with when it lapses
        self._topic_id: str | None = None
        self._resumed_at: float | None = None
        self._losses: list[Loss] = []
        self._tombstones_seen = False
        self._start_unsaved = False  # After a crash, the topic's end would be a later one.

    @property
    def wants_commit(self) -> bool:
        return self._start_unsaved

    @property
    def behind(self) -> bool:
        return self._outage is not None or not self._has_metadata or self._lag() > 0

    def status(self) -> dict[str, Any]:
        notice = self._notice[0] if self._notice and time.monotonic() < self._notice[1] else None
        lag = self._lag() if self._ends else None
        return {"messages_behind": lag, "problem": self._outage or notice}

    def read(self) -> list[Piece]:
        self._poll_metadata()
        chunks = self._fetch()
        if not self._follow and not chunks and self.behind:
            self._wait_for_report()
        self.finished = not (self._follow or self.behind)
        losses, self._losses = self._losses, []
        return [*losses, *chunks]

    def changes(self) -> Changes:
        return {POSITION: msgspec.msgpack.encode(_TopicPosition(self._next, self._topic_id))}

    def committed(self) -> None:
        self._start_unsaved = False

    def start(self, entries: Mapping[str, bytes]) -> None:
        if POSITION not in entries:
            return
        position = msgspec.msgpack.decode(entries[POSITION], type=_TopicPosition | dict[int, int])
        if isinstance(position, dict):  # format 1 holds only the offsets
            position = _TopicPosition(position)
        self._next, self._topic_id = position.offsets, position.topic_id
        self._resumed_at = time.time() if self._next else None

    def close(self) -> None:
        self._metadata_thread.shutdown()
        self._topic.close()

    def _lag(self) -> int:
        return sum(max(end - self._next[partition], 0) for partition, end in self._ends.items())

    def _poll_metadata(self) -> None:
        """Look for new partitions and for outages, on a thread, as an answer can take seconds."""
        if self._metadata is not None and self._metadata.done():
            request, self._metadata = self._metadata, None
            try:
                self._assign(*request.result())
                self._set_outage(None)
            except TopicUnreadable as error:
                self._set_outage(str(error))
        if self._metadata is None and time.monotonic() >= self._metadata_due:
            # After an outage every end is stale, and we would seem to have caught up.
            known = set(() if self._outage else self._ends)
            self._metadata = self._metadata_thread.submit(
                self._topic.metadata, self._topic_id, known
            )
            self._metadata_due = time.monotonic() + METADATA_SECONDS

    def _set_outage(self, outage: str | None) -> None:
        if outage and not self._follow and not self._ends:
            raise InputError(f"{self.name}: {outage}")
        if outage and not self._outage:
            logger.warning("%s: %s; still trying", self.name, outage)
        elif self._outage and not outage:
            logger.info("%s can be read again", self.name)
        self._outage = outage

    def _assign(self, id: str | None, extents: dict[int, OffsetRange]) -> None:
        # Partitions that appear later are read whole, or their first messages would be missed.
        at_end = self._topic.starts_at_end and self._follow and not self._next
        self._start_unsaved |= at_end
        if id and self._topic_id and id != self._topic_id:
            self._stop_reading()
            self._lose_old_topic(self._topic.name)
            self._next = dict.fromkeys(extents, 0)
            self._backlog_ends.clear()
        self._topic_id = id or self._topic_id
        new = extents.keys() - self._ends.keys()
        for partition in new:
            low, high = extents[partition]
            offset = self._next.get(partition, high if at_end else low)
            self._next[partition] = self._resume_offset(partition, offset, low, high)
            # A partition that is resumed keeps its first end, which is where a report stops.
            first_end = min(high, self._backlog_ends.get(partition, high))
            self._ends[partition] = self._backlog_ends[partition] = first_end
        if new:
            self._topic.start({partition: self._next[partition] for partition in new})
        if self._follow:
            self._ends |= {partition: extent.high for partition, extent in extents.items()}
        self._has_metadata = True

    def _stop_reading(self) -> None:
        for partition in self._ends:
            self._topic.stop(partition)
        self._ends.clear()

    def _resume_offset(self, partition: int, offset: int, low: int, high: int) -> int:
        """Where to go on reading. Counts a loss if ``offset`` no longer exists."""
        place = f"{self._topic.name}[{partition}]"
        if offset > high:
            if self._topic_id is None and high < offset * _KEPT_BY_TRUNCATION:
                self._lose_old_topic(place)
                offset = 0
            else:
                detail = (
                    f"{place} ends at offset {high}, before the {offset} already read, so a "
                    "broker lost its last messages; going on from there"
                )
                self._lose("kafka_truncated", 1, detail, place)
        if offset < low:
            detail = (
                f"{low - offset:,} messages of {place} (offsets {offset} to {low - 1}) were "
                "deleted by retention before they were read"
            )
            self._lose("kafka_retention", low - offset, detail, place)
        return min(max(offset, low), high)

    def _lose_old_topic(self, place: str) -> None:
        detail = f"{place} was recreated, and any unread messages are gone; reading from its start"
        self._lose("kafka_recreated", 1, detail, place)

    def _lose(self, reason: str, count: int, detail: str, place: str) -> None:
        self._losses.append(Loss(reason, count, detail, place))
        self._notice = detail, time.monotonic() + _NOTICE_SECONDS

    def _warn(self, text: str) -> None:
        if self._notice is None or self._notice[0] != text:
            logger.warning("%s: %s", self.name, text)
        self._notice = text, time.monotonic() + _NOTICE_SECONDS

    def _fetch(self) -> list[Chunk]:
        """What is waiting, in few chunks for each partition, with `_next` moved past it."""
        drafts: defaultdict[int, list[_Draft]] = defaultdict(list)
        size = 0
        for _ in range(_TAKES_PER_READ):
            if size >= _READ_BYTES or not (taken := self._topic.take(_TAKE_MESSAGES)):
                break
            self._progress_at = time.monotonic()
            for partition, age, messages in self._runs(taken):
                own = drafts[partition]
                if not own or own[-1].age != age:
                    own.append(_Draft(age, messages[0].offset(), []))
                own[-1].parts.append(lines := self._lines(messages))
                size += len(lines)
        chunks = []
        for partition, own in drafts.items():
            stream = f"{self._topic.name}[{partition}]"
            for (backlog, written_at), offset, parts in own:
                if data := b"".join(parts):
                    file = f"{stream} from offset {offset}"
                    chunks.append(Chunk(data, stream, file, 1, backlog, written_at=written_at))
        return chunks

    def _runs(self, taken: list[Any]) -> Iterator[tuple[int, Age, list[Any]]]:
        """Messages in a row from one partition, and of one age."""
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
                yield from ((partition, *run) for run in self._by_age(messages[:old]))
            # A report ends where the topic did when it began.
            if old < len(messages) and self._follow:
                yield partition, Age(False, None), messages[old:]
        for event in events:
            self._handle(event)

    def _by_age(self, backlog: list[Any]) -> Iterator[tuple[Age, list[Any]]]:
        """What came during a restart is timed by Kafka's timestamps. An earlier backlog is not."""
        if self._resumed_at is None:
            yield Age(True, None), backlog
            return
        written_at = partial(_written_at, self._resumed_at)
        # Producers set the timestamps, so they come in any order.
        stamps = list(map(itemgetter(1), map(type(backlog[0]).timestamp, backlog)))
        if (oldest := written_at(min(stamps))) == written_at(max(stamps)):
            yield Age(True, oldest), backlog
        else:
            runs = groupby(backlog, lambda message: written_at(message.timestamp()[1]))
            yield from ((Age(True, at), list(run)) for at, run in runs)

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
            # The offset has gone, perhaps with the topic. Fresh metadata says where to go on.
            if partition in self._ends:
                self._stop_reading()
                self._metadata, self._metadata_due, self._has_metadata = None, 0.0, False
        elif kind != "GROUP_AUTHORIZATION_FAILED":  # We have no use for the group.
            self._warn(self._topic.describe(event.error()))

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


def _written_at(now: float, milliseconds: int) -> float | None:
    """A message's timestamp, rounded down no more finely than a window that holds it can tell."""
    seconds = min(milliseconds / 1000, now)
    step = 2.0 ** int(math.log2(max(1, (now - seconds) / WINDOW_BUCKETS)))
    return seconds - seconds % step if seconds > 0 else None


def _is_event(message: Any) -> bool:
    return any(
        name == "ce_specversion" or (name == "type" and (value or b"").startswith(_SELDON_TYPE))
        for name, value in message.headers() or ()
    )


def _message_lines(message: Any) -> bytes:
    value: bytes = message.value()
    if _is_event(message):
        headers = [(k, v.decode(errors="replace")) for k, v in message.headers() if v is not None]
        if "ce_specversion" not in dict(headers):  # Seldon Core's logger leaves out the prefix.
            headers = [(f"ce_{name}", text) for name, text in headers]
        return cloud_event(headers, value)
    if value.startswith(b"\0"):
        value = value[_SCHEMA_PREFIX_BYTES:]
        if not value.startswith((b"{", b"[")):
            return b"a binary message, such as Avro or Protobuf; only JSON can be read\n"
    return as_lines(value)
