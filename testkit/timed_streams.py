"""Simulated traffic with times: cycles, wander and slow change. Also the flights."""

import numpy as np
import pyarrow.parquet as pq

from streameval.batch import Batch, Names
from testkit.drift_streams import BINARY, names

HOUR, DAY = 3_600, 86_400
MONDAY = 1_704_067_200  # 2024-01-01 00:00 UTC


def _wave(times, peak_hour=15):
    return np.cos(2 * np.pi * (times / DAY - peak_hour / 24))


def _by_period(values, times, seconds):
    return values[((times - times[0] // seconds * seconds) // seconds).astype(int)]


def _noise(random, times, seconds, deviation, memory=0.0):
    """A value for each period, which keeps ``memory`` of the one before."""
    values = random.standard_normal(int((times[-1] - times[0]) // seconds) + 2)
    for at in range(1, len(values)) if memory else ():
        values[at] = memory * values[at - 1] + np.sqrt(1 - memory**2) * values[at]
    return deviation * _by_period(values, times, seconds)


def _weekend(times, hours_behind=0):
    return (times - MONDAY - hours_behind * HOUR) // DAY % 7 >= 5


# What each part of a shape adds to an accuracy of 0.9.
EFFECTS = {
    "daily cycle": lambda _, t: 0.0225 * _wave(t) - 0.0025,
    "worse weekends": lambda _, t: -0.03 * _weekend(t),
    "cycling class mix": lambda _, t: 0,
    "hourly wobble": lambda r, t: _noise(r, t, HOUR, 0.013),
    "a dip from 01:00 to 05:00": lambda _, t: -0.04 * ((t / HOUR - 1) % 24 < 4),
    "weekends eight time zones away": lambda _, t: -0.03 * _weekend(t, 8),
    "wander that lasts for hours": lambda r, t: _noise(r, t, HOUR, 0.01, memory=0.8),
    "better weekends": lambda _, t: 0.03 * _weekend(t),
    "decay between weekly retrainings": lambda _, t: -0.005 * ((t - MONDAY) / DAY % 7),
    "good and bad days": lambda r, t: _noise(r, t, DAY, 0.008),
    "ten-minute wobble": lambda r, t: _noise(r, t, 600, 0.02),
    "quiet, harder nights": lambda _, t: 0.0225 * _wave(t),
}
SHAPES = {name: (name,) for name in EFFECTS} | {"steady": (), "all together": tuple(EFFECTS)[:4]}


def traffic(seed, shape, rate, days, fall=lambda days: 0):
    """Outcomes from a random moment of the week. ``fall`` maps days to the accuracy lost."""
    random, parts = np.random.default_rng([7, seed]), SHAPES[shape]
    start = MONDAY + random.uniform(0, 7 * DAY)
    times = start + np.arange(int(days * DAY * rate)) / rate
    if "quiet, harder nights" in parts:
        times = times[random.random(len(times)) < 0.525 + 0.475 * _wave(times)]
    accuracy = (
        0.9 + sum(EFFECTS[part](random, times) for part in parts) - fall((times - start) / DAY)
    )
    positives = 0.35 + 0.15 * _wave(times, 3) if "cycling class mix" in parts else 0.5
    label = random.random(len(times)) < positives
    if "cycling class mix" in parts:
        accuracy = accuracy + np.where(label, -0.065, 0.035)
    prediction = label ^ (random.random(len(times)) >= accuracy)
    return Batch(len(times), names(label, BINARY), names(prediction, BINARY), time=times)


def read_flights(folder):
    table = pq.read_table(folder / "predictions.parquet")

    def coded(field):
        column = table[field].combine_chunks().dictionary_encode()
        return names(column.indices, column.dictionary.to_pylist())

    return Batch(
        len(table),
        *(names(table[column], BINARY) for column in ("label", "prediction")),
        score=table["score"].to_numpy(),
        time=table["timestamp"].to_numpy().astype("datetime64[s]").astype(float),
        slices={field: coded(field) for field in ("carrier", "origin")},
    )


def with_drop(batch, random, drop, rows):
    """Flip labels at random among ``rows``, so that their accuracy falls by about ``drop``."""
    accuracy = (batch.label.codes == batch.prediction.codes).mean()
    flips = rows & (random.random(batch.size) < drop / (2 * accuracy - 1))
    return batch.replace(label=Names(batch.label.codes ^ flips, batch.label.values))
