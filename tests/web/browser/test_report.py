"""The HTML report, in Chromium."""

import csv
from collections import Counter
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from sklearn.metrics import accuracy_score, precision_score, recall_score, roc_auc_score

from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from streameval.status import Slice
from tests.samples import AWKWARD, awkward_records, drifting_records, reported
from tests.support import streameval, write_jsonl
from tests.web.browser.pages import (
    DAY,
    HOUR,
    START,
    accuracy_text,
    alert,
    daily_records,
    drawn,
    expect_mark,
    expect_range,
    place_of,
    report_url,
    with_alerts,
)


def test_the_report_shows_what_scikit_learn_gives_with_no_network(tab, tmp_path):
    records = list(drifting_records())
    log, page = write_jsonl(tmp_path / "log.jsonl", [*records, {}]), tmp_path / "report.html"
    done = streameval("report", log, "--by", "region", "--every", "1d", "--html", page)
    assert done.returncode == 0, done.stderr
    assert page.stat().st_size < 2_500_000
    tab.context.set_offline(True)
    tab.goto(page.as_uri())
    label, prediction, score = (
        [r[key] for r in records] for key in ("label", "prediction", "score")
    )
    for key, value in {
        "accuracy": accuracy_score(label, prediction),
        "precision_binary": precision_score(label, prediction),
        "recall_binary": recall_score(label, prediction),
        "roc_auc": roc_auc_score(label, score),
    }.items():
        expect(tab.locator(f"#tile-{key} .value")).to_have_text(f"{value:.3f}")
    for chart in ("history", "roc", "pr", "calibration"):
        expect(tab.locator(f"#{chart} path.js-line").last).to_be_visible()
    expect(tab.locator("#alerts")).to_contain_text("region=eu")
    expect(tab.locator("#slices tbody tr").first).to_contain_text("eu")
    expect(tab.locator("#pipeline")).to_contain_text(f"{log}:24001")

    tab.locator("#tile-recall_binary").click()
    expect(tab.locator("#history h2")).to_have_text("Binary recall")
    first_day = recall_score(label[:2880], prediction[:2880])
    assert drawn(tab, "value")[0] == pytest.approx((START + DAY / 2, first_day), abs=1e-6)

    # The tab's fixture fails this test if hovering breaches the security policy.
    tab.mouse.move(*place_of(tab, START + 1.5 * DAY))
    expect(tab.locator("#history .tooltip")).to_contain_text("2024-01-02")
    tab.locator("#calibration path.point").first.hover(force=True)
    expect(tab.locator("#calibration .hovertext")).to_contain_text("outcomes")
    assert [url for url in tab.requested if not url.startswith("data:")] == [page.as_uri()]


@pytest.mark.parametrize("live", [True, False])
def test_names_like_html_stay_text(tab, served, tmp_path, live):
    records = [
        record
        | {"timestamp": START + DAY * AWKWARD.index(record["label"])}
        | {"model_version": record["label"]}
        for record in awkward_records()
    ]
    snapshot = reported(tmp_path, records, by="region", every=None if live else "1d")
    tab.goto(served(lambda: snapshot) if live else report_url(snapshot, tmp_path))
    for name in AWKWARD[:2] + AWKWARD[-2:]:
        tab.locator("#models").get_by_title(name, exact=True).click()
        expect(tab.locator("h1 .name")).to_have_text(name)
    for card in ("#models", "#classes", "#confusion tbody"):
        assert set(tab.locator(f"{card} .name").all_text_contents()) >= set(AWKWARD)
    tab.get_by_label("Search Slices").fill("region=")
    assert set(tab.locator("#slices .name").all_text_contents()) >= set(AWKWARD)
    tab.locator("#classes").get_by_title(AWKWARD[0], exact=True).click()
    expect(tab.locator("#class h2 .name")).to_have_text(AWKWARD[0])
    if not live:
        expect(tab.locator("#history .version bdi").first).to_have_text(AWKWARD[1])
    assert tab.locator("img").count() == 0
    assert tab.evaluate("window.ran") is None


def test_it_opens_on_the_alerting_model_and_says_what_was_evaluated(tab, tmp_path):
    records = [
        *daily_records([0], model="a"),
        *daily_records([0], model="b"),
        *({**r, "score": 1 - r["score"]} for r in daily_records([0], 400, model="c")),
    ]
    options = {"where": "region=eu", "ignore_label": "unknown", "threshold": 0.4}
    for record in records:
        del record["prediction"]
    snapshot = with_alerts(reported(tmp_path, records, **options), alert(START, model="b"))
    tab.goto(report_url(snapshot, tmp_path))
    expect(tab.locator("h1")).to_have_text("bAlert")
    expect(tab.locator("#models .name")).to_have_text(["b", "c", "a"])
    expect(tab.locator("#models .warn")).to_contain_text("AUC 0.")
    expect(tab.locator("#options code")).to_have_text(
        ["--where region=eu", "--ignore-label unknown", "--threshold 0.4"]
    )

    tab.goto(f"{tab.url}#model=gone&metric=constructor&window=1h&period=1..2")
    expect(tab.locator("#notes p")).to_contain_text(
        ["no model named “gone”, so b is", "no metric named", "no window named", "The period"]
    )


