"""Columns of classes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from streameval.batch import Batch, Names
from streameval.batch.arrays import highest, lowest
from streameval.columns.containers import to_list, type_of
from streameval.errors import InputError
from streameval.values.answers import EMPTY, INVALID, OBJECT, Rules, answer_names, object_answer
from streameval.values.classes import NULL_WORDS, SEVERAL_LABELS, ClassKinds, class_name

_SMALL_RANGE = 4096
_ARROW_ROWS = 2000
_MAYBE_INTEGERS = ("int", "uint", "categor", "dictionary")


def names(values: Any, rules: Rules | None = None) -> Names:
    """A column of classes, with the spellings of each folded together.

    Given ``rules``, even none, the values are predictions and so may be free text.

    >>> names([1, "1.0", True, None, "cat"]).to_list()
    ['1', '1', '1', None, 'cat']
    """
    if type(values) is np.ndarray and values.ndim == 1:
        if values.dtype.kind in "biuf" and not rules:
            return _numeric_names(values)
        return _listed_names(values.tolist(), rules)
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__iter__"):
        raise InputError(f"expected a column of classes, not a {type(values).__name__}")
    if hasattr(values, "__array__"):
        if getattr(values, "ndim", 1) == 1 and _holds_arrow_text(values):
            with suppress(TypeError, ValueError):  # Arrow refuses categories of mixed types.
                return _arrow_names(values, rules)
        # As NumPy floats, nullable integers would lose the digits of long ones.
        array = np.asarray(values)
        if array.dtype.kind == "f" and _type_name(values).startswith(_MAYBE_INTEGERS):
            array = np.array(to_list(values), object)
        if array.ndim == 2 and array.shape[1] == 1:
            array = array[:, 0]
        if array.ndim != 1:
            raise InputError(f"in a column of shape {array.shape}, {SEVERAL_LABELS}")
        return names(array, rules)
    return _listed_names(values if isinstance(values, list) else list(values), rules)


def _fold(values: list[Any], rules: Rules | None) -> list[str | None]:
    return list(map(class_name, values)) if rules is None else answer_names(values, rules)


def _type_name(values: Any) -> str:
    return str(type_of(values)).lower()


def _holds_arrow_text(values: Any) -> bool:
    text = ("str", "large_string", "categor", "enum", "dictionary")
    return (
        not isinstance(values, np.ndarray)
        and len(values) >= _ARROW_ROWS
        and _type_name(values).startswith(text)
    )


def _arrow_names(values: Any, rules: Rules | None) -> Names:
    import pyarrow as pa  # Slow to import, and only frames need it.

    column = values.to_arrow() if hasattr(values, "to_arrow") else values
    column = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column)
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    coded = column.dictionary_encode()
    codes = np.asarray(coded.indices.cast(pa.int32()).fill_null(-1))
    return Names.folded(codes, _fold(coded.dictionary.to_pylist(), rules))


def _numeric_names(array: np.ndarray) -> Names:
    if array.dtype.kind == "b":
        return Names(array.astype(np.int32), ("0", "1"))
    if len(array):
        low, high = lowest(array), highest(array)
        if low > -_SMALL_RANGE and high < min(_SMALL_RANGE, low + len(array)):
            codes = array.astype(np.int32)
            if array.dtype.kind != "f" or (codes == array).all():
                codes = codes - np.int32(low) if low else codes
                return Names(codes, range_names(int(low), int(high)))
    distinct, places = np.unique(array, return_inverse=True)
    return Names.folded(places, [class_name(value) for value in distinct])


@lru_cache(maxsize=64)
def range_names(low: int, high: int) -> tuple[str, ...]:
    return tuple(map(str, range(low, high + 1)))


def _listed_names(values: list[Any], rules: Rules | None) -> Names:
    try:
        codes = {value: code for code, value in enumerate(dict.fromkeys(values))}
    except TypeError:
        return Names.folded(np.arange(len(values)), _fold(values, rules))
    rows = np.fromiter(map(codes.__getitem__, values), np.int32, len(values))
    return Names.folded(rows, _fold(list(codes), rules))


def settle_empty(batch: Batch) -> Batch:
    """An empty answer is invalid, unless its row has a score to imply a prediction."""
    if batch.prediction is None or EMPTY not in (values := batch.prediction.values):
        return batch
    codes = batch.prediction.codes
    scored = (codes == values.index(EMPTY)) & (batch.has("score") | batch.has("scores"))
    settled = Names.folded(np.where(scored, -1, codes), [name or INVALID for name in values])
    return batch.replace(prediction=settled.compact())


def settle_objects(batch: Batch, seen: Callable[[], ClassKinds]) -> Batch:
    """``seen`` gives the kinds of the earlier rows. Raises InputError as `object_answer` does."""
    if batch.prediction is None or OBJECT not in (values := batch.prediction.values):
        return batch
    kinds = ClassKinds.of(batch.classes("label"), {*values} - {OBJECT})
    answer = object_answer(kinds.merged(seen()))
    settled = [answer if name == OBJECT else name for name in values]
    return batch.replace(prediction=Names.folded(batch.prediction.codes, settled))


def drop_null_words(batch: Batch, kinds: ClassKinds, named: Collection[str]) -> Batch:
    """With no value in place of NA and the like, once the classes are known to be codes.

    Until then they stay, and `ClassMap` settles them. That cannot leave out their scores, so in a
    scored row a code on the other side is enough. ``named`` are the classes in the options.
    """
    null = NULL_WORDS.difference(named, batch.score_classes)
    label, prediction = batch.label, batch.prediction
    for role, own, other in (("label", label, prediction), ("prediction", prediction, label)):
        if own is None or null.isdisjoint(own.values):
            continue
        dropped = own.where(null.__contains__)
        if not kinds.codes:
            is_code = kinds.predicts_codes or (other is not None and other.where(str.isdecimal))
            dropped &= (batch.has("score") | batch.has("scores")) & is_code
        batch = batch.replace(
            **{role: Names(np.where(dropped, -1, own.codes), own.values).compact()}
        )
    return batch


def class_kinds(batch: Batch, named: Collection[str]) -> ClassKinds:
    """Where no prediction is logged, the scores' classes stand for the predictions."""
    labels, predictions = (c.values if c else () for c in (batch.label, batch.prediction))
    if not predictions and ("score" in batch or "scores" in batch):
        predictions = batch.score_classes or (*named,) or ("1",)
    return ClassKinds.of(labels, predictions)
