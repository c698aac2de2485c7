"""What is normal for each signal: a level, a pattern, and the variation left at each time scale.

Variation is measured on angles, like the sizes of the CUSUM tests. A span counts only hours that
had rows, so a quiet night or an outage does not shorten it.
"""

from __future__ import annotations

from typing import NamedTuple, Self

import msgspec
import numpy as np

from streameval.batch import Array
from streameval.drift.band.hours import DAY, WEEK
from streameval.drift.signals.blocks import Scale
from streameval.metrics.angles import angle, rate_of

SPANS = np.array([1, 2, 3, 4, 6, 12, 24, 48, 96, 168, 336, 504])
_LEAST_SAMPLING_ERRORS = 5.0
_MOST_EARLY_RISE = 0.25


class BySignal(msgspec.Struct):
    """Arrays with a row for each signal. Zeros describe a signal that has just appeared."""

    def take(self, sources: Array) -> Self:
        """The rows at ``sources``, with zeros for -1."""
        padded = self._arrays()
        if (sources < 0).any():
            padded = tuple(np.vstack([a, np.zeros((1, a.shape[1]), a.dtype)]) for a in padded)
        return type(self)(*(each[sources] for each in padded))

    def put(self, rows: Array, other: Self) -> None:
        for own, new in zip(self._arrays(), other._arrays(), strict=True):
            own[rows] = new

    def _arrays(self) -> tuple[Array, ...]:
        return msgspec.structs.astuple(self)


class Normal(BySignal):
    """A stored form. Levels and patterns are in units of loss, which outlast a new baseline."""

    hours: Array  # that it was fitted to; 0 if there is no fit
    varies: Array  # by more than sampling explains
    dispersion: Array  # of sampling; 1 where the variation is measured
    level: Array
    level_variance: Array
    level_trials: Array
    fixed: Array  # the hours behind the level once it is fixed, and 0 until then
    pattern: Array  # by hour of the week
    # The rest are by span.
    variance: Array  # beyond that of sampling
    errors: Array  # standard errors to the limit
    worst: Array

    @classmethod
    def empty(cls, signals: int) -> Normal:
        widths = [1] * 7 + [WEEK] + [len(SPANS)] * 3
        return cls(*(np.zeros((signals, width)) for width in widths))

    def or_baseline(self, scale: Scale) -> Normal:
        """With the baseline as the level of signals that have no fit."""
        fitted = self.hours > 0
        return msgspec.structs.replace(
            self,
            level=np.where(fitted, self.level, scale.zero + scale.range * scale.rate),
            level_variance=np.where(fitted, self.level_variance, scale.dispersion / scale.size),
            dispersion=np.where(self.varies, 1, scale.dispersion),
            level_trials=np.where(fitted, self.level_trials, scale.size),
        )

    def against(self, trials: Array, hours: Array) -> Normal:
        """With the level's error cut to that of a mean of these trials and hours, if smaller."""
        span = np.maximum(SPANS.searchsorted(hours, "right") - 1, 0)
        variance = self.dispersion / (trials + 1e-9) + np.take_along_axis(self.variance, span, 1)
        return msgspec.structs.replace(
            self,
            level_variance=np.minimum(self.level_variance, variance),
            level_trials=np.maximum(self.level_trials, trials),
        )

    def expected(self, scale: Scale, hours: Array) -> Array:
        """Failure rates, by signal and local hour."""
        return np.clip(scale.to_rate(self.level + self.pattern), 0, 1).take(hours % WEEK, axis=1)

    def deviation(self, trials: Array, span: int | Array) -> Array:
        """The standard deviation of the rise over ``SPANS[span]`` hours with these trials.

        For several spans, arrays are by span, signal and hour.
        """
        variance = self.variance.T[span, :, None] + self.level_variance
        return np.asarray(np.sqrt(self.dispersion / (trials + 1e-9) + variance))

    def limit(self, trials: Array, span: int | Array) -> Array:
        """The largest rise that is normal there."""
        sampling = _LEAST_SAMPLING_ERRORS * np.sqrt(
            self.dispersion * (1 / (trials + 1e-9) + 1 / self.level_trials)
        )
        spread = self.errors.T[span, :, None] * self.deviation(trials, span)
        return np.asarray(np.maximum(np.maximum(sampling, spread), self.worst.T[span, :, None]))

    def threshold(self, scale: Scale, trials: Array, expected: Array, span: int | Array) -> Array:
        """The rise at which a span fires. As in CUSUM, a wide limit takes in half the tolerance."""
        limit = self.limit(trials, span)
        allowance = rise(trials, expected + scale.tolerance * trials, expected)
        return np.asarray(limit + allowance - np.minimum(allowance / 2, limit / 4) * self.varies)

    def ceiling(self, scale: Scale) -> Array:
        """The failure rate of the worst normal hour, sampling aside; 0 where nothing varies."""
        usual = self.expected(scale, np.arange(WEEK)).max(axis=1, keepdims=True)
        rise = self.errors[:, :1] * self.deviation(np.full(1, np.inf), 0)
        # A band from a few hours is wide, which must not slow finding a collapse.
        rise = np.where(self.hours < 2 * DAY, np.minimum(rise, _MOST_EARLY_RISE), rise)
        rise = np.maximum(rise, self.worst[:, :1])
        return np.asarray((rate_of(angle(usual) + rise) * self.varies)[:, 0])


def rise(trials: Array, failures: Array, expected: Array) -> Array:
    """The angle from expected failures to observed ones, with Anscombe's correction."""
    size = trials + 3 / 4
    return np.asarray(angle((failures + 3 / 8) / size) - angle((expected + 3 / 8) / size))


class RunningTotals(NamedTuple):
    """Running totals of trials, failures and expected failures, after a first column of zeros."""

    running: Array

    @classmethod
    def of(cls, trials: Array, failures: Array, expected_rate: Array) -> RunningTotals:
        running = np.zeros((3, len(trials), trials.shape[1] + 1))
        for total, each in zip(running, (trials, failures, trials * expected_rate), strict=True):
            each.cumsum(axis=1, out=total[:, 1:])
        return cls(running)

    def between(self, starts: Array, stops: Array) -> Array:
        """Positions are the same for every signal, or have a row for each."""
        return np.asarray(self._at(stops) - self._at(starts))

    def _at(self, hours: Array) -> Array:
        hours = np.maximum(hours, 0)
        if hours.ndim == 1:
            return self.running.take(hours, axis=2)
        return np.take_along_axis(self.running, hours[None], axis=2)

    def spans(self, length: int, stride: int) -> Array:
        """Spans that end every ``stride`` hours, the latest first."""
        ends = self.running[..., : length - 1 : -stride]
        return np.asarray(ends - self.running[..., -1 - length :: -stride][..., : ends.shape[2]])
