"""A scrape is exact where that is quick, and prompt but never very old where it is not."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from streameval.export.prometheus import Scrapes
from streameval.export.prometheus.scrape_cache import MAX_AGE_SECONDS, MAX_RESULTS_AND_CLASSES
from streameval.snapshot import Snapshot
from streameval.status import ClassCounts, ModelStatus, Records
from tests.support import eventually


class Monitor:
    """Numbers its snapshots, and can be busy or broken."""

    def __init__(self, classes):
        self.now, self.taken, self.broken = 0.0, 0, False
        self.free = threading.Event()
        self.free.set()
        counts = dict.fromkeys(map(str, range(classes)), ClassCounts())
        self._models = {"m": ModelStatus("m", class_counts=counts)}
        self.scrapes = Scrapes(self._snapshot, lambda s: b"%d" % s.records.read, lambda: self.now)

    def _snapshot(self):
        assert self.free.wait(60)
        if self.broken:
            raise OSError("broken")
        self.taken += 1
        return Snapshot(self.now, records=Records(read=self.taken), models=self._models)

    def scrape(self, after=0.0):
        """The number of the snapshot that a scrape shows, some time after the last."""
        self.now += after
        return int(self.scrapes.body())

    def close(self):
        self.free.set()
        self.scrapes.close()


@pytest.fixture
def large():
    with closing(Monitor(MAX_RESULTS_AND_CLASSES + 1)) as monitor:
        assert monitor.scrape() == 1
        yield monitor


def assert_waits_for_new_figures(monitor, after):
    monitor.free.clear()
    with ThreadPoolExecutor(1) as scraper:
        scrape = scraper.submit(monitor.scrape, after)
        with pytest.raises(TimeoutError):
            scrape.result(0.5)
        monitor.free.set()
        assert scrape.result() == 2


def test_a_small_monitor_is_exact_even_when_busy():
    with closing(Monitor(0)) as monitor:
        assert monitor.scrape() == 1
        assert_waits_for_new_figures(monitor, after=0)


def test_a_large_busy_monitor_answers_with_its_previous_figures_and_then_catches_up(large):
    large.free.clear()
    assert [large.scrape(after=15), large.scrape(after=15)] == [1, 1]
    large.free.set()
    eventually(lambda: large.scrape(after=0.01) > 1)


def test_figures_past_the_age_limit_are_not_served(large):
    assert_waits_for_new_figures(large, after=MAX_AGE_SECONDS + 1)


def test_a_failure_fails_the_scrape_rather_than_repeat_old_figures(large):
    large.broken = True
    with pytest.raises(OSError, match="broken"):
        large.scrape(after=MAX_AGE_SECONDS + 1)


def test_a_large_monitor_is_computed_ahead_of_the_next_scrape(large):
    large.scrape(after=1)
    eventually(lambda: large.taken == 3)
