"""Parquet files, and Arrow data from anywhere else, as tables. A row's line is its position."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.formats.cells import convert
from streameval.formats.cells.arrays import Array
from streameval.formats.rejections import RejectionCounts
from streameval.formats.table import RecordTable

HEAD_ROWS = 1024  # by which the columns to read are chosen
_BATCH_CELLS = 2_000_000
_BATCH_ROWS = 2**18


def table_of(data: Any, first_line: int = 1, row_bytes: float = np.inf) -> RecordTable:
    """A pyarrow Table or RecordBatch."""
    columns = dict(_flatten(data.schema.names, data.columns))
    example = {path: _example(column) for path, column in columns.items()}
    lines = np.arange(first_line, first_line + data.num_rows, dtype=np.float64)
    return RecordTable(
        lines, tuple(data.schema.names), columns.get, example, varied=False, row_bytes=row_bytes
    )


def _flatten(names: list[str], columns: list[Any]) -> Iterator[tuple[str, Array]]:
    for name, column in zip(names, columns, strict=True):
        array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        if (plain := _without_views(array.type)) != array.type:
            array = array.cast(plain)
        yield name, array
        if pa.types.is_struct(array.type):
            yield from _flatten([f"{name}.{each.name}" for each in array.type], array.flatten())


def _without_views(kind: Any) -> Any:
    """Arrow cannot pick rows from views of text."""
    if pa.types.is_struct(kind):
        return pa.struct([each.with_type(_without_views(each.type)) for each in kind])
    if pa.types.is_map(kind):
        parts = _without_views(kind.key_type), _without_views(kind.item_type)
        return kind if parts == (kind.key_type, kind.item_type) else pa.map_(*parts)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        items = _without_views(kind.value_type)
        return kind if items == kind.value_type else pa.list_(items)
    if pa.types.is_string_view(kind):
        return pa.string()
    return pa.binary() if pa.types.is_binary_view(kind) else kind


def _example(column: Array) -> Any:
    if pa.types.is_struct(column.type) or pa.types.is_map(column.type):
        return {}
    if pa.types.is_nested(column.type):
        return []
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return 0
    if "string" not in str(column.type) and not pa.types.is_decimal(column.type):
        return None
    return b"".join(convert.as_text(column.slice(0, 1)).to_pylist()).decode(errors="replace")


def _batch_rows(metadata: Any) -> int:
    """As many rows as hold a moderate number of values and bytes, arrays included."""
    groups = [metadata.row_group(index) for index in range(min(metadata.num_row_groups, 4))]
    rows = sum(group.num_rows for group in groups)
    values = sum(each.column(at).num_values for each in groups for at in range(each.num_columns))
    size = max(1, values, sum(group.total_byte_size for group in groups) // 16)
    return int(np.clip(_BATCH_CELLS * rows // size, 1, _BATCH_ROWS))


def _names_columns(metadata: Any) -> list[str]:
    """The columns of text that take so little room that they must be a few names, stored once."""
    if not metadata.num_row_groups:
        return []
    group = metadata.row_group(0)
    return [
        column.path_in_schema
        for column in map(group.column, range(group.num_columns))
        if column.physical_type == "BYTE_ARRAY"
        and column.has_dictionary_page
        and "." not in column.path_in_schema
        and column.total_uncompressed_size < 2 * column.num_values
    ]


def open_parquet(source: str | bytes | memoryview) -> pa.NativeFile:
    return pa.OSFile(source) if isinstance(source, str) else pa.BufferReader(source)


def stacked_files(sources: Iterable[str | memoryview]) -> tuple[Any, list[int]] | None:
    """One table, and each file's rows. None unless they are whole, alike and fit in one batch."""
    import pyarrow.parquet

    tables, batches = [], 0.0
    try:
        for source in sources:
            with open_parquet(source) as stored:
                file = pyarrow.parquet.ParquetFile(stored, pre_buffer=False)
                batches += file.metadata.num_rows / _batch_rows(file.metadata)
                if batches > 1:
                    return None
                tables.append(file.read(use_threads=False))
        return pa.concat_tables(tables).combine_chunks(), list(map(len, tables))
    except (pa.ArrowException, OSError):
        return None


def parquet_tables(
    source: str | bytes | memoryview,
    needed: Callable[[RecordTable], set[str] | None],
    rejected: RejectionCounts,
) -> Iterator[Callable[[], RecordTable]]:
    """The file in pieces. ``needed`` names the columns to read, given the first rows."""
    import pyarrow.parquet

    line = 1
    try:
        with open_parquet(source) as stored:
            metadata = pyarrow.parquet.ParquetFile(stored).metadata
            file = pyarrow.parquet.ParquetFile(
                stored, metadata=metadata, read_dictionary=_names_columns(metadata)
            )
            size = _batch_rows(metadata)
            for head in file.iter_batches(min(size, HEAD_ROWS)):
                columns = needed(table_of(head))
                break
            else:
                return
            names = [name for name in file.schema_arrow.names if columns is None or name in columns]
            for batch in file.iter_batches(size, columns=names):
                yield partial(table_of, batch, line, stored.size() / metadata.num_rows)
                line += batch.num_rows
    except (pa.ArrowException, OSError):
        rejected.add("malformed", line, "not a whole Parquet file")
