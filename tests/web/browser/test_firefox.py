"""The main paths of the live page and the report, in Firefox."""

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from streameval.monitor import Monitor
from tests.samples import reported
from tests.support import program
from tests.web.browser.pages import DAY, START, accuracy_text, daily_records, report_url

RECORDS = list(daily_records(range(200), 20))


@pytest.fixture(scope="module")
def firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr", "firefox")
    options.add_argument("--headless")
    options.enable_bidi = True
    options.set_preference("fission.autostart", False)
    options.set_preference("dom.ipc.processPrelaunch.enabled", False)
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        driver.set_window_size(1360, 1000)
        driver.complaints = []
        driver.script.add_javascript_error_handler(lambda error: driver.complaints.append(error))
        yield driver


@pytest.mark.parametrize("live", [True, False])
def test_zoom_open_a_period_and_a_class_and_go_back(firefox, served, tmp_path, live):
    def find(selector):
        return firefox.find_element("css selector", selector)

    def until(check):
        waiting = WebDriverWait(firefox, 60, 0.1, [StaleElementReferenceException])
        return waiting.until(lambda _: check())

    def days_shown():
        script = "return document.querySelector('#history .chart').layout?.xaxis.range"
        return [round((at - START) / DAY) for at in firefox.execute_script(script) or ()]

    def pointing_at(share):
        surface = find("#history .surface")
        return surface, round((share - 0.5) * surface.size["width"]), 0

    if live:
        monitor = Monitor(clock=lambda: START + 200 * DAY, drift_detector="none")
        columns = [[r[key] for r in RECORDS] for key in ("label", "prediction", "score")]
        monitor.update_many(*columns, timestamp=[r["timestamp"] for r in RECORDS])
        firefox.get(served(monitor.snapshot, history=monitor.history_view))
    else:
        firefox.get(report_url(reported(tmp_path, RECORDS, every="1d"), tmp_path))
    until(lambda: days_shown() == [0, 200])
    until(lambda: find("#roc path.js-line"))

    mouse = ActionChains(firefox, duration=0)
    mouse.move_to_element_with_offset(*pointing_at(0.1)).click_and_hold()
    mouse.move_to_element_with_offset(*pointing_at(0.2)).release().perform()
    until(lambda: days_shown() == [20, 40] and "range=" in firefox.current_url)
    mouse.move_to_element_with_offset(*pointing_at(0.525)).click().perform()
    for day in (30, 31):
        expected = accuracy_text(RECORDS, START + day * DAY, START + (day + 1) * DAY)
        until(lambda: f"period={START + day * DAY}" in firefox.current_url)  # noqa: B023
        until(lambda: find("#tile-accuracy .value").text == expected)  # noqa: B023
        if day == 30:
            find("#history .surface").send_keys(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT, Keys.ENTER)

    find("#classes tbody .link").click()
    until(lambda: "Support" in find("#class").text)
    firefox.back()
    until(lambda: not find("#class").is_displayed())
    firefox.get("about:blank")
    assert firefox.complaints == []
