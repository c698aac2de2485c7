"""New rows whose times keep them out of the shortest window are explained."""

import json
from datetime import UTC, datetime

import pytest

from streameval import Monitor
from streameval.batch import Chunk
from streameval.formats import Reader
from streameval.settings import Feed, load_settings

NOON = datetime(2027, 1, 2, 12, tzinfo=UTC).timestamp()
LOCAL, DATE = {"timestamp": "2027-01-02 07:00:00"}, {"date": "2027-01-02"}


def notes_after(fields, arrivals=(0, 15), backlog=False, behind=False, idle=0, **options):
    settings, now = load_settings(**options), NOON
    reader = Reader(Feed("log.jsonl", "predictions", settings))
    with Monitor.from_settings(settings, live=True, clock=lambda: now) as monitor:
        for seconds, each in zip(arrivals, fields, strict=False):
            now = NOON + seconds
            line = json.dumps({"label": 1, "prediction": 1} | each).encode()
            for reading in reader.read([Chunk(line, "s", "log.jsonl", backlog=backlog)]):
                monitor.add(reading, "log.jsonl", "predictions")
            monitor.advance(behind)
        now += idle
        monitor.advance()
        return monitor.snapshot().models["default"].notes


@pytest.mark.parametrize(("fields", "age"), [(LOCAL, "5.0 hours"), (DATE, "12.0 hours")])
def test_rows_that_all_miss_the_window_are_explained(fields, age):
    [note] = notes_after([fields] * 2)
    assert all(part in note for part in (age, "5m window", "--timezone", "--time-field"))


@pytest.mark.parametrize(
    "change",
    [
        {"timezone": "America/New_York"},
        {"window": "24h"},
        {"window": "100rows"},
        {"backlog": True},
        {"behind": True},
        {"arrivals": (0, 1)},
        {"idle": 600},
    ],
)
def test_nothing_is_said_unless_late_rows_keep_arriving(change):
    assert not notes_after([LOCAL] * 2, **change)


@pytest.mark.parametrize("on_time", [{"timestamp": NOON + 30}, {}])
def test_a_row_on_time_ends_the_note(on_time):
    assert not notes_after([LOCAL, LOCAL, on_time], arrivals=(0, 15, 30))
