"""Alerts on traffic with cycles and wander, beside ADWIN and NannyML's rule.

NannyML's rule flags a chunk whose accuracy is three standard deviations under the mean of the
reference chunks, here those of the first week. A run of flagged chunks counts as one alert, as does
each change that ADWIN signals. ADWIN is slow, so at 1 outcome a second the peers run on 3 seeds.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
from river.drift import ADWIN

from benchmarks.harness import Row, main
from testkit.data import DATA
from testkit.drift_streams import alerts, monitor
from testkit.timed_streams import DAY, HOUR, SHAPES, read_flights, traffic, with_drop

HEALTHY_DAYS, FIRST_DAYS = 28, 8
TUNED = ("daily cycle", "worse weekends", "cycling class mix", "hourly wobble", "all together")
SLICES = ["carrier", "origin"]


def adwin(batch, wrong):
    detector, found = ADWIN(), []
    for row, error in enumerate(wrong.tolist()):
        detector.update(error)
        if detector.drift_detected:
            found.append(row)
    return batch.time[found]


def three_deviations(batch, wrong, seconds):
    chunk = ((batch.time - batch.time[0]) // seconds).astype(int)
    sizes = np.bincount(chunk)
    rates, ends = np.bincount(chunk, wrong)[sizes > 0] / sizes[sizes > 0], np.flatnonzero(sizes) + 1
    is_reference = ends * seconds <= 7 * DAY
    flagged = ~is_reference & (rates > rates[is_reference].mean() + 3 * rates[is_reference].std())
    return batch.time[0] + seconds * ends[np.diff(flagged * 1, prepend=0) > 0]


def alarms(batch, peers=True, **options):
    """The times of each method's alerts, and our detector."""
    drift = monitor(batch, **options)
    found = {"ours": np.array([alert.fired_at for alert in alerts(drift)])}
    if peers:
        wrong = batch.label.codes != batch.prediction.codes
        found["ADWIN"] = adwin(batch, wrong)
        found["NannyML by hour"] = three_deviations(batch, wrong, HOUR)
        found["NannyML by day"] = three_deviations(batch, wrong, DAY)
    return found, drift


def delay_row(work, runs, unit, target):
    """``runs`` pairs each method's alarms with the start of the fall."""
    delays = defaultdict(list)
    for found, start in runs:
        for name, times in found.items():
            delays[name].append((times[times > start].min(initial=np.inf) - start) / unit)
    ours = np.array(delays.pop("ours"))
    figure = f"median {np.median(ours):.1f}, worst {ours.max():.1f}; "
    figure += f"{sum(ours <= target)} of {len(ours)} in time"
    peers = "; ".join(f"{name} {np.median(each):.1f}" for name, each in delays.items())
    return Row(
        work, figure, f"≤ {target}", bool((ours <= target).all()), peers.replace("inf", "not found")
    )


def shape_rows(shape, rate, seeds) -> Iterator[Row]:
    runs, early, late, shifts = [], [], defaultdict(list), []
    for seed in seeds:
        batch = traffic(
            seed, shape, rate, HEALTHY_DAYS + 2, lambda days: 0.05 * (days >= HEALTHY_DAYS)
        )
        found, drift = alarms(batch, peers=shape in TUNED and (rate < 1 or seed in seeds[:3]))
        settled, start = batch.time[0] + FIRST_DAYS * DAY, batch.time[0] + HEALTHY_DAYS * DAY
        runs.append((found, start))
        early.append(sum(found["ours"] < settled))
        shifts.append(sum(each.fired_at < start for each in alerts(drift, "prediction")))
        for name, times in found.items():
            late[name].append(sum((times >= settled) & (times <= start)))
    ours = np.mean(late.pop("ours"))
    work = f"{shape.capitalize()}, {rate:g} a second"
    peers = [f"{name} {np.mean(each):.1f}" for name, each in late.items()]
    yield Row(
        f"{work}: most alerts in 8 days; mean after",
        f"{max(early)}; {ours:.2f}",
        "≤ 2; < 0.2",
        bool(max(early) <= 2 and ours < 0.2),
        "; ".join([*peers, f"at most {max(shifts)} prediction alerts"]),
    )
    yield delay_row(f"{work}: hours to find a drop of 0.05", runs, HOUR, 6 if rate == 1 else 24)


def lasting(batch):
    """Only an alert that never recovers has found a lasting fall."""
    times = [each.fired_at for each in alerts(monitor(batch)) if each.resolution != "recovered"]
    return {"ours": np.array(times)}


def early_drop_row(shape, rate, seeds) -> Row:
    runs = []
    for seed in seeds:
        begins = np.random.default_rng([9, seed]).uniform(0.25, 3)
        batch = traffic(seed, shape, rate, 24, lambda days, b=begins: 0.05 * (days >= b))
        # An alert for the first night may run on into the drop.
        found = {"ours": np.maximum(lasting(batch)["ours"], batch.time[0] + begins * DAY + 1)}
        runs.append((found, batch.time[0] + begins * DAY))
    work = f"{shape.capitalize()}, {rate:g} a second: days to find a drop in the first 3 days"
    return delay_row(work, runs, DAY, 21)


