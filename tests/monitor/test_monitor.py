import threading
from math import isnan

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from streameval import InputError, Monitor, SettingsError, StateError
from streameval.monitor import cardinality_limits as admission
from tests.metrics.reference import evaluate
from tests.support import report, streameval, write_jsonl


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


def test_every_window_of_every_model_and_slice_holds_the_right_rows():
    clock, random = Clock(), np.random.default_rng(0)
    monitor = Monitor(window=["1m", "10m", 150], by="region", clock=clock)
    size = 6000
    model, region = random.choice(["a", "b"], size), random.choice(["eu", "us", "jp"], size)
    y_true, score = random.integers(2, size=size), random.random(size).round(2)
    # Out of order by up to 30 s, on whole seconds so that a bucket's edge is plain.
    times = clock.now + np.arange(size) // 4 - random.integers(30, size=size)
    for rows in np.array_split(np.arange(size), 40):
        clock.now = max(clock.now, times[rows].max())
        monitor.update_many(
            y_true[rows],
            score=score[rows],
            timestamp=times[rows],
            model=model[rows],
            region=region[rows],
        )
        seen = np.arange(size) <= rows[-1]
        for result in monitor.snapshot().results if rows[0] % 450 == 0 else ():
            mine = seen & (model == result.model)
            mine &= region == result.slice.value if result.slice else True
            if result.start is not None:
                width = (result.end - result.start) / 60
                mine &= times >= result.start // width * width
            last = slice(-150 if result.window == "150rows" else 0, None)
            expected = evaluate(y_true[mine][last], score=score[mine][last])
            assert result.metrics == pytest.approx(expected.metrics, nan_ok=True)


def test_threads_lose_nothing_while_a_registry_scrapes():
    registry = CollectorRegistry()
    monitor = Monitor(window=100).register(registry)

    def work(name):
        for row in range(5000):
            monitor.update(row % 2, 1, model=name)

    threads = [threading.Thread(target=work, args=(name,)) for name in "aabb"]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        list(registry.collect())
    assert registry.get_sample_value("streameval_outcomes_total", {"model": "a"}) == 10_000
    assert monitor.result("b").accuracy == 0.5


def test_a_model_that_stops_empties_its_time_window_and_keeps_its_last_time():
    clock = Clock()
    monitor = Monitor(window=["5m", 10], clock=clock)
    monitor.update(1, 1)
    clock.now += 400
    assert isnan(monitor.result(window="5m").accuracy)
    assert monitor.result(window="10rows").accuracy == 1
    assert monitor.snapshot().models["default"].last_outcome_time == clock.now - 400


def test_a_time_far_ahead_is_rejected_naming_the_timezone():
    monitor = Monitor(window="5m", clock=(clock := Clock()))
    monitor.update(1, 0, timestamp=clock.now + 3600)
    monitor.update(1, 1, timestamp=clock.now + 2)
    (rejection,) = monitor.snapshot().rejections
    assert (rejection.reason, monitor.result(window="5m").accuracy) == ("future_time", 1)
    assert "--timezone" in rejection.detail


def test_a_slice_reads_its_classes_as_the_whole_model_does():
    monitor = Monitor(by="shop")
    monitor.update_many(["CAT", "dog"] * 20, ["cat", "dog"] * 20, shop="good")
    monitor.update_many(["cat", "dog"] * 20, ["fox"] * 40, shop="broken")
    assert monitor.result(slice=("shop", "broken")).accuracy == 0


def test_slices_past_the_limit_are_pooled_and_the_whole_is_unchanged(monkeypatch):
    monkeypatch.setattr(admission, "MAX_SLICE_VALUES", 3)
    monitor = Monitor(by="user")
    monitor.update_many([1] * 10, [1] * 10, user=range(10))
    snapshot = monitor.snapshot()
    assert snapshot.result().outcomes == 10
    assert snapshot.result(slice=("user", "(other)")).outcomes == 7
    assert snapshot.limits_hit == {"slice_values": 7}


