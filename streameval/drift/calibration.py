"""What a score meant in the baseline: the chance that its prediction is wrong.

That gives estimates before labels arrive, and early hints for the accuracy signal. Scores may be
on any scale, since only their ranks in the baseline are used.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streameval.drift.frame import Family, Frame, Key, lowest_loss, ratio
from streameval.drift.rows import Array, Rows, totals

HINT = "hint"
_MIN_ROWS = 200
_MAX_BINS = 40
_KEYS = 2**16
_SURE = 0.002
# For each hint, how many tolerances of random swaps it ignores. A tolerated drop from other
# causes moves the margin nearly three times as far.
_SLACK = np.array([1.3, 2.7])
# An alarm comes on a bad run, so a hint overstates its drop.
_DISCOUNT = 0.7


def score_column(rows: Rows) -> str | None:
    """The column that says how sure the model was, if enough rows have it."""
    for name in ("score", "confidence"):
        if name in rows and np.count_nonzero(~np.isnan(rows[name])) >= min(_MIN_ROWS, len(rows)):
            return name
    return None


class _Curve(NamedTuple):
    """Bins of equally many rows."""

    edges: Array
    middles: Array
    wrong: Array
    positive: Array

    @classmethod
    def fit(cls, rows: Rows, column: str) -> _Curve:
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


class Calibration:
    """Two curves: one for the most predicted class, and one for the others."""

    def __init__(self, baseline: Rows, column: str) -> None:
        self.column = column
        self._has_positive = "positive" in baseline and column == "score"
        baseline = baseline.where(~np.isnan(baseline[column]))
        self._usual = int(totals(baseline["predicted"], None).argmax())
        needed, sides = baseline.only(column, "wrong", "positive", "weight"), self.sides(baseline)
        parts = needed.where(~sides), needed.where(sides)
        self.curves = [_Curve.fit(part if len(part) else needed, column) for part in parts]
        mistakes = baseline.only("predicted", "truth", "weight").where(baseline["wrong"])
        self._mistakes = mistakes["predicted"], mistakes["truth"], mistakes.weights()

    def sides(self, rows: Rows) -> Array:
        # A confidence means the same whichever class it is for.
        if self.column != "score":
            return np.zeros(len(rows), bool)
        return np.asarray(rows["predicted"] != self._usual)

    def estimate(self, rows: Rows, positive: int | None) -> dict[str, float]:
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
        f1 = ratio(2 * right, volume + right + missed)
        # A class that is not predicted counts once half a row of it is expected.
        estimates = {"f1_macro": float(f1[(volume > 0) | (missed > weight.mean() / 2)].mean())}
        if positive is not None and volume[positive] + missed[positive] > 0:
            estimates["f1_binary"] = float(f1[positive])
        return estimates


def _expected_auc(scores: Array, weight: Array, positive: Array) -> dict[str, float]:
    starts = np.flatnonzero(np.concatenate([[True], scores[1:] != scores[:-1]]))
    positives, negatives = (np.add.reduceat(each, starts) for each in (positive, weight - positive))
    pairs = positives.sum() * negatives.sum()
    # A long dot product would wake the BLAS threads, which then spin.
    ordered = (positives * (negatives.cumsum() - negatives / 2)).sum()
    return {"roc_auc": float(ordered / pairs)} if pairs > 0 else {}


class Hints(Family):
    """Two signs that accuracy is falling, both quicker to show than the errors themselves.

    Confident mistakes raise the calibrated log loss, and harder inputs lower the margin: the
    calibrated log odds of the truth. Either can change while accuracy holds, so neither raises an
    alert by itself.
    """

    exposure = 0.3

    def __init__(self, baseline: Frame, calibration: Calibration, tolerance: float) -> None:
        self.keys = [Key(HINT, variant="log_loss"), Key(HINT, variant="margin")]
        self._calibration = calibration
        edges = np.concatenate([curve.middles for curve in calibration.curves])
        self._probabilities = bool(edges.min() >= 0 and edges.max() <= 1)
        self._centre = np.sort(edges)[[(len(edges) - 1) // 2, len(edges) // 2]].mean()
        error = np.concatenate([curve.wrong for curve in calibration.curves])
        self._bins = self._bin_of_each_key(missing=len(error))
        # The chance that each cell's outcome had: a bin's right answers, then its wrong ones.
        chance = np.stack([1 - error, error], axis=1).ravel().clip(_SURE, 1 - _SURE)
        losses = np.stack([-np.log(chance), np.log(1 / chance - 1)])
        # As the parts of a complex number, both losses are looked up and added in one pass.
        self._losses = np.append(losses[0] + 1j * losses[1], [0, 0])

        mass = np.bincount(self._cells(baseline.rows), baseline.weight, len(chance) + 2)[:-2]
        share = ratio(mass, mass.sum())
        self._mean = losses @ share
        self.high = losses.max(axis=1) + 1e-6
        self.low = lowest_loss(self._mean, losses**2 @ share - self._mean**2, self.high)
        # How fast each loss rises as accuracy falls, when answers are swapped at random.
        lead = share[::2] - share[1::2]
        slopes = (losses[:, 1::2] - losses[:, ::2]) @ lead / (abs(lead).sum() + 1e-9)
        self._slopes = np.maximum(slopes, 1e-6)
        self.tolerance = tolerance * self._slopes * _SLACK

    def implied_rise(self, key: Key, rows: Rows) -> float:
        """The rise in the error rate that would go with a hint's loss in these rows."""
        hint = self.keys.index(key)
        trials, loss = (each[0, 0, hint] for each in self.tally(Frame(rows, len(rows))))
        return float((loss / trials - self._mean[hint]) / self._slopes[hint]) * _DISCOUNT

    def _keys(self, scores: Array) -> Array:
        """Sixteen bits of each score, on a scale that is fine where the baseline's scores crowd."""
        if self._probabilities:
            with np.errstate(divide="ignore", over="ignore"):
                spread = scores / (1 - scores).clip(0, np.inf)
        else:
            spread = scores - self._centre
        return np.asarray(spread.view(np.uint32) >> 16)

    def _bin_of_each_key(self, missing: int) -> Array:
        def rank(keys: Array) -> Array:
            return np.where(keys < _KEYS // 2, keys + _KEYS // 2, _KEYS - 1 - keys)

        tables, first = [], 0
        for curve in self._calibration.curves:
            ranks = rank(self._keys(curve.edges).astype(int))
            sizes = np.diff(np.concatenate([[0], ranks, [_KEYS]]))
            by_rank = np.repeat(2 * (first + np.arange(len(sizes), dtype=np.uint8)), sizes)
            table = np.concatenate([by_rank[_KEYS // 2 :], by_rank[_KEYS // 2 - 1 :: -1]])
            table[0x7F81:0x8000] = table[0xFF81:] = 2 * missing  # NaN
            tables.append(table)
            first += len(sizes)
        return np.concatenate(tables)

    def _cells(self, rows: Rows) -> Array:
        keys = self._keys(rows[self._calibration.column])
        keys += self._calibration.sides(rows) * np.uint32(_KEYS)
        return np.asarray(self._bins.take(keys) + rows["wrong"].view(np.uint8))

    def tally(self, frame: Frame) -> tuple[Array, Array]:
        cells = self._cells(frame.rows)
        scored = cells < len(self._losses) - 2
        trials = frame.total(None if scored.all() else scored)
        losses = frame.total(self._losses.take(cells))[..., None].view(float)
        return np.broadcast_to(trials[..., None], losses.shape), losses
