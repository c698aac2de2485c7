"""A block of rows as bytes. Every row read passes through here, so it makes few passes."""

from typing import Any

import msgspec
import numpy as np

from streameval.batch import Array, Batch, Names

# Columns that are usually constant, or count up by one.
_STEPS = {"serial": 1, "known_at": 0}


class _Column(msgspec.Struct, omit_defaults=True):
    dtype: str
    data: memoryview
    names: tuple[str, ...] | None = None  # that the data are codes of
    step: int | None = None  # from each row to the next, if only the first is stored


class _Block(msgspec.Struct):
    size: int
    columns: dict[str, _Column]
    slices: dict[str, _Column]
    score_classes: tuple[str, ...]
    set_aside: dict[str, int]


def encode(rows: Batch, set_aside: dict[str, int]) -> bytes:
    plain = {**rows.replace(slices=None).columns, "scores": rows.scores}
    columns = {name: _packed(c, _STEPS.get(name)) for name, c in plain.items() if c is not None}
    slices = {name: _packed(column) for name, column in rows.slices.items()}
    return msgspec.msgpack.encode(_Block(rows.size, columns, slices, rows.score_classes, set_aside))


def decode(data: bytes) -> tuple[Batch, dict[str, int]]:
    block = msgspec.msgpack.decode(data, type=_Block)
    columns, slices = (
        {name: _unpacked(column, block.size) for name, column in each.items()}
        for each in (block.columns, block.slices)
    )
    if "scores" in columns:
        columns["scores"] = columns["scores"].reshape(block.size, len(block.score_classes))
    rows = Batch(block.size, slices=slices, score_classes=block.score_classes, **columns)
    return rows, block.set_aside


def _packed(column: Array | Names, step: int | None = None) -> _Column:
    names = None
    if isinstance(column, Names):
        names = column.values
        column = column.codes.astype(np.min_scalar_type(-len(names) - 1))
    bits = column.view(np.int64) if step is not None else column  # so that NaN equals NaN
    if step is not None and len(bits) and (bits[1:] - bits[:-1] == step).all():
        column = column[:1]
    else:
        step = None
    return _Column(column.dtype.str, column.ravel().view(np.uint8).data, names, step)


def _unpacked(column: _Column, size: int) -> Any:
    values = np.frombuffer(column.data, column.dtype)
    if column.step is not None:
        return values + np.arange(size) * column.step
    return values if column.names is None else Names(values.astype(np.int32), column.names)
