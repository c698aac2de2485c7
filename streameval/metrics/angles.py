"""Rates as angles, 2 asin(sqrt(rate)), on which one trial has a standard deviation of 1."""

from typing import Any

import numpy as np


def angle(rate: Any) -> Any:
    return 2 * np.arcsin(np.sqrt(np.asarray(rate).clip(0.0, 1.0)))


def rate_of(angles: Any) -> Any:
    return np.sin(np.asarray(angles).clip(0.0, np.pi) / 2) ** 2
