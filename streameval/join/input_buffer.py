"""Records that are read but not yet joined. Joining many at once shares the cost of a search."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.batch import Batch, Ints, Sparse
from streameval.join.rows import JoinRows
from streameval.status import Rejection


class InputBatch(NamedTuple):
    batch: Batch
    source: str
    file: str
    revised: bool
    lineages: tuple[str, ...] = ()

    def reject(self, rows: Ints, reason: str, detail: str) -> Rejection:
        place = self.batch.place(int(rows.min()), self.file)
        return Rejection(reason, len(rows), detail, *place, self.source)


@dataclass
class InputBuffer:
    predictions: list[JoinRows] = field(default_factory=list)
    labels: list[JoinRows] = field(default_factory=list)
    size: int = 0
    _origins: list[InputBatch] = field(default_factory=list)
    _starts: list[int] = field(default_factory=list)

    @property
    def batches(self) -> int:
        return len(self._origins)

    def number(self, origin: InputBatch) -> Ints:
        """Give a batch's rows their places in the order of arrival."""
        self._origins.append(origin)
        self._starts.append(self.size)
        self.size += origin.batch.size
        return np.arange(self._starts[-1], self.size)

    def sample_of(self, arrivals: Ints) -> Sparse | None:
        """The join stores no sample. Predictions take theirs along as they are accepted."""
        return self._samples[arrivals].sample if self._samples.sample else None

    @cached_property
    def _samples(self) -> Batch:
        return Batch.concat([origin.batch.select("sample") for origin in self._origins])

    def reject(self, arrivals: Ints, reason: str, detail: str) -> Iterator[Rejection]:
        """One rejection for each batch that these rows came in."""
        arrivals = np.sort(arrivals)
        while len(arrivals):
            number = bisect_right(self._starts, int(arrivals[0])) - 1
            origin, start = self._origins[number], self._starts[number]
            own, arrivals = np.split(arrivals, [arrivals.searchsorted(start + origin.batch.size)])
            yield origin.reject(own - start, reason, detail)
