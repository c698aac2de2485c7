"""Telling when a single score is really the confidence of the predicted class.

If predictions come from a threshold on the score, wherever it lies and however bad the model is,
the best-scored rows are the predicted positives and hold as many true ones. So such a score is
never taken for a confidence.
"""

from math import sqrt

import numpy as np

from streameval.batch import Floats
from streameval.summary import ClassMap, Summary
from streameval.summary.scored_rows import CALIBRATION_BINS
from streameval.summary.scores import POSITIVE
from streameval.summary.summary import SINGLE

_FEWEST_ROWS_OF_A_CLASS = 20
_STANDARD_ERRORS = 3
# Thresholds that differ by segment make predictions a little better than their score.
_LEAST_GAIN_LOST = 0.25


def could_be_confidence(summary: Summary) -> bool:
    """Whether the predictions are logged, and every single score lies in 0.5..1."""
    scores = summary.scores.get(SINGLE)
    if scores is None or summary.cut_rows > 0 or not scores.are_probabilities:
        return False
    # These bins reach up to 0.5, so that is their mean only if they hold nothing lower.
    weight, total, _ = scores.calibration[:, : CALIBRATION_BINS // 2].sum(axis=1)
    return bool(total >= (0.5 - 1e-9) * weight)


def is_confidence(summary: Summary, class_map: ClassMap) -> bool:
    """Whether, besides, the predictions find clearly more positives than the highest scores do."""
    if class_map.mismatch or not could_be_confidence(summary):
        return False
    confusion, histogram = summary.confusion, summary.scores[SINGLE].histograms.get(POSITIVE)
    true, flagged = (
        np.array([matched.get(name, name) == class_map.positive for name in names], bool)[places]
        for names, matched, places in zip(
            (confusion.labels, confusion.predictions),
            (class_map.labels, class_map.predictions),
            confusion.positions(),
            strict=True,
        )
    )
    rows, weights, squares = confusion.counts
    total, predicted = weights.sum(), weights[flagged].sum()
    fewest = min(rows[flagged].sum(), rows[~flagged].sum())
    if histogram is None or fewest < _FEWEST_ROWS_OF_A_CLASS or not 0 < predicted < total:
        return False
    found, prevalence = weights[true & flagged].sum(), weights[true].sum() / total
    unscored = total - histogram.counts.sum()
    lost = found - unscored - _most_positives(histogram.counts, predicted)
    variance = squares.sum() / total * predicted * (1 - predicted / total) / 2
    gain = found - prevalence * predicted
    return bool(lost > max(_STANDARD_ERRORS * sqrt(max(variance, 0)), _LEAST_GAIN_LOST * gain))


def _most_positives(counts: Floats, weight: float) -> float:
    """The most positives that the best-scored ``weight`` can hold, however ties are broken."""
    sizes, positives = counts.sum(axis=0)[::-1], counts[1, ::-1]
    room = weight - (sizes.cumsum() - sizes)
    return float(np.minimum(positives, room.clip(min=0)).sum())
