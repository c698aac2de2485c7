"""Seldon's messages, which hold a request, a response or the truth, cut into rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streameval.batch import Ints
from streameval.formats.cells.arrays import Array
from streameval.formats.platforms import bulk
from streameval.formats.platforms.base import parse
from streameval.formats.platforms.batches import check_batch
from streameval.formats.platforms.bulk import TEXT, require
from streameval.formats.platforms.tensors import tensor_columns, tensor_rows
from streameval.formats.platforms.unwrapped import Refusal


class _Tensor(msgspec.Struct, gc=False):
    shape: list[int]
    values: list[Any]


class Data(msgspec.Struct, gc=False):
    names: tuple[str, ...] = ()
    ndarray: list[Any] | None = None
    tensor: _Tensor | None = None


class _Meta(msgspec.Struct, gc=False):
    puid: str | None = None


class Request(msgspec.Struct, gc=False):
    meta: _Meta | None = None


class Message(Request, rename="camel", gc=False):
    data: Data | None = None
    json_data: Any = None
    str_data: str | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.data.names if self.data else ()


WANTED_META = {"meta": {"puid": TEXT}}
_TENSOR = {"shape": [pa.int64()], "values": [None]}
WANTED_MESSAGE = WANTED_META | {"data": {"names": [TEXT], "ndarray": [None], "tensor": _TENSOR}}

_decode_message = msgspec.json.Decoder(Message).decode


def read_message(body: bytes | msgspec.Raw) -> Message:
    try:
        return _decode_message(body)
    except msgspec.DecodeError:
        return msgspec.convert(parse(bytes(body)), Message)


def items_of(message: Message) -> list[Any]:
    data = message.data
    if data is None:
        value = message.str_data if message.json_data is None else message.json_data
        items = None if value is None else value if type(value) is list else [value]
    else:
        items = tensor_rows(data.tensor.shape, data.tensor.values) if data.tensor else data.ndarray
    if items is None:
        raise Refusal("malformed", "a Seldon message has no ndarray, tensor, jsonData or strData")
    if data and len(items) == len(data.names) > 1 and type(items[0]) is not list:
        return [items]
    check_batch(len(items))
    return items


def item_columns(messages: Array) -> tuple[Ints, Array, list[str]]:
    """`items_of` of many messages, with the count of each one's, and the names that all share."""
    data = bulk.members(bulk.whole(bulk.members(messages)["data"]))
    names = bulk.constant(data["names"]) or []
    if bulk.absent(data["tensor"]):
        counts, items = bulk.elements(data["ndarray"])
    else:
        counts, items = tensor_columns(*data["tensor"].flatten())
    require(pa.types.is_list(items.type) or len(names) < 2 or counts != len(names))
    return counts, items, names


def truth_class(item: Any, names: Sequence[str], by_position: bool) -> Any:
    """A class from a one-hot row, a column's position or a name."""
    if type(item) is list:
        if len(item) == 1:
            item = item[0]
        elif item.count(1) == 1 and item.count(0) == len(item) - 1:
            position = item.index(1)
            return names[position] if len(names) == len(item) else position
    if by_position and type(item) in (int, float) and item in range(len(names)):
        return item if str(int(item)) in names else names[int(item)]
    return item


def truth_column(items: Array, names: Sequence[str], by_position: bool) -> Array:
    """`truth_class` of each item."""
    if pa.types.is_list(items.type):
        lengths, items = bulk.elements(items)
        require(lengths == (width := int(lengths[0])))
        if width != 1:
            hot = bulk.numbers(items).reshape(len(lengths), width)
            rows, positions = np.nonzero(hot)
            require(np.array_equal(rows, np.arange(len(hot))) and hot[rows, positions] == 1)
            classes = bulk.text_of(names if len(names) == width else range(width))
            return bulk.take(classes, positions)
    return bulk.each_distinct(items, lambda item: truth_class(item, names, by_position))
