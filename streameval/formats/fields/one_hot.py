"""One class given as a 1 among 0s: in an array, or in a column for each class."""

from collections.abc import Callable, Sequence

import numpy as np

from streameval.batch import Names
from streameval.columns.classes import range_names
from streameval.errors import InputError
from streameval.formats.cells import arrays, convert
from streameval.formats.cells.arrays import Array
from streameval.formats.usual_names import ROLES, normalised
from streameval.values.lists import flags_of, unpacked

PATTERNS = ("y_true_*", "label_*", "true_*", "actual_*", "target_*")


def from_arrays(column: Array, classes: tuple[str, ...]) -> Names | None:
    """None unless every array has one 1, and all are equally long."""
    codes, cells = convert.distinct_cells(column)
    try:
        values = [unpacked(cell) if cell.strip() else None for cell in cells]
        rows = [None if value is None else flags_of(value) or b"" for value in values]
    except (InputError, TypeError):
        return None
    widths = {len(row) for row in rows if row is not None}
    if len(widths) != 1 or any(row is not None and row.count(1) != 1 for row in rows):
        return None
    classes = classes or range_names(0, min(widths) - 1)
    if len(classes) not in widths:
        return None
    return Names.folded(codes, [None if row is None else classes[row.index(1)] for row in rows])


def from_columns(pattern: str, keys: Sequence[str], load: Callable[[str], Array]) -> Array | None:
    """Each row's class as text, named by what ``*`` stands for. A row of blanks has none."""
    start = pattern.removesuffix("*").lower()
    spellings = tuple({start, start.replace("_", " "), start.replace("_", "-")})
    own = [k for k in keys if k.lower().startswith(spellings) and normalised(k) not in ROLES]
    if len(own) < 2:
        return None
    columns = (convert.names(load(key))[0] for key in own)
    flags = np.array(
        [c.lookup([{"0": 0, "1": 1}.get(name, 2) for name in c.values], np.nan) for c in columns]
    )
    blank = np.isnan(flags).all(axis=0)
    if not (blank | (flags.sum(axis=0) == 1)).all():
        return None
    names = arrays.text_column([*(key[len(start) :].encode() for key in own), b""])
    return names.take(arrays.from_numpy(np.where(blank, len(own), flags.argmax(axis=0))))
