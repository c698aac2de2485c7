"""An application's line as a log shipper forwards it: as text, in ``message`` or ``log``.

The shipper's time is when it read the line, so it counts only if the line has none of its own.
"""

from __future__ import annotations

import pyarrow as pa

from streameval.formats.cells import convert
from streameval.formats.platforms import bulk
from streameval.formats.platforms.base import (
    RecordEnvelope,
    has_answer,
    named_fields,
    parse,
    plain_record,
    role_of,
    sample_records,
)
from streameval.formats.platforms.batches import Row
from streameval.formats.platforms.block import Block
from streameval.formats.platforms.bulk import TEXT, require
from streameval.formats.platforms.logs import emit, find_record, quoted
from streameval.formats.platforms.unwrapped import Unwrapped
from streameval.formats.table import example_of
from streameval.formats.usual_names import plain
from streameval.settings.schema import Role, Settings

FIELDS = ("message", "log")  # Vector's and Fluent Bit's
_ONE_RECORD = r'^[^\n{]*\{"[^\n]*\}\s*$'
_READING_TIMES = ("timestamp", "@timestamp", "time", "date")


class Shipped(RecordEnvelope):
    name = "shipped"

    def __init__(self, settings: Settings, role: Role) -> None:
        super().__init__(settings, role)
        self._named = {plain(name.split(".")[0]) for name in named_fields(settings)}
        self._reading_times = [key for key in _READING_TIMES if key not in named_fields(settings)]

    @staticmethod
    def recognises(sample: bytes, settings: Settings) -> bool:
        def carries_a_record(record: Row) -> bool:
            inner = sample_records(find_record(_text(record).encode(errors="replace")))
            return not has_answer(record, settings) and any(
                has_answer(each, settings) or "id" in map(role_of, each) for each in inner
            )

        return b'\\"' in sample and any(map(carries_a_record, sample_records(sample)))

    def usual(self, block: Block) -> Unwrapped:
        """Events of which only the line and its time can matter."""
        event = block.read()
        lines = [key for key in FIELDS if key in event]
        times = [key for key in self._reading_times if key in event]
        others = event.keys() - {*lines, *times}
        require(len(lines) == 1 and event[lines[0]].type == TEXT)
        require(not any(role_of(key) or plain(key) in self._named for key in others))
        nested = example_of([bulk.first_row({key: event[key] for key in others})])
        leaves = {path.split(".")[-1]: v for path, v in nested.items() if type(v) is not dict}
        require(not has_answer(leaves, self.settings))
        block.keep(convert.matching(event[lines[0]], _ONE_RECORD).astype(bool))
        texts = event[lines[0]].view(pa.binary())
        found = emit(texts, quoted(event[times[0]]) if times else None, Unwrapped())
        return found.moved(block.lines)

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
