"""Logs and alerts for the page to show, and ways to read what it draws."""

from dataclasses import replace

import numpy as np
import pytest

from streameval.status import Alert, Explanation
from streameval.web.report import write_html

HOUR, DAY = 3600, 86_400
START = 1_704_067_200  # 2024-01-01 00:00 UTC


def daily_records(days, rows_a_day=100, start=START, **fields):
    """Rows in each of these days. Accuracy differs from day to day, so that days can be told."""
    random = np.random.default_rng(0)
    for day in days:
        for row in range(rows_a_day):
            label = int(random.random() < 0.4)
            prediction = label if random.random() < 0.95 - 0.03 * (day % 7) else 1 - label
            yield {
                "timestamp": start + DAY * (day + row / rows_a_day),
                "label": label,
                "prediction": prediction,
                "score": (prediction + random.random()) / 2,
                "region": ("eu", "us")[row % 2],
                **fields,
            }


def accuracy_text(records, start, end):
    right = [r["label"] == r["prediction"] for r in records if start <= r["timestamp"] < end]
    return f"{np.mean(right):.3f}"


def alert(start, end=None, text="Accuracy fell.", model="default", slice=None):
    explanation = Explanation(text, 0.9, 0.7, onset_time=start)
    resolved = None if end is None else 2
    return Alert(
        model, slice, "accuracy", 1, resolved, explanation, fired_at=start, resolved_at=end
    )


def with_alerts(snapshot, *alerts):
    """The page is tested on alerts whose times are known, whatever the detectors would find."""
    models = {}
    for name, model in snapshot.models.items():
        own = tuple(each for each in alerts if each.model == name)
        models[name] = replace(model, drift=replace(model.drift, alerts=own))
    return replace(snapshot, models=models)


def report_url(snapshot, folder):
    write_html(snapshot, folder / "report.html")
    return (folder / "report.html").as_uri()


def chart_range(tab):
    tab.locator("#history .main-svg").first.wait_for()
    return tab.locator("#history .chart").evaluate("chart => chart.layout.xaxis.range")


def expect_range(tab, start, end, slack=0.01):
    """Wait until the history chart shows this range, within a share of its length."""
    near = pytest.approx([start, end], abs=slack * (end - start))
    for _ in range(300):
        if chart_range(tab) == near:
            return
        tab.wait_for_timeout(100)
    assert chart_range(tab) == near


def drawn(tab, name):
    """The x and y of a layer's line, with None at each break."""
    chart_range(tab)
    script = "(chart, name) => chart.data.find((trace) => trace.name === name)"
    trace = tab.locator("#history .chart").evaluate(script, name)
    return trace and list(zip(trace["x"], trace["y"], strict=True))


def place_of(tab, time):
    """Where a time is on the screen."""
    start, end = chart_range(tab)
    surface = tab.locator("#history .surface")
    surface.scroll_into_view_if_needed()
    box = surface.bounding_box()
    return box["x"] + box["width"] * (time - start) / (end - start), box["y"] + box["height"] / 2


def expect_mark(tab, kind, start, end):
    box = tab.locator(f"#history .mark.{kind}").bounding_box()
    ends = [place_of(tab, time)[0] for time in (start, end)]
    assert [box["x"], box["x"] + box["width"]] == pytest.approx(ends, abs=4)
