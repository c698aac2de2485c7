"""Rates as angles, 2 asin(sqrt(rate)), on which one trial has a standard deviation of 1."""

from typing import Any

import numpy as np


def angle(rate: Any) -> Any:
    return 2 * np.arcsin(np.sqrt(np.clip(rate, 0, 1)))


def rate_of(angles: Any) -> Any:
    return np.sin(np.clip(angles, 0, np.pi) / 2) ** 2
