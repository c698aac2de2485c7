"""Turn what Python callers hold (lists, NumPy, pandas, Polars, Arrow) into batch columns.

Columns are copies, so a caller may reuse its arrays.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import lru_cache
from itertools import chain
from math import isfinite, nan
from typing import Any

import numpy as np

from streameval.batch import Batch, Floats, Names, group_rows
from streameval.classes import class_name, dimensions, is_missing
from streameval.errors import InputError
from streameval.limits import MAX_CLASSES, MAX_WEIGHT

# One row's per-class scores, with the classes they are for.
Vector = tuple[tuple[str, ...], Floats]

_WHOLE_ID = re.compile(r"(-?\d+)\.0+")
_EXACT_FLOATS = 2**53
_SMALL_RANGE = 4096
_ARROW_ROWS = 2000
# Epoch seconds up to the year 5138; anything larger is in a finer unit.
_LATEST_SECONDS = 1e11


def names(values: Any) -> Names:
    """A column of classes, with the spellings of each folded together.

    >>> names([1, "1.0", True, None, "cat"]).to_list()
    ['1', '1', '1', None, 'cat']
    """
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__iter__"):
        raise InputError(f"expected a column of classes, not {values!r:.60}")
    if isinstance(values, np.ma.MaskedArray):
        values = values.tolist()
    if hasattr(values, "__array__"):
        if getattr(values, "ndim", 1) == 1 and _holds_arrow_text(values):
            with suppress(TypeError, ValueError):  # Arrow refuses categories of mixed types.
                return _arrow_names(values)
        # As NumPy floats, nullable integers would lose the digits of long ones.
        array = np.asarray(values)
        if array.dtype.kind == "f" and _is_integer_typed(values):
            array = np.array(_to_list(values), object)
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.ndim != 1:
            raise InputError(
                f"a column of shape {array.shape} holds several labels in each row; multi-label "
                "data is not supported, so give one class per row"
            )
        if array.dtype.kind in "biuf":
            return _numeric_names(array)
        values = array.tolist()
    return _listed_names(values if isinstance(values, list) else list(values))


def _to_list(values: Any) -> list[Any]:
    return list(values.to_pylist() if hasattr(values, "to_pylist") else values.to_list())


def _type_name(values: Any) -> str:
    return str(getattr(values, "dtype", None) or getattr(values, "type", "")).lower()


def _is_integer_typed(values: Any) -> bool:
    return _type_name(values).startswith(("int", "uint"))


def _holds_arrow_text(values: Any) -> bool:
    text = ("str", "large_string", "categor", "enum", "dictionary")
    return (
        not isinstance(values, np.ndarray)
        and len(values) >= _ARROW_ROWS
        and _type_name(values).startswith(text)
    )


def _arrow_names(values: Any) -> Names:
    import pyarrow as pa  # Slow to import, and only frames need it.

    column = values.to_arrow() if hasattr(values, "to_arrow") else values
    column = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column)
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    coded = column.dictionary_encode()
    codes = np.asarray(coded.indices.cast(pa.int32()).fill_null(-1))
    return Names.folded(codes, [class_name(value) for value in coded.dictionary.to_pylist()])


def _numeric_names(array: np.ndarray) -> Names:
    if array.dtype.kind == "b":
        return Names(array.astype(np.int32), ("0", "1"))
    if len(array):
        low, high = array.min().item(), array.max().item()
        if low > -_SMALL_RANGE and high < min(_SMALL_RANGE, low + len(array)):
            codes = array.astype(np.int32)
            if array.dtype.kind != "f" or (codes == array).all():
                codes = codes - np.int32(low) if low else codes
                return Names(codes, _range_names(int(low), int(high)))
    distinct, places = np.unique(array, return_inverse=True)
    return Names.folded(places, [class_name(value) for value in distinct])


@lru_cache(maxsize=64)
def _range_names(low: int, high: int) -> tuple[str, ...]:
    return tuple(map(str, range(low, high + 1)))


def _listed_names(values: list[Any]) -> Names:
    try:
        codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    except TypeError:
        return _listed_names([class_name(value) for value in values])
    rows = np.fromiter(map(codes.__getitem__, values), np.int32, len(values))
    return Names.folded(rows, [class_name(value) for value in codes])


def id_text(value: object) -> str | None:
    """An id as text, the same whether it was typed 42, 42.0 or "42"."""
    if isinstance(value, float | np.floating):
        real = float(value)
        if real != real:
            return None
        if abs(real) >= _EXACT_FLOATS:
            raise InputError(f"the id {real} is a float, and has lost digits; pass it as text")
        value = int(real) if real.is_integer() else value
    elif isinstance(value, list | tuple | dict | set):
        raise InputError(f"an id must be text or a number, not {value!r:.60}")
    elif isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    text = "" if is_missing(value) else str(value).strip()
    whole = _WHOLE_ID.fullmatch(text)
    return whole[1] if whole else text.encode(errors="backslashreplace").decode() or None


def numbers(values: Any, what: str) -> Floats:
    """A column or matrix of floats, with NaN for whatever is missing or infinite."""
    try:
        if hasattr(values, "iloc"):
            values = values.to_numpy(np.float64, na_value=nan)
        array = np.array(values if hasattr(values, "__len__") else list(values), np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold numbers: {error}") from None
    if (infinite := np.isinf(array)).any():
        array[infinite] = nan
    return array


def number(value: Any, what: str) -> float:
    try:
        parsed = nan if is_missing(value) else float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must be a number, not {value!r:.60}") from None
    return parsed if isfinite(parsed) else nan


def weight(value: Any) -> float:
    parsed = number(value, "weight")
    if not 0 <= parsed <= MAX_WEIGHT:
        raise InputError(f"a weight must be finite, not negative, and at most 1e100: {value!r}")
    return parsed


def weights(values: Any) -> Floats:
    array = numbers(values, "weight")
    for extreme in (array.min(initial=0), array.max(initial=0)):
        weight(float(extreme))
    return array


def seconds(value: Any) -> float:
    """Epoch seconds from a datetime, ISO text or an epoch number in any unit. No zone means UTC."""
    try:
        if isinstance(value, np.datetime64):
            value = value.astype("datetime64[us]").item()
        elif isinstance(value, str):
            value = datetime.fromisoformat(value.strip())
        if is_missing(value) or value != value:
            return nan
        if isinstance(value, date):
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except ValueError as error:
        raise InputError(f"cannot read the timestamp: {error}") from None
    epoch = number(value, "timestamp")
    while abs(epoch) > _LATEST_SECONDS:
        epoch /= 1000
    return epoch


def times(values: Any) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind == "M":
        return np.asarray((array - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    if array.dtype.kind in "iuf" and not (np.abs(array) > _LATEST_SECONDS).any():
        return array.astype(np.float64)
    return np.array([seconds(value) for value in array.tolist()], np.float64)


@lru_cache(maxsize=1024)
def _score_classes(keys: tuple[Any, ...]) -> tuple[str, ...]:
    classes = tuple(dict.fromkeys(filter(None, map(class_name, keys))))
    if len(classes) != len(keys) or len(keys) > MAX_CLASSES:
        raise InputError(f"scores need distinct class names, up to {MAX_CLASSES:,}: {keys!r:.60}")
    return classes


def _named_classes(headings: Any, classes: tuple[str, ...]) -> tuple[str, ...]:
    """Headings name their scores, unless they are other than the declared classes."""
    named = _score_classes(tuple(headings))
    return named if not classes or set(named) == set(classes) else classes


def _array_classes(width: int, classes: tuple[str, ...]) -> tuple[str, ...]:
    if classes and width != len(classes):
        raise InputError(f"there are {width} scores in a row, but {len(classes)} classes")
    return classes or _range_names(0, width - 1)


def score(value: Any, classes: tuple[str, ...]) -> float | Vector:
    """One row's score: a number, a ``{class: score}`` mapping, or an array in class order."""
    if isinstance(value, float):
        return value if isfinite(value) else nan
    if hasattr(value, "iloc") and dimensions(value) == 1 and len(value) > 1:
        classes = _named_classes(value.index, classes)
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
    if isinstance(values, str) or not hasattr(values, "__iter__"):
        raise InputError(f"expected a column of scores, not {values!r:.60}")
    if named := isinstance(values, Mapping):
        classes, values = _score_classes(tuple(values)), np.transpose(list(values.values()))
    elif hasattr(values, "columns") and len(values.columns) > 1:
        classes = _named_classes(getattr(values, "column_names", values.columns), classes)
    try:
        matrix = numbers(values, "score")
    except InputError:
        if hasattr(values, "columns"):
            raise
        return _mixed_scores([score(value, classes) for value in values])
    if matrix.ndim == 1 or (matrix.shape[1:] == (1,) and not named):
        return {"score": matrix.ravel()}
    if matrix.ndim != 2:
        raise InputError(f"scores need one row for each outcome, not the shape {matrix.shape}")
    matrix[np.isnan(matrix).any(axis=1)] = nan
    return {"scores": matrix, "score_classes": _array_classes(matrix.shape[1], classes)}


