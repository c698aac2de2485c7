"""Real predictions and their labels, followed as files, give the published figures."""

import random
import shutil

import pytest

from tests.running.driving import run_once

# Rows, accuracy, F1 and AUC, from the data's SOURCES.md.
FIGURES = {
    "2015": (68_785, 0.827157, 0.832853, 0.903361),
    "2016": (69_126, 0.825333, 0.831632, 0.902026),
    "2017": (69_635, 0.829166, 0.835181, 0.905076),
    "2018": (70_131, 0.828221, 0.835034, 0.905704),
}


@pytest.mark.parametrize("order", ["together", "labels early", "labels late"])
def test_shuffled_labels_join_across_a_restart(data, tmp_path, order):
    def deliver_predictions():
        for year in FIGURES:
            shutil.copy(data / "census-employment" / f"predictions_{year}.csv", tmp_path)

    def deliver_labels():
        files = sorted((data / "census-employment").glob("labels_*.csv"))
        lines = [line for file in files for line in file.read_text().splitlines()[1:]]
        random.Random(0).shuffle(lines)
        for part in range(3):
            text = "\n".join(["id,employed", *lines[part::3], ""])
            (tmp_path / f"labels_{part}.csv").write_text(text)

    def watch():
        return run_once(tmp_path / "predictions_*", labels=tmp_path / "labels_*", by="year")

    first, second = (deliver_predictions, deliver_labels)[:: -1 if order == "labels early" else 1]
    first()
    if order != "together":
        assert watch().records.evaluated == 0
    second()
    snapshot = watch()
    assert (snapshot.records.read, snapshot.records.evaluated) == (2 * 277_677, 277_677)
    for year, (rows, accuracy, f1, auc) in FIGURES.items():
        result = snapshot.result(slice=("year", year))
        assert result.outcomes == rows
        assert (result.accuracy, result.f1_binary) == pytest.approx((accuracy, f1), abs=1e-6)
        assert result.roc_auc == pytest.approx(auc, abs=1e-4)
