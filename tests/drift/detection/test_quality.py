"""A quality alert needs a drop that is real and past the tolerance, and says what happened."""

import logging

import numpy as np
import pytest
from sklearn.metrics import precision_score, roc_auc_score

from streameval.batch import Batch
from streameval.settings.schema import DETECTORS
from streameval.status import Slice
from testkit.drift_streams import (
    STABLE,
    alerts,
    feed,
    labels_only,
    monitor,
    names,
    numbered,
    one_class,
    one_slice,
    rare_positives,
    scored,
    sliced,
)


@pytest.fixture
def random():
    return np.random.default_rng(1)


def paging(drift, catching_up=False):
    signals = drift.status(0, catching_up).signals
    return {(s.metric, s.slice) for s in signals if s.active and s.kind == "quality"}


def versioned(batch, codes):
    return sliced(batch, np.broadcast_to(codes, batch.size), 3, "version")


def test_a_stream_that_is_always_right_raises_nothing(random):
    drift = monitor(labels_only(random, 500_000, 1.0))
    assert not alerts(drift)
    assert alerts(feed(drift, labels_only(random, 1_000, 0.9)))


@pytest.mark.parametrize("cause", ["flips", "noise", "harder", "closer"])
def test_half_the_tolerance_raises_nothing_at_high_volume(random, cause):
    assert not alerts(monitor(scored(random, STABLE), scored(random, 1_000_000, 0.895, cause)))


def test_the_tolerance_is_the_drop_that_is_ignored(random):
    stream = labels_only(random, STABLE), labels_only(random, 300_000, 0.87)
    assert len(alerts(monitor(*stream))) == 1
    assert not alerts(monitor(*stream, drift_tolerance=0.05))


def test_improvements_raise_nothing(random):
    assert not alerts(monitor(scored(random, 20_000), scored(random, 100_000, 0.97, "harder")))


@pytest.mark.parametrize("accuracy", [0.87, 0.85, 0.5, 0.0])
def test_a_lasting_drop_is_one_alert_until_the_model_recovers(random, accuracy):
    drift = monitor(labels_only(random, STABLE), labels_only(random, 300_000, accuracy))
    [alert] = alerts(drift)
    assert (alert.metric, alert.slice, alert.resolved_at_outcome) == ("accuracy", None, None)
    assert ("accuracy", None) in paging(drift)
    assert alert.explanation.current == pytest.approx(accuracy, abs=0.01)
    [alert] = alerts(feed(drift, labels_only(random, 60_000)))
    assert alert.resolved_at_outcome > STABLE + 300_000
    assert not paging(drift)


def test_a_partial_recovery_is_not_a_recovery(random):
    stream = [labels_only(random, n, a) for n, a in ((STABLE, 0.9), (3_000, 0.5), (100_000, 0.83))]
    [alert] = alerts(monitor(*stream))
    assert alert.resolved_at_outcome is None


def test_a_model_that_keeps_relapsing_does_not_keep_paging(random):
    bursts = np.tile(np.repeat([0.3, 0.9], [100, 900]), 100)
    found = alerts(monitor(labels_only(random, STABLE), labels_only(random, len(bursts), bursts)))
    assert 1 <= len(found) <= 8


def test_slow_decay_is_not_learned(random):
    [alert] = alerts(monitor(labels_only(random, 10**6, np.linspace(0.9, 0.86, 10**6))))
    assert alert.explanation.baseline > 0.895
    assert alert.resolved_at_outcome is None


def test_errors_that_were_labelled_first_do_not_set_a_low_bar(random):
    drift = monitor(labels_only(random, 3_000, 0.0), labels_only(random, 20_000))
    assert drift.status(0, False).baseline["metrics"]["accuracy"] == pytest.approx(0.9, abs=0.04)
    assert len(alerts(feed(drift, labels_only(random, 3_000, 0.75)))) == 1


def test_a_drop_after_a_thousand_outcomes_is_found(random):
    [alert] = alerts(monitor(labels_only(random, 1_000), labels_only(random, 300, 0.5)))
    assert 1_000 < alert.fired_at_outcome < 1_150


def test_one_failing_class_is_named(random):
    [alert] = alerts(monitor(*one_class(random)))
    assert (alert.metric, alert.class_name) == ("recall", "7")
    [culprit] = alert.explanation.classes
    assert (culprit.name, culprit.current) == ("7", pytest.approx(0.45, abs=0.08))


