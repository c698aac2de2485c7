"""Finds the inputs that moved at an onset, beyond their own usual wandering.

The reference is cut into blocks. The share of rows in some bin, or under some edge, must have left
the blocks' spread, and have jumped from the last blocks by more than one usually does from the
next. Shares are compared as angles, whose sampling error does not depend on the share.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from streameval.batch import Floats, Ints, Mask
from streameval.causes.binning import UNNAMED, Binned
from streameval.causes.wording import bins_for_chart, describe
from streameval.status import FeatureShift

_BEYOND_SPREAD, _BEYOND_STEPS = 5.0, 4.0  # standard deviations
_LEAST_SHIFT = 0.02
_FEWEST_BLOCKS, _WANTED_BLOCKS, _MOST_BLOCKS = 6, 24, 48
_ENOUGH_ROWS = 1000  # since the onset
_FEWEST_ROWS = 25  # in a block, and since the onset


def shifts(binned: Binned, now: Mask, weights: Floats) -> dict[str, float]:
    """Each field's largest change in a share, however usual such a change is."""
    sums = binned.sums(np.arange(len(now)), now.astype(np.int64), 2, weights)
    shares = _events(binned, sums / sums.sum(axis=1, keepdims=True))
    largest = abs(shares[..., 1] - shares[..., 0]).max(axis=1).tolist()
    return {bins.field: each for bins, each in zip(binned.fields, largest, strict=True)}


def moved(binned: Binned, now: Mask, weights: Floats) -> list[FeatureShift]:
    """Rows are in order, the reference first. Those of weight 0 take no part."""
    before, after = np.flatnonzero(~now & (weights > 0)), np.flatnonzero(now & (weights > 0))
    if len(before) < _FEWEST_BLOCKS * _FEWEST_ROWS or len(after) < _FEWEST_ROWS:
        return []
    # Over a longer time, any field may wander further than the reference can show.
    early = weights[after].cumsum().searchsorted(weights[before].sum() / 4)
    after = after[: max(int(early), _ENOUGH_ROWS)]
    found = _moved(binned, before, after, weights) if binned.fields else ()
    return sorted(found, key=lambda each: -each.shift)


def _moved(binned: Binned, before: Ints, after: Ints, weights: Floats) -> Iterator[FeatureShift]:
    blocks = _blocks(weights[before], weights[after].sum())
    count, rows = int(blocks[-1]) + 2, np.append(before, after)
    groups, own = np.append(blocks, np.full(len(after), count - 1)), weights[rows]
    sums = binned.sums(rows, groups, count, own)
    totals = np.bincount(groups, own)
    noise = np.bincount(groups, own**2) / totals**2  # the variance of a block's angle
    shares = _events(binned, sums / totals)
    # The last block may hold the first changed rows, since an onset is only an estimate.
    usual = slice(0, count - 2)
    old_sums = sums[..., usual].sum(axis=2) / totals[usual].sum()
    old = _events(binned, old_sums)
    angles = _angle(shares)
    spread = np.maximum(angles[..., usual].var(axis=2, ddof=1) - noise[usual].mean(), 0)
    steps = (np.diff(angles[..., usual]) ** 2).mean(axis=2) - 2 * noise[usual].mean()
    # A random walk strays further over more blocks.
    steps *= 1.5 + totals[-1] / totals[usual].mean() / 2
    sampling = noise[-1] + noise[usual].mean() / (count - 2)
    change = angles[..., -1] - _angle(old)
    far = abs(change) / np.sqrt(sampling + _pooled(binned, spread))
    recent = angles[..., -3:-1].mean(axis=2)
    jump = np.sign(change) * (angles[..., -1] - recent)
    jump /= np.sqrt(noise[-1] + noise[-3:-1].mean() / 2 + _pooled(binned, np.maximum(steps, 0)))
    shift = abs(shares[..., -1] - old)
    clear = (far > _BEYOND_SPREAD) & (jump > _BEYOND_STEPS) & (shift >= _LEAST_SHIFT)
    # The first and last rows may be from before the change or after it, and would blur the words.
    after = after[len(after) // 5 : len(after) - len(after) // 10]
    for field in np.flatnonzero(clear.any(axis=1)).tolist():
        new_sums = np.bincount(binned.codes[field, after], weights[after], binned.slots)
        new_sums, name = new_sums / new_sums.sum(), binned.fields[field].field
        column = binned.numbers.get(name)
        numbers = None if column is None else [(column[r], weights[r]) for r in (before, after)]
        kind, text = describe(binned, field, old_sums[field], new_sums, numbers)
        chart = bins_for_chart(binned, field, old_sums[field], new_sums)
        yield FeatureShift(name, float(shift[field][clear[field]].max()), kind, text, chart)


def _blocks(weights: Floats, length: float) -> Ints:
    """Each reference row's block."""
    most = min(len(weights) // _FEWEST_ROWS, _MOST_BLOCKS)
    count = np.clip(weights.sum() // length, _WANTED_BLOCKS, most)
    blocks = ((weights.cumsum() - weights) * (count / weights.sum())).astype(np.int64)
    if np.bincount(blocks, minlength=int(count)).min() < _FEWEST_ROWS // 3:
        return np.arange(len(weights)) * int(count) // len(weights)  # Some rows are very heavy.
    return np.asarray(blocks)


def _events(binned: Binned, shares: Floats) -> Floats:
    """By field: the share in each slot, and then up to each numeric one."""
    return np.concatenate([shares, shares[:, binned.first_number :].cumsum(axis=1)], axis=1)


def _angle(shares: Floats) -> Floats:
    return np.asarray(2 * np.arcsin(np.sqrt(shares.clip(0, 1))))


def _pooled(binned: Binned, variances: Floats) -> Floats:
    """A few blocks can understate one share's wandering, so none is under the mean of its kind."""
    kinds = []
    for kind in np.split(variances, [UNNAMED, binned.slots], axis=1):
        mean = kind.sum(axis=1) / np.maximum(np.count_nonzero(kind, axis=1), 1)
        kinds.append(np.maximum(kind, mean[:, None]))
    return np.concatenate(kinds, axis=1)
