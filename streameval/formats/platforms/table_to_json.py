"""--unpack for CSV and Parquet: their rows become JSON Lines, which is what envelopes read."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.formats.cells import arrays, convert
from streameval.formats.cells.arrays import Array
from streameval.formats.fields.chooser import FieldChooser
from streameval.formats.platforms import bulk
from streameval.formats.stream import Lines, Stream
from streameval.formats.table import RecordTable, RejectionCounts


def unpacked(
    tables: Iterable[RecordTable], stream: Stream, rejected: RejectionCounts
) -> Iterator[Lines]:
    """The tables must come in order, as the stream's envelope learns from them."""
    for table in filter(len, tables):
        yield stream.unwrap(Lines(_json_lines(table, stream.chooser), table.lines), True, rejected)


def _json_lines(table: RecordTable, chooser: FieldChooser) -> bytes:
    roots = {name for field in chooser.settings.unpack for name in (field, field.split(".")[0])}
    parts: list[Array | bytes] = []
    for key in dict.fromkeys(table.keys):
        column: Array = table.load(key)
        # Unpacking drops the other nested fields, which are the slowest to write.
        if not pa.types.is_nested(column.type) or key in roots or chooser.matters(key):
            parts += (b"," if parts else b"{") + msgspec.json.encode(key) + b":", _json(column)
    return arrays.bytes_of(bulk.joined(*parts, b"}\n")) if parts else b"{}\n" * len(table)


def _json(column: Array) -> Array:
    text = values = convert.as_text(column)
    if not pa.types.is_nested(column.type):
        content = arrays.content(text)
        for mark in '\\"':
            if (content == ord(mark)).any():
                values = pc.replace_substring(values, mark, "\\" + mark)
        values = bulk.joined(b'"', values, b'"')
        if (content.view(np.int8) < ord(" ")).any():  # control characters, or past ASCII
            rows = np.flatnonzero(convert.matching(text, "[^ -~]"))
            odd = (cell.decode(errors="replace") for cell in bulk.take(text, rows).to_pylist())
            values = arrays.replace_cells(values, rows, list(map(msgspec.json.encode, odd)))
    filled = arrays.from_numpy(arrays.filled(text))
    return pc.if_else(filled, values, arrays.text_column([b"null"])[0])
