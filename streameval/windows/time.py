"""A window of time, as epoch-aligned buckets. Its old edge is exact to one bucket.

Buckets are merged, never subtracted, so a window regains the resolution that old scores cost it.
"""

from collections.abc import Iterator, Mapping, Sequence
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
_BLOCK = 8
_SINCE, _BLOCK_PREFIX = "since", "block "


class TimeWindow(Generic[S]):
    def __init__(self, span: Span, kind: Any = Summary) -> None:
        self.span = span
        self._kind: type[S] = kind
        self.width = span.seconds / WINDOW_BUCKETS
        # A window added to stored state lacks earlier outcomes, so it must not take them back.
        self.since = -inf
        self._since_stored = False
        self._buckets: dict[int, Bucket[S]] = {}
        self._newest: int | None = None
        self._blocks: dict[int, Bucket[S]] = {}
        self._older: S | None = None  # all buckets but the newest
        self._whole: S | None = None
        self._changed: set[int] = set()
        self._stored: tuple[int, ...] = ()
        # Blocks could be merged again, and are stored only so that they can leave memory.
        self._new_blocks: set[int] = set()
        self._stored_blocks: tuple[int, ...] = ()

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
        if time > self.since:
            self._add(summary, floor(time / self.width), now)

    def parts(self) -> list[tuple[float, S]]:
        """Each bucket's summary, with a time inside it."""
        return [((at + 0.5) * self.width, each.summary()) for at, each in self._buckets.items()]

    def _add(self, summary: S, index: int, now: float) -> None:
        if index < self.oldest_bucket(now):
            return
        if self._newest is None or index > self._newest:
            if self._newest in self._buckets:
                self._buckets[self._newest].pack()
                self._changed.add(self._newest)
            self._newest, self._older = index, None
            self._expire(now)
        self._buckets.setdefault(index, Bucket(kind=self._kind)).add(for_time_window(summary))
        if index < self._newest:
            self._buckets[index].pack()
            self._older = None
        self._blocks.pop(index // _BLOCK, None)
        self._whole = None
        self._changed.add(index)

    def summary(self, now: float) -> S:
        """The same object for as long as the window's contents stay the same."""
        self._expire(now)
        if self._whole is None:
            if self._older is None:
                self._older = self._kind.merge(self._older_parts())
            newest = (
                [self._buckets[self._newest].summary()] if self._newest in self._buckets else []
            )
            self._whole = self._kind.merge([self._older, *newest])
        return self._whole

    def _older_parts(self) -> Iterator[S]:
        blocks: dict[int, list[Bucket[S]]] = {}
        for index, bucket in self._buckets.items():
            if index != self._newest:
                blocks.setdefault(index // _BLOCK, []).append(bucket)
        for block, buckets in blocks.items():
            if len(buckets) == _BLOCK and block not in self._blocks:
                merged = self._blocks[block] = Bucket[S](kind=self._kind)
                merged.add(self._kind.merge(bucket.summary() for bucket in buckets))
                merged.pack()
                self._new_blocks.add(block)
            parts = [self._blocks[block]] if block in self._blocks else buckets
            yield from (part.summary() for part in parts)

    def _expire(self, now: float) -> None:
        oldest = self.oldest_bucket(now)
        for index in [index for index in self._buckets if index < oldest]:
            del self._buckets[index]
            self._blocks.pop(index // _BLOCK, None)
            self._changed.discard(index)
            self._older = self._whole = None

    def unstored_bytes(self) -> int:
        buckets = [self._buckets[index] for index in self._changed]
        buckets += [self._blocks[block] for block in self._new_blocks & self._blocks.keys()]
        return sum(bucket.releasable_bytes for bucket in buckets)

    def changes(self) -> Changes:
        changes: Changes = {
            str(index): None for index in self._stored if index not in self._buckets
        }
        changes |= {str(index): self._buckets[index].entry() for index in self._changed}
        if not self._since_stored:
            changes[_SINCE], self._since_stored = codec.encode(self.since), True
        self._stored, self._changed = tuple(self._buckets), set()
        return changes | self._block_changes()

    def _block_changes(self) -> Changes:
        blocks: dict[int, bytes | None] = {
            block: None for block in self._stored_blocks if block not in self._blocks
        }
        blocks |= {n: self._blocks[n].entry() for n in self._new_blocks & self._blocks.keys()}
        self._stored_blocks, self._new_blocks = tuple(self._blocks), set()
        return {f"{_BLOCK_PREFIX}{block}": data for block, data in blocks.items()}

    def restore(self, entries: Mapping[str, bytes]) -> None:
        self.since, self._since_stored = codec.decode(entries[_SINCE]), True
        for key in entries:
            if key != _SINCE:
                own = self._blocks if key.startswith(_BLOCK_PREFIX) else self._buckets
                own[int(key.removeprefix(_BLOCK_PREFIX))] = Bucket(entries[key], self._kind)
        self._stored, self._stored_blocks = tuple(self._buckets), tuple(self._blocks)
        self._newest = max(self._buckets, default=None)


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
