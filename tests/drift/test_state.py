"""Alerts depend on the rows and their times: not on batches, restarts or the order of a file."""

import tracemalloc

import numpy as np
import pytest

from streameval.batch import Batch
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.sorting import external_sort, spill_file
from streameval.errors import InputError, StateError
from streameval.status import Slice
from streameval.summary import Scoring, Summary
from testkit.drift_streams import alerts, feed, labels_only, monitor, scored, sliced


@pytest.fixture(scope="module")
def stream():
    """A general drop, a recovery, and then a failing region, with a new version on the way."""
    random = np.random.default_rng(2)
    phases = ((12_000, 0.9), (3_000, 0.75), (45_000, 0.9))
    batch = Batch.concat([scored(random, n, accuracy, "harder") for n, accuracy in phases])
    regions, rows = random.integers(8, size=batch.size), np.arange(batch.size)
    flipped = (regions == 3) & (rows > 45_000) & (random.random(batch.size) < 0.3)
    label = type(batch.label)(batch.label.codes ^ flipped, batch.label.values)
    batch = batch.replace(label=label, time=rows / 2, known_at=rows / 2)
    return sliced(sliced(batch, regions, 8), rows > 30_001, 2, "version")


def timeline(drift):
    drift.finish()
    return [
        (a.kind, a.metric, a.slice, a.fired_at_outcome, a.resolved_at_outcome, a.fired_at)
        for a in drift.status(0, False).alerts
    ]


@pytest.fixture(scope="module")
def expected(stream):
    found = timeline(monitor(stream, by=["region"]))
    assert [each[2] for each in found if each[0] == "quality"] == [None, Slice("region", "r3")]
    return found


def cut(batch, random, longest):
    start = 0
    while start < batch.size:
        stop = start + int(random.integers(1, longest))
        yield batch[start:stop]
        start = stop


def save(drift, stored):
    for name, value in drift.changes().items():
        if value is None:
            del stored[name]
        else:
            stored[name] = value
    return stored


def restarted(stored, **options):
    drift = monitor(**options)
    drift.restore(stored)
    return drift


@pytest.mark.parametrize("longest", [300, 9_000])
def test_batching_changes_no_alert(stream, expected, longest):
    drift = monitor(by=["region"])
    for batch in cut(stream, np.random.default_rng(longest), longest):
        feed(drift, batch).finish()
    assert timeline(drift) == expected


def test_restarts_change_no_alert(stream, expected):
    drift, stored = monitor(by=["region"]), {}
    for batch in cut(stream, np.random.default_rng(3), 5_000):
        before = feed(drift, batch, now=30_000).status(30_000, False)
        drift = restarted(save(drift, stored), by=["region"])
        assert drift.status(30_000, catching_up=True) == before
    assert timeline(drift) == expected


