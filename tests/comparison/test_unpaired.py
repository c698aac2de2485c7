import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from streameval.comparison import consumer, estimates
from streameval.comparison.estimates import Totals
from testkit import comparisons as simulated
from testkit.comparisons import DAY, START, canary
from tests.comparison.logs import canary_frame, compared, comparisons


def test_a_small_canary_that_is_better_is_not_shown_as_worse(tmp_path):
    frame = canary_frame(canary(np.random.default_rng(1), 100_000, 0.05, classes=300, share=0.01))
    own = [f1_score(f.label, f.prediction, average="macro") for _, f in frame.groupby("version")]
    found = compared(tmp_path, frame)
    assert own[1] < own[0]
    assert found.metrics["f1_macro"].difference > 0.02
    assert (found.paired, found.verdict) == (False, "better")


@pytest.mark.parametrize(("classes", "small"), [(2, 200), (40, 100), (40, 1000), (1000, 1000)])
def test_macro_f1_of_equal_models_is_unbiased_and_covered(classes, small):
    rng, sides = np.random.default_rng(0), []
    for size in (10 * small, small):
        label = rng.choice(classes, (200, size), p=simulated.long_tail(classes))
        prediction = simulated.answers(rng, label, rng.random(label.shape) < 0.8, classes)
        runs = [
            Totals.of(*each, np.ones(size), classes) for each in zip(label, prediction, strict=True)
        ]
        sides.append((Totals(*np.stack(runs, axis=1)),) * 2)
    estimate = estimates.unpaired(*sides, None)["f1_macro"]
    z = estimate.difference / np.sqrt(estimate.variance)
    assert abs(z.mean()) < 0.3
    assert 0.6 < z.std() < 1.1


def test_a_canary_that_serves_mostly_at_the_easy_hours_is_not_better(tmp_path):
    def share(time):
        return np.where((time > 5 * DAY) & (time % DAY < DAY / 2), 0.5, 0.01 * (time > 5 * DAY))

    frame = canary_frame(canary(np.random.default_rng(0), 60_000, classes=3, share=share))
    own = (frame.label == frame.prediction).groupby(frame.version).mean()
    found = compared(tmp_path, frame)
    assert own["v2"] - own["v1"] > 0.05
    assert abs(found.metrics["accuracy"].difference) < 0.015
    assert found.verdict == "undecided"
    assert found.outcomes < 30_500


def test_traffic_that_is_not_split_at_random_is_pointed_out(tmp_path):
    frame = canary_frame(canary(np.random.default_rng(0), 4000, classes=2, share=0.3))
    frame["region"] = np.where(frame.id % 2, "eu", "us")
    assert not compared(tmp_path, frame, by="region").notes
    one_region = frame[(frame.version == "v1") | (frame.region == "eu")]
    assert "not look split at random" in compared(tmp_path, one_region, by="region").notes[0]
    one_class = frame[(frame.version == "v1") | (frame.label == 1)]
    assert "the class" in compared(tmp_path, one_class).notes[0]


def test_labels_are_compared_at_equal_age(tmp_path):
    rows = canary(np.random.default_rng(0), 60_000, classes=3, share=0.5, days=2)
    frame = canary_frame(rows)
    arrived = rows["known_at"] < START + np.where(rows["candidate"], 1.5, 9) * DAY
    labels = frame[["id", "label"]].assign(timestamp=rows["known_at"])[arrived]
    own = (frame.label == frame.prediction)[arrived].groupby(frame.version).mean()
    found = compared(tmp_path, frame.drop(columns="label"), labels=[labels])
    assert own["v1"] - own["v2"] > 0.03
    assert abs(found.metrics["accuracy"].difference) < 0.015


def test_each_version_meets_the_one_that_it_served_beside(tmp_path):
    frame = canary_frame(canary(np.random.default_rng(0), 9000, classes=2, share=0.1))
    day, second = (frame.timestamp - START) // DAY, frame.version == "v2"
    cases = [day >= 8, second & (day >= 5), second & day.between(1, 3)]
    frame["version"] = np.select(cases, ["after", "beta", "zeta"], "stable")
    found = comparisons(tmp_path, frame)
    assert [(each.champion, each.candidate) for each in found[:2]] == [
        ("stable", "zeta"),
        ("stable", "beta"),
    ]
    assert (found[2].candidate, found[2].verdict, found[2].outcomes) == ("after", "undecided", 0)
    assert "both served" in found[2].text
    named = compared(tmp_path, frame, compare="default/beta,stable")
    assert named.metrics["accuracy"].difference == pytest.approx(
        -found[1].metrics["accuracy"].difference
    )


def test_a_finished_canary_is_not_thinned_by_later_traffic(tmp_path, monkeypatch):
    frame = canary_frame(canary(np.random.default_rng(0), 100_000, classes=2, share=0.5))
    frame.loc[frame.timestamp > START + DAY / 4, "version"] = "v2"
    frame = frame.sort_values("timestamp")
    whole = compared(tmp_path, frame)
    monkeypatch.setattr(consumer, "MAX_ARM_ROWS", 8000)
    found = compared(tmp_path, frame)
    assert found.outcomes == pytest.approx(whole.outcomes, abs=10)
    assert not found.notes


def test_equal_models_seldom_differ_however_often_one_looks():
    rng = np.random.default_rng(0)
    paired = simulated.paired_verdicts(*simulated.shadow_counts(rng, 200, 20_000))
    unpaired = np.array([simulated.canary_verdicts(canary(rng, 20_000)) for _ in range(60)])
    assert simulated.ever_differ(paired).mean() <= 0.05
    assert simulated.ever_differ(unpaired).mean() <= 0.05
    assert simulated.ever_differ(simulated.canary_verdicts(canary(rng, 50_000, gain=-0.06)))


@pytest.mark.parametrize("recall", [0.1, 0.6, 0.95])
def test_a_canarys_first_few_positives_do_not_decide(recall):
    verdicts = simulated.rare_canary_verdicts(np.random.default_rng(0), 200, 30_000, recall=recall)
    assert simulated.ever_differ(verdicts).mean() <= 0.05


@pytest.mark.parametrize("first_id", [0, 5000])
def test_a_candidate_is_not_promoted_before_any_positive(tmp_path, first_id):
    old = pd.DataFrame({"id": range(5000), "label": 0, "version": "v1"})
    new = old.assign(id=old.id + first_id, version="v2", prediction=0)
    found = compared(tmp_path, old.assign(prediction=(old.id % 30 == 0) * 1), new)
    assert (found.verdict, "same label" in found.text) == ("undecided", True)


def test_pairs_need_at_most_half_the_outcomes():
    counts = simulated.shadow_counts(np.random.default_rng(0), 200, 25_000, gain=0.02)
    paired, unpaired = (
        np.median(simulated.outcomes_until_better(verdicts(*counts)))
        for verdicts in (simulated.paired_verdicts, simulated.unpaired_verdicts)
    )
    assert paired <= unpaired / 2 < np.inf


def test_the_outcomes_said_to_be_needed_are_enough(tmp_path):
    frame = canary_frame(canary(np.random.default_rng(3), 600, 0.03, classes=2, share=0.5))
    frame = frame.drop(columns=["id", "timestamp"])
    found = compared(tmp_path, frame)
    times = 1 + found.outcomes_needed / found.outcomes
    assert found.verdict == "undecided"
    assert compared(tmp_path, pd.concat([frame] * int(times * 1.1 + 1))).verdict != "undecided"
    assert compared(tmp_path, pd.concat([frame] * max(int(times * 0.8), 1))).verdict == "undecided"
