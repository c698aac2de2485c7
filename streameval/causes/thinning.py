"""Makes a weighted sample smaller, leaving every weighted sum unbiased."""

import numpy as np

from streameval.batch import Floats, Ints, Mask

_MOST_BOOST = 50


def thin(weights: Floats, importance: Floats | float, most: int) -> tuple[Ints, Floats]:
    """About ``most`` rows, drawn in proportion to weight × importance, and their new weights.

    >>> rows, weights = thin(np.array([1.0] * 1000 + [500.0]), 1.0, 101)
    >>> int(rows[-1]), float(weights[0]), float(weights[-1])
    (1000, 10.0, 500.0)
    """
    count = len(weights)
    if count <= most:
        return np.arange(count), weights
    sizes = weights * importance
    ascending = np.sort(sizes)
    sums = ascending.cumsum()
    # The rows that are too small to be sure of a place.
    unsure = np.count_nonzero(sums / ascending + np.arange(count)[::-1] > most)
    chances = np.minimum(sizes * (most - (count - unsure)) / sums[unsure - 1], 1)
    draws = np.random.default_rng([count, int(weights.sum())]).random(count)
    rows = np.flatnonzero(draws < chances)
    return rows, weights[rows] / chances[rows]


def favouring(rare: Mask, weights: Floats) -> Floats:
    """The importance that gives rare rows, such as errors, about half of a sample."""
    own = weights[rare].sum()
    return np.where(rare, np.clip((weights.sum() - own) / (own or 1), 1, _MOST_BOOST), 1.0)
