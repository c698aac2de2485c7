"""One class given as a 1 among 0s."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from streameval.columns.classes import range_names
from streameval.columns.containers import headings
from streameval.columns.scores import named_classes, score_columns
from streameval.errors import InputError
from streameval.values.classes import class_name
from streameval.values.lists import flags_of, unpacked

ROWS_TO_TELL = 10


def classes_of(values: Sequence[Any], classes: tuple[str, ...]) -> list[str | None] | None:
    """None unless every value has one 1 or is missing, and all are equally long.

    >>> classes_of([[0, 1], None, "[1, 0]"], ("cat", "dog")), classes_of([[0, 1], [1, 1]], ())
    (['dog', None, 'cat'], None)
    """
    rows: list[bytes | None] = []
    try:
        for value in map(unpacked, values):
            missing = value is None or (len(value) > 1 and not any(map(class_name, value)))
            rows.append(row := None if missing else flags_of(value) or b"")
            if row is not None and row.count(1) != 1:
                return None
    except (InputError, TypeError):
        return None
    if len(widths := {len(row) for row in rows if row is not None}) != 1:
        return None
    classes = classes or range_names(0, min(widths) - 1)
    if len(classes) not in widths or len(classes) < 2:
        return None
    return [None if row is None else classes[row.index(1)] for row in rows]


def decoded(column: Any, scores: Any, classes: tuple[str, ...]) -> Any:
    """The classes of a one-hot column, or else the column as it is.

    A few rows such as ``[0, 1]`` may be two tags each, unless there is a score for each class.
    """
    if names := headings(column):
        classes = named_classes(names, classes)
    rows = np.asarray(column).tolist() if hasattr(column, "__array__") else column
    if not isinstance(rows, list | tuple) or (found := classes_of(rows, classes)) is None:
        return column
    width = max(len(unpacked(row) or ()) for row in rows[:ROWS_TO_TELL])
    is_plain = len(rows) >= ROWS_TO_TELL or width > 2
    with suppress(InputError):
        is_plain = is_plain or "scores" in score_columns(scores, classes)
    return found if is_plain else column
