"""What a score meant in the baseline: the chance that its prediction is wrong.

That gives estimates before labels arrive, and early hints for the accuracy signal. Scores may be
on any scale, since only their ranks in the baseline are used.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streameval.drift.frame import Family, Frame, Key, lowest_loss, ratio
from streameval.drift.rows import Array, Rows

HINT = "hint"
_MIN_ROWS = 200
_MAX_BINS = 40
_KEYS = 2**16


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
        scores, weight = rows[column], rows.weights()
        ordered = np.sort(scores)
        count = int(np.clip(len(rows) ** 0.5 / 4, 1, _MAX_BINS))
        edges = np.unique(ordered[np.arange(1, count) * len(rows) // count])
        edges = edges[edges > ordered[0]]
        bins = np.zeros(len(rows), np.uint8)
        for edge in edges:  # For so few edges this beats searchsorted severalfold.
            bins += scores >= edge
        totals = np.bincount(bins, weight)
        prior = weight.mean() / 2

        def chance(event: Array) -> Array:
            sums = np.bincount(bins, weight * event)
            return ratio(sums + prior * ratio(sums.sum(), totals.sum()), totals + prior)

        sizes = np.bincount(bins)
        middles = ordered[sizes.cumsum() - sizes // 2 - 1]
        positive = rows.columns.get("positive", rows["wrong"])
        return cls(edges, middles, chance(rows["wrong"]), chance(positive))


class Calibration:
    """Two curves: one for the most predicted class, and one for the others."""

    def __init__(self, baseline: Rows, column: str) -> None:
        self.column = column
        self._has_positive = "positive" in baseline and column == "score"
        baseline = baseline.take(np.flatnonzero(~np.isnan(baseline[column])))
        self._usual = int(np.bincount(baseline["predicted"]).argmax())
        names = (column, "wrong", "positive", "weight")
        needed = Rows({name: baseline[name] for name in names if name in baseline})
        sides = self.sides(baseline)
        parts = (needed.take(np.flatnonzero(sides == side)) for side in (False, True))
        self.curves = [_Curve.fit(part if len(part) else needed, column) for part in parts]
        mistakes = baseline.take(np.flatnonzero(baseline["wrong"]))
        self._mistakes = mistakes["predicted"], mistakes["truth"], mistakes.weights()

    def sides(self, rows: Rows) -> Array:
        # A confidence means the same whichever class it is for.
        return np.asarray((rows["predicted"] != self._usual) & (self.column == "score"))

    def estimate(self, rows: Rows, positive: int | None) -> dict[str, float]:
        """The metrics to expect if scores still mean what they did. Rows are in order of score."""
        scores, weight, sides = rows[self.column], rows.weights(), self.sides(rows)
        if not weight.sum():
            return {}

        def chance(event: str) -> Array:
            usual, other = (np.interp(scores, c.middles, getattr(c, event)) for c in self.curves)
            return np.where(sides, other, usual)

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
        estimates = {"f1_macro": float(f1[volume + missed >= 0.5 * weight.min() + 1e-12].mean())}
        if positive is not None and volume[positive] + missed[positive] > 0:
            estimates["f1_binary"] = float(f1[positive])
        return estimates


def _expected_auc(scores: Array, weight: Array, positive: Array) -> dict[str, float]:
    starts = np.flatnonzero(np.concatenate([[True], scores[1:] != scores[:-1]]))
    positives, negatives = (np.add.reduceat(each, starts) for each in (positive, weight - positive))
    pairs = positives.sum() * negatives.sum()
    ordered = positives @ (negatives.cumsum() - negatives / 2)
    return {"roc_auc": float(ordered / pairs)} if pairs > 0 else {}


class Hints(Family):
    """Two signs that accuracy is falling, both quicker to show than the errors themselves.

    Confident mistakes raise the calibrated log loss, and harder inputs raise the expected error.
    Either can also change while accuracy holds, so neither raises an alert by itself.
    """

    def __init__(self, baseline: Frame, calibration: Calibration, tolerance: float) -> None:
        self.keys = [Key(HINT, variant="log_loss"), Key(HINT, variant="expected_error")]
        self._calibration = calibration
        edges = np.concatenate([curve.middles for curve in calibration.curves])
        self._probabilities = bool(edges.min() >= 0 and edges.max() <= 1)
        self._centre = np.median(edges)
        error = np.concatenate([curve.wrong for curve in calibration.curves]).clip(0.002, 0.998)
        self._bins = self._bin_of_each_key(missing=len(error))
        log_loss = -np.log(np.stack([1 - error, error], axis=1)).ravel()
        self._losses = np.pad(np.stack([log_loss, error.repeat(2)]), ((0, 0), (0, 2)))

        cells = self._cells(baseline.rows)
        mass = np.bincount(cells, baseline.weight, self._losses.shape[1])[:-2]
        share, losses = ratio(mass, mass.sum()), self._losses[:, :-2]
        mean = losses @ share
        self.high = losses.max(axis=1) + 1e-6
        self.low = lowest_loss(mean, losses**2 @ share - mean**2, self.high)
        # How fast log loss rises as accuracy falls, when right answers turn wrong at random.
        lead = (1 - 2 * error).repeat(2)
        slope = share @ (lead * np.log(1 / error - 1).repeat(2)) / (share @ abs(lead) + 1e-9)
        self.tolerance = tolerance * np.array([slope, 1])

    def _keys(self, scores: Array) -> Array:
        """Sixteen bits of each score, on a scale that is fine where the baseline's scores crowd."""
        if self._probabilities:
            with np.errstate(divide="ignore", over="ignore"):
                spread = scores / np.maximum(1 - scores, 0)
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
        return np.asarray((self._bins.take(keys) + rows["wrong"]).astype(np.intp))

    def tally(self, frame: Frame) -> tuple[Array, Array]:
        cells = self._cells(frame.rows)
        scored = cells < self._losses.shape[1] - 2
        trials = frame.total(None if scored.all() else scored)
        losses = np.stack([frame.total(each.take(cells)) for each in self._losses], axis=2)
        return np.broadcast_to(trials[..., None], losses.shape), losses
