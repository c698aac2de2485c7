"""Cycles and wander are normal. A lasting fall is not, however slowly or early it comes."""

from types import SimpleNamespace

import numpy as np
import pytest

from streameval.batch import Batch
from streameval.status import Slice
from testkit.drift_streams import alerts, feed, labels_only, monitor, sliced
from testkit.timed_streams import DAY, HOUR, MONDAY, read_flights, traffic, with_drop
from tests.drift.test_state import cut, restarted, save, timeline


def days_of(found, batch):
    return [(alert.fired_at - batch.time[0]) / DAY for alert in found]


def nightly(random, days, fall=lambda days: 0, start=MONDAY, rate=0.2):
    """Accuracy is 0.92, and 0.04 lower from 01:00 to 05:00."""
    times = start + np.arange(int(days * DAY * rate)) / rate
    accuracy = 0.92 - 0.04 * ((times / HOUR - 1) % 24 < 4) - fall((times - start) / DAY)
    return labels_only(random, len(times), accuracy).replace(time=times)


@pytest.fixture
def random():
    return np.random.default_rng(5)


@pytest.mark.parametrize(
    "shape", ["daily cycle", "worse weekends", "cycling class mix", "hourly wobble", "all together"]
)
@pytest.mark.parametrize("rate", [0.1, 1])
def test_a_healthy_model_is_quiet_and_a_lasting_drop_raises_a_prompt_and_lasting_alert(shape, rate):
    batch = traffic(1, shape, rate, 24, lambda days: 0.05 * (days >= 18))
    drift = monitor(batch)
    early = [alert for alert in alerts(drift) if alert.fired_at < batch.time[0] + 18 * DAY]
    drop = alerts(drift)[len(early)]
    assert len(early) <= 2
    assert max(days_of([*early, *alerts(drift, "prediction")], batch), default=0) < 8
    assert 18 < days_of([drop], batch)[0] < 18 + (0.25 if rate == 1 else 1)
    assert drop.resolution is None


@pytest.mark.parametrize("begins", [0, 30])
def test_slow_decay_under_a_cycle_is_found_before_it_totals_five_points(begins):
    batch = traffic(2, "daily cycle", 0.1, begins + 25, lambda d: 0.002 * np.maximum(d - begins, 0))
    last = alerts(monitor(batch))[-1]
    assert (last.resolution, days_of([last], batch)[0] > begins + 4) == (None, True)


