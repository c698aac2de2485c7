"""Signals made from calibrated scores, which lower the evidence that accuracy needs."""

from __future__ import annotations

import numpy as np

from streameval.batch import Array
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.estimation.calibration import Calibration
from streameval.drift.signals.blocks import Blocks, SignalFamily, SignalKey, lowest_loss, ratio

HINT = "hint"
_KEYS = 2**16
_SURE = 0.002
# For each hint, how many tolerances of random swaps it ignores. A tolerated drop from other
# causes moves the margin nearly three times as far.
_SLACK = np.array([1.3, 2.7])
# An alarm comes on a bad run, so a hint overstates its drop.
_DISCOUNT = 0.7


class Hints(SignalFamily):
    """Two signs that accuracy is falling, both quicker to show than the errors themselves.

    Confident mistakes raise the calibrated log loss, and harder inputs lower the margin: the
    calibrated log odds of the truth. Either can change while accuracy holds, so neither raises an
    alert by itself.
    """

    exposure = 0.3

    def __init__(self, baseline: Blocks, calibration: Calibration, tolerance: float) -> None:
        self.keys = [SignalKey(HINT, variant="log_loss"), SignalKey(HINT, variant="margin")]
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

    def implied_rise(self, key: SignalKey, rows: CodedRows) -> float:
        """The rise in the error rate that would go with a hint's loss in these rows."""
        hint = self.keys.index(key)
        trials, loss = (each[0, 0, hint] for each in self.count_trials(Blocks(rows, len(rows))))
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

    def _cells(self, rows: CodedRows) -> Array:
        keys = self._keys(rows[self._calibration.column])
        keys += self._calibration.sides(rows) * np.uint32(_KEYS)
        return np.asarray(self._bins.take(keys) + rows["wrong"].view(np.uint8))

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        cells = self._cells(blocks.rows)
        scored = cells < len(self._losses) - 2
        trials = blocks.total(None if scored.all() else scored)
        losses = blocks.total(self._losses.take(cells))[..., None].view(float)
        return np.broadcast_to(trials[..., None], losses.shape), losses
