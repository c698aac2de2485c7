"""A baseline whose first rows were lucky must grow out of it, or tolerated drops would alert."""

import numpy as np

from testkit.drift_streams import alerts, labels_only, monitor


def test_a_lucky_start_does_not_stop_the_baseline_growing():
    random = np.random.default_rng(0)
    drift = monitor(labels_only(random, 512, 0.94), labels_only(random, 100_000, 0.9))
    baseline = drift.status(0, False).baseline
    assert baseline["outcomes"] > 50_000
    assert alerts(drift) == []
