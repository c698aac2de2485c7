import math
import re

import numpy as np
import pytest
from prometheus_client import CollectorRegistry
from sklearn import metrics

from streameval import Evaluator, InputError, Monitor, SettingsError
from testkit.comparisons import hard_scores
from tests.support import report, streameval, write_jsonl


def evaluate(*columns, options=None, **named):
    evaluator = Evaluator(**options or {})
    evaluator.update_many(*columns, **named)
    return evaluator.result()


def assert_is_exact(point, truth, score, weight=None):
    flagged = score >= float(repr(point.threshold))
    assert (point.precision, point.recall, point.fpr, point.flagged) == pytest.approx(
        (
            metrics.precision_score(truth, flagged, sample_weight=weight),
            metrics.recall_score(truth, flagged, sample_weight=weight),
            1 - metrics.recall_score(~truth, ~flagged, sample_weight=weight),
            np.average(flagged, weights=weight),
        )
    )
    assert all(low <= getattr(point, key) <= high for key, (low, high) in point.intervals.items())


@pytest.mark.parametrize("kind", ["overconfident", "rare"])
def test_a_precision_is_reached_with_nearly_the_best_recall(kind):
    truth, score = hard_scores(np.random.default_rng(0), kind, 200_000)
    point = evaluate(truth, score=score).at(precision=0.9)
    precision, recall, _ = metrics.precision_recall_curve(truth, score)
    assert_is_exact(point, truth, score)
    assert point.precision >= 0.9
    assert point.recall >= recall[precision >= 0.9].max() - 0.01


@pytest.mark.parametrize("form", ["plain", "rounded", "logits", "weighted", "few"])
def test_every_target_gives_the_stated_figures(form):
    rng = np.random.default_rng(1)
    truth = rng.random(300 if form == "few" else 20_000) < 0.3
    logit = rng.normal(size=len(truth)) + 2 * truth - 1
    score = logit * 50 if form == "logits" else 1 / (1 + np.exp(-logit))
    score = score.round(2) if form == "rounded" else score
    weight = rng.integers(1, 9, len(truth)) if form == "weighted" else None
    result = evaluate(truth, score=score, weight=weight)
    for key, value in {"threshold": 0.7, "recall": 0.8, "fpr": 0.05, "flagged": 0.1}.items():
        point = result.at(**{key: value})
        assert_is_exact(point, truth, score, weight)
        assert 0 <= (getattr(point, key) - value) * (1 if key == "recall" else -1) < 0.015
    assert result.at(recall=1).recall == 1


def test_thresholds_between_full_bins_have_no_trail_of_nines():
    rng = np.random.default_rng(0)
    score = rng.random(300_000)
    truth = rng.random(len(score)) < score
    result = evaluate(truth, score=score)
    for share in np.linspace(0.1, 0.9, 33):
        point = result.at(flagged=share)
        assert (score >= point.threshold).mean() == pytest.approx(point.flagged, abs=1e-12)
        assert point.threshold == round(point.threshold * 2**16) / 2**16


def test_thresholds_hold_for_scores_of_32_bits():
    rng = np.random.default_rng(0)
    score = rng.random(5000).round(2).astype(np.float32)
    result = evaluate(rng.random(5000) < score, score=score)
    for share in np.linspace(0.02, 0.98, 49):
        point = result.at(flagged=share)
        for each in (score, score.astype(float)):
            assert (each >= point.threshold).mean() == pytest.approx(point.flagged)


def test_intervals_cover_with_sampled_negatives():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        truth = rng.random(600) < 0.5
        score = np.where(rng.random(600) < np.where(truth, 0.8, 0.02), 0.9, 0.1)
        point = evaluate(truth, score=score, weight=np.where(truth, 1, 20)).at(threshold=0.5)
        true = {"precision": 0.8 / 1.2, "recall": 0.8, "fpr": 0.02, "flagged": 1.2 / 21}
        covered.append([low <= true[key] <= high for key, (low, high) in point.intervals.items()])
    assert np.mean(covered, axis=0).min() > 0.9


