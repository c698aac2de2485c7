"""95% intervals cover the truth about 95% of the time, in small and imbalanced windows too."""

import numpy as np
import pandas as pd
import pytest

from streameval.metrics import CATALOGUE
from tests.metrics.reference import evaluate

TRIALS = 400


def draw(random, rows, shares, separation, weighted=False):
    shares = np.array(shares)
    y_true = random.choice(len(shares), rows, p=shares)
    logits = separation * (
        random.normal(size=(rows, len(shares))) + separation * np.eye(len(shares))[y_true]
    )
    logits += np.log(shares)
    score = (
        logits[:, 1] - logits[:, 0]
        if len(shares) == 2
        else logits - logits.max(axis=1, keepdims=True)
    )
    weight = np.where(y_true == 0, 10.0, 1.0) * random.uniform(0.5, 1.5, rows) if weighted else None
    return y_true, logits.argmax(axis=1), score, weight


@pytest.mark.parametrize(
    ("rows", "shares", "separation", "weighted"),
    [
        (30, [0.5, 0.5], 1.3, False),
        (60, [0.5, 0.5], 2.8, False),
        (200, [0.95, 0.05], 2.0, False),
        (2000, [0.99, 0.01], 2.5, False),
        (2000, [0.7, 0.3], 1.3, False),
        (500, [0.6, 0.4], 1.5, True),
        (100, [0.5, 0.3, 0.2], 1.5, False),
        (1000, [0.6, 0.2, 0.1, 0.07, 0.03], 2.0, False),
    ],
)
def test_coverage(rows, shares, separation, weighted):
    random = np.random.default_rng(rows)
    truth = evaluate(*draw(random, 1_000_000, shares, separation, weighted)).metrics
    hits = {key: [] for key, metric in CATALOGUE.items() if metric.interval}
    for _ in range(TRIALS):
        result = evaluate(*draw(random, rows, shares, separation, weighted))
        for key, (low, high) in result.confidence_intervals.items():
            assert 0 <= low <= getattr(result, key) + 1e-12
            assert getattr(result, key) - 1e-12 <= high <= 1
            hits[key].append(low <= truth[key] <= high)
    coverage = {key: np.mean(each) for key, each in hits.items() if each}
    # Three standard errors below 95%; above, the intervals must not be uselessly wide.
    assert min(coverage.values()) >= 0.915, coverage
    assert np.median(list(coverage.values())) <= 0.985, coverage


@pytest.mark.parametrize(
    ("marker", "published"),
    [
        ("ndka", (0.501244999271703, 0.722670989888189)),
        ("s100b", (0.630118, 0.832619)),
        ("wfns", (0.748535, 0.898823)),
    ],
)
def test_the_auc_interval_is_the_published_delong_interval(data, marker, published):
    frame = pd.read_csv(data / "proc-asah/aSAH.csv")
    result = evaluate(frame["outcome"], score=frame[marker], positive="Poor")
    assert result.confidence_intervals["roc_auc"] == pytest.approx(published, abs=1e-6)


def test_a_perfect_small_window_is_not_certain():
    result = evaluate([0, 1] * 5, score=[0.1, 0.9] * 5)
    assert all(low < 0.9 for low, _ in result.confidence_intervals.values())
    assert result.class_intervals["1"]["recall"] == result.confidence_intervals["recall_binary"]


def test_scaling_every_weight_leaves_the_intervals_alone():
    columns = draw(np.random.default_rng(0), 300, [0.5, 0.5], 1.3)[:3]
    plain, scaled = (evaluate(*columns, weight).confidence_intervals for weight in (None, 1000))
    assert np.array(list(scaled.values())) == pytest.approx(np.array(list(plain.values())))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("weights", [[1e-200] * 4, [1e100, 1e-200, 1, 0], [0, 0, 0, 1]])
def test_extreme_weights_give_intervals(weights):
    bounds = evaluate([0, 1, 1, 0], [0, 1, 0, 0], weight=weights).confidence_intervals
    assert all(0 <= low <= high <= 1 for low, high in bounds.values())
