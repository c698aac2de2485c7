"""The accounts: every record read is counted in exactly one place."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import msgspec

from streameval.batch.readings import count_rejection
from streameval.status import JoinStatus, Loss, Records, Rejection

logger = logging.getLogger(__name__)

# By source, then by reason.
Reasons = dict[str, dict[str, Rejection]]


class RecordCounts(msgspec.Struct):
    """Stored under these field names."""

    read: dict[str, int] = {}  # by source
    filtered: int = 0
    duplicates: int = 0  # outside the join
    rejected: Reasons = {}
    ignored: Reasons = {}
    limits_hit: dict[str, int] = {}
    lost: Reasons = {}
    quotes_no_records: bool = True  # format 1 lacks this, and its details quoted lines and cells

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
        return msgspec.msgpack.encode(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> "RecordCounts":
        stored = msgspec.msgpack.decode(data)
        if not stored.get("quotes_no_records"):
            for reasons in (*stored["rejected"].values(), *stored["ignored"].values()):
                for entry in reasons.values():
                    entry["detail"] = "streameval inspect shows the cause"
        return msgspec.convert(stored, cls)


def _enter(book: Reasons, entries: Iterable[Rejection], source: str, event: str | None) -> None:
    for entry in entries:
        reasons = book.setdefault(entry.source or source, {})
        is_first = entry.reason not in reasons
        storable = replace(
            entry,
            source=entry.source or source,
            count=int(entry.count),
            line=None if entry.line is None else int(entry.line),
            detail=entry.detail.encode(errors="replace").decode(),
            file=entry.file.encode(errors="replace").decode(),
        )
        count_rejection(reasons, storable)
        if event and is_first:
            place = (entry.file or source) + (f":{entry.line}" if entry.line else "")
            logger.warning("%s: %s (%s): %s", place, event, entry.reason, entry.detail)


def _flat(book: Reasons) -> list[Rejection]:
    return [entry for reasons in book.values() for entry in reasons.values()]


def _by_reason(book: Reasons) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for entry in _flat(book):
        counts[entry.reason] += entry.count
    return dict(counts)
