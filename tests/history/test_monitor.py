"""History through `Monitor`: periods, retention, maturity and the state."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score

from streameval import Monitor
from streameval.errors import InputError, SettingsError, StateError
from streameval.history import HistoryQuery
from streameval.state import Store
from streameval.utils.units import parse_period
from tests.state import scenarios
from tests.state.test_released import RELEASES, unpack

DAY = 86_400
START = datetime(2021, 1, 1, tzinfo=UTC).timestamp()
NOW = START + 2000 * DAY


def feed(monitor, times, seed=0, shops=3, **fields):
    random = np.random.default_rng(seed)
    score = random.beta(0.7, 0.7, len(times))
    truth, shop = random.random(len(times)) < score, random.integers(shops, size=len(times))
    monitor.update_many(truth, None, score, timestamp=times, shop=shop, **fields)
    return np.array([times, truth, score, shop])


def assert_periods(results, rows):
    times, truth, score, shop = rows
    for each in results:
        own = (times >= each.start) & (times < each.end)
        own &= shop == int(each.slice.value) if each.slice else True
        assert each.outcomes == each.predictions == own.sum()
    for each in results[:: len(results) // 5 + 1]:
        own = (times >= each.start) & (times < each.end)
        own &= shop == int(each.slice.value) if each.slice else True
        assert each.accuracy == pytest.approx(accuracy_score(truth[own], score[own] >= 0.5))
        assert each.log_loss == pytest.approx(log_loss(truth[own], score[own], labels=[0, 1]))
        if 0 < truth[own].mean() < 1:
            error = abs(each.roc_auc - roc_auc_score(truth[own], score[own]))
            assert error <= each.roc_auc_error_bound + 1e-9


def test_an_old_log_fills_every_resolution_through_restarts(tmp_path):
    options = {"by": "shop", "state": tmp_path, "clock": lambda: NOW, "drift_detector": "none"}
    times, parts = np.linspace(START, START + 70 * DAY, 60_000, endpoint=False), []
    for number, part in enumerate(np.split(times, [30_000, 30_100, 58_000, 59_990])):
        with Monitor(**options) as monitor:
            parts.append(feed(monitor, part, number, shops=70))
    with Monitor(**options) as monitor:
        rows = np.concatenate([*parts, feed(monitor, np.array([NOW]))], axis=1)  # a stray
        months = monitor.history(every="1mo", by="shop")
        assert [(each.end - each.start) / DAY for each in months[:3]] == [31, 28, 31]
        assert len(months) == 3 * 71 + 2
        assert_periods(months, rows)
        for every, days in (("1w", 70), ("1d", 70), ("5h", 35), ("1h", 35), ("7m", 1)):
            periods = monitor.history(every=every, end=NOW - 9 * DAY)
            assert periods[0].start <= START + (70 - days) * DAY
            assert periods[0].start >= START + (70 - days * 1.1) * DAY
            assert periods[-1].end >= times[-1]
            assert_periods([each for each in periods if each.since is None], rows)
        view = monitor.history_view()
        assert view.extent()["focus"] == [START, START + 70 * DAY]
        chart = view.chart(HistoryQuery())
        assert (chart["every"], len(chart["points"])) == ("1d", 70)
        assert view.chart(HistoryQuery(None, times[-1] - 3600, times[-1]))["every"] == "1m"
        assert view.chart(HistoryQuery(None, times[-1] - 3 * DAY, times[-1]))["every"] == "1h"
        week = HistoryQuery(
            parse_period("1d"), START + DAY + 1, START + 8 * DAY, by="shop", value="69"
        )
        totals = view.total(week)
        assert [(each.start, each.end) for each in totals] == [(START + DAY, START + 8 * DAY)] * 2
        assert_periods(totals, rows)
        with pytest.raises(InputError, match="periods of 1m are kept only from 2021-03-10"):
            monitor.history(every="1m", end=START + DAY)


def test_days_expire_and_leave_the_disk(tmp_path):
    with Monitor(state=tmp_path, history="10d", clock=lambda: NOW) as monitor:
        for month in range(4):
            feed(monitor, START + (month * 30 + np.linspace(0, 29.99, 20_000)) * DAY)
            monitor.save()
        feed(monitor, np.array([START, 0.0]))
        days = monitor.history()
        assert [each.start for each in days] == [START + n * DAY for n in range(109, 120)]
    with closing(sqlite3.connect(tmp_path / "streameval.sqlite")) as database:
        (parts,) = database.execute("SELECT count(*) FROM on_demand").fetchone()
    assert 25 + 11 < parts < 45


def test_a_view_outlives_the_parts_that_later_commits_replace(tmp_path):
    with Monitor(state=tmp_path, clock=lambda: NOW) as monitor:
        times = START + np.linspace(0, DAY - 1, 20_000)
        rows = feed(monitor, times)
        monitor.save()
        monitor.save()
        view = monitor.history_view()
        feed(monitor, times, 1)
        monitor.save()
        assert_periods(list(view.results(HistoryQuery(parse_period("6h")))), rows)
        assert monitor.history()[0].outcomes == 40_000


def test_a_checkpoint_writes_only_what_changed(tmp_path, monkeypatch):
    written, commit = [], Store.commit

    def counting(store, changes):
        written.append(sum(len(v or b"") for k, v in changes.items() if "/history/" in k))
        commit(store, changes)

    monkeypatch.setattr(Store, "commit", counting)
    with Monitor(state=tmp_path, by="shop", clock=lambda: NOW) as monitor:
        feed(monitor, START + np.linspace(0, 300 * DAY, 100_000))
        monitor.save()
        year = sum(written)
        for rows, most in ((0, 0), (10, 1000), (40_000, year / 20)):
            written.clear()
            if rows:
                feed(monitor, np.full(rows, START + 100 * DAY))
            monitor.save()
            assert sum(written) <= most


def test_a_damaged_part_is_reported(tmp_path):
    with Monitor(state=tmp_path) as monitor:
        feed(monitor, np.full(10, START))
    with closing(sqlite3.connect(tmp_path / "streameval.sqlite")) as database, database:
        database.execute("UPDATE on_demand SET value = zeroblob(9)")
    with Monitor(state=tmp_path) as monitor, pytest.raises(StateError, match="is damaged"):
        monitor.history()


def test_periods_mature_by_the_delays_seen_and_are_estimated_until_then():
    random, now = np.random.default_rng(0), START + 10 * DAY
    times, score = np.linspace(START, now - 1, 4000), random.random(4000)
    truth = random.random(4000) < score
    with Monitor(clock=lambda: now) as monitor:
        for id, time in enumerate(times):
            monitor.log_prediction(id, score=score[id], timestamp=time, version=1 + (id >= 2000))
        for id, time in enumerate(times):
            if id % 5 and time + 3.5 * DAY < now:
                monitor.log_label(id, truth[id], timestamp=time + 3.5 * DAY)
        days = monitor.history()
        chart = monitor.history_view().chart(HistoryQuery(parse_period("1d")))
    assert [each.mature for each in days] == [True] * 6 + [False] * 4
    coverage = [each.label_coverage for each in days]
    assert coverage == pytest.approx([0.8] * 6 + [0.4, 0, 0, 0], abs=0.01)
    assert not any(each.estimates for each in days[:6])
    assert [each.estimates["accuracy"] for each in days[6:]] == pytest.approx([0.75] * 4, abs=0.04)
    assert chart["versions"] == [{"time": START + 5 * DAY, "version": "2"}]
    assert chart["points"][-1]["metrics"]["accuracy"] is None
    band = chart["points"][0]["bands"]["accuracy"]
    assert 0.5 < band["low"] < 0.75 < band["high"] < 0.9


def test_a_label_for_an_untimed_prediction_goes_to_when_that_was_read():
    now = [START]
    with Monitor(clock=lambda: now[0]) as monitor:
        monitor.log_prediction("a", 1)
        for label in (0, 1):
            now[0] += DAY
            monitor.log_label("a", label)
            days = [(each.start, each.outcomes, each.accuracy) for each in monitor.history()]
            assert days == [(START, 1, label)]


def test_what_is_added_at_a_restart_says_since_when(tmp_path):
    now = [START]
    with Monitor(state=tmp_path, window="1h", clock=lambda: now[0]) as monitor:
        monitor.log_prediction("a", 1, shop=1, timestamp=START + 60 - DAY)
        monitor.update(1, 1, timestamp=START - 5)
    options = {"window": ["1h", "2h", 2], "by": "shop", "clock": lambda: now[0]}
    for _ in range(2):
        with Monitor(state=tmp_path, **options) as monitor:
            monitor.log_prediction("b", 1, shop=1, label=1, timestamp=START - 1)
            since = {(bool(r.slice), r.window): r.since for r in monitor.snapshot().results}
            assert {key for key, time in since.items() if time != START - 5} == {
                (False, None),
                (False, "1h"),
            }
            assert [r.since for r in monitor.history(by="shop")] == [None, START - 5]
    with Monitor(state=tmp_path, **options) as monitor:
        now[0] += 7200
        monitor.update(1, 1, shop=1)
        assert [r.slice for r in monitor.snapshot().results if r.since] == [("shop", "1")]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_state_begins_its_history_with_the_next_prediction(release, tmp_path):
    unpack(release, "monitor", tmp_path)
    with scenarios.open_monitor(tmp_path) as monitor:
        before = monitor.snapshot().models
    with scenarios.open_monitor(tmp_path) as monitor:
        scenarios.feed_monitor(monitor, scenarios.AFTER)
        for name, model in monitor.snapshot().models.items():
            assert monitor.history_view(name).extent()["since"] == before[name].last_prediction_time
            days, new = monitor.history(name), model.predictions - before[name].predictions
            assert sum(day.predictions for day in days) == sum(day.outcomes for day in days) == new


def test_too_many_slices_and_classes_lose_their_scores_in_minutes_and_say_so():
    random, monitor = np.random.default_rng(0), Monitor(by="shop")
    scores, truth = random.dirichlet(np.ones(20), 3000), random.integers(20, size=3000)
    monitor.update_many(truth, None, scores, timestamp=START, shop=np.arange(3000) % 30)
    whole, minute, *_ = monitor.history(every="1m", by="shop")
    exact = roc_auc_score(truth, scores, multi_class="ovr")
    assert whole.roc_auc == pytest.approx(exact, abs=whole.roc_auc_error_bound)
    assert np.isnan(minute.roc_auc)
    assert "keeps no per-class scores" in minute.notes[-1]
    assert monitor.history(by="shop")[1].roc_auc > 0


def test_a_capital_m_is_refused_as_ambiguous():
    with pytest.raises(SettingsError, match="minutes or months"):
        Monitor(history="6M")
    with pytest.raises(ValueError, match="minutes or months"):
        parse_period("1M")


def test_days_and_times_without_a_zone_are_local(tmp_path):
    late = datetime(2021, 1, 1, 23, 45)
    with Monitor(timezone="Asia/Kolkata", state=tmp_path) as monitor:
        monitor.update(1, 1, timestamp=late)
        monitor.update_many([1], [1], timestamp=np.array([late], "datetime64[s]"))
        monitor.update_many([1], [1], timestamp=pl.Series([late.replace(tzinfo=UTC)]))
        days = [(each.start + 5.5 * 3600, each.outcomes) for each in monitor.history()]
    assert days == [(START, 2), (START + DAY, 1)]
    with pytest.raises(StateError, match="timezone was Asia/Kolkata"):
        Monitor(state=tmp_path)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_slice_with_a_narrow_range_of_scores_keeps_its_auc(tmp_path, classes):
    random, size = np.random.default_rng(0), 12_000
    scores, shop = random.dirichlet(np.full(classes, 0.5), size), random.integers(4, size=size)
    truth = (random.random(size)[:, None] > scores.cumsum(axis=1)[:, :-1]).sum(axis=1)
    width = np.array([1, 1, 1e-2, 1e-6])[shop, None]
    width[::500] = 1  # A few scores lie outside the range.
    centre = np.array([0.3, 0.7] if classes == 2 else [0.2, 0.3, 0.5])
    scores = centre + width * (scores - centre)
    given = scores[:, 1] if classes == 2 else scores
    times = START + np.linspace(0, 50, size)
    options = {"by": "shop", "state": tmp_path, "clock": lambda: NOW, "drift_detector": "none"}
    for part in np.split(np.arange(size), [3, 8000, 8050]):
        with Monitor(**options) as monitor:
            monitor.update_many(
                truth[part], None, given[part], timestamp=times[part], shop=shop[part]
            )
    with Monitor(**options) as monitor:
        for value in range(4):
            exact = roc_auc_score(truth[shop == value], given[shop == value], multi_class="ovr")
            alone = monitor.history(by="shop", value=value)
            for periods in (alone, monitor.history(every="1h", by="shop")):
                (result,) = (each for each in periods if each.slice == ("shop", str(value)))
                assert abs(result.roc_auc - exact) <= result.roc_auc_error_bound + 1e-9
                assert result.roc_auc == pytest.approx(exact, abs=0.02)


def test_stored_days_begin_in_the_middle_of_an_hour_where_the_zone_says_so(tmp_path):
    midnight = 1_700_073_000  # in India, at 18:30 UTC
    times = midnight + np.arange(-40_000, 60_000) / 100
    with Monitor(state=tmp_path, timezone="Asia/Kolkata", by="shop") as monitor:
        monitor.update_many(np.ones(len(times)), np.ones(len(times)), timestamp=times, shop="a")
    with Monitor(state=tmp_path, timezone="Asia/Kolkata", by="shop") as monitor:
        assert [day.outcomes for day in monitor.history(by="shop")] == [40_000, 60_000] * 2
        assert [hour.outcomes for hour in monitor.history(every="1h")] == [100_000]
