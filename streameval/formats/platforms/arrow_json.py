"""JSON as Arrow columns, parsed without the interpreter lock and without an object for each value.

Memory stays within a small multiple of the text. Text that does not fit raises `Unusual` or one of
Arrow's errors.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.formats.cells import arrays, json_values
from streameval.formats.cells.arrays import Array
from streameval.formats.platforms.bulk import TEXT, joined, require, whole

# Some keys of an object, each with a type, the wanted keys within it, or None for any type.
# A list stands for an array of whatever it holds.
Wanted = Any

_SCALARS = {str: TEXT, bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_SAMPLE_TEXTS = 32
_SAMPLE_BYTES = 32 * 1024
_THREAD_BYTES = 512 * 1024  # what each of Arrow's threads parses at a time
_FEW_FIELDS = 32
_CELLS_PER_BYTE = 4


def objects(texts: Array, wanted: Wanted = None) -> Array:
    """The ``wanted`` keys, or all keys, of cells that each run from "{" to "}" and a newline.

    The first few cells give the types. Every cell is checked in full.
    """
    import pyarrow.json

    bounds = arrays.offsets(texts)
    data = arrays.content(texts)[bounds[0] : bounds[-1]]
    few = min(_SAMPLE_TEXTS, 1 + int(np.searchsorted(bounds, bounds[0] + _SAMPLE_BYTES)))
    sample, _ = json_values.decode_all(msgspec.json.decode, texts[:few].to_pylist())
    kind = _kind(sample, wanted)
    require(sample and pa.types.is_struct(kind))
    # Every object or null gets a cell for every key, which a few wide ones must not multiply.
    if (keys := _fields(kind)) > _FEW_FIELDS:
        text = data.tobytes()
        require(keys * (text.count(b"{") + text.count(b"null")) <= _CELLS_PER_BYTE * len(text))
    other_keys = "error" if wanted is None else "ignore"
    table = pyarrow.json.read_json(
        pa.BufferReader(pa.py_buffer(data)),
        pyarrow.json.ReadOptions(block_size=max(_THREAD_BYTES, int(np.diff(bounds).max()) + 1)),
        pyarrow.json.ParseOptions(pa.schema(kind), unexpected_field_behavior=other_keys),
    )
    table.validate(full=True)  # Older parsers let text through that is not UTF-8.
    # No JSON value has "}" and "{" side by side, so each cell holds at least one whole object.
    require(table.num_rows == len(texts))
    return table.combine_chunks().to_batches()[0].to_struct_array()


def parsed(texts: Array) -> Array:
    """The JSON value that each cell holds as text."""
    if (arrays.content(whole(texts)) == ord("\n")).any():
        texts = pc.replace_substring(texts, "\n", "\t")  # as invalid within a string
    values = objects(joined(b'{"value":', texts, b"}\n"))
    require(values.type.num_fields == 1)
    return whole(values.field(0))


def _kind(values: list[Any], wanted: Wanted = None) -> pa.DataType:
    """The type of a column that starts with these values."""
    if isinstance(wanted, pa.DataType):
        return wanted
    found = set(map(type, values)) - {type(None)}
    if wanted is not None:
        if not found:
            return pa.null()  # far cheaper to fill than all that it might have held
        found = {type(wanted)}
    if found == {dict}:
        by_key = defaultdict(list)
        for key, member in chain.from_iterable(v.items() for v in values if type(v) is dict):
            by_key[key].append(member)
        inner = wanted or dict.fromkeys(by_key)
        return pa.struct([(key, _kind(by_key[key], inner[key])) for key in inner])
    if found == {list}:
        items = [item for value in values if type(value) is list for item in value]
        return pa.list_(_kind(items, wanted and wanted[0]))
    if found == {int, float}:
        return pa.float64()
    require(len(found) <= 1)
    return _SCALARS[found.pop() if found else str]


def _fields(kind: pa.DataType) -> int:
    return 1 + sum(_fields(kind.field(at).type) for at in range(kind.num_fields))
