"""Numbers and weights, singly or as columns."""

from __future__ import annotations

from math import isfinite, nan
from typing import Any

import numpy as np

from streameval.batch import Floats
from streameval.errors import InputError
from streameval.limits import MAX_WEIGHT
from streameval.values.classes import is_missing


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
    parsed = value if isinstance(value, float) else number(value, "weight")
    if not 0.0 <= parsed <= MAX_WEIGHT:
        raise InputError(f"a weight must be finite, not negative, and at most 1e100: {value!r}")
    return parsed


def weights(values: Any) -> Floats:
    array = numbers(values, "weight")
    for extreme in (array.min(initial=0), array.max(initial=0)):
        weight(float(extreme))
    return array
