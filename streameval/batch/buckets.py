"""Equal, epoch-aligned buckets of times or of row numbers."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from streameval.batch.arrays import Array, Rows, group_rows

# A window of time is this many buckets long, so its old edge is exact to one of them.
WINDOW_BUCKETS = 60


def bucket_of(places: Array, width: float, origin: float = 0.0) -> Array:
    """Each place's bucket number, as a float that is NaN where the place is."""
    return np.asarray(np.floor((places - origin if origin else places) / width))


def split_buckets(numbers: Array) -> Iterator[tuple[int | None, Rows]]:
    """Each bucket with its rows in their order. Rows whose number is NaN come first, as None.

    >>> list(split_buckets(bucket_of(np.array([10.0, 50.0, 70.0]), width=60)))
    [(0, slice(0, 2, None)), (1, slice(2, 3, None))]
    """
    if len(numbers) and (numbers[1:] >= numbers[:-1]).all() and not np.isnan(numbers[0]):
        starts = np.flatnonzero(numbers[1:] != numbers[:-1]) + 1
        for start, end in pairwise([0, *starts.tolist(), len(numbers)]):
            yield int(numbers[start]), slice(start, end)
        return
    lowest = np.fmin.reduce(numbers, initial=np.inf)
    none = int(lowest) - 1 if lowest < np.inf else 0
    for number, rows in group_rows(np.fmax(numbers, none).astype(np.int64)):
        yield (None if number == none else number), rows
