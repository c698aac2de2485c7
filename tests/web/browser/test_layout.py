"""The page on a phone and on paper."""

import re
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.samples import reported
from tests.support import program
from tests.web.browser.pages import DAY, START, alert, chart_range, report_url, with_alerts

NAMES = [
    f"card_payment_{ending}"
    for ending in (
        *("fee_charged", "not_recognised", "wrong_exchange_rate", "pending", "reverted", "twice"),
        *("declined", "abroad", "limit", "in_shop", "online", "refunded", "disputed", "late"),
    )
]
# The elements that the screen, or a box around them, cuts short.
CLIPPED = """() => [...document.querySelectorAll("main :is(.name, td, .value, .pill)")]
  .filter((node) => {
    const { left, right, width } = node.getBoundingClientRect();
    const box = (node.closest(".card") ?? document.body).getBoundingClientRect();
    const isTooFull = node.clientWidth && node.scrollWidth > node.clientWidth + 1;
    return width && (left < box.left || right > Math.min(box.right, innerWidth) || isTooFull);
  })
  .map((node) => node.textContent)"""


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """Twenty days of long class names, with four alerts and a fall on the last day."""
    random, rows = np.random.default_rng(0), 14 * 800
    is_wrong = random.random(rows) < np.where(np.arange(rows) > 0.95 * rows, 0.6, 0.08)
    records = [
        {
            "timestamp": START + 20 * DAY * row / rows,
            "label": NAMES[row % 14],
            "prediction": NAMES[(row + is_wrong[row]) % 14],
            "confidence": random.random(),
            "shop": f"shop_number_{row % 25}_of_the_chain",
        }
        for row in range(rows)
    ]
    text = "Incident {} began. " + "It has a long explanation. " * 12
    alerts = [
        alert(START + n * 4 * DAY, START + (n * 4 + 1) * DAY, text.format(n)) for n in range(3)
    ]
    alerts.append(alert(START + 19 * DAY, None, text.format(3)))
    folder = tmp_path_factory.mktemp("layout")
    snapshot = reported(folder, records, every="1d", by="shop")
    return report_url(with_alerts(snapshot, *alerts), folder)


def test_a_phone_shows_the_alert_first_and_cuts_no_name_or_number(open_tab, url):
    tab = open_tab(viewport={"width": 390, "height": 664}, is_mobile=True)
    tab.goto(f"{url}#class={NAMES[2]}")
    expect(tab.locator("#alerts h3").first).to_be_in_viewport(ratio=1)
    expect(tab.locator("#alerts .pill").first).to_have_text("Active")
    chart_range(tab)
    assert tab.evaluate("document.documentElement.scrollWidth") == 390
    assert tab.evaluate(CLIPPED) == []
    diagonal = tab.locator("#confusion td.right").all_inner_texts()
    assert len(diagonal) == 12
    assert all(650 < int(cell) < 800 for cell in diagonal)
    for width in (768, 1360):
        tab.set_viewport_size({"width": width, "height": 900})
        assert tab.evaluate(CLIPPED) == []


def test_a_dark_wide_page_prints_dark_on_white_with_every_alert_row_and_chart(
    open_tab, url, tmp_path
):
    tab = open_tab(viewport={"width": 1900, "height": 1000}, color_scheme="dark")
    tab.goto(url)
    chart_range(tab)
    tab.pdf(path=tmp_path / "page.pdf", format="A4")
    expect(tab.locator("body")).to_have_css("background-color", "rgb(14, 17, 24)")
    expect(tab.locator("#classes tbody tr")).to_have_count(10)

    def output(*command):
        command = [program(command[0]), *command[1:]]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, check=True).stdout

    text = output("pdftotext", "-layout", "page.pdf", "-").decode()
    assert sorted(re.findall(r"Incident (\d) began", text)) == list("0123")
    assert all(re.search(rf"{name} +800 ", text) for name in NAMES)
    assert all(f"shop_number_{n}_of_the_chain" in text for n in range(25))

    # The history's line reaches its last day, where it falls to its lowest.
    page = next(n for n, each in enumerate(text.split("\f"), 1) if "by prediction time" in each)
    image = output("pdftoppm", "-r", "96", "-f", str(page), "-l", str(page), "page.pdf")
    width, height = map(int, image.split(maxsplit=3)[1:3])
    pixels = np.frombuffer(image[-3 * width * height :], np.uint8).reshape(height, width, 3)
    assert np.median(pixels) == 255
    assert (pixels.max(axis=2) < 60).sum() > 200
    is_line = (abs(pixels.astype(int) - (53, 99, 233)) < 12).all(axis=2)
    words = output("pdftotext", "-bbox", "-f", str(page), "-l", str(page), "page.pdf", "-").decode()
    top, bottom = (
        round(float(re.search(rf'yMax="([\d.]+)">{word}<', words)[1]) * 96 / 72)
        for word in ("1d,", "2024")
    )
    _, columns = np.nonzero(is_line[top:bottom])
    assert columns.min() < 0.2 * width
    assert 0.85 * width < columns[-1] < 0.95 * width
