"""Sorting, counting and ranges on plain arrays, in the ways that NumPy does quickest."""

import numpy as np

from streameval.batch import Array, Ints, Mask
from streameval.batch.arrays import ranges


def code_counts(codes: Array) -> dict[int, int]:
    """How often each code from -1 up occurs, if it does.

    >>> code_counts(np.array([1, -1, 1])), code_counts(np.array([1, 0, 1]))
    ({-1: 1, 1: 2}, {0: 1, 1: 2})
    """
    if not len(codes):
        return {}
    low, high = int(codes.min()), int(codes.max())
    if high - low <= 1:  # One model, or two classes: bincount is at its slowest on these.
        highs = int(np.count_nonzero(codes == high))
        return {low: len(codes) - highs, high: highs}
    counts = np.bincount(codes - low)
    used = np.flatnonzero(counts)
    return dict(zip((used + low).tolist(), counts[used].tolist(), strict=True))


def spread(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Every position in each range, beside the number of its range.

    >>> spread(np.array([5, 9, 2]), np.array([2, 0, 1]))
    (array([0, 0, 2]), array([5, 6, 2]))
    """
    if counts.max(initial=0) <= 1:
        filled = np.flatnonzero(counts > 0)
        return filled, starts[filled]
    return np.repeat(np.arange(len(counts)), counts), ranges(starts, counts)


def changes_in(*keys: Array) -> Mask:
    """Where sorted rows start a new run of equal keys."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts
