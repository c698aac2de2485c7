"""A block of rows as bytes. Every row read passes through here, so it makes few passes."""

from typing import Any

import msgspec
import numpy as np

from streameval.batch import Array, Batch, Names
from streameval.utils import codec

# Columns that are usually constant, or count up by one.
_STEPS = {"serial": 1, "known_at": 0, "query_line": 1}


class _EncodedColumn(msgspec.Struct, omit_defaults=True):
    dtype: str
    shape: tuple[int, ...]
    data: memoryview
    names: tuple[str, ...] | None = None  # that the data are codes of
    step: int | None = None  # from each row to the next, if only the first is stored


class _EncodedBlock(msgspec.Struct):
    columns: dict[str, _EncodedColumn]
    score_classes: tuple[str, ...]
    others: bytes  # columns of any other kind, such as slices
    set_aside: dict[str, int]


def encode(rows: Batch, set_aside: dict[str, int]) -> bytes:
    columns = {
        name: _packed(column, _STEPS.get(name))
        for name, column in {**rows.columns, "scores": rows.scores}.items()
        if isinstance(column, Names) or (isinstance(column, np.ndarray) and column.dtype != object)
    }
    others = codec.encode(rows.replace(**dict.fromkeys(columns)).to_plain())
    return msgspec.msgpack.encode(_EncodedBlock(columns, rows.score_classes, others, set_aside))


def decode(data: bytes) -> tuple[Batch, dict[str, int]]:
    block = msgspec.msgpack.decode(data, type=_EncodedBlock)
    rows = Batch.from_plain(codec.decode(block.others))
    columns = {name: _unpacked(column, rows.size) for name, column in block.columns.items()}
    return rows.replace(score_classes=block.score_classes, **columns), block.set_aside


def _packed(column: Array | Names, step: int | None = None) -> _EncodedColumn:
    names = None
    if isinstance(column, Names):
        column = column.compact() if len(column.values) > len(column.codes) else column
        names = column.values
        column = column.codes.astype(np.min_scalar_type(-len(names) - 1))
    bits = column.view(np.int64) if step is not None else column  # so that NaN equals NaN
    if step is not None and len(bits) and (bits[1:] - bits[:-1] == step).all():
        column = column[:1]
    else:
        step = None
    return _EncodedColumn(
        column.dtype.str, column.shape, column.ravel().view(np.uint8).data, names, step
    )


def _unpacked(column: _EncodedColumn, size: int) -> Any:
    values = np.frombuffer(column.data, column.dtype).reshape(column.shape)
    if column.step is not None:
        return values + np.arange(size) * column.step
    return values if column.names is None else Names(values.astype(np.int32), column.names)
