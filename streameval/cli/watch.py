"""``streameval watch``: follow sources and serve the results until a signal comes."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow

from streameval.pipeline.live import Pipeline
from streameval.settings import Settings
from streameval.web.server import serve

logger = logging.getLogger(__name__)


def run(settings: Settings) -> int:
    stop = _stop_on_signal()
    with serving(settings) as (pipeline, url):
        kept = "resuming from" if pipeline.resumed else "keeping"
        logger.info("%s the state in %s", kept, pipeline.folder)
        logger.info("serving %s/ and %s/metrics", url, url)
        pipeline.run(stop)
    logger.info("stopped; the state is saved")
    return 0


@contextmanager
def serving(settings: Settings) -> Iterator[tuple[Pipeline, str]]:
    """A pipeline that is ready to run, and the URL where its results are served."""
    pyarrow.enable_signal_handlers(False)  # Or a request to stop would make a parse fail.
    with (
        Pipeline(settings) as pipeline,
        serve(
            settings,
            pipeline.snapshot,
            reset_baseline=pipeline.reset_baseline,
            examples=pipeline.examples,
            push=pipeline.push,
            healthy=pipeline.healthy,
            history=pipeline.monitor.history_view,
        ) as url,
    ):
        yield pipeline, url


def stop_signals() -> list[signal.Signals]:
    """Under nohup a hang-up is ignored, and it must stay so."""
    wanted = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    return [n for n in wanted if n != signal.SIGHUP or signal.getsignal(n) != signal.SIG_IGN]


def _stop_on_signal() -> threading.Event:
    """The first signal asks for a clean stop. A second ends the process, which loses nothing."""
    stop = threading.Event()
    numbers = stop_signals()

    def handle(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in numbers:
        signal.signal(number, handle)
    return stop
