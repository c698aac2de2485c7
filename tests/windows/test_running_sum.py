"""A time window's sum is kept between reads, and that changes no figure."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from streameval import Monitor

START = 1_800_000_000.0


@pytest.mark.parametrize("seed", range(3))
def test_windows_are_right_as_late_rows_reads_and_pauses_mix(seed):
    random, now, parts = np.random.default_rng(seed), START, []
    monitor = Monitor(window=["1m", "10m"], by="shop", clock=lambda: now, drift_detector="none")
    for _ in range(60):
        now += random.choice([0.5, 3, 20, 90], p=[0.4, 0.4, 0.15, 0.05])
        score, age = random.random(40).round(2), random.random(40) * random.choice([0.1, 4, 700])
        parts.append([random.random(40) < score, score, (now - age).round(3), np.arange(40) % 2])
        truth, _, times, shop = parts[-1]
        monitor.update_many(truth, None, score, timestamp=times, shop=shop)
        if random.random() < 0.7:
            continue
        truth, score, times, shop = np.hstack(parts)
        for window, width in (("1m", 1), ("10m", 10)):
            inside = times >= (now // width - 60) * width
            for where, own in ((None, inside), (("shop", 1), inside & (shop == 1))):
                result = monitor.result(window=window, slice=where)
                assert result.outcomes == own.sum()
                if len(set(y := truth[own])) == 2:
                    assert result.accuracy == pytest.approx(accuracy_score(y, score[own] >= 0.5))
                    assert result.roc_auc == pytest.approx(roc_auc_score(y, score[own]))


def test_taking_back_a_huge_weight_leaves_the_other_buckets_as_they_were():
    with Monitor(window="1h", clock=lambda: START) as monitor:
        for id, (age, weight, label) in enumerate([(10, 1, 1), (10, 1, 0), (200, 1e30, 1)]):
            monitor.log_prediction(id, 1, timestamp=START - age)
            monitor.log_label(id, label, timestamp=START - age, weight=weight)
        assert monitor.result(window="1h").accuracy == 1
        monitor.log_label(2, 0, weight=2)
        assert monitor.result(window="1h").accuracy == 0.25
