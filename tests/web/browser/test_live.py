"""The live page, in Chromium."""

import threading
import time
from dataclasses import replace

from playwright.sync_api import expect

from streameval.monitor import Monitor
from streameval.status import Signal
from tests.samples import fleet
from tests.support import free_port, watching, write_jsonl
from tests.web.browser.pages import (
    DAY,
    HOUR,
    accuracy_text,
    alert,
    daily_records,
    drawn,
    expect_range,
    place_of,
    with_alerts,
)


def first_cells(tab, card):
    return tab.locator(f"#{card} tbody tr > :first-child")


def test_the_policy_stops_a_script_that_is_not_ours(tab, served):
    tab.goto(served(Monitor().snapshot))
    script = "Object.assign(document.createElement('script'), {text: 'window.ran = 1'})"
    tab.evaluate(f"document.body.append({script})")
    assert tab.evaluate("window.ran") is None
    assert "Content Security Policy" in tab.complaints.pop()


def test_the_page_follows_a_monitor_from_empty_to_hung_in_an_older_browser(tab, served):
    monitor, answering, healthy = Monitor(), threading.Event(), [True]
    answering.set()

    def snapshot():
        assert answering.wait(60)
        return monitor.snapshot()

    url = served(snapshot, history=monitor.history_view, healthy=lambda: healthy[0])
    tab.add_init_script("delete AbortSignal.any; delete AbortSignal.timeout")
    tab.goto(url)
    expect(tab.locator("#empty")).to_contain_text("Waiting for the first record")
    monitor.update(None, 1, 0.9)
    expect(tab.locator("#empty")).to_contain_text("No labels yet")
    monitor.update(1, 1, 0.9)
    expect(tab.locator("#roc .why")).to_contain_text("Only one class")
    expect(tab.locator("#tile-roc_auc .value")).to_have_text("–")
    monitor.update(0, 1, 0.6)
    expect(tab.locator("#tile-accuracy .value")).to_have_text("0.500")
    expect(tab.locator("#roc path.js-line")).to_be_visible()
    assert all(address.startswith(url) for address in tab.requested)

    freshness = tab.locator("#freshness")
    tab.locator("#pipeline").scroll_into_view_if_needed()
    answering.clear()
    try:
        expect(freshness).to_contain_text("The monitor does not answer", timeout=8000)
        expect(freshness).to_be_in_viewport()
        healthy[0] = False
    finally:
        answering.set()
    expect(freshness).to_contain_text("The monitor has stopped reading")
    healthy[0] = True
    expect(freshness).to_contain_text("Live")


def test_a_thousand_classes_and_twenty_models_can_be_searched_sorted_and_linked(tab, served):
    snapshot = fleet(window=["1h", "100rows"]).snapshot()
    tab.goto(served(lambda: snapshot))
    expect(tab.locator("#models button")).to_have_count(20)
    tab.locator("#models").get_by_title("model-17").click()
    expected = f"{snapshot.result('model-17', '1h').accuracy:.3f}"
    expect(tab.locator("#tile-accuracy .value")).to_have_text(expected)
    expect(tab.locator("#classes .pager")).to_contain_text("1–10 of 1,000")
    expect(tab.locator("#confusion")).to_contain_text("988 others")
    assert tab.locator("*").count() < 3000

    tab.locator("#classes").get_by_role("button", name="Class").click()
    tab.locator("#classes").get_by_role("button", name="Next").click()
    expect(first_cells(tab, "classes")).to_have_text([str(n) for n in range(10, 20)])
    tab.get_by_label("Search Classes").fill("987")
    with tab.expect_response("**/api/page*"):
        expect(first_cells(tab, "classes")).to_have_text(["987"])
    expect(tab.get_by_label("Search Classes")).to_be_focused()

    tab.locator("#models").get_by_title("model-18").click()
    expect(tab.get_by_label("Search Classes")).to_have_value("")
    tab.go_back()
    expect(tab.locator("h1 .name")).to_have_text("model-17")

    tab.get_by_role("button", name="100 rows").click()
    tab.reload()
    expect(tab.locator("h1 .name")).to_have_text("model-17")
    expect(tab.locator("#tile-outcomes .value")).to_have_text("100")
    tab.goto(f"{tab.url}x")
    expect(tab.locator("#notes")).to_contain_text("There is no window named “100rowsx”, so 1h is")


def test_the_theme_and_the_zone_are_the_readers_own(open_tab, served):
    monitor = Monitor()
    monitor.update_many([0, 1] * 2, [0, 1, 1, 1], [0.1, 0.9, 0.6, 0.7])
    fell = alert(0, text="It fell at 1970-01-01 00:00:00 UTC.")
    snapshot = with_alerts(monitor.snapshot(), fell)
    model = snapshot.models["default"]
    drift = replace(model.drift, signals=(Signal("accuracy", None, False, 0.7502),))
    snapshot = replace(snapshot, models={"default": replace(model, drift=drift)})
    tab = open_tab(timezone_id="Asia/Tokyo", color_scheme="dark")
    tab.goto(served(lambda: snapshot))
    expect(tab.locator("#alerts")).to_contain_text("Fired at 1970-01-01 09:00:00")
    expect(tab.locator("#alerts")).to_contain_text("It fell at 1970-01-01 09:00:00.")
    expect(tab.locator("#tile-accuracy .change")).to_have_text("0.000")

    body = tab.locator("body")
    expect(body).to_have_css("background-color", "rgb(14, 17, 24)")
    expect(tab.locator("#roc path.js-line")).to_have_css("stroke", "rgb(115, 153, 255)")
    address = tab.url
    tab.locator("#theme").click()
    assert tab.url == address
    tab.reload()
    expect(body).to_have_css("background-color", "rgb(244, 245, 248)")


def test_an_old_log_is_charted_and_a_restart_keeps_the_chart(tab, tmp_path):
    start = (time.time() // DAY - 16) * DAY
    records = list(daily_records(range(7), 720, start))
    log = write_jsonl(tmp_path / "log.jsonl", records)
    arguments, port = (log, "--state", tmp_path / "state", "--drift-detector", "none"), free_port()
    with watching(*arguments, port=port) as watch:
        tab.goto(watch.url)
        expect(tab.locator("#tile-outcomes .value")).to_have_text("5,040")
        expect(tab.locator("h1 .pill")).to_contain_text("No predictions for")
        expect_range(tab, start, start + 7 * DAY)
        before = drawn(tab, "value")
        assert len(before) > 7 * 24
    expect(tab.locator("#freshness")).to_contain_text("The monitor does not answer")
    log.write_text("")
    with watching(*arguments, "--window", "30d", "--by", "region", port=port):
        expect(tab.locator("#freshness")).to_contain_text("Live")
        tab.reload()
        expect_range(tab, start, start + 7 * DAY)
        assert drawn(tab, "value") == before
        expect(tab.locator("#slices .why")).to_contain_text("since --by was given")

        hour = start + 3 * DAY + 5 * HOUR
        tab.mouse.click(*place_of(tab, hour + HOUR / 2))
        expect(tab.locator("#period b")).to_contain_text("05:00 to 06:00")
        expected = accuracy_text(records, hour, hour + HOUR)
        expect(tab.locator("#tile-accuracy .value")).to_have_text(expected)

        write_jsonl(log, [records[0] | {"timestamp": time.time()}])
        tab.get_by_role("button", name="30d").first.click()
        expect(tab.locator("#notes")).to_contain_text("has been filling only since")
        expect(tab.locator("#slices .head p")).to_contain_text("region only since")
        tab.close()
