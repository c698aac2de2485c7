"""--unpack for CSV and Parquet: their rows become JSON Lines, which is what envelopes read."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import pyarrow as pa

from streameval.formats import cells
from streameval.formats.arrays import Array
from streameval.formats.interpreter import Interpreter
from streameval.formats.jsonl import JsonLines
from streameval.formats.stream import Lines, Stream
from streameval.formats.table import Table


def unpacked(tables: Iterable[Table], reading: Interpreter) -> Iterator[Table]:
    for table in tables:
        rows = zip(*(_values(table.load(key)) for key in table.keys), strict=True)
        records = (dict(zip(table.keys, row, strict=True)) for row in rows)
        wrapped = Lines(msgspec.json.Encoder().encode_lines(records), table.lines)
        lines, filtered = Stream("jsonl", reading.chooser).unwrap(wrapped, True, reading.rejected)
        reading.filtered += filtered
        yield from JsonLines(reading.chooser.matters, reading.rejected).tables(*lines)


def _values(column: Array) -> list[Any]:
    texts = cells.as_text(column).to_pylist()
    if pa.types.is_nested(column.type):
        return [msgspec.Raw(text or b"null") for text in texts]
    return [text.decode(errors="replace") or None for text in texts]
