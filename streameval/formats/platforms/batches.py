"""Requests of several rows: where a body keeps its rows, their ids, and their limits."""

from collections.abc import Sequence
from math import prod
from typing import Any

from streameval.errors import InputError
from streameval.formats.platforms.base import Row
from streameval.formats.rejections import RecordError
from streameval.utils.limits import MAX_NESTING
from streameval.values.ids import id_text

MAX_BATCH_ROWS = 100_000
# Every row repeats its batch's fields, which must not turn a small record into a huge one.
MAX_GROWTH = 128

_BATCH_KEYS = ("predictions", "outputs", "instances", "labels")
# Where KServe, MLflow and Seldon keep a request's rows.
REQUEST_KEYS = ("instances", "inputs", "dataframe_records", "dataframe_split", "jsonData")


def batch_items(body: Any) -> list[Any]:
    """The items of a response or of its ground truth, one for each row."""
    if type(body) is dict:
        for key in _BATCH_KEYS:
            if type(items := body.get(key)) is list and "scores" not in body:
                return items
    return body if type(body) is list else [body]


def request_items(body: Any) -> list[Any]:
    """One object or array of inputs for each row.

    >>> request_items({"inputs": [{"name": "age", "shape": [2], "data": [30, 40]}]})
    [{'age': 30}, {'age': 40}]
    >>> request_items({"data": {"names": ["age"], "ndarray": [[30]]}})
    [{'age': 30}]
    """
    if type(body) is list:
        if body and type(body[0]) is dict and body[0].keys() >= {"name", "shape", "data"}:
            return _by_row({t["name"]: tensor_items(t["shape"], t["data"]) for t in body})
        return body
    if not body or type(body) is not dict:
        return []
    if "tensor" in body:
        body = body | {"ndarray": tensor_items(body["tensor"]["shape"], body["tensor"]["values"])}
    if "ndarray" in body or ("columns" in body and "data" in body):
        rows, names = (
            body.get("ndarray", body.get("data")),
            body.get("names") or body.get("columns"),
        )
        return [dict(zip(map(str, names), row, strict=True)) for row in rows] if names else [*rows]
    for key in (*REQUEST_KEYS, "data"):
        if type(inner := body.get(key)) in (dict, list):
            by_column = key == "inputs" and type(inner) is dict
            return _by_row(inner) if by_column else request_items(inner)
    return [body]


def tensor_items(shape: list[int], values: list[Any]) -> list[Any]:
    """One value or one array for each row, from row-major values that may be flat or nested.

    >>> tensor_items([2, 2], [0.3, 0.7, 0.9, 0.1]), tensor_items([2, 1], [[1], [0]])
    ([[0.3, 0.7], [0.9, 0.1]], [1, 0])
    """
    while values and type(values[0]) is list:
        if any(type(part) is not list for part in values):
            raise RecordError("malformed", "a tensor mixes arrays and single values")
        values = [value for part in values for value in part]
    size = len(values)
    if len(shape) > MAX_NESTING or prod(shape) != size or (shape and shape[0] < 0):
        raise RecordError("malformed", f"a tensor has {size} values, unlike its shape")
    rows = shape[0] if shape and size else size
    if rows == size:
        return values
    width = size // rows
    return [values] if rows == 1 else [values[at : at + width] for at in range(0, size, width)]


def _by_row(columns: Any) -> list[Any]:
    """One row, unless every value is a list."""
    if not all(isinstance(each, list) for each in columns.values()):
        return [columns]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def check_batch(rows: int, shared: object = None, record_bytes: int = 0) -> None:
    """Refuse a batch that is too long, or whose rows would repeat too much."""
    if rows > MAX_BATCH_ROWS:
        raise RecordError("too_large", f"a batch has over {MAX_BATCH_ROWS:,} rows")
    if shared and rows > MAX_GROWTH and rows * len(str(shared)) > MAX_GROWTH * record_bytes:
        raise RecordError("too_large", f"a batch would grow over {MAX_GROWTH} times when unpacked")


def side_by_side(rows: list[Row], more: Sequence[Row], what: str) -> list[Row]:
    """Add to each row the fields at its position in ``more``."""
    if len(more) != len(rows):
        raise mismatch(what, len(more), len(rows))
    if len(rows) == 1:
        rows[0] |= more[0]
        return rows
    for position, row in enumerate(rows):
        row |= more[position]
    return rows


def mismatch(what: str, count: int, rows: int) -> RecordError:
    return RecordError("batch_mismatch", f"a batch has {rows} rows but {count} {what}")


def label_row(item: Any) -> Row:
    if type(item) is list and len(item) == 1:
        item = item[0]
    return item if type(item) is dict else {"label": item}


def share(rows: list[Row], shared: Row, record_bytes: int, id_field: str = "id") -> list[Row]:
    """Give each row its request's fields. In a batch, row 2 of request ``a`` has id ``a#2``."""
    if len(rows) == 1:
        rows[0] |= shared
        return rows
    check_batch(len(rows), shared, record_bytes)
    for row in rows:
        row |= shared
    if id_field in shared:
        number(rows, id_field, shared[id_field])
    return rows


def number(rows: list[Row], id_field: str, request: object) -> None:
    try:
        text = id_text(request)
    except InputError:
        text = None
    for position, row in enumerate(rows):
        row[id_field] = text and f"{text}#{position}"
