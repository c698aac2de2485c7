"""The JSON that a field holds, perhaps as text, cut into one item for each row."""

import re
from contextlib import suppress
from typing import Any

from streameval.formats.platforms.base import decode_json, parse
from streameval.formats.platforms.batches import batch_items, rows_of_columns

# MLflow's scoring protocol has exactly one of these.
_REQUEST_KEYS = ("dataframe_records", "dataframe_split", "instances", "inputs")
_BARE_JSON = re.compile(r'"[^"]*"|[01](\.0)?|0\.\d+|\d(\.\d+)?[eE]-\d+')


def is_json(value: Any) -> bool:
    return type(value) is str and value.lstrip()[:1] in ("{", "[")


def listed_items(values: list[Any]) -> list[Any]:
    """The items of a list, which may hold each one's JSON as text."""
    if not values or type(values[0]) is not str:
        return values
    with suppress(TypeError, ValueError):  # objects throughout, at twice the speed
        if "{" <= min(values) <= max(values) < "|":
            return list(map(decode_json, values))
    return list(map(_item_of_text, values))


def request_items(body: dict[str, Any]) -> list[Any]:
    """The items of an object that may be a request's body."""
    key = next((key for key in _REQUEST_KEYS if key in body), None)
    return batch_items(body) if key is None else _input_rows(body[key])


def _item_of_text(item: Any) -> Any:
    """Vertex AI holds each row's JSON as text, even where that is a bare score or class."""
    if is_json(item):
        return parse(item)
    return parse(item) if type(item) is str and _BARE_JSON.fullmatch(item) else item


def _input_rows(inputs: Any) -> list[Any]:
    """The rows of a request that lists them, splits off their columns' names, or is by column."""
    if type(inputs) is not dict:
        return batch_items(inputs)
    names, rows = inputs.get("columns"), inputs.get("data")
    if type(rows) is not list:
        return rows_of_columns(inputs)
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
