"""Ids as canonical text, so that 42, "42" and 42.0 are one id. None passes through a float."""

import re

import numpy as np
import pyarrow as pa

from streameval.batch import Ints
from streameval.columns import id_text
from streameval.errors import InputError
from streameval.formats.cells import arrays, convert
from streameval.formats.cells.arrays import Array
from streameval.formats.cells.convert import BadCells
from streameval.formats.table import excerpt
from streameval.limits import MAX_NAME_LENGTH

_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+\d+")
_COMMA_ZERO = re.compile(r"(-?\d+),0+")
_NOT_CANONICAL = r"^[^0-9A-Za-z]|[^0-9A-Za-z]$|[^ -~]|[.,]0+$|[eE]\+\d+$"
# What pandas, R, SQL and BentoML write where there is no id. Joining on these would pair strangers.
_NO_ID = ("nan", "none", "null", "na", "<na>", "\\n")


def ids(column: Array, hexadecimal: bool) -> tuple[Array, BadCells | None]:
    """A string array with null where a row has no id, or one that cannot be trusted."""
    text = _as_text(column)
    rows = np.arange(len(text)) if hexadecimal else _needing_care(text)
    faulty, details = np.zeros(len(text), bool), []
    if len(rows):
        canonical = []
        for row, cell in zip(rows, text.take(arrays.from_numpy(rows)).to_pylist(), strict=True):
            try:
                canonical.append(_canonical(cell, hexadecimal).encode())
            except InputError as error:
                canonical.append(b"")
                faulty[row] = True
                details.append(str(error))
        text = arrays.replace_cells(text, rows, canonical)
    return arrays.only(text, arrays.filled(text)), BadCells(faulty, details[0]) if details else None


def _as_text(column: Array) -> Array:
    if pa.types.is_floating(column.type):
        # pandas makes floats of whole numbers with gaps. Past 2**53 their last digits are gone.
        values = convert.numbers(column).tolist()
        written = [f"{v:.16e}" if abs(v) > 2**53 else repr(v) for v in values]
        return arrays.text_column([each.encode() for each in written])
    return convert.as_text(column)


def _needing_care(text: Array) -> Ints:
    bounds, content, first = arrays.offsets(text), arrays.content(text), arrays.first_bytes(text)
    lengths = np.diff(bounds)
    suspect = (lengths > MAX_NAME_LENGTH) | ((lengths <= len("null")) & (first > ord("9")))
    # Spaces, signs, points, commas and bytes past ASCII; but not the - of UUIDs or # of batches.
    if ((content.view(np.int8) < ord("/")) & (content != ord("-")) & (content != ord("#"))).any():
        suspect |= convert.matching(text, _NOT_CANONICAL)
    return np.flatnonzero(suspect)


def _canonical(cell: bytes, hexadecimal: bool) -> str:
    text = cell.decode(errors="backslashreplace").strip()
    if len(text) > MAX_NAME_LENGTH:
        raise InputError(f"an id is over {MAX_NAME_LENGTH} characters long: {excerpt(text)}")
    if _ROUNDED.fullmatch(text):
        raise InputError(f"the id {text} was rounded when it was saved; export ids as text")
    if hexadecimal and id_text(text):
        try:
            return str(int(text, 16))
        except ValueError:
            raise InputError(f"the id {excerpt(text)} is not hexadecimal (--id-base)") from None
    whole = _COMMA_ZERO.fullmatch(text)
    if text.lower() in _NO_ID:
        return ""
    return id_text(whole[1] if whole else text) or ""
