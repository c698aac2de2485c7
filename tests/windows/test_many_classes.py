import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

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


@pytest.mark.parametrize("shape", ["spread", "weighted", "a shared fallback", "saturated"])
def test_coarse_bins_do_not_lower_average_precision(shape):
    random = np.random.default_rng(1)
    truth = random.random((3000, 1000)) < 0.01
    scores = 1 / (1 + np.exp(4 - 3 * truth - random.normal(size=truth.shape)))
    if shape == "a shared fallback":
        scores[:300] = 0.2
    scores = scores.clip(max=0.3 if shape == "saturated" else 1)
    weight = random.exponential(size=len(truth)) if shape == "weighted" else None
    evaluator = Evaluator("1h", multilabel=True)
    evaluator.update_many(truth, score=scores, weight=weight)
    tags = evaluator.result().classes
    found = [tags[str(tag)]["average_precision"] for tag in range(100)]
    exact = average_precision_score(truth[:, :100], scores[:, :100], sample_weight=weight)
    # Taking every bin for a tie reads 0.02 low. A real tie still hides the scores in its bin.
    assert -(0.01 if shape == "a shared fallback" else 0.004) < np.mean(found) - exact < 0.001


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
