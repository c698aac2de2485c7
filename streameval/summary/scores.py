"""What is kept of one kind of score: histograms, losses and fixed calibration bins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streameval.batch import Floats, Mask, Names
from streameval.classes import match_classes
from streameval.summary.confusion import EMPTY, Confusion
from streameval.summary.histogram import Histogram
from streameval.summary.scoring import Scoring, best_columns
from streameval.summary.sums import without_dust

CALIBRATION_BINS = 10
# The name of the histogram of a single score, whose class is settled when it is read.
POSITIVE = ""

_EPSILON = float(np.finfo(np.float64).eps)
_ROWS, _UNBOUNDED_ROWS, _LOG_LOSS, _BRIER, _CALIBRATION = range(5)
_FULL_HISTOGRAMS = 64
_FEWEST_BINS = 32


@dataclass(frozen=True, slots=True)
class ScoreSummary:
    histograms: dict[str, Histogram]  # by class, one against the rest
    sums: Floats
    # The true classes of rows with per-class scores, for rows that leave some classes unscored.
    truths: Confusion = EMPTY

    @classmethod
    def of_single(
        cls, score: Floats, positive: Mask, weight: Floats | None, bins: int
    ) -> ScoreSummary:
        histogram = Histogram.of(score, positive, weight, bins)
        return cls({POSITIVE: histogram}, _binary_sums(score, positive, weight))

    @classmethod
    def of_confidence(cls, confidence: Floats, right: Mask, weight: Floats | None) -> ScoreSummary:
        return cls({}, _binary_sums(confidence, right, weight))

    @classmethod
    def of_vectors(
        cls,
        scores: Floats,
        classes: tuple[str, ...],
        label: Names,
        weight: Floats | None,
        scoring: Scoring,
        bins: int,
    ) -> ScoreSummary:
        matched = match_classes(label.values, classes)
        columns = {name: column for column, name in enumerate(classes)}
        truth = label.lookup([columns.get(matched[name], -1) for name in label.values], -1)
        by_class = np.ascontiguousarray(scores.T)
        unscored = np.isnan(by_class)
        gaps = np.asarray(unscored.any(axis=1))
        histograms = {}
        for name, column in columns.items():
            rows = ~unscored[column] if gaps[column] else slice(None)
            if len(score := by_class[column][rows]):
                part = None if weight is None else weight[rows]
                budget = _bins_per_class(bins, len(classes))
                histograms[name] = Histogram.of(score, truth[rows] == column, part, budget)
        if gaps.any():
            by_class = np.nan_to_num(by_class)
        if len(classes) == 2:
            # Two classes are calibrated on one of them, as a single score would be.
            focus = max(classes, key=lambda name: (scoring.is_positive(name), name))
            calibrated = np.full(len(truth), columns[focus])
        else:
            calibrated = best_columns(by_class.T if gaps.any() else scores, classes)
        sums = _vector_sums(by_class, truth, calibrated, weight)
        return cls(histograms, sums, Confusion.of(label, Names.constant("", len(truth)), weight))

    @classmethod
    def merge(cls, parts: Sequence[ScoreSummary], bins: int) -> ScoreSummary:
        by_class: dict[str, list[Histogram]] = {}
        for part in parts:
            for name, histogram in part.histograms.items():
                by_class.setdefault(name, []).append(histogram)
        budget = _bins_per_class(bins, len(by_class))
        histograms = {name: Histogram.merge(each, budget) for name, each in by_class.items()}
        sums = np.array([part.sums for part in parts])
        total = without_dust(sums.sum(axis=0), np.abs(sums).sum(axis=0))
        return cls(histograms, total, Confusion.merge([part.truths for part in parts]))

    def negated(self) -> ScoreSummary:
        histograms = {name: each.negated() for name, each in self.histograms.items()}
        return ScoreSummary(histograms, -self.sums, self.truths.negated())

    @property
    def rows(self) -> int:
        return int(self.sums[_ROWS])

    @property
    def are_probabilities(self) -> bool:
        """Whether every score lies in 0..1. The losses and calibration mean nothing otherwise."""
        return bool(self.sums[_UNBOUNDED_ROWS] <= 0)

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


def _bins_per_class(bins: int, classes: int) -> int:
    """Many classes share the memory of a few full histograms."""
    return max(_FEWEST_BINS, bins * _FULL_HISTOGRAMS // max(classes, _FULL_HISTOGRAMS))


def _bounded(scores: Floats) -> tuple[Floats, int]:
    """Scores that are safe to sum, and how many rows had one outside 0..1."""
    if scores.min() >= 0 and scores.max() <= 1:
        return scores, 0
    outside = np.atleast_2d((scores < 0) | (scores > 1))
    return scores.clip(0, 1), int(outside.any(axis=0).sum())


def _binary_sums(score: Floats, positive: Mask, weight: Floats | None) -> Floats:
    score, unbounded = _bounded(score)
    likelihood = np.abs(score - ~positive)
    return _sums(unbounded, likelihood, np.square(1 - likelihood), score, positive, weight)


def _vector_sums(
    by_class: Floats, truth: np.ndarray, calibrated: np.ndarray, weight: Floats | None
) -> Floats:
    by_class, unbounded = _bounded(by_class)
    rows = np.arange(len(truth))
    likelihood = by_class[truth, rows] * (truth >= 0)
    squared_error = np.einsum("ij,ij->j", by_class, by_class) - 2 * likelihood + 1
    score, came_true = by_class[calibrated, rows], truth == calibrated
    # scikit-learn halves the Brier score of two classes; `metrics` does so once they are known.
    return _sums(unbounded, likelihood, squared_error, score, came_true, weight)


def _sums(
    unbounded: int,
    likelihood: Floats,
    squared_error: Floats,
    score: Floats,
    came_true: Mask,
    weight: Floats | None,
) -> Floats:
    losses = np.log(np.maximum(np.minimum(likelihood, 1 - _EPSILON), _EPSILON))
    # Shrinking a hair makes bins right-closed, like scikit-learn's, and puts 1.0 in the last.
    bins = (score * (CALIBRATION_BINS * (1 - 2 * _EPSILON))).astype(np.int64)
    if weight is not None:
        losses, squared_error, score = losses * weight, squared_error * weight, score * weight
    sums = np.empty(_CALIBRATION + 3 * CALIBRATION_BINS)
    sums[:_CALIBRATION] = len(score), unbounded, -losses.sum(), squared_error.sum()
    weights, scores, hits = sums[_CALIBRATION:].reshape(3, CALIBRATION_BINS)
    scores[:] = np.bincount(bins, score, CALIBRATION_BINS)
    bins <<= 1
    bins |= came_true
    by_truth = np.bincount(bins, weight, 2 * CALIBRATION_BINS)
    hits[:] = by_truth[1::2]
    weights[:] = by_truth[::2] + hits
    return sums
