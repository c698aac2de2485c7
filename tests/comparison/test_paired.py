import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2
from sklearn import metrics

from streameval.comparison import consumer
from streameval.comparison.estimates import Estimate
from streameval.comparison.verdict import DECIDING, UNDECIDED, WORSE, DecisionRule
from testkit.comparisons import answers, exact_delong
from tests.comparison.logs import compared, shadow

Z = 1.959963984540054


def expected(frame):
    flagged, weight = frame.score >= 0.5, {"sample_weight": frame.get("weight")}
    return {
        "accuracy": metrics.accuracy_score(frame.label, flagged, **weight),
        "f1_macro": metrics.f1_score(frame.label, flagged, average="macro", **weight),
        "roc_auc": metrics.roc_auc_score(frame.label, frame.score, **weight),
        "precision_binary": metrics.precision_score(frame.label, flagged, **weight),
        "recall_binary": metrics.recall_score(frame.label, flagged, **weight),
    }


def assert_agrees(found, old, new):
    assert found.paired
    assert found.outcomes == len(new)
    before, after = expected(old), expected(new)
    assert {key: each.difference for key, each in found.metrics.items()} == pytest.approx(
        {key: after[key] - before[key] for key in before}
    )


@pytest.mark.parametrize("layout", ["files", "shuffled", "joined", "weighted", "later", "models"])
def test_a_shadow_is_paired_however_it_is_logged(tmp_path, layout):
    old, new = shadow()
    frames, options = [new, old], {}
    if layout == "shuffled":
        frames = [pd.concat(frames).sample(frac=1, random_state=0)]
    elif layout == "joined":
        new["timestamp"] += 0.03
        frames = [each.drop(columns="label") for each in frames]
        options = {"labels": [old[["id", "label"]]]}
    elif layout == "weighted":
        old["weight"] = new["weight"] = 1 + np.arange(len(old)) % 5
        options = {"weight_field": "weight"}
    elif layout == "later":
        new["timestamp"] += 1e7
    elif layout == "models":
        frames = [each.rename(columns={"version": "model"}) for each in frames]
        options = {"compare": "v1,v2"}
    found = compared(tmp_path, *frames, **options)
    assert (found.champion, found.candidate, found.verdict) == ("v1", "v2", "better")
    assert_agrees(found, old, new)


@pytest.mark.parametrize("names", [("v1", "v2"), ("f3a9", "0b7d")])
@pytest.mark.parametrize("timed", [True, False])
def test_a_champion_that_is_scored_later_on_fewer_rows_is_still_the_champion(
    tmp_path, names, timed
):
    old, new = (each.assign(version=name) for each, name in zip(shadow(), names, strict=True))
    frames = old[:2000].assign(timestamp=old.timestamp + 1e6), new
    found = compared(tmp_path, *(f if timed else f.drop(columns="timestamp") for f in frames))
    assert (found.champion, found.candidate, found.verdict) == (*names, "better")


def test_a_gate_keeps_all_of_a_champion_that_is_read_first(tmp_path, monkeypatch):
    monkeypatch.setattr(consumer, "_HELD_VALUES", 4000)
    old, new = shadow()
    frames = old[:1000], old[1000:2000], old[2000:], new
    assert "left out" in compared(tmp_path, *frames).notes[0]
    assert_agrees(compared(tmp_path, *frames, fail_if_worse=True), old, new)


def test_metrics_that_all_differ_decide_together():
    def verdict(*errors):
        found = (Estimate(*np.array([0.8, 0.8 - 0.02 * z, 0.02**2, 0])) for z in errors)
        return DecisionRule(0.01, False).overall(dict(zip(DECIDING, found, strict=True)), 1000)

    assert verdict(2, 2, 2) == verdict(2.3, 2.3, 0) == verdict(2.4, 0, 0) == WORSE
    assert verdict(2, 2, 1.9) == verdict(2.3, 0, 0) == UNDECIDED


