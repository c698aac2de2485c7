"""Pair values with their equals, one to one."""

import numpy as np

from streameval.batch.arrays import Array, Ints


class Multiset:
    """Sorted values, each of which can be taken once.

    >>> Multiset(np.array([3, 3, 5])).take(np.array([3, 4, 3, 3])).tolist()
    [0, -1, 1, -1]
    """

    def __init__(self, values: Array) -> None:
        self._values = values
        self._counts = np.zeros(len(values) + 1, np.int32)  # taken, at the first of equal values
        self.taken = np.zeros(len(values), bool)

    def take(self, wanted: Array) -> Ints:
        """For each wanted value in turn, the position of its first equal that is left, or -1."""
        found = np.full(len(wanted), -1)
        if len(self._values):
            order = np.argsort(wanted, stable=True)
            wanted = wanted[order]
            first = self._values.searchsorted(wanted)
            at = first + self._counts[first] + np.arange(len(wanted)) - wanted.searchsorted(wanted)
            hit = (at < len(self._values)) & (self._values.take(at, mode="clip") == wanted)
            np.add.at(self._counts, first[hit], np.int32(1))
            self.taken[at[hit]], found[order[hit]] = True, at[hit]
        return found
