"""The join as an application meets it: `Monitor.log_prediction` and `Monitor.log_label`."""

import numpy as np
import pytest
from sklearn.metrics import precision_score, recall_score

from streameval import Monitor
from streameval.errors import InputError

DAY = 86_400


class Clock:
    now = 1_700_000_000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


def test_labels_join_before_or_after_their_predictions():
    with Monitor() as monitor:
        monitor.log_label("early", "cat")
        for id in ("early", "late", "never"):
            monitor.log_prediction(id, "cat")
        assert monitor.result().outcomes == 1
        monitor.log_label("late", "dog")
        records = monitor.snapshot().records
        assert (monitor.result().accuracy, records.evaluated, records.pending) == (0.5, 2, 1)


def test_an_id_is_the_same_as_a_number_or_text_and_keeps_every_digit():
    big = 2**63 + 1
    with Monitor() as monitor:
        for id, prediction in ((42, 1), ("7", 0), (big, 1), (big + 1, 0)):
            monitor.log_prediction(id, prediction)
        for id, label in (("42", 1), (np.int64(7), 0), (str(big), 1), (str(big + 1), 0)):
            monitor.log_label(id, label)
        assert (monitor.result().outcomes, monitor.result().accuracy) == (4, 1.0)
        with pytest.raises(InputError, match="id"):
            monitor.log_label(None, 1)


def test_a_correction_moves_every_gauge_but_no_counter():
    with Monitor(window=["1h", "10rows"], by="region") as monitor:
        monitor.log_prediction("a", "cat", region="eu")
        monitor.log_label("a", "dog")
        assert monitor.result().accuracy == 0
        monitor.log_label("a", "cat")
        for window in (None, "1h", "10rows"):
            for part in (None, ("region", "eu")):
                result = monitor.result(window=window, slice=part)
                assert (result.outcomes, result.accuracy) == (1, 1.0)
        model = monitor.snapshot().models["default"]
        assert (model.outcomes, model.label_corrections) == (1, 1)
        assert (model.class_counts["cat"].tp, model.class_counts["cat"].fp) == (0, 1)


def test_one_label_scores_champion_and_shadow():
    with Monitor() as monitor:
        monitor.log_prediction(1, "cat", model="champion")
        monitor.log_prediction(1, "dog", model="shadow")
        monitor.log_label(1, "cat")
        assert [monitor.result(name).accuracy for name in ("champion", "shadow")] == [1.0, 0.0]


def test_each_use_of_an_id_gets_the_label_logged_after_it(clock):
    with Monitor(clock=clock) as monitor:
        for hours, truth in ((3, "cat"), (2, "dog"), (1, "dog")):
            monitor.log_prediction("kiosk", truth, timestamp=clock.now - hours * 3600)
            monitor.log_label("kiosk", truth)
        assert (monitor.result().outcomes, monitor.result().accuracy) == (3, 1.0)


def test_an_ignored_label_is_neither_evaluated_nor_assumed(clock):
    with Monitor(clock=clock, ignore_label="unsure", assume_label=0, label_wait="1h") as monitor:
        for id in "abc":
            monitor.log_prediction(id, 1)
        monitor.log_label("a", "unsure")
        monitor.log_label("b", 1)
        monitor.snapshot()
        clock.now += 3600
        monitor.log_label("other", 1)
        records = monitor.snapshot().records
        assert (records.evaluated, records.filtered, records.pending) == (2, 1, 0)
        assert monitor.result().accuracy == 0.5


def test_pending_predictions_outlive_the_process(tmp_path):
    with Monitor(state=str(tmp_path)) as monitor:
        monitor.log_prediction("a", score=0.9)
    with Monitor(state=str(tmp_path)) as monitor:
        monitor.log_label("a", 1)
        assert (monitor.result().outcomes, monitor.result().accuracy) == (1, 1.0)


def test_a_window_shows_the_true_accuracy_though_errors_are_labelled_first(clock):
    """1% of labels, all errors, arrive in a minute and the rest in three days."""
    step, rate, start = 1800, 100, clock.now
    with Monitor(clock=clock, window="1h") as monitor:
        for tick in range(3 * DAY // step + 4):
            clock.now = start + tick * step
            for n in range(rate):
                monitor.log_prediction(f"{tick}/{n}", n % 2, timestamp=clock.now - 60)
            monitor.log_label(f"{tick}/0", 1, timestamp=clock.now)
            if (old := tick - 3 * DAY // step) >= 0:
                for n in range(1, rate):
                    monitor.log_label(f"{old}/{n}", n % 2, timestamp=clock.now)
        result = monitor.result(window="1h")
        assert result.outcomes >= 200
        assert result.accuracy == pytest.approx(0.99)


@pytest.mark.parametrize("assumed", [None, 0])
def test_a_fraud_stream_gives_its_true_precision_or_none(clock, assumed):
    """0.2% of payments are fraud, only those are ever labelled, and it takes up to six days."""
    days, rate, random = 20, 1500, np.random.default_rng(0)
    fraud = random.random(days * rate) < 0.002
    flagged = random.random(days * rate) < np.where(fraud, 0.8, 0.004)
    reported = np.arange(days * rate) // rate + random.integers(2, 7, days * rate)
    with Monitor(clock=clock, label_wait="7d", assume_label=assumed) as monitor:
        for day in range(days):
            clock.now += DAY
            for id in range(day * rate, (day + 1) * rate):
                monitor.log_prediction(id, flagged[id], timestamp=clock.now)
            for id in np.flatnonzero(fraud & (reported == day)):
                monitor.log_label(id, 1, timestamp=clock.now)
            snapshot = monitor.snapshot()
            assert not any(result.precision_binary == 1 for result in snapshot.results)
        result = monitor.result()
    if assumed is None:
        assert np.isnan(result.precision_binary)
        assert "--assume-label" in snapshot.models["default"].notes[0]
    else:
        assert result.outcomes >= 10 * rate
        due = fraud[: result.outcomes], flagged[: result.outcomes]
        assert result.precision_binary == pytest.approx(precision_score(*due))
        assert result.recall_binary == pytest.approx(recall_score(*due))
