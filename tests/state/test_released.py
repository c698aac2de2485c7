"""States saved by earlier releases open with the same figures, and go on counting."""

import json
import tarfile
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
from sklearn.metrics import accuracy_score, average_precision_score, f1_score, roc_auc_score

from streameval import Evaluator
from tests.state import scenarios, traffic
from tests.state.scenarios import AFTER, BEFORE, figures, figures_of
from tests.support import eventually

RELEASES = sorted(Path(__file__).with_name("saved").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def unpack(release, name, folder):
    with tarfile.open(release / f"{name}.tar.xz") as archive:
        archive.extractall(folder / "state", filter="data")
    return json.loads((folder / "state" / "figures.json").read_text())


def differences(saved, found, path=""):
    """Where ``found`` departs from ``saved``. It may have more keys."""
    if isinstance(saved, dict) and isinstance(found, dict):
        for key, value in saved.items():
            yield from differences(value, found.get(key), f"{path}/{key}")
    elif isinstance(saved, list) and isinstance(found, list | tuple) and len(saved) == len(found):
        for index, pair in enumerate(zip(saved, found, strict=True)):
            yield from differences(*pair, f"{path}/{index}")
    else:
        # 0.1.0 took each bin for a tie, so its average precision was low.
        error = 0.01 if path.endswith("/average_precision") else 1e-9
        if found != (pytest.approx(saved, abs=error) if isinstance(saved, float) else saved):
            yield f"{path}: {saved!r} became {found!r}"


def assert_scores(result, records):
    truth, predicted = ([each[key] for each in records] for key in ("label", "prediction"))
    weighted = {"sample_weight": [each.get("weight", 1) for each in records]}
    metrics = result["metrics"]
    assert result["outcomes"] == len(records)
    assert metrics["accuracy"] == pytest.approx(accuracy_score(truth, predicted, **weighted))
    assert metrics["f1_macro"] == pytest.approx(
        f1_score(truth, predicted, average="macro", **weighted)
    )
    if "score" in records[0]:
        scores = [each["score"] for each in records]
        auc = roc_auc_score(truth, scores, **weighted)
        precision = average_precision_score(truth, scores, **weighted)
        assert metrics["average_precision"] == pytest.approx(precision, abs=2e-3)
    else:
        auc = roc_auc_score(
            [[label == topic for topic in traffic.TOPICS] for label in truth],
            [list(each["scores"].values()) for each in records],
        )
    assert metrics["roc_auc"] == pytest.approx(auc, abs=2e-3)


def assert_totals(found, rows):
    for model, records in rows.items():
        assert_scores(found["results"][f"{model} None None"], records)
        for field, value in (("region", "east"), ("version", "v2")):
            result = found["results"][f"{model} None { ({'field': field, 'value': value}) }"]
            assert_scores(result, [each for each in records if each[field] == value])


def active_alerts(found):
    return [each for each in found["alerts"] if each["resolved_at_outcome"] is None]


@pytest.mark.parametrize(
    ("name", "moved"),
    [
        ("unjoined", False),
        ("unjoined", True),
        ("assumed", False),
        pytest.param("joined", False, marks=pytest.mark.kafka),
    ],
)
def test_watch(release, name, moved, tmp_path):
    place = nullcontext(tmp_path) if moved else scenarios.original_folder(name)
    with place as folder, closing(scenarios.WATCHES[name](folder)) as scenario:
        saved = unpack(release, name, folder)
        assert active_alerts(saved)
        scenario.write_part(BEFORE)
        with scenario.watch() as watch:
            assert list(differences(saved, figures(watch.results()))) == []
            scenario.write_part(AFTER)
            scenario.push(watch, AFTER)
            scenario.caught_up(watch)
            if name == "assumed":  # A label moves the wait on by a few rows.
                before = saved["records"]["evaluated"]
                eventually(lambda: watch.results()["records"]["evaluated"] > before)
        with scenario.watch() as watch:
            found = figures(watch.results())
    records = found["records"]
    assert (records["read"], records["duplicates"]) == (scenario.records, 0)
    assert all(alert in active_alerts(found) for alert in active_alerts(saved))
    if name == "assumed":
        assert records["evaluated"] + records["pending"] == len(scenario.rows["fraud"])
        assert_totals(found, {"fraud": scenario.rows["fraud"][: records["evaluated"]]})
    else:
        assert_totals(found, scenario.rows)


def test_monitor(release, tmp_path):
    saved = unpack(release, "monitor", tmp_path)
    with scenarios.open_monitor(tmp_path) as monitor:
        assert list(differences(saved, figures(monitor.snapshot().to_dict()))) == []
        scenarios.feed_monitor(monitor, AFTER)
    with scenarios.open_monitor(tmp_path) as monitor:
        found = figures(monitor.snapshot().to_dict())
    assert_totals(found, {model: traffic.rows(model) for model in scenarios.MONITORED})


@pytest.mark.parametrize("name", scenarios.EVALUATORS)
def test_evaluator(release, name, tmp_path):
    saved = unpack(release, "evaluators", tmp_path)[name]
    evaluator = Evaluator.load(tmp_path / "state" / f"{name}.pickle")
    assert list(differences(saved, figures_of(evaluator.result().to_dict()))) == []

    model, options = scenarios.EVALUATORS[name]
    records = traffic.rows(model)
    scenarios.feed_evaluator(evaluator, records[AFTER])
    kept = 1_000 if options.get("window") == 1_000 else saved["outcomes"] + traffic.LATER_ROWS
    assert_scores(evaluator.result().to_dict(), records[-kept:])
