"""Streams whose labels come days late, and ways to give them to a monitor."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streameval import Monitor
from streameval.batch import Batch, Names, Reading
from streameval.settings import load_settings

DAY, START = 86_400, 1_699_920_000
SOURCES = {"sources": "predictions", "labels": "labels"}


@dataclass
class LateStream:
    """Times are in days. A label that never comes has an infinite delay."""

    time: np.ndarray
    truth: np.ndarray
    prediction: np.ndarray
    delay: np.ndarray

    def between(self, start, end):
        """The rows that were predicted, and those that were labelled, in these days."""
        arrival = self.time + self.delay
        labelled = np.flatnonzero((start <= arrival) & (arrival < end))
        predicted = np.arange(*self.time.searchsorted([start, end]))
        return predicted, labelled[arrival[labelled].argsort()]

    def give(self, monitor, start, end):
        predicted, labelled = self.between(start, end)
        for role, rows, column, classes, times in (
            ("predictions", predicted, "prediction", self.prediction, self.time[predicted]),
            ("labels", labelled, "label", self.truth, self.time[labelled] + self.delay[labelled]),
        ):
            names = Names(classes[rows].astype(np.int32), ("0", "1")).compact()
            ids = pa.array(rows).cast(pa.string())
            batch = Batch(len(rows), id=ids, time=START + times * DAY, **{column: names})
            monitor.add(Reading(batch), role, role)

    def watch(self, days, restart_in=None, **options):
        """Feed a live monitor once a day. Yields the days gone by, and the monitor.

        With a folder to ``restart_in``, each day has a new monitor on the last one's state.
        """
        now, stored = [START], {}
        settings = load_settings(**SOURCES, **options)
        step = 1 if restart_in else days
        for first in range(1, days + 1, step):
            with Monitor.from_settings(settings, True, restart_in, lambda: now[0]) as monitor:
                monitor.restore({key: entry for key, entry in stored.items() if entry is not None})
                for day in range(first, first + step):
                    now[0] = START + day * DAY
                    self.give(monitor, day - 1, day)
                    monitor.advance()
                    monitor._snapshots.hurry()  # A day has passed, though not by the real clock.
                    yield day, monitor
                if restart_in:
                    monitor.write_changes(stored.update)
                    monitor.committed()

    def report(self, days, **options):
        """The snapshot of a report on logs that end after so many days."""
        with Monitor.from_settings(load_settings(**SOURCES, **options), live=False) as monitor:
            self.give(monitor, 0, days)
            monitor.finish()
            return monitor.snapshot()


def _times(random, days, per_day, cycles):
    times = np.sort(random.uniform(0, days, days * per_day))
    return times + 0.08 * np.sin(2 * np.pi * times) if cycles else times


def fraud(seed, days, recall=((0, 0.65),), cycles=False, per_day=20_000, share=0.002):
    """Only frauds are labelled, 3 to 45 days late. ``recall`` gives each level's first day.

    With ``cycles``, traffic, fraud and recall vary by the hour, and recall is lower at weekends.
    """
    random = np.random.default_rng(seed)
    times = _times(random, days, per_day, cycles)
    starts, levels = np.array(recall).T
    level, night = (
        levels[starts.searchsorted(times, "right") - 1],
        np.cos(2 * np.pi * times) * cycles,
    )
    level = level - 0.1 * night - 0.1 * cycles * (times % 7 >= 5)
    truth = random.random(len(times)) < share * (1 + 0.5 * night)
    flagged = random.random(len(times)) < np.where(truth, level, 0.35 * share)
    delay = np.where(truth, random.uniform(3, 45, len(times)), np.inf)
    return LateStream(times, truth, flagged, delay)


def reviews(seed, days, slow, accuracy=((0, 0.9),), per_day=1000):
    """Every row is labelled, in half a day on average, or in 3 if it is of the ``slow`` kind."""
    random = np.random.default_rng(seed)
    times = _times(random, days, per_day, False)
    starts, levels = np.array(accuracy).T
    truth = random.random(len(times)) < 0.3
    errors = (1 - levels[starts.searchsorted(times, "right") - 1]) * np.where(truth, 2.4, 0.4)
    wrong = random.random(len(times)) < errors
    kinds = {
        "wrong": wrong,
        "right": ~wrong,
        "positive": truth,
        "any": random.random(len(times)) < 0.3,
    }
    delay = random.exponential(np.where(kinds[slow], 3, 0.5))
    return LateStream(times, truth, truth ^ wrong, delay)
