"""Files as other tools write them give scikit-learn's figures, with no option."""

import json
import os

import numpy as np
import pytest

from streameval import Client
from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from testkit import tool_layouts
from testkit.http import ask
from testkit.tool_layouts import LAYOUTS, ROWS, SAID, P, Y
from tests.formats.reading import read
from tests.support import eventually, streameval, watching

TABLES = [name for name, ((file, _), _) in LAYOUTS.items() if file.endswith(".csv")]


def assert_figures(path, expected):
    snapshot = evaluate_files(load_settings(sources=[str(path)]))
    result = snapshot.result()
    assert (result.outcomes, snapshot.rejections, snapshot.notes) == (ROWS, [], [])
    assert (result.accuracy, result.roc_auc) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_is_read(name, tmp_path):
    (file, text), expected = LAYOUTS[name]
    (tmp_path / file).write_text(text)
    assert_figures(tmp_path / file, expected)


@pytest.mark.parametrize("name", TABLES)
def test_each_table_is_read_from_parquet(name, tmp_path):
    (file, text), expected = LAYOUTS[name]
    (tmp_path / file).write_text(text)
    tool_layouts.pd.read_csv(tmp_path / file).to_parquet(tmp_path / "log.parquet")
    assert_figures(tmp_path / "log.parquet", expected)


def test_typed_vectors_are_read_and_features_are_not_mentioned(tmp_path):
    path, table = tmp_path / "log.parquet", {"label": Y, "pred": SAID, "credit_score": 300 + P}
    tool_layouts.frame(table).to_parquet(path)
    assert_figures(path, tool_layouts.UNSCORED)
    vectors = [{"type": 1, "values": [1 - each, each]} for each in P]
    tool_layouts.frame(table | {"probability": vectors}).to_parquet(path)
    assert_figures(path, tool_layouts.BINARY)


@pytest.mark.parametrize("header", ["p0,p1", "0,1"])
def test_a_bad_first_score_costs_only_its_own_row(header):
    found = read(f"label,pred,{header}\n1,1,n/a,0.9\n" + "0,0,0.8,0.2\n1,1,0.3,0.7\n" * 3, "a.csv")
    assert (found.ignored, found.batch.scores[1].tolist()) == ({"bad_score": 1}, [0.8, 0.2])


@pytest.mark.parametrize("name", ["logfmt", "a printed dict"])
def test_a_text_log_may_end_its_lines_with_cr(name):
    assert read(LAYOUTS[name][0][1].replace("\n", "\r"), "a.log").batch.size == ROWS


def test_pushes_and_the_client_are_read_and_checked_as_files_are(tmp_path):
    with watching("http", "--state", tmp_path / "state") as watch:
        for name in ("Fluent Bit", "Vector"):
            assert ask(watch.url, "/v1/predictions", LAYOUTS[name][0][1].encode()).status < 300
        with Client(watch.url) as client:
            for row in range(ROWS):
                client.log_prediction(row, SAID[row], score=1 - P[row], label=Y[row], model="m")
        eventually(lambda: watch.results()["records"]["evaluated"] == 3 * ROWS, 20)
        totals = {r["model"]: r for r in watch.results()["results"] if not r["window"]}
        assert watch.sample("streameval_roc_auc", model="m") is None
    assert totals["default"]["metrics"]["accuracy"] == pytest.approx(np.mean(Y == SAID))
    assert "--positive=0" in totals["m"]["notes"][0]


def test_a_log_of_json_records_is_not_counted_again_in_words():
    lines = 'INFO label=1 prediction=1\nINFO {"label": 1, "prediction": 1}\n' * 3
    assert read(lines).batch.size == 3


def test_a_few_rows_of_tags_are_not_taken_for_one_hot():
    found = read([{"label": [0, 1, 0], "scores": [0.9, 0.8, 0.1]}])
    assert (found.batch.size, found.rejected) == (0, {"bad_label": 1})


@pytest.mark.parametrize(
    "dates",
    [
        ("13/03/2026", "04/03/2026"),
        ("3/13/2026", "3/4/2026"),
        ("13.03.2026 00:00", "4.3.2026 0:00"),
        ("3/13/2026 12:00:00 AM", "3/4/2026, 12:00 am"),
    ],
)
@pytest.mark.parametrize("lines", [None, 1])
def test_one_date_settles_the_order_of_day_and_month(dates, lines):
    found = read([{"label": 1, "pred": 1, "date": date} for date in dates], lines=lines)
    assert found["time"] == [1773360000, 1772582400]


@pytest.mark.parametrize("dates", [("04/03/2026", "05/03/2026"), ("13/03/2026", "03/13/2026")])
def test_dates_that_allow_both_orders_or_neither_are_not_read(dates):
    assert read([{"label": 1, "pred": 1, "date": d} for d in dates]).ignored == {"bad_time": 2}


def test_every_name_that_a_message_lists_works_as_an_option():
    record = {"attributes": {"gen_ai.completion": "a", "app.truth": {"v.1": "a"}}, "a.b": {"c": 1}}
    listed = read([record]).problem.split(" among ")[1].split(";")[0].split(", ")
    assert "attributes.gen_ai.completion" in listed
    for name in listed:
        found = read([record | {"label": "a", "pred": "a"}], by=[name])
        assert (found.problem, found.reader.absent) == (None, {}), name
    options = {"label_field": "attributes.app.truth.v.1"}
    found = read([record], prediction_field="attributes.gen_ai.completion", **options)
    assert found.rows("label", "prediction") == [("a", "a")]


@pytest.mark.parametrize("source", ["logs", os.fsdecode(b"logs/caf\xe9.csv")], ids=["in", "given"])
def test_a_file_whose_name_is_not_utf_8_is_reported(source, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / os.fsdecode(b"caf\xe9.csv")).write_text("id,label,pred\n1,1,1\n2,0,1\n3\n")
    page = tmp_path / "page.html"
    done = streameval("report", tmp_path / source, "--html", page, "--examples", "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["records"]["evaluated"] == 2
    assert "caf" in page.read_text()