def test_alerts_gaps_and_a_stray_time_are_drawn_where_they_are(tab, tmp_path):
    records = list(daily_records([*range(10), *range(35, 45)]))
    snapshot = reported(
        tmp_path, [*records, records[0] | {"timestamp": 0}], every="1d", by="region"
    )
    last_day = START + 44 * DAY
    in_slice = alert(START + 2 * DAY, START + 3.5 * DAY, slice=Slice("region", "eu"))
    tab.goto(report_url(with_alerts(snapshot, in_slice, alert(last_day + HOUR)), tmp_path))
    expect_range(tab, START, last_day + DAY)
    expect(tab.locator("#history .head p")).to_contain_text("outlying times")
    expect(tab.locator("#history .mark.gap")).to_have_text("No data for 25 d")
    expect_mark(tab, "gap", START + 10 * DAY, START + 35 * DAY)
    for layer in ("value", "interval"):
        after = [x for x, _ in drawn(tab, layer) if x != DAY / 2]
        between = after[after.index(START + 9.5 * DAY) : after.index(START + 35.5 * DAY)]
        assert None in between
    expect_mark(tab, "model-alert", last_day + HOUR, last_day + DAY)
    expect_mark(tab, "slice-alert", START + 2 * DAY, START + 3.5 * DAY)
    assert tab.locator(".mark.slice-alert").bounding_box()["height"] < 10

    # Tiles and slices are marked for the alerts of the period that is open.
    for day, tiles, slices in ((2, 0, 1), (6, 0, 0), (44, 1, 0)):
        start = START + day * DAY
        tab.mouse.click(*place_of(tab, start + DAY / 2))
        expected = accuracy_text(records, start, start + DAY)
        expect(tab.locator("#tile-accuracy .value")).to_have_text(expected)
        expect(tab.locator("#alerts .head p")).to_have_text(f"{tiles + slices} in this period of 2")
        expect(tab.locator(".tile.alerting")).to_have_count(tiles)
        expect(tab.locator("#slices .pill")).to_have_count(slices)


def test_every_time_is_in_the_zone_of_the_report(open_tab, tmp_path):
    midnight = START + 8 * HOUR
    records = daily_records(range(5), start=midnight)
    snapshot = reported(tmp_path, records, every="1d", timezone="America/Los_Angeles")
    fell = alert(START + DAY, text="It fell since outcome 5 (2024-01-02 00:00:00 UTC).")
    tab = open_tab(timezone_id="Asia/Tokyo")
    tab.goto(report_url(with_alerts(snapshot, fell), tmp_path))
    expect(tab.locator("#freshness")).to_contain_text("America/Los_Angeles")
    expect(tab.locator("#alerts")).to_contain_text("Fired at 2024-01-01 16:00:00")
    expect(tab.locator("#alerts")).to_contain_text("outcome 5 (2024-01-01 16:00:00).")
    tab.mouse.click(*place_of(tab, midnight + 1.9 * DAY))
    expect(tab.locator("#period b")).to_have_text("2024-01-02")
    ticks = tab.locator("#history .chart").evaluate("chart => chart.layout.xaxis")
    assert (ticks["tickvals"][0], ticks["ticktext"][0]) == (midnight, "00:00<br>1 Jan 2024")


def test_a_floor_is_drawn_and_only_a_recovery_is_green(tab, tmp_path):
    snapshot = reported(tmp_path, daily_records(range(3)), every="1d", floor="accuracy=0.5")
    ended = alert(START, START + HOUR)
    endings = (replace(ended, resolution=each) for each in ("recovered", "reset"))
    tab.goto(report_url(with_alerts(snapshot, *endings), tmp_path))
    expect(tab.locator("#alerts .pill.good")).to_have_text(["Resolved"])
    expect(tab.locator("#alerts .pill.plain")).to_have_text(["Closed by a reset"])
    expect(tab.locator("#alerts")).to_contain_text("Accuracy has a floor of 0.5")
    expect(tab.locator("#history .legend")).to_contain_text("Floor")
    expect(tab.locator("#history .shapelayer path")).not_to_have_count(0)


def test_periods_of_rows_open_too(tab, tmp_path):
    tab.goto(report_url(reported(tmp_path, drifting_records(45), every="10rows"), tmp_path))
    tab.mouse.click(*place_of(tab, 35))
    expect(tab.locator("#period b")).to_have_text("outcomes 31 to 40")
    tab.get_by_label("Next period").click()
    expect(tab.locator("#tile-outcomes .value")).to_have_text("5")
    expect(tab.get_by_label("Next period")).to_be_disabled()


def test_a_weak_imagenet_class_shows_what_it_is_confused_with(tab, tmp_path, data):
    path = data / "imagenet-top1" / "resnet34.csv"
    with path.open() as file:
        pairs = [(row["true_label"], row["pred_label"]) for row in csv.DictReader(file)]
    tab.goto(report_url(evaluate_files(load_settings(sources=str(path))), tmp_path))
    weakest = tab.locator("#classes tbody .link").nth(2)
    name = weakest.inner_text()
    wrong = Counter(pair for pair in pairs if pair[0] != pair[1])
    missed = Counter({other: rows for (truth, other), rows in wrong.items() if truth == name})
    weakest.click()
    ((other, rows),) = missed.most_common(1)
    expect(tab.locator("#class")).to_be_in_viewport()
    expect(tab.locator("#class tbody tr").first.locator("td")).to_have_text(
        [other, f"{rows / missed.total():.0%}", str(rows)]
    )

    # Even a class whose mistakes are all rare can be searched for.
    common = {each for pair, _ in wrong.most_common(1000) for each in pair}
    rare = next(truth for truth, _ in wrong if truth not in common)
    tab.get_by_label("Search Mistakes").fill(rare)
    expect(tab.locator("#mistakes tbody tr").first.get_by_title(rare, exact=True)).to_be_visible()
