from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from tests.formats.reading import read


@pytest.fixture
def parquet(tmp_path):
    def write(options=None, **columns):
        pq.write_table(pa.table(columns), tmp_path / "a.parquet", row_group_size=1000)
        return read(tmp_path / "a.parquet", **options or {})

    return write


@pytest.mark.parametrize(
    "label",
    [
        [1, None, 0],
        [1.0, float("nan"), 0.0],
        [True, None, False],
        pa.array(["1", None, "0"], pa.large_string()),
        pa.array(["1", None, "0"]).dictionary_encode(),
        [[1], None, [0]],
        [Decimal("1.0"), None, Decimal("0.0")],
    ],
)
def test_classes_of_any_type(parquet, label):
    assert parquet(label=label, prediction=[1, 1, 1])["label"] == ["1", None, "0"]


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["a", "b"], pa.string_view()),
        pa.array([b"a", b"b"], pa.binary_view()),
        pa.array([["a"], ["b"]], pa.large_list(pa.string_view())),
        pa.array([{"k": ["a"]}] * 2, pa.struct({"k": pa.list_(pa.string_view())})),
        pa.array([[("k", "a")]] * 2, pa.map_(pa.string_view(), pa.string_view())),
        pa.array([b"0123456789abcdef"] * 2, pa.uuid()),
        pa.array(["{}", "[1]"], pa.json_()),
    ],
    ids=lambda column: str(column.type),
)
def test_another_column_of_any_type_costs_no_row(tmp_path, column):
    table = pa.table({"other": column, "label": [0, 1], "prediction": [1, 1]})
    pq.write_table(table, path := tmp_path / "a.parquet")
    result = evaluate_files(load_settings(sources=[str(path)])).result()
    assert (result.outcomes, result.accuracy) == (2, 0.5)


@pytest.mark.parametrize("kind", [pa.float32(), pa.float64(), pa.decimal128(5, 2), pa.string()])
def test_scores_of_any_type(parquet, kind):
    score = pa.array([0.25, None]).cast(kind)
    assert parquet(label=[1, 0], prediction=[1, 1], score=score)["score"] == [0.25, None]


@pytest.mark.parametrize(
    "scores",
    [
        [[0.25, 0.75], None],
        pa.array([[0.25, 0.75], None], pa.list_(pa.float32(), 2)),
        pa.array([[0.25, 0.75], [1.0]], pa.large_list(pa.float64())),
        [{"0": 0.25, "1": 0.75}, None],
        pa.array([[(0, 0.25), (1, 0.75)], None], pa.map_(pa.int64(), pa.float64())),
    ],
)
def test_scores_for_each_class(parquet, scores):
    outcome = parquet(label=[1, 0], prediction=[1, 1], probabilities=scores)
    assert outcome.class_scores() == [{"0": 0.25, "1": 0.75}, {"0": None, "1": None}]


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (pa.array([datetime(2025, 3, 4, 1), None], pa.timestamp("ns")), 1741046400),
        ([datetime(2025, 3, 4, tzinfo=UTC), None], 1741046400),
        ([date(2025, 3, 4), None], 1741046400 - 3600),
        ([1741046400_000, None], 1741046400),
        (["2025-03-04T00:00:00Z", None], 1741046400),
    ],
)
def test_times_of_any_type(parquet, value, seconds):
    outcome = parquet({"timezone": "Europe/Berlin"}, label=[1, 1], pred=[1, 1], timestamp=value)
    assert (outcome["time"], outcome.ignored) == ([seconds, None], {})


def test_ids_keep_every_digit_or_are_refused(parquet):
    assert parquet({"joining": True}, id=[2**62 + 1], pred=[1])["id"] == [str(2**62 + 1)]
    outcome = parquet({"joining": True}, id=[42.0, 2.0**62, None], pred=[1, 1, 1])
    assert (outcome["id"], outcome.rejected) == (["42"], {"bad_id": 1, "missing_id": 1})


def test_paths_slices_and_filters_over_many_row_groups(parquet):
    size = 5000
    outcome = parquet(
        {"label_field": "a.b", "by": "user.country", "where": "kept=true"},
        a=[{"b": n % 2} for n in range(size)],
        score=[0.5] * size,
        user=[{"country": "fr"}] * size,
        kept=[n >= 4998 for n in range(size)],
        unused=[b"\xff"] * size,
    )
    assert outcome.rows("label", "user.country", "line") == [("0", "fr", 4999), ("1", "fr", 5000)]
    assert outcome.filtered == 4998


@pytest.mark.parametrize("kind", [pa.null(), pa.duration("s"), pa.time32("ms"), pa.float16()])
@pytest.mark.parametrize("name", ["label", "score", "timestamp", "id", "unused"])
def test_a_column_of_nulls_of_any_type_is_no_value(parquet, name, kind):
    columns = {"label": [1], "id": [1], "prediction": [1], name: pa.nulls(1, kind)}
    assert parquet({"joining": True}, **columns)["prediction"] == ["1"]


def test_score_columns_are_read_beside_a_confidence(parquet):
    outcome = parquet(label=[1], pred=[1], confidence=[0.75], p0=[0.25], p1=[0.75])
    assert outcome.class_scores() == [{"0": 0.25, "1": 0.75}]


def test_a_damaged_file_is_rejected_by_name(tmp_path):
    (tmp_path / "a.parquet").write_bytes(b"PAR1 and no more")
    outcome = read(tmp_path / "a.parquet")
    assert outcome.rejected == {"malformed": 1}
    assert "Parquet" in outcome.problem
