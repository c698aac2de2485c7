"""--unpack for CSV and Parquet: their rows become JSON Lines, which is what platforms read."""

from collections.abc import Callable, Collection

import msgspec
import pyarrow as pa

from streameval.formats.cells import convert
from streameval.formats.cells.arrays import Array
from streameval.formats.table import RecordTable


def json_lines(
    table: RecordTable, unpack: Collection[str], matters: Callable[[str], bool]
) -> bytes:
    roots = {name for field in unpack for name in (field, field.split(".")[0])}
    columns: dict[str, Array] = {key: table.load(key) for key in table.keys}
    # Unpacking drops the other nested fields, which are the slowest to write.
    values = {
        key: _values(column)
        for key, column in columns.items()
        if not pa.types.is_nested(column.type) or key in roots or matters(key)
    }
    rows = [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)]
    return msgspec.json.Encoder().encode_lines(rows) or b"{}\n" * len(table)


def _values(column: Array) -> list[object]:
    cells = convert.as_text(column).to_pylist()
    if pa.types.is_nested(column.type):
        return [msgspec.Raw(cell) if cell else None for cell in cells]
    return [cell.decode(errors="replace") or None for cell in cells]
