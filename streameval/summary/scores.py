"""What is kept of one kind of score: histograms, losses and fixed calibration bins."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from streameval.batch import Floats, Ints, Mask, Names
from streameval.summary.confusion import EMPTY, Confusion
from streameval.summary.histogram import Histogram
from streameval.summary.scoring import Scoring, best_columns
from streameval.summary.sums import drop_rounding_errors
from streameval.values.classes import match_classes

CALIBRATION_BINS = 10
# The name of the histogram of a single score, whose class is settled when it is read.
POSITIVE = ""

_EPSILON = float(np.finfo(np.float64).eps)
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
    def of_single(
        cls, score: Floats, positive: Mask, weight: Floats | None, bins: int
    ) -> ScoreSummary:
        (histogram,) = Histogram.of_each(score[None], positive[None], weight, bins)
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
        budget = _bins_per_class(bins, len(classes))
        histograms = {
            classes[column]: histogram
            for column, histogram in _class_histograms(scores, truth, weight, budget)
        }
        if np.isnan(scores.min()):
            scores = np.nan_to_num(scores)
        if len(classes) == 2:
            # Two classes are calibrated on one of them, as a single score would be.
            focus = max(classes, key=lambda name: (scoring.is_positive(name), name))
            calibrated = np.full(len(truth), columns[focus])
        else:
            calibrated = best_columns(scores, classes)
        sums = _vector_sums(scores, truth, calibrated, weight)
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
        total = drop_rounding_errors(sums.sum(axis=0), np.abs(sums).sum(axis=0))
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


def _class_histograms(
    scores: Floats, truth: Ints, weight: Floats | None, bins: int
) -> Iterator[tuple[int, Histogram]]:
    """Each column that has scores, with its histogram."""
    rows, classes = scores.shape
    step = max(_BLOCK_SCORES // rows, 1)
    for first in range(0, classes, step):
        columns = range(first, min(first + step, classes))
        block = np.ascontiguousarray(scores[:, first : first + step].T)
        positive = truth == np.array(columns)[:, None]
        if not np.isnan(block.min()):
            yield from zip(columns, Histogram.of_each(block, positive, weight, bins), strict=True)
            continue
        for column, score, own in zip(columns, block, positive, strict=True):
            if len(scored := np.flatnonzero(~np.isnan(score))):
                part = None if weight is None else weight[scored]
                (histogram,) = Histogram.of_each(score[None, scored], own[None, scored], part, bins)
                yield column, histogram


def _bounded(scores: Floats) -> tuple[Floats, int]:
    """Scores that are safe to sum, and how many rows had one outside 0..1."""
    if scores.min() >= 0 and scores.max() <= 1:
        return scores, 0
    outside = ((scores < 0) | (scores > 1)).reshape(len(scores), -1)
    return scores.clip(0, 1), int(outside.any(axis=1).sum())


def _binary_sums(score: Floats, positive: Mask, weight: Floats | None) -> Floats:
    score, unbounded = _bounded(score)
    likelihood = np.abs(score - ~positive)
    squared_error = 1 - likelihood
    squared_error *= squared_error
    return _sums(unbounded, likelihood, squared_error, score, positive, weight)


def _vector_sums(scores: Floats, truth: Ints, calibrated: Ints, weight: Floats | None) -> Floats:
    scores, unbounded = _bounded(scores)
    rows = np.arange(len(truth))
    likelihood = scores[rows, truth] * (truth >= 0)
    squared_error = np.einsum("ij,ij->i", scores, scores) - 2 * likelihood + 1
    score, came_true = scores[rows, calibrated], truth == calibrated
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
    """``likelihood`` is overwritten."""
    losses = np.log(likelihood.clip(_EPSILON, 1 - _EPSILON, out=likelihood), out=likelihood)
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
