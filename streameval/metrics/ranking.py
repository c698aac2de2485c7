"""Metrics of the order of scores. Each gives one figure for each class, against the rest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np

from streameval.batch import Floats
from streameval.summary import Histograms
from streameval.summary.sums import drop_rounding_errors


@dataclass(frozen=True, slots=True)
class Rankings:
    """The classes that have both negatives and positives, with those counted by falling score."""

    classes: list[str]
    counts: Floats  # by truth, class and bin; a class with fewer bins ends in empty ones
    sizes: Floats  # by truth and class

    @classmethod
    def of(
        cls,
        histograms: Histograms,
        truths: Mapping[str, float] | None,
        total: float | None = None,
    ) -> Rankings:
        """``truths`` has each class's weight, where a row may leave some classes unscored.

        ``total`` is the weight of all rows, if a row may have several classes or none.
        """
        counts = histograms.by_falling_score(spare_bins=truths is not None)
        if truths is not None:
            # A row that leaves a class out, as top-k output does, ranks below all that score it.
            total = total or sum(truths.values())
            positives = np.array([truths.get(name, 0.0) for name in histograms])
            unscored = np.array([total - positives, positives]) - counts.sum(axis=2)
            counts[..., -1] = drop_rounding_errors(unscored, np.array(100 * total)).clip(min=0)
        sizes = counts.sum(axis=2)
        if (both := sizes.min(axis=0) > 0).all():
            return cls(list(histograms), counts, sizes)
        return cls(list(compress(histograms, both)), counts[:, both], sizes[:, both])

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
    return rankings.mean(1, rankings.share_below(0))


def auc_error_bound(rankings: Rankings) -> Floats:
    """Pairs that share a bin count as half right, so at worst all of them are off by a half.

    >>> evaluate([0, 0, 1, 1], score=[0.1, 0.6, 0.6, 0.9]).roc_auc_error_bound
    0.125
    """
    return rankings.mean(1, rankings.counts[0] / rankings.sizes[0, :, None]) / 2


def precisions(rankings: Rankings) -> Floats:
    """As the threshold falls, starting from 1 where nothing is flagged."""
    false, true = rankings.flagged()
    flagged = true + false
    return np.asarray(np.divide(true, flagged, out=np.ones(true.shape), where=flagged > 0))


def average_precision(rankings: Rankings) -> Floats:
    """The mean precision at each positive's score, with no interpolation.

    >>> evaluate([1, 0, 0, 1], score=[0.9, 0.7, 0.4, 0.2]).average_precision
    0.75
    """
    return rankings.mean(1, precisions(rankings)[:, 1:])
