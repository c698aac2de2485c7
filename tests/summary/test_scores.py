"""AUC needs no setting, whatever shape the scores have."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from streameval import Evaluator, InputError
from streameval.summary.score_keys import key_scores, lowest_scores, score_keys
from tests.metrics.reference import evaluate


def sigmoid(logits):
    return np.exp(-np.logaddexp(0, -logits))


# The share of positives, and the score made from a logit that is 2 higher for them.
SHAPES = {
    "ordinary": (0.5, sigmoid),
    "rare event": (0.002, lambda z: sigmoid(1.5 * z - 9)),
    "very rare scores": (0.002, lambda z: sigmoid(z - 25)),
    "overconfident": (0.3, lambda z: sigmoid(25 * (z - 1))),
    "far tails": (0.5, lambda z: sigmoid(np.where(z < 0, 200 * z, z - 1))),
    "narrow": (0.5, lambda z: 0.5 + z * 1e-7),
    "narrow, off centre": (0.1, lambda z: 0.3 + z * 1e-10),
    "tied": (0.2, lambda z: sigmoid(z).round(1)),
    "half zeros": (0.05, lambda z: sigmoid(z) * (z > 0)),
    "logits": (0.3, lambda z: 4 * z - 3),
    "credit scores": (0.1, lambda z: 650 + 40 * z),
    "huge": (0.5, lambda z: np.exp(30 * z)),
    "float32": (0.5, lambda z: sigmoid(8 * z).astype(np.float32)),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_auc_is_within_1e_4_and_its_bound_and_average_precision_within_1e_3(shape):
    share, to_score = SHAPES[shape]
    random = np.random.default_rng(7)
    y_true = random.random(300_000) < share
    score = to_score(random.normal(2.0 * y_true))
    evaluator = Evaluator()
    for part in np.array_split(np.argsort(score) if shape == "logits" else np.arange(300_000), 7):
        evaluator.update_many(y_true[part], score=score[part])
    result = evaluator.result()
    error = abs(result.roc_auc - metrics.roc_auc_score(y_true, score))
    assert error <= min(1e-4, result.roc_auc_error_bound + 1e-12)
    exact = metrics.average_precision_score(y_true, score)
    assert result.average_precision == pytest.approx(exact, abs=1e-3)
    assert len(result.summary.to_bytes()) < 200_000


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2))
def test_keys_keep_the_order_of_any_finite_scores(scores):
    assert (np.diff(score_keys(np.sort(scores))) >= 0).all()


@given(st.lists(st.floats(-1e300, 1e300), min_size=1), st.integers(0, 50))
def test_the_lowest_score_of_a_bin_is_exact(scores, shift):
    keys = score_keys(np.array(scores)) >> shift << shift
    lowest = lowest_scores(keys)
    assert (score_keys(lowest) >= keys).all()
    assert (score_keys(np.nextafter(lowest, -np.inf)) < keys).all()


@given(st.lists(st.floats(0, 1), min_size=1))
def test_probabilities_have_the_keys_that_they_have_among_other_scores(scores):
    assert score_keys(np.array(scores)).tolist() == score_keys(np.array([7, *scores]))[1:].tolist()


def test_keys_lead_back_to_their_scores():
    scores = np.array([-1e9, -1, -1e-20, 0, 1e-200, 0.25, 0.5, 0.7, 1, 1.5, 98])
    assert key_scores(score_keys(scores)) == pytest.approx(scores, rel=1e-11, abs=0)


def test_the_roc_curve_passes_through_scikit_learns_points():
    y_true, score = [0, 0, 1, 1, 0, 1], [0.1, 0.4, 0.35, 0.8, 0.4, 0.4]
    fpr, tpr, thresholds = metrics.roc_curve(y_true, score, drop_intermediate=False)
    curve = evaluate(y_true, score=score).roc_curve
    assert (curve["fpr"], curve["tpr"]) == (pytest.approx(fpr), pytest.approx(tpr))
    assert curve["thresholds"][1:] == pytest.approx(thresholds[1:])


def test_a_long_curve_is_thinned_and_keeps_its_area():
    random = np.random.default_rng(0)
    y_true = random.integers(3, size=20_000)
    scores = random.normal(size=(20_000, 3)) + 2 * np.eye(3)[y_true]
    for result in (evaluate(y_true, score=scores), evaluate(y_true == 1, score=scores[:, 1])):
        curve = result.roc_curve
        assert len(curve["fpr"]) <= 200
        assert np.trapezoid(curve["tpr"], curve["fpr"]) == pytest.approx(result.roc_auc, abs=1e-3)


def test_a_bad_score_does_not_remove_a_row_from_accuracy():
    result = evaluate([0, 1, 1, 0], [0, 1, 0, 0], score=[0.1, 0.9, np.nan, np.inf])
    assert (result.outcomes, result.accuracy, result.roc_auc) == (4, 0.75, 1)


def test_auc_waits_for_the_positive_class():
    columns = (["cat", "dog"], ["cat", "dog"], [0.2, 0.9])
    assert np.isnan(evaluate(*columns).roc_auc)
    assert "--positive" in evaluate(*columns).notes[0]
    assert evaluate(*columns, positive="DOG").roc_auc == 1


def test_one_misspelt_prediction_does_not_cost_the_auc():
    result = evaluate(
        ["ok", "fraud", "fraud"], ["ok", "fraud", "FRAUD"], [0.1, 0.9, 0.8], positive="fraud"
    )
    assert (result.roc_auc, result.notes) == (1, [])


def test_a_threshold_never_guesses_the_positive_class():
    result = evaluate([1, 2, 2], score=[0.9, 0.1, 0.2])
    assert np.isnan(result.accuracy)
    assert "--positive" in result.notes[0]
    assert evaluate([1, 2, 2], score=[0.9, 0.1, 0.2], positive=1).classes.keys() == {"1", "2"}


def test_a_threshold_among_many_classes_is_one_against_the_rest():
    result = evaluate(list("abc"), score=[0.9, 0.1, 0.2], positive="a")
    assert (result.accuracy, list(result.classes)) == (1, ["a", "not a"])


def test_scores_outside_0_to_1_give_auc_and_the_rest_waits_for_a_threshold():
    result = evaluate([0, 1, 1], score=[-2.0, 0.2, 3.0])
    assert result.roc_auc == 1
    assert np.isnan([result.accuracy, result.log_loss]).all()
    assert "--threshold" in result.notes[0]
    assert evaluate([0, 1, 1], score=[-2.0, 0.2, 3.0], threshold=0).accuracy == 1


def test_a_confidence_belongs_to_the_predicted_class():
    names = ["NEGATIVE", "POSITIVE", "POSITIVE"]
    result = evaluate([0, 1, 0], names, confidence=[0.98, 0.9, 0.6])
    assert result.roc_auc == 1
    assert result.brier == pytest.approx(metrics.brier_score_loss([0, 1, 0], [0.02, 0.9, 0.6]))


def test_confidence_among_many_classes_gives_calibration_but_no_auc():
    result = evaluate([0, 1, 2, 2], [0, 1, 2, 0], confidence=[0.95] * 4)
    assert result.ece == pytest.approx(0.2)
    assert np.isnan([result.roc_auc, result.log_loss]).all()


def test_a_class_that_a_row_leaves_out_ranks_lowest():
    top_two = [
        {"a": 0.7, "b": 0.2},
        {"b": 0.5, "c": 0.4},
        {"a": 0.5, "b": 0.4},
        {"c": 0.6, "a": 0.3},
    ]
    full = [[row.get(name, 0) for name in "abc"] for row in top_two]
    exact = metrics.roc_auc_score(np.eye(3)[[0, 1, 2, 2]], full)
    assert evaluate(list("abcc"), score=top_two).roc_auc == pytest.approx(exact)


def test_scores_for_unnamed_classes_are_not_scored_as_wrong():
    result = evaluate(list("abc"), list("abc"), score=np.eye(3))
    assert np.isnan([result.roc_auc, result.log_loss]).all()
    assert "--classes" in result.notes[0]
    assert evaluate(list("abc"), score=np.eye(3), classes=list("abc")).roc_auc == 1


def test_a_score_array_must_fit_the_classes():
    with pytest.raises(InputError, match="2 scores in a row, but 3 classes"):
        Evaluator(classes=list("abc")).update("a", score=[0.5, 0.5])
