"""A backfill corrects assumed labels, and what drift detection had concluded from them."""

import numpy as np
import pytest

from streameval import Monitor

DAY, START, RATE = 86_400, 1_700_000_000, 1000


class Clicks:
    """Only positives are labelled, within the day. Accuracy is 0.9 until the day ``breaks``."""

    def __init__(self, days, missing, breaks=np.inf):
        random = np.random.default_rng(0)
        self.day = np.arange(days * RATE) // RATE
        self.time = START + np.arange(days * RATE) * DAY / RATE
        self.clicked = random.random(days * RATE) < 0.3
        wrong = random.random(days * RATE) < np.where(self.day < breaks, 0.1, 0.3)
        self.predicted = self.clicked ^ wrong
        self.missing = np.isin(self.day, missing) & (random.random(days * RATE) < 0.9)
        self.now = START
        self.monitor = Monitor(clock=lambda: self.now, assume_label=0, label_wait="1h")

    def feed(self, days):
        for day in days:
            self.now = START + (day + 1) * DAY
            for id in np.flatnonzero(self.day == day):
                self.monitor.log_prediction(id, self.predicted[id], timestamp=self.time[id])
            self.label((self.day == day) & ~self.missing)
        return [each for each in self.monitor.snapshot().alerts if each.kind == "quality"]

    def label(self, rows):
        for id in np.flatnonzero(rows & self.clicked):
            self.monitor.log_label(id, 1, timestamp=self.time[id] + 60)
        self.monitor.snapshot()


def active(alerts):
    return [each for each in alerts if each.resolved_at_outcome is None]


@pytest.mark.parametrize("breaks", [np.inf, 26])
def test_a_baseline_learned_from_missing_labels_is_learned_again(breaks):
    clicks = Clicks(30, missing=range(12), breaks=breaks)
    with clicks.monitor:
        clicks.feed(range(12))
        clicks.label(clicks.missing)
        assert not clicks.feed(range(12, 26))
        assert (
            clicks.monitor.snapshot().models["default"].drift.baseline["metrics"]["accuracy"] > 0.88
        )
        assert bool(active(clicks.feed(range(26, 30)))) == (breaks < 30)


@pytest.mark.parametrize("breaks", [np.inf, 27])
def test_an_alert_for_missing_labels_ends_with_their_backfill_unless_it_was_right(breaks):
    clicks = Clicks(32, missing=range(25, 28), breaks=breaks)
    with clicks.monitor:
        assert active(clicks.feed(range(28)))
        clicks.label(clicks.missing)
        assert not active(clicks.feed([]))
        assert bool(active(clicks.feed(range(28, 32)))) == (breaks < 32)