@pytest.mark.parametrize("seed", range(8))
def test_accuracy_is_mcnemars_test(tmp_path, seed):
    old, new = shadow(seed, 400, (1.5, 1.7))
    first, second = ((each.score >= 0.5) == each.label for each in (old, new))
    b, c = (first & ~second).sum(), (second & ~first).sum()
    found = compared(tmp_path, old, new)
    assert (found.pairs.only_champion_right, found.pairs.only_candidate_right) == (b, c)
    assert found.pairs.both_right == (first & second).sum()
    p_value = chi2.sf((b - c) ** 2 / (b + c), 1)
    assert found.metrics["accuracy"].p_value == pytest.approx(p_value)
    assert (found.metrics["accuracy"].verdict != "undecided") == (p_value < 0.05)


@pytest.mark.parametrize("markers", [("s100b", "wfns"), ("wfns", "ndka"), ("ndka", "s100b")])
def test_auc_is_the_paired_delong_test(tmp_path, data, markers):
    patients = pd.read_csv(data / "proc-asah/aSAH.csv")
    frames = [
        pd.DataFrame(
            {"id": patients.index, "label": patients.outcome, "score": patients[name]}
        ).assign(model=name)
        for name in markers
    ]
    found = compared(tmp_path, *frames, compare=[markers], positive="Poor")
    columns = (patients[name].to_numpy(float) for name in markers)
    difference, variance = exact_delong((patients.outcome == "Poor").to_numpy(), *columns)
    margin = Z * variance**0.5
    assert list(found.metrics) == ["roc_auc"]  # The markers have no threshold.
    assert found.metrics["roc_auc"].interval == pytest.approx(
        (difference - margin, difference + margin)
    )
    assert found.verdict == {"s100b": "better", "wfns": "worse", "ndka": "undecided"}[markers[0]]


def test_a_score_for_each_class(tmp_path):
    rng = np.random.default_rng(0)
    label, frames, aucs = rng.integers(0, 4, 1500), [], []
    for version, separation in (("v1", 1.5), ("v2", 1.0)):
        odds = np.exp(rng.normal(size=(1500, 4)) + separation * np.eye(4)[label])
        scores = odds / odds.sum(axis=1, keepdims=True)
        frame = pd.DataFrame(scores, columns=[f"prob_{name}" for name in range(4)])
        frames.append(frame.assign(id=range(1500), label=label, version=version))
        aucs.append(metrics.roc_auc_score(label, scores, multi_class="ovr"))
    found = compared(tmp_path, *frames)
    assert found.metrics["roc_auc"].difference == pytest.approx(aucs[1] - aucs[0])
    assert found.verdict == "worse"


def test_the_classes_and_slices_that_changed_are_named(tmp_path):
    rng = np.random.default_rng(0)
    label, region = rng.integers(0, 6, 12_000), rng.choice(["eu", "us", "asia"], 12_000)
    rows = pd.DataFrame({"id": range(12_000), "label": label, "region": region})
    chances = {"v1": 0.7, "v2": 0.7 + 0.25 * (label == 2) - 0.2 * (label == 4)}
    frames = [
        rows.assign(version=name, prediction=answers(rng, label, rng.random(12_000) < chance, 6))
        for name, chance in chances.items()
    ]
    found = compared(tmp_path, *frames, by="region")
    assert [(each.name, each.difference > 0) for each in found.classes] == [
        ("2", True),
        ("4", False),
    ]
    assert not found.slices
    frames[1].loc[(region == "us") & (np.arange(12_000) % 4 == 0), "prediction"] = 0
    (lost,) = compared(tmp_path, *frames, by="region").slices
    right = [(each.label == each.prediction)[region == "us"].mean() for each in frames]
    assert (lost.name, lost.champion, lost.candidate) == ("region=us", *map(pytest.approx, right))


def test_one_stray_prediction_does_not_decide(tmp_path):
    old, _ = shadow(size=5000)
    old["prediction"] = (old.score >= 0.5).astype(int).astype(str)
    new = old.assign(version="v2")
    new.loc[7, "prediction"] = "error"
    assert compared(tmp_path, old, new).verdict == "equivalent"


def test_a_few_equal_outcomes_are_not_yet_equivalent(tmp_path):
    old, _ = shadow(size=30)
    found = compared(tmp_path, old, old.assign(version="v2"))
    assert found.verdict == "undecided"
    assert 100 < found.outcomes_needed < 5000


