"""Comparisons, causes and floors judge a task by its own metrics."""

import numpy as np
import pytest
from sklearn import metrics

from streameval import Monitor
from streameval.comparison.matching import Matched
from streameval.comparison.tags import compare_tags
from streameval.comparison.verdict import DecisionRule
from streameval.errors import SettingsError
from streameval.summary import ClassMap, Scoring
from streameval.tasks import task_of
from testkit.tasks import as_lists, tagged
from tests.tasks.logs import report, write

TAGS = ["art", "news", "spam", "sport", "tech"]


def versions(folder, *columns, **options):
    paths = (
        write(folder / f"v{at}.jsonl", **each, version=[f"v{at}"] * len(each["label"]))
        for at, each in enumerate(columns, 1)
    )
    (comparison,) = report(*paths, **options).comparisons
    return comparison


def tag_columns(truth, predicted, scores):
    return {
        "id": list(range(len(truth))),
        "label": as_lists(truth, TAGS),
        "prediction": as_lists(predicted, TAGS),
        "scores": [dict(zip(TAGS, row, strict=True)) for row in scores.tolist()],
    }


@pytest.mark.parametrize("paired", [True, False])
def test_a_candidate_that_loses_one_tag(paired, tmp_path):
    champion = tagged(1500, 5, per_row=1.5)
    truth, predicted, scores = (each.copy() for each in tagged(1500, 5, 1 - paired, per_row=1.5))
    predicted[::2, 2], scores[::2, 2] = False, 0
    sides = champion, (truth, predicted, scores)
    # The ids are the same either way, but only equal tags make pairs.
    found = versions(tmp_path, *(tag_columns(*each) for each in sides), multilabel=True)
    assert (found.paired, found.verdict) == (paired, "worse")
    assert found.classes[0].name == "spam"
    assert found.classes[0].candidate == metrics.recall_score(truth[:, 2], predicted[:, 2])
    for name, (true, guess, score) in zip(("champion", "candidate"), sides, strict=True):
        expected = {
            "accuracy": metrics.accuracy_score(true, guess),
            "f1_macro": metrics.f1_score(true, guess, average="macro"),
            "f1_micro": metrics.f1_score(true, guess, average="micro"),
            "roc_auc": metrics.roc_auc_score(true, score),
        }
        figures = {key: getattr(each, name) for key, each in found.metrics.items()}
        assert figures == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("paired", [True, False])
def test_a_difference_allows_for_tags_that_go_wrong_together(paired):
    random, task, scores = np.random.default_rng(0), task_of(Scoring(multilabel=True)), []
    for _ in range(200):
        truths = [random.random((300, 8)) < 0.4 for _ in range(2)]
        sides = (
            task.outcomes(task.batch_of(truth, truth & (random.random((300, 1)) < 0.8), None))
            for truth in (truths[0], truths[1 - paired])
        )
        found = compare_tags(
            Matched(*sides, paired), ClassMap({}, {}, None), DecisionRule(0.01, False)
        )
        scores.append([each.difference / np.sqrt(each.variance) for each in found[0].values()])
    assert np.std(scores, axis=0) == pytest.approx([1, 1], abs=0.12)


@pytest.mark.parametrize("first_id", [0, 10_000])
def test_a_candidate_that_is_worse_only_below_the_first_rank(first_id, tmp_path):
    labels = np.random.default_rng(0).integers(4, size=1000)
    sides = (
        {"id": list(range(at, at + 1000)), "label": labels.tolist(), "prediction": [ranked] * 1000}
        for at, ranked in ((0, [0, 1, 2]), (first_id, [0, 1, 9]))
    )
    found = versions(tmp_path, *sides, top_k=3)
    assert found.text == "v2 is worse than v1 in top-3 accuracy."
    top_3 = found.metrics["top_3_accuracy"]
    assert (top_3.champion, top_3.candidate) == (np.mean(labels < 3), np.mean(labels < 2))


def test_the_cause_and_examples_of_a_tags_alert_survive_a_restart(tmp_path):
    truth, predicted, _ = tagged(24_000, 30)
    region = np.random.default_rng(1).choice(["eu", "us", "asia"], 24_000)
    predicted[16_000:, 7] &= region[16_000:] != "eu"
    options = {"multilabel": True, "classes": [f"t{at}" for at in range(30)], "state": tmp_path}
    for rows in (slice(15_000), slice(15_000, None)):
        with Monitor(**options) as monitor:
            monitor.update_many(truth[rows], predicted[rows], region=region[rows])
            snapshot, examples = monitor.snapshot(), monitor.examples()
    (alert,) = snapshot.alerts
    segment = alert.explanation.segments[0]
    assert (alert.class_name, segment.text) == ("t7", "region=eu")
    assert segment.current < 0.1 < 0.6 < segment.baseline
    for example in examples["default"].alerts[0].examples:
        assert "t7" in example.label
        assert "t7" not in example.prediction


def test_a_fall_in_top_k_has_a_cause(tmp_path):
    random = np.random.default_rng(0)
    labels, region = random.integers(4, size=9000), random.choice(["eu", "us"], 9000)
    ranked = [[0, 1, 9 if row > 6000 and region[row] == "eu" else 2] for row in range(9000)]
    columns = {"label": labels.tolist(), "prediction": ranked, "region": region.tolist()}
    (alert,) = report(write(tmp_path / "a.jsonl", **columns), top_k=3).alerts
    assert "have region=eu (top-3 accuracy 0.7" in alert.explanation.text


def test_a_floor_is_judged_or_refused():
    monitor = Monitor(multilabel=True, floor={"f1_macro": 0.95, "f1_micro": 0.5})
    monitor.update_many(*tagged(3000, 5, per_row=1.5)[:2])
    assert [alert.metric for alert in monitor.snapshot().alerts] == ["f1_macro"]
    for floor, cause in (("roc_auc", "no interval"), ("f1_binary", "never defined")):
        with pytest.raises(SettingsError, match=cause):
            Monitor(multilabel=True, floor={floor: 0.9})
