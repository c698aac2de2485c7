from tests.web.browser.conftest import browser, open_tab, tab  # noqa: F401
from tests.web.conftest import served  # noqa: F401
