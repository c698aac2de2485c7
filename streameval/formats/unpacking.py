"""--unpack for CSV and Parquet: their rows become JSON Lines, which is what envelopes read."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
import pyarrow as pa

from streameval.formats import cells
from streameval.formats.arrays import Array
from streameval.formats.fields import Chooser
from streameval.formats.jsonl import JsonLines
from streameval.formats.stream import Lines, Stream
from streameval.formats.table import Table, Tally


def unpacked(tables: Iterable[Table], chooser: Chooser, rejected: Tally) -> Iterator[Table]:
    for table in tables:
        rows = zip(*(_values(table.load(key)) for key in table.keys), strict=True)
        records = (dict(zip(table.keys, row, strict=True)) for row in rows)
        wrapped = Lines(msgspec.json.Encoder().encode_lines(records), table.lines)
        lines = Stream("jsonl", chooser).unwrap(wrapped, True, rejected)
        yield from JsonLines(chooser.matters, rejected).tables(lines.data, lines.numbers)


def _values(column: Array) -> list[Any]:
    texts = cells.as_text(column).to_pylist()
    if pa.types.is_nested(column.type):
        return [msgspec.Raw(text or b"null") for text in texts]
    return [text.decode(errors="replace") or None for text in texts]
