"""The JSON that a field holds, perhaps as text, cut into one item for each row."""

from __future__ import annotations

import re
from typing import Any

import pyarrow as pa

from streameval.batch import Ints
from streameval.formats.cells import arrays, convert
from streameval.formats.cells.arrays import Array
from streameval.formats.platforms import arrow_json, bulk
from streameval.formats.platforms.base import parse
from streameval.formats.platforms.batches import BATCH_KEYS, batch_columns, batch_items

# MLflow's scoring protocol has exactly one of these.
_REQUEST_KEYS = ("dataframe_records", "dataframe_split", "instances", "inputs")
_BARE_JSON = re.compile(r'"[^"]*"|[01](\.0)?|0\.\d+|\d(\.\d+)?[eE]-\d+')
_ONLY_BARE_JSON = f"^(?:{_BARE_JSON.pattern})$"


def is_json(value: Any) -> bool:
    return type(value) is str and value.lstrip()[:1] in ("{", "[")


def items_of(value: Any, requests: bool) -> list[Any]:
    """The items of a parsed value, which may be a request's body if ``requests``."""
    if type(value) is list and value and type(value[0]) is str:
        return list(map(_item_of_text, value))
    if type(value) is dict and requests and "predictions" not in value:
        for key in _REQUEST_KEYS:
            if key in value:
                return _request_items(value[key])
    return batch_items(value)


def item_columns(values: Array, requests: bool) -> tuple[Ints, Array]:
    """`items_of` many values, parsed or not: how many items each has, and all of them."""
    if values.type == bulk.TEXT:
        bulk.require(_opens_json(values))
        values = arrow_json.parsed(values)
    counts, items = batch_columns(values, BATCH_KEYS + _REQUEST_KEYS * requests)
    if pa.types.is_list(values.type) and items.type == bulk.TEXT:
        if _opens_json(items).all() or (bare := convert.matching(items, _ONLY_BARE_JSON)).all():
            return counts, arrow_json.parsed(items)
        bulk.require(~bare & convert.matching(items, r"^\w"))
    return counts, items


def _opens_json(texts: Array) -> Any:
    return arrays.first_bytes(texts) | 0x20 == ord("{")


def _item_of_text(item: Any) -> Any:
    """Vertex AI holds each row's JSON as text, even where that is a bare score or class."""
    if is_json(item):
        return parse(item)
    return parse(item) if type(item) is str and _BARE_JSON.fullmatch(item) else item


def _request_items(inputs: Any) -> list[Any]:
    """The rows of a request that lists them, splits off their columns' names, or is by column."""
    if type(inputs) is not dict:
        return batch_items(inputs)
    names, rows = inputs.get("columns"), inputs.get("data")
    if type(rows) is not list:
        columns = list(inputs.values())
        if not all(type(column) is list for column in columns):
            return [inputs]
        names, rows = list(inputs), list(map(list, zip(*columns, strict=True)))
    if type(names) is not list or not all(type(row) is list for row in rows):
        return rows
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]


def lookup(value: Any, path: str) -> Any:
    """What a dotted path leads to, even through JSON held as text, or None."""
    if type(value) is dict and path in value:
        return value[path]
    for step in path.split("."):
        if is_json(value):
            value = _parsed_or_none(value)
        if type(value) is list and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if type(value) is dict else None
    return value


def _parsed_or_none(text: str) -> Any:
    try:
        return parse(text)
    except ValueError:
        return None


def lookup_column(columns: bulk.Columns, path: str) -> Array | None:
    """`lookup` in columns of objects."""
    if path in columns:
        return columns[path]
    key, _, rest = path.partition(".")
    if key not in columns or bulk.absent(inner := columns[key]):
        return None
    return lookup_column(
        bulk.members(arrow_json.parsed(inner) if inner.type == bulk.TEXT else inner), rest
    )
