"""A score that is really max(proba) gives no AUC, and a true score over 0.5 keeps its own."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from streameval import Evaluator, Monitor


def sample(size, lean=0.0, seed=0):
    random = np.random.default_rng(seed)
    proba = 1 / (1 + np.exp(-random.normal(lean, 2, size)))
    return (random.random(size) < proba).astype(int), proba, random


def evaluate(*columns, **named):
    evaluator = Evaluator()
    evaluator.update_many(*columns, **named)
    return evaluator.result()


@pytest.mark.parametrize(("size", "lean"), [(300, 0), (20_000, 0), (20_000, -3), (20_000, 3)])
def test_a_confidence_read_as_a_score_is_withheld(size, lean):
    truth, proba, _ = sample(size, lean)
    guess, confidence = (proba >= 0.5).astype(int), np.maximum(proba, 1 - proba).round(2)
    result = evaluate(truth, guess, score=confidence)
    assert np.isnan([result.roc_auc, result.log_loss]).all()
    assert result.accuracy == pytest.approx((truth == guess).mean())
    assert "--confidence-field" in result.notes[0]
    named = evaluate(truth, guess, confidence=confidence)
    assert named.roc_auc == pytest.approx(roc_auc_score(truth, proba), abs=0.005)


@pytest.mark.parametrize("size", [100, 20_000])
@pytest.mark.parametrize("case", ["good", "chance", "inverted", "thresholds", "tied", "weighted"])
def test_a_true_score_with_a_high_threshold_keeps_its_auc(case, size):
    truth, proba, random = sample(size)
    truth = {"chance": random.permutation(truth), "inverted": 1 - truth}.get(case, truth)
    score = 0.5 + proba / 2
    guess = score >= (random.choice([0.6, 0.9], size) if case == "thresholds" else 0.8)
    score = score.round(1) if case == "tied" else score
    weight = random.exponential(5, size) if case == "weighted" else None
    result = evaluate(truth, guess.astype(int), score=score, weight=weight)
    expected = roc_auc_score(truth, score, sample_weight=weight)
    assert (result.roc_auc, result.notes) == (pytest.approx(expected, abs=1e-3), [])


def test_a_window_too_small_to_tell_follows_the_total():
    truth, proba, _ = sample(500)
    with Monitor(window="30rows") as monitor:
        for label, each in zip(truth.tolist(), proba.tolist(), strict=True):
            monitor.update(label, int(each >= 0.5), score=max(each, 1 - each))
        window = monitor.result(window="30rows")
    assert window.outcomes == 30
    assert np.isnan(window.roc_auc)
