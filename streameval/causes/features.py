"""Finds the inputs that moved at an onset, beyond their own usual wandering.

The reference is cut into blocks. The share of rows in some bin or range of bins must have left
the blocks' spread, and have jumped from the last blocks by more than one usually does from the
next. Shares are compared as angles, whose sampling error does not depend on the share.
Some of many fields stray by chance, so one that is unrelated to the answers must go further.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from streameval.batch import Array, Floats, Ints, Mask
from streameval.causes.binning import UNNAMED, Binned
from streameval.causes.wording import bins_for_chart, describe
from streameval.metrics.angles import angle
from streameval.status import FeatureShift

_BEYOND_SPREAD, _BEYOND_STEPS = 5.0, 4.0  # standard deviations
_BEYOND_CHANCE = 2.0  # standard errors of the mean squared step
_UNRELATED = 2.0  # times those
_NAMED_BEFORE = 0.5  # times those, since a later look has more wandering to allow for
_RELATED = 5.0  # standard deviations
_NEIGHBOURS = 50  # rows
_LEAST_SHIFT, _LEAST_NEW_SHARE = 0.02, 0.05
_UNPRECEDENTED = 3  # times a bin's share in any block
_LATE_ONSET = 0.2  # of the reference, which a second try leaves out
_WIDTHS = 4, 9  # in bins, of the ranges that show a change of scale
_FEWEST_BLOCKS, _WANTED_BLOCKS, _MOST_BLOCKS = 6, 24, 48
_ENOUGH_ROWS = 1000  # since the onset
_FEWEST_ROWS = 25  # in a block, and since the onset


def shifts(binned: Binned, now: Mask, weights: Floats) -> dict[str, float]:
    """Each field's largest change in a share, however usual such a change is."""
    sums = binned.sums(np.arange(len(now)), now.astype(np.int64), 2, weights)
    shares = np.concatenate(_events(binned, sums / sums.sum(axis=1, keepdims=True)), axis=1)
    largest = abs(shares[..., 1] - shares[..., 0]).max(axis=1).tolist()
    return {bins.field: each for bins, each in zip(binned.fields, largest, strict=True)}


def shift_noise(now: Mask, weights: Floats) -> float:
    """The shift that sampling alone seldom passes: Kolmogorov and Smirnov's 5% level."""
    variance = sum((each**2).sum() / each.sum() ** 2 for each in (weights[now], weights[~now]))
    return float(1.36 * np.sqrt(variance))


class Timeline(NamedTuple):
    """Of rows that are in order, the reference first."""

    now: Mask  # since the onset
    fired: int  # the first row after the alert fired
    gap: float  # from the reference to the onset, in lengths of the reference


def evidence_needed(
    binned: Binned, now: Mask, answers: Sequence[Array], named_before: Collection[str]
) -> Floats:
    """For each field, in multiples of what one that is related to the ``answers`` needs."""
    is_named = [each.field in named_before for each in binned.fields]
    is_related = _related(binned, now, answers)
    return np.where(is_related, 1.0, _UNRELATED) * np.where(is_named, _NAMED_BEFORE, 1.0)


def _related(binned: Binned, now: Mask, answers: Sequence[Array]) -> Mask:
    """The fields whose bins differ in some answer, such as the score, before or since the onset.

    Each answer is compared with its neighbours', since any two things that wander look related.
    """
    found, judged = np.zeros(len(binned.fields), bool), False
    for period, answer in product((~now, now), answers):
        rows = np.flatnonzero(period & np.isfinite(answer))
        values, runs = answer[rows].astype(float), np.arange(len(rows)) // _NEIGHBOURS
        values -= (np.bincount(runs, values) / np.bincount(runs))[runs]
        if len(values) and (variance := values.var()):
            counts, sums = (binned.sums(rows, 0 * rows, 1, w) for w in (np.ones(len(rows)), values))
            used = counts >= _FEWEST_ROWS
            squares = (used * sums**2 / counts.clip(min=1)).sum(axis=(1, 2)) / variance
            bins = used.sum(axis=(1, 2))
            found, judged = found | (squares > bins + _RELATED * np.sqrt(2 * bins)), True
    return found | (not judged)


