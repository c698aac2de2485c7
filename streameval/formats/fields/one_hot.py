"""One class given as a 1 among 0s: in an array, or in a column for each class."""

from collections.abc import Callable, Sequence

import numpy as np

from streameval.batch import Names
from streameval.columns.one_hot import classes_of
from streameval.formats.cells import arrays, convert
from streameval.formats.cells.arrays import Array
from streameval.formats.usual_names import matching

PATTERNS = ("y_true_*", "label_*", "true_*", "actual_*", "target_*")


def from_arrays(column: Array, classes: tuple[str, ...]) -> Names | None:
    """None unless every array has one 1, and all are equally long."""
    codes, cells = convert.distinct_cells(column)
    found = classes_of([cell if cell.strip() else None for cell in cells], classes)
    return None if found is None else Names.folded(codes, found)


def from_columns(pattern: str, keys: Sequence[str], load: Callable[[str], Array]) -> Array | None:
    """Each row's class as text, named by what ``*`` stands for. A row of blanks has none."""
    if len(own := matching(pattern, keys)) < 2:
        return None
    columns = (convert.names(load(key))[0] for key in own.values())
    flags = np.array(
        [c.lookup([{"0": 0, "1": 1}.get(name, 2) for name in c.values], np.nan) for c in columns]
    )
    blank = np.isnan(flags).all(axis=0)
    if not (blank | (flags.sum(axis=0) == 1)).all():
        return None
    names = arrays.text_column([*map(str.encode, own), b""])
    return names.take(arrays.from_numpy(np.where(blank, len(own), flags.argmax(axis=0))))
