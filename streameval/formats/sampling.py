"""Parses the other fields of the few records that the sampler picks."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.batch import Floats, Ints, Table
from streameval.causes import Sampler
from streameval.causes.fields import MAX_ARRAY, FieldColumns, FieldFilter
from streameval.formats.cells import arrays, convert, json_values
from streameval.formats.cells.arrays import Array
from streameval.formats.fields.block_reader import BlockReader
from streameval.formats.platforms.base import decode_json, parse
from streameval.formats.platforms.requests import Requests
from streameval.formats.table import RecordTable
from streameval.formats.usual_names import role_of
from streameval.utils import heap
from streameval.utils.limits import MAX_FEATURES

_LONGEST_CELL_BYTES = 48  # on average, in a column of text that is worth reading
_CELLS_IN_A_REQUEST = 40  # a guess, as none is parsed before the rows are picked


class FieldSampler:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler, self._wanted = sampler, sampler.fields
        self._requests = Requests()
        # Of the last block: its keys and chosen fields, the paths in use, and the other cells.
        self._layout: object = None
        self._used, self._cells = set[str](), 0

    def add_sample(self, block: BlockReader, backlog: bool) -> None:
        """Blocks must come in order."""
        tables = block.tables
        if block.batch.size:
            layout = [each.keys for each in tables], list(block.learnt.rows)
            if layout != self._layout:
                self._layout, self._used = layout, _used(block, tables)
                self._cells = max(self._width(each, self._used) for each in tables)
            load = partial(self._load, block, tables if self._cells else [], self._used)
            size = tables[0].row_bytes
            block.batch = self._sampler.sample(block.batch, self._cells, load, backlog, size)
        self._requests.remember(tables[-1].wrapped if tables else ())

    def _other_keys(self, table: RecordTable, used: Collection[str]) -> list[str]:
        return [key for key in table.keys if key not in used and self._wanted.allows_inside(key)]

    def _width(self, table: RecordTable, used: Collection[str]) -> int:
        other = set(self._other_keys(table, used))
        nested = [value for path, value in table.example.items() if path.split(".")[0] in other]
        cells = sum(len(each) if isinstance(each, list) else 1 for each in nested)
        return max(cells, len(other)) + _CELLS_IN_A_REQUEST * bool(table.wrapped)

    @heap.uncollected()
    def _load(
        self, block: BlockReader, tables: list[RecordTable], used: Collection[str], rows: Ints
    ) -> Table:
        if not tables:
            return Table(len(rows))
        columns, lines = FieldColumns(len(rows), self._wanted, used), block.lines[rows]
        if tables[0].texts is None:  # CSV and Parquet, whose blocks are one table each
            _add_columns(
                columns, tables[0], tables[0].lines.searchsorted(lines), self._wanted, used
            )
            return columns.table()
        if fields := self._fields_apart(max(tables, key=len), lines, used):
            for key, values in fields.items():
                columns.add(key, values)
            return columns.table()
        records: list[dict[str, Any]] = [{}] * len(rows)
        for table in tables:
            places = np.minimum(table.lines.searchsorted(lines), len(table) - 1)
            own = np.flatnonzero(table.lines[places] == lines)
            found = _decoded(table.texts(places[own].tolist())) if table.texts else []
            if table.wrapped:
                self._requests.add_to(found, table, places[own])
            for row, record in zip(own.tolist(), found, strict=True):
                records[row] = record
        columns.add_records(records)
        return columns.table()

    def _fields_apart(
        self, table: RecordTable, lines: Floats, used: Collection[str]
    ) -> dict[str, list[Any]]:
        """The other fields of these lines, if they can be had without parsing whole records."""
        rows = np.minimum(table.lines.searchsorted(lines), len(table) - 1)
        keys = self._other_keys(table, used)
        if table.json_array and keys and not table.wrapped and (table.lines[rows] == lines).all():
            with suppress(*json_values.JSON_ERRORS):
                cells = decode_json(table.json_array(rows, keys))
                return {key: cells[at :: len(keys)] for at, key in enumerate(keys)}
        return {}

    def columns_to_read(self, head: RecordTable) -> set[str]:
        """Of a Parquet file, given its first rows. Free text and embeddings are slow and no use."""
        wanted = [key for key in head.keys if self._wanted.allows_inside(key)]
        return set([key for key in wanted if _is_small(head.load(key))][:MAX_FEATURES])


def _used(block: BlockReader, tables: list[RecordTable]) -> set[str]:
    used = {path for role, path in block.learnt.rows if " " not in role}
    used |= set(block.learnt.class_scores.values())
    used |= {key for each in tables for key in each.keys if _has_a_role(each, key)}
    return used - {path for role, path in block.learnt.rows if role.startswith("by ")}


def _has_a_role(table: RecordTable, key: str) -> bool:
    """Such as a second time or score, which is no input."""
    return role_of(key) not in (None, "label") and not isinstance(table.example.get(key), dict)


def _is_small(column: Array) -> bool:
    if pa.types.is_struct(column.type) or pa.types.is_dictionary(column.type):
        return True
    most = 8 * MAX_ARRAY + 8 if pa.types.is_nested(column.type) else _LONGEST_CELL_BYTES
    return bool(column.nbytes <= most * len(column))


def _decoded(texts: list[bytes]) -> list[dict[str, Any]]:
    records, refused = json_values.decode_all(decode_json, texts)
    for row in refused:
        records.insert(row, {})
        with suppress(*json_values.JSON_ERRORS):
            records[row] = parse(
                texts[row].strip().removesuffix(b",").decode("utf-8-sig", "replace")
            )
    return records


def _add_columns(
    columns: FieldColumns,
    table: RecordTable,
    rows: Ints,
    wanted: FieldFilter,
    used: Collection[str],
) -> None:
    paths = [
        path
        for path, example in table.example.items()
        if path not in used and example != {} and wanted.allows(path)
    ][:MAX_FEATURES]
    if not paths:
        return
    whole = pa.RecordBatch.from_arrays([table.load(path) for path in paths], paths)
    taken = dict(zip(paths, whole.take(arrays.from_numpy(rows)).columns, strict=True))
    # One conversion for all the columns of text that hold numbers, as each has a fixed cost.
    numeric = [p for p in paths if taken[p].type == pa.binary() and _is_number(table.example[p])]
    if numeric and not table.decimal_comma:
        text = convert.as_text(pa.concat_arrays([taken[path] for path in numeric]))
        with suppress(ValueError):
            numbers = convert.cast_numbers(text, arrays.filled(text)).reshape(len(numeric), -1)
            for path, values in zip(numeric, numbers, strict=True):
                columns.add_numbers(path, values)
                del taken[path]
    for path, column in taken.items():
        is_typed = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        if is_typed or (
            table.decimal_comma and _is_number(str(table.example[path]).replace(",", "."))
        ):
            columns.add_numbers(path, convert.numbers(column, table.decimal_comma))
        elif pa.types.is_nested(column.type):
            columns.add(path, column.to_pylist())
        elif not pa.types.is_temporal(column.type):
            columns.add_coded(path, *convert.distinct_cells(column))


def _is_number(example: Any) -> bool:
    try:
        float(example)
    except (TypeError, ValueError):
        return False
    return True
