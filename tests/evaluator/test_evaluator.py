import pickle
import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics

from streameval import Evaluator, InputError, SettingsError
from streameval.metrics import HEADLINE
from tests.metrics.reference import evaluate


def stream(rows, seed=0, classes=2):
    random = np.random.default_rng(seed)
    y_true = random.integers(classes, size=rows)
    y_pred = np.where(random.random(rows) < 0.7, y_true, random.integers(classes, size=rows))
    return y_true, y_pred, (random.random(rows) + 0.5 * (y_true == 1)) / 1.5


@pytest.mark.parametrize(
    "convert",
    [
        list,
        iter,
        np.array,
        pd.Series,
        pl.Series,
        pa.array,
        lambda values: pd.Series(values).convert_dtypes(),
        lambda values: pd.Series(values, index=range(len(values), 0, -1), dtype="category"),
    ],
)
@pytest.mark.parametrize("names", [(0, 1), ("no", "yes"), (False, True), (0.0, 1.0)])
def test_any_kind_of_column_gives_the_same(convert, names):
    y_true, y_pred, score = stream(3000)
    labels = [names[each] for each in y_true[:-1]] + [None]
    scores = [None, *score[1:].tolist()]
    found = evaluate(convert(labels), convert([names[each] for each in y_pred]), convert(scores))
    assert found.accuracy == metrics.accuracy_score(y_true[:-1], y_pred[:-1])
    assert found.roc_auc == pytest.approx(metrics.roc_auc_score(y_true[1:-1], score[1:-1]))


def test_long_integer_classes_survive_a_nullable_column():
    first, second = 2**60, 2**60 + 1
    for column in (
        pl.Series([first, second, None]),
        pd.Series([first, second, None], dtype="Int64"),
    ):
        assert evaluate(column, [first, first, first]).accuracy == 0.5


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_a_frame_of_scores_names_its_classes(frame):
    result = evaluate(
        ["b", "a", "c"], score=frame({"c": [0, 0, 9], "a": [0, 9, 1], "b": [9, 1, 0]})
    )
    assert (result.accuracy, result.roc_auc) == (1, 1)


def test_arrays_may_be_reused_after_the_call():
    evaluator, y_true, score = Evaluator(window=10), np.array([0, 1]), np.array([0.1, 0.9])
    evaluator.update_many(y_true, y_true, score)
    y_true[:], score[:] = 0, 0
    assert evaluator.result().roc_auc == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: e.update(1, 1, score="high"), "score must be a number"),
        (lambda e: e.update(1, 1, weight=-1), "not negative"),
        (lambda e: e.update(1), "give a prediction"),
        (lambda e: e.update_many([1, 0], [1]), "2 rows, but the prediction column has 1"),
        (lambda e: e.update_many([1, 0], [1, 0], weight=[1, np.nan]), "finite"),
        (lambda e: e.update_many("ab", "ab"), "expected a column"),
        (lambda e: e.update_many(np.arange(30_000), np.zeros(30_000)), "over 25,000 classes"),
    ],
)
def test_a_bad_call_raises_and_changes_nothing(call, message):
    evaluator = Evaluator()
    evaluator.update(0, 0, 0.1)
    with pytest.raises(InputError, match=message):
        call(evaluator)
    evaluator.update(1, 1, 0.9)
    assert (evaluator.result().outcomes, evaluator.result().roc_auc) == (2, 1)


def test_a_row_with_no_prediction_is_counted_and_costs_no_other():
    evaluator = Evaluator()
    evaluator.update_many([1, 1, 0], [1, None, 0])
    assert (evaluator.result().accuracy, evaluator.rejected) == (1, {"missing_prediction": 1})


def test_a_count_window_is_exact_through_any_mix_of_calls():
    columns, random = stream(60_000, classes=3), np.random.default_rng(1)
    evaluator, at = Evaluator(window=5000, positive=1), 0
    while at < 60_000:
        end = min(at + int(random.choice([1, 40, 3000, 20_000])), 60_000)
        if random.random() < 0.5:
            evaluator.update_many(*(column[at:end] for column in columns))
        else:
            for row in zip(*(column[at:end].tolist() for column in columns), strict=True):
                evaluator.update(*row)
        at = end
        expected = evaluate(*(column[:end][-5000:] for column in columns), positive=1)
        assert evaluator.result().metrics == pytest.approx(expected.metrics, nan_ok=True)


@pytest.mark.parametrize("window", [None, 50, "100s"])
@pytest.mark.parametrize("kind", ["plain", "tied", "weights", "many classes", "words", "gaps"])
def test_reading_after_every_update_gives_the_same_as_reading_once(window, kind):
    y_true, y_pred, score = (
        c.tolist() for c in stream(500, classes=9 if kind == "many classes" else 2)
    )
    weight = np.random.default_rng(2).uniform(0.1, 3, 500) if kind == "weights" else None
    if kind == "tied":
        score = [round(each, 1) for each in score]
    if kind == "words":
        y_true = [("no", "YES")[each] for each in y_true]
    if kind == "gaps":
        y_true[100], score[200], score[300] = None, float("nan"), None
    now = [0.0]
    evaluator = Evaluator(window, clock=lambda: now[0])
    times, results = 1e9 + np.arange(500) / 4, []
    for row, now[0] in enumerate(times.tolist()):
        evaluator.update(
            y_true[row], y_pred[row], score[row], None if weight is None else weight[row]
        )
        results.append(evaluator.result())
    for end in range(20, 500, 13):
        once = Evaluator(window, clock=lambda end=end: times[end - 1])
        weights = None if weight is None else weight[:end]
        once.update_many(y_true[:end], y_pred[:end], score[:end], weights, times[:end])
        for key in (*HEADLINE, "mcc", "outcomes"):
            expected = pytest.approx(getattr(once.result(), key), nan_ok=True)
            assert getattr(results[end - 1], key) == expected, (key, end)