def test_models_past_the_limit_are_rejected_and_accounted_for():
    monitor = Monitor(window=1)
    monitor.update_many([1] * 250, [1] * 250, model=np.arange(250))
    records = monitor.snapshot().records
    assert (records.read, records.evaluated, records.rejected) == (
        250,
        200,
        {"too_many_models": 50},
    )


def test_settings_apply_per_model():
    monitor = Monitor(models={"spam": {"positive": "spam", "ignore_label": "unsure"}})
    monitor.update_many(["ham", "spam", "UNSURE"], score=[0.1, 0.9, 0.5], model="spam")
    monitor.update(0, score=0.7)
    assert (monitor.result("spam").roc_auc, monitor.snapshot().records.filtered) == (1, 1)
    with pytest.raises(InputError, match="several models"):
        monitor.result()


def test_state_keeps_windows_and_pending_rows_and_takes_new_windows(tmp_path):
    with Monitor(window=["1h", 2], state=tmp_path) as monitor:
        monitor.update_many([1, 0, 0], [0, 0, 1])
        monitor.log_prediction(42, 1)
        monitor.snapshot()
    with Monitor(window=["60m", 2, "5m"], by="shop", state=tmp_path) as monitor:
        monitor.log_label("42", 1)
        sizes = [monitor.result(window=name).outcomes for name in (None, "60m", "2rows", "5m")]
        assert (sizes, monitor.result().accuracy) == ([4, 4, 2, 1], 0.5)
    with pytest.raises(StateError, match="--threshold"):
        Monitor(threshold=0.7, state=tmp_path)


def test_rows_that_nobody_has_read_yet_survive_restarts_once(tmp_path):
    for restart in range(4):
        with Monitor(window=["1h", 5], by="shop", state=tmp_path) as monitor:
            for shop in "ab":
                monitor.update(1, 1, shop=shop)
                monitor.save()
            if restart == 1:
                monitor.snapshot()
    with Monitor(window=["1h", 5], by="shop", state=tmp_path) as monitor:
        assert [each.outcomes for each in monitor.snapshot().results] == [8, 8, 5, *[4] * 6]


def test_a_correction_takes_nothing_from_a_window_or_slice_added_since(tmp_path):
    clock = Clock()
    with Monitor(window="1h", state=tmp_path, clock=clock) as monitor:
        monitor.log_prediction("old", "a")
        monitor.log_label("old", "a")
        monitor.snapshot()
    for restart in range(2):
        clock.now += 1
        with Monitor(window=["1h", "2h"], by="shop", state=tmp_path, clock=clock) as monitor:
            monitor.log_prediction(restart, "b", shop=None)
            monitor.log_label(restart, "b")
            monitor.log_label("old", "b")
            results = [monitor.result(window="2h"), monitor.result(slice=("shop", "(missing)"))]
    assert [(each.outcomes, each.accuracy) for each in results] == [(3, 2 / 3), (2, 1)]


def test_slices_past_the_histogram_limit_lose_only_their_auc(monkeypatch):
    monkeypatch.setattr("streameval.monitor.selection.MAX_SLICE_HISTOGRAMS", 5)
    monitor = Monitor(by="shop")
    for shop in "ab":
        monitor.update_many([0, 1, 2], score=np.eye(3), shop=shop)
        monitor.snapshot()
    first = monitor.result(slice=("shop", "a"))
    assert (monitor.result().roc_auc, first.accuracy, isnan(first.roc_auc)) == (1, 1, True)
    assert monitor.snapshot().limits_hit == {"slice_histograms": 3}


def test_an_option_of_the_command_line_is_refused():
    with pytest.raises(SettingsError, match="does not take listen"):
        Monitor(listen="127.0.0.1:1")


def periods(*arguments):
    results = report(*arguments)["results"]
    return [(each["start"], each["end"], each["outcomes"]) for each in results if each["window"]]


