"""What is kept of one kind of score: histograms, losses and fixed calibration bins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streameval.batch import Array, Batch, Floats, Names
from streameval.summary.confusion import EMPTY, Confusion
from streameval.summary.histogram import Histogram
from streameval.summary.logits import ROUNDING
from streameval.summary.scored_rows import CALIBRATION_BINS, RowTerms, ScoredRows
from streameval.summary.sums import added_up
from streameval.summary.tags import has_tags, tag_counts, true_tags

# The name of the histogram of a single score, whose class is settled when it is read.
POSITIVE = ""
# Among the truths of scored tags, the name that counts each row once.
EVERY_ROW = ""

_ROWS, _UNBOUNDED_ROWS, _LOG_LOSS, _BRIER, _CALIBRATION = range(5)
_FULL_HISTOGRAMS = 64
_FEWEST_BINS = 32
# Classes are binned together, in blocks of about as many scores as stay in the processor's cache.
_BLOCK_SCORES = 1 << 16


@dataclass(frozen=True, slots=True)
class ScoreSummary:
    histograms: dict[str, Histogram]  # by class, one against the rest
    sums: Floats
    # The true classes of rows with per-class scores, for rows that leave some classes unscored.
    truths: Confusion = EMPTY

    @classmethod
    def of(cls, rows: ScoredRows, bins: int) -> ScoreSummary:
        sums, weight = _sums(rows.terms, rows.weight), rows.weight
        if rows.ranked is None:
            return cls({}, sums)
        if rows.label is None:
            (histogram,) = Histogram.of_each(rows.ranked[None], rows.truth[None], weight, bins)
            return cls({POSITIVE: histogram}, sums)
        budget = _bins_per_class(bins, len(rows.classes))
        histograms = {
            rows.classes[column]: histogram
            for column, histogram in _class_histograms(rows.ranked, rows.truth, weight, budget)
        }
        unnamed = Names.constant("", len(rows.truth))
        return cls(histograms, sums, Confusion.of(rows.label, unnamed, weight))

    @classmethod
    def of_tags(cls, outcomes: Batch, bins: int) -> ScoreSummary:
        """Histograms by each tag in lower case."""
        scores, weight = outcomes.scores, outcomes.weight
        assert scores is not None
        keys = [tag.casefold() for tag in outcomes.score_classes]
        budget = _bins_per_class(bins, len(set(keys)))
        histograms: dict[str, Histogram] = {}
        true = has_tags(outcomes, keys)
        for column, histogram in _class_histograms(scores, true, weight, budget):
            if other := histograms.get(keys[column]):
                histogram = Histogram.merge([other, histogram], budget)
            histograms[keys[column]] = histogram
        sums = np.zeros(_CALIBRATION + 3 * CALIBRATION_BINS)
        sums[_ROWS] = len(scores)
        if not 0 <= np.fmin.reduce(scores, None) <= np.fmax.reduce(scores, None) <= 1:
            sums[_UNBOUNDED_ROWS] = ((scores < 0) | (scores > 1)).any(axis=1).sum()
        rows = Names.constant(EVERY_ROW, len(scores))
        truths = [tag_counts({"": each}, weight) for each in true_tags(outcomes)]
        return cls(histograms, sums, Confusion.merge([Confusion.of(rows, rows, weight), *truths]))

    @classmethod
    def merge(cls, parts: Sequence[ScoreSummary], bins: int) -> ScoreSummary:
        by_class: dict[str, list[Histogram]] = {}
        for part in parts:
            for name, histogram in part.histograms.items():
                by_class.setdefault(name, []).append(histogram)
        budget = _bins_per_class(bins, len(by_class))
        histograms = {name: Histogram.merge(each, budget) for name, each in by_class.items()}
        total = added_up([part.sums for part in parts])
        return cls(histograms, total, Confusion.merge([part.truths for part in parts]))

    def within(self, bins: int) -> ScoreSummary:
        budget = _bins_per_class(bins, len(self.histograms))
        histograms = {name: each.within(budget) for name, each in self.histograms.items()}
        return ScoreSummary(histograms, self.sums, self.truths)

    def negated(self) -> ScoreSummary:
        histograms = {name: each.negated() for name, each in self.histograms.items()}
        return ScoreSummary(histograms, -self.sums, self.truths.negated())

    @property
    def rows(self) -> int:
        return int(self.sums[_ROWS])

    @property
    def are_probabilities(self) -> bool:
        """Whether every score lies in 0..1. The losses and calibration mean nothing otherwise."""
        return self.unbounded_rows <= 0

    @property
    def unbounded_rows(self) -> int:
        return int(self.sums[_UNBOUNDED_ROWS])

    @property
    def are_often_unbounded(self) -> bool:
        return 5 * self.unbounded_rows > self.rows

    @property
    def are_logits(self) -> bool:
        lowest = (each.thresholds().min(initial=0) for each in self.histograms.values())
        return self.are_often_unbounded and any(score < -ROUNDING for score in lowest)

    @property
    def log_loss_sum(self) -> float:
        return float(self.sums[_LOG_LOSS])

    @property
    def brier_sum(self) -> float:
        return float(self.sums[_BRIER])

    @property
    def calibration(self) -> Floats:
        """For each bin: its weight, its weighted scores, and the weight that came true."""
        return self.sums[_CALIBRATION:].reshape(3, CALIBRATION_BINS)


def shared_budget(all_bins: int, classes: int) -> int:
    """The budget of a full histogram at which so many classes have ``all_bins`` together."""
    return all_bins // min(max(classes, 1), _FULL_HISTOGRAMS)


def _bins_per_class(bins: int, classes: int) -> int:
    """Many classes share the memory of a few full histograms."""
    return max(_FEWEST_BINS, bins * _FULL_HISTOGRAMS // max(classes, _FULL_HISTOGRAMS))


def _class_histograms(
    scores: Floats, truth: Array, weight: Floats | None, bins: int
) -> Iterator[tuple[int, Histogram]]:
    """Each column that has scores, with its histogram.

    ``truth`` is each row's true column, or for each column the rows in which it is true.
    """
    rows, classes = scores.shape
    step = max(_BLOCK_SCORES // rows, 1)
    for first in range(0, classes, step):
        columns = range(first, min(first + step, classes))
        block = np.ascontiguousarray(scores[:, first : first + step].T)
        positive = truth[columns] if truth.ndim > 1 else truth == np.array(columns)[:, None]
        if not np.isnan(block.min()):
            yield from zip(columns, Histogram.of_each(block, positive, weight, bins), strict=True)
            continue
        for column, score, own in zip(columns, block, positive, strict=True):
            if len(scored := np.flatnonzero(~np.isnan(score))):
                part = None if weight is None else weight[scored]
                (histogram,) = Histogram.of_each(score[None, scored], own[None, scored], part, bins)
                yield column, histogram


def _sums(terms: RowTerms, weight: Floats | None) -> Floats:
    sums = np.empty(_CALIBRATION + 3 * CALIBRATION_BINS)
    unbounded = 0 if terms.unbounded is None else terms.unbounded.sum()
    losses = -terms.log_likelihood.sum(), terms.squared_error.sum()
    sums[:_CALIBRATION] = len(terms.score), unbounded, *losses
    weights, scores, hits = sums[_CALIBRATION:].reshape(3, CALIBRATION_BINS)
    scores[:] = np.bincount(terms.bins, terms.score, CALIBRATION_BINS)
    cells = terms.bins << 1
    cells |= terms.came_true
    by_truth = np.bincount(cells, weight, 2 * CALIBRATION_BINS)
    hits[:] = by_truth[1::2]
    weights[:] = by_truth[::2] + hits
    return sums
