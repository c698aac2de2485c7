"""Send what is queued when SIGTERM or SIGINT would end the process without its exit hooks.

That happens in two ways. A process may have no SIGTERM handler, so one is installed. And Uvicorn,
once it has stopped gracefully, restores the default handler and raises the signal again. No handler
of ours survives that under gunicorn's --preload, or if the application is loaded after Uvicorn has
saved the old one, so ``signal.raise_signal`` itself is wrapped.
"""

import signal
import threading
from collections.abc import Callable
from functools import wraps

# The flush of each sender that holds records.
pending_flushes: set[Callable[[], None]] = set()

_raise_signal = signal.raise_signal


def install() -> None:
    """Does not replace a handler that the application has set."""
    if signal.raise_signal is _raise_signal:
        signal.raise_signal = _flush_and_raise
    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)


@wraps(_raise_signal)
def _flush_and_raise(number: int, /) -> None:
    try:
        if number in (signal.SIGTERM, signal.SIGINT) and signal.getsignal(number) is signal.SIG_DFL:
            for flush in pending_flushes.copy():
                flush()
    finally:
        _raise_signal(number)


def _terminate(number: int, frame: object) -> None:
    """End as the default would. A second SIGTERM ends the process at once."""
    if signal.getsignal(number) is _terminate:  # Otherwise a later handler has chained to this one.
        signal.signal(number, signal.SIG_DFL)
        _flush_and_raise(number)