def test_report_periods_follow_prediction_time_and_the_local_day(tmp_path):
    times = ["2026-03-29T22:30:00Z", "2026-03-28T22:30:00Z", "2026-03-29T21:30:00Z"]
    log = write_jsonl(tmp_path / "a.jsonl", [{"label": 1, "pred": 1, "time": t} for t in times])
    assert periods(log, "--every", "1d", "--timezone", "Europe/Berlin") == [
        ("2026-03-27T23:00:00Z", "2026-03-28T23:00:00Z", 1),
        ("2026-03-28T23:00:00Z", "2026-03-29T22:00:00Z", 1),
        ("2026-03-29T22:00:00Z", "2026-03-30T22:00:00Z", 1),
    ]
    assert periods(log, "--every", "1w") == [("2026-03-23T00:00:00Z", "2026-03-30T00:00:00Z", 3)]
    assert periods(log, "--every", "2rows") == [(0, 2, 2), (2, 3, 1)]


def test_too_many_periods_are_refused(tmp_path):
    log = write_jsonl(tmp_path / "a.jsonl", [{"label": 1, "pred": 1}] * 30_000)
    done = streameval("report", log, "--every", "1rows")
    assert (done.returncode, "choose a longer one" in done.stderr) == (2, True)


def test_weighted_counters_never_fall_and_gauges_follow_through_restarts(tmp_path):
    random, truth, weights, last = np.random.default_rng(0), {}, {}, {}
    for _ in range(4):
        with Monitor(window="24h", state=tmp_path) as monitor:
            for step in range(60):
                if (id := int(random.integers(30))) not in weights:
                    weights[id] = float(random.choice([0.1, 2.5, 100]))
                    monitor.log_prediction(id, "Cat", weight=weights[id])
                truth[id] = str(random.choice(["cat", "dog"]))
                monitor.log_label(id, truth[id])
                if step % 3:
                    monitor.save()
                    continue
                counts = monitor.snapshot().models["default"].class_counts
                now = {(name, k): v for name in counts for k, v in vars(counts[name]).items()}
                assert all(now[series] >= value for series, value in last.items())
                last = now
    right = sum(weights[id] for id in truth if truth[id] == "cat") / sum(weights.values())
    assert monitor.result(window="24h").accuracy == pytest.approx(right)


def test_a_closed_monitor_can_be_read_but_counts_nothing():
    with Monitor(window=5, by="k") as monitor:
        assert isnan(monitor.result().accuracy)
        monitor.log_prediction("a", 1, k=1.0)
        monitor.log_label("a", 1)
    assert monitor.result(window=5, slice=("k", 1)).accuracy == 1
    with pytest.raises(StateError, match="closed"):
        monitor.update(1, 1)


@pytest.mark.parametrize("keyword", ["sample_weight", "wieght"])
def test_a_misspelt_keyword_is_refused(keyword):
    with pytest.raises(InputError, match="did you mean weight"):
        Monitor().update(1, 0, region="eu", **{keyword: 3})


@pytest.mark.parametrize("rows", [300, 20_000])
def test_a_count_window_keeps_the_order_of_updates_and_labels(rows):
    clock, random = Clock(), np.random.default_rng(0)
    labels = [f"class {row % 997}" for row in range(rows)]
    with Monitor(window=50, clock=clock, drift_detector="none") as monitor:
        for row, label in enumerate(labels):
            clock.now += 0.001
            if random.random() < 0.5:
                monitor.update(label, label)
            else:
                monitor.log_prediction(row, label)
                monitor.log_label(row, label)
        assert monitor.result(window=50).classes.keys() == set(labels[-50:])
        monitor.log_prediction("last", "x")
        monitor.log_label("last", "x")
        monitor.update_many(labels[:50], labels[:50])
        assert monitor.result(window=50).classes.keys() == set(labels[:50])


def test_models_in_a_backlog_share_the_rows_that_drift_detection_holds(monkeypatch):
    monkeypatch.setattr("streameval.drift.sorting.reorder_buffer._MAX_ORDERED_ROWS", 40_000)
    monitor, truth = Monitor(clock=lambda: 2e9), np.arange(30_000) % 2
    for model in "abc":
        monitor._core.model(model)
        monitor.advance(behind=True)
        monitor.update_many(truth, truth, timestamp=2e9 + np.zeros(30_000), model=model)
    monitor.advance(behind=True)
    held = [model.drift.held_share for model in monitor._core.models.values()]
    assert sorted(held) == [0, 0, 0.75]
