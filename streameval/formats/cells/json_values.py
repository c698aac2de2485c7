"""JSON values as text columns, without building a Python object for each.

A string gives its content, null gives nothing, and anything else gives its JSON text. So a number
never passes through a float, and JSON and CSV cells are understood by the same code.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from streameval.formats.cells import arrays
from streameval.formats.cells.arrays import Array
from streameval.utils.text import encodable

NULL = Raw(b"null")
JSON_ERRORS = (ValueError, msgspec.MsgspecError, RecursionError)

# Python writes bare NaN and Infinity, which only its own parser reads back.
_lenient = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, strict=False)
strict_members = msgspec.json.Decoder(dict[str, Raw]).decode


def parse(text: bytes) -> Any:
    """One JSON value, with its numbers as text. Raises one of JSON_ERRORS."""
    return _lenient.decode(text.decode(errors="surrogateescape"))


def members(text: bytes) -> dict[str, Any]:
    """The members of one JSON object, for `token`. Raises one of JSON_ERRORS."""
    try:
        return strict_members(text)
    except JSON_ERRORS:
        if not isinstance(record := parse(text), dict):
            raise
    return {encodable(key): value for key, value in record.items()}


def token(member: Any) -> Raw | bytes:
    return member if isinstance(member, Raw) else json.dumps(member).encode()


@lru_cache(maxsize=64)
def decoder(
    required: tuple[str, ...],
    optional: tuple[str, ...],
    closed: bool,
    numeric: frozenset[str] = frozenset(),
) -> tuple[Callable[[bytes], Any], dict[str, Callable[[Any], Raw]]]:
    """A quick decoder of objects with these keys (and no other, if closed), and their getters.

    Members come as raw JSON, but the optional ones in ``numeric`` as floats, at half the cost.
    """
    # msgspec refuses to look for a key that JSON must escape; such records go the slow way.
    keys = [
        key for key in (*required, *optional) if json.dumps(key, ensure_ascii=False)[1:-1] == key
    ]
    slots = {f"f{position}": key for position, key in enumerate(keys)}
    kinds = dict.fromkeys(optional, (Raw, NULL)) | dict.fromkeys(numeric, (float | None, None))
    fields: list[Any] = [(slot, *kinds.get(key, (Raw,))) for slot, key in slots.items()]
    shape = msgspec.defstruct(
        "Record", fields, rename=slots, forbid_unknown_fields=closed, gc=False
    )
    getters: dict[str, Any] = {key: attrgetter(slot) for slot, key in slots.items()}
    return msgspec.json.Decoder(shape).decode, getters


def decode_all(
    decode: Callable[[bytes], Any], texts: Iterable[bytes]
) -> tuple[list[Any], list[int]]:
    """What ``decode`` makes of the texts that it accepts, and the positions of the others."""
    decoded: list[Any] = []
    refused: list[int] = []
    results: Iterator[Any] = map(decode, texts)
    while True:
        try:
            decoded.extend(results)  # keeps what came before an error, and resumes after it
        except JSON_ERRORS:
            refused.append(len(decoded) + len(refused))
        else:
            return decoded, refused


def text_of(tokens: Sequence[Raw | bytes], nulls: bool = False) -> Array:
    """The text column of JSON values."""
    data = b"\0".join([*tokens, b""])  # NUL cannot occur in JSON
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)
    starts = np.concatenate([[0], ends[:-1] + 1])
    text = text_at(data, starts, ends, nulls)
    if b"\\" not in data:
        return text
    escapes = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\\"))
    rows = np.flatnonzero(np.bincount(np.searchsorted(ends, escapes)))
    rows = rows[np.frombuffer(data, np.uint8)[starts[rows]] == ord('"')]
    strings = [parse(bytes(tokens[row])) for row in rows.tolist()]
    return arrays.replace_cells(text, rows, list(map(_bytes_of, strings)))


def _bytes_of(string: str) -> bytes:
    """A string's bytes as they were written, even those that are not UTF-8."""
    try:
        return string.encode(errors="surrogateescape")
    except UnicodeError:
        return string.encode(errors="surrogatepass")


def text_at(data: bytes, starts: NDArray[Any], ends: NDArray[Any], nulls: bool = False) -> Array:
    """The text column of the JSON values at these places, leaving any escapes as they are.

    With ``nulls``, a null stays one, so that it can be told from an empty string.
    """
    first = np.frombuffer(data, np.uint8).take(starts)
    quoted = first == ord('"')
    if quoted.all():
        return arrays.spans(data, starts + 1, ends - 1)
    if (null := first == ord("n")).any() or quoted.any():
        starts, ends = starts + quoted, np.where(null, starts, ends - quoted)
    text = arrays.spans(data, starts, ends)
    return arrays.only(text, ~null).view(text.type) if nulls and null.any() else text


def child(text: Array, step: str) -> Array:
    """One member, or one element, of the JSON in each cell."""
    cells = text.to_pylist()
    decode, getters = decoder((), (step,), False)
    if step not in getters:
        return text_of([_child(cell, step) for cell in cells], nulls=True)
    decoded, refused = decode_all(decode, cells)
    tokens: list[Raw | bytes] = list(map(getters[step], decoded))
    if refused:
        slow, quick = {row: _child(cells[row], step) for row in refused}, iter(tokens)
        tokens = [slow[row] if row in slow else next(quick) for row in range(len(cells))]
    return text_of(tokens, nulls=True)


def _child(cell: bytes, step: str) -> Raw | bytes:
    try:
        value = parse(cell)
        return token(value[int(step) if isinstance(value, list) else step])
    except (*JSON_ERRORS, LookupError, TypeError):
        return NULL
