"""Weighted rates of an event in groups of rows, and the test for a difference."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streameval.batch import Array, bincount
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.signals.blocks import ratio
from streameval.metrics.intervals import wilson
from streameval.status import Interval


class Figure(NamedTuple):
    value: float
    interval: Interval | None

    def __str__(self) -> str:
        bounds = " ({:.3g} to {:.3g})".format(*self.interval) if self.interval else ""
        return f"{self.value:.3g}{bounds}"


class Rates(NamedTuple):
    """How often something happens in each of several groups of rows."""

    weight: Array
    rate: Array
    size: Array  # independent rows of equal weight that would say as much

    @classmethod
    def of(
        cls, rows: CodedRows, event: Array, codes: Array | None = None, groups: int = 1
    ) -> Rates:
        codes = np.zeros(len(rows), np.int8) if codes is None else codes
        weight = rows.weights() if "weight" in rows else None
        sums = bincount(2 * codes.astype(np.int32) + event, weight, 2 * groups).reshape(-1, 2)
        total = sums.sum(axis=1).astype(float)
        size = total if weight is None else ratio(total**2, bincount(codes, weight**2, groups))
        return cls(total, ratio(sums[:, 1], total), size)

    @classmethod
    def shares(cls, rows: CodedRows, totals: Array) -> Rates:
        """The share of the rows' weight that each of ``totals`` is."""
        weight = rows.weights()
        size = ratio(weight.sum() ** 2, weight @ weight)
        return cls(totals, ratio(totals, weight.sum()), np.full(len(totals), size))

    @classmethod
    def of_codes(cls, rows: CodedRows, codes: Array, groups: int) -> Rates:
        return cls.shares(rows, np.bincount(codes, rows.weights(), groups))

    @classmethod
    def of_errors(cls, rows: CodedRows, codes: Array | None = None, groups: int = 1) -> Rates:
        return cls.of(rows, rows["wrong"], codes, groups)

    def first(self) -> Figure:
        """The first group's rate, with its 95% interval."""
        low, high = wilson(self.rate, self.size)
        return Figure(float(self.rate[0]), (float(low[0]), float(high[0])))

    def rise_from(self, before: Rates) -> Array:
        """The rise in each rate, in standard errors."""
        both = self.size + before.size
        pooled = ratio(self.rate * self.size + before.rate * before.size, both)
        error = np.sqrt(pooled * (1 - pooled) * ratio(both, self.size * before.size))
        return ratio(self.rate - before.rate, error)
