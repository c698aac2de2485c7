"""Metrics of the order of scores. Each gives one figure for each class, against the rest."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import compress
from typing import Any

import numpy as np
from msgspec import Struct, structs

from streameval.batch import Floats, Ints, Mask
from streameval.batch.arrays import lowest
from streameval.summary import Histograms
from streameval.summary.sums import drop_rounding_errors

# A bin with this many times the rows of each bin beside it is taken for one tied score.
_TIE = 4


class Rankings(Struct, frozen=True):
    """The classes that have both negatives and positives, with those counted by falling score."""

    classes: list[str]
    counts: Floats  # by truth, class and bin; a class with fewer bins ends in empty ones
    sizes: Floats  # by truth and class
    # By class and bin, if any bins are coarse: numbers that differ by 1 where two bins touch.
    places: Ints | None = None
    row_weight: float = 1.0  # of a typical row: the mean, weighted by itself
    _figures: dict[Any, Floats] = {}

    @classmethod
    def of(
        cls,
        histograms: Histograms,
        truths: Mapping[str, float] | None,
        row_weight: float = 1.0,
        total: float | None = None,
    ) -> Rankings:
        """``truths`` has each class's weight, where a row may leave some classes unscored.

        ``total`` is the weight of all rows, if a row may have several classes or none.
        """
        spare, places = truths is not None, None
        counts = histograms.by_falling_score(histograms.counts, spare)
        if truths is not None:
            # A row that leaves a class out, as top-k output does, ranks below all that score it.
            total = total or sum(truths.values())
            positives = np.array([truths.get(name, 0.0) for name in histograms])
            unscored = np.array([total - positives, positives]) - counts.sum(axis=2)
            counts[..., -1] = drop_rounding_errors(unscored, np.array(100 * total)).clip(min=0)
        if coarse := np.count_nonzero(histograms.shifts):
            places = histograms.by_falling_score(histograms.cells[None], spare)[0]
            places = places * (histograms.shifts > 0)[:, None] if coarse < len(places) else places
        sizes = np.add.reduce(counts, axis=2)
        every = cls(list(histograms.names), counts, sizes, places, row_weight)
        return every if sizes.size and lowest(sizes) > 0 else every.only(sizes.min(axis=0) > 0)

    def only(self, kept: Mask) -> Rankings:
        places = None if self.places is None else self.places[kept]
        parts = self.counts[:, kept], self.sizes[:, kept], places
        return Rankings(list(compress(self.classes, kept)), *parts, self.row_weight)

    def named(self, classes: list[str]) -> Rankings:
        return structs.replace(self, classes=classes)

    def with_opposite(self, classes: list[str]) -> Rankings:
        """From one class's ranking: that, and the other class's, whose order is the reverse."""
        counts = np.hstack([self.counts, self.counts[::-1, :, ::-1]])
        places = None if self.places is None else np.vstack([self.places, self.places[:, ::-1]])
        return Rankings(classes, counts, counts.sum(axis=2), places, self.row_weight)

    def each(self, metric: Callable[[Rankings], Floats]) -> Floats:
        """A metric's figures, which the mean, its interval and the table of classes share."""
        if metric not in self._figures:
            self._figures[metric] = metric(self)
        return self._figures[metric]

    def flagged(self) -> Floats:
        """False and true positives as the threshold falls, starting from none."""
        flagged = np.zeros((*self.sizes.shape, self.counts.shape[2] + 1))
        self.counts.cumsum(axis=2, out=flagged[..., 1:])
        return flagged

    def mean(self, truth: int, per_bin: Floats) -> Floats:
        """Over each class's negatives or positives."""
        counts = np.ascontiguousarray(self.counts[truth])  # So that both sums round alike.
        return np.asarray((counts * per_bin).sum(axis=1) / counts.sum(axis=1))

    def share_below(self, truth: int) -> Floats:
        """For each bin, the share of one side that ranks lower, with its own counted as half."""
        counts = self.counts[truth]
        running = counts.cumsum(axis=1)
        return np.asarray(1 - (running - 0.5 * counts) / running[:, -1:])


def auc(rankings: Rankings) -> Floats:
    """A tie counts as half.

    >>> evaluate([0, 0, 1, 1], score=[0.1, 0.6, 0.6, 0.9]).roc_auc
    0.875
    """
    negatives, positives = rankings.counts[0], rankings.counts[1]
    above = np.add.accumulate(negatives, axis=1)
    above -= 0.5 * negatives
    above /= rankings.sizes[0, :, None]  # First, since a product of two weights may underflow.
    return np.asarray(np.maximum(1.0 - np.vecdot(positives, above) / rankings.sizes[1], 0.0))


def auc_error_bound(rankings: Rankings) -> Floats:
    """Pairs that share a bin count as half right, so at worst all of them are off by a half.

    >>> evaluate([0, 0, 1, 1], score=[0.1, 0.6, 0.6, 0.9]).roc_auc_error_bound
    0.125
    """
    return rankings.mean(1, rankings.counts[0] / rankings.sizes[0, :, None]) / 2


def precisions(flagged: Floats) -> Floats:
    """From `Rankings.flagged`, starting from 1 where nothing is flagged."""
    true, both = flagged[1], flagged[0] + flagged[1]
    return np.asarray(np.divide(true, both, out=np.ones(true.shape), where=both > 0))


def average_precision(rankings: Rankings) -> Floats:
    """The mean precision at each positive's score, with no interpolation.

    Within a bin that holds different scores, it is the mean over every order of the bin's rows.

    >>> evaluate([1, 0, 0, 1], score=[0.9, 0.7, 0.4, 0.2]).average_precision
    0.75
    """
    at_ends = precisions(flagged := rankings.flagged())[:, 1:]
    if rankings.places is not None:
        rows = rankings.counts[0] + rankings.counts[1]
        touch, beside = np.abs(np.diff(rankings.places)) == 1, np.zeros(rows.shape)
        beside[:, 1:] = rows[:, :-1] * touch
        np.maximum(beside[:, :-1], rows[:, 1:] * touch, out=beside[:, :-1])
        mixed = (rows <= _TIE * beside) & (rankings.counts[1] > 0)
        false, true = flagged[..., :-1][:, mixed]
        negatives, positives = rankings.counts[:, mixed]
        # A positive is flagged with itself and with a share of the bin's others, from 0 to 1.
        own = np.minimum(rankings.row_weight, positives)
        first, others = false + true + own, negatives + positives - own
        growth = np.maximum(others / first, 1e-300)
        among_others = (positives - own) / np.maximum(others, 1e-300)
        kept = np.log1p(growth) / growth
        at_ends[mixed] = kept * (true + own) / first + (1 - kept) * among_others
    return rankings.mean(1, at_ends)
