"""Patterns, bands and the ways in which alerts end, as people and the page get them."""

import io
import logging
import re
from dataclasses import replace

import pytest
from rich.console import Console

from streameval import Monitor
from streameval.batch import Reading
from streameval.export.terminal.report import print_report
from streameval.history import report_chart
from streameval.pipeline.status_log import StatusLog
from streameval.settings import load_settings
from streameval.status import Alert, Explanation
from streameval.web import views
from streameval.web.timeline import timeline_view
from testkit.timed_streams import traffic


@pytest.fixture(scope="module")
def nightly_dip():
    monitor = Monitor.from_settings(load_settings(every="1d"), live=False)
    monitor.add(Reading(traffic(0, "a dip from 01:00 to 05:00", 0.3, 8)), "log", "predictions")
    monitor.finish()
    return monitor.snapshot()


def printed(snapshot):
    console = Console(file=io.StringIO(), width=200)
    print_report(snapshot, console)
    return console.file.getvalue()


def test_the_terminal_shows_the_pattern_and_each_periods_band(nightly_dip):
    text = printed(nightly_dip)
    assert re.search(r"Accuracy is 0\.0\d lower from 01:00 to 05:00 on most days", text)
    assert "Expected" in text
    band = next(each for each in nightly_dip.models["default"].drift.bands)
    assert f"{band.low:.3f} to {band.high:.3f}" in text


def test_the_log_tells_of_a_pattern_once(nightly_dip, caplog):
    log = StatusLog()
    with caplog.at_level(logging.INFO, "streameval"):
        log.log_notes(nightly_dip)
        log.log_notes(nightly_dip)
    assert sum("Accuracy is 0.0" in line for line in caplog.messages) == 1


def test_the_page_gets_the_pattern_and_the_band(nightly_dip):
    status, period = nightly_dip.models["default"], nightly_dip.results[5]
    assert "01:00 to 05:00" in views.model_view(status)["remarks"][0]
    points = timeline_view(report_chart(nightly_dip, "default"))["periods"]
    low, high = next(p for p in points if p["start"] == period.start)["expected"]["accuracy"]
    assert low < period.accuracy < high


@pytest.mark.parametrize(
    ("resolution", "state", "words"),
    [("recovered", "resolved", "resolved"), ("reset", "closed", "closed by a reset")],
)
def test_only_a_recovery_is_called_resolved(nightly_dip, resolution, state, words):
    status, why = nightly_dip.models["default"], Explanation("", 0.9, 0.5)
    alert = Alert("default", None, "precision", 1, 2, why, class_name="1", resolution=resolution)
    status = replace(status, drift=replace(status.drift, alerts=(alert,)))
    text = printed(replace(nightly_dip, models={"default": status}))
    assert f"{state} Precision of class 1: fired at outcome 1, {words} at outcome 2" in text
    assert views.model_view(status)["alerts"][0]["closed_as"] == words
