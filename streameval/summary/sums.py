"""Adding up sparse counts, some of which may be taking earlier ones back."""

import numpy as np

from streameval.batch import Floats, Ints

# Weights that cancel leave rounding dust, which would pass for a class that is still there.
_DUST = 1e-12


def run_starts(keys: Ints) -> Ints:
    """Where each run of equal keys begins."""
    changed = np.empty(len(keys), bool)
    changed[:1] = True
    np.not_equal(keys[1:], keys[:-1], out=changed[1:])
    return changed.nonzero()[0]


def without_dust(sums: Floats, magnitudes: Floats) -> Floats:
    return np.where(np.abs(sums) <= _DUST * magnitudes, 0.0, sums)


def sum_by_key(keys: Ints, counts: Floats) -> tuple[Ints, Floats]:
    """Ascending distinct keys, with the sum of their columns of ``counts``."""
    order = keys.argsort(stable=True)
    keys, counts = keys.take(order), counts.take(order, axis=1)
    starts = run_starts(keys)
    sums = np.add.reduceat(counts, starts, axis=1)
    if counts.min(initial=0) >= 0:
        return keys.take(starts), sums
    sums = without_dust(sums, np.add.reduceat(np.abs(counts), starts, axis=1))
    left = sums.any(axis=0)
    return keys[starts[left]], sums[:, left]
