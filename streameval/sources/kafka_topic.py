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
_ASK_SECONDS = 5.0
_DEFAULTS = {
    "client.id": "streameval",
    "fetch.wait.max.ms": 100,
    # The usual second's pause after a full prefetch queue would leave the reader idle.
    "fetch.queue.backoff.ms": 10,
    "socket.keepalive.enable": True,
    "log_level": 0,  # Errors reach us through the callback, which hides secrets.
}
_FIXED = {
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    # Any other choice would jump over lost messages without a word.
    "auto.offset.reset": "error",
}
_STARTS_AT_END = {
    **dict.fromkeys(("earliest", "smallest", "beginning"), False),
    **dict.fromkeys(("latest", "largest", "end"), True),
}


class Extent(NamedTuple):
    """The first offset that a partition still holds, and the one after its last."""

    low: int
    high: int


class Unreadable(Exception):
    """The topic cannot be read at the moment."""


class Topic:
    def __init__(self, source: str, options: Iterable[tuple[str, str]], identity: str) -> None:
        address = _ADDRESS.fullmatch(source)
        if address is None:
            # Not quoted, as what is wrong with it may be that it holds a password.
            raise SettingsError(
                "write a Kafka source as kafka://HOST:PORT[,HOST:PORT]/TOPIC, "
                "and give credentials and other client settings with --kafka KEY=VALUE"
            )
        try:
            import confluent_kafka
        except ImportError:
            raise SettingsError(f'{source} needs the kafka extra: pip install ".[kafka]"') from None
        given = dict(options)
        self.name = address["topic"]
        self.starts_at_end = _starts_at_end(given)
        self._kafka = confluent_kafka
        self._secrets = [text for key, text in given.items() if text and _SECRET_KEY.search(key)]
        self._last_error: str | None = None
        # The client insists on a group's name even when it is told which partitions to read.
        config = {**_DEFAULTS, "group.id": f"streameval-{identity}", **given, **_FIXED}
        config["bootstrap.servers"] = address["brokers"]
        try:
            self._consumer = confluent_kafka.Consumer(config | {"error_cb": lambda _: None})
            # A client takes one call at a time, so slow questions must go through another.
            self._scout = confluent_kafka.Consumer(config | {"error_cb": self._remember})
        except (confluent_kafka.KafkaException, TypeError, ValueError) as error:
            raise SettingsError(f"--kafka: {self.describe(error.args[0])}") from None

    def survey(self, known: Collection[int]) -> dict[int, Extent]:
        """The extent of each partition that is not yet known. Waits on the network."""
        try:
            topic = self._scout.list_topics(self.name, timeout=_ASK_SECONDS).topics[self.name]
            self._scout.poll(0)
            self._last_error = None
            if topic.error is not None:
                raise Unreadable(f"cannot read topic {self.name}: {self.describe(topic.error)}")
            if offline := [each.id for each in topic.partitions.values() if each.leader < 0]:
                raise Unreadable(f"partition {offline[0]} of {self.name} has no leader")
            extents = {each: self._extent(each) for each in topic.partitions if each not in known}
            if extents:
                # Or the reader may wait a second before it looks for these partitions' leaders.
                self._consumer.list_topics(self.name, timeout=_ASK_SECONDS)
            return extents
        except self._kafka.KafkaException as error:
            self._scout.poll(0)
            # A broker that expects TLS or SASL may just hang up, which the client does not report.
            hint = "check the address and --kafka security.protocol"
            cause = self._last_error or f"{self.describe(error.args[0])}; {hint}"
            raise Unreadable(f"cannot reach Kafka: {cause}") from None

    def start(self, offsets: Mapping[int, int]) -> None:
        places = [self._place(partition, offset) for partition, offset in offsets.items()]
        self._consumer.incremental_assign(places)

    def stop(self, partition: int) -> None:
        self._consumer.incremental_unassign([self._place(partition)])

    def take(self, count: int) -> list[Any]:
        """Messages and events that have already been fetched."""
        taken: list[Any] = self._consumer.consume(count, timeout=0)
        return taken

    def fetched_high(self, partition: int) -> int:
        """A partition's end as of the last fetch, or a negative number before the first."""
        return int(self._consumer.get_watermark_offsets(self._place(partition), cached=True)[1])

    def describe(self, error: Any) -> str:
        text: str = error.str() if isinstance(error, self._kafka.KafkaError) else str(error)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def close(self) -> None:
        self._consumer.close()
        self._scout.close()

    def _extent(self, partition: int) -> Extent:
        extent = self._scout.get_watermark_offsets(self._place(partition), timeout=_ASK_SECONDS)
        if extent is None:
            raise Unreadable(f"no broker answers for partition {partition} of {self.name}")
        return Extent(*extent)

    def _place(self, partition: int, *offset: int) -> Any:
        return self._kafka.TopicPartition(self.name, partition, *offset)

    def _remember(self, error: Any) -> None:
        # The errors of single brokers say why: a refused connection, a certificate, a password.
        if error.name() != "_ALL_BROKERS_DOWN":
            self._last_error = self.describe(error)


def _starts_at_end(given: dict[str, str]) -> bool:
    start = given.get("auto.offset.reset", "earliest").lower()
    if start not in _STARTS_AT_END:
        raise SettingsError("--kafka auto.offset.reset must be earliest or latest")
    return _STARTS_AT_END[start]
