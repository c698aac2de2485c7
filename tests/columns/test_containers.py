from itertools import count

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streameval import Evaluator, Monitor
from streameval.columns import unwrapped
from streameval.errors import InputError
from streameval.summary import Scoring
from streameval.tasks import task_of

CLASSES = [0, 1, 1, 0]


def gap(values, row=1):
    masked = np.ma.array(values)
    masked[row] = np.ma.masked
    return masked


def result(*columns, **options):
    evaluator = Evaluator(**options)
    evaluator.update_many(*columns)
    return evaluator.result()


@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        (np.array(["2024-01-05T12:00"] * 2, "M8[ns]"), 1704423600),
        (np.array(["2024-01-05T12:00"] * 2), 1704423600),
        (np.array([1704423600 * 10**9] * 2), 1704423600),
        (np.array([1.7e9] * 2), 1.7e9),
    ],
)
def test_a_masked_value_is_missing(times, seconds):
    halves = gap([0.5, 0.5])
    others = None, gap(times), halves, "Asia/Tokyo"
    batch = task_of(Scoring()).batch_of([0, 1], [0, 1], halves, *others)
    np.testing.assert_array_equal(batch.time, [seconds, np.nan])
    np.testing.assert_array_equal([batch.score, batch.confidence], [[0.5, np.nan]] * 2)


def test_masked_integers_keep_their_digits():
    assert unwrapped(gap([2**53 + 1, 0])).tolist() == [2**53 + 1, None]


@pytest.mark.parametrize("multilabel", [False, True])
def test_a_masked_row_of_flags_has_no_label(multilabel):
    flags = np.eye(3, dtype=int)
    found = result(gap(flags), flags, multilabel=multilabel)
    assert (found.outcomes, found.accuracy) == (2, 1)


def test_scores_by_class_may_be_masked():
    scores = gap([0.1, 0.8, 0.01, 0.4], row=2)
    assert result(CLASSES, CLASSES, {1: scores, 0: 1 - scores}).roc_auc == 1


@pytest.mark.parametrize("container", [pl.Series, pa.array, pd.Series])
@pytest.mark.parametrize("row", [list, lambda pair: dict(zip("01", pair, strict=True))])
def test_a_column_may_hold_a_score_for_each_class(container, row):
    scores = container([row([1 - each, each]) for each in (0.1, 0.8, 0.3, 0.4)])
    assert result(CLASSES, CLASSES, scores).roc_auc == 0.75


def test_a_series_is_no_frame_whatever_its_index():
    series = pd.Series(CLASSES, index=["rows", "columns", "column_names", "z"])
    assert result(series, CLASSES, series).roc_auc == 1


@pytest.mark.parametrize("argument", ["weight", "timestamp", "model", "region", "amount"])
def test_an_endless_iterator_is_refused(argument):
    with pytest.raises(InputError, match="4 rows, but an iterator has more"):
        Monitor(by="region").update_many(CLASSES, CLASSES, **{argument: count()})


@pytest.mark.parametrize(
    "arguments",
    [
        lambda endless: {"y_true": endless, "y_pred": CLASSES},
        lambda endless: {"y_true": endless, "score": {0: CLASSES, 1: CLASSES}},
        lambda endless: {"y_true": endless, "y_pred": iter(CLASSES), "weight": np.ones(4)},
        lambda endless: {"y_true": iter(CLASSES), "y_pred": endless},
        lambda endless: {"y_true": CLASSES, "score": endless},
        lambda endless: {"y_true": CLASSES, "score": {0: CLASSES, 1: endless}},
    ],
)
def test_endless_classes_or_scores_are_refused(arguments):
    def endless():
        yield from [1] * 100
        pytest.fail("it was read on and on")

    with pytest.raises(InputError, match="4 rows, but an iterator has more"):
        Evaluator().update_many(**arguments(endless()))


@pytest.mark.parametrize("container", [iter, list, tuple])
def test_arrow_scalars_mean_what_their_array_does(container):
    arrays = {
        "y_true": pa.array(["yes", None, "no", "yes", "no"]),
        "y_pred": pa.array(["yes", "no", None, "no", "no"]).dictionary_encode(),
        "score": pa.array([0.9, 0.1, 0.3, None, 0.2]),
        "timestamp": pa.array([1_699_999_999] * 4 + [None], pa.timestamp("s", "Asia/Tokyo")),
        "model": pa.array(["a"] * 4 + [None]),
        "region": pa.array([None, "x", "y", "y", "x"]),
    }
    whole, scalars = (Monitor(by="region", clock=lambda: 1.7e9) for _ in range(2))
    whole.update_many(**arrays)
    scalars.update_many(**{name: container(array) for name, array in arrays.items()})
    assert scalars.result("a").outcomes == 3
    assert scalars.snapshot().to_dict()["results"] == whole.snapshot().to_dict()["results"]


def test_a_null_arrow_scalar_is_no_label_in_a_single_row():
    found = Evaluator()
    for label in pa.array(["cat", None, "dog"]):
        found.update(label, "cat")
    assert list(found.result().classes) == ["cat", "dog"]


def test_a_lazy_frame_is_refused():
    with pytest.raises(InputError, match="not a LazyFrame"):
        result(pl.LazyFrame({"label": CLASSES}), CLASSES)


@pytest.mark.parametrize("container", [iter, lambda rows: dict(enumerate(rows)).values()])
def test_every_argument_may_be_an_iterator(container):
    arguments = {
        "y_true": CLASSES,
        "y_pred": [0, 1, 0, 0],
        "score": [0.1, 0.9, 0.4, 0.2],
        "weight": [1, 2, 3, 4],
        "timestamp": [1.7e9 - 4, 1.7e9 - 3, 1.7e9 - 2, 1.7e9 - 1],
        "model": list("abab"),
        "version": list("1122"),
        "region": list("xxyy"),
    }
    listed, other = (Monitor(by="region", clock=lambda: 1.7e9) for _ in range(2))
    listed.update_many(**arguments)
    other.update_many(**{name: container(rows) for name, rows in arguments.items()})
    expected = listed.snapshot().to_dict()["results"]
    assert {each["model"] for each in expected} == {"a", "b"}
    assert other.snapshot().to_dict()["results"] == expected


@pytest.mark.parametrize(
    "container", [iter, lambda rows: pa.table({"column": rows}), lambda rows: iter(pa.array(rows))]
)
@pytest.mark.parametrize(
    ("options", "labels", "predictions"),
    [
        ({"top_k": 2}, ["a", "b"], [["a", "b"], ["c", "b"]]),
        ({"multilabel": True}, [["a"], ["b"]], [["a"], ["a", "b"]]),
        ({}, [[1, 0, 0], [0, 1, 0]], [0, 2]),
    ],
)
def test_lists_in_a_row_are_read_from_any_container(container, options, labels, predictions):
    found = result(container(labels), container(predictions), **options)
    assert (found.outcomes, found.accuracy) == (2, 0.5)
