from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from streameval.settings import load_settings
from streameval.web.server import serve
from tests.support import program

QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def tab(browser):
    """A tab that fails its test on any script error or breach of the security policy."""
    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        tab = context.new_page()
        tab.complaints, tab.requested = [], []
        tab.on("pageerror", lambda error: tab.complaints.append(error.stack))
        tab.on("console", lambda message: tab.complaints.append(message.text))
        tab.on("request", lambda request: tab.requested.append(request.url))
        yield tab
        assert tab.complaints == []


@pytest.fixture
def served():
    """Serve a function that gives snapshots, on a loopback port, and return the address."""
    with ExitStack() as stack:
        settings = load_settings(listen="127.0.0.1:0")
        yield lambda snapshot: stack.enter_context(serve(settings, snapshot))
