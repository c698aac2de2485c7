import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streameval.columns import batch_of, names
from streameval.errors import InputError

LABELS = {"label": names(["cat", "dog"])}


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
