"""Record counts: every record read is counted in exactly one place."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import TypedDict

import msgspec

from streameval.batch.readings import count_rejection
from streameval.status import JoinStatus, Loss, Records, Rejection
from streameval.utils.text import encodable

logger = logging.getLogger(__name__)

# By source, then by reason.
Reasons = dict[str, dict[str, Rejection]]


class _StoredRejection(TypedDict):
    reason: str
    count: int
    detail: str
    file: str
    line: int | None
    source: str


_StoredReasons = dict[str, dict[str, _StoredRejection]]


class _StoredRecordCounts(msgspec.Struct):
    read: dict[str, int]
    filtered: int
    rejected: _StoredReasons
    ignored: _StoredReasons
    limits_hit: dict[str, int]
    # Format 1 lacks the rest, and its details quoted lines and cells.
    duplicates: int = 0
    lost: _StoredReasons = {}
    quotes_no_records: bool = False


class RecordCounts(msgspec.Struct):
    read: dict[str, int] = {}  # by source
    filtered: int = 0
    duplicates: int = 0  # outside the join
    rejected: Reasons = {}
    ignored: Reasons = {}
    limits_hit: dict[str, int] = {}
    lost: Reasons = {}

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
        stored = _StoredRecordCounts(
            read=self.read,
            filtered=self.filtered,
            rejected=_stored(self.rejected),
            ignored=_stored(self.ignored),
            limits_hit=self.limits_hit,
            duplicates=self.duplicates,
            lost=_stored(self.lost),
            quotes_no_records=True,
        )
        return msgspec.msgpack.encode(stored)

    @classmethod
    def from_bytes(cls, data: bytes) -> "RecordCounts":
        stored = msgspec.msgpack.decode(data, type=_StoredRecordCounts)
        detail = None if stored.quotes_no_records else "streameval inspect shows the cause"
        return cls(
            read=stored.read,
            filtered=stored.filtered,
            duplicates=stored.duplicates,
            rejected=_restored(stored.rejected, detail),
            ignored=_restored(stored.ignored, detail),
            limits_hit=stored.limits_hit,
            lost=_restored(stored.lost, None),
        )


def _stored(by_source: Reasons) -> _StoredReasons:
    def one(each: Rejection) -> _StoredRejection:
        return _StoredRejection(
            reason=each.reason,
            count=each.count,
            detail=each.detail,
            file=each.file,
            line=each.line,
            source=each.source,
        )

    return {source: {k: one(v) for k, v in own.items()} for source, own in by_source.items()}


def _restored(by_source: _StoredReasons, detail: str | None) -> Reasons:
    """``detail`` replaces the stored ones."""

    def one(each: _StoredRejection) -> Rejection:
        text = detail or each["detail"]
        return Rejection(
            each["reason"], each["count"], text, each["file"], each["line"], each["source"]
        )

    return {source: {k: one(v) for k, v in own.items()} for source, own in by_source.items()}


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
