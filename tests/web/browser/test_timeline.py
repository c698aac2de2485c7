"""Zooming the live page's history from years to minutes, and what it shows there."""

import numpy as np
import pytest
from playwright.sync_api import expect

from streameval.monitor import Monitor
from tests.web.browser.pages import (
    DAY,
    HOUR,
    START,
    chart_range,
    drawn,
    expect_range,
    place_of,
)

END = START + 700 * DAY


@pytest.fixture(scope="module")
def two_years():
    """Sparse for two years and dense for the last two hours, where one minute is all wrong."""
    times = np.r_[START : END - 2 * HOUR : 4 * HOUR, END - 2 * HOUR : END : 6].astype(float)
    label = np.arange(len(times)) % 2
    wrong = (times >= END - 600) & (times < END - 540)
    monitor = Monitor(clock=lambda: END, by="region", drift_detector="none")
    prediction = label ^ wrong
    version = np.where(times < START + 300 * DAY, "v1", "v2")
    monitor.update_many(
        label, prediction, 0.2 + 0.6 * prediction, timestamp=times, region=label, version=version
    )
    return monitor


@pytest.fixture
def url(two_years, served):
    return served(two_years.snapshot, history=two_years.history_view)


def drag(tab, start, end):
    ends = [place_of(tab, time) for time in (start, end)]
    tab.mouse.move(*ends[0])
    tab.mouse.down()
    tab.mouse.move(*ends[1], steps=2)
    tab.mouse.up()


def test_the_mouse_zooms_from_years_to_one_minute_and_back(tab, url):
    tab.goto(url)
    expect_range(tab, START, END)
    expect(tab.locator("#history .head p")).to_contain_text("every 1w")
    expect(tab.locator("#history .mark.version")).to_have_text("v2")
    for length, every in ((30 * DAY, "3h"), (DAY * 0.9, "5m"), (HOUR, "1m")):
        drag(tab, END - length, END + length)
        expect(tab.locator("#history .head p")).to_contain_text(f"every {every},")
        expect_range(tab, END - length, END, slack=0.05)

    tab.mouse.click(*place_of(tab, END - 570))
    expect(tab.locator("#period b")).to_have_text("2025-11-30 23:50 to 23:51")
    expect(tab.locator("#tile-accuracy .value")).to_have_text("0.000")
    expect(tab.locator("#confusion tbody td")).to_have_text(["0", "5", "5", "0"])
    expect(tab.locator("#roc .head p")).to_contain_text("AUC 0.000")
    expect(tab.locator("#classes tbody tr")).to_have_count(2)
    expect(tab.locator("#slices")).to_contain_text("region=1")
    tab.go_back()
    expect(tab.locator("#period")).to_have_count(0)

    start, end = chart_range(tab)
    tab.mouse.move(*place_of(tab, end - 1))
    tab.keyboard.down("Control")
    tab.mouse.wheel(0, 100)
    tab.keyboard.up("Control")
    expect_range(tab, end - 2 * (end - start), end, slack=0.02)
    tab.locator("#ranges").get_by_role("button", name="7d").click()
    expect_range(tab, END - 7 * DAY, END)
    tab.locator("#ranges").get_by_role("button", name="All").click()
    expect_range(tab, START, END)


def test_the_keyboard_zooms_and_opens_a_period(tab, url):
    tab.goto(f"{url}/#range=1h")
    expect_range(tab, END - HOUR, END)
    tab.locator("#history .surface").focus()
    for _ in range(10):
        tab.keyboard.press("ArrowLeft")
    expect(tab.locator("#history .tooltip")).to_contain_text("23:50 to 23:51")
    tab.keyboard.press("Enter")
    expect(tab.locator("#tile-accuracy .value")).to_have_text("0.000")
    tab.keyboard.press("+")
    expect_range(tab, END - 570 - (HOUR - 570) / 2, END - 285)
    tab.keyboard.press("Escape")
    expect(tab.locator("#period")).to_have_count(0)
    tab.keyboard.press("0")
    expect_range(tab, START, END)


def test_fingers_pinch_pan_and_tap(open_tab, url):
    tab = open_tab(viewport={"width": 390, "height": 844}, has_touch=True, is_mobile=True)
    tab.goto(url)
    expect_range(tab, START, END)
    screen = tab.context.new_cdp_session(tab)

    def slide(*paths):
        places = [[place_of(tab, START + day * DAY) for day in path] for path in paths]
        for kind, share in (("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1)):
            points = [{"x": a + share * (b - a), "y": y} for (a, y), (b, _) in places]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    slide((250, 150), (450, 550))
    expect_range(tab, START + 175 * DAY, START + 525 * DAY, slack=0.02)
    slide((300, 400))
    expect_range(tab, START + 75 * DAY, START + 425 * DAY, slack=0.03)
    tab.touchscreen.tap(*place_of(tab, START + 200 * DAY))
    expect(tab.locator("#period b")).to_contain_text("2024-07-")


def test_periods_that_await_labels_are_provisional_beside_the_estimate(tab, served):
    random, end = np.random.default_rng(0), START + 12 * DAY
    now = [START]
    monitor = Monitor(clock=lambda: now[0])
    times = np.linspace(START, end, 6000, endpoint=False)
    scores = random.beta(0.5, 0.5, len(times))
    labels, known = random.random(len(times)) < scores, times + random.uniform(0, 2 * DAY, 6000)
    for day in range(12):
        first, now[0] = START + day * DAY, START + (day + 1) * DAY
        for at in np.flatnonzero((times >= first) & (times < now[0])).tolist():
            monitor.log_prediction(at, score=scores[at], timestamp=times[at])
        for at in np.flatnonzero((known >= first) & (known < now[0])).tolist():
            monitor.log_label(at, int(labels[at]), timestamp=known[at])
    tab.goto(served(monitor.snapshot, history=monitor.history_view))
    expect(tab.locator("#history .legend")).to_contain_text("Provisional")
    ends = {
        layer: [x for x, _ in drawn(tab, layer) if x is not None]
        for layer in ("value", "provisional", "estimate", "expected")
    }
    assert end - 3 * DAY < max(ends["value"]) < end - DAY
    assert end - 3 * DAY < min(ends["provisional"]) <= min(ends["estimate"])
    assert min(max(ends["estimate"]), max(ends["expected"])) > end - 3 * HOUR
    tab.mouse.click(*place_of(tab, end - DAY))
    expect(tab.locator("#history .tooltip")).to_contain_text("Estimate 0.")
    expect(tab.locator("#notes")).to_contain_text("This period is provisional")