def test_long_passes_change_no_alert():
    """Once the baseline is full, a large batch is judged several steps at a time."""
    random = np.random.default_rng(1)
    phases = ((200_000, 0.9), (150_000, 0.87), (90_000, 0.9), (500, 0.5), (60_000, 0.9))
    stream = Batch.concat([scored(random, n, accuracy) for n, accuracy in phases])
    stream = sliced(stream, np.arange(stream.size) // 70_001, 8, "version")
    drift = monitor()
    for batch in cut(stream, random, 9_000):
        feed(drift, batch).finish()
    assert len(timeline(drift)) == 2
    assert timeline(monitor(stream)) == timeline(drift)


def test_a_restart_after_a_new_class_keeps_every_signal():
    random = np.random.default_rng(1)
    drift = monitor(scored(random, 150_000), labels_only(random, 30, classes=3))
    before = drift.status(0, False).signals
    assert "roc_auc" in [signal.metric for signal in before]
    assert restarted(save(drift, {})).status(0, False).signals == before


def test_new_settings_keep_the_baseline_and_close_what_is_no_longer_watched(stream):
    drift = monitor(stream, by=["region"])
    drift.finish()
    stored = save(drift, {})
    status = restarted(stored, drift_tolerance=0.02, window=["7m"]).status(0, False)
    assert status.baseline["outcomes"] == drift.status(0, False).baseline["outcomes"]
    assert not all(alert.resolved_at_outcome for alert in status.alerts)
    status = restarted(stored, drift_detector="none").status(0, False)
    assert all(alert.resolved_at_outcome for alert in status.alerts)


def test_a_checkpoint_writes_what_changed_and_the_state_stops_growing():
    random = np.random.default_rng(4)
    drift = monitor(scored(random, 300_000))
    stored = save(drift, {})
    full = sum(map(len, stored.values()))
    assert drift.changes() == {}
    written = feed(drift, scored(random, 100)).changes()
    assert sum(len(value or b"") for value in written.values()) < full / 50
    drift = restarted(stored)
    assert sum(map(len, save(feed(drift, scored(random, 10**6)), stored).values())) < 1.3 * full


@pytest.mark.parametrize("run_rows", [2**14, external_sort.RUN_ROWS])
def test_a_report_judges_by_time_whatever_the_order(stream, expected, monkeypatch, run_rows):
    monkeypatch.setattr(external_sort, "RUN_ROWS", run_rows)
    shuffled = stream[np.random.default_rng(5).permutation(stream.size)]
    assert timeline(monitor(shuffled, live=False, by=["region"])) == expected


def test_a_report_starts_again_when_an_older_file_comes_last(stream, expected):
    drift = monitor(stream[20_000:], stream[:20_000], live=False, by=["region"])
    assert timeline(drift) == expected
    assert timeline(monitor(stream, live=False, by=["region"])) == expected


def test_sorting_needs_little_memory():
    random, file, size, last = np.random.default_rng(6), spill_file.SpillFile(), 0, -1.0
    rows = external_sort.ExternalSort(file)
    tracemalloc.start()
    try:
        for _ in range(100):
            rows.add(CodedRows({"score": np.zeros(30_000)}), random.random(30_000))
        for part in rows.sorted():
            assert (np.diff(part["time"], prepend=last) >= 0).all()
            size, last = size + len(part), part["time"].max(initial=last)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        file.clear()
    assert size == 3_000_000
    assert peak < size * 16 / 3


def in_time_order(*times):
    """The numbers of rows that came in batches with these times, and their times, once sorted."""
    file = spill_file.SpillFile()
    rows = external_sort.ExternalSort(file)
    for each in times:
        rows.add(CodedRows({"row": rows.size + np.arange(len(each))}), np.array(each, float))
    found = CodedRows.concat(list(rows.sorted()))
    file.clear()
    return found["row"].tolist(), found["time"].tolist()


def test_a_row_with_no_time_stays_behind_the_one_before_it():
    assert in_time_order([np.nan, 9, np.nan, 3, np.nan])[0] == [0, 3, 4, 1, 2]


@pytest.mark.parametrize("resolution", [0.001, 3_600])
def test_sorting_keeps_exact_times_and_the_order_of_ties(monkeypatch, resolution):
    monkeypatch.setattr(external_sort, "RUN_ROWS", 20_000)
    times = 1.7e9 + np.random.default_rng(6).uniform(0, 86_400, 150_000) // resolution * resolution
    times[:30_000].sort()
    times[0] = 0  # as an unset clock gives
    order = times.argsort(stable=True)
    assert in_time_order(*np.split(times, 15)) == (order.tolist(), times[order].tolist())


def test_an_unusable_temporary_folder_is_a_clear_error(stream, monkeypatch, tmp_path):
    monkeypatch.setattr(spill_file, "IN_MEMORY_BYTES", 2**14)
    monkeypatch.setattr(spill_file.tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(StateError, match="TMPDIR"):
        monitor(stream, live=False)


def test_a_given_baseline_catches_a_model_that_is_bad_from_the_start():
    random = np.random.default_rng(7)
    reference, drift = scored(random, 5_000), monitor()
    drift.set_baseline(reference[reference.label.codes.argsort()].replace(prediction=None))
    [alert] = alerts(feed(drift, scored(random, 1_000, 0.7)))
    assert alert.fired_at_outcome < 300

    drift = restarted(save(drift, {}))
    drift.set_baseline(reference[reference.label.codes.argsort()].replace(prediction=None))
    assert alerts(drift) == [alert]
    drift.set_baseline(scored(random, 5_000, 0.7))
    assert alerts(drift)[0].resolved_at_outcome == 1_000


def test_a_baseline_file_outlasts_new_classes_and_goes_with_its_option():
    random = np.random.default_rng(10)
    reference, drift = labels_only(random, 2_000), monitor(baseline="reference.csv")
    drift.set_baseline(reference)
    stored = save(feed(drift, labels_only(random, 2_000, 0.5, classes=300)), {})
    drift = restarted(stored, baseline="reference.csv")
    drift.set_baseline(reference)
    assert alerts(drift)[0].resolved_at_outcome is None
    assert restarted(stored).status(0, False).baseline["source"] == "learned"


def test_a_tiny_baseline_is_refused():
    with pytest.raises(InputError, match="has 10 usable rows"):
        monitor().set_baseline(scored(np.random.default_rng(8), 10))


def test_a_reset_accepts_the_present_as_normal():
    random = np.random.default_rng(9)
    drift = monitor(labels_only(random, 9_000), labels_only(random, 1_000, 0.6))
    drift.reset()
    [alert] = alerts(feed(drift, labels_only(random, 50_000, 0.6)))
    assert alert.resolved_at_outcome == 10_000
    assert drift.status(0, False).baseline["metrics"]["accuracy"] == pytest.approx(0.6, abs=0.01)


def test_summaries_alone_find_the_same_incidents(stream):
    drift = monitor(by=["region"])
    for start in range(0, stream.size, 1_000):
        batch = stream[start : start + 1_000]
        parts = {
            Slice("region", value): Summary.of(batch[rows], Scoring())
            for value, rows in batch.slices["region"].groups()
        }
        drift.add_summaries({None: Summary.of(batch, Scoring()), **parts}, start, start)
    general, regional = alerts(drift)
    assert 12_000 < general.fired_at_outcome < 13_000 < 15_000 < general.resolved_at_outcome
    assert regional.slice == Slice("region", "r3")
    assert drift.status(0, False).baseline["metrics"]["roc_auc"] == pytest.approx(0.965, abs=0.005)


def summarised(stream, size=1_000):
    drift = monitor()
    for start in range(0, stream.size, size):
        drift.add_summaries({None: Summary.of(stream[start : start + size], Scoring())}, 0, 0)
    return drift


def test_uneven_weights_in_summaries_raise_no_false_alert():
    random = np.random.default_rng(3)
    stream = Batch.concat([scored(random, 150_000), scored(random, 30_000, 0.7)])
    [alert] = alerts(summarised(stream.replace(weight=random.lognormal(0, 1.5, stream.size))))
    assert alert.fired_at_outcome > 150_000


def test_summaries_of_scores_that_wait_for_a_threshold_are_judged_on_auc_alone():
    stream = scored(np.random.default_rng(3), 5_000).replace(prediction=None)
    for scale, metrics in ((1, {"accuracy", "f1_macro", "roc_auc"}), (100, {"roc_auc"})):
        status = summarised(stream.replace(score=stream.score * scale)).status(0, False)
        assert status.baseline["metrics"].keys() == metrics
