"""Predictions alone show shifts, and give estimates that are honest about what they cannot see."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from streameval.batch import Batch
from testkit.drift_streams import BINARY, alerts, labels_only, monitor, names, numbered, scored


@pytest.fixture
def random():
    return np.random.default_rng(11)


def predicting(drift, *batches, now=0.0):
    for batch in batches:
        drift.add_predictions(batch.replace(label=None), now)
    return drift


def at_rate(random, size, rate):
    return Batch(size, prediction=names(random.random(size) < rate, BINARY))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [(0.5, 0.54, 0), (0.5, 0.7, 1), (0.01, 0.013, 0), (0.01, 0.05, 1), (0.01, 0.0, 1)],
)
def test_only_a_large_shift_in_a_class_rate_alerts(random, before, after, expected):
    drift = predicting(monitor(), at_rate(random, 30_000, before), at_rate(random, 10**6, after))
    found = alerts(drift, "prediction")
    assert [alert.metric for alert in found] == ["class_rates"] * expected
    assert any(signal.active for signal in drift.status(0, False).signals) == expected


def test_the_prediction_tolerance_can_be_set(random):
    stream = at_rate(random, 30_000, 0.5), at_rate(random, 50_000, 0.56)
    assert alerts(predicting(monitor(prediction_drift_tolerance=0.02), *stream), "prediction")


def test_a_class_that_was_never_predicted_alerts(random):
    drift = predicting(monitor(), labels_only(random, 9_000), labels_only(random, 900, classes=3))
    [alert] = alerts(drift, "prediction")
    assert alert.explanation.class_mix["2"][0] == 0


@pytest.mark.parametrize("classes", [25, 100, 1_000, 10_000])
def test_many_classes_are_quiet_until_the_model_leans_on_one(random, classes):
    tail = 1 / np.arange(1, classes + 1) ** (1.5 if classes < 1_000 else 0)
    drift = predicting(
        monitor(), labels_only(random, 200_000, 1, classes, tuple(tail / tail.sum()))
    )
    assert not alerts(drift, "prediction")
    later = labels_only(random, 3_000, 1, classes, tuple(tail / tail.sum())).prediction
    stuck = names(np.where(random.random(3_000) < 0.1, classes - 1, later.codes), later.values)
    [alert] = alerts(predicting(drift, Batch(3_000, prediction=stuck)), "prediction")
    assert str(classes - 1) in alert.explanation.class_mix


def test_less_certain_scores_alert_and_resolve(random):
    stream = scored(random, 20_000), scored(random, 5_000, 0.7, "harder"), scored(random, 5_000)
    [alert] = alerts(predicting(monitor(), *stream), "prediction")
    assert alert.metric == "scores"
    assert 20_000 < alert.fired_at_outcome < 20_600 < 25_000 < alert.resolved_at_outcome


def test_windows_hold_their_own_predictions(random):
    old, new = scored(random, 100_000), scored(random, 100_000, 0.7, "harder")
    drift = monitor(window=["5m", "1h", "1000rows", "100000rows"])
    predicting(drift, scored(random, 500).replace(known_at=np.full(500, np.nan)), now=3_600)
    predicting(drift, old.replace(known_at=np.linspace(100, 3_000, old.size)), now=3_600)
    predicting(drift, new.replace(known_at=np.linspace(3_400, 3_600, new.size)), now=3_600)
    outlooks = drift.status(3_600, False).outlooks
    for window, rows in {
        "5m": new,
        "1h": Batch.concat([old, new]),
        "1000rows": new[-1_000:],
    }.items():
        assert outlooks[window].predictions == rows.size
        assert outlooks[window].class_rates["1"] == pytest.approx(rows.prediction.codes.mean())
        for level, score in outlooks[window].score_quantiles.items():
            assert (rows.score <= score).mean() == pytest.approx(float(level), abs=0.02)
    assert outlooks["100000rows"].predictions == pytest.approx(100_000, rel=1 / 60)
    assert drift.status(4_000, False).outlooks["5m"].predictions == 0


def estimates(baseline, later):
    drift = monitor(window=["1h"])
    drift.set_baseline(baseline)
    return (
        predicting(drift, later.replace(known_at=np.zeros(later.size)))
        .status(0, False)
        .outlooks["1h"]
        .estimates
    )


@pytest.mark.parametrize("scale", [lambda s: s, lambda s: s**4, lambda s: np.log(s / (1 - s))])
def test_estimates_follow_harder_inputs_however_scores_are_scaled(random, scale):
    baseline, later = scored(random, 50_000), scored(random, 50_000, 0.8, "harder")
    y, p = later.label.codes, later.prediction.codes
    real = {
        "accuracy": accuracy_score(y, p),
        "f1_macro": f1_score(y, p, average="macro"),
        "f1_binary": f1_score(y, p),
        "roc_auc": roc_auc_score(y, later.score),
    }
    found = estimates(*(batch.replace(score=scale(batch.score)) for batch in (baseline, later)))
    assert found == pytest.approx(real, abs=0.015)


def test_estimates_cannot_see_concept_drift(random):
    found = estimates(scored(random, 20_000), scored(random, 20_000, 0.6, "flips"))
    assert found["accuracy"] == pytest.approx(0.9, abs=0.015)


def test_a_rare_class_keeps_its_place_in_the_sample(random):
    def outcomes(size):
        score = 1 / (1 + np.exp(random.normal(11, 3.5, size)))
        label, prediction = random.random(size) < score, score >= 0.5
        return Batch(size, names(label, BINARY), names(prediction, BINARY), score=score)

    later = outcomes(1_000_000)
    real = f1_score(later.label.codes, later.prediction.codes)
    assert estimates(outcomes(150_000), later)["f1_binary"] == pytest.approx(real, abs=0.06)


def test_multiclass_estimates_come_from_the_best_score(random):
    def outcomes(size, sharpness):
        scores = np.exp(sharpness * random.standard_normal((size, 4)))
        scores /= scores.sum(axis=1, keepdims=True)
        label = (scores.cumsum(axis=1) < random.random((size, 1))).sum(axis=1)
        columns = (names(codes, numbered(4)) for codes in (label, scores.argmax(axis=1)))
        return Batch(size, *columns, scores=scores, score_classes=numbered(4))

    later = outcomes(50_000, 2)
    y, p = later.label.codes, later.prediction.codes
    real = {"accuracy": accuracy_score(y, p), "f1_macro": f1_score(y, p, average="macro")}
    assert estimates(outcomes(50_000, 4), later) == pytest.approx(real, abs=0.015)
