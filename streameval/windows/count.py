"""A window of the last N outcomes. It keeps the rows themselves, so it is exact."""

from collections.abc import Mapping
from math import inf
from typing import Any, Generic

import numpy as np

from streameval.batch import Batch, Ints
from streameval.summary import Scoring, Summary
from streameval.summary.stack import GROUP, SummaryStack
from streameval.utils import codec
from streameval.utils.codec import Changes
from streameval.utils.units import Span
from streameval.windows.bucket import S

# Rows are kept in parts, so that adding to or storing a long window does not copy all of it.
_PART_ROWS = 4096
_SINCE = "since"


class CountWindow(Generic[S]):
    _kind: Any = Summary

    def __init__(self, span: Span, scoring: Scoring, bins: int) -> None:
        self.span, self._scoring, self._bins = span, scoring, bins
        self.since = -inf  # a window added to stored state lacks the outcomes up to then
        self._parts: dict[int, Batch] = {}  # oldest first
        self._size = 0
        self._summary: S | None = None
        self._changed: set[int] = set()
        self._stored: set[int] = set()

    def add(self, batch: Batch) -> None:
        if not batch.size:
            return
        batch = self._latest(batch)
        batch = batch.replace(time=None, known_at=None, model=None, version=None, line=None)
        self._size += batch.size
        number = next(reversed(self._parts), 0)
        tail = self._parts.get(number)
        if tail is not None and tail.size + batch.size <= min(_PART_ROWS, self.span.rows // 2):
            self._set(number, Batch.concat([tail, batch]))
        else:
            self._set(number + 1, batch)
        self._trim()

    def _latest(self, batch: Batch) -> Batch:
        return last(batch, self.span.rows)

    def _trim(self) -> None:
        for number, part in list(self._parts.items()):
            if self._size - part.size < self.span.rows:
                break
            self._size -= self._parts.pop(number).size
            self._changed.discard(number)
        # A short window is stored whole anyway, so it need not carry a mostly stale part.
        if self.span.rows <= _PART_ROWS and self._size > self.span.rows * 5 // 4:
            number, part = next(iter(self._parts.items()))
            self._set(number, last(part, part.size - (self._size - self.span.rows)))
            self._size = self.span.rows

    def remove(self, serials: Ints, replacements: Batch) -> None:
        """Take outcomes back, if they are still here. A replacement takes its outcome's place."""
        for number, part in self._parts.items():
            if part.serial is not None and (gone := np.isin(part.serial, serials)).any():
                rows, places = part[~gone], np.flatnonzero(~gone)
                if replacements.serial is not None:
                    _, at, new = np.intersect1d(
                        part.serial, replacements.serial, return_indices=True
                    )
                    rows = Batch.concat([rows, replacements[new].replace(known_at=None)])
                    rows = rows[np.concatenate([places, at]).argsort()]
                self._size += rows.size - part.size
                self._set(number, rows)

    def _set(self, number: int, part: Batch) -> None:
        self._parts[number] = part
        self._changed.add(number)
        self._summary = None

    def parts(self) -> list[Batch]:
        """Batches that end with the window's rows. They never change, so they can be kept."""
        return list(self._parts.values())

    def rows(self) -> Batch:
        return Batch.concat(self.parts())[-self.span.rows :]

    def summary(self, now: float = 0.0) -> S:
        if self._summary is None:
            self._summary = self._kind.of(self.rows(), self._scoring, self._bins)
        return self._summary

    def changes(self) -> Changes:
        changes: Changes = {str(number): None for number in self._stored - self._parts.keys()}
        changes |= {str(n): codec.encode(self._parts[n].to_plain()) for n in self._changed}
        if self.since > -inf:
            changes[_SINCE] = codec.encode(self.since)
        self._stored, self._changed = set(self._parts), set()
        return changes

    def restore(self, entries: Mapping[str, bytes]) -> None:
        if _SINCE in entries:
            self.since = codec.decode(entries[_SINCE])
        for number in sorted(map(int, entries.keys() - {_SINCE})):
            self._parts[number] = Batch.from_plain(codec.decode(entries[str(number)]))
        self._size = sum(map(len, self._parts.values()))
        self._stored = set(self._parts)


class StackCountWindow(CountWindow[SummaryStack]):
    """The last N outcomes of each group."""

    _kind = SummaryStack
    _trimmed_size = 0

    def _latest(self, batch: Batch) -> Batch:
        if batch.size <= self.span.rows:
            return batch
        sizes = np.bincount(group := batch[GROUP])
        if sizes.max() <= self.span.rows:
            return batch
        kept = np.empty(batch.size, bool)
        firsts = (sizes.cumsum() - self.span.rows).repeat(sizes)
        kept[group.argsort(stable=True)] = np.arange(batch.size) >= firsts
        return batch[kept]

    def _trim(self) -> None:
        """A rare group's rows lie in every part, so trimming rewrites them all."""
        if self._size > self._trimmed_size * 5 // 4 + _PART_ROWS // 4:
            rows, number = self.rows(), next(reversed(self._parts))
            self._parts, self._changed = {}, set()
            self._set(number, rows)
            self._size = self._trimmed_size = rows.size

    def rows(self) -> Batch:
        return self._latest(Batch.concat(self.parts()))


def last(batch: Batch, rows: int) -> Batch:
    """Picking by position copies, where a slice would keep the whole batch alive."""
    if batch.size <= rows:
        return batch
    return batch[np.arange(batch.size - rows, batch.size)]
