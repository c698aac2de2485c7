"""Plain values and NumPy arrays to bytes and back, for stored state and for Spark.

The format is MessagePack, so reading it runs no code. Arrays of whole numbers are stored in the
narrowest type that holds them, and come back in their own.
"""

from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import msgspec
import numpy as np

from streameval.utils.releasable import LazyEntries

_Value = TypeVar("_Value")
_ARRAY = 1

# Stored entries that have changed, by key. None deletes one.
Changes = dict[str, bytes | None]
# An entry whose key has this mark is not loaded with the rest, but read by what follows the mark.
ON_DEMAND = "\0on demand\0"


def _narrowest(array: np.ndarray) -> np.ndarray:
    if array.size == 0 or array.dtype.kind not in "if":
        return array
    if array.dtype.kind == "f" and array.item(0) % 1:  # A fraction, or no number.
        return array
    reach = max(-float(array.min()), float(array.max()))
    if not reach < 2**31:
        return array
    narrow = array.astype(np.int8 if reach < 2**7 else np.int16 if reach < 2**15 else np.int32)
    return narrow if array.dtype.kind == "i" or (narrow == array).all() else array


def _pack(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        raise NotImplementedError(f"cannot store a {type(value).__name__}")
    stored = _narrowest(value)
    parts = (value.dtype.str, stored.dtype.str, value.shape, stored.tobytes())
    return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(parts))


def _unpack(code: int, data: memoryview) -> np.ndarray:
    dtype, stored, shape, raw = msgspec.msgpack.decode(data)
    return np.frombuffer(raw, stored).astype(dtype).reshape(shape)


def encode(value: object) -> bytes:
    """Encode None, numbers, text, bytes, arrays, and lists, dicts and dataclasses of them."""
    # The copy gives back the spare room in msgspec's buffer, which can be as large again.
    return bytes(memoryview(msgspec.msgpack.encode(value, enc_hook=_pack)))


def decode(data: bytes) -> Any:
    """Undo `encode`. Tuples come back as lists, and dataclasses as dicts."""
    return msgspec.msgpack.decode(data, ext_hook=_unpack)


def nest(name: str, changes: Changes) -> Changes:
    """Put a part's entries under its name, which may be any text."""
    prefix = quote(name, safe="") + "/"
    return {prefix + key: value for key, value in changes.items()}


def unnest(entries: Mapping[str, bytes]) -> dict[str, Mapping[str, bytes]]:
    """Undo `nest`: each part's entries, by its name."""
    if isinstance(entries, LazyEntries):
        return {name: LazyEntries(part) for name, part in _by_part(entries.sources).items()}
    return dict(_by_part(entries))


def _by_part(entries: Mapping[str, _Value]) -> dict[str, dict[str, _Value]]:
    parts: dict[str, dict[str, _Value]] = {}
    for key, value in entries.items():
        name, nested, rest = key.partition("/")
        if nested:
            parts.setdefault(unquote(name), {})[rest] = value
    return parts
