"""The join through `report` and `watch`, on real predictions and on a fraud-like log."""

import random

import numpy as np
import pytest
from sklearn.metrics import precision_score

from tests.support import eventually, report, streameval, watching, write_jsonl

# Rows, accuracy, F1 and AUC, from the data's SOURCES.md.
CENSUS = {
    "2015": (68_785, 0.827157, 0.832853, 0.903361),
    "2016": (69_126, 0.825333, 0.831632, 0.902026),
    "2017": (69_635, 0.829166, 0.835181, 0.905076),
    "2018": (70_131, 0.828221, 0.835034, 0.905704),
}
CENSUS_ROWS = 277_677


@pytest.fixture(scope="module")
def census(data):
    return data / "census-employment"


@pytest.fixture(scope="module")
def shuffled_labels(census):
    lines = [
        line
        for year in CENSUS
        for line in (census / f"labels_{year}.csv").read_text().splitlines(keepends=True)[1:]
    ]
    random.Random(0).shuffle(lines)
    return "id,employed\n" + "".join(lines)


def assert_published_figures(answer):
    records = answer["records"]
    assert (records["read"], records["evaluated"]) == (2 * CENSUS_ROWS, CENSUS_ROWS)
    years = {r["slice"]["value"]: r for r in answer["results"] if r["slice"] and not r["window"]}
    for year, (rows, accuracy, f1, auc) in CENSUS.items():
        metrics = years[year]["metrics"]
        assert years[year]["outcomes"] == rows
        assert (metrics["accuracy"], metrics["f1_binary"]) == pytest.approx(
            (accuracy, f1), abs=1e-6
        )
        assert metrics["roc_auc"] == pytest.approx(auc, abs=1e-4)


def test_report_joins_the_census_with_its_labels_shuffled(census, shuffled_labels, tmp_path):
    (labels := tmp_path / "labels.csv").write_text(shuffled_labels)
    assert_published_figures(report(census / "predictions_*", "--labels", labels, "--by", "year"))


@pytest.mark.parametrize("first", ["labels", "predictions"])
def test_watch_joins_the_census_across_a_restart(census, shuffled_labels, tmp_path, first):
    def deliver(side):
        if side == "labels":
            (tmp_path / "labels.csv").write_text(shuffled_labels)
        else:
            for path in census.glob("predictions_*"):
                (tmp_path / path.name).symlink_to(path)

    sources = (tmp_path / "predictions_*", "--labels", tmp_path / "labels.csv", "--by", "year")
    deliver(first)
    with watching(*sources, "--state", tmp_path / "state") as watch:
        eventually(lambda: watch.results()["records"]["read"] == CENSUS_ROWS)
    with watching(*sources, "--state", tmp_path / "state") as watch:
        deliver("predictions" if first == "labels" else "labels")
        eventually(lambda: watch.results()["records"]["evaluated"] == CENSUS_ROWS)
        eventually(
            lambda: (
                sum(
                    r["outcomes"]
                    for r in watch.results()["results"]
                    if r["slice"] and not r["window"]
                )
                == CENSUS_ROWS
            )
        )
        assert_published_figures(watch.results())


def test_report_on_a_list_of_chargebacks(tmp_path):
    chance = np.random.default_rng(0).random
    fraud = chance(20_000) < 0.002
    flagged = chance(20_000) < np.where(fraud, 0.8, 0.004)
    payments = ({"id": id, "prediction": each} for id, each in enumerate(flagged.tolist()))
    (chargebacks := tmp_path / "chargebacks.csv").write_text(
        "id\n" + "".join(f"{id}\n" for id in np.flatnonzero(fraud))
    )
    files = write_jsonl(tmp_path / "payments.jsonl", payments), "--labels", chargebacks
    answer = report(*files, "--label-value", 1, "--assume-label", 0)
    precision = answer["results"][0]["metrics"]["precision_binary"]
    assert precision == pytest.approx(precision_score(fraud, flagged))

    unassumed = streameval("report", *files, "--label-value", 1)
    assert "--assume-label" in unassumed.stdout + unassumed.stderr
    assert report(*files, "--label-value", 1)["results"][0]["metrics"]["precision_binary"] is None


def test_watch_assumes_labels_as_far_as_the_chargebacks_have_got(tmp_path):
    def on(day):
        return 1_700_000_000 + day * 86_400

    payments = ({"id": day, "timestamp": on(day), "prediction": 1} for day in range(40))
    chargebacks = write_jsonl(tmp_path / "chargebacks.jsonl", [{"id": 3, "timestamp": on(23)}])
    files = write_jsonl(tmp_path / "payments.jsonl", payments), "--labels", chargebacks
    with watching(*files, "--label-value", 1, "--assume-label", 0) as watch:
        eventually(lambda: watch.results()["records"]["evaluated"] == 10)
        write_jsonl(chargebacks, [{"id": 18, "timestamp": on(33)}, {"id": 30, "timestamp": on(33)}])
        eventually(lambda: watch.results()["records"]["evaluated"] == 20)
        assert watch.results()["results"][0]["metrics"]["precision_binary"] == 2 / 20
        assert watch.sample("streameval_pending_predictions") == 20


def test_assuming_changes_nothing_in_a_report_where_every_prediction_has_a_label(tmp_path):
    rows = [{"id": n, "timestamp": 1_700_000_000 + 2 * n, "label": 1} for n in range(1_200)]
    said = (
        {"id": each["id"], "timestamp": each["timestamp"] - 30, "prediction": 1} for each in rows
    )
    corrections = [each | {"timestamp": 1_700_002_600, "label": 0} for each in rows[:60]]
    log, labels = write_jsonl(tmp_path / "p.jsonl", said), tmp_path / "l.jsonl"
    answer = report(log, "--labels", write_jsonl(labels, rows + corrections), "--assume-label", 0)
    result = answer["results"][0]
    assert (result["outcomes"], result["metrics"]["accuracy"]) == (1_200, 0.95)


def test_report_shows_the_shape_of_the_ids_when_none_match(tmp_path):
    predictions = write_jsonl(tmp_path / "p.jsonl", [{"id": "order-17", "prediction": 1}])
    labels = write_jsonl(tmp_path / "l.jsonl", [{"id": 17, "label": 1}])
    done = streameval("report", predictions, "--labels", labels)
    assert done.returncode == 2
    assert "'aaaaa-99' and a label's like '99'" in done.stderr
    assert "order" not in done.stderr
