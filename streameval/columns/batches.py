"""The arguments of `update_many` as a batch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from streameval.batch import Batch
from streameval.columns.classes import settle_empty
from streameval.columns.containers import unwrapped
from streameval.columns.numeric import numbers, weights
from streameval.columns.scores import score_columns
from streameval.columns.times import seconds, times
from streameval.errors import InputError


def _flat(column: np.ndarray, what: str) -> np.ndarray:
    if column.shape[1:] not in ((), (1,)) or not column.ndim:
        raise InputError(f"{what} needs one value for each row, not the shape {column.shape}")
    return column.ravel()


def require_prediction(y_pred: object, score: object) -> None:
    if y_pred is None and score is None:
        raise InputError("give a prediction, a score or both")


def batch_of(
    named: Mapping[str, Any],
    classes: tuple[str, ...],
    score: Any = None,
    weight: Any = None,
    timestamp: Any = None,
    confidence: Any = None,
    zone: str = "UTC",
) -> Batch:
    """A batch from a task's ``named`` columns and the others, all equally long.

    One weight or timestamp may stand for all rows.
    """
    size = len(named["label"].codes)
    weight, timestamp, confidence = (unwrapped(c, size) for c in (weight, timestamp, confidence))
    columns = {} if score is None else score_columns(score, classes)
    if named.get("prediction") is not None:
        columns["prediction"] = named["prediction"]
    elif isinstance(score, Mapping) and len(score) == 1:
        raise InputError("one class's scores imply no prediction; pass the column, with positive=")
    if confidence is not None:
        columns["confidence"] = _flat(numbers(confidence, "confidence"), "confidence")
    if weight is not None:
        columns["weight"] = _flat(
            weights(weight if np.ndim(weight) else np.full(size, weight)), "weight"
        )
    if timestamp is not None and np.ndim(timestamp):
        columns["time"] = _flat(times(timestamp, zone), "timestamp")
    elif timestamp is not None:
        columns["time"] = np.full(size, seconds(timestamp, zone))
    for name, column in columns.items():
        if name != "score_classes" and (length := len(getattr(column, "codes", column))) != size:
            raise InputError(f"y_true has {size} rows, but the {name} column has {length}")
    return settle_empty(Batch(size, **{**named, **columns}))
