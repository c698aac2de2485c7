import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import program

QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)
WIDE = {"width": 1360, "height": 900}


# Not for the whole session, since Playwright keeps an event loop running in this thread.
@pytest.fixture(scope="package")
def browser():
    chromium = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def open_tab(browser):
    """Opens tabs that fail their test on any script error or breach of the security policy."""
    tabs = []

    def open_tab(**options):
        tab = browser.new_page(**{"viewport": WIDE, "timezone_id": "UTC"} | options)
        tab.complaints, tab.requested = [], []
        tab.on("pageerror", lambda error: tab.complaints.append(error.stack))
        tab.on("console", lambda message: tab.complaints.append(message.text))
        tab.on("request", lambda request: tab.requested.append(request.url))
        tabs.append(tab)
        return tab

    yield open_tab
    for tab in tabs:
        tab.close()
    # A test may stop its server before its tab.
    assert [text for tab in tabs for text in tab.complaints if "ERR_CONNECTION" not in text] == []


@pytest.fixture
def tab(open_tab):
    return open_tab()