def _mixed_scores(scores: list[float | Vector]) -> dict[str, Any]:
    vectors = {row: each for row, each in enumerate(scores) if isinstance(each, tuple)}
    single = np.array([nan if isinstance(each, tuple) else each for each in scores])
    if not vectors:
        return {"score": single}
    return {"score": single} | vector_columns(len(scores), [*vectors], [*vectors.values()])


def _flat(column: np.ndarray, what: str) -> np.ndarray:
    if column.shape[1:] not in ((), (1,)) or not column.ndim:
        raise InputError(f"{what} needs one value for each row, not the shape {column.shape}")
    return column.ravel()


def require_prediction(y_pred: object, score: object) -> None:
    if y_pred is None and score is None:
        raise InputError("give a prediction, a score or both")


def batch_of(
    y_true: Any,
    y_pred: Any = None,
    score: Any = None,
    weight: Any = None,
    timestamp: Any = None,
    confidence: Any = None,
    classes: tuple[str, ...] = (),
) -> Batch:
    """A batch from equally long columns. One weight or timestamp may stand for all rows."""
    require_prediction(y_pred, score)
    label = names(y_true)
    size = len(label.codes)
    columns = {} if score is None else score_columns(score, classes)
    if y_pred is not None:
        columns["prediction"] = names(y_pred)
    elif isinstance(score, Mapping) and len(score) == 1:
        raise InputError("one class's scores imply no prediction; pass the column, with positive=")
    if confidence is not None:
        columns["confidence"] = _flat(numbers(confidence, "confidence"), "confidence")
    if weight is not None:
        columns["weight"] = _flat(
            weights(weight if np.ndim(weight) else np.full(size, weight)), "weight"
        )
    if timestamp is not None and np.ndim(timestamp):
        columns["time"] = times(_flat(np.asarray(timestamp), "timestamp"))
    elif timestamp is not None:
        columns["time"] = np.full(size, seconds(timestamp))
    for name, column in columns.items():
        if name != "score_classes" and (length := len(getattr(column, "codes", column))) != size:
            raise InputError(f"y_true has {size} rows, but the {name} column has {length}")
    return Batch(size, label=label, **columns)
