"""A column of ids. Only the cells that `id_text` might change go through it."""

import numpy as np
import pyarrow as pa

from streameval.batch import Ints
from streameval.errors import InputError
from streameval.formats.cells import arrays, convert
from streameval.formats.cells.arrays import Array
from streameval.formats.cells.convert import BadCells
from streameval.utils.limits import MAX_NAME_LENGTH
from streameval.values.ids import MAY_CHANGE, SHORT, WORD_INITIALS, id_text

_STARTS_A_WORD = np.array([chr(byte).lower() in WORD_INITIALS for byte in range(256)])


def ids(column: Array, hexadecimal: bool) -> tuple[Array, BadCells | None]:
    """A string array with null where a row has no id, or one that cannot be trusted."""
    if pa.types.is_floating(column.type):  # as pandas makes of whole numbers with gaps
        values = convert.numbers(column).tolist()
        text, rows = arrays.text_column([b""] * len(values)), np.arange(len(values))
    else:
        text = convert.as_text(column)
        rows = np.arange(len(text)) if hexadecimal else _may_change(text)
        values = text.take(arrays.from_numpy(rows)).to_pylist()
    canonical, bad, detail = [], np.zeros(len(text), bool), ""
    for row, value in zip(rows, values, strict=True):
        try:
            canonical.append((id_text(value, hexadecimal) or "").encode())
        except InputError as error:
            canonical.append(b"")
            bad[row], detail = True, detail or str(error)
    if canonical:
        text = arrays.replace_cells(text, rows, canonical)
    return arrays.only(text, arrays.filled(text)), BadCells(bad, detail) if detail else None


def _may_change(text: Array) -> Ints:
    lengths, content = np.diff(arrays.offsets(text)), arrays.content(text)
    suspect = lengths > MAX_NAME_LENGTH
    if (short := lengths <= SHORT).any():
        suspect |= short & _STARTS_A_WORD.take(arrays.first_bytes(text))
    # Spaces, signs, points, commas and bytes past ASCII; but not the - of UUIDs or # of batches.
    if (lowest := content.view(np.int8).min()) >= ord("-"):
        unusual = lowest < ord("/") and (content == ord(".")).any()
    else:
        low = content[content.view(np.int8) < ord("/")]
        unusual = ((low != ord("-")) & (low != ord("#"))).any()
    if unusual:
        suspect |= convert.matching(text, MAY_CHANGE)
    return np.flatnonzero(suspect)
