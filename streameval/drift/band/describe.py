"""A signal's band as plain records: its patterns in words, and the range expected of a period."""

from __future__ import annotations

import calendar
from collections.abc import Iterator

import numpy as np

from streameval.batch import Array
from streameval.drift.band.hours import DAY, HOUR, NO_HOUR, WEEK, local
from streameval.drift.band.learning import LearnedBand
from streameval.drift.band.normal import SPANS
from streameval.drift.band.seasonality import mean
from streameval.drift.signals.blocks import SignalKey
from streameval.metrics.angles import angle, rate_of
from streameval.result import Result
from streameval.status import Band, Pattern

_LEAST_DIFFERENCE = 0.01


def _worst_run(losses: Array, seen: Array) -> tuple[int, int, float]:
    """The start and length of the run in a cycle that stands out most, and by how much."""
    size = len(losses)
    inside = (np.arange(size) - np.arange(size)[:, None, None]) % size < np.arange(size)[:, None]
    count, total = (inside * seen).sum(axis=2), (inside * seen * losses).sum(axis=2)
    others = seen.sum() - count
    difference = total / np.maximum(count, 1) - ((seen * losses).sum() - total) / np.maximum(
        others, 1
    )
    # Of runs that differ only by hours with no rows, the shortest wins.
    clarity = difference * np.sqrt(count * others) - 1e-9 * np.arange(size)
    start, length = np.unravel_index(clarity.argmax(), clarity.shape)
    return int(start), int(length), float(difference[start, length]) * bool(length)


def patterns(band: LearnedBand, key: SignalKey) -> Iterator[Pattern]:
    if not band.varies(key):
        return
    by_day = band.normal.pattern[band.index[key]].reshape(7, DAY)
    seen = np.bincount(local(band.history.hours, band.zone) % DAY, minlength=DAY) > 0
    seen |= len(band.history.hours) < DAY
    start, length, lower = _worst_run(np.sort(by_day, axis=0)[3], seen)
    if lower >= _LEAST_DIFFERENCE:
        hours = f"from {start:02}:00 to {(start + length) % DAY:02}:00"
        yield Pattern(
            key.metric, "daily", -lower, f"{lower:.2f} lower {hours} on most days ({band.zone})"
        )
    start, length, lower = _worst_run(by_day.mean(axis=1), np.ones(7, bool))
    if lower >= _LEAST_DIFFERENCE:
        first, last = calendar.day_name[start], calendar.day_name[(start + length - 1) % 7]
        days = {1: f"on {first}", 2: f"on {first} and {last}"}.get(
            length, f"from {first} to {last}"
        )
        yield Pattern(key.metric, "weekly", -lower, f"{lower:.2f} lower {days} in most weeks")


def bands(
    band: LearnedBand,
    key: SignalKey,
    trials_per_row: float,
    periods: list[tuple[Result, float | None, float | None]],
) -> Iterator[Band]:
    """Each period is a result with the times that it covers, if those are known."""
    signal = np.array([band.index[key]])
    scale = band.scale.take(signal)
    normal = band.normal.take(signal).or_baseline(scale)
    cells = local(band.history.hours, band.zone) % WEEK
    trials = np.bincount(cells, band.history.counts.trials[signal[0]], WEEK)
    traffic: Array = trials / np.maximum(np.bincount(cells, minlength=WEEK), 1)
    # Hours of the week that have not come round yet are taken to be like the others.
    if not len(cells) or band.history.hours[-1] - band.history.hours[0] < WEEK:
        traffic = np.ones(WEEK)
    shown, hours = [], []  # the latter counts each hour of the week
    for result, start, end in periods:
        if start is not None and end is not None and band.open_hour != NO_HOUR:
            first = int(start // HOUR)
            stop = max(-(-int(end) // HOUR), first + 1)
            own = local(np.arange(max(first, stop - SPANS[-1]), stop), band.zone)
            hours.append(np.bincount(own % WEEK, minlength=WEEK))
        elif band.varies(key):
            continue
        else:
            hours.append(np.ones(WEEK, int))
        shown.append(result)
    counts = np.reshape(hours, (-1, WEEK))
    weight = counts * (traffic + 1e-9)
    rate = mean(normal.expected(scale, np.arange(WEEK)), weight)[..., None]
    spans = np.maximum(SPANS.searchsorted(counts @ (traffic > 0), "right") - 1, 0)
    trials = trials_per_row * np.reshape([each.outcomes for each in shown], rate.shape)
    lowest = angle(rate) + normal.threshold(scale, trials, rate * trials, spans)
    rates = np.hstack([rate, rate_of(lowest), rate_of(2 * angle(rate) - lowest)])
    for result, figures in zip(shown, (1 - scale.losses(1, rates)).clip(0, 1), strict=True):
        yield Band(key.metric, result.window, result.start, result.end, *figures.ravel().tolist())
