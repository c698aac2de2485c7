"""Adding up sparse counts, some of which may be taking earlier ones back."""

from collections.abc import Sequence

import numpy as np

from streameval.batch import Array, Floats, Ints, bincount
from streameval.batch.arrays import fits_a_table, highest, lowest

# Weights that cancel leave a rounding error, which would pass for a class that is still there.
_ROUNDING = 1e-12


def run_bounds(keys: Array, breaks: Ints | None = None) -> Ints:
    """Where each run of equal keys begins, and the last ends. No run crosses one of ``breaks``.

    >>> run_bounds(np.array([4, 4, 7, 7, 7, 7]), np.array([3])).tolist()
    [0, 2, 3, 6]
    """
    changed = np.empty(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=changed[1:-1])
    changed[0] = changed[-1] = True
    if breaks is not None:
        changed[breaks] = True
    return changed.nonzero()[0]


def drop_rounding_errors(sums: Floats, magnitudes: Floats) -> Floats:
    return np.where(np.abs(sums) <= _ROUNDING * magnitudes, 0.0, sums)


def added_up(parts: Sequence[Floats]) -> Floats:
    sums = np.array(parts)
    return drop_rounding_errors(sums.sum(axis=0), np.abs(sums).sum(axis=0))


def sum_by_key(keys: Ints, counts: Floats) -> tuple[Ints, Floats]:
    """Ascending distinct keys, with the sum of their columns of ``counts``."""
    if not counts.size or lowest(counts) >= 0:
        return _sums(keys, counts)
    distinct, both = _sums(keys, np.concatenate([counts, np.abs(counts)]))
    sums = drop_rounding_errors(*np.split(both, 2))
    left = sums.any(axis=0)
    return distinct[left], sums[:, left]


def count_by_key(keys: Array, weight: Floats | None, size: int) -> tuple[Ints, Floats]:
    """Ascending distinct keys, all under ``size``, with their rows, weight and squared weights."""
    cells = None
    if not fits_a_table(size, len(keys)):
        cells, keys = np.unique(keys, return_inverse=True)
        size = len(cells)
    used = (rows := bincount(keys, size=size)).nonzero()[0]
    counts = np.empty((3, len(used)))
    counts[:] = rows.take(used)
    if weight is not None:
        counts[1:] = [np.bincount(keys, each).take(used) for each in (weight, weight * weight)]
    return used if cells is None else cells.astype(np.int64), counts


def _sums(keys: Ints, counts: Floats) -> tuple[Ints, Floats]:
    if len(keys) and fits_a_table(span := highest(keys) - (low := lowest(keys)), len(keys)):
        cells, seen = keys - low if low else keys, np.zeros(span + 1, bool)
        seen[cells] = True
        used = seen.nonzero()[0]
        return used + low, np.array([np.bincount(cells, row).take(used) for row in counts])
    order = keys.argsort(stable=True)
    keys = keys.take(order)
    starts = run_bounds(keys)[:-1]
    return keys.take(starts), np.add.reduceat(counts.take(order, axis=1), starts, axis=1)
