"""JSON after a logger's text prefix, such as ``2025-03-04 10:15:00 INFO scored {"id": 1}``."""

from __future__ import annotations

import re

import pyarrow as pa

from streameval.formats.cells import arrays, convert
from streameval.formats.platforms.base import Envelope, sample_records, split_lines
from streameval.formats.platforms.block import Block
from streameval.formats.platforms.logs import column_of, emit, find_record
from streameval.formats.platforms.unwrapped import Unwrapped
from streameval.settings.schema import Settings

_TIME = re.compile(rb"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?")
_NOT_BLANK = r"[^\s\v]"
_SAMPLE_LINES = 200


class Prefixed(Envelope):
    name = "prefixed"

    @staticmethod
    def recognises(sample: bytes, settings: Settings) -> bool:
        lines = sample.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
        texts = [line for line in lines if not line.lstrip(b"\xef\xbb\xbf \t").startswith(b"{")]
        prefixed = len(list(sample_records(b"\n".join(map(find_record, texts)))))
        return prefixed > 0 and prefixed >= len(lines) - len(texts)

    def unwrap(self, data: bytes, last: bool) -> Unwrapped:
        # A logger's own time seldom names its zone, so it is used only when asked for.
        timed = "log_time" in (self.settings.time_field, self.settings.label_time_field)
        if not timed and (found := self.in_bulk(data)):
            return found[0]
        result = Unwrapped()
        lines = split_lines(data, result)
        texts = column_of([line if line.strip() else None for line in lines])
        times = arrays.text_column(list(map(_prefix_time, lines))) if timed else None
        return emit(texts, times, result)

    def usual(self, block: Block) -> Unwrapped:
        bounds = arrays.offsets(block.texts)
        texts = arrays.spans(block.data, bounds[:-1], bounds[1:] - 1)
        return emit(
            arrays.only(texts, convert.matching(texts, _NOT_BLANK)).view(pa.binary()),
            None,
            Unwrapped(),
        )


def _prefix_time(line: bytes) -> bytes:
    found = _TIME.search(line.partition(b'{"')[0])
    return b'"%b"' % found[0].replace(b",", b".") if found else b"null"
