"""Python's garbage collector, and glibc's heap. Other C libraries have no such settings."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# With a heap for each thread, glibc strands a seventh of a large monitor's memory. And what it
# hands back after each block is faulted in again, for a third of the run time.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_SETTINGS = {_M_ARENA_MAX: 1, _M_MMAP_THRESHOLD: 2**25, _M_TRIM_THRESHOLD: 2**26}


def configure() -> None:
    for setting in _SETTINGS.items():
        _call("mallopt", *setting)


@contextmanager
def uncollected() -> Iterator[None]:
    """For work that makes many objects and no cycles, where each collection is wasted."""
    if was_enabled := gc.isenabled():  # If not, another thread may be about to enable it.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def trim() -> None:
    """Hand back the free pages that lie between used ones."""
    _call("malloc_trim", 0)


def _call(function: str, *arguments: int) -> None:
    if sys.platform == "linux":
        import ctypes  # `--help` need not load it.

        with suppress(AttributeError):
            getattr(ctypes.CDLL(None), function)(*arguments)
