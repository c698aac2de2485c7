"""Fits a daily and a weekly pattern to hourly failure rates. Arrays are by signal and hour.

An effect is kept only as far as it stands out from its own noise, so a stream with no cycle gets
a flat pattern.
"""

from __future__ import annotations

from math import prod

import numpy as np

from streameval.batch import Array
from streameval.batch.arrays import distinct
from streameval.drift.band.hours import DAY, WEEK
from streameval.drift.signals.blocks import ratio

# A daily pattern needs most hours twice. A weekly one needs each day once.
_DAILY_AFTER, _WEEKLY_AFTER = 44, 156
_WEEKDAY_ERRORS = 3.0


class _Cells:
    """Puts each column in one of ``size`` cells."""

    def __init__(self, cells: Array, size: int, signals: int) -> None:
        self._cells, self._shape = cells, (signals, size)
        self._places = (np.arange(signals)[:, None] * size + cells).ravel()

    def sums(self, values: Array) -> Array:
        return np.bincount(self._places, values.ravel(), prod(self._shape)).reshape(self._shape)

    def spread(self, by_cell: Array) -> Array:
        return by_cell.take(self._cells, axis=1)


def mean(values: Array, weight: Array) -> Array:
    return ratio(np.vecdot(values, weight), weight.sum(axis=1))[:, None]


def median(values: Array, known: Array) -> Array:
    ordered = np.sort(np.where(known, values, np.inf), axis=1)
    count = known.sum(axis=1, keepdims=True)
    middle = np.take_along_axis(ordered, np.hstack([np.maximum(count - 1, 0), count]) // 2, axis=1)
    return np.where(count > 0, middle.mean(axis=1, keepdims=True), 0)


def _daily(excess: Array, weight: Array, hours: _Cells) -> tuple[Array, Array]:
    """Each hour of the day's effect, and the number of parameters that the effects amount to."""
    total = hours.sums(weight)
    effect = ratio(hours.sums(excess * weight), total)
    unexplained = excess - hours.spread(effect)
    effect -= mean(effect, total)
    cells = np.count_nonzero(total, axis=1)[:, None]
    freedom = np.count_nonzero(weight, axis=1)[:, None] - cells
    noise = ratio(np.vecdot(weight, unexplained**2)[:, None], freedom)
    explained = (total * effect**2).sum(axis=1, keepdims=True)
    spread = ratio(explained - noise * (cells + np.sqrt(2 * cells)), total.sum(axis=1)[:, None])
    spread = np.maximum(spread, 0) * (freedom >= cells / 2)
    gain = ratio(spread * total, spread * total + noise)
    return gain * effect, gain.sum(axis=1)


def _day_start(sums: Array, total: Array) -> int:
    """The hour at which the traffic's days begin, which need not be midnight in this zone.

    The sums of the excess and of its weights are by hour of the week.
    """
    running = np.vstack([sums, total])[:, np.arange(-1, WEEK + DAY - 1) % WEEK].cumsum(axis=1)
    # Of the day that begins at each hour of the week.
    sums, total = np.split(running[:, DAY:] - running[:, :WEEK], 2)
    return int(ratio(sums**2, total).reshape(-1, DAY).sum(axis=0).argmax())


def _weekly(daily: Array, weight: Array, weekday: _Cells) -> Array:
    """How far each weekday is from the median day, given the mean of each day."""
    known = weight > 0
    daily = daily - median(daily, known)
    total, days = weekday.sums(weight), weekday.sums(known)
    effect = ratio(weekday.sums(daily * weight), total)
    # One bad Tuesday among several is as large as its own error, so it is no pattern.
    own = ratio(weekday.sums(known * (daily - weekday.spread(effect)) ** 2), days - 1)
    usual = (1.4826 * median(abs(daily), known)) ** 2
    variance = np.maximum(ratio(np.maximum(own, usual), days), ratio(np.ones(1), total))
    return np.where(effect**2 > _WEEKDAY_ERRORS**2 * variance, effect, 0)


def fit_pattern(
    trials: Array, rates: Array, hours: Array, weekly: Array | bool = True
) -> tuple[Array, Array]:
    """The rise in each rate by hour of the week, averaging 0, and the parameters that it took."""
    signals, length = len(trials), hours[-1] - hours[0]
    pattern = np.zeros((signals, WEEK))
    if length < _DAILY_AFTER:
        return pattern, np.zeros(signals)
    level = mean(rates, trials)
    excess, variance = rates - level, np.maximum(level * (1 - level), 1e-6)
    # Weights allow for the variation between neighbouring hours, so a busy hour cannot dominate.
    pairs = ratio(trials[:, 1:] * trials[:, :-1], trials[:, 1:] + trials[:, :-1])
    steps = mean(np.diff(rates) ** 2 - ratio(variance, pairs), pairs)
    weight = trials / (variance + trials * np.maximum(steps / 2, 0))
    of_day, of_week = (_Cells(hours % size, size, signals) for size in (DAY, WEEK))
    by_hour, parameters = _daily(excess, weight, of_day)
    if np.any(weekly) and length >= _WEEKLY_AFTER:
        rest = (excess - of_day.spread(by_hour)) * weight
        start = _day_start(of_week.sums(rest), of_week.sums(weight))
        days, day = distinct((hours - start) // DAY)
        by_day = _Cells(day, len(days), signals)
        total = by_day.sums(weight)
        effects = _weekly(ratio(by_day.sums(rest), total), total, _Cells(days % 7, 7, signals))
        pattern = effects[:, (np.arange(WEEK) - start) // DAY % 7] * weekly
        if pattern.any():
            by_hour, parameters = _daily(excess - of_week.spread(pattern), weight, of_day)
    pattern = pattern + np.tile(by_hour, 7)
    return pattern - mean(of_week.spread(pattern), trials), parameters
