"""Every metric agrees with scikit-learn, whatever the order, the names or the split into parts."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from streameval import Evaluator
from streameval.metrics import CATALOGUE
from streameval.result import Result
from streameval.summary import Scoring, Summary
from streameval.tasks import task_of
from testkit.tasks import multilabel_reference, tagged
from tests.metrics.reference import count_metrics, evaluate, score_metrics
from tests.support import report


def close(expected, tolerance=1e-9):
    return pytest.approx(expected, abs=tolerance, nan_ok=True)


def picked(figures, keys):
    return {key: np.nan if figures[key] is None else figures[key] for key in keys}


@st.composite
def outcomes(draw):
    """Labels, predictions, scores and weights, with every class occurring as truth."""
    classes = draw(st.integers(2, 6))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    size = draw(st.integers(classes, 300))
    y_true = random.permutation(np.append(range(classes), random.integers(classes, size=size)))
    scores = random.dirichlet(np.ones(classes) * draw(st.sampled_from([0.1, 1])), len(y_true))
    y_pred = np.where(random.random(len(y_true)) < 0.5, y_true, scores.argmax(axis=1))
    weight = random.uniform(0.01, 5, len(y_true)) if draw(st.booleans()) else None
    return y_true, y_pred, scores[:, 1] if classes == 2 else scores, weight


def batch_of(*columns):
    return task_of(Scoring()).batch_of(*columns)


def test_no_metric_is_left_without_a_reference():
    covered = {*count_metrics([0, 1], [0, 1], positive=1), *score_metrics([0, 1], [0.2, 0.7])}
    covered |= multilabel_reference(*tagged(20, 4)[:2]).keys()
    # tests/tasks/test_free_text.py counts the invalid answers.
    assert covered == CATALOGUE.keys() - {"roc_auc_error_bound", "invalid_rate"}


@given(outcomes())
def test_every_metric_equals_scikit_learns(columns):
    y_true, y_pred, score, weight = columns
    expected = count_metrics(y_true, y_pred, weight, positive=1 if score.ndim == 1 else None)
    expected |= score_metrics(y_true, score, weight)
    assert picked(evaluate(*columns).metrics, expected) == close(expected)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), min_size=1, max_size=15))
def test_tiny_samples_with_absent_classes_equal_scikit_learns(rows):
    y_true, y_pred = zip(*rows, strict=True)
    expected = count_metrics(y_true, y_pred)
    assert picked(evaluate(y_true, y_pred).metrics, expected) == close(expected)


@given(outcomes())
def test_per_class_figures_and_the_matrix_equal_scikit_learns(columns):
    y_true, y_pred, _, weight = columns
    result = evaluate(*columns)
    matrices = metrics.multilabel_confusion_matrix(y_true, y_pred, sample_weight=weight)
    for figures, ((tn, fp), (fn, tp)) in zip(result.classes.values(), matrices, strict=True):
        expected = {"tp": tp, "fp": fp, "fn": fn, "tn": tn, "fpr": fp / (fp + tn)}
        assert picked(figures, expected) == close(expected)
    matrix = np.zeros((len(matrices),) * 2)
    for cell in result.confusion:
        matrix[int(cell["label"]), int(cell["prediction"])] = cell["count"]
    assert matrix == close(metrics.confusion_matrix(y_true, y_pred, sample_weight=weight))


@given(outcomes(), st.randoms(use_true_random=False), st.sampled_from([32, 8192]))
def test_parts_merged_in_any_order_equal_the_whole(columns, random, bins):
    batch, scoring = batch_of(*columns), Scoring()
    part_of = np.array([random.randrange(5) for _ in range(batch.size)])
    parts = [Summary.of(batch[part_of == part], scoring, bins) for part in range(5)]
    while len(parts) > 1:
        random.shuffle(parts)
        parts[:2] = [Summary.from_bytes(Summary.merge(parts[:2]).to_bytes())]
    merged, whole = Result(parts[0], scoring), Result(Summary.of(batch, scoring, bins), scoring)
    assert merged.metrics == close(whole.metrics, 1e-12)
    if batch.weight is None:
        assert (merged.confusion, merged.roc_auc) == (whole.confusion, close(whole.roc_auc, 1e-15))


@given(outcomes(), outcomes())
def test_taking_outcomes_back_undoes_them(kept, other):
    first, second = (Summary.of(batch_of(*each), Scoring()) for each in (kept, other))
    undone = Summary.merge([Summary.merge([first, second]), second.negated()])
    assert Result(undone, Scoring()).metrics == close(Result(first, Scoring()).metrics, 1e-7)


@given(outcomes())
def test_rows_one_at_a_time_under_other_names_give_the_same(columns):
    y_true, y_pred, score, weight = columns
    names = ["zebra", "ant", "Émile", "01", "<b>", "250.10"]
    evaluator = Evaluator(positive="ant" if score.ndim == 1 else None)
    for row in reversed(range(len(y_true))):
        scores = score[row] if score.ndim == 1 else dict(zip(names, score[row], strict=False))
        row_weight = None if weight is None else weight[row]
        evaluator.update(names[y_true[row]], names[y_pred[row]], scores, row_weight)
    assert evaluator.result().metrics == close(evaluate(*columns).metrics)


def test_no_outcomes_leave_every_metric_undefined():
    result = Evaluator().result().to_dict()
    assert set(result["metrics"].values()) == {None}
    assert (result["confidence_intervals"], result["roc_curve"]) == ({}, None)


CIFAR_SCORES = [f"p{each}" for each in range(10)]
FOOTBALL = "fivethirtyeight-rare-events/college_football_playoff.csv"


def football(event):
    options = ("--label-field", f"{event}_outcome", "--score-field", event)
    return FOOTBALL, f"{event}_outcome", 0.5, event, 1, options


def asah(marker, cut):
    options = ("--label-field", "outcome", "--score-field", marker, "--positive", "Poor")
    return "proc-asah/aSAH.csv", "outcome", cut, marker, "Poor", (*options, "--threshold", cut)


@pytest.mark.parametrize(
    ("file", "label", "prediction", "score", "positive", "options"),
    [
        ("cifar10/predictions.csv", "label", "pred", CIFAR_SCORES, None, ()),
        ("imagenet-top1/resnet34.csv", "true_label", "pred_label", None, None, ()),
        ("sagemaker/validation_with_predictions.csv", "label", "prediction", "probability", 1, ()),
        (
            *("yardstick/two_class_example.csv", "truth", "predicted", "Class1", "Class1"),
            ("--positive", "Class1"),
        ),
        *map(football, ("natchamp", "madeplayoff", "final_rank1")),
        *(asah("s100b", 0.2), asah("ndka", 11), asah("wfns", 3)),
    ],
)
def test_real_predictions(data, file, label, prediction, score, positive, options):
    frame = pd.read_csv(data / file)
    y_true = frame[label].to_numpy()
    if isinstance(prediction, str):
        y_pred = frame[prediction].to_numpy()
    else:
        (negative,) = set(y_true) - {positive}
        y_pred = np.where(frame[score] >= prediction, positive, negative)
    found = report(data / file, *options)["results"][0]["metrics"]
    expected = count_metrics(y_true, y_pred, positive=positive)
    assert picked(found, expected) == close(expected)
    if score is not None:
        truth = np.eye(10)[y_true] if positive is None else y_true == positive
        error = abs(found["roc_auc"] - metrics.roc_auc_score(truth, frame[score]))
        assert error <= min(1e-4, found["roc_auc_error_bound"] + 1e-12)
        exact = metrics.average_precision_score(truth, frame[score])
        assert found["average_precision"] == close(exact, 1e-3)
