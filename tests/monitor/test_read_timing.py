"""A monitor's calls wait in a buffer, but its figures do not depend on when it is read."""

import pytest

from streameval import Monitor

START = 1_700_000_000.0
pytestmark = pytest.mark.parametrize("read", [Monitor.snapshot, id], ids=["read", "unread"])


def test_history_has_the_outcomes_that_share_a_buffer_with_a_label(read):
    with Monitor(clock=lambda: START) as monitor:
        monitor.log_prediction("a", 1)
        monitor.log_label("a", 1)
        read(monitor)
        for _ in range(3):
            monitor.update(1, 0)
        assert [(day.outcomes, day.accuracy) for day in monitor.history()] == [(4, 0.25)]


@pytest.mark.parametrize("timestamp", [None, START])
def test_a_pair_is_known_at_its_last_call(read, timestamp):
    now = [START]
    with Monitor(clock=lambda: now[0]) as monitor:
        monitor.log_label("a", 1)
        now[0] += 1
        monitor.log_prediction("a", 1, timestamp=timestamp)
        read(monitor)
        now[0] += 7200
        assert [monitor.result(window=each).outcomes for each in ("1h", "24h")] == [0, 1]


def test_the_wait_runs_from_the_call(read):
    now = [START]
    with Monitor(clock=lambda: now[0], assume_label=0, label_wait="1h") as monitor:
        monitor.log_prediction("a", 0)
        read(monitor)
        now[0] += 7200
        monitor.log_label("other", 1)
        assert monitor.result().outcomes == 1


def test_a_count_window_is_in_order_of_calls_with_a_state_too(read, tmp_path):
    with Monitor(clock=lambda: START, window=1, state=tmp_path) as monitor:
        monitor.update(1, 1, timestamp=START - 10)
        read(monitor)
        monitor.update(1, 0, timestamp=START - 60)
        assert monitor.result(window=1).accuracy == 0


def test_one_early_label_withholds_nothing_from_a_model_with_many_outcomes(read):
    with Monitor() as monitor:
        monitor.update_many([0, 1] * 50, [0, 1] * 50)
        for number in range(3):
            monitor.log_prediction(number, 1)
        read(monitor)
        monitor.log_label(1, 1)
        assert monitor.result().accuracy == 1
