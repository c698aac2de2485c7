"""Requests of several rows: where a body keeps its rows, their ids, and their limits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streameval.batch import Ints
from streameval.formats.cells.arrays import Array
from streameval.formats.platforms import bulk
from streameval.formats.platforms.bulk import Columns
from streameval.formats.platforms.unwrapped import Refusal

Row = dict[str, Any]

MAX_BATCH_ROWS = 100_000
# Every row repeats its batch's fields, which must not turn a small record into a huge one.
MAX_GROWTH = 128

BATCH_KEYS = ("predictions", "outputs", "instances", "labels")


def batch_items(body: Any) -> list[Any]:
    """The items of a response or of its ground truth, one for each row."""
    if type(body) is dict:
        for key in BATCH_KEYS:
            if type(items := body.get(key)) is list and "scores" not in body:
                return items
    return body if type(body) is list else [body]


def batch_columns(bodies: Array, keys: Sequence[str] = BATCH_KEYS) -> tuple[Ints, Array]:
    """`batch_items` of many bodies: how many items each has, and all of them."""
    if pa.types.is_struct(bodies.type):
        members = bulk.members(bodies)
        if not members.keys().isdisjoint(keys):
            bulk.require(len(members) == 1)
            return bulk.elements(*members.values())
    if pa.types.is_list(bodies.type):
        return bulk.elements(bodies)
    return np.ones(len(bodies), np.int64), bulk.whole(bodies)


def check_batch(rows: int, shared: object = None, record_bytes: int = 0) -> None:
    """Refuse a batch that is too long, or whose rows would repeat too much."""
    if rows > MAX_BATCH_ROWS:
        raise Refusal("too_large", f"a batch has over {MAX_BATCH_ROWS:,} rows")
    if shared and rows > MAX_GROWTH and rows * len(str(shared)) > MAX_GROWTH * record_bytes:
        raise Refusal("too_large", f"a batch would grow over {MAX_GROWTH} times when unpacked")


def side_by_side(rows: list[Row], more: Sequence[Row], what: str) -> list[Row]:
    """Add to each row the fields at its position in ``more``."""
    if len(more) != len(rows):
        raise mismatch(what, len(more), len(rows))
    for row, other in zip(rows, more, strict=True):
        row.update(other)
    return rows


def mismatch(what: str, count: int, rows: int) -> Refusal:
    return Refusal("batch_mismatch", f"a batch has {rows} rows but {count} {what}")


def label_row(item: Any) -> Row:
    if type(item) is list and len(item) == 1:
        item = item[0]
    return item if type(item) is dict else {"label": item}


def label_columns(items: Array) -> Columns:
    if pa.types.is_list(items.type):
        lengths, items = bulk.elements(items)
        bulk.require(lengths == 1)
    if pa.types.is_struct(items.type):
        return bulk.filled_members(items)
    return {"label": items}


def share(rows: list[Row], shared: Row, record_bytes: int, id_field: str = "id") -> list[Row]:
    """Give each row its request's fields. In a batch, row 2 of request ``a`` has id ``a#2``."""
    if len(rows) == 1:
        rows[0].update(shared)
        return rows
    check_batch(len(rows), shared, record_bytes)
    request = shared.get(id_field)
    for position, row in enumerate(rows):
        row.update(shared)
        if request not in (None, ""):
            row[id_field] = f"{request}#{position}"
    return rows
