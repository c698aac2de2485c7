"""What each outcome adds to the summary of one kind of score, before any rows are summed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streameval.batch import Array, Floats, Ints, Mask, Names
from streameval.batch.arrays import highest, lowest
from streameval.summary.logits import ROUNDING
from streameval.summary.scoring import Scoring, best_columns, columns_of

CALIBRATION_BINS = 10

_EPSILON = float(np.finfo(np.float64).eps)


class RowTerms(NamedTuple):
    """The floats are already multiplied by the rows' weights."""

    unbounded: Mask | None  # rows with a score outside 0..1, if there are any
    log_likelihood: Floats
    squared_error: Floats
    score: Floats  # the one that is calibrated
    bins: Ints  # of calibration
    came_true: Mask


class ScoredRows(NamedTuple):
    terms: RowTerms
    weight: Floats | None
    # A single score with whether the row is positive, or a score for each of ``classes`` with the
    # true class's column. A confidence is not ranked.
    ranked: Floats | None
    truth: Array
    classes: tuple[str, ...] = ()
    label: Names | None = None  # only with a score for each class
    calibrated: Ints | None = None  # each row's best column or, of two, the positive class's

    @classmethod
    def of_single(cls, score: Floats, positive: Mask, weight: Floats | None) -> ScoredRows:
        return cls(_binary_terms(score, positive, weight), weight, score, positive)

    @classmethod
    def of_confidence(cls, confidence: Floats, right: Mask, weight: Floats | None) -> ScoredRows:
        return cls(_binary_terms(confidence, right, weight), weight, None, right)

    @classmethod
    def of_vectors(
        cls,
        scores: Floats,
        classes: tuple[str, ...],
        label: Names,
        weight: Floats | None,
        scoring: Scoring,
    ) -> ScoredRows:
        truth = columns_of(label, classes)
        filled = np.nan_to_num(scores) if np.isnan(lowest(scores)) else scores
        if len(classes) == 2:
            # Two classes are calibrated on one of them, as a single score would be.
            focus = max(classes, key=lambda name: (scoring.is_positive(name), name))
            calibrated = np.full(len(truth), classes.index(focus))
        else:
            calibrated = best_columns(filled, classes)
        terms = _vector_terms(filled, truth, calibrated, weight)
        return cls(terms, weight, scores, truth, classes, label, calibrated)


def _bounded(scores: Floats) -> tuple[Floats, Mask | None]:
    """Scores that are safe to sum, and the rows that had one outside 0..1."""
    if lowest(scores) >= 0 and highest(scores) <= 1:
        return scores, None
    outside = ((scores < -ROUNDING) | (scores > 1 + ROUNDING)).reshape(len(scores), -1)
    return scores.clip(0, 1), np.asarray(outside.any(axis=1))


def _binary_terms(score: Floats, positive: Mask, weight: Floats | None) -> RowTerms:
    score, unbounded = _bounded(score)
    likelihood = np.abs(score - ~positive)
    squared_error = 1.0 - likelihood
    squared_error *= squared_error
    return _terms(unbounded, likelihood, squared_error, score, positive, weight)


def _vector_terms(scores: Floats, truth: Ints, calibrated: Ints, weight: Floats | None) -> RowTerms:
    scores, unbounded = _bounded(scores)
    rows = np.arange(len(truth))
    likelihood = scores[rows, truth] * (truth >= 0)
    squared_error = np.einsum("ij,ij->i", scores, scores) - 2 * likelihood + 1
    score, came_true = scores[rows, calibrated], truth == calibrated
    # scikit-learn halves the Brier score of two classes; `metrics` does so once they are known.
    return _terms(unbounded, likelihood, squared_error, score, came_true, weight)


def _terms(
    unbounded: Mask | None,
    likelihood: Floats,
    squared_error: Floats,
    score: Floats,
    came_true: Mask,
    weight: Floats | None,
) -> RowTerms:
    """``likelihood`` is overwritten."""
    if lowest(likelihood) < _EPSILON or highest(likelihood) > 1 - _EPSILON:
        likelihood.clip(_EPSILON, 1 - _EPSILON, out=likelihood)
    logs = np.log(likelihood, out=likelihood)
    # Shrinking a hair makes bins right-closed, like scikit-learn's, and puts 1.0 in the last.
    bins = (score * (CALIBRATION_BINS * (1 - 2 * _EPSILON))).astype(np.int64)
    if weight is not None:
        logs, squared_error, score = logs * weight, squared_error * weight, score * weight
    return RowTerms(unbounded, logs, squared_error, score, bins, came_true)
