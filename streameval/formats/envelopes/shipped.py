"""An application's line as a log shipper forwards it: as text, in ``message`` or ``log``.

The shipper's time is when it read the line, so it counts only if the line has none of its own.
"""

from __future__ import annotations

from typing import Any

import msgspec

from streameval.formats.envelopes.base import (
    RecordEnvelope,
    Row,
    Unusual,
    has_answer,
    named_fields,
    parse,
    plain_record,
    role_of,
    sample_records,
)
from streameval.formats.envelopes.logs import find_record
from streameval.settings.schema import Role, Settings

FIELDS = ("message", "log")  # Vector's and Fluent Bit's
_READING_TIMES = ("timestamp", "@timestamp", "time", "date")


class _Usual(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """An event of Vector's file source or Fluent Bit's tail input, with nothing added."""

    message: str = ""
    log: str = ""
    timestamp: msgspec.Raw = msgspec.Raw()
    date: msgspec.Raw = msgspec.Raw()
    file: str = ""
    host: str = ""
    source_type: str = ""


_decode_usual = msgspec.json.Decoder(_Usual).decode_lines


class Shipped(RecordEnvelope):
    name = "shipped"

    def __init__(self, settings: Settings, role: Role) -> None:
        super().__init__(settings, role)
        named = named_fields(settings)
        self._reading_times = [key for key in _READING_TIMES if key not in named]
        self._names_outer_field = not named.isdisjoint(_Usual.__struct_fields__)

    @staticmethod
    def recognises(sample: bytes, settings: Settings) -> bool:
        def carries_a_record(record: Row) -> bool:
            inner = sample_records(find_record(_text(record).encode(errors="replace")))
            return not has_answer(record, settings) and any(
                has_answer(each, settings) or "id" in map(role_of, each) for each in inner
            )

        return b'\\"' in sample and any(map(carries_a_record, sample_records(sample)))

    def usual_rows(self, block: bytes) -> list[Any]:
        if self._names_outer_field:
            raise Unusual
        events = _decode_usual(block)
        texts = [(event.message or event.log).encode() for event in events]
        if b"\n" in b"".join(texts) or {(text[:2], text[-1:]) for text in texts} != {(b'{"', b"}")}:
            raise Unusual
        times = (event.timestamp or event.date or b"null" for event in events)
        timed = zip(times, texts, strict=True)
        return [msgspec.Raw(b'{"log_time":%b,%b' % (time, text[1:])) for time, text in timed]

    def rows(self, line: bytes) -> list[Row]:
        [record] = rows = plain_record(line)
        text = _text(record)
        if not (found := find_record(text.encode())):
            return rows if not text or has_answer(record, self.settings) else []
        for key in FIELDS:
            record.pop(key, None)
        for key in self._reading_times:
            if key in record:
                record.setdefault("log_time", record.pop(key))
        record.update(parse(found))
        return rows


def _text(record: Row) -> str:
    text = record.get("message") or record.get("log")
    return text if type(text) is str else ""