def test_an_unreachable_target_says_what_is_reachable():
    point = evaluate([0, 1, 1, 0, 0], score=[0.9, 0.8, 0.7, 0.3, 0.1]).at(precision=0.9)
    assert not point.reachable
    assert math.isnan(point.threshold)
    assert point.note.endswith(f"The highest is 0.6667, at threshold {point.nearest.threshold}.")
    assert 0.3 < point.nearest.threshold <= 0.7


def test_bad_targets_are_refused():
    result = evaluate([0, 1], [0, 1])
    assert "needs a score" in result.at(recall=0.5).note
    with pytest.raises(SettingsError, match="from 0 to 1"):
        result.at(precision=90)
    with pytest.raises(InputError, match="one target"):
        result.at()


def test_each_class_has_its_own_ranking():
    rng, names = np.random.default_rng(0), ["cat", "dog", "eel"]
    label = rng.integers(0, 3, 900)
    odds = np.exp(rng.normal(size=(900, 3)) + np.eye(3)[label] * [0.5, 1, 2])
    scores = odds / odds.sum(axis=1, keepdims=True)
    result = evaluate(np.array(names)[label], score=scores, options={"classes": names})
    assert "--positive" in result.at(recall=0.9).note
    for column, name in enumerate(names):
        own = label == column, scores[:, column]
        figures, curve = result.classes[name], result.to_dict()["class_curves"][name]["roc_curve"]
        assert figures["roc_auc"] == pytest.approx(metrics.roc_auc_score(*own))
        assert figures["average_precision"] == pytest.approx(metrics.average_precision_score(*own))
        assert metrics.auc(curve["fpr"], curve["tpr"]) == pytest.approx(
            figures["roc_auc"], abs=2e-3
        )
        assert_is_exact(result.at(recall=0.9, positive=name), *own)
    single = evaluate(np.where(label == 2, "yes", "no"), score=scores[:, 2]).classes
    negative = [figures for name, figures in single.items() if name in ("no", "0")]
    assert negative[0]["average_precision"] == pytest.approx(
        metrics.average_precision_score(label != 2, -scores[:, 2])
    )


def test_each_version_has_its_own_threshold(tmp_path):
    rows = (
        {"version": version, "label": label, "score": score}
        for version, scores in (("v1", (0.11, 0.21)), ("v2", (0.71, 0.81)))
        for label, score in enumerate(scores)
    )
    printed = streameval("report", write_jsonl(tmp_path / "log.jsonl", rows), "--at", "recall=1")
    found = re.findall(r"of version (\w+).*?recall=1 +(\S+)", printed.stdout, re.DOTALL)
    assert found == [("v1", "0.2"), ("v2", "0.8")]


def test_the_report_and_prometheus_give_the_points(tmp_path):
    truth, score = hard_scores(np.random.default_rng(0), "overconfident", 3000)
    rows = zip(truth.tolist(), score.tolist(), strict=True)
    log = write_jsonl(
        tmp_path / "log.jsonl", ({"label": t, "prediction": s > 0.5, "score": s} for t, s in rows)
    )
    options = ("--at", "precision=0.9", "--threshold", "0.99")
    total = report(log, *options)["results"][0]
    found, cut = total["operating_points"]
    assert (found["at"], cut["at"]) == ("precision=0.9", "threshold=0.99")
    assert cut["recall"] == pytest.approx((score >= 0.99)[truth].mean())
    assert "--threshold does not change logged predictions" in total["notes"][0]
    assert f" {found['threshold']!r} " in streameval("report", log, *options).stdout
    with Monitor(at={"precision": 0.9}, window="1h").register(
        registry := CollectorRegistry()
    ) as monitor:
        monitor.update_many(truth, score=score)
        labels = {"model": "default", "window": "1h", "at": "precision=0.9"}
        assert (
            registry.get_sample_value("streameval_operating_point_threshold", labels)
            == found["threshold"]
        )