def test_one_failing_slice_is_named_and_a_later_one_is_a_new_incident(random):
    drift = monitor(*one_slice(random), by=["region"])
    [alert] = alerts(drift)
    assert alert.slice == Slice("region", "r7")
    assert [each.name for each in alert.explanation.slices] == ["region=r7"]
    regions = random.integers(20, size=10_000)
    later = labels_only(random, 10_000, np.where(np.isin(regions, (3, 7)), 0.45, 0.9))
    feed(drift, sliced(later, regions, 20))
    assert [alert.slice.value for alert in alerts(drift)] == ["r7", "r3"]
    assert {where.value for _, where in paging(drift) if where} == {"r3", "r7"}


def test_a_drop_in_every_slice_is_one_alert_and_pages_for_no_slice(random):
    stream = [scored(random, n, a) for n, a in ((STABLE, 0.9), (20_000, 0.7), (20_000, 0.9))]
    stream = [sliced(batch, random.integers(50, size=batch.size), 50) for batch in stream]
    drift = monitor(*stream[:2], by=["region"])
    assert {where for _, where in paging(drift)} == {None}
    [alert] = alerts(feed(drift, stream[2]))
    assert alert.explanation.slices == ()
    assert alert.resolved_at_outcome < STABLE + 25_000


def test_a_slice_that_comes_late_gets_a_baseline_of_its_own(random):
    def outcomes(size, late_accuracy):
        regions = np.where(random.random(size) < 0.01, 1, 0)
        return sliced(labels_only(random, size, np.where(regions, late_accuracy, 0.9)), regions, 2)

    first = sliced(labels_only(random, 200_000), np.zeros(200_000), 2)
    drift = monitor(first, outcomes(150_000, 0.75), by=["region"])
    assert not alerts(drift)
    [alert] = alerts(feed(drift, outcomes(40_000, 0.4)))
    assert alert.slice.value == "r1"
    assert alert.explanation.baseline == pytest.approx(0.75, abs=0.06)


def test_recall_halving_among_rare_positives_is_found(random):
    [alert] = alerts(monitor(*rare_positives(random)))
    assert alert.metric in ("recall", "f1_macro")
    assert alert.explanation.classes[0].name == "1"


def test_a_flood_of_false_positives_lowers_precision_and_macro_f1_and_not_accuracy(random):
    def outcomes(size, specificity):
        return labels_only(
            random, size, lambda y: np.where(y, 0.8, specificity), mix=(0.995, 0.005)
        )

    stream = outcomes(200_000, 0.999), outcomes(30_000, 0.994)
    [alert] = alerts(drift := monitor(*stream))
    assert (alert.metric, alert.class_name) == ("precision", "1")
    assert paging(drift) == {("precision", None), ("f1_macro", None)}
    real = [precision_score(b.label.codes, b.prediction.codes) for b in stream]
    assert [alert.explanation.baseline, alert.explanation.current] == pytest.approx(real, abs=0.04)


def test_worse_ranking_is_found_while_predictions_stay_as_good(random):
    stable, later = scored(random, STABLE), scored(random, 20_000)
    coarse = (later.prediction.codes + random.random(later.size)) / 2
    [alert] = alerts(monitor(stable, later.replace(score=coarse)))
    assert alert.metric == "roc_auc"
    real = roc_auc_score(later.label.codes, coarse)
    assert alert.explanation.current == pytest.approx(real, abs=0.01)


def test_worse_multiclass_ranking_is_found(random):
    def outcomes(size, flat):
        label = random.integers(5, size=size)
        scores = random.standard_normal((size, 5)) + 2 * np.eye(5)[label]
        best = scores.argmax(axis=1)
        scores = np.eye(5)[best] if flat else scores
        columns = (names(codes, numbered(5)) for codes in (label, best))
        return Batch(size, *columns, scores=scores, score_classes=numbered(5))

    stable = outcomes(100_000, False)
    [alert] = alerts(monitor(stable, outcomes(10_000, True)))
    assert (alert.metric, alert.fired_at_outcome > 100_000) == ("roc_auc", True)
    truth = np.eye(5)[stable.label.codes]
    assert alert.explanation.baseline == pytest.approx(
        roc_auc_score(truth, stable.scores), abs=0.005
    )


