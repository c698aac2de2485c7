"""A window of time, as epoch-aligned buckets. Its old edge is exact to one bucket.

Buckets are merged, never subtracted, so a window regains the resolution that old scores cost it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from math import floor, inf
from operator import iadd
from typing import Any, Generic

import numpy as np

from streameval.batch import WINDOW_BUCKETS, Floats, Rows, bucket_of, split_buckets
from streameval.summary import Summary
from streameval.utils import codec
from streameval.utils.codec import Changes
from streameval.utils.units import Span
from streameval.windows.bucket import Bucket, S, for_time_window

# Runs of this many buckets are merged once and kept, so a rolling window merges about 15 parts.
# They are stored only so that they can leave memory.
_BLOCK = 8
_SINCE, _BLOCK_PREFIX = "since", "block "


class TimeWindow(Generic[S]):
    def __init__(self, span: Span, kind: Any = Summary) -> None:
        self.span = span
        self._kind: type[S] = kind
        self.width = span.seconds / WINDOW_BUCKETS
        # A window added to stored state lacks earlier outcomes, so it must not take them back.
        self.since = -inf
        self._buckets: dict[int, Bucket[S]] = {}
        self._blocks: dict[int, Bucket[S]] = {}
        self._last_added: int | None = None
        self._sum: Bucket[S] | None = None  # of all buckets, from a read until one expires
        self._stored: set[str] = set()

    def oldest_bucket(self, now: float) -> int:
        return floor(now / self.width) - WINDOW_BUCKETS

    def places(self, times: Floats, now: float) -> Floats:
        """Each time's bucket, counted from the oldest, or -1 if the window would not take it."""
        places = bucket_of(times, self.width)
        places -= self.oldest_bucket(now)
        if self.since > -inf:
            places[times <= self.since] = -1
        return np.fmax(places, -1, out=places)

    def add(self, summary: S, time: float, now: float) -> None:
        if not time > self.since or (index := floor(time / self.width)) < self.oldest_bucket(now):
            return
        summary = for_time_window(summary)
        self._buckets.setdefault(index, Bucket(kind=self._kind)).add(summary)
        self._blocks.pop(index // _BLOCK, None)
        if index != self._last_added:
            self._last_added = index
            self._expire(now)
            self._pack(but=index)
        if self._sum:
            self._sum.add(summary)

    def forget_sum(self) -> None:
        self._sum = None

    def _pack(self, but: int | None = None) -> None:
        """The newest bucket stays open too, since it gets most rows."""
        for index in self._buckets.keys() - {but, max(self._buckets, default=None)}:
            self._buckets[index].pack()

    def parts(self) -> list[tuple[float, S]]:
        """Each bucket's summary, with a time inside it."""
        return [((at + 0.5) * self.width, each.summary()) for at, each in self._buckets.items()]

    def summary(self, now: float, more: Callable[[], S] | None = None) -> S:
        """The same object for as long as the window's contents stay the same.

        ``more`` gives outcomes that are in no bucket. Call `forget_sum` when they change.
        """
        self._expire(now)
        if self._sum is None:
            parts = [each.summary() for each in self._fewest_parts()]
            parts += [for_time_window(more())] if more else []
            self._sum = Bucket.of(self._kind.merge(parts))
        return self._sum.summary()

    def _fewest_parts(self) -> Iterator[Bucket[S]]:
        blocks: dict[int, list[Bucket[S]]] = {}
        for index, bucket in sorted(self._buckets.items()):
            blocks.setdefault(index // _BLOCK, []).append(bucket)
        for block, buckets in blocks.items():
            if len(buckets) == _BLOCK and block not in self._blocks and block < max(blocks):
                self._blocks[block] = Bucket.of(self._kind.merge(b.summary() for b in buckets))
                self._blocks[block].pack()
            yield from [self._blocks[block]] if block in self._blocks else buckets

    def _expire(self, now: float) -> None:
        oldest = self.oldest_bucket(now)
        for index in [index for index in self._buckets if index < oldest]:
            del self._buckets[index]
            self._blocks.pop(index // _BLOCK, None)
            self._sum = None

    def unstored_bytes(self) -> int:
        buckets = (*self._buckets.values(), *self._blocks.values())
        return sum(bucket.releasable_bytes for bucket in buckets if bucket.changed)

    def changes(self) -> Changes:
        self._pack()
        buckets = {str(index): each for index, each in self._buckets.items()}
        buckets |= {f"{_BLOCK_PREFIX}{block}": each for block, each in self._blocks.items()}
        changes: Changes = dict.fromkeys(self._stored - buckets.keys())
        changes |= {key: each.entry() for key, each in buckets.items() if each.changed}
        self._stored = set(buckets)
        return changes | {_SINCE: codec.encode(self.since)}

    def restore(self, entries: Mapping[str, bytes]) -> None:
        self.since, self._stored = codec.decode(entries[_SINCE]), entries.keys() - {_SINCE}
        for key in self._stored:
            own = self._blocks if key.startswith(_BLOCK_PREFIX) else self._buckets
            own[int(key.removeprefix(_BLOCK_PREFIX))] = Bucket(entries[key], self._kind)


def split_by_bucket(
    times: Floats | None, windows: Sequence[TimeWindow[Any]], now: float
) -> Iterator[tuple[float, Rows]]:
    """Groups of rows that share a bucket in every window, each with the time of one of them."""
    if times is None or not windows:
        yield np.nan, slice(None)
        return
    ends = np.array([times.min(), np.fmax.reduce(times)])  # The first is NaN if any time is.
    telling = [window for window in windows if np.ptp(window.places(ends, now))]
    if not telling:
        yield float(times[0]), slice(None)
        return
    # Each window's place only rises with time, so their sum changes whenever one does.
    places = reduce(iadd, (window.places(times, now) for window in telling))
    for _, rows in split_buckets(places):
        yield float(times[rows][0]), rows
