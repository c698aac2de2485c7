"""The live page and the HTML report, in Chromium."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect
from sklearn.metrics import accuracy_score, roc_auc_score

from streameval.errors import SettingsError
from streameval.monitor import Monitor
from streameval.settings import load_settings
from streameval.web import report, views
from streameval.web.server import serve
from tests.samples import AWKWARD, awkward_records, drifting_records, fleet, reported
from tests.support import streameval, write_jsonl


def opened(tab, snapshot, folder):
    report.write_html(snapshot, folder / "report.html")
    tab.goto((folder / "report.html").as_uri())


def first_cells(tab, card):
    return tab.locator(f"#{card} tbody tr > :first-child")


def overflows(tab):
    return tab.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_the_report_shows_what_scikit_learn_gives_with_no_network(tab, tmp_path):
    records = list(drifting_records())
    log, page = write_jsonl(tmp_path / "log.jsonl", [*records, {}]), tmp_path / "report.html"
    done = streameval("report", log, "--by", "region", "--every", "1d", "--html", page)
    assert done.returncode == 0, done.stderr
    tab.context.set_offline(True)
    tab.goto(page.as_uri())
    label, prediction, score = (
        [r[key] for r in records] for key in ("label", "prediction", "score")
    )
    expect(tab.locator("#tile-accuracy .value")).to_have_text(
        f"{accuracy_score(label, prediction):.3f}"
    )
    expect(tab.locator("#tile-roc_auc .value")).to_have_text(f"{roc_auc_score(label, score):.3f}")
    for chart in ("history", "roc", "pr", "calibration"):
        expect(tab.locator(f"#{chart} path.js-line").last).to_be_visible()
    expect(tab.locator("#alerts")).to_contain_text("region=eu")
    expect(tab.locator("#slices tbody tr").first).to_contain_text("eu")
    expect(tab.locator("#pipeline")).to_contain_text(f"{log}:24001")

    tab.get_by_label("Period").select_option("2024-01-05")
    day = slice(4 * 2880, 5 * 2880)
    expected = f"{accuracy_score(label[day], prediction[day]):.3f}"
    expect(tab.locator("#tile-accuracy .value")).to_have_text(expected)
    tab.locator("#tile-roc_auc").click()
    expect(tab.locator("#history h2")).to_have_text("ROC AUC")
    assert tab.requested == [page.as_uri()]


@pytest.mark.parametrize("live", [True, False])
def test_names_like_html_stay_text(tab, served, tmp_path, live):
    snapshot = reported(tmp_path, awkward_records(), by="region")
    if live:
        tab.goto(served(lambda: snapshot))
    else:
        opened(tab, snapshot, tmp_path)
    for name in AWKWARD[:2] + AWKWARD[-2:]:
        tab.locator("#models").get_by_title(name, exact=True).click()
        expect(tab.locator("h1 .name")).to_have_text(name)
    for card in ("#models", "#classes", "#slices", "#confusion tbody"):
        assert set(tab.locator(f"{card} .name").all_text_contents()) >= set(AWKWARD)
    assert tab.locator("img").count() == 0
    assert tab.evaluate("window.ran") is None


def test_the_policy_stops_a_script_that_is_not_ours(tab, served):
    tab.goto(served(Monitor().snapshot))
    script = "Object.assign(document.createElement('script'), {text: 'window.ran = 1'})"
    tab.evaluate(f"document.body.append({script})")
    assert tab.evaluate("window.ran") is None
    assert "Content Security Policy" in tab.complaints.pop()


def test_the_page_follows_a_monitor_from_empty_to_stopped(tab):
    monitor = Monitor()
    with serve(load_settings(listen="127.0.0.1:0"), monitor.snapshot) as url:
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
        assert tab.complaints == []
    expect(tab.locator("#freshness")).to_contain_text("The monitor does not answer")
    tab.close()
    tab.complaints.clear()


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

    tab.get_by_role("button", name="100rows").click()
    tab.reload()
    expect(tab.locator("h1 .name")).to_have_text("model-17")
    expect(tab.locator("#tile-outcomes .value")).to_have_text("100")


def test_light_dark_and_narrow(tab, tmp_path):
    opened(tab, reported(tmp_path, drifting_records(3000), every="500rows", by="region"), tmp_path)
    body = tab.locator("body")
    expect(body).to_have_css("background-color", "rgb(244, 245, 248)")
    tab.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", "rgb(14, 17, 24)")
    expect(tab.locator("#roc path.js-line")).to_have_css("stroke", "rgb(115, 153, 255)")
    tab.locator("#theme").click()
    expect(body).to_have_css("background-color", "rgb(244, 245, 248)")
    assert not overflows(tab)
    tab.set_viewport_size({"width": 360, "height": 700})
    expect(tab.locator("#history .main-svg").first).to_have_attribute("width", "302")
    assert not overflows(tab)


def test_every_period_is_charted_but_only_so_many_can_be_opened(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_OPENABLE_PERIODS", 2)
    opened(tab, reported(tmp_path, drifting_records(50), every="10rows"), tmp_path)
    expect(tab.locator("#windows option")).to_have_text(["All", "31-40", "41-50"])
    expect(tab.locator("#history path.point")).to_have_count(5)
    expect(tab.locator("#notes")).to_contain_text("the last 2 of 5")


def test_a_report_that_cannot_be_written_names_the_cause(tmp_path):
    with pytest.raises(SettingsError, match=r"cannot write --html .*No such file"):
        report.write_html(reported(tmp_path, drifting_records(2)), tmp_path / "absent" / "r.html")


def test_active_alerts_are_counted_past_those_shown(tab, tmp_path, monkeypatch):
    monkeypatch.setattr(views, "MAX_ALERTS", 2)
    snapshot = reported(tmp_path, drifting_records())
    ((name, model),) = snapshot.models.items()
    alerts = [replace(model.drift.alerts[0], resolved_at_outcome=None)] * 3
    model = replace(model, drift=replace(model.drift, alerts=alerts))
    opened(tab, replace(snapshot, models={name: model}), tmp_path)
    expect(tab.locator("#alerts .head p")).to_have_text("3 active of 3, the latest 2 shown")
