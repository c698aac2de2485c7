import numpy as np
import pyarrow as pa
import pytest

from streameval.batch.lists import NameLists
from streameval.batch.names import Names
from streameval.batch.table import Matrix, Sparse, Table


def rows_of(table):
    """Each row as plain values, without those that are missing."""
    scores, sample = table["scores"], table["sample"]
    sampled = dict(zip(sample.rows.tolist(), sample.table["x"].tolist(), strict=True))
    columns = (
        table["code"].tolist(),
        table["slices"]["region"].to_list(),
        table["id"].to_pylist(),
        table["tags"].to_list(),
        [{n: v for n, v in zip(scores.names, row, strict=True) if v >= 0} for row in scores.values],
        [sampled.get(row) for row in range(len(table))],
    )
    return list(zip(*columns, strict=True))


def two_rows(name, number):
    columns = {
        "code": np.array([number, number + 1]),
        "slices": {"region": Names(np.array([0, -1], np.int32), (name,))},
        "id": pa.array([None, name]),
        "tags": NameLists.of_mask(np.array([[False], [True]]), (name,)),
        "scores": Matrix(np.array([[0.25], [0.5]]), (name,)),
        "sample": Sparse(2, np.array([1]), Table(1, {"x": np.array([number])})),
    }
    return Table(2, columns)


@pytest.mark.parametrize(
    "rows", [np.s_[:], np.s_[1:4], np.s_[::-1], np.array([4, 1, 4, 0, 2]), np.arange(5) % 3 == 1]
)
def test_every_kind_of_column_stays_with_its_row(rows):
    table = Table.concat([two_rows("a", 10), Table(1), Table(), two_rows("b", 20)])
    wanted = [
        (10, "a", None, [], {"a": 0.25}, None),
        (11, None, "a", ["a"], {"a": 0.5}, 10),
        (-1, None, None, [], {}, None),
        (20, "b", None, [], {"b": 0.25}, None),
        (21, None, "b", ["b"], {"b": 0.5}, 20),
    ]
    assert rows_of(table[rows]) == [wanted[row] for row in np.arange(5)[rows]]
