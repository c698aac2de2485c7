import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streameval import Evaluator
from streameval.columns import batch_of, names
from streameval.errors import InputError

LABELS = {"label": names(["cat", "dog"])}


@pytest.mark.parametrize(
    ("argument", "column", "value"),
    [("score", "score", 0.5), ("confidence", "confidence", 0.5), ("timestamp", "time", 1.7e9)],
)
def test_a_masked_value_is_missing(argument, column, value):
    batch = batch_of(LABELS, (), **{argument: np.ma.masked_array([value, value], [False, True])})
    np.testing.assert_array_equal(batch[column], [value, np.nan])


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_names_its_scores(frame):
    batch = batch_of(LABELS, (), frame({"dog": [0.25, 1.0], "cat": [0.75, 0.0]}))
    assert batch.score_classes == ("dog", "cat")
    assert batch.scores.tolist() == [[0.25, 0.75], [1, 0]]


@pytest.mark.parametrize("value", [1.7e9, "2026-01-05", np.datetime64("2026-01-05")])
@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo"])
def test_two_times_in_a_row_are_refused(value, zone):
    with pytest.raises(InputError, match="one value for each row"):
        batch_of(LABELS, (), timestamp=[[value, value], [value, value]], zone=zone)


@pytest.mark.parametrize("container", [iter, lambda rows: pa.table({"column": rows})])
@pytest.mark.parametrize(
    ("options", "labels", "predictions"),
    [
        ({"top_k": 2}, ["a", "b"], [["a", "b"], ["c", "b"]]),
        ({"multilabel": True}, [["a"], ["b"]], [["a"], ["a", "b"]]),
        ({}, [[1, 0, 0], [0, 1, 0]], [0, 2]),
    ],
)
def test_lists_in_a_row_are_read_from_any_container(container, options, labels, predictions):
    evaluator = Evaluator(**options)
    evaluator.update_many(container(labels), container(predictions))
    assert (evaluator.result().outcomes, evaluator.result().metrics["accuracy"]) == (2, 0.5)
