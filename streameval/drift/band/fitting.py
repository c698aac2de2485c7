"""Fits what is normal to a signal's hourly counts. Arrays are by signal and hour."""

from __future__ import annotations

from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streameval.batch import Array
from streameval.drift.band.hours import DAY, WEEK
from streameval.drift.band.normal import SPANS, Normal, RunningTotals, rise
from streameval.drift.band.seasonality import fit_pattern, median
from streameval.drift.signals.blocks import Scale, ratio

# The level comes from this many first hours and is then fixed, so slow decay adds up against it.
LEVEL_HOURS = 4 * WEEK
MILD_DEPTH = 0.3  # the angle up to which a fall may turn out to be normal
# The hours that one span of the first signal may take, on average, to raise a false alarm.
# A longer span is allowed a little more, since a fall that it misses costs more.
_RUN_HOURS, _SPAN_POWER = 40_000, 1.15
# Real traffic has heavy tails, so the limit is also past the worst span that was normal.
_PAST_WORST = 1.1
# An estimate from the next shorter span counts as this many measured spans.
_PRIOR_SPANS = 2.0
_SHORT_SPANS = 5  # up to six hours
_VARIES_ERRORS = 4.0
_YOUNG_HOURS = 2 * WEEK
_LEAST_DIFFERENCES, _MOST_DIFFERENCES = 6, 256
_MEDIAN_CHI_SQUARED = 0.455


def _varies(totals: RunningTotals) -> Array:
    """A chi-squared test of a constant rate, at three scales, by Wilson and Hilferty's formula."""
    signals = totals.running.shape[1]
    found = np.zeros(signals, bool)
    for length in (DAY, 6, 1):
        trials, failures, expected = totals.spans(length, length)
        freedom = np.count_nonzero(trials, axis=1) - 1
        squares = (trials * rise(trials, failures, expected) ** 2).sum(axis=1)
        variance = 2 / 9 / np.maximum(freedom, 1)
        errors = (np.cbrt(ratio(squares, freedom)) - 1 + variance) / np.sqrt(variance)
        found |= errors > _VARIES_ERRORS + np.log10(signals) / 2 * (np.arange(signals) > 0)
        # Other signals see fewer rows, so they can miss variation that the first one shows.
        if found[0]:
            return np.ones((signals, 1), bool)
    return found[:, None]


class _Variation(NamedTuple):
    # By span:
    variance: Array  # beyond that of sampling
    freedom: Array
    worst: Array
    kurtosis: Array  # of the short spans, less its standard error


def _least_variance(totals: RunningTotals) -> Array:
    """By span, a low estimate of the variance beyond sampling, from neighbouring spans.

    A median of differences ignores a lasting fall, so the hours of incidents can be used. Without
    them, a band learned in a calm spell would never widen. A collapse is left out, since one with
    several steps would reach the median.
    """
    least = np.zeros((totals.running.shape[1], len(SPANS)))
    for span, length in enumerate(SPANS[SPANS <= 2 * DAY].tolist()):
        counts = totals.spans(length, length)[..., :_MOST_DIFFERENCES]
        if counts.shape[2] > _LEAST_DIFFERENCES:
            rises = rise(*counts)
            mild = (counts[0] > 0) & ((rises - MILD_DEPTH) * np.sqrt(counts[0]) < 3)
            known = mild[:, 1:] & mild[:, :-1]
            squares = median(np.diff(rises) ** 2 / 2, known) / _MEDIAN_CHI_SQUARED
            pairs = np.maximum(known.sum(axis=1, keepdims=True), 1)
            sampling = median(1 / (counts[0] + 1e-9), counts[0] > 0)
            low = squares / (1 + 2.5 / np.sqrt(pairs)) - sampling
            least[:, [span]] = np.maximum(low, 0) * (pairs >= _LEAST_DIFFERENCES)
    return least


