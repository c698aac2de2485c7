"""Figures that the logged predictions contradict are withheld, and no others."""

import re

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from streameval import Evaluator, Monitor
from streameval.summary import Summary
from testkit.readings import LEANS, class_sample, misread_logs, sample, shares, sound_logs

# Its rows can be the very rows of a confidence, as docs/benchmarks.md says.
AMBIGUOUS = "by segment, over 0.5"


@pytest.fixture
def random():
    return np.random.default_rng(0)


def evaluate(log, **options):
    evaluator = Evaluator(**options)
    evaluator.update_many(**log)
    return evaluator.result()


@pytest.mark.parametrize("size", [30, 2000])
@pytest.mark.parametrize("lean", LEANS)
def test_bad_models_and_odd_thresholds_keep_their_figures(random, size, lean):
    for _ in range(4):
        for name, log in sound_logs(random, size, LEANS[lean]).items():
            result = evaluate(log)
            if name != AMBIGUOUS:
                assert not result.resolved.contradicted, name
                assert not np.isnan(result.accuracy), name
            if name != AMBIGUOUS and np.ndim(log.get("score")) == 1 and log["y_true"].std():
                expected = roc_auc_score(log["y_true"], log["score"])
                assert result.roc_auc == pytest.approx(expected), name


@pytest.mark.parametrize(("size", "lean"), [(60, 0), (2000, 0), (2000, -4.5), (2000, 2)])
def test_misread_scores_give_no_score_metric(random, size, lean):
    for name, log in misread_logs(random, size, lean).items():
        if size > 100 or "threshold" not in name:
            result = evaluate(log)
            assert np.isnan([result.roc_auc, result.log_loss, result.ece]).all(), name
            assert "--" in result.notes[0], name
            if name != "labels from 1":
                assert result.accuracy == accuracy_score(log["y_true"], log["y_pred"])


@pytest.mark.parametrize("flagged", [0, 1])
def test_thirty_rows_of_a_rare_class_are_enough(random, flagged):
    proba = np.append(random.uniform(0, 0.08, 29), 0.8 if flagged else 0.3)
    log = {"y_true": np.arange(30) > 27, "y_pred": proba > 0.5}
    for score in (1 - proba, np.maximum(proba, 1 - proba)):
        assert np.isnan(evaluate(log | {"score": score}).roc_auc)
    assert evaluate(log | {"score": proba}).roc_auc == roc_auc_score(log["y_true"], proba)


@pytest.mark.parametrize("order", [[1, 2, 0, 3], [0, 1, 3, 2], [3, 2, 1, 0]])
def test_the_note_gives_the_order_of_the_columns(random, order):
    labels, logits = class_sample(random, 200, 4)
    log = {"y_true": labels, "y_pred": logits.argmax(axis=1), "score": shares(logits)[:, order]}
    withheld = evaluate(log, top_k=2)
    assert np.isnan([withheld.roc_auc, withheld.top_2_accuracy]).all()
    classes = re.search(r"--classes=(\S+)", withheld.notes[0])[1].split(",")
    expected = roc_auc_score(labels, shares(logits), multi_class="ovr")
    assert evaluate(log, classes=classes).roc_auc == pytest.approx(expected)


def test_reading_after_every_row_withholds_too(random):
    truth, proba = sample(random, 200)
    evaluator = Evaluator()
    for label, each in zip(truth.tolist(), np.sort(proba)[::-1].tolist(), strict=True):
        evaluator.update(label, int(each >= 0.5), 1 - each)
        result = evaluator.result()
    assert np.isnan(result.roc_auc)


def test_the_evidence_is_stored_merged_and_taken_back(random):
    log = misread_logs(random, 100, 0)["the other class's"]
    first, rest = ({k: v[rows] for k, v in log.items()} for rows in (slice(40), slice(40, 100)))
    whole, first, rest = (evaluate(each).summary for each in (log, first, rest))
    left = Summary.from_bytes(Summary.merge([whole, first.negated()]).to_bytes()).agreement
    assert left.cells.tolist() == rest.agreement.cells.tolist()
    assert left.counts.tolist() == rest.agreement.counts.tolist()


def test_a_window_too_small_to_tell_follows_the_total(random):
    truth, proba = sample(random, 500)
    with Monitor(window="8rows") as monitor:
        for label, each in zip(truth.tolist(), proba.tolist(), strict=True):
            monitor.update(label, int(each >= 0.5), score=max(each, 1 - each))
        window = monitor.result(window="8rows")
        signals = monitor.snapshot().models["default"].drift.signals
    assert window.outcomes == 8
    assert np.isnan(window.log_loss)
    assert "roc_auc" not in [each.metric for each in signals]


def test_a_window_recovers_once_the_log_is_mended(random):
    truth, proba = sample(random, 3000)
    score = np.where(np.arange(3000) < 2950, 1 - proba, proba)
    with Monitor(window="50rows") as monitor:
        monitor.update_many(truth, proba >= 0.5, score=score)
        assert np.isnan(monitor.result().roc_auc)
        expected = roc_auc_score(truth[-50:], proba[-50:])
        assert monitor.result(window="50rows").roc_auc == pytest.approx(expected)


@pytest.mark.parametrize(
    ("labels", "predictions"),
    [
        ([-1] * 30, [-1] * 29 + [1]),  # a rare class that has not come yet
        ([0, 1] * 15, [1, 0] * 15),
        ([0] * 20 + [1] * 10, [1] * 30),
        ([1, 2] * 15, [0] * 30),  # it always abstains
        ([0, 1, 2] * 10, [-1, 1, 2] * 10),
        ([0, 1] * 15, [-1, 1] * 15),
    ],
)
def test_codes_that_could_be_the_same_are_not_called_different(labels, predictions):
    assert not evaluate({"y_true": labels, "y_pred": predictions}).resolved.class_map.codes_differ


@pytest.mark.parametrize("label", ["dog.", "**dog**", "\uff44\uff4f\uff47"])
def test_a_misspelt_label_gets_a_note(label):
    result = evaluate({"y_true": ["cat", "dog", label], "y_pred": ["cat", "dog", "dog"]})
    assert f"{label!r} is a label but never a prediction" in result.notes[0]


def test_thresholds_by_segment_over_a_half_are_told_from_a_confidence(random):
    for _ in range(10):
        sound = sound_logs(random, 1000, LEANS["common"])[AMBIGUOUS]
        expected = roc_auc_score(sound["y_true"], sound["score"])
        assert evaluate(sound).roc_auc == pytest.approx(expected)
        assert np.isnan(
            evaluate(misread_logs(random, 3000, LEANS["common"])["a confidence"]).roc_auc
        )
