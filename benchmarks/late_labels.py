"""Early alerts on labels that come days late, in a monitor fed daily and in a report."""

import logging
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Row, main
from testkit.late_labels import DAY, START, fraud, reviews

CHARGEBACKS = {"assume_label": 0, "label_wait": "45d"}
FALL = ((0, 0.65), (25, 0.28))


def watched(stream, days, **options):
    """The day on which each alert was first seen."""
    seen = []
    for day, monitor in stream.watch(days, **options):
        seen += [day] * (len(monitor.snapshot().alerts) - len(seen))
    return seen


def found(work, days, by):
    days = np.array([each[0] if each else np.inf for each in days])
    figure = f"{np.count_nonzero((days > 25) & (days <= by))} of {len(days)}"
    detail = f"median day {np.median(days):.1f}, latest {days.max():.1f}"
    return Row(work, figure, f"by day {by}", bool(((days > 25) & (days <= by)).all()), detail)


def quiet(work, alerts):
    return Row(work, f"{sum(alerts)} alerts in {len(alerts)} runs", "none", not sum(alerts))


def run(scale: float) -> Iterator[Row]:
    logging.disable(logging.WARNING)
    seeds = range(200, 200 + max(round(20 * scale), 1))
    for cycles in (False, True):
        shape = "Chargebacks with cycles" if cycles else "Chargebacks"
        live, reports, healthy = [], [], []
        for seed in seeds:
            stream = fraud(seed, 50, FALL, cycles)
            live.append(watched(stream, 50, **CHARGEBACKS))
            alerts = stream.report(45, **CHARGEBACKS).alerts
            reports.append([(alert.fired_at - START) / DAY for alert in alerts])
            stream = fraud(seed, 90, cycles=cycles)
            alerts = stream.report(60, **CHARGEBACKS).alerts
            healthy.append(len(watched(stream, 90, **CHARGEBACKS)) + len(alerts))
        yield found(f"{shape}, recall 0.65 → 0.28 on day 25: `watch`", live, 45)
        yield found("The same: `report` on logs that end on day 45", reports, 45)
        yield quiet("The same, healthy: `watch` for 90 days and `report` on 60", healthy)
    for slow in ("wrong", "right", "positive"):
        healthy, errors, naive = [], [], []
        for seed in seeds:
            stream = reviews(seed, 30, slow)
            report, right = stream.report(30), stream.truth == stream.prediction
            healthy.append(len(watched(stream, 30, floor="accuracy=0.89")) + len(report.alerts))
            errors.append(report.result().accuracy - right.mean())
            naive.append(right[stream.between(0, 30)[1]].mean() - right.mean())
        row = quiet(f"Healthy for 30 days, with slower labels for {slow} rows", healthy)
        bias = f"`report` is off by {np.mean(errors):+.4f}; with every label, {np.mean(naive):+.4f}"
        yield Row(row.work, row.figure, row.target, row.met, bias)


if __name__ == "__main__":
    main(run)
