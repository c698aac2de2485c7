"""With an assumed label, figures are right or withheld, however late or one-sided real ones are."""

import re

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from sklearn.metrics import precision_score

from streameval import Monitor
from tests.support import report, write_jsonl

DAY, START, RATE = 86_400, 1_700_000_000, 300


class Payments:
    """3% are fraud, and each of those is charged back 3 to 45 days later."""

    def __init__(self, days, blocked=False, delays=(3, 45)):
        random = np.random.default_rng(0)
        self.day = np.arange(days * RATE) // RATE
        self.fraud = random.random(days * RATE) < 0.03
        self.flagged = random.random(days * RATE) < np.where(self.fraud, 0.65, 0.01)
        self.reported = self.day + random.integers(*delays, days * RATE, endpoint=True)
        self.labelled = self.fraud & ~(self.flagged & blocked)
        self.now = START

    def monitor(self, **options):
        return Monitor(clock=lambda: self.now, assume_label=0, **options)

    def feed(self, monitor, days):
        for day in days:
            self.now = START + day * DAY
            for id in np.flatnonzero(self.day == day):
                monitor.log_prediction(id, self.flagged[id], timestamp=self.now)
            for id in np.flatnonzero(self.labelled & (self.reported == day)):
                monitor.log_label(id, 1, timestamp=self.now)
            yield monitor.snapshot()

    def precision(self, rows):
        return precision_score(self.fraud[:rows], self.flagged[:rows])


def test_late_chargebacks_withhold_the_figures_until_the_wait_covers_them(tmp_path):
    payments = Payments(150)
    with payments.monitor(state=tmp_path) as monitor:
        for day, snapshot in enumerate(payments.feed(monitor, range(80))):
            assert not snapshot.alerts
            assert day < 20 or np.isnan(snapshot.result().precision_binary)
    wait = re.search(r"Set --label-wait (\d+d)", snapshot.models["default"].notes[0])[1]
    assert wait in ("44d", "45d", "46d")
    with payments.monitor(state=tmp_path, label_wait=wait) as monitor:
        for snapshot in payments.feed(monitor, range(80, 150)):
            result = snapshot.result()
            assert not snapshot.alerts
            assert not abs(result.precision_binary - payments.precision(result.outcomes)) > 0.01
    assert result.precision_binary == pytest.approx(payments.precision(result.outcomes), abs=0.002)


def test_figures_return_once_every_late_label_is_in():
    payments = Payments(30)
    with payments.monitor() as monitor:
        list(payments.feed(monitor, range(76)))
        monitor.log_label("another model's", 1, timestamp=payments.now)
        snapshot = monitor.snapshot()
    assert snapshot.result().precision_binary == pytest.approx(payments.precision(30 * RATE))


def test_a_few_late_labels_withhold_nothing():
    payments = Payments(60, delays=(1, 10))
    payments.reported[np.flatnonzero(payments.fraud)[::50]] += 15
    with payments.monitor() as monitor:
        for snapshot in payments.feed(monitor, range(60)):
            assert not any("withheld" in note for note in snapshot.models["default"].notes)
    assert snapshot.join.models["default"].undone["assumed"] >= 5


def test_exported_counters_never_fall_when_a_label_comes_late():
    payments, highest = Payments(20), {}
    with payments.monitor() as monitor:
        for _ in payments.feed(monitor, range(40)):
            for family in text_string_to_metric_families(exposition(monitor)):
                for sample in family.samples if family.type == "counter" else ():
                    key = sample.name, *sample.labels.values()
                    assert sample.value >= highest.get(key, 0), key
                    highest[key] = sample.value
        assert monitor.snapshot().join.models["default"].undone["assumed"] > 0
    assert highest["streameval_assumed_labels_total", "default"] > 0


def exposition(monitor):
    registry = CollectorRegistry()
    registry.register(monitor)
    return generate_latest(registry).decode()


def test_a_count_window_is_not_filled_by_the_labels_of_a_backfill():
    payments = Payments(30, delays=(1, 1))
    with payments.monitor(window="300rows") as monitor:
        backfill, payments.labelled = payments.labelled, payments.labelled & (payments.day >= 20)
        list(payments.feed(monitor, range(31)))
        for id in np.flatnonzero(backfill & (payments.day < 20)):
            monitor.log_label(id, 1, timestamp=START + (payments.day[id] + 1) * DAY)
        rows = slice(monitor.result().outcomes - 300, monitor.result().outcomes)
        accuracy = np.mean(payments.fraud[rows] == payments.flagged[rows])
        assert monitor.result(window="300rows").accuracy == pytest.approx(accuracy)


def test_blocked_payments_withhold_the_figures():
    payments = Payments(30, blocked=True, delays=(1, 10))
    with payments.monitor() as monitor:
        for snapshot in payments.feed(monitor, range(30)):
            assert not snapshot.alerts
    assert np.isnan(snapshot.result().precision_binary)
    assert "blocked" in snapshot.models["default"].notes[0]


def report_on(payments, folder, last_day, *options):
    records = (
        {"id": id, "timestamp": START + int(day) * DAY, "score": float(payments.flagged[id])}
        for id, day in enumerate(payments.day)
    )
    chargebacks = (
        {"id": int(id), "timestamp": START + int(payments.reported[id]) * DAY}
        for id in np.flatnonzero(payments.labelled & (payments.reported <= last_day))
    )
    return report(
        write_jsonl(folder / "payments.jsonl", records),
        *("--labels", write_jsonl(folder / "chargebacks.jsonl", chargebacks)),
        *("--label-value", 1, "--assume-label", 0, *options),
    )


@pytest.mark.parametrize("options", [(), ("--label-wait", "45d")])
def test_a_report_leaves_predictions_pending_whose_labels_are_still_to_come(tmp_path, options):
    payments = Payments(120)
    answer = report_on(payments, tmp_path, 119, *options)
    result = answer["results"][0]
    assert (result["outcomes"], answer["records"]["pending"]) == (75 * RATE, 45 * RATE)
    assert result["metrics"]["precision_binary"] == pytest.approx(payments.precision(75 * RATE))
    assert not answer["alerts"]


def test_a_report_with_every_label_evaluates_every_prediction(tmp_path):
    result = report_on(Payments(60), tmp_path, 999)["results"][0]
    assert result["outcomes"] == 60 * RATE


def test_a_report_on_blocked_payments_withholds_the_figures(tmp_path):
    answer = report_on(Payments(30, blocked=True), tmp_path, 999)
    assert answer["results"][0]["metrics"]["precision_binary"] is None
