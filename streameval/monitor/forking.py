"""What a forked child does with the monitors that it inherits."""

import os
from typing import NoReturn, Protocol
from weakref import WeakSet

from streameval.errors import StateError


class Forkable(Protocol):
    def _after_fork(self) -> None: ...


MONITORS: WeakSet[Forkable] = WeakSet()


class ParentsLock:
    """Replaces the lock of a monitor that only the parent may use, so that every call raises."""

    def __enter__(self) -> NoReturn:
        raise StateError(
            "this Monitor belongs to the process that made it, and cannot be used after a fork "
            "(as under gunicorn --preload). Make it in the worker, each with its own state folder, "
            "or send from every worker to one `streameval watch` with streameval.Client"
        )

    def __exit__(self, *_: object) -> None:
        pass


def never_finalize(value: object) -> None:
    """Leak it: closing a copy of the parent's SQLite connection deletes the write-ahead log."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def _after_fork() -> None:
    for monitor in list(MONITORS):
        monitor._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
