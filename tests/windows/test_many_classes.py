import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from streameval import Evaluator, Monitor

CLASSES, ROWS, CALLS = 100, 3000, 5


def scored(multilabel, seed):
    random = np.random.default_rng(seed)
    label = random.integers(CLASSES, size=ROWS)
    truth = label[:, None] == np.arange(CLASSES)
    scores = np.exp(random.normal(size=truth.shape) + 2 * truth)
    return truth if multilabel else label, scores / scores.sum(axis=1, keepdims=True), truth


@pytest.mark.parametrize("multilabel", [False, True])
def test_a_time_window_keeps_auc_within_its_bound_in_fewer_bins(multilabel):
    now, parts = 1.8e9, [scored(multilabel, seed) for seed in range(CALLS)]
    options = {"window": "1h", "multilabel": multilabel, "clock": lambda: now}
    monitor, evaluator = Monitor(**options), Evaluator(**options)
    for label, scores, _ in parts:
        now += 60
        for counter in (monitor, evaluator):
            counter.update_many(label, score=scores)
    _, scores, truth = map(np.concatenate, zip(*parts, strict=True))
    exact, window = roc_auc_score(truth, scores), monitor.result(window="1h")
    assert abs(window.roc_auc - exact) < min(window.roc_auc_error_bound, 1e-4)
    assert window.roc_auc == pytest.approx(evaluator.result().roc_auc, abs=1e-12)
    assert window.summary.used_bins <= 2**17 < monitor.result().summary.used_bins


@pytest.mark.parametrize("multilabel", [False, True])
def test_a_backlog_gives_the_figures_of_its_buckets_read_one_by_one(multilabel):
    now, parts = 1.8e9, [scored(multilabel, seed) for seed in range(CALLS)]
    options = {"window": "1h", "multilabel": multilabel, "clock": lambda: now}
    backlog, paced = Monitor(**options), Monitor(**options)
    times = now - 60 * np.arange(CALLS, 0, -1)
    for time, (label, scores, _) in zip(times, parts, strict=True):
        paced.update_many(label, score=scores, timestamp=time)
        paced.result()
    label, scores, _ = map(np.concatenate, zip(*parts, strict=True))
    backlog.update_many(label, score=scores, timestamp=times.repeat(ROWS))
    for window in (None, "1h"):
        ours, wanted = backlog.result(window=window), paced.result(window=window)
        assert ours.outcomes == CALLS * ROWS
        assert ours.summary.used_bins == wanted.summary.used_bins
        assert ours.metrics == pytest.approx(wanted.metrics, abs=1e-12, nan_ok=True)


@pytest.mark.parametrize("multilabel", [False, True])
def test_a_past_bucket_takes_little_memory(multilabel):
    now, (label, scores, _) = 1.8e9, scored(multilabel, 0)
    evaluator = Evaluator(window="1h", multilabel=multilabel, clock=lambda: now)
    used = []
    tracemalloc.start()
    try:
        for _ in range(CALLS):
            now += 60
            evaluator.update_many(label, score=scores)
            evaluator.result()
            used.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert (used[-1] - used[1]) / (CALLS - 2) < 250_000
