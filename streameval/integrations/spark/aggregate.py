"""All that travels from executors to the driver: summaries and counts, never rows.

Aggregates merge in any order. Their size follows the models, slices and buckets that they cover.
Each carries its format and a fingerprint of the settings, and is refused if either differs.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from math import inf, nan
from typing import NamedTuple

import msgspec
import numpy as np

from streameval.batch import Ints
from streameval.errors import StateError
from streameval.history.intake import Intake
from streameval.monitor.record_counts import RecordCounts
from streameval.status import Slice
from streameval.summary import Summary
from streameval.utils import codec
from streameval.windows import Bucket

FORMAT = 3

SummaryBySlice = Mapping[Slice | None, Summary]


class OutcomeKind(StrEnum):
    FIRST = "first"  # outcomes with their first label
    CORRECTION = "correction"  # what to add to earlier ones, so some counts are negative
    HELD = "held"  # outcomes that count once their wait is over


class PartKey(NamedTuple):
    kind: str
    model: str
    # Epoch-aligned: a bucket of each window, a period, or a step of the label wait.
    bucket: tuple[int, ...]


class CountKey(NamedTuple):
    name: str
    model: str = ""
    bucket: int = 0


@dataclass
class BucketSummaries:
    """One model's outcomes in one bucket, whole and by slice."""

    time: float = nan  # when the latest became known
    buckets: defaultdict[Slice | None, Bucket] = field(
        default_factory=lambda: defaultdict(lambda: Bucket())
    )

    def add(self, summaries: SummaryBySlice, time: float) -> None:
        self.time = float(np.fmax(self.time, time))
        for key, summary in summaries.items():
            self.buckets[key].add(summary)

    def summaries(self) -> SummaryBySlice:
        return {key: bucket.summary() for key, bucket in self.buckets.items()}

    def to_bytes(self) -> bytes:
        return codec.encode([self.time, [(key, b.to_bytes()) for key, b in self.buckets.items()]])

    @classmethod
    def from_bytes(cls, data: bytes) -> BucketSummaries:
        time, stored = codec.decode(data)
        buckets = {key and Slice(*key): Bucket(packed) for key, packed in stored}
        return cls(time, defaultdict(Bucket, buckets))


class _EncodedAggregate(msgspec.Struct):
    record_counts: bytes
    parts: list[tuple[PartKey, bytes]]
    counts: list[tuple[CountKey, int]]
    latest: list[tuple[CountKey, float]]
    id_shapes: dict[str, str]
    history: dict[str, bytes]


@dataclass
class Aggregate:
    record_counts: RecordCounts = field(default_factory=RecordCounts)
    parts: defaultdict[PartKey, BucketSummaries] = field(
        default_factory=lambda: defaultdict(BucketSummaries)
    )
    counts: Counter[CountKey] = field(default_factory=Counter)
    latest: dict[CountKey, float] = field(default_factory=dict)
    id_shapes: dict[str, str] = field(default_factory=dict)  # by role
    # By model. An executor's intake of rows, or the sum of those that were sent.
    history: dict[str, Intake] = field(default_factory=dict)

    def note_time(self, key: CountKey, time: float) -> None:
        if time > self.latest.get(key, -inf):
            self.latest[key] = float(time)

    def count_each(self, name: str, model: str, buckets: Ints, sign: int = 1) -> None:
        for bucket, count in zip(*np.unique(buckets, return_counts=True), strict=True):
            self.counts[CountKey(name, model, int(bucket))] += sign * int(count)

    def histograms(self, name: str) -> defaultdict[str, dict[int, int]]:
        """For each model, the counts by bucket."""
        found: defaultdict[str, dict[int, int]] = defaultdict(dict)
        for key, count in self.counts.items():
            if count and key.name == name:
                found[key.model][key.bucket] = count
        return found

    def models(self) -> set[str]:
        return {key.model for key in self.counts} - {""}

    def merge(self, other: Aggregate) -> None:
        add_record_counts(self.record_counts, other.record_counts, log=False)
        for key, part in other.parts.items():
            self.parts[key].add(part.summaries(), part.time)
        self.counts.update(other.counts)
        for name, time in other.latest.items():
            self.note_time(name, time)
        self.id_shapes |= other.id_shapes
        for model, intake in other.history.items():
            if self.history.setdefault(model, intake) is not intake:
                self.history[model].merge(intake)

    def to_bytes(self, fingerprint: str) -> bytes:
        parts = [(key, part.to_bytes()) for key, part in self.parts.items()]
        counts = [(key, count) for key, count in self.counts.items() if count]
        latest = list(self.latest.items())
        history = {model: intake.to_bytes() for model, intake in self.history.items()}
        body = _EncodedAggregate(
            self.record_counts.to_bytes(), parts, counts, latest, self.id_shapes, history
        )
        return codec.encode([FORMAT, fingerprint, body])

    @classmethod
    def from_bytes(cls, data: bytes, fingerprint: str) -> Aggregate:
        version, stamp, body = codec.decode(data)
        if (version, stamp) != (FORMAT, fingerprint):
            raise StateError(
                f"a summary has format {version} and settings {stamp}, where format {FORMAT} and "
                f"settings {fingerprint} were expected; install the same streameval on the driver "
                "and on every executor"
            )
        sent = msgspec.convert(body, _EncodedAggregate)
        return cls(
            RecordCounts.from_bytes(sent.record_counts),
            defaultdict(
                BucketSummaries, {key: BucketSummaries.from_bytes(part) for key, part in sent.parts}
            ),
            Counter(dict(sent.counts)),
            dict(sent.latest),
            sent.id_shapes,
            {model: Intake.from_bytes(data) for model, data in sent.history.items()},
        )


def add_record_counts(record_counts: RecordCounts, other: RecordCounts, log: bool) -> None:
    for source, records in other.read.items():
        record_counts.count_read(source, records)
    record_counts.filtered += other.filtered
    record_counts.reject(other.rejections(), "", log)
    record_counts.ignore(other.ignored_values(), "", log)
    for limit, rows in other.limits_hit.items():
        record_counts.hit_limit(limit, rows)
