"""What NA means depends on a model's other classes, and not on which row comes first."""

import math
from contextlib import closing
from itertools import permutations

import pytest

from streameval import Evaluator, Monitor
from streameval.pipeline.live import Pipeline
from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from tests.pipeline.watcher import settle, shorten_waits
from tests.support import write_jsonl

# Rows of a label and a prediction, and each true class's outcomes and hits.
LOGS = {
    "regions": (
        [("NA", "NA"), ("EU", "NA"), ("US", "US")],
        {"NA": (1, 1), "EU": (1, 0), "US": (1, 1)},
    ),
    "numbers": ([("NA", "NA"), ("NA", "1"), ("1", "1")], {"1": (1, 1)}),
    "a pair": ([("None", "None"), ("no", "yes"), ("yes", "yes")], {"no": (1, 0), "yes": (1, 1)}),
    "stray": (
        [("unknown", "1"), ("NA", "1"), ("1", "1")],
        {"unknown": (1, 0), "1": (1, 1)},
    ),
}


@pytest.fixture(autouse=True)
def each_row_is_read_alone(monkeypatch):
    shorten_waits(monkeypatch.setattr)


def records(rows):
    return [{"label": label, "prediction": prediction, "site": "a"} for label, prediction in rows]


def evaluator(rows, folder):
    found = Evaluator()
    for row in rows:
        found.update(*row)
        found.result()
    return [found.result()]


def merged_evaluators(rows, folder):
    found = Evaluator()
    for row in rows:
        (part := Evaluator()).update(*row)
        found.merge(part)
    return [found.result()]


def restarted_monitor(rows, folder):
    for row in rows:
        with Monitor(state=folder) as found:
            found.update(*row)
    return [found.result(), found.result(window="1h")]


def labels_first(rows, folder):
    with closing(Monitor()) as found:
        for id, (label, _) in enumerate(rows):
            found.log_label(id, label)
            found.snapshot()
        for id, (_, prediction) in enumerate(rows):
            found.log_prediction(id, prediction)
            found.snapshot()
        return [found.result()]


def report(rows, folder):
    path = write_jsonl(folder / "log.jsonl", records(rows))
    return evaluate_files(load_settings(sources=str(path), by="site")).results


def watch(rows, folder):
    path = write_jsonl(folder / "log.jsonl", [])
    with Pipeline(load_settings(sources=str(path), by="site", state=str(folder / "s"))) as run:
        for record in records(rows):
            write_jsonl(path, [record])
            found = settle(run)
        return [found.result(), found.result(slice=("site", "a"))]


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize(
    "interface", [evaluator, merged_evaluators, restarted_monitor, labels_first, report, watch]
)
def test_every_order_gives_the_same_figures(interface, log, tmp_path_factory):
    rows, expected = LOGS[log]
    outcomes, hits = map(sum, zip(*expected.values(), strict=True))
    for order in permutations(rows):
        for result in interface(order, tmp_path_factory.mktemp("order")):
            classes = {name: (each["support"], each["tp"]) for name, each in result.classes.items()}
            assert (classes, result.outcomes) == (expected, outcomes), order
            assert result.accuracy == hits / outcomes


@pytest.mark.parametrize("interface", [evaluator, restarted_monitor, labels_first, report, watch])
def test_a_third_class_may_be_a_label_before_it_is_predicted(interface, tmp_path):
    for result in interface([("maybe", "no"), ("N/A", "no"), ("maybe", "maybe")], tmp_path):
        assert (result.outcomes, result.classes["N/A"]["support"]) == (3, 1)


@pytest.mark.parametrize("score", [0.9, {"0": 0.1, "1": 0.9}])
def test_scores_show_the_classes_where_no_prediction_is_logged(score, tmp_path):
    path = write_jsonl(tmp_path / "log.jsonl", [{"label": "NA", "score": score}])
    with Pipeline(load_settings(sources=str(path), state=str(tmp_path / "s"))) as run:
        assert settle(run).records.pending == 1
    found = Evaluator()
    found.update("NA", score=score)
    assert found.result().summary.is_empty


def test_a_positive_class_may_be_na():
    found = Evaluator(positive="NA")
    found.update_many(["NA", "0"], score=[0.9, 0.2])
    assert (found.result().outcomes, found.result().roc_auc) == (2, 1)


def test_rows_counted_before_the_classes_showed_do_not_trouble_drift():
    with closing(Monitor()) as found:
        found.update("NA", "NA")
        found.snapshot()
        found.update_many([0, 1, 1, "NA"] * 5000, [0, 1, 0, 1] * 5000)
        snapshot = found.snapshot()
    assert (snapshot.result().outcomes, snapshot.alerts) == (15_000, [])
    assert list(snapshot.models["default"].class_counts) == ["0", "1"]
    assert snapshot.models["default"].drift.baseline["outcomes"]


def beside_regions(answers, folder):
    """The other model's words hide that this one's classes are codes."""
    rows = [(answers[0], 0.1), (answers[1], 0.8), ("NA", 0.9)]
    own = [{"model": "a", "label": y, "prediction": answers[round(s)], "score": s} for y, s in rows]
    other = [{"model": "b", "label": y, "prediction": "EU", "score": 0.5} for y in ("EU", "NA")]
    path = write_jsonl(folder / "log.jsonl", [*own, *other])
    snapshot = evaluate_files(load_settings(sources=str(path)))
    assert snapshot.result("b").outcomes == 2
    return snapshot.result("a")


def test_na_may_be_a_class_of_one_model_and_no_value_to_another(tmp_path):
    result = beside_regions("01", tmp_path)
    assert (result.outcomes, result.roc_auc) == (2, 1)


def test_scores_counted_with_na_for_a_label_are_not_published(tmp_path):
    result = beside_regions(("no", "yes"), tmp_path)
    assert (result.outcomes, result.accuracy) == (2, 1)
    assert math.isnan(result.roc_auc)
    assert any("as null or empty" in note for note in result.notes)


@pytest.mark.parametrize("strays", [1, 30])
@pytest.mark.parametrize("strays_first", [False, True])
def test_stray_words_on_both_sides_do_not_make_na_a_class(strays, strays_first, tmp_path):
    labelled = [(n % 2, int(n % 3 > 0), n % 7 / 10 + n % 2 / 5) for n in range(1000)]
    odd = [("unknown", 1, 0.6), (1, "error", 0.5)] * strays

    def figures(rows):
        rows = [*odd, *rows] if strays_first else [*rows, *odd]
        path = tmp_path / f"{len(rows)}.jsonl"
        write_jsonl(path, [{"label": y, "prediction": p, "score": s} for y, p, s in rows])
        found = Evaluator()
        found.update_many(*([row[n] for row in rows] for n in (0, 1)), score=[r[2] for r in rows])
        both = found.result(), evaluate_files(load_settings(sources=str(path))).result()
        return [(each.outcomes, each.accuracy, each.roc_auc) for each in both]

    assert figures([*labelled, *[("NA", 1, 0.9)] * 200]) == figures(labelled)
