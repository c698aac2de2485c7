"""Predictions whose labels are still arriving raise true alerts early, and no false ones."""

import numpy as np
import pytest

from streameval.batch import Batch, Names
from streameval.export.prometheus import families
from streameval.late_labels.label_counts import MAX_COHORTS, LabelCounts
from streameval.summary import Scoring
from testkit.late_labels import DAY, START, fraud, reviews
from tests.support import eventually, report, streameval, watching, write_jsonl

CHARGEBACKS = {"assume_label": 0, "label_wait": "45d"}
# As many frauds a day as 20,000 payments at 0.2% have.
SMALL = {"per_day": 1_000, "share": 0.04}
FALL = ((0, 0.65), (25, 0.28))


def watched(stream, days, **options):
    for _, monitor in stream.watch(days, **options):
        snapshot = monitor.snapshot()
    return snapshot


def day_of(time):
    return (time - START) / DAY


def exported(snapshot, name):
    samples = (sample for family in families(snapshot) for sample in family.samples)
    return [sample.value for sample in samples if sample.name == name]


def test_a_fall_in_recall_pages_by_day_45_and_restarts_change_nothing(tmp_path):
    stream = fraud(0, 45, FALL)
    snapshot = watched(stream, 45, **CHARGEBACKS)
    [alert] = snapshot.alerts
    assert (alert.metric, alert.class_name, alert.resolution) == ("recall", "1", None)
    assert day_of(alert.explanation.onset_time) == pytest.approx(25, abs=2)
    assert alert.explanation.current == pytest.approx(0.28, abs=0.1)
    assert exported(snapshot, "streameval_drift_active") == [1]
    assert watched(stream, 45, restart_in=tmp_path, **CHARGEBACKS).alerts == [alert]


def append(stream, start, end, folder):
    """Add these days to the logs, and return the arguments that read them."""
    predicted, labelled = (rows.tolist() for rows in stream.between(start, end))
    times, arrivals = (START + DAY * days for days in (stream.time, stream.time + stream.delay))
    rows = (
        {"id": id, "timestamp": times[id], "prediction": int(stream.prediction[id])}
        for id in predicted
    )
    labels = ({"id": id, "timestamp": arrivals[id], "label": 1} for id in labelled)
    log = write_jsonl(folder / "log.jsonl", rows)
    return log, "--labels", write_jsonl(folder / "labels.jsonl", labels), "--assume-label", 0


def test_watch_pages_on_files_that_grow(tmp_path):
    stream = fraud(0, 45, FALL, **SMALL)
    options = *append(stream, 0, 25, tmp_path), "--label-wait", "45d", "--state", tmp_path / "state"
    with watching(*options) as watch:
        eventually(lambda: watch.sample("streameval_drift_active", metric="recall") == 0)
        for day in range(25, 45):
            append(stream, day, day + 1, tmp_path)
        eventually(lambda: watch.sample("streameval_drift_active", metric="recall") == 1)
        assert "at the same age" in watch.log()


def test_a_healthy_report_is_quiet_and_its_precision_unbiased():
    stream = fraud(0, 90, **SMALL)
    snapshot = stream.report(90, **CHARGEBACKS)
    assert snapshot.alerts == []
    precision = stream.truth[stream.prediction].mean()
    assert snapshot.result().precision_binary == pytest.approx(precision, abs=0.02)


def test_a_report_shows_the_alert_while_every_prediction_is_pending(tmp_path):
    options = append(fraud(0, 45, FALL, **SMALL), 0, 45, tmp_path)
    [alert] = report(*options)["alerts"]
    assert 28 < day_of(alert["fired_at"]) <= 45
    done = streameval("report", *options, "--label-wait", "45d", "--html", tmp_path / "page.html")
    assert (done.returncode, "ACTIVE Recall of class 1" in done.stdout) == (0, True), done.stderr


def test_one_alert_is_active_once_drift_detection_catches_up():
    stream = fraud(0, 80, FALL, **SMALL)
    alerts = watched(stream, 80, **CHARGEBACKS).alerts
    assert [alert.resolution for alert in alerts] == ["superseded", None]
    assert len(stream.report(80, **CHARGEBACKS).alerts) == 1


@pytest.mark.parametrize(("later", "ends"), [(0.65, ["recovered"]), (0.02, ["superseded", None])])
def test_an_early_alert_follows_the_newest_predictions(later, ends):
    stream = fraud(0, 68, (*FALL, (45, later)), per_day=1_000, share=0.1)
    alerts = watched(stream, 68, **CHARGEBACKS).alerts
    assert [each.resolution for each in alerts if each.kind == "quality"] == ends


def test_a_reset_closes_an_early_alert_for_good():
    for day, monitor in fraud(0, 60, FALL, **SMALL).watch(60, **CHARGEBACKS):
        if day == 45:
            monitor.reset_baseline()
    assert [alert.resolution for alert in monitor.snapshot().alerts] == ["reset"]


@pytest.mark.parametrize("share", [0.04, 0.3])
def test_cycles_raise_nothing_even_when_caught_frauds_are_reported_sooner(share):
    stream = fraud(1, 70, cycles=True, per_day=2_000, share=share)
    stream.delay[stream.prediction] /= 4
    alerts = watched(stream, 70, **CHARGEBACKS).alerts
    assert [each for each in alerts if "same age" in each.explanation.text] == []


@pytest.mark.parametrize("slow", ["wrong", "right", "positive"])
def test_delays_that_depend_on_the_outcome_raise_nothing_and_bias_no_report(slow):
    stream = reviews(0, 30, slow, per_day=3_000)
    assert watched(stream, 30, floor="accuracy=0.89").alerts == []
    snapshot, right = stream.report(30), stream.truth == stream.prediction
    result = snapshot.result()
    assert snapshot.alerts == []
    assert result.accuracy == pytest.approx(right[: result.outcomes].mean(), abs=0.001)
    assert right[stream.between(0, 30)[1]].mean() != pytest.approx(right.mean(), abs=0.003)
    assert snapshot.records.pending + result.outcomes == len(right)


def test_a_report_keeps_every_label_if_they_are_complete_or_a_fair_sample():
    assert reviews(0, 30, "wrong").report(90).result().outcomes == 30_000
    stream = reviews(0, 30, "any", ((0, 0.9), (28, 0.6)))
    assert stream.report(30).result().outcomes == len(stream.between(0, 30)[1])


def test_a_fall_among_biased_labels_is_found_early_and_confirmed_across_restarts(tmp_path):
    stream = reviews(0, 50, "wrong", ((0, 0.9), (30, 0.8)))
    early, confirmed, floor = watched(stream, 50, restart_in=tmp_path, floor="accuracy=0.88").alerts
    assert 30 < day_of(early.fired_at) < 34
    assert (early.resolution, confirmed.resolution, floor.resolution) == ("superseded", None, None)
    assert confirmed.explanation.baseline == pytest.approx(0.9, abs=0.01)


def test_the_counts_of_years_stay_bounded():
    counts, random = LabelCounts(), np.random.default_rng(0)
    names = Names(random.integers(100, size=5_000, dtype=np.int32), tuple(map(str, range(100))))
    for month in range(36):
        times = START + (month + random.random(5_000)) * 30 * DAY
        counts.add(Batch(5_000, names, names, time=times, known_at=times + DAY), Scoring(), DAY)
    assert len(counts.keys) <= MAX_COHORTS * 16
