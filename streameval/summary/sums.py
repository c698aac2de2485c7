"""Adding up sparse counts, some of which may be taking earlier ones back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval.batch import Floats, Ints
from streameval.batch.arrays import fits_a_table

# Weights that cancel leave a rounding error, which would pass for a class that is still there.
_ROUNDING = 1e-12


def run_bounds(keys: NDArray[Any]) -> Ints:
    """Where each run of equal keys begins, and the last ends. A matrix's rows share no run.

    >>> run_bounds(np.array([[4, 4, 7], [7, 7, 7]])).tolist()
    [0, 2, 3, 6]
    """
    flat, changed = keys.ravel(), np.empty(keys.size + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=changed[1:-1])
    changed[:: keys.shape[-1] or 1] = True
    return changed.nonzero()[0]


def drop_rounding_errors(sums: Floats, magnitudes: Floats) -> Floats:
    return np.where(np.abs(sums) <= _ROUNDING * magnitudes, 0.0, sums)


def added_up(parts: Sequence[Floats]) -> Floats:
    sums = np.array(parts)
    return drop_rounding_errors(sums.sum(axis=0), np.abs(sums).sum(axis=0))


def sum_by_key(keys: Ints, counts: Floats) -> tuple[Ints, Floats]:
    """Ascending distinct keys, with the sum of their columns of ``counts``."""
    if counts.min(initial=0) >= 0:
        return _sums(keys, counts)
    distinct, both = _sums(keys, np.concatenate([counts, np.abs(counts)]))
    sums = drop_rounding_errors(*np.split(both, 2))
    left = sums.any(axis=0)
    return distinct[left], sums[:, left]


def count_by_key(keys: Ints) -> tuple[Ints, Floats]:
    """`sum_by_key` of one row of ones, for keys that are not negative."""
    if not fits_a_table(int(keys.max(initial=0)), len(keys)):
        return _sums(keys, np.ones((1, len(keys))))
    used = (table := np.bincount(keys)).nonzero()[0]
    return used, table.take(used)[None].astype(float)


def _sums(keys: Ints, counts: Floats) -> tuple[Ints, Floats]:
    if len(keys) and fits_a_table(int(keys.max()) - (low := int(keys.min())), len(keys)):
        cells = keys - low if low else keys
        tables = [np.bincount(cells, row) for row in counts]
        # Positive counts show by themselves which cells are in use.
        used = ((tables[0] if counts[0].min() > 0 else np.bincount(cells)) > 0).nonzero()[0]
        return used + low, np.array([each.take(used) for each in tables])
    order = keys.argsort(stable=True)
    keys = keys.take(order)
    starts = run_bounds(keys)[:-1]
    return keys.take(starts), np.add.reduceat(counts.take(order, axis=1), starts, axis=1)
