"""``streameval demo``: run the demo until a signal comes."""

import signal
import threading

from streameval.cli.watch import serving, stop_signals
from streameval.demo.story import playing, staged
from streameval.settings import Settings


def run(settings: Settings) -> int:
    stop = threading.Event()
    # Even a repeated signal only asks for a stop, so that the demo's files are always removed.
    for number in stop_signals():
        signal.signal(number, lambda *_: stop.set())
    with (
        staged(settings) as (traffic, watching),
        serving(watching) as (pipeline, url),
        playing(traffic, url, stop),
    ):
        pipeline.run(stop)
    return 0
