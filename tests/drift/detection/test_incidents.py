"""When an incident opens a new alert, how it ends, and which slices it names."""

import numpy as np
import pytest

from streameval.batch import Batch
from streameval.status import Slice
from testkit.drift_streams import (
    BINARY,
    STABLE,
    alerts,
    feed,
    labels_only,
    monitor,
    names,
    scored,
    sliced,
)


@pytest.fixture
def random():
    return np.random.default_rng(12)


def paged_for(drift):
    signals = drift.status(0, False).signals
    return {s.alert for s in signals if (s.metric, s.slice) == ("accuracy", None)}


def test_a_further_fall_opens_a_new_alert_and_changes_the_signal(random):
    drift = monitor(scored(random, STABLE), scored(random, 100_000, 0.87))
    [first] = alerts(drift)
    assert paged_for(drift) == {first.fired_at_outcome}
    first, second = alerts(feed(drift, scored(random, 20_000, 0.55)))
    assert 0 < second.fired_at_outcome - (STABLE + 100_000) < 200
    assert (first.resolution, first.resolved_at_outcome) == ("superseded", second.fired_at_outcome)
    assert paged_for(drift) == {second.fired_at_outcome}
    assert alerts(feed(drift, scored(random, 20_000)))[1].resolution == "recovered"
    assert paged_for(drift) == {None}


def test_a_collapse_pages_while_another_metric_is_active(random):
    coarse = scored(random, 20_000)
    coarse = coarse.replace(score=(coarse.prediction.codes + random.random(coarse.size)) / 2)
    found = alerts(monitor(scored(random, STABLE), coarse, scored(random, 1_000, 0.55)))
    assert [alert.metric for alert in found] == ["roc_auc", "accuracy"]


def test_a_slice_that_collapses_during_a_slight_general_fall_pages(random):
    region = random.integers(20, size=150_000)
    row = np.arange(len(region))
    accuracy = np.where((row > 140_000) & (region == 3), 0.4, np.where(row > STABLE, 0.87, 0.9))
    found = alerts(
        monitor(sliced(labels_only(random, len(row), accuracy), region, 20), by=["region"])
    )
    assert [(a.slice, a.resolution) for a in found] == [(None, None), (Slice("region", "r3"), None)]


@pytest.mark.parametrize(
    "phases", [((300, 0.8), (300, 0.7), (9_000, 0.5)), ((5_000, 0.6), (9_000, 0.82), (9_000, 0.6))]
)
def test_a_fall_that_unfolds_or_returns_to_its_depth_is_one_alert(random, phases):
    stream = [labels_only(random, *phase) for phase in ((STABLE, 0.9), *phases)]
    assert len(alerts(monitor(*stream))) == 1


def test_a_reset_and_a_rollback_are_not_recoveries(random):
    drift = monitor(labels_only(random, 9_000), labels_only(random, 1_000, 0.6))
    drift.advance(1.7e9, behind=False)
    drift.reset()
    assert [(a.resolution, a.resolved_at) for a in alerts(drift)] == [("reset", 1.7e9)]
    canary = (np.arange(60_000) // 20_000 == 1) & (random.random(60_000) < 0.03)
    batch = sliced(
        labels_only(random, len(canary), np.where(canary, 0.7, 0.9)), canary, 2, "version"
    )
    assert [alert.resolution for alert in alerts(monitor(batch))] == ["no_data"]


def fraud(random, size, precision=0.65):
    """With 0.2% positives and a recall of 0.65."""
    label = random.random(size) < 0.002
    flagged = random.random(size) < np.where(label, 0.65, 0.0013 * (1 / precision - 1))
    return Batch(size, names(label, BINARY), names(flagged, BINARY))


@pytest.mark.parametrize("rows_a_day", [10_000, 50_000])
def test_precision_falling_among_rare_positives_is_found(random, rows_a_day):
    batch = Batch.concat([fraud(random, 40 * rows_a_day), fraud(random, 20 * rows_a_day, 0.43)])
    times = 1.7e9 + np.arange(batch.size) * 86_400 / rows_a_day
    alert = alerts(monitor(batch.replace(time=times)))[0]
    assert (alert.metric, alert.class_name) == ("precision", "1")
    assert alert.fired_at_outcome > 40 * rows_a_day


@pytest.mark.parametrize(("positives", "seed"), [(0.005, 12), (0.02, 8), (0.02, 9), (0.1, 12)])
def test_a_few_heavy_rows_among_the_flagged_raise_nothing(positives, seed):
    random = np.random.default_rng(seed)

    def outcomes(size, separation):
        label = random.random(size) < positives
        logit = 1.5 * random.standard_normal(size) + np.where(label, separation, -4.8)
        flagged = logit >= 0
        batch = Batch(
            size, names(label, BINARY), names(flagged, BINARY), score=1 / (1 + np.exp(-logit))
        )
        return batch.replace(weight=np.where(flagged, 10.0, 1.0))[
            ~flagged | (random.random(size) < 0.1)
        ]

    drift = monitor(outcomes(450_000, 0.6))
    assert not drift.status(0, False).alerts
    assert alerts(feed(drift, outcomes(200_000, -4.0)))


@pytest.mark.parametrize("seed", range(4))
def test_slices_that_only_overlap_with_a_broken_one_are_not_named(seed):
    random = np.random.default_rng(seed)
    region, client = random.integers(4, size=(2, 80_000))
    broken = (region == 2) & (np.arange(len(region)) > STABLE)
    batch = labels_only(random, len(region), np.where(broken, 0.6, 0.9))
    drift = monitor(sliced(sliced(batch, region, 4), client, 4, "client"), by=["client", "region"])
    [alert] = alerts(drift)
    assert [each.name for each in alert.explanation.slices] == ["region=r2"]
    assert alert.slice in (None, Slice("region", "r2"))


def test_a_slice_alert_is_explained_from_its_own_rows(random):
    age, row = random.integers(20, size=110_000), np.arange(110_000)
    accuracy = np.where(
        (age == 1) & (row > STABLE), 0.3, np.where((age == 2) & (row > 80_000), 0.7, 0.9)
    )
    found = alerts(
        monitor(sliced(labels_only(random, len(age), accuracy), age, 20, "age"), by=["age"])
    )
    assert found[-1].slice == Slice("age", "a2")
    assert [each.name for each in found[-1].explanation.slices] == ["age=a2"]


def test_an_alert_ends_at_the_recovered_predictions_and_is_resolved_by_their_labels(random):
    phases = (STABLE, 0.9), (5_000, 0.6), (20_000, 0.9)
    batch = Batch.concat([labels_only(random, *phase) for phase in phases])
    time = 1.7e9 + np.arange(batch.size) / 100
    [alert] = alerts(monitor(batch.replace(time=time, known_at=time + 86_400)))
    assert time[STABLE + 5_000] < alert.end_time < time[-1]
    assert alert.resolved_at == pytest.approx(alert.end_time + 86_400, abs=1)
