"""Parquet files, and Arrow data from anywhere else, as tables. A row's line is its position."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.formats.cells import arrays, convert
from streameval.formats.cells.arrays import Array
from streameval.formats.rejections import RejectionCounts
from streameval.formats.syntax import total_rows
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
        yield name, array
        if pa.types.is_struct(array.type):
            yield from _flatten([f"{name}.{each.name}" for each in array.type], array.flatten())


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
    """One table, and each file's rows. None unless they are faultless, alike and fit one batch."""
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
        table, sizes = pa.concat_tables(tables).combine_chunks(), list(map(len, tables))
        columns = [column.combine_chunks() for column in table.columns]
        for start, end in pairwise(accumulate(sizes, initial=0)):
            if any(total_rows.unit_and_total_rows(columns, np.arange(start, end), 1)):
                return None
        return table, sizes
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
            if (head := next(file.iter_batches(min(size, HEAD_ROWS)), None)) is None:
                return
            units = [0] * total_rows.opens_with_units(head.columns, np.arange(len(head)))
            columns = needed(_table_without(units, head))
            names = [name for name in file.schema_arrow.names if columns is None or name in columns]
            recent = deque[Any](maxlen=2)
            for batch in file.iter_batches(size, columns=names):
                recent.append(batch)
                totals = _totals(file, recent) if line + len(batch) > metadata.num_rows else []
                for kind, rows in (("units", units), ("totals", totals)):
                    for row in rows:
                        rejected.add("not_a_record", line + row, f"a row of {kind}")
                if len(left_out := units + totals) < len(batch):
                    row_bytes = stored.size() / metadata.num_rows
                    yield partial(_table_without, left_out, batch, line, row_bytes)
                line, units = line + len(batch), []
    except (pa.ArrowException, OSError):
        rejected.add("malformed", line, "not a whole Parquet file")


def _table_without(
    rows: list[int], batch: Any, first_line: int = 1, row_bytes: float = np.inf
) -> RecordTable:
    if not rows:
        return table_of(batch, first_line, row_bytes)
    kept = np.delete(np.arange(len(batch)), rows)
    table = table_of(batch.take(arrays.from_numpy(kept)), first_line, row_bytes)
    return replace(table, lines=(kept + first_line).astype(np.float64))


def _totals(file: Any, recent: Sequence[Any]) -> list[int]:
    """The rows of totals in a file's last batch. Other columns are read only if need be."""
    columns = _ending(recent)
    if len(columns) < len(file.schema_arrow):
        if not total_rows.may_end_in_totals([column[-HEAD_ROWS:] for column in columns]):
            return []
        groups = list(range(file.num_row_groups))[-2:]
        columns = _ending(deque(file.iter_batches(_batch_rows(file.metadata), groups), 2))
    before = len(columns[0]) - len(recent[-1])
    rows = total_rows.total_rows(columns, np.arange(len(columns[0])))
    return [row - before for row in rows if row >= before]


def _ending(recent: Sequence[Any]) -> list[Array]:
    """The columns of the last batch, and of the one before if it has too few rows to judge by."""
    if len(recent) == 1 or len(recent[-1]) >= HEAD_ROWS:
        return list(recent[-1].columns)
    table = pa.Table.from_batches([recent[0][-HEAD_ROWS:], recent[1]])
    return [column.combine_chunks() for column in table.columns]
