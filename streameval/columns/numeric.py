"""Numbers and weights, singly or as columns."""

from __future__ import annotations

from math import isfinite, isnan, nan
from typing import Any

import numpy as np

from streameval.batch import Floats
from streameval.columns.containers import unwrapped
from streameval.errors import InputError
from streameval.utils.limits import MAX_WEIGHT
from streameval.values.classes import is_missing, means_no_value
from streameval.values.numbers import parse_number


def numbers(values: Any, what: str) -> Floats:
    """A column or matrix of floats, with NaN for whatever is missing or infinite."""
    try:
        if hasattr(values, "iloc"):
            values = values.to_numpy(np.float64, na_value=nan)
        elif isinstance(values, np.ndarray):
            values = unwrapped(values)
        array = np.array(values if hasattr(values, "__len__") else list(values), np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{what} must hold numbers") from None
    if np.count_nonzero(infinite := np.isinf(array)):
        array[infinite] = nan
    return array


def number(value: Any, what: str) -> float:
    try:
        parsed = parse_number(value) if isinstance(value, str) else _float(value)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{what} must be a number, not a {type(value).__name__}") from None
    if isnan(parsed) and isinstance(value, str) and not means_no_value(value):
        raise InputError(f"{what} must be a number")
    return parsed if isfinite(parsed) else nan


def _float(value: Any) -> float:
    return nan if is_missing(value) else float(value)


def weight(value: Any) -> float:
    parsed = value if isinstance(value, float) else number(value, "weight")
    if not 0.0 <= parsed <= MAX_WEIGHT:
        raise InputError("a weight must be finite, not negative, and at most 1e100")
    return parsed


def weights(values: Any) -> Floats:
    array = numbers(values, "weight")
    for extreme in (array.min(initial=0), array.max(initial=0)):
        weight(float(extreme))
    return array