def moved(
    binned: Binned, timeline: Timeline, weights: Floats, needed: Floats
) -> list[FeatureShift]:
    """The largest shift first. Rows of weight 0 take no part."""
    for before, after, gap in _splits(timeline, weights) if binned.fields else ():
        enough = len(before) >= _FEWEST_BLOCKS * _FEWEST_ROWS and len(after) >= _FEWEST_ROWS
        if enough and (found := list(_moved(binned, before, after, weights, gap, needed))):
            return sorted(found, key=lambda each: -each.shift)
    return []


def _splits(timeline: Timeline, weights: Floats) -> Iterator[tuple[Ints, Ints, float]]:
    """The rows before a change, those after it and the gap between, the likeliest first."""
    now, fired, gap = timeline
    before, after = (np.flatnonzero(each & (weights > 0)) for each in (~now, now))
    whole = weights[before].sum()
    # Over a longer time, any field may wander further than the reference can show.
    early = weights[after].cumsum().searchsorted(whole / 4)
    yield before, after[: max(int(early), _ENOUGH_ROWS)], gap
    # If the onset is misdated, the change may lie a little before it, or as late as the alert.
    earlier = before[weights[before].cumsum() < (1 - _LATE_ONSET) * whole]
    yield earlier, after, (gap + _LATE_ONSET) / (1 - _LATE_ONSET)
    if len(unsure := after[after < fired]) > _ENOUGH_ROWS:
        first, second = np.split(unsure, [-min(len(unsure) // 2, 2 * _ENOUGH_ROWS)])
        gap = weights[second].sum() / (whole + weights[first].sum())
        yield np.append(before, first), after[len(unsure) :], float(gap)


def _moved(
    binned: Binned, before: Ints, after: Ints, weights: Floats, gap: float, needed: Floats
) -> Iterator[FeatureShift]:
    blocks = _blocks(weights[before], weights[after].sum())
    count, rows = int(blocks[-1]) + 2, np.append(before, after)
    groups, own = np.append(blocks, np.full(len(after), count - 1)), weights[rows]
    # The last block is left out. An onset is only an estimate, so it may hold changed rows.
    kept = np.delete(np.arange(count), -2)
    sums, totals = binned.sums(rows, groups, count, own)[..., kept], np.bincount(groups, own)[kept]
    noise = np.bincount(groups, own**2)[kept] / totals**2
    blocks_apart = 1.5 + totals[-1] / totals[:-1].mean() / 2 + 1.5 * gap * count
    kinds = (each for each in _events(binned, sums / totals) if each.size)
    tests = [_test(each, totals, noise, blocks_apart, needed) for each in kinds]
    clear, evidence = np.max(tests, axis=0)
    clear *= evidence >= needed
    clear = np.maximum(clear, _unprecedented(binned, sums / totals, noise, needed < _UNRELATED))
    # The first and last rows may be from before the change or after it, and would blur the words.
    after = after[len(after) // 5 : len(after) - len(after) // 10]
    for field in np.flatnonzero(clear).tolist():
        old = sums[field, :, :-1].sum(axis=1) / totals[:-1].sum()
        new = np.bincount(binned.codes[field, after], weights[after], binned.slots)
        new, name = new / new.sum(), binned.fields[field].field
        column = binned.numbers.get(name)
        numbers = None if column is None else [(column[r], weights[r]) for r in (before, after)]
        words = describe(binned, field, old, new, numbers)
        chart = bins_for_chart(binned, field, old, new)
        yield FeatureShift(name, float(clear[field]), *words, chart)


def _test(
    shares: Floats, totals: Array, noise: Floats, blocks_apart: float, needed: Floats
) -> Floats:
    """Each field's largest change beyond its wandering, and its evidence, where 1 just passes.

    ``shares`` are by field, event and block, and the last block is the rows since the onset.
    ``noise`` is the variance of each block's angles.
    """
    old, angles = np.average(shares[..., :-1], axis=2, weights=totals[:-1]), angle(shares)
    usual, new, usual_noise = angles[..., :-1], angles[..., -1], noise[:-1].mean()
    spread = _pooled(usual.var(axis=2, ddof=1) - usual_noise)
    change = new - angle(old)
    far = abs(change) / np.sqrt(noise[-1] + usual_noise / len(noise) + spread)
    # Over more blocks a random walk strays further, and a trend further still.
    lags = 1, min(round(blocks_apart), usual.shape[2] // 2)
    one, many = (((usual[..., n:] - usual[..., :-n]) ** 2).mean(axis=2) for n in lags)
    # Sampling gives some excess by chance, which must not be multiplied as if it were a walk.
    errors = _BEYOND_CHANCE * (needed[:, None] < _UNRELATED)
    by_chance = 2 * usual_noise * (1 + errors * np.sqrt(3 / usual.shape[2]))
    steps = _pooled(np.maximum((one - by_chance) * blocks_apart, many - 2 * usual_noise))
    jump = np.sign(change) * (new - usual[..., -2:].mean(axis=2))
    jump /= np.sqrt(noise[-1] + noise[-3:-1].mean() / 2 + steps)
    shift = abs(shares[..., -1] - old)
    evidence = np.minimum(far / _BEYOND_SPREAD, jump / _BEYOND_STEPS) * (shift >= _LEAST_SHIFT)
    return np.asarray(np.max([shift * (evidence > needed.clip(max=1)[:, None]), evidence], axis=2))


def _unprecedented(binned: Binned, shares: Floats, noise: Floats, related: Mask) -> Floats:
    """Each field's gain in bins that no block came near, however much its other bins wander.

    Of an unrelated field, only texts that are wholly new count.
    """
    second, highest = np.split(np.sort(shares[..., :-1])[..., -2:], 2, axis=2)
    # Each block is judged against the others too, which shows how much is beyond them by chance.
    others = np.where(shares == highest, second, highest)
    texts = np.isin(np.arange(binned.slots), range(UNNAMED, binned.first_number))[:, None]
    beyond = np.where(
        related[:, None, None], shares > _UNPRECEDENTED * others, texts & (others == 0)
    )
    chance = (shares * beyond)[..., :-1].sum(axis=1).mean(axis=1)
    together = (shares * beyond[..., -1:]).sum(axis=1)
    old, new = together[:, :-1].max(axis=1) + chance, together[:, -1]
    error = np.sqrt(noise[-1] + noise[:-1].mean() / len(noise))
    sure = (angle(new) - angle(old) > _BEYOND_SPREAD * error) & (new - old > _LEAST_NEW_SHARE)
    return np.asarray(sure * (new - together[:, :-1].mean(axis=1)))


def _blocks(weights: Floats, length: float) -> Ints:
    """Each reference row's block."""
    most = min(len(weights) // _FEWEST_ROWS, _MOST_BLOCKS)
    count = np.clip(weights.sum() // length, _WANTED_BLOCKS, most)
    blocks = ((weights.cumsum() - weights) * (count / weights.sum())).astype(np.int64)
    if np.bincount(blocks, minlength=int(count)).min() < _FEWEST_ROWS // 3:
        return np.arange(len(weights)) * int(count) // len(weights)  # Some rows are very heavy.
    return np.asarray(blocks)


def _events(binned: Binned, shares: Floats) -> list[Floats]:
    """Each kind of share, by field: missing, in each slot, under each edge, and between two."""
    under = shares[:, binned.first_number :].cumsum(axis=1)
    between = (under[:, width:] - under[:, :-width] for width in _WIDTHS)
    return [*np.split(shares, [UNNAMED], axis=1), under, *between]


def _pooled(variances: Floats) -> Floats:
    """A few blocks can understate one share's wandering, so most get that of a wilder one."""
    positive = np.count_nonzero(variances > 0, axis=1)
    upper = np.minimum(variances.shape[1] - (positive + 3) // 4, variances.shape[1] - 1)
    quartiles = np.sort(variances, axis=1)[np.arange(len(variances)), upper]
    return np.asarray(np.maximum(variances, quartiles.clip(min=0)[:, None]))