@pytest.mark.parametrize(
    ("shape", "begins", "found_by"),
    [
        ("daily cycle", 0.3, 4),
        ("daily cycle", 1, 5),
        ("hourly wobble", 0.3, 4),
        ("all together", 2, 17),
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_a_fall_that_the_first_days_hid_is_found_and_never_learned(shape, begins, found_by, seed):
    batch = traffic(seed, shape, 0.1, 35, lambda days: 0.05 * (days >= begins))
    lasting = [alert for alert in alerts(monitor(batch)) if alert.resolution != "recovered"]
    assert begins < days_of(lasting, batch)[0] < found_by
    assert lasting[-1].resolution is None


def test_one_bad_day_does_not_make_the_week_before_it_look_good(random):
    drift = monitor(nightly(random, 11.5, lambda days: 0.06 * (days // 1 == 10)))
    assert alerts(drift)[-1].resolution == "recovered"
    week = SimpleNamespace(outcomes=100_000, window=None, start=MONDAY, end=MONDAY + 7 * DAY)
    [band] = [each for each in drift.bands([week]) if each.metric == "accuracy"]
    assert band.expected == pytest.approx(0.913, abs=0.003)


@pytest.mark.parametrize("seed", [104, 105, 117])
def test_a_start_on_a_good_weekend_is_no_lasting_fall(seed):
    found = alerts(monitor(traffic(seed, "better weekends", 0.1, 22)))
    assert [alert.resolution for alert in found] == ["recovered"]


def test_a_fall_stays_active_after_the_normal_hours_have_left_the_history(random):
    batch = nightly(random, 130, lambda days: 0.04 * (days >= 10), rate=0.05)
    [fall] = [each for each in alerts(monitor(batch)) if each.fired_at > MONDAY + 8 * DAY]
    assert fall.resolution is None


def test_a_first_hour_at_the_peak_of_a_cycle_does_not_leave_an_alert_stuck():
    found = alerts(monitor(traffic(13, "all together", 0.1, 28)))
    assert {alert.resolution for alert in found} == {"recovered"}


@pytest.mark.parametrize("day", [0.6, 12])
def test_a_collapse_does_not_wait_for_the_hour_to_end(day):
    batch = traffic(3, "all together", 1, day + 0.1, lambda days: 0.4 * (days >= day))
    assert 0 < alerts(monitor(batch))[-1].fired_at_outcome - day * DAY < 200


def test_an_incident_has_its_dates_and_does_not_hide_the_next_one(random):
    batch = nightly(random, 30, lambda days: 0.05 * np.isin(days // 1, (12, 13, 14, 24)))
    *_, first, second = alerts(monitor(batch))
    for alert, start, end in ((first, 12, 15), (second, 24, 25)):
        assert alert.explanation.onset_time == pytest.approx(MONDAY + start * DAY, abs=2 * HOUR)
        assert 0 < alert.resolved_at - (MONDAY + end * DAY) < 8 * HOUR
        assert alert.explanation.current == pytest.approx(0.863, abs=0.01)
        assert "is usual" in alert.explanation.text


def test_a_collapse_during_an_incident_opens_a_new_alert(random):
    batch = nightly(random, 16, lambda days: 0.03 * (days >= 10) + 0.3 * (days >= 15))
    *_, slight, collapse = alerts(monitor(batch))
    assert (slight.resolution, collapse.resolution) == ("superseded", None)
    assert 15 < days_of([collapse], batch)[0] < 15.02


@pytest.mark.parametrize(
    "shape", ["daily cycle", "hourly wobble", "ten-minute wobble", "wander that lasts for hours"]
)
@pytest.mark.parametrize("rate", [0.1, 1])
def test_a_slight_further_fall_opens_one_new_alert(shape, rate):
    batch = traffic(2, shape, rate, 23, lambda days: 0.04 * (days >= 14) + 0.06 * (days >= 20))
    first, further = (each for each in alerts(monitor(batch)) if each.resolution != "recovered")
    assert (first.resolution, further.resolution) == ("superseded", None)
    assert 20 < days_of([further], batch)[0] < 21


@pytest.mark.parametrize(
    ("shape", "rate", "seed"),
    [
        ("steady", 1, 8),
        ("steady", 1, 11),
        ("daily cycle", 0.1, 1),
        ("hourly wobble", 1, 2),
        ("all together", 0.1, 0),
    ],
)
def test_a_lucky_run_after_a_partial_recovery_does_not_end_the_alert(shape, rate, seed):
    batch = traffic(seed, shape, rate, 18, lambda d: np.where(d < 14.5, 0.3, 0.05) * (d >= 14))
    [fall] = [each for each in alerts(monitor(batch)) if each.fired_at > batch.time[0] + 14 * DAY]
    assert fall.resolution is None


@pytest.mark.parametrize(("shape", "seed"), [("daily cycle", 4), ("all together", 5)])
def test_a_collapse_in_several_steps_does_not_widen_a_young_band(shape, seed):
    def fall(days):
        return np.select([days < 10, days < 13, days < 15], [0, 0.3, 0.05], 0.25)

    batch = traffic(seed, shape, 0.1, 20, fall)
    found = [each for each in alerts(monitor(batch)) if each.fired_at > batch.time[0] + 10 * DAY]
    assert found[-1].resolution is None
    assert "recovered" not in {each.resolution for each in found}


@pytest.mark.parametrize("seed", [100, 118])
def test_the_alert_of_a_first_weekend_ends_on_monday(seed):
    [weekend] = alerts(monitor(traffic(seed, "worse weekends", 0.1, 11)))
    assert (weekend.resolved_at - MONDAY) / DAY % 7 < 1.1


def test_the_alert_of_a_lucky_first_hour_does_not_hide_a_later_fall():
    batch = traffic(110, "ten-minute wobble", 1, 30, lambda days: 0.05 * (days >= 28))
    assert days_of(alerts(monitor(batch)), batch)[-1] > 28


def test_a_dip_that_starts_to_come_every_night_stops_paging(random):
    batch = nightly(random, 40, lambda days: 0.05 * ((days >= 12) & (days % 1 > 0.75)))
    found = [day for day in days_of(alerts(monitor(batch)), batch) if day > 8]
    assert 12 < min(found) < 13
    assert len(found) <= 6


@pytest.mark.parametrize(
    ("zone", "hours"), [("UTC", "01:00 to 05:00"), ("Asia/Tokyo", "10:00 to 14:00")]
)
def test_the_pattern_is_put_in_words(random, zone, hours):
    [pattern, _] = monitor(nightly(random, 21), timezone=zone).status(0, False).patterns
    assert pattern.text == f"0.04 lower from {hours} on most days ({zone})"
    assert (pattern.metric, pattern.cycle) == ("accuracy", "daily")


def test_weekends_are_a_pattern_and_a_steady_model_has_none():
    found = monitor(traffic(0, "worse weekends", 0.1, 21)).status(0, False).patterns
    assert found[0].text == "0.03 lower on Saturday and Sunday in most weeks"
    assert monitor(traffic(0, "steady", 0.1, 21)).status(0, False).patterns == ()


def test_a_baseline_file_with_times_gives_the_pattern_from_the_first_night(random):
    reference = nightly(random, 14, start=MONDAY + 700 * DAY)
    stream = nightly(random, 4, lambda days: 0.04 * (days >= 3.5))
    found = {}
    for name, given in (("timed", reference), ("untimed", reference.replace(time=None))):
        drift = monitor()
        drift.set_baseline(given[random.permutation(given.size)])
        found[name] = days_of(alerts(feed(drift, stream)), stream)
    assert found["timed"] == [pytest.approx(3.6, abs=0.1)]
    assert found["untimed"][0] < 1


def test_a_slice_is_held_to_its_own_pattern(random):
    batch = nightly(random, 20)
    region, day = random.integers(4, size=batch.size), (batch.time - MONDAY) / DAY
    asleep = (region == 1) & (day % 1 > 0.5)
    batch = with_drop(
        with_drop(batch, random, 0.03, asleep), random, 0.06, (region == 2) & (day > 18)
    )
    found = alerts(monitor(sliced(batch, region, 4), by=["region"]))
    [late] = [alert for alert in found if alert.fired_at > MONDAY + 8 * DAY]
    assert late.fired_at > MONDAY + 18 * DAY
    assert [each.name for each in late.explanation.slices] == ["region=r2"]


def test_a_slice_that_the_others_leave_behind_has_not_fallen(random):
    worse, better = nightly(random, 24, lambda _: 0.06), nightly(random, 24)
    region = random.integers(4, size=worse.size)
    improved = (region > 0) & (worse.time > MONDAY + 14 * DAY)
    batch = Batch.concat([worse, better])[np.arange(worse.size) + worse.size * improved]
    found = alerts(monitor(sliced(batch, region, 4), by=["region"]))
    assert max(days_of(found, batch), default=0) < 8


def test_a_canary_is_held_to_the_band_of_its_model(random):
    batch = nightly(random, 18)
    canary = (batch.time > MONDAY + 12 * DAY) & (random.random(batch.size) < 0.1)
    last = alerts(monitor(sliced(with_drop(batch, random, 0.04, canary), canary, 2, "version")))[-1]
    assert (last.slice, last.resolution) == (Slice("version", "v1"), None)


def test_batching_restarts_and_reports_change_no_alert(random):
    batch = traffic(4, "all together", 0.1, 16, lambda days: 0.06 * ((days > 11) & (days < 13)))
    batch = sliced(batch, random.integers(3, size=batch.size), 3)
    expected = timeline(monitor(batch, by=["region"]))
    assert len(expected) >= 2
    drift, stored = monitor(by=["region"]), {}
    for part in cut(batch, random, 6_000):
        feed(drift, part).finish()
        drift = restarted(save(drift, stored), by=["region"])
    assert timeline(drift) == expected
    shuffled = batch[random.permutation(batch.size)]
    assert timeline(monitor(shuffled, live=False, by=["region"])) == expected


@pytest.mark.parametrize(("by", "day"), [([], 0), (["carrier", "origin"], 0), ([], 80)])
def test_a_year_of_flights_has_a_few_short_alerts(data, by, day):
    """The days from day 80 have an AUC that is never seen again."""
    flights = read_flights(data / "nyc-flights")
    flights = flights[flights.time >= flights.time[0] + day * DAY]
    found = alerts(monitor(flights, by=by))
    assert 1 <= len(found) <= 8
    active = sum((a.resolved_at_outcome or flights.size) - a.fired_at_outcome for a in found)
    assert active <= 0.1 * flights.size


@pytest.mark.parametrize("day", [226, 257, 264, 273])
def test_the_long_alerts_of_flights_that_start_in_their_best_month_are_true(data, day):
    """Accuracy is 0.94 in September, and falls month by month to 0.85 in December."""
    flights = read_flights(data / "nyc-flights")
    flights = flights[flights.time >= flights.time[0] + day * DAY]
    right = flights.label.codes == flights.prediction.codes
    first_weeks = right[flights.time < flights.time[0] + 21 * DAY].mean()
    spans = (right[a.fired_at_outcome : a.resolved_at_outcome] for a in alerts(monitor(flights)))
    assert 0.5 < max(rows.mean() for rows in spans if len(rows) > 6_000) < first_weeks - 0.015


@pytest.mark.parametrize(
    ("drop", "days", "carrier"), [(0.4, 1, None), (0.2, 6, None), (0.1, 30, None), (0.2, 10, "UA")]
)
def test_a_drop_in_the_flights_is_found_and_stays(data, random, drop, days, carrier):
    flights = read_flights(data / "nyc-flights")
    start, carriers = flights.time[0] + 140 * DAY, flights.slices["carrier"]
    rows = flights.time > start
    rows &= carriers.codes == carriers.values.index(carrier) if carrier else True
    found = alerts(
        monitor(with_drop(flights, random, drop, rows), by=["carrier"] if carrier else [])
    )
    first = next(alert for alert in found if alert.fired_at > start)
    assert first.fired_at < start + days * DAY
    assert not carrier or first.explanation.slices[0].name == f"carrier={carrier}"
    assert any(alert.resolution is None for alert in found)


def test_a_warm_up_does_not_widen_the_band(random):
    batch = nightly(random, 12, lambda days: 0.5 * (days < 0.25) + 0.05 * (days > 11))
    assert 11 < days_of(alerts(monitor(batch)), batch)[-1] < 11.25


def test_times_that_are_only_dates_give_a_band_by_day(data, random):
    flights = read_flights(data / "nyc-flights")
    flights = flights.replace(time=flights.time // DAY * DAY)
    assert len(alerts(monitor(flights))) <= 8
    start = flights.time[0] + 140 * DAY
    found = alerts(monitor(with_drop(flights, random, 0.2, flights.time >= start)))
    assert next(each.fired_at for each in found if each.fired_at >= start) <= start + 6 * DAY
