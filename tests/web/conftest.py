from contextlib import ExitStack

import pytest

from streameval.settings import load_settings
from streameval.web.server import serve


@pytest.fixture
def served():
    """Serve a function that gives snapshots, on a loopback port, and return the address."""
    with ExitStack() as stack:
        settings = load_settings(listen="127.0.0.1:0")
        yield lambda snapshot, **hooks: stack.enter_context(serve(settings, snapshot, **hooks))
