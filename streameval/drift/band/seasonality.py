"""Fits a daily and a weekly pattern to hourly failure rates. Arrays are by signal and hour.

An effect is kept only as far as it stands out from its own noise, so a stream with no cycle gets
a flat pattern.
"""

from __future__ import annotations

import numpy as np

from streameval.batch import Array
from streameval.drift.band.hours import DAY, WEEK
from streameval.drift.signals.blocks import ratio

# A daily pattern needs most hours twice. A weekly one needs each day once.
_DAILY_AFTER, _WEEKLY_AFTER = 44, 156
_WEEKDAY_ERRORS = 3.0


def _sums(values: Array, cells: Array, size: int) -> Array:
    places = np.arange(len(values))[:, None] * size + cells
    return np.bincount(places.ravel(), values.ravel(), len(values) * size).reshape(-1, size)


def _means(values: Array, weight: Array, cells: Array, size: int) -> tuple[Array, Array]:
    """The weighted mean and the total weight of each cell."""
    total = _sums(weight, cells, size)
    return ratio(_sums(values * weight, cells, size), total), total


def _mean(values: Array, weight: Array) -> Array:
    return ratio((values * weight).sum(axis=1, keepdims=True), weight.sum(axis=1, keepdims=True))


def median(values: Array, known: Array) -> Array:
    ordered = np.sort(np.where(known, values, np.inf), axis=1)
    count = known.sum(axis=1, keepdims=True)
    middle = np.take_along_axis(ordered, np.hstack([np.maximum(count - 1, 0), count]) // 2, axis=1)
    return np.where(count > 0, middle.mean(axis=1, keepdims=True), 0)


def _daily(excess: Array, weight: Array, hours: Array) -> tuple[Array, Array]:
    """Each hour of the day's effect, and the number of parameters that the effects amount to."""
    effect, total = _means(excess, weight, hours % DAY, DAY)
    effect -= _mean(effect, total)
    cells = np.count_nonzero(total, axis=1)[:, None]
    freedom = np.count_nonzero(weight, axis=1)[:, None] - cells
    unexplained = excess - _mean(excess, weight) - effect[:, hours % DAY]
    noise = ratio((weight * unexplained**2).sum(axis=1, keepdims=True), freedom)
    explained = (total * effect**2).sum(axis=1, keepdims=True)
    spread = ratio(explained - noise * (cells + np.sqrt(2 * cells)), total.sum(axis=1)[:, None])
    spread = np.maximum(spread, 0) * (freedom >= cells / 2)
    gain = ratio(spread * total, spread * total + noise)
    return gain * effect, gain.sum(axis=1)


def _day_start(excess: Array, weight: Array, hours: Array) -> int:
    """The hour at which the traffic's days begin, which need not be midnight in this zone."""
    shifted = (np.arange(WEEK) + np.arange(DAY)[:, None]) % WEEK
    sums, total = (
        _sums(each, hours % WEEK, WEEK)[:, shifted].reshape(-1, DAY, 7, DAY).sum(axis=3)
        for each in (excess * weight, weight)
    )
    return int(ratio(sums**2, total).sum(axis=(0, 2)).argmax())


def _weekly(daily: Array, weight: Array, weekday: Array) -> Array:
    """How far each weekday is from the median day, given the mean of each day."""
    known = weight > 0
    daily = daily - median(daily, known)
    effect, total = _means(daily, weight, weekday, 7)
    days = _sums(known * 1.0, weekday, 7)
    # One bad Tuesday among several is as large as its own error, so it is no pattern.
    own = ratio(_sums(known * (daily - effect[:, weekday]) ** 2, weekday, 7), days - 1)
    usual = (1.4826 * median(abs(daily), known)) ** 2
    variance = np.maximum(ratio(np.maximum(own, usual), days), ratio(np.ones(1), total))
    return np.where(effect**2 > _WEEKDAY_ERRORS**2 * variance, effect, 0)


def fit_pattern(
    trials: Array, rates: Array, hours: Array, weekly: Array | bool = True
) -> tuple[Array, Array]:
    """The rise in each rate by hour of the week, averaging 0, and the parameters that it took."""
    pattern, length = np.zeros((len(trials), WEEK)), hours[-1] - hours[0]
    if length < _DAILY_AFTER:
        return pattern, np.zeros(len(trials))
    mean = _mean(rates, trials)
    excess, variance = rates - mean, np.maximum(mean * (1 - mean), 1e-6)
    # Weights allow for the variation between neighbouring hours, so a busy hour cannot dominate.
    pairs = ratio(trials[:, 1:] * trials[:, :-1], trials[:, 1:] + trials[:, :-1])
    steps = _mean(np.diff(rates) ** 2 - ratio(variance, pairs), pairs)
    weight = trials / (variance + trials * np.maximum(steps / 2, 0))
    by_hour, parameters = _daily(excess, weight, hours)
    week = np.arange(WEEK)
    if np.any(weekly) and length >= _WEEKLY_AFTER:
        rest = excess - by_hour[:, hours % DAY]
        start = _day_start(rest, weight, hours)
        days, day = np.unique((hours - start) // DAY, return_inverse=True)
        by_day, total = _means(rest, weight, day, len(days))
        pattern = _weekly(by_day, total, days % 7)[:, (week - start) // DAY % 7] * weekly
        by_hour, parameters = _daily(excess - pattern[:, hours % WEEK], weight, hours)
    pattern = pattern + by_hour[:, week % DAY]
    return pattern - _mean(pattern[:, hours % WEEK], trials), parameters
