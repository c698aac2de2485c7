"""A floor alerts when a metric is surely under it, and only then."""

import time

import numpy as np
import pytest

from streameval import Monitor
from streameval.errors import SettingsError
from streameval.utils.units import DAY
from tests.pipeline.driving import open_pipeline
from tests.pipeline.watcher import settle
from tests.support import report, streameval, write_jsonl

START = 1_700_000_000


def outcomes(random, size, accuracy):
    truth = random.integers(2, size=size)
    return truth, truth ^ (random.random(size) >= accuracy)


def monitor_with(floor, **options):
    return Monitor(floor=floor, drift_detector="none", window="1h", **options)


def feed(monitor, random, size, accuracy, step=None):
    for _ in range(size // (step or size)):
        monitor.update_many(*outcomes(random, step or size, accuracy))
        snapshot = monitor.snapshot()
    return snapshot


@pytest.mark.parametrize("level", [0.6, 0.9, 0.999])
def test_a_model_exactly_at_its_floor_is_quiet_however_often_one_looks(level):
    floors = {"accuracy": level, "f1_macro": level}
    snapshot = feed(monitor_with(floors), np.random.default_rng(0), 3_000, level, step=20)
    assert snapshot.alerts == []
    assert [each.state for each in snapshot.models["default"].drift.floors] == ["held"] * 2


def test_a_few_prompt_labels_do_not_end_the_wait_at_a_streams_start():
    now = [float(START)]
    with monitor_with("accuracy=0.9", clock=lambda: now[0]) as monitor:
        for number in range(300):
            monitor.log_prediction(f"trial-{number}", number % 2)
            monitor.log_label(f"trial-{number}", number % 2)
        assert monitor.snapshot().models["default"].drift.floors[0].state == "held"
        for number in range(5_000):
            monitor.log_prediction(number, number % 2)
        now[0] += 600
        for number in range(200):  # Complaints come long before confirmations.
            monitor.log_label(number, 1 - number % 2)
        assert monitor.snapshot().models["default"].drift.floors[0].state == "unjudged"


@pytest.mark.parametrize("judged", [False, True])
def test_labels_that_follow_an_untimed_backlog_do_not_put_a_floor_off(tmp_path, judged):
    backlog = 3_000
    log, labels, now = tmp_path / "log.jsonl", tmp_path / "labels.jsonl", time.time()
    times = np.linspace(now - 3 * DAY, now - 60, 2 * backlog + 1_000).tolist()
    write_jsonl(log, ({"id": n, "time": at, "prediction": n % 2} for n, at in enumerate(times)))
    write_jsonl(labels, ({"id": n, "label": n % 2} for n in range(backlog)))
    with open_pipeline(log, labels=labels, floor="accuracy=0.9") as pipeline:
        if judged:
            assert settle(pipeline).models["default"].drift.floors[0].state == "held"
        write_jsonl(labels, ({"id": n, "label": 1} for n in range(2 * backlog, len(times))))
        assert settle(pipeline).models["default"].drift.floors[0].state == "breached"


def test_a_breach_is_one_alert_that_survives_restarts_and_resolves(tmp_path):
    random = np.random.default_rng(0)
    with monitor_with("accuracy=0.9", state=tmp_path) as monitor:
        assert feed(monitor, random, 5_000, 0.95).alerts == []
        [alert] = feed(monitor, random, 300, 0.65, step=20).alerts
    assert (alert.kind, alert.metric) == ("floor", "accuracy")
    assert 5_000 < alert.fired_at_outcome <= 5_200
    with monitor_with("accuracy=0.9", state=tmp_path) as monitor:
        monitor.reset_baseline()
        [same] = feed(monitor, random, 5_000, 0.895).alerts
        assert (same.fired_at_outcome, same.resolution) == (alert.fired_at_outcome, None)
        [closed] = feed(monitor, random, 1_500, 0.96).alerts
    assert closed.resolution == "recovered"


def test_evidence_adds_up_across_restarts(tmp_path):
    alerts = []
    for _ in range(4):
        with monitor_with("accuracy=0.9", state=tmp_path) as monitor:
            monitor.update_many([0, 1, 1] * 10, [0, 1, 0] * 10)
        alerts.append(len(monitor.snapshot().alerts))
    assert alerts == [0, 0, 1, 1]


def test_a_changed_floor_closes_its_alert(tmp_path):
    with monitor_with("accuracy=0.9", state=tmp_path) as monitor:
        feed(monitor, np.random.default_rng(0), 500, 0.7)
    with monitor_with("accuracy=0.6", state=tmp_path) as monitor:
        assert [alert.resolution for alert in monitor.snapshot().alerts] == ["unwatched"]


def test_a_model_that_dips_every_night_stops_paging():
    random, monitor = np.random.default_rng(0), monitor_with("accuracy=0.9")
    for _ in range(8):
        feed(monitor, random, 3_000, 0.96)
        snapshot = feed(monitor, random, 1_000, 0.75)
    assert [alert.resolution for alert in snapshot.alerts] == ["recovered", None]
    assert feed(monitor, random, 15_000, 0.96).alerts[-1].resolution == "recovered"


@pytest.mark.parametrize(("recall", "alerts"), [(0.62, 0), (0.3, 1)])
def test_rare_heavy_weights_count_for_what_they_are_worth(recall, alerts):
    """A tenth of the flagged rows are let through, with a weight of 10."""
    random, monitor = np.random.default_rng(0), monitor_with("recall_binary=0.6")
    for _ in range(40):
        truth = random.random(3_000) < 0.1
        flagged = random.random(3_000) < np.where(truth, recall, 0.02)
        seen = ~flagged | (random.random(3_000) < 0.1)
        monitor.update_many(truth[seen], flagged[seen], weight=np.where(flagged, 10, 1)[seen])
    assert len(monitor.snapshot().alerts) == alerts


def test_a_macro_average_of_many_classes_is_not_judged_on_too_few_rows():
    random, monitor = np.random.default_rng(0), monitor_with("f1_macro=0.78")
    truth = random.integers(200, size=5_000)
    guess = np.where(random.random(5_000) < 0.8, truth, random.integers(200, size=5_000))
    monitor.update_many(truth, guess)
    assert monitor.snapshot().alerts == []


@pytest.mark.parametrize(("floor", "alerts"), [(0.74, 0), (0.85, 1)])
def test_auc(floor, alerts):
    random, monitor = np.random.default_rng(0), monitor_with({"roc_auc": floor})
    truth = random.integers(2, size=5_000)
    monitor.update_many(truth, score=random.normal(truth))  # an AUC of 0.76
    assert len(monitor.snapshot().alerts) == alerts


@pytest.mark.parametrize(
    ("floor", "message"),
    [
        ("log_loss=0.3", "lower log_loss is better"),
        ("acuracy=0.9", "did you mean accuracy"),
        ("mcc=0.5", "no interval"),
        ("accuracy=90", "below 1"),
        (["accuracy=0.8", "accuracy=0.9"], "give one"),
    ],
)
def test_floors_that_cannot_be_held_are_refused(floor, message):
    for options in ({"floor": floor}, {"models": {"fraud": {"floor": floor}}}):
        with pytest.raises(SettingsError, match=message):
            Monitor(**options)


def test_a_report_dates_a_breach_whatever_the_order_and_takes_each_models_floor(tmp_path):
    random = np.random.default_rng(0)
    minutes = np.arange(6_000)
    truth, guess = outcomes(random, 6_000, np.where(abs(minutes - 3_000) < 500, 0.7, 0.96))
    rows = [
        {"model": model, "timestamp": START + 60 * at, "label": int(truth[at])}
        | {"prediction": int(guess[at])}
        for at in random.permutation(6_000).tolist()
        for model in ("strict", "lax")
    ]
    log, config = write_jsonl(tmp_path / "log.jsonl", rows), tmp_path / "config.toml"
    config.write_text("floor = ['accuracy=0.5']\n[models.strict]\nfloor = {accuracy = 0.9}\n")
    options = log, "--config", config, "--drift-detector", "none"
    [alert] = report(*options)["alerts"]
    assert (alert["model"], alert["resolution"]) == ("strict", "recovered")
    assert 2_500 < (alert["fired_at"] - START) / 60 < 2_900
    assert 3_500 < (alert["resolved_at"] - START) / 60 < 4_500
    printed = streameval("report", *options).stdout
    assert "resolved Accuracy under its floor" in printed
    assert "Accuracy has a floor of 0.5, and is not surely under it." in printed


def test_a_file_sorted_by_class_is_judged_as_a_whole(tmp_path):
    rows = [{"label": 0, "prediction": 0}] * 3_000
    rows += [{"label": 1, "prediction": int(row % 3 > 0)} for row in range(600)]
    log = write_jsonl(tmp_path / "log.jsonl", rows)
    assert report(log, "--floor", "accuracy=0.9")["alerts"] == []
    assert [each["kind"] for each in report(log, "--floor", "accuracy=0.98")["alerts"]] == ["floor"]
