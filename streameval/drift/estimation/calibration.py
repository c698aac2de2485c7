"""What a score meant in the baseline: the chance that its prediction is wrong.

That gives estimates before labels arrive, and early hints for the accuracy signal. Scores may be
on any scale, since only their ranks in the baseline are used.
"""

from __future__ import annotations

from typing import NamedTuple

import msgspec
import numpy as np

from streameval.batch import Array, bincount
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.signals.blocks import ratio
from streameval.metrics import classification
from streameval.metrics.ranking import Rankings, auc

_MIN_ROWS = 200
_MAX_BINS = 40


def score_column(rows: CodedRows) -> str | None:
    """The column that says how sure the model was, if enough rows have it."""
    for name in ("score", "confidence"):
        if name in rows and np.count_nonzero(~np.isnan(rows[name])) >= min(_MIN_ROWS, len(rows)):
            return name
    return None


class _CalibrationBins(NamedTuple):
    """Bins of equally many rows."""

    edges: Array
    middles: Array
    wrong: Array
    positive: Array

    @classmethod
    def fit(cls, rows: CodedRows, column: str) -> _CalibrationBins:
        scores, weight = rows[column], rows.get("weight")
        ordered = np.sort(scores)
        count = int(np.clip(len(rows) ** 0.5 / 4, 1, _MAX_BINS))
        cuts = ordered[np.arange(count) * len(rows) // count]
        edges = cuts[1:][cuts[1:] > cuts[:-1]]
        bins = np.zeros(len(rows), np.uint8)
        for edge in edges:  # For so few edges this beats searchsorted severalfold.
            bins += (scores >= edge).view(np.uint8)
        sizes = np.diff([0, *ordered.searchsorted(edges), len(rows)])
        masses = sizes if weight is None else np.bincount(bins, weight)
        prior = masses.sum() / len(rows) / 2

        def chance(event: Array) -> Array:
            sums = np.bincount(bins, event if weight is None else weight * event)
            return ratio(sums + prior * ratio(sums.sum(), masses.sum()), masses + prior)

        middles = ordered[sizes.cumsum() - sizes // 2 - 1]
        positive = rows.columns.get("positive", rows["wrong"])
        return cls(edges, middles, chance(rows["wrong"]), chance(positive))


class _Expected(msgspec.Struct):
    """Each class's weight as both truth and prediction, as truth, and as prediction."""

    tp: Array
    support: Array
    predicted: Array


class Calibration:
    """Two curves: one for the most predicted class, and one for the others."""

    def __init__(self, baseline: CodedRows, column: str) -> None:
        self.column = column
        self._has_positive = "positive" in baseline and column == "score"
        baseline = baseline.keep(~np.isnan(baseline[column]))
        self._usual = int(bincount(baseline["predicted"]).argmax())
        needed, sides = baseline.select(column, "wrong", "positive", "weight"), self.sides(baseline)
        parts = needed.keep(~sides), needed.keep(sides)
        self.curves = [
            _CalibrationBins.fit(part if len(part) else needed, column) for part in parts
        ]
        mistakes = baseline.select("predicted", "truth", "weight").keep(baseline["wrong"])
        self._mistakes = mistakes["predicted"], mistakes["truth"], mistakes.weights()

    def sides(self, rows: CodedRows) -> Array:
        # A confidence means the same whichever class it is for.
        if self.column != "score":
            return np.zeros(len(rows), bool)
        return np.asarray(rows["predicted"] != self._usual)

    def estimate(self, rows: CodedRows, positive: int | None) -> dict[str, float]:
        """The metrics to expect if scores still mean what they did. Rows are in order of score."""
        scores, weight, sides = rows[self.column], rows.weights(), self.sides(rows)
        if not weight.sum():
            return {}

        def chance(event: str) -> Array:
            usual, other = (np.interp(scores, c.middles, getattr(c, event)) for c in self.curves)
            return np.asarray(np.where(sides, other, usual))

        wrong = weight * chance("wrong")
        estimates = {"accuracy": 1 - float(wrong.sum() / weight.sum())}
        estimates |= self._f1(rows["predicted"], weight, wrong, positive)
        if self._has_positive:
            estimates |= _expected_auc(scores, weight, weight * chance("positive"))
        return estimates

    def _f1(
        self, predicted: Array, weight: Array, wrong: Array, positive: int | None
    ) -> dict[str, float]:
        """Expected mistakes go to the true classes that the baseline's mistakes went to."""
        mistaken, truth, mistake_weight = self._mistakes
        size = (
            max(predicted.max(), mistaken.max(initial=0), truth.max(initial=0), positive or 0) + 1
        )
        volume, false = (np.bincount(predicted, each, size) for each in (weight, wrong))
        scale = ratio(false, np.bincount(mistaken, mistake_weight, size))
        missed = np.bincount(truth, mistake_weight * scale[mistaken], size)
        right = volume - false
        f1 = ratio(*classification.f1(_Expected(right, right + missed, volume)))
        # A class that is not predicted counts once half a row of it is expected.
        estimates = {"f1_macro": float(f1[(volume > 0) | (missed > weight.mean() / 2)].mean())}
        if positive is not None and volume[positive] + missed[positive] > 0:
            estimates["f1_binary"] = float(f1[positive])
        return estimates


def _expected_auc(scores: Array, weight: Array, positive: Array) -> dict[str, float]:
    starts = np.flatnonzero(np.concatenate([[True], scores[1:] != scores[:-1]]))
    counts = np.add.reduceat([weight - positive, positive], starts, axis=1)[:, None, ::-1]
    sizes = counts.sum(axis=2)
    return {"roc_auc": float(auc(Rankings(["1"], counts, sizes))[0])} if sizes.min() > 0 else {}
