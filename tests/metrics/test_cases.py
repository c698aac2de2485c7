"""Small inputs with known answers, most of them faults reported against other libraries."""

from math import isnan, nan

import numpy as np
import pytest

from streameval import Evaluator, InputError
from tests.metrics.reference import evaluate

approx = pytest.approx


def test_three_classes():
    result = evaluate([0, 1, 2, 0, 1, 2], [0, 2, 1, 0, 0, 1])
    counts = [(each["tp"], each["fp"], each["fn"]) for each in result.classes.values()]
    assert counts == [(2, 1, 0), (0, 2, 2), (0, 1, 2)]
    micro = (result.accuracy, result.precision_micro, result.recall_micro, result.f1_micro)
    assert micro == approx([1 / 3] * 4)
    macro = (result.precision_macro, result.recall_macro, result.f1_macro)
    assert macro == approx((2 / 9, 1 / 3, 4 / 15))
    assert result.confidence_intervals["accuracy"] == approx((0.097, 0.700), abs=5e-4)


@pytest.mark.parametrize(
    ("y_true", "y_pred", "expected"),
    [
        ([0, 0, 1, 1], [0, 0, 0, 1], {"f1_macro": 11 / 15, "f1_macro_harmonic": 15 / 19}),
        (
            [1] * 90 + [0] * 10,
            [1] * 100,
            {"accuracy": 0.9, "balanced_accuracy": 0.5, "majority_accuracy": 0.9, "mcc": 0},
        ),
        ([2, 1, 0, 4], [2, 1, 0, 1], {"f1_macro": 2 / 3}),
        (["a", "b"], ["a", "a"], {"f1_macro": 1 / 3}),
        (["foo", "101"], ["foo", "101"], {"accuracy": 1}),
        ([0, 0, 1, 1, nan], [0, 1, 1, 0, nan], {"outcomes": 4, "accuracy": 0.5}),
        (["01", "250.10", str(10**30)], [1, 250.1, 10**30], {"accuracy": 1 / 3}),
        ([" CAT", "dog ", "Dog"], ["Cat", "dog", "Cat"], {"accuracy": 2 / 3, "f1_macro": 2 / 3}),
        (["a", "A", "a"], ["a", "A", "A"], {"accuracy": 2 / 3}),
        (["yes", "No", "no"], [1, 0, 1], {"accuracy": 2 / 3, "recall_binary": 1}),
        ([-1, 1, 1], [0, 1, 0], {"accuracy": 2 / 3, "precision_binary": 1}),
        ([-1, 0, 1], [0, 0, 1], {"accuracy": 2 / 3}),
        ([0, 1] * 50, [1, 0] * 50, {"accuracy": 0}),
        ([0] * 50, [1] * 50, {"accuracy": 0}),
    ],
)
def test_counts(y_true, y_pred, expected):
    one_by_one = Evaluator()
    for label, prediction in zip(y_true, y_pred, strict=True):
        one_by_one.update(label, prediction)
    for result in (evaluate(y_true, y_pred), one_by_one.result()):
        assert {key: getattr(result, key) for key in expected} == approx(expected)


@pytest.mark.parametrize(
    ("y_true", "score", "key", "expected"),
    [
        ([0, 1], [98, 99], "roc_auc", 1),
        ([0, 1], [0.001, 0.002], "roc_auc", 1),
        ([0, 1], [0, 1e-10], "roc_auc", 1),
        ([1, 0, 1], [1.2, 0.97, 1.7], "roc_auc", 1),
        ([0, 1, 1], [0.5, 0.9, 0.5], "roc_auc", 0.75),
        ([1, 0], [0.5, 0.5], "average_precision", 0.5),
        ([0, 1], [0.5, 0.5], "average_precision", 0.5),
    ],
)
def test_scores(y_true, score, key, expected):
    one_by_one = Evaluator()
    for label, value in zip(y_true, score, strict=True):
        one_by_one.update(label, score=value)
        one_by_one.result()
    assert getattr(one_by_one.result(), key) == expected
    assert getattr(evaluate(y_true, score=score), key) == expected


def test_auc_of_one_class_is_undefined_and_accuracy_is_still_given():
    result = evaluate([1, 1], score=[0.2, 0.9])
    assert isnan(result.roc_auc)
    assert result.accuracy == 0.5


def test_declared_classes_that_do_not_occur_stay_out_of_macro_averages():
    assert evaluate([2, 1, 0, 0], [2, 1, 0, 1], classes=range(5)).f1_macro == approx(7 / 9)


def test_one_class_however_it_is_spelt():
    result = evaluate([1, 0, True, np.float32(1), "True"], ["1", "0.0", "1", b"1", 1.0])
    assert (result.accuracy, list(result.classes)) == (1, ["0", "1"])