def _variation(totals: RunningTotals, hours: Array, parameters: Array, least: Array) -> _Variation:
    """Only spans worse than expected count, so an improvement does not widen the band."""
    variance, freedom, worst = np.zeros((3, len(hours), len(SPANS)))
    prior, prior_freedom = np.zeros((2, len(hours)))
    tails = np.zeros(len(hours))
    # The level and pattern were fitted to these same hours.
    fitted = (SPANS[:, None] + parameters * (SPANS[:, None] < DAY)) / np.maximum(hours, 1)
    inflation = (1 + np.minimum(fitted, 0.5)) / (1 - np.minimum(fitted, 0.5))
    for span, length in enumerate(SPANS.tolist()):
        pooled, count, stride = prior, 0.0, max(length // 2, 1)
        if (measurable := hours >= 3 * length - 1).any():
            trials, failures, expected = totals.spans(length, stride)
            rises, sampling = rise(trials, failures, expected), 1 / (trials + 1e-9)
            counted = (rises > 0) & (trials > 0) & measurable[:, None]
            squares, weight = counted * rises**2, counted / (sampling + prior[:, None]) ** 2
            total = weight.sum(axis=1)
            excess = np.vecdot(weight, squares) * inflation[span] - np.vecdot(weight, sampling)
            # Spans overlap, so they are worth fewer independent ones.
            count = ratio(total**2, np.vecdot(weight, weight)) * (stride / length) ** 0.7
            measured, prior_count = np.maximum(ratio(excess, total), 0), _PRIOR_SPANS * (span > 0)
            pooled = ratio(measured * count + prior * prior_count, count + prior_count)
            worst[:, span] = np.sqrt((squares - 9 * sampling).max(axis=1, initial=0))
        variance[:, span] = pooled = np.maximum(pooled, least[:, span])
        freedom[:, span] = count + np.minimum(prior_freedom, 2 * _PRIOR_SPANS)
        if span < _SHORT_SPANS and measurable.any():
            scaled = squares / (sampling + pooled[:, None])
            tails += ratio(np.vecdot(scaled, scaled) * counted.sum(axis=1), scaled.sum(axis=1) ** 2)
        # Halfway between hours that are independent and hours that move as one.
        longer = SPANS[min(span + 1, len(SPANS) - 1)]
        prior, prior_freedom = pooled * np.sqrt(length / longer), freedom[:, span]
    error = np.sqrt(24 / np.maximum(freedom[:, :1], 1))
    return _Variation(variance, freedom, worst, tails[:, None] / _SHORT_SPANS - error)


@cache
def _normal_errors(sharing: int) -> list[float]:
    return [-NormalDist().inv_cdf(each / sharing) for each in SPANS**_SPAN_POWER / _RUN_HOURS]


def _errors(freedom: Array, kurtosis: Array, relative: Array) -> Array:
    """Student's t for the run length. Relative signals share one budget, and later signals one."""
    sharing = np.where(relative, relative.sum(), max(int((relative == 0).sum()) - 1, 1))[:, 0]
    sharing[0] = 1
    normal = np.array(list(map(_normal_errors, sharing.tolist())))
    # Heavy tails count as lost degrees of freedom, as in a t distribution with that kurtosis.
    # Slices see too few rows to measure theirs, so they take the first signal's.
    excess = np.maximum(np.maximum(kurtosis, kurtosis[0] * (relative == 0)) - 3, 0)
    tails = excess / (4 * excess + 6) * np.sqrt(np.minimum(DAY / SPANS, 1))
    return np.asarray(
        normal * np.minimum(1 + (normal**2 + 1) / 4 * (1 / (freedom + 1e-9) + tails), 2)
    )


def fit_normal(
    trials: Array, failures: Array, usable: Array, hours: Array, scale: Scale, previous: Normal
) -> Normal:
    """Fit to the ``usable`` counts, by signal and local hour."""
    every_hour = trials, failures
    trials, failures = trials * usable, failures * usable
    # A slice may have a block of rows only now and then. Its spans include the hours between.
    counted = np.count_nonzero(usable & np.logical_or.accumulate(trials > 0, axis=1), axis=1)
    level_trials = trials.sum(axis=1, keepdims=True)
    level = ratio(failures.sum(axis=1, keepdims=True), level_trials)
    varies = _varies(RunningTotals.of(trials, failures, level))
    least, young = np.zeros((len(trials), len(SPANS))), (counted < _YOUNG_HOURS)[:, None]
    # A level that is too good by chance leaves most hours unusable, so test whether those vary.
    if (young & (np.count_nonzero(every_hour[0], axis=1) > counted + DAY // 2)[:, None]).any():
        rest = every_hour[0] - trials, every_hour[1] - failures
        mean = ratio(rest[1].sum(axis=1), rest[0].sum(axis=1))[:, None]
        least = _least_variance(RunningTotals.of(*every_hour, mean)) * young
        varies |= _varies(RunningTotals.of(*rest, mean)) & least.any(axis=1, keepdims=True)
    normal = Normal.empty(len(trials))
    fixed, lacking = previous.fixed > 0, (counted < 2)[:, None]
    kept = fixed | lacking
    level = np.where(kept, scale.to_rate(previous.level), level)
    if varies.any():
        rates = ratio(failures, trials)
        pattern, parameters = fit_pattern(trials, rates, hours)
        pattern *= varies
        expected = level + pattern.take(hours % WEEK, axis=1)
        if least.any():
            least = _least_variance(RunningTotals.of(*every_hour, expected)) * young
        expected += _worsening(trials, rates - expected)
        variance, freedom, worst, kurtosis = _variation(
            RunningTotals.of(trials, failures, expected), counted, parameters, least
        )
        normal.pattern = pattern * scale.range
        normal.variance, normal.worst = variance * varies, _PAST_WORST * worst * varies
        normal.errors = _errors(freedom, kurtosis, scale.relative) * varies
    normal.hours, normal.varies = np.maximum(counted[:, None], 2.0 * varies), varies * 1.0
    normal.level = scale.zero + scale.range * level
    normal.level_trials = np.where(kept, previous.level_trials, level_trials)
    level_hours = np.where(fixed, previous.fixed, normal.hours)
    span = np.maximum(SPANS.searchsorted(level_hours, "right") - 1, 0)
    variation = np.take_along_axis(normal.variance, span, axis=1)
    normal.level_variance = 1 / (normal.level_trials + 1e-9) + variation
    length = (hours * (trials > 0)).max(axis=1) - hours[(trials > 0).argmax(axis=1)]
    normal.fixed = level_hours * (fixed | ((length >= LEVEL_HOURS) & (counted >= DAY))[:, None])
    return normal


def _worsening(trials: Array, excess: Array) -> Array:
    """A straight line through rates that rise over time. Decay must not pass for variation."""
    time = np.arange(float(trials.shape[1]))
    time = time - ratio(trials @ time, trials.sum(axis=1))[:, None]
    moments = trials * time
    slope = ratio(np.vecdot(moments, excess), np.vecdot(moments, time))
    # Within the first days, a slope is more likely one side of the daily cycle.
    slope *= (slope > 0) & (np.count_nonzero(trials, axis=1) >= 3 * DAY)
    return np.asarray(slope[:, None] * time)
