"""Rates as angles, 2 asin(sqrt(rate)), on which one trial has a standard deviation of 1."""

from typing import Any

import numpy as np


def angle(rate: Any) -> Any:
    # np.clip takes several times as long on the small arrays that most calls have.
    return 2 * np.arcsin(np.sqrt(np.minimum(np.maximum(rate, 0.0), 1.0)))


def rate_of(angles: Any) -> Any:
    return np.sin(np.minimum(np.maximum(angles, 0.0), np.pi) / 2) ** 2