def further_drop_row(shape, rate, seeds) -> Row:
    runs = []
    for seed in seeds:
        batch = traffic(seed, shape, rate, 24, lambda d: 0.04 * (d >= 14) + 0.06 * (d >= 20))
        runs.append((lasting(batch), batch.time[0] + 20 * DAY))
    work = f"{shape.capitalize()}, {rate:g} a second: days to find a drop of 0.06 after one of 0.04"
    return delay_row(work, runs, DAY, 4)


def partial_recovery_row(rest, seeds) -> Row:
    ended, runs = 0, list(product(("steady", "hourly wobble", "all together"), (0.1, 1), seeds))
    for shape, rate, seed in runs:
        batch = traffic(seed, shape, rate, 18, lambda d: np.where(d < 14.5, 0.3, rest) * (d >= 14))
        own = (each for each in alerts(monitor(batch)) if each.fired_at > batch.time[0] + 14 * DAY)
        ended += any(each.resolution == "recovered" for each in own)
    work = f"Alerts that end within 3.5 days when a drop of 0.3 eases to {rest}"
    return Row(work, f"{ended} of {len(runs)}", "none", not ended)


def slow_and_early_falls(seeds) -> Iterator[Row]:
    for rate in (0.1, 1):
        for shape in ("daily cycle", "hourly wobble", "all together"):
            yield further_drop_row(shape, rate, seeds)
        for shape in ("daily cycle", "all together"):
            yield early_drop_row(shape, rate, seeds)
        runs = []
        for seed in seeds:
            begins = 10 * (seed % 2)
            batch = traffic(
                seed,
                "daily cycle",
                rate,
                begins + 26,
                lambda d, b=begins: 0.002 * np.maximum(d - b, 0),
            )
            runs.append((lasting(batch), batch.time[0] + begins * DAY))
        yield delay_row(f"Days to find a decay of 0.002 a day, {rate:g} a second", runs, DAY, 25)
        runs = []
        for seed in seeds:
            begins = 0.1 + 0.8 * seed / len(seeds) % 0.8
            batch = traffic(seed, "all together", rate, 1, lambda days, b=begins: 0.4 * (days >= b))
            start = batch.time[0] + begins * DAY
            # An alert from the five minutes before, if it is still active, stands for the collapse.
            active = [
                a.fired_at
                for a in alerts(monitor(batch))
                if a.fired_at > start - 300 and not 0 < (a.resolved_at or 0) < start
            ]
            runs.append(({"ours": np.maximum(active, start + 1e-3)}, start))
        yield delay_row(
            f"Outcomes to find a collapse of 0.4 on the first day, {rate:g} a second",
            runs,
            1 / rate,
            200,
        )


def flight_rows(seeds) -> Iterator[Row]:
    folder = DATA / "nyc-flights"
    if not folder.is_dir():
        yield Row("The flights", f"not run: no data at {folder}")
        return
    flights = read_flights(folder)
    for by in ([], SLICES):
        found, drift = alarms(flights if by else flights.replace(slices={}), peers=not by, by=by)
        active = np.zeros(flights.size, bool)
        for alert in alerts(drift):
            active[alert.fired_at_outcome : alert.resolved_at_outcome] = True
        count = len(found.pop("ours"))
        yield Row(
            "The flights" + " by carrier and origin" * bool(by) + ": quality alerts",
            f"{count}, active for {active.mean():.1%} of rows",
            "≤ 8, ≤ 10%",
            bool(count <= 8 and active.mean() <= 0.1),
            "; ".join(f"{name} {len(times)}" for name, times in found.items()),
        )
    carriers = flights.slices["carrier"]
    largest = np.bincount(carriers.codes).argsort()[-5:]
    for drop, days, by in ((0.4, 1, []), (0.2, 6, []), (0.1, 30, []), (0.2, 10, SLICES)):
        runs = []
        for seed in seeds:
            random = np.random.default_rng([8, seed])
            start = flights.time[0] + random.uniform(30, 330) * DAY
            rows = (flights.time >= start) & ((carriers.codes == largest[seed % 5]) if by else True)
            batch = with_drop(flights, random, drop, rows)[flights.time < start + 3 * days * DAY]
            runs.append((alarms(batch if by else batch.replace(slices={}), by=by)[0], start))
        whose = "one large carrier's" if by else "a"
        yield delay_row(f"The flights: days to find {whose} drop of {drop}", runs, DAY, days)


def run(scale: float) -> Iterator[Row]:
    logging.getLogger("streameval.drift").setLevel(logging.ERROR)
    seeds = range(100, 100 + max(round(20 * scale), 2))
    yield from flight_rows(seeds)
    yield from slow_and_early_falls(seeds)
    yield from (partial_recovery_row(rest, seeds) for rest in (0.05, 0.03))
    for shape in (*TUNED, *(name for name in SHAPES if name not in TUNED)):
        for rate in (0.1, 1):
            yield from shape_rows(shape, rate, seeds)


if __name__ == "__main__":
    main(run)