@pytest.mark.parametrize("y_pred", [[0, 1, 0, 1], ["LABEL_0", "LABEL_1"] * 2])
def test_names_that_plainly_differ_are_not_published_as_accuracy_0(y_pred):
    result = evaluate(["cat", "dog"] * 2, y_pred)
    assert isnan(result.accuracy)
    assert "share no class" in result.notes[0]


def test_scores_given_as_predictions_are_not_published_as_accuracy_0():
    result = evaluate([0, 1, 0, 1], [0.2, 0.9, 1e-9, 1.0])
    assert isnan(result.accuracy)
    assert "look like scores" in result.notes[0]


def test_a_stray_label_does_not_stop_a_model_from_being_binary():
    result = evaluate([0, 1] * 100 + ["unknown"], [0, 1] * 100 + [0], [0.1, 0.9] * 100 + [0.1])
    assert (result.roc_auc, result.recall_binary) == (1, 1)
    assert isnan(evaluate([0, 1, 2], [0, 1, 1]).f1_binary)


def test_several_labels_in_a_row_are_refused_by_name():
    with pytest.raises(InputError, match="multi-label"):
        Evaluator().update(["a", "b"], "a")
    with pytest.raises(InputError, match="multi-label"):
        Evaluator().update_many(np.tri(3), [0, 1, 2])


def test_a_window_leaves_no_phantom_class():
    evaluator = Evaluator(window=2)
    for row in (("a", "b", None, 0.1), ("a", "b", None, 0.2), ("c", "c"), ("c", "c")):
        evaluator.update(*row)
        evaluator.result()
    assert (evaluator.result().f1_macro, list(evaluator.result().classes)) == (1, ["c"])


def test_a_time_window_takes_no_old_or_future_row_and_keeps_rolling():
    now = [1.7e9]
    evaluator = Evaluator(window="60s", clock=lambda: now[0])
    evaluator.update(1, 1)
    evaluator.update(1, 0, timestamp=now[0] - 1000)
    evaluator.update(1, 0, timestamp=now[0] + 365 * 86_400)
    assert (evaluator.result().accuracy, evaluator.rejected) == (1, {"future_time": 1})
    now[0] += 62
    assert isnan(evaluator.result().accuracy)


@pytest.mark.parametrize(
    ("truths", "classes", "stray"),
    [
        (("no", "yes"), (0, 1), "error"),
        (("no", "yes"), (0, 1), -1),
        ((0, 1), (0, 1), "error"),
        (("no", "yes"), ("No", "Yes"), "Maybe"),
    ],
)
def test_one_stray_prediction_is_one_mistake(truths, classes, stray):
    result = evaluate([*truths * 100, truths[1]], [*classes * 100, stray], [0.1, 0.9] * 100 + [0.8])
    assert (result.accuracy, result.roc_auc, result.precision_binary) == (200 / 201, 1, 1)


def test_a_rare_class_that_is_also_the_truth_is_no_stray():
    result = evaluate([0, 1] * 200 + [2], [0, 1] * 200 + [2], [0.1, 0.9] * 200 + [0.5])
    assert isnan(result.f1_binary)


def test_words_among_0_and_1_do_not_hide_the_positive_class():
    result = evaluate([0, 1, "unknown"], score=[0.1, 0.9, 0.2])
    assert (result.roc_auc, result.accuracy) == (1, approx(2 / 3))


@pytest.mark.parametrize(
    ("columns", "options", "remedy"),
    [
        (([1] * 995 + [2] * 5, None, [0.1] * 995 + [0.9] * 5), {}, "--positive"),
        ((["ham", "spam"], None, [0.1, 0.9]), {"positive": "spma"}, "not among the labels"),
        (([1, 2, 3], None, np.eye(3)), {}, "--classes"),
    ],
)
def test_scores_whose_class_is_in_doubt_give_no_figure(columns, options, remedy):
    result = evaluate(*columns, **options)
    assert np.isnan([result.accuracy, result.roc_auc]).all()
    assert remedy in result.notes[0]


def test_tied_scores_do_not_depend_on_the_order_of_their_classes():
    for scores in ({"a": 0.5, "b": 0.5}, {"b": 0.5, "a": 0.5}):
        assert evaluate(["a"], score=[scores]).accuracy == 1


@pytest.mark.parametrize("weights", [(1e17, 1), (1e100, 1e100), (1e-170, 1e-170), (0, 0)])
def test_extreme_weights_break_nothing(weights):
    figures = evaluate([0, 1], [0, 1], [0.2, 0.7], weights).to_dict()
    assert figures["metrics"]["accuracy"] == (1 if any(weights) else None)
