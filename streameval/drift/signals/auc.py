"""The AUC signal: how often a negative outscores a positive of the same block.

Scores are only compared with their neighbours in the stream, never with the baseline's, so a model
that is recalibrated or rescaled but ranks as well as before raises nothing.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from streameval.batch import Array
from streameval.drift.signals.blocks import Blocks, SignalFamily, SignalKey, lowest_loss, ratio

# A sort key is a group, a score and a position, in 12, 32 and 20 bits.
_POSITION_BITS = 20


class _Ranked(NamedTuple):
    """Scores in order of block, group, class and score."""

    positive: Array  # the weight of each positive, and 0 for the rest
    negative: Array
    sizes: Array  # by block, group and class

    def total(self, values: Array) -> Array:
        sizes = self.sizes.ravel()
        used = sizes > 0
        totals = np.zeros(len(sizes))
        totals[used] = np.add.reduceat(values, (sizes.cumsum() - sizes)[used])
        return totals.reshape(self.sizes.shape)

    def spread(self, per_cell: Array) -> Array:
        return np.repeat(per_cell.ravel(), self.sizes.ravel())


def _before(totals: Array) -> Array:
    return np.asarray(totals.cumsum().reshape(totals.shape) - totals)


def _order(scores: Array, group: Array | None, blocks: int) -> Array:
    """Sorts each block by group and score. Ties keep their order, which favours neither side."""
    bits = scores.view(np.int32)
    flips = bits >> 31
    flips |= np.int32(-(2**31))
    flips ^= bits
    keys = np.left_shift(flips.view(np.uint32), _POSITION_BITS, dtype=np.uint64)
    keys |= np.arange(len(keys), dtype=np.uint64)
    if group is not None:
        keys |= group.astype(np.uint64) << np.uint64(32 + _POSITION_BITS)
    # Sorting plain numbers is several times quicker than argsort.
    keys.reshape(blocks, -1).sort(axis=1)
    keys &= np.uint64(2**_POSITION_BITS - 1)
    return keys.view(np.int64)


def _counts(
    sizes: Array, positives: Array, negatives: Array, misordered: Array
) -> tuple[Array, Array]:
    # PN / (P + N) independent trials vary as much as the share of P × N pairs does.
    scale = 1 / (sizes + 2)
    trials, loss = positives * negatives * scale, misordered * scale
    return trials.sum(axis=2, keepdims=True), loss.sum(axis=2, keepdims=True)


class AucSignal(SignalFamily):
    """Binary AUC, or with ``classes``, one-vs-rest AUC from two scores of each row."""

    def __init__(self, baseline: Blocks, tolerance: float, classes: int = 0) -> None:
        self.keys = [SignalKey("roc_auc")]
        self.tolerance = tolerance
        self._classes = classes
        self.cells = 4 * max(classes, 1)
        ranked = self._rank(baseline)
        positives, negatives, misordered = self._pairs(ranked)
        baseline.counted[self] = _counts(ranked.sizes, positives, negatives, misordered)
        pairs = positives * negatives
        mean = ratio(misordered, pairs)
        defined = pairs > 0
        self.value = ratio(((1 - mean) * defined).sum(axis=2), defined.sum(axis=2)).T
        share = ratio(pairs, ranked.sizes + 2)
        share = ratio(share, share.sum(axis=2, keepdims=True))
        variance = (self._variance(ranked, positives, negatives, mean) * share).sum(axis=2).T
        # A few rare rows say little about the worst that one of them can do.
        variance += 0.25 / (ratio(pairs, positives + negatives).sum(axis=2).T + 1)
        self.low = lowest_loss((mean * share).sum(axis=2).T, variance, 1.0)

    @staticmethod
    def _variance(ranked: _Ranked, positives: Array, negatives: Array, mean: Array) -> Array:
        """Of the share of the other side that one row is misordered with, on the worse side."""
        above = ranked.spread(_before(negatives) + negatives) - ranked.negative.cumsum()
        below = ranked.positive.cumsum() - ranked.spread(_before(positives))
        squares = (
            ratio(ranked.total(ranked.positive * above**2), positives * negatives**2),
            ratio(ranked.total(ranked.negative * below**2), negatives * positives**2),
        )
        return np.asarray(np.maximum(*squares) - mean**2)

    def _rank(self, blocks: Blocks) -> _Ranked:
        rows, group = blocks.rows, blocks.group
        weight = blocks.weight
        if self._classes:
            scores = np.stack([rows["own_score"], rows["rival_score"]], axis=1).ravel()
            positive = np.tile([True, False], len(rows))
            codes = np.stack([rows["place_and_error"] >> 1, rows["rival_place"]], axis=1)
            width = self._classes + 1
            scores[codes.ravel() == self._classes] = np.nan
            group = (codes if group is None else codes + group[:, None] * width).ravel()
            cells = (codes + blocks.cell[:, None] * width).ravel()
            sizes = np.bincount(cells, minlength=blocks.sizes.size * width)
            weight = None if weight is None else weight.repeat(2)
        else:
            scores, positive, sizes = rows["score"], rows["positive"], blocks.sizes.astype(int)
        if (missing := np.isnan(scores)).any():
            weight = ~missing * (1.0 if weight is None else weight)
        order = _order(scores, group, blocks.count)
        positive, sizes = positive.take(order), sizes.reshape(blocks.count, blocks.groups, -1)
        if weight is None:  # Whole numbers add up faster.
            return _Ranked(positive.astype(int), (~positive).astype(int), sizes)
        weight = weight.take(order)
        return _Ranked(positive * weight, ~positive * weight, sizes)

    @staticmethod
    def _pairs(ranked: _Ranked) -> tuple[Array, Array, Array]:
        positives, negatives = ranked.total(ranked.positive), ranked.total(ranked.negative)
        so_far = ranked.total(ranked.negative * ranked.positive.cumsum())
        return positives, negatives, so_far - negatives * _before(positives)

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        ranked = self._rank(blocks)
        return _counts(ranked.sizes, *self._pairs(ranked))