def test_a_time_windows_old_edge_is_exact_to_a_sixtieth():
    now = [1e9]
    evaluator = Evaluator(timedelta(minutes=10), clock=lambda: now[0])
    for step in range(2000):
        now[0] += 1
        evaluator.update(1, 1)
        if step > 600 and step % 7 == 0:
            assert 600 <= evaluator.result().outcomes <= 610


def test_timestamps_in_any_usual_form():
    moment = datetime(2026, 3, 4, 10, 15, tzinfo=UTC)
    epoch = moment.timestamp()
    forms = [moment, "2026-03-04T11:15+01:00", np.datetime64("2026-03-04T10:15"), epoch * 1e9]
    evaluator = Evaluator("1m", clock=lambda: epoch + 30)
    for form in forms:
        evaluator.update(1, 1, timestamp=form)
    for column in (
        forms,
        pd.Series([moment] * 2),
        pl.Series([moment] * 2),
        np.array([epoch * 1e3]),
    ):
        evaluator.update_many([1] * len(column), [1] * len(column), timestamp=column)
    evaluator.update(1, 1, timestamp=moment - timedelta(minutes=1))
    assert evaluator.result().outcomes == 13


@pytest.mark.parametrize("window", [None, 700, "1h"])
def test_merged_and_pickled_evaluators_equal_one_that_saw_everything(window):
    columns = stream(1000)
    first, second = Evaluator(window), Evaluator(window)
    first.update_many(*(column[:400] for column in columns))
    for row in zip(*(column[400:999] for column in columns), strict=True):
        second.update(*row)
        second.result()
    merged = pickle.loads(pickle.dumps(first)).merge(pickle.loads(pickle.dumps(second)))
    merged.update(*(column[999] for column in columns))
    assert merged.result().metrics == pytest.approx(evaluate(*columns, window=window).metrics)
    assert pickle.loads(pickle.dumps(second.result())).outcomes == 599


def test_evaluators_that_differ_refuse_to_merge():
    with pytest.raises(SettingsError, match="cannot merge"):
        Evaluator(positive="a").merge(Evaluator(positive="b"))


def test_memory_does_not_grow_with_the_stream():
    evaluator, sizes = Evaluator(), []
    tracemalloc.start()
    for seed in range(64):
        evaluator.update_many(*stream(50_000, seed))
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[32:]) < 1.1 * max(sizes[:32])


def test_it_prints_well_and_names_stay_text():
    evaluator = Evaluator(window=10)
    evaluator.update_many(["<i>", "b"], ["<i>", "b"], [0.1, 0.2])
    assert repr(evaluator).startswith("Evaluator(window='10rows', Result(outcomes=2, accuracy=1.0")
    assert "&lt;i&gt;" in evaluator._repr_html_()
    assert "<i>" not in evaluator._repr_html_()
    assert "f1_macro" in dir(evaluator.result())


def test_scores_are_read_by_their_names_whatever_the_declared_order():
    frame = pd.DataFrame({"dog": [0.1, 0.8], "cat": [0.9, 0.2]})
    assert evaluate(["cat", "dog"], score=frame, classes=["cat", "dog"]).accuracy == 1
    assert evaluate([0, 1], [0, 1], score={0: [0.9, 0.1]}).roc_auc == 1
    evaluator = Evaluator()
    evaluator.update(1, score=pd.Series({1: 0.9, 0: 0.1}))
    assert evaluator.result().accuracy == 1


def test_single_column_matrices_are_columns_and_wider_ones_are_refused():
    tall = np.ones((2, 1))
    result = evaluate([0, 1], [0, 1], weight=tall, confidence=tall, timestamp=tall)
    assert result.accuracy == 1
    with pytest.raises(InputError, match="one value for each row"):
        evaluate([0, 1], [0, 1], weight=np.ones((2, 2)))


def test_pandas_and_numpy_missing_values_are_missing():
    evaluator = Evaluator("1h")
    evaluator.update(1, 1, score=pd.NA, timestamp=pd.NA)
    evaluator.update(pd.NaT, 1)
    evaluator.update_many(np.ma.array([0, 7], mask=[0, 1]), [0, 0], score=[pd.NA, 0.5])
    frame = pd.DataFrame({0: [0.9, None], 1: [0.1, 0.5]}, dtype="Float64")
    evaluator.update_many([0, 1], [0, 1], score=frame)
    assert (evaluator.result().outcomes, evaluator.result().accuracy) == (4, 1)


def test_a_stray_label_stops_mattering_once_it_leaves_the_window():
    evaluator = Evaluator(20)
    for label in (0, 2, *[0, 1] * 50):
        evaluator.update(label, min(label, 1), label / 2)
        result = evaluator.result()
    assert (result.roc_auc, result.f1_binary) == (1, 1)


def test_a_huge_weight_leaves_no_rounding_behind_when_read_after_every_update():
    evaluator = Evaluator(window=20)
    for row in range(100):
        evaluator.update(row % 2, row % 4 > 0, weight=1e17 if row == 51 else 3.0)
        result = evaluator.result()
        if row >= 71:
            assert (result.accuracy, result.f1_macro) == pytest.approx((0.75, 11 / 15))


def test_a_result_read_row_by_row_pickles_with_all_its_figures():
    evaluator = Evaluator(window=20)
    for row in range(50):
        evaluator.update(row % 2, row % 4 > 0, score=row % 7 / 7)
        result = evaluator.result()
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
