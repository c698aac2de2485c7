"""Scores: one a row, or one for each class, by name or by position."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from math import isfinite, isnan, nan
from typing import Any

import numpy as np

from streameval.batch import Floats, group_rows
from streameval.batch.arrays import lowest
from streameval.columns.classes import range_names
from streameval.columns.containers import headings, to_list
from streameval.columns.numeric import number, numbers
from streameval.errors import InputError
from streameval.utils.limits import MAX_CLASSES
from streameval.values.classes import class_name, dimensions

# One row's per-class scores, with the classes they are for.
Vector = tuple[tuple[str, ...], Floats]


@lru_cache(maxsize=1024)
def _score_classes(keys: tuple[Any, ...]) -> tuple[str, ...]:
    classes = tuple(dict.fromkeys(filter(None, map(class_name, keys))))
    if len(classes) != len(keys) or len(keys) > MAX_CLASSES:
        raise InputError(f"scores need distinct class names, up to {MAX_CLASSES:,}")
    return classes


def named_classes(headings: Any, classes: tuple[str, ...]) -> tuple[str, ...]:
    """Headings name their scores, unless they are other than the declared classes."""
    named = _score_classes(tuple(headings))
    return named if not classes or set(named) == set(classes) else classes


def _array_classes(width: int, classes: tuple[str, ...]) -> tuple[str, ...]:
    if classes and width != len(classes):
        raise InputError(f"there are {width} scores in a row, but {len(classes)} classes")
    return classes or range_names(0, width - 1)


def score(value: Any, classes: tuple[str, ...]) -> float | Vector:
    """One row's score: a number, a ``{class: score}`` mapping, or an array in class order."""
    if isinstance(value, float):
        return value if isfinite(value) else nan
    if hasattr(value, "iloc") and dimensions(value) == 1 and len(value) > 1:
        classes = named_classes(value.index, classes)
    if isinstance(value, Mapping):
        classes, row = _score_classes(tuple(value)), numbers(list(value.values()), "score")
    elif isinstance(value, list | tuple) or dimensions(value) > 0:
        row = numbers(value, "score").ravel()
        if len(row) == 1:
            return float(row[0])
        classes = _array_classes(len(row), classes) if len(row) else ()
    else:
        return number(value, "score")
    # One bad score spoils its row; only a class that is left out ranks lowest.
    return (classes, row) if len(row) and isfinite(row.sum()) else nan


def vector_columns(size: int, rows: Sequence[int], vectors: Sequence[Vector]) -> dict[str, Any]:
    """The ``scores`` and ``score_classes`` of a batch in which these rows have vectors."""
    layouts: dict[tuple[str, ...], int] = {}
    layout = np.array([layouts.setdefault(classes, len(layouts)) for classes, _ in vectors])
    columns = {name: at for at, name in enumerate(dict.fromkeys(chain(*layouts)))}
    matrix = np.full((size, len(columns)), nan)
    for classes, (_, picked) in zip(layouts, group_rows(layout), strict=True):
        members = np.arange(len(vectors))[picked]
        cells = np.ix_(np.take(rows, members), np.array([columns[name] for name in classes]))
        matrix[cells] = [vectors[member][1] for member in members.tolist()]
    return {"scores": matrix, "score_classes": tuple(columns)}


def score_columns(values: Any, classes: tuple[str, ...]) -> dict[str, Any]:
    """Batch columns from scores: one a row, a matrix, a frame or mapping by class, or mappings."""
    names = headings(values)
    if isinstance(values, str) or not (hasattr(values, "__iter__") or names):
        raise InputError(f"expected a column of scores, not a {type(values).__name__}")
    if named := isinstance(values, Mapping):
        classes, values = _score_classes(tuple(values)), np.transpose(list(values.values()))
    elif names:
        classes = named_classes(names, classes)
    try:
        matrix = numbers(values, "score")
    except InputError:
        if names:
            raise
        return _mixed_scores([score(value, classes) for value in to_list(values)])
    if matrix.ndim == 1 or (matrix.shape[1:] == (1,) and not named):
        return {"score": matrix.ravel()}
    if matrix.ndim != 2:
        raise InputError(f"scores need one row for each outcome, not the shape {matrix.shape}")
    if matrix.size and isnan(lowest(matrix)):
        matrix[np.isnan(matrix).any(axis=1)] = nan
    return {"scores": matrix, "score_classes": _array_classes(matrix.shape[1], classes)}


def _mixed_scores(scores: list[float | Vector]) -> dict[str, Any]:
    vectors = {row: each for row, each in enumerate(scores) if isinstance(each, tuple)}
    single = np.array([nan if isinstance(each, tuple) else each for each in scores])
    if not vectors:
        return {"score": single}
    return {"score": single} | vector_columns(len(scores), [*vectors], [*vectors.values()])
