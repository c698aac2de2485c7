"""A growing file is checked for edits at leisure, and any other change at once."""

from itertools import count

import pytest

from streameval.sources import fingerprint
from streameval.sources.tailer import audit


@pytest.mark.parametrize(("growth", "checks"), [(10, 3), (0, 60)])
def test_checks_in_a_minute_of_changes(monkeypatch, growth, checks):
    checked, each = [], audit.Audit()
    monkeypatch.setattr(audit.time, "thread_time", count(step=0.01).__next__)
    monkeypatch.setattr(fingerprint, "checksum", lambda *given: checked.append(given) or 7)
    for second in range(60):
        assert each.step(None, second, 100 + growth * second, 7, 1000 + second)
    assert len(checked) == checks
