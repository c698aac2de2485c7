"""Finds a lasting fall that came before the cycles were known, and so passed for part of one.

The later hours give the pattern and the wander. There was a fall if the first hours were better
than those allow. Arrays are by signal and hour.
"""

from __future__ import annotations

import numpy as np

from streameval.batch import Array
from streameval.drift.band.hours import DAY, WEEK
from streameval.drift.band.normal import RunningTotals, rise
from streameval.drift.band.seasonality import fit_pattern, mean, median
from streameval.drift.signals.blocks import ratio

# A fall must outlast a weekend.
_LEAST_BEFORE, _LEAST_AFTER = 2, 3 * DAY
_LEAST_SPANS = 8


def find_hidden_falls(
    trials: Array, failures: Array, hours: Array, tolerance: Array, errors: Array
) -> tuple[Array, Array]:
    """The hours before each signal's fall, or 0 if it had none, and the rise in its failure rate.

    A fall must be past half the tolerance by so many standard ``errors``.
    """
    found, steps = np.zeros((len(trials), 1), int), np.zeros((len(trials), 1))
    if len(hours) <= _LEAST_BEFORE + _LEAST_AFTER:
        return found, steps
    # A weekly pattern and a step can pass for each other, so they are estimated in turn.
    totals = _against_later(trials, failures, hours, found, weekly=False)
    size, failed, expected = totals.between(found, before := _step(totals))
    if not len(rows := np.flatnonzero(expected - failed > tolerance / 2 * size)):
        return found, steps
    counts = trials[rows], failures[rows], hours
    before = _step(_against_later(*counts, before[rows], weekly=True))
    gains, sizes = [], []
    # A weekday that has come round only once may explain the first days away. It cannot make them
    # look good, since it may have been a bad day by chance.
    for weeks in (2, 1):
        totals = _against_later(*counts, before, hours[-1] - hours[before] >= weeks * WEEK)
        size, failed, expected = totals.between(0 * before, before)
        usual, deviation = _good_side(totals, before)
        gains.append(usual - rise(size, failed + tolerance[rows] / 2 * size, expected))
        sizes.append(ratio(expected - failed, size))
    limit = errors[rows] * np.maximum(deviation, (size + 1e-9) ** -0.5)
    found[rows], steps[rows] = before * (np.minimum(*gains) > limit), np.minimum(*sizes)
    return found, steps


def without_fall(
    trials: Array, failures: Array, fallen: Array, usable: Array, steps: Array
) -> Array:
    """Failures as if usable ``fallen`` hours had kept the first level and its sampling error."""
    rates = ratio(failures, trials)
    first, later = mean(rates, trials * fallen) - steps, mean(rates, trials * (fallen & usable))
    shrunk = np.sqrt(ratio(first * (1 - first), later * (1 - later)).clip(0, 1))
    return np.where(fallen, first * trials + (failures - later * trials) * shrunk, failures)


def _against_later(
    trials: Array, failures: Array, hours: Array, before: Array, weekly: Array | bool
) -> RunningTotals:
    """Totals that expect every hour to be like those after the first ``before``."""
    later, rates = trials * (np.arange(len(hours)) >= before), ratio(failures, trials)
    pattern, _ = fit_pattern(later, rates, hours, weekly)
    return RunningTotals.of(trials, failures, mean(rates, later) + pattern[:, hours % WEEK])


def _step(totals: RunningTotals) -> Array:
    """The number of first hours that are most surely better than the rest."""
    trials, failures, expected = totals.running
    spared, share = expected - failures, ratio(trials, trials[:, -1:])
    contrast = ratio(spared - share * spared[:, -1:], np.sqrt(share * (1 - share)))
    return np.asarray(_LEAST_BEFORE + contrast[:, _LEAST_BEFORE:-_LEAST_AFTER].argmax(1)[:, None])


def _good_side(totals: RunningTotals, before: Array) -> tuple[Array, Array]:
    """The median rise of later spans as long as the first hours, and how far better ones stray."""
    count = totals.running.shape[2] - 1
    length = np.minimum(before, (count - before) // _LEAST_SPANS)
    stops = np.arange(1, count + 1) + 0 * before
    counts = totals.between(stops - length, stops)
    rises, known = rise(*counts), (stops - length >= before) & (counts[0] > 0)
    usual = median(rises, known)
    squares = (known * np.minimum(rises - usual, 0) ** 2).sum(axis=1)
    return usual, np.sqrt(ratio(2 * squares, known.sum(axis=1)))[:, None]