def test_row_numbers_of_different_data_are_not_pairs(tmp_path):
    found = compared(tmp_path, shadow(0)[0], shadow(1)[1])
    assert not found.paired
    assert "different labels" in found.notes[0]


@pytest.mark.parametrize("timed", [True, False])
def test_ids_that_are_used_again(tmp_path, timed):
    old, new = (each.assign(id=each.index % 100) for each in shadow())
    if timed:
        new = new.iloc[::3].assign(timestamp=new.timestamp + 0.2)
        assert_agrees(compared(tmp_path, old, new), old.iloc[::3], new)
    else:
        assert_agrees(
            compared(tmp_path, *(f.drop(columns="timestamp") for f in (old, new))), old, new
        )


def test_past_the_limit_a_sample_keeps_the_pairs_and_the_rare_class(tmp_path, monkeypatch):
    old, new = shadow(size=40_000)
    kept = (old.label == 0) | (old.index % 20 == 0)
    whole = compared(tmp_path, old[kept], new[kept])
    monkeypatch.setattr(consumer, "MAX_ARM_ROWS", 8000)
    found = compared(tmp_path, old[kept], new[kept])
    assert found.paired
    assert "random sample" in found.notes[0]
    assert found.outcomes == pytest.approx(whole.outcomes, rel=0.05)
    assert found.metrics["recall_binary"].difference == pytest.approx(
        whole.metrics["recall_binary"].difference
    )
    for key, each in found.metrics.items():
        assert each.interval[0] < whole.metrics[key].difference < each.interval[1]


@pytest.mark.parametrize(
    ("review", "weighted", "judged"),
    [("score", False, False), ("score", True, True), ("random", False, True)],
)
@pytest.mark.parametrize("limit", [100_000, 3000])
def test_labels_chosen_by_the_champions_score_need_weights(
    tmp_path, monkeypatch, review, weighted, judged, limit
):
    monkeypatch.setattr(consumer, "MAX_ARM_ROWS", limit)
    old, new = shadow(size=20_000)
    chance = np.where(old.score >= 0.7, 1.0, 0.1) if review == "score" else 0.2
    labels = old[["id", "label"]].assign(**{"weight": 1 / chance} if weighted else {})
    labels = labels[np.random.default_rng(1).random(len(old)) < chance]
    frames = (each.drop(columns="label") for each in (old, new))
    found = compared(
        tmp_path, *frames, labels=[labels], weight_field="weight" if weighted else None
    )
    if judged:
        low, high = found.metrics["accuracy"].interval
        assert low < expected(new)["accuracy"] - expected(old)["accuracy"] < high
    else:
        assert (found.verdict, found.metrics) == ("undecided", {})
        assert "depends on the score of v1" in found.text


@pytest.mark.parametrize("blocked", [True, False])
def test_a_shadow_is_not_judged_on_what_the_champion_blocks(tmp_path, blocked):
    old, new = shadow(separations=(2.0, 1.0))
    chargebacks = old[["id", "label"]][(old.label == 1) & ~(blocked & (old.score >= 0.5))]
    frames = (each.drop(columns="label") for each in (old, new))
    found = compared(tmp_path, *frames, labels=[chargebacks], assume_label=0)
    assert found.verdict == ("undecided" if blocked else "worse")
    assert ("blocked" in found.text) == blocked


@pytest.mark.parametrize("by_score", [True, False])
def test_selection_is_seen_when_very_few_rows_are_reviewed(tmp_path, monkeypatch, by_score):
    monkeypatch.setattr(consumer, "MAX_ARM_ROWS", 3000)
    old, new = shadow(size=100_000)
    chance = np.where(old.score > 0.8, 0.004, 0.0005) if by_score else 0.001
    labels = old[["id", "label"]][np.random.default_rng(1).random(len(old)) < chance]
    frames = pd.concat([old, new]).sort_index().drop(columns="label")
    assert ("depends on the score" in compared(tmp_path, frames, labels=[labels]).text) == by_score
