"""Real predictions and their labels, followed as files, give the published figures."""

import random
import shutil

import pytest

from tests.support import eventually, watching

ROWS = 277_677
# Rows, accuracy, F1 and AUC, from the data's SOURCES.md.
FIGURES = {
    "2015": (68_785, 0.827157, 0.832853, 0.903361),
    "2016": (69_126, 0.825333, 0.831632, 0.902026),
    "2017": (69_635, 0.829166, 0.835181, 0.905076),
    "2018": (70_131, 0.828221, 0.835034, 0.905704),
}


@pytest.mark.parametrize("order", ["together", "labels early", "labels late"])
def test_shuffled_labels_join_whenever_they_come(data, tmp_path, order):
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

    def watch_until_read(records, meanwhile=lambda: None):
        sources = (tmp_path / "predictions_*", "--labels", tmp_path / "labels_*")
        with watching(*sources, "--by", "year") as watch:
            meanwhile()
            eventually(lambda: watch.results()["records"]["read"] == records)
            return eventually(lambda: settled(watch.results()))

    first, second = (deliver_predictions, deliver_labels)[:: -1 if order == "labels early" else 1]
    first()
    if order == "together":
        final = watch_until_read(2 * ROWS, meanwhile=second)
    else:
        assert watch_until_read(ROWS)["records"]["evaluated"] == 0
        second()
        final = watch_until_read(2 * ROWS)
    assert final["records"]["evaluated"] == ROWS
    years = {each["slice"]["value"]: each for each in year_totals(final)}
    for year, (rows, accuracy, f1, auc) in FIGURES.items():
        metrics = years[year]["metrics"]
        assert years[year]["outcomes"] == rows
        assert (metrics["accuracy"], metrics["f1_binary"]) == pytest.approx(
            (accuracy, f1), abs=1e-6
        )
        assert metrics["roc_auc"] == pytest.approx(auc, abs=1e-4)


def year_totals(results):
    return [each for each in results["results"] if each["slice"] and not each["window"]]


def settled(results):
    """The results, once the slices have caught up with the whole."""
    counted = sum(each["outcomes"] for each in year_totals(results))
    return results if counted == results["records"]["evaluated"] else None