def test_scores_on_a_new_scale_raise_no_quality_alert(random):
    stable, later = scored(random, STABLE), scored(random, 200_000)
    drift = monitor(stable, later.replace(score=later.score * 100 + 50))
    assert not alerts(drift)
    assert len(alerts(drift, "prediction")) == 1


def test_scores_shorten_the_delay():
    def delay(seed, keep_scores):
        random = np.random.default_rng(seed)
        stream = scored(random, STABLE), scored(random, 4_000, 0.85, "harder")
        stream = [batch if keep_scores else batch.replace(score=None) for batch in stream]
        return alerts(monitor(*stream))[0].fired_at_outcome - STABLE

    with_scores, without = (np.median([delay(s, keep) for s in range(7)]) for keep in (True, False))
    assert with_scores < 0.6 * without


def test_a_new_class_mix_alerts_only_if_it_costs_accuracy_and_is_then_named(random):
    def outcomes(size, mix, recalls):
        return labels_only(random, size, np.array(recalls).take, mix=mix)

    even = [outcomes(100_000, mix, (0.9, 0.9)) for mix in ((0.6, 0.4), (0.4, 0.6))]
    assert not alerts(monitor(*even))
    [alert] = alerts(monitor(*(outcomes(STABLE, m, (0.95, 0.6)) for m in ((0.8, 0.2), (0.4, 0.6)))))
    assert alert.explanation.classes == ()
    assert alert.explanation.class_mix["1"] == pytest.approx((0.2, 0.6), abs=0.02)


@pytest.mark.parametrize("classes", [2, 200])
def test_rows_sorted_by_label_are_not_mistaken_for_time(random, classes):
    batch = labels_only(random, 40_000, np.linspace(0.95, 0.5, classes).take, classes)
    drift = monitor(batch[batch.label.codes.argsort(stable=True)], live=False)
    drift.finish()
    status = drift.status(0, False)
    assert not status.alerts
    assert "grouped by label" in status.notes[0]


@pytest.mark.parametrize("live", [True, False])
def test_labels_that_really_change_over_time_are_not_taken_for_a_sorted_file(live):
    rows = np.arange(4_000)
    label, prediction = names(rows < 3_000, numbered(2)), names(rows >= 0, numbered(2))
    assert alerts(monitor(Batch(4_000, label, prediction, time=rows * 1.0), live=live))


def test_repeated_rows_are_not_mistaken_for_evidence(random):
    drift = monitor(scored(random, 60_000)[np.arange(60_000).repeat(10)])
    assert not drift.status(0, False).alerts


@pytest.mark.parametrize(
    ("truths", "classes"), [(("no", "YES"), ("0", "1")), (("CAT", "dog"), ("Cat", "Dog"))]
)
def test_truth_is_matched_however_it_is_spelt(random, truths, classes):
    def respelt(batch, truths):
        label, prediction = names(batch.label.codes, truths), names(batch.prediction.codes, classes)
        return batch.replace(label=label, prediction=prediction)

    drift = monitor(
        respelt(scored(random, 10_000), classes), respelt(scored(random, 10_000), truths)
    )
    assert not alerts(drift)
    [alert] = alerts(feed(drift, respelt(scored(random, 2_000, 0.6), truths)))
    assert alert.explanation.baseline == pytest.approx(0.9, abs=0.01)


def test_names_that_never_meet_give_no_baseline_of_zero(random):
    batch = labels_only(random, 5_000)
    drift = monitor(batch.replace(label=names(batch.label.codes, ("cat", "dog"))))
    assert drift.status(0, False).baseline["metrics"] == {}


def test_logits_with_no_threshold_are_judged_on_auc_alone(random):
    batch = scored(random, 5_000)
    logits = np.log(batch.score / (1 - batch.score))
    drift = monitor(batch.replace(score=logits, cut=np.ones(batch.size, bool)))
    assert list(drift.status(0, False).baseline["metrics"]) == ["roc_auc"]


def test_heavy_tailed_weights_raise_no_false_alert(random):
    batch = scored(random, 1_000_000)
    assert not monitor(batch.replace(weight=random.lognormal(0, 2, batch.size))).status(0, 0).alerts


