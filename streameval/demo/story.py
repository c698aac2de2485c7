"""The demo's traffic, for a real monitor to follow. All its files live in one temporary folder."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from streameval.demo.models import RELEASED_CLIENT, PhishingFilter
from streameval.demo.traffic import FIRST_RELEASE_SECONDS, TICKS_PER_SECOND, Traffic
from streameval.settings import Settings, load_settings

log = logging.getLogger(__name__)


@contextmanager
def staged(given: Settings) -> Iterator[tuple[Traffic, Settings]]:
    """Logs with a backlog, and the settings that follow them and serve at ``given.listen``."""
    with TemporaryDirectory(prefix="streameval-demo-") as folder:
        traffic = Traffic(Path(folder))
        traffic.write_backlog(until=time.time())
        settings = replace(
            monitor_settings(traffic),
            state=str(Path(folder) / "state"),
            listen=given.listen,
            allow_host=given.allow_host,
        )
        yield traffic, settings


@contextmanager
def playing(traffic: Traffic, url: str, stop: threading.Event) -> Iterator[None]:
    """Write traffic until the block ends. A failure to write sets ``stop``."""
    log.info("open %s in a browser; Ctrl-C stops the demo and removes its files", url)
    log.info("in %d s, a release breaks %s", FIRST_RELEASE_SECONDS, PhishingFilter.name)
    with ThreadPoolExecutor(1, "streameval-demo") as services:
        writing = services.submit(_keep_writing, traffic, stop)
        try:
            yield
        finally:
            stop.set()
        writing.result()


def monitor_settings(traffic: Traffic) -> Settings:
    return load_settings(
        sources=traffic.prediction_logs,
        labels=traffic.label_log,
        window=["10s", "5m", "1h", "24h", "1000rows"],
        label_wait="2m",
        disk_budget="200MB",
    )


def _keep_writing(traffic: Traffic, stop: threading.Event) -> None:
    due = time.monotonic()
    try:
        while not stop.wait(due - time.monotonic()):
            if traffic.tick(time.time()):
                log.info(
                    "the %s client now sends three features upside down; %s has to relearn them",
                    RELEASED_CLIENT,
                    PhishingFilter.name,
                )
            # After a long pause, carry on from here instead of writing all that was missed.
            due = max(due + 1 / TICKS_PER_SECOND, time.monotonic() - 1)
    finally:
        stop.set()
