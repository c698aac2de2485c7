from tests.web.conftest import browser, served, tab  # noqa: F401
