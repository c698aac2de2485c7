"""The comparison panel and the threshold control."""

import pandas as pd
import pytest
from playwright.sync_api import expect

from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from tests.comparison.logs import shadow, written
from tests.web.browser.pages import report_url
from tests.web.browser.test_layout import CLIPPED

ROWS = pd.concat(shadow()).replace({"v1": "<b>v1</b>", "v2": "<b>v2</b>"})


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decisions")
    return report_url(evaluate_files(load_settings(sources=written(folder, [ROWS]))), folder)


def shown_cut(tab):
    """The threshold and the cost of its errors, once the matrix is seen to be the true one."""
    threshold = float(tab.locator("#threshold .fact dd").first.inner_text())
    cells = pd.crosstab(ROWS.label, ROWS.score >= threshold).to_numpy().ravel()
    expect(tab.locator("#cut-matrix tbody td")).to_have_text([f"{each:,}" for each in cells])
    tab.locator("#roc .point").wait_for()
    dot = tab.locator("#roc .chart").evaluate("chart => chart.data.at(-1)")
    rates = cells[1] / cells[:2].sum(), cells[3] / cells[2:].sum()
    assert (*dot["x"], *dot["y"]) == pytest.approx(rates)
    return threshold, 5 * cells[2] + cells[1]


def test_the_threshold_moves_by_keyboard_and_finds_the_cheapest_cut(tab, url):
    tab.goto(url)
    start, _ = shown_cut(tab)
    assert start == pytest.approx(0.5, abs=0.002)
    tab.locator("#cut").press("ArrowRight")
    assert shown_cut(tab)[0] > start
    tab.locator("#fn-cost").fill("5")
    tab.locator("#threshold button").press("Enter")
    ranked = ROWS.sort_values("score", ascending=False).label
    least = (5 * (ranked.sum() - ranked.cumsum()) + (1 - ranked).cumsum()).min()
    assert shown_cut(tab)[1] == pytest.approx(least, rel=0.01)


def test_the_verdict_is_whole_on_a_phone(open_tab, url):
    tab = open_tab(viewport={"width": 390, "height": 800})
    tab.goto(url)
    expect(tab.locator("#comparisons")).to_contain_text("<b>v2</b> is better than <b>v1</b>")
    assert tab.evaluate(CLIPPED) == []
