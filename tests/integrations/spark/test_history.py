"""History on Spark, with no JVM, against a `Monitor` that gets the same rows."""

import random

import pytest

from streameval import Monitor
from streameval.history import HistoryQuery
from streameval.utils.units import parse_period
from tests.integrations.spark.test_meaning import (  # noqa: F401
    DAY,
    HOUR,
    START,
    fake_spark,
    label,
    prediction,
)

pytestmark = pytest.mark.spark


def periods(view, every):
    return {
        (each.start, each.slice): (each.predictions, each.confusion, each.mature)
        for each in view.results(HistoryQuery(parse_period(every), by="region"))
    }


def view_of(spark, now):
    from contextlib import nullcontext

    return spark.checkpoint.driver.history_view("m", now, nullcontext())


def test_late_and_corrected_labels_reach_their_periods_through_restarts(fake_spark):  # noqa: F811
    rng, now = random.Random(0), START
    spark, monitor = fake_spark(by="region"), Monitor(by="region", clock=lambda: now)
    for step in range(5):
        now = START + step * 9 * HOUR
        made = [
            prediction(40 * step + n, now - n * 500, rng.random(), region="ab"[n % 2])
            for n in range(40)
        ]
        ids = rng.sample(range(40 * step), 20) if step else []
        labels = [label(id, rng.randrange(2), now) for id in ids]
        spark.run(now, made, labels)
        spark.restart()
        for each in made:
            monitor.log_prediction(**each)
        for each in labels:
            monitor.log_label(**each)
        monitor.snapshot()
    for every in ("1d", "1h", "10m"):
        assert periods(view_of(spark, now), every) == periods(monitor.history_view(), every)
    assert sum(each.predictions for each in monitor.history()) == 200
    monitor.close()


def test_an_assumed_label_counts_only_after_its_wait(fake_spark):  # noqa: F811
    spark = fake_spark(by="region", assume_label="0", label_wait="2d", window="1d")
    for day in range(6):
        now = START + day * DAY
        made = [prediction(2 * day, now), prediction(2 * day + 1, now)]
        spark.run(now, made, [label(2 * day, 1, now)])
    days = list(view_of(spark, now).results(HistoryQuery(parse_period("1d"))))
    assert [each.predictions for each in days] == [2] * 6
    assert [each.outcomes for each in days] == [2, 2, 2, 0, 0, 0]
    assert [each.mature for each in days] == [True] * 3 + [False] * 3