@pytest.mark.parametrize(("failing_weight", "expected"), [(0.0, 0), (50.0, 1)])
def test_a_drop_counts_by_its_weight(random, failing_weight, expected):
    def outcomes(size, accuracy):
        marked = random.random(size) < 0.02
        batch = labels_only(random, size, np.where(marked, accuracy, 0.9))
        return batch.replace(weight=np.where(marked, failing_weight, 1.0))

    accuracy = 0.6 if failing_weight else 0.0
    assert len(alerts(monitor(outcomes(STABLE, 0.9), outcomes(STABLE, accuracy)))) == expected


def test_a_bad_canary_is_judged_against_the_model_and_resolves_on_rollback(random):
    canary = (random.random(30_000) < 0.03).astype(int)
    later = versioned(labels_only(random, 30_000, np.where(canary, 0.7, 0.9)), canary)
    drift = monitor(versioned(labels_only(random, 20_000), 0), later)
    [alert] = alerts(drift)
    assert alert.slice == Slice("version", "v1")
    assert alert.explanation.baseline == pytest.approx(0.9, abs=0.01)
    assert ("accuracy", alert.slice) in paging(drift)
    [alert] = alerts(feed(drift, versioned(labels_only(random, 5_000), 0)))
    assert alert.resolved_at_outcome is not None


def test_a_bad_deploy_is_named_and_never_becomes_the_baseline(random):
    stream = versioned(scored(random, 5_000), 0), versioned(scored(random, 200_000, 0.8), 1)
    drift = monitor(*stream)
    [alert] = alerts(drift)
    assert [each.name for each in alert.explanation.slices] == ["version=v1"]
    assert {("accuracy", None), ("accuracy", Slice("version", "v1"))} <= paging(drift)


def test_the_explanation_is_complete_and_logged(random, caplog):
    caplog.set_level(logging.INFO)
    batch = Batch.concat(
        [scored(random, n, a) for n, a in ((20_000, 0.9), (3_000, 0.7), (9_000, 0.9))]
    )
    batch = batch.replace(known_at=1.7e9 + np.arange(batch.size))
    drift = monitor()
    drift.label_coverage = 0.9
    feed(drift, batch[:20_000]).status(0, False)
    drift.label_coverage = 0.4
    feed(drift, batch[20_000:20_050]).status(0, False)
    [alert] = alerts(feed(drift, batch[20_050:]))
    facts = alert.explanation
    assert facts.baseline_interval[0] < 0.9 < facts.baseline_interval[1]
    assert facts.current_interval[0] < 0.7 < facts.current_interval[1]
    assert facts.onset_outcome == pytest.approx(20_000, abs=100)
    assert facts.onset_time == 1.7e9 + facts.onset_outcome - 1
    assert alert.fired_at == 1.7e9 + alert.fired_at_outcome - 1
    assert facts.label_coverage == (0.9, 0.4)
    firing, resolved = caplog.messages
    assert "firing" in firing
    assert "Label coverage went from 90% to 40%" in firing
    assert "resolved" in resolved
    assert facts.text in resolved


def test_only_an_incident_that_outlives_the_backlog_pages(random):
    drift = monitor(labels_only(random, 10_000), labels_only(random, 2_000, 0.5))
    assert alerts_so_far(drift)
    assert not paging(drift, catching_up=True)
    assert paging(drift)
    assert paging(drift, catching_up=True)


def alerts_so_far(drift):
    return drift.status(0, catching_up=True).alerts


def test_misleading_labels_are_not_judged(random):
    drift = monitor(labels_only(random, 5_000))
    drift.withheld = True
    feed(drift, labels_only(random, 5_000, 0.2))
    assert not alerts(drift)
    assert drift.status(0, False).baseline["outcomes"] == 0


@pytest.mark.parametrize("detector", [d for d in DETECTORS if d not in ("cusum", "none")])
def test_a_river_detector_can_raise_the_alert(random, detector):
    stream = [labels_only(random, n, a) for n, a in ((6_000, 0.9), (4_000, 0.4), (9_000, 0.9))]
    during = [
        alert
        for alert in alerts(monitor(*stream, drift_detector=detector))
        if alert.resolved_at_outcome > 10_000 > alert.fired_at_outcome
    ]
    assert [alert.metric for alert in during] == ["accuracy"]


def test_detection_can_be_turned_off(random):
    drift = monitor(scored(random, 5_000), scored(random, 5_000, 0.5), drift_detector="none")
    status = drift.status(0, False)
    assert (status.alerts, status.signals) == ((), ())
