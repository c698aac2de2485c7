"""The label wait, assumed labels and the disk budget."""

from types import SimpleNamespace

import pytest

from streameval.join import step
from tests.join.driver import DAY, SOURCES, Driver, Label, Prediction


def on_disk(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_both_sides_expire_after_the_wait_until_their_other_side_comes():
    driver = Driver()
    driver.send(Prediction("kept", time=1), Prediction("lost", time=0))
    driver.send(Label("early", time=1), Label("stray", time=0))
    driver.pass_time(14 * DAY)
    waiting = {"expired": 1, "expired_labels": 1, "pending": 1, "unmatched_labels": 1}
    assert driver.counts() == {"evaluated": 1, "matched_labels": 1, **waiting}
    driver.send(Label("kept", time=14 * DAY), Label("lost", time=14 * DAY))
    driver.send(Prediction("early", time=14 * DAY), Prediction("stray", time=14 * DAY))
    assert driver.counts() == {"evaluated": 5, "matched_labels": 5}
    assert driver.status.models["default"].undone == {"expired": 1}
    assert driver.status.undone == {"expired_labels": 1}


def pairs_by_day(days, per_day=35):
    ids = [(f"{day}/{n}", day * DAY + n) for day in days for n in range(per_day)]
    return [Prediction(id, time=at) for id, at in ids], [Label(id, time=at + 60) for id, at in ids]


@pytest.mark.parametrize("assumed", [None, "0"])
def test_one_untimed_label_does_not_move_a_timed_source_on(assumed):
    driver = Driver(assume_label=assumed)
    predictions, labels = pairs_by_day(range(40, 100))
    driver.send(*predictions)
    driver.send(*labels[:1400], Label(labels[1400].id))
    driver.advance()
    model = driver.status.models["default"]
    assert (model.expired, model.assumed) == (0, 0)
    driver.send(*labels[1401:])
    assert driver.status.models["default"].labelled == 2100


@pytest.mark.parametrize("assumed", [None, "0"])
def test_a_backfill_that_comes_newer_half_first_loses_no_pair(assumed):
    driver = Driver(assume_label=assumed)
    predictions, labels = pairs_by_day(range(60))
    for records in (predictions, labels[1050:], labels[:1050]):
        driver.send(*records)
        driver.now += 2
        driver.advance()
    driver.pass_time(driver.now)
    assert [driver.labels[serial] for serial in range(2100)] == ["1"] * 2100
    assert driver.counts().keys() <= {"evaluated", "matched_labels", "pending"}
    assert "default" not in driver.join.withheld()


def test_old_records_count_once_however_often_they_are_sent():
    driver = Driver()
    driver.pass_time(driver.now)
    predictions, labels = pairs_by_day(range(20, 80))
    for records in (predictions, labels) * 3:
        driver.send(*records)
        driver.now += DAY
        driver.advance()
    assert driver.counts() == {"evaluated": 2101, "matched_labels": 2101, "duplicates": 8400}
    assert not driver.status.notes


def test_an_id_with_no_time_may_be_used_again_after_its_wait():
    driver = Driver(label_wait="1h")
    for truth in "xxy":
        driver.send(Prediction("kiosk"))
        driver.now += 60
        driver.send(Label("kiosk", truth))
        driver.now += 3600
        driver.send(Label("other"))
        driver.advance()
    assert list(driver.labels.items()) == [(0, "x"), (3, "x"), (6, "y")]


def test_an_id_in_constant_use_never_outgrows_its_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(step, "MAX_HISTORY_PER_ID", 10)
    monkeypatch.setattr(step, "MAX_RECORDS_PER_ID", 30)
    driver = Driver(tmp_path, label_wait="3d", disk_budget="100KB")
    for day in range(100):
        driver.send(Prediction("sensor", time=day * DAY))
        driver.send(Label("sensor", str(day), day * DAY + 60))
        driver.advance()
        if day == 80:
            driver.checkpoint()
            driver.reopen()
    assert driver.labels == {2 * day: str(day) for day in range(100)}
    assert driver.corrections == 0


def test_an_outage_of_the_labels_expires_nothing_and_is_named():
    driver = Driver(assume_label="0")
    driver.send(Label("other", time=0))
    driver.send(Prediction("a", time=0), Prediction("b", time=40 * DAY))
    driver.now += 40 * DAY
    driver.advance()
    assert driver.counts() == {"pending": 2, "unmatched_labels": 1}
    assert any(note.startswith("labels.jsonl is more than") for note in driver.status.notes)
    driver.send(Label("a", "1", DAY), Label("b", "1", 41 * DAY))
    driver.advance()
    assert driver.labels[1] == "1"


def test_an_outage_of_the_predictions_expires_no_label():
    driver = Driver()
    driver.send(Prediction("other", time=0))
    driver.send(Label("a", time=DAY), Label("b", time=40 * DAY))
    driver.now += 40 * DAY
    driver.advance()
    driver.send(Prediction("a", time=DAY))
    assert driver.labels == {3: "1"}


def test_a_backlog_expires_nothing_even_out_of_order():
    driver = Driver()
    driver.send(Prediction("old", time=0), Prediction("new", time=50 * DAY))
    driver.send(Label("new", time=51 * DAY))
    driver.advance(behind=True)
    driver.send(Label("old", time=DAY))
    driver.advance()
    assert driver.counts() == {"evaluated": 2, "matched_labels": 2}


def test_the_slowest_label_source_sets_the_pace():
    sources = SOURCES | {"reviews.csv": "labels"}
    driver = Driver(sources=sources, labels=["labels.jsonl", "reviews.csv"])
    driver.send(Prediction("a", time=0))
    driver.pass_time(30 * DAY)
    driver.send(Label("x", time=13 * DAY), source="reviews.csv")
    driver.advance()
    assert "expired" not in driver.counts()
    driver.send(Label("y", time=14 * DAY), source="reviews.csv")
    driver.advance()
    assert driver.counts()["expired"] == 1


def test_a_model_that_stops_sending_still_gets_its_assumed_labels():
    driver = Driver(assume_label="0")
    driver.send(Prediction("a", time=driver.now))
    driver.now += 15 * DAY
    driver.send(Label("other", time=driver.now))
    driver.advance()
    assert driver.labels == {0: "0"}


def test_records_with_no_time_wait_from_when_they_were_read():
    driver = Driver(label_wait="1h")
    driver.send(Prediction("a"), backlog=True)
    for seconds, expired in ((3599, 0), (1, 1)):
        driver.now += seconds
        driver.send(Label(str(seconds)))
        driver.advance()
        assert driver.status.models["default"].expired == expired


def test_each_model_has_its_own_wait_and_assumed_label():
    driver = Driver(models={"clicks": {"label_wait": "1h", "assume_label": "no"}})
    driver.send(Prediction("a", time=0, model="clicks"), Prediction("a", time=0, model="fraud"))
    driver.pass_time(3600)
    assert driver.gauges[0] == ("no", 1.0, 3600)
    driver.send(Label("a", "yes", DAY))
    assert (driver.gauges[0], driver.gauges[1]) == (("yes", 1.0, 3600), ("yes", 1.0, DAY))
    assert driver.status.models["clicks"].undone == {"assumed": 1}


def test_with_an_assumed_label_real_ones_wait_too():
    driver = Driver(assume_label="0")
    driver.send(Prediction("fraud", time=0), Prediction("fine", time=0))
    driver.send(Label("fraud", "0", 30), Label("fraud", "1", 60))
    driver.advance()
    assert driver.counts() == {"pending": 2, "matched_labels": 2}
    assert not driver.join.withheld()
    assert "None has waited that long" in driver.status.notes[0]
    driver.pass_time(20 * DAY)
    assert driver.first == {0: ("1", 1.0, 14 * DAY), 1: ("0", 1.0, 14 * DAY)}
    model = driver.status.models["default"]
    assert (model.labelled, model.assumed, model.expired, driver.corrections) == (1, 1, 0, 0)


def test_a_report_assumes_every_missing_label_and_says_if_that_is_early():
    driver = Driver(live=False, assume_label="0")
    driver.send(Prediction("a", time=0), Prediction("b", time=0), Prediction("c", time=19 * DAY))
    driver.send(Label("a", "1", 20 * DAY))
    driver.finish()
    assert driver.labels == {0: "1", 1: "0", 2: "0"}
    assert "after 1 of the predictions" in driver.status.notes[0]


def test_a_label_is_not_passed_on_to_the_next_use_when_its_prediction_expires():
    driver = Driver()
    driver.send(Prediction("customer", time=0))
    driver.send(Label("customer", time=5 * DAY))
    driver.pass_time(15 * DAY)
    driver.send(Prediction("customer", time=15 * DAY))
    assert driver.status.models["default"].pending == 1


def test_a_label_file_sent_again_does_not_label_a_later_use():
    driver = Driver()
    driver.send(Prediction("customer", time=0), Prediction("customer", time=20 * DAY))
    driver.send(Label("customer", time=DAY))
    driver.pass_time(21 * DAY)
    driver.send(Label("customer", time=DAY))
    assert driver.status.models["default"].pending == 1


@pytest.mark.parametrize(("before", "after"), [(None, "0"), ("0", None)])
def test_changing_the_assumed_label_loses_and_repeats_nothing(tmp_path, before, after):
    driver = Driver(tmp_path, assume_label=before)
    driver.send(Prediction("a", time=0), Prediction("b", time=0))
    driver.send(Label("a", "1", 60))
    driver.checkpoint()
    driver.reopen(assume_label=after)
    driver.pass_time(14 * DAY)
    assert (driver.labels[0], driver.labels.get(1)) == ("1", after)
    assert driver.status.models["default"].pending == 0


def test_an_assumed_label_is_retracted_exactly_after_the_wait_has_changed(tmp_path):
    driver = Driver(tmp_path, label_wait="1d", assume_label="0")
    driver.send(Prediction("a", time=0))
    driver.pass_time(2 * DAY)
    driver.checkpoint()
    driver.reopen(label_wait=30 * DAY)
    driver.send(Label("a", time=10 * DAY))
    assert (driver.first[0], driver.gauges[0]) == (("0", 1.0, DAY), ("1", 1.0, DAY))


def test_on_a_small_disk_expired_rows_leave_however_slow_the_stream(tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    driver, sizes = Driver(tmp_path, label_wait="10d"), []
    for day in range(100):
        driver.send(*(Prediction(f"{day}/{n}", time=day * DAY) for n in range(20)))
        driver.send(*(Label(f"{day}/{n}", time=day * DAY) for n in range(10)))
        driver.advance()
        driver.checkpoint()
        sizes.append(on_disk(tmp_path))
        driver.now += DAY
    assert driver.status.retained_rows >= 10 * 30
    assert max(sizes) < 5 * sizes[9]
    assert len(driver.entries) < 20


def test_at_the_budget_the_oldest_go_and_the_shorter_wait_is_published(tmp_path):
    driver = Driver(tmp_path, disk_budget="200KB")
    for hour in range(100):
        driver.send(*(Prediction(f"{hour}/{n}", time=hour * 3600) for n in range(100)))
        driver.send(*(Label(f"{hour}/{n}", time=hour * 3600) for n in range(30)))
        driver.advance()
        driver.checkpoint()
        assert on_disk(tmp_path) <= driver.status.disk_bytes <= 200_000
    status, counts = driver.status, driver.counts()
    assert status.disk_bytes > 180_000
    assert status.evicted + status.retained_rows == 13_000
    assert counts["evaluated"] == 3000
    assert counts["expired"] > 0
    assert "--disk-budget" in status.notes[0]
    hours = int(status.effective_wait_seconds / 3600)
    assert 25 < hours < 40
    driver.send(Label(f"{100 - hours}/99", time=360_000), Label(f"{95 - hours}/99", time=360_000))
    assert (len(driver.gauges), driver.status.unmatched_labels) == (3001, 1)


@pytest.mark.parametrize(("days_between", "is_loss"), [(0, True), (2, False)])
def test_dropping_expired_rows_is_a_loss_only_if_they_were_just_backfilled(days_between, is_loss):
    driver = Driver(disk_budget="100KB", label_wait="1d")
    driver.pass_time(0)
    for turn in range(40):
        driver.send(*(Prediction(f"{turn}/{n}", time=-9 * DAY) for n in range(100)))
        driver.now += days_between * DAY + 1
        driver.pass_time(driver.now)
        driver.now += 1
    assert driver.status.retained_rows < 3000
    assert (driver.status.evicted > 1000) if is_loss else driver.status.evicted == 0


def test_rows_dropped_at_the_budget_get_no_assumed_label():
    driver = Driver(disk_budget="20KB", assume_label="0")
    for turn in range(20):
        driver.send(*(Prediction(f"{turn}/{n}", time=turn) for n in range(100)))
        driver.send(Label(f"{turn}/0", "1", turn))
    assert not driver.gauges
    assert driver.counts()["expired"] > 1000


def test_a_report_has_no_budget():
    driver = Driver(live=False, disk_budget="1KB")
    driver.send(*(Prediction(str(n)) for n in range(500)), backlog=True)
    driver.send(*(Label(str(n)) for n in range(500)), backlog=True)
    driver.finish()
    assert driver.counts() == {"evaluated": 500, "matched_labels": 500}
