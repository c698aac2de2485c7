"""``streameval demo``: run the demo until a signal comes."""

import signal
import threading

from streameval.demo.story import run_demo
from streameval.settings import Settings


def run(settings: Settings) -> int:
    stop = threading.Event()
    # Even a repeated signal only asks for a stop, so that the demo's files are always removed.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda *_: stop.set())
    run_demo(settings, stop)
    return 0
