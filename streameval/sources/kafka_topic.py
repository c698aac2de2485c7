"""One Kafka topic, through a client that only reads: it joins no group and commits nothing.

No message from here holds a password or a key.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from streameval.errors import SettingsError

_ADDRESS = re.compile(r"kafka://(?P<brokers>[\w.,:\[\]-]+)/(?P<topic>[\w.-]+)/?", re.ASCII)
_SECRET_KEY = re.compile(
    r"password|secret|passphrase|key(?!.*location)|config|assertion|extensions"
)
_REQUEST_SECONDS = 5.0
# A broker that expects TLS or SASL may just hang up.
_HINT = "; check the address and --kafka security.protocol"
_DEFAULTS = {
    "client.id": "streameval",
    # The usual second's pause after a full prefetch queue would leave the reader idle.
    "fetch.queue.backoff.ms": 10,
    "socket.keepalive.enable": True,
    "log_level": 0,  # Errors reach us through the callback, which hides secrets.
}
# A fetch costs as much as hundreds of messages, so a quiet topic is fetched twice a second.
_FOLLOWING = {"fetch.min.bytes": 64 * 1024, "fetch.wait.max.ms": 500}
_REPORTING = {"fetch.wait.max.ms": 100}
_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    # Any other choice would skip lost messages silently.
    "auto.offset.reset": "error",
}
_STARTS_AT_END = {
    **dict.fromkeys(("earliest", "smallest", "beginning"), False),
    **dict.fromkeys(("latest", "largest", "end"), True),
}


class OffsetRange(NamedTuple):
    """The first offset that a partition still holds, and the one after its last."""

    low: int
    high: int


class TopicMetadata(NamedTuple):
    id: str | None  # None if the brokers give topics no id, as before Kafka 2.8
    extents: dict[int, OffsetRange]


class TopicUnreadable(Exception):
    """The topic cannot be read at the moment."""


class Topic:
    def __init__(
        self, source: str, options: Iterable[tuple[str, str]], follow: bool, identity: str
    ) -> None:
        address = _ADDRESS.fullmatch(source)
        if address is None:
            # Not quoted, as what is wrong with it may be that it holds a password.
            raise SettingsError(
                "write a Kafka source as kafka://HOST:PORT[,HOST:PORT]/TOPIC, "
                "and give credentials and other client settings with --kafka KEY=VALUE"
            )
        try:
            import confluent_kafka.admin
        except ImportError:
            raise SettingsError(f'{source} needs the kafka extra: pip install ".[kafka]"') from None
        given = dict(options)
        self.name = address["topic"]
        self.starts_at_end = _starts_at_end(given)
        self._kafka = confluent_kafka
        self._secrets = [text for key, text in given.items() if text and _SECRET_KEY.search(key)]
        self._last_error: str | None = None
        # The client requires a group name even when it is told which partitions to read.
        config = {**_DEFAULTS, **(_FOLLOWING if follow else _REPORTING)}
        config |= {"group.id": f"streameval-{identity}", **given, **_FIXED}
        config["bootstrap.servers"] = address["brokers"]
        try:
            self._consumer = confluent_kafka.Consumer(config | {"error_cb": lambda _: None})
            # A client takes one call at a time, so slow metadata requests need another.
            self._metadata_client = confluent_kafka.Consumer(
                config | {"error_cb": self._note_error}
            )
            self._admin = confluent_kafka.admin.AdminClient(config)
        except (confluent_kafka.KafkaException, TypeError, ValueError) as error:
            raise SettingsError(f"--kafka: {self.describe(error.args[0])}") from None

    def metadata(self, known_id: str | None, known: Collection[int]) -> TopicMetadata:
        """The id, and the extent of each partition that is not yet known. Waits on the network."""
        try:
            cluster = self._metadata_client.list_topics(self.name, timeout=_REQUEST_SECONDS)
            topic = cluster.topics[self.name]
            self._metadata_client.poll(0)
            self._last_error = None
            if topic.error is not None:
                raise TopicUnreadable(
                    f"cannot read topic {self.name}: {self.describe(topic.error)}"
                )
            if offline := [each.id for each in topic.partitions.values() if each.leader < 0]:
                raise TopicUnreadable(f"partition {offline[0]} of {self.name} has no leader")
            id = (
                self._id(known_id) if known_id or cluster.controller_id in cluster.brokers else None
            )
            known = known if id == known_id else ()
            extents = {each: self._extent(each) for each in topic.partitions if each not in known}
            if extents:
                # Or the reader may wait a second before it looks for these partitions' leaders.
                self._consumer.list_topics(self.name, timeout=_REQUEST_SECONDS)
            return TopicMetadata(id, extents)
        except self._kafka.KafkaException as error:
            self._metadata_client.poll(0)
            cause = self._last_error or self.describe(error.args[0]) + _HINT
            raise TopicUnreadable(f"cannot reach Kafka: {cause}") from None

    def start(self, offsets: Mapping[int, int]) -> None:
        places = [self._partition(partition, offset) for partition, offset in offsets.items()]
        self._consumer.incremental_assign(places)

    def stop(self, partition: int) -> None:
        self._consumer.incremental_unassign([self._partition(partition)])

    def take(self, count: int) -> list[Any]:
        """Messages and events that have already been fetched."""
        taken: list[Any] = self._consumer.consume(count, timeout=0)
        return taken

    def fetched_high(self, partition: int) -> int:
        """A partition's end as of the last fetch, or a negative number before the first."""
        return int(self._consumer.get_watermark_offsets(self._partition(partition), cached=True)[1])

    def describe(self, error: Any) -> str:
        text: str = error.str() if isinstance(error, self._kafka.KafkaError) else str(error)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def close(self) -> None:
        self._consumer.close()
        self._metadata_client.close()

    def _id(self, known_id: str | None) -> str | None:
        names = self._kafka.TopicCollection([self.name])
        try:
            answer = self._admin.describe_topics(names, request_timeout=_REQUEST_SECONDS)[self.name]
            id = answer.result().topic_id
        except self._kafka.KafkaException:
            if known_id:
                raise
            return None  # Some services speak only part of Kafka's protocol.
        finally:
            self._admin.poll(0)  # or its error events would pile up
        return str(id) if id.get_most_significant_bits() else None

    def _extent(self, partition: int) -> OffsetRange:
        extent = self._metadata_client.get_watermark_offsets(
            self._partition(partition), timeout=_REQUEST_SECONDS
        )
        if extent is None:
            raise TopicUnreadable(f"no broker answers for partition {partition} of {self.name}")
        return OffsetRange(*extent)

    def _partition(self, partition: int, *offset: int) -> Any:
        return self._kafka.TopicPartition(self.name, partition, *offset)

    def _note_error(self, error: Any) -> None:
        # The errors of single brokers say why: a refused connection, a certificate, a password.
        if error.name() != "_ALL_BROKERS_DOWN":
            self._last_error = self.describe(error) + _HINT * (error.name() == "_TRANSPORT")


def _starts_at_end(given: dict[str, str]) -> bool:
    start = given.get("auto.offset.reset", "earliest").lower()
    if start not in _STARTS_AT_END:
        raise SettingsError("--kafka auto.offset.reset must be earliest or latest")
    return _STARTS_AT_END[start]
