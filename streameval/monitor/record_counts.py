"""Record counts: every record read is counted in exactly one place."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from streameval.batch.readings import count_rejection
from streameval.status import JoinStatus, Loss, Records, Rejection
from streameval.utils.text import encodable

logger = logging.getLogger(__name__)

# By source, then by reason.
Reasons = dict[str, dict[str, Rejection]]


class RecordCounts(msgspec.Struct):
    """Stored under these field names, and those of `Rejection`."""

    read: dict[str, int] = {}  # by source
    filtered: int = 0
    duplicates: int = 0  # outside the join
    rejected: Reasons = {}
    ignored: Reasons = {}
    limits_hit: dict[str, int] = {}
    lost: Reasons = {}
    quotes_no_records: bool = False  # as stored. In format 1, details quoted lines and cells.

    def count_read(self, source: str, records: int) -> None:
        self.read[source] = self.read.get(source, 0) + records

    def reject(self, rejections: Iterable[Rejection], source: str, log: bool = False) -> None:
        _enter(self.rejected, rejections, source, "rejected a record" if log else None)

    def forget_rejections(self, source: str) -> None:
        self.count_read(source, -sum(each.count for each in self.rejected.pop(source, {}).values()))

    def ignore(self, values: Iterable[Rejection], source: str, log: bool = False) -> None:
        _enter(self.ignored, values, source, "ignored a value" if log else None)

    def lose(self, losses: Iterable[Loss], source: str) -> None:
        for loss in losses:
            logger.warning("%s: data was lost (%s): %s", source, loss.reason, loss.detail)
            _enter(self.lost, [loss], source, None)

    def losses(self) -> list[Rejection]:
        return _flat(self.lost)

    def hit_limit(self, limit: str, rows: int) -> None:
        self.limits_hit[limit] = self.limits_hit.get(limit, 0) + rows

    def rejections(self) -> list[Rejection]:
        return _flat(self.rejected)

    def ignored_values(self) -> list[Rejection]:
        return _flat(self.ignored)

    def records(self, evaluated: int, pending: int, join: JoinStatus | None) -> Records:
        join = join or JoinStatus()
        return Records(
            read=sum(self.read.values()),
            evaluated=evaluated,
            pending=pending,
            expired=sum(model.expired for model in join.models.values()),
            filtered=self.filtered,
            duplicates=self.duplicates + join.duplicates,
            matched_labels=join.matched_labels,
            unmatched_labels=join.unmatched_labels,
            expired_labels=join.expired_labels,
            rejected=_by_reason(self.rejected),
            ignored_values=_by_reason(self.ignored),
        )

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(msgspec.structs.replace(self, quotes_no_records=True))

    @classmethod
    def from_bytes(cls, data: bytes) -> "RecordCounts":
        counts = msgspec.msgpack.decode(data, type=cls)
        if not counts.quotes_no_records:
            for reasons in (*counts.rejected.values(), *counts.ignored.values()):
                for reason, each in reasons.items():
                    reasons[reason] = replace(each, detail="streameval inspect shows the cause")
        return counts


def _enter(
    by_source: Reasons, entries: Iterable[Rejection], source: str, event: str | None
) -> None:
    for entry in entries:
        reasons = by_source.setdefault(entry.source or source, {})
        is_first = entry.reason not in reasons
        storable = replace(
            entry,
            source=encodable(entry.source or source),
            count=int(entry.count),
            line=None if entry.line is None else int(entry.line),
            detail=encodable(entry.detail),
            file=encodable(entry.file),
        )
        count_rejection(reasons, storable)
        if event and is_first:
            place = (entry.file or source) + (f":{entry.line}" if entry.line else "")
            logger.warning("%s: %s (%s): %s", place, event, entry.reason, entry.detail)


def _flat(by_source: Reasons) -> list[Rejection]:
    return [entry for reasons in by_source.values() for entry in reasons.values()]


def _by_reason(by_source: Reasons) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for entry in _flat(by_source):
        counts[entry.reason] += entry.count
    return dict(counts)
