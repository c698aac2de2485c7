"""A column gives the classes that its values give one by one, whatever holds it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streameval.columns import names, unwrapped
from streameval.errors import InputError
from streameval.values.classes import class_name

CONTAINERS = {
    "list": list,
    "iterator": iter,
    "objects": lambda values: np.array(values, object),
    "pandas": pd.array,
    "categorical": lambda values: pd.Series(pd.array(values), dtype="category"),
    "pandas frame": lambda values: pd.DataFrame({"label": pd.array(values)}),
    "polars": pl.Series,
    "polars frame": lambda values: pl.DataFrame({"label": values}),
    "arrow table": lambda values: pa.table({"label": values}),
    "dictionary": lambda values: pa.array(values).dictionary_encode(),
    "arrow": pa.array,
    "chunks": lambda values: pa.chunked_array([values, values[:0]]),
}
VALUES = [
    ["cat", " dog ", None, "1.0", "1", "true"],
    [3, -2, 0, None],
    [2**53 + 1, 2**53, None],
    [True, False, None],
    [1.0, 0.0, None],
]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("values", VALUES, ids=str)
@pytest.mark.parametrize("copies", [1, 1_000])
def test_every_container_gives_the_same_classes(container, values, copies):
    found = names(unwrapped(CONTAINERS[container](values * copies))).to_list()
    assert found == [class_name(value) for value in values] * copies


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([-128, 127], "int8"),
        ([255, 0], "uint8"),
        ([2**64 - 1, 1], "uint64"),
        ([4_095, 4_096], "int64"),
        ([1, np.nan], "float32"),
    ],
)
def test_numbers_at_the_edge_of_their_type_keep_their_names(values, dtype):
    found = names(np.array(values * 200, dtype)).to_list()
    assert found == [class_name(value) for value in values] * 200


@pytest.mark.parametrize("value", ["cat", b"cat", {"cat": 1}, 7])
def test_one_value_is_no_column(value):
    with pytest.raises(InputError, match="expected a column of classes"):
        names(value)
