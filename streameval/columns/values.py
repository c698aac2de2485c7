"""Numbers, weights and times, singly or as columns."""

from __future__ import annotations

from datetime import UTC, date, datetime, time
from math import isfinite, nan
from typing import Any

import numpy as np

from streameval.batch import Floats
from streameval.classes import is_missing
from streameval.errors import InputError
from streameval.limits import MAX_WEIGHT

# Epoch seconds up to the year 5138; anything larger is in a finer unit.
_LATEST_SECONDS = 1e11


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
