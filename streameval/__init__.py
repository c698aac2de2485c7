"""Streaming evaluation for classifiers.

Names load on first use, so ``streameval --help`` and ``Client`` do not pay for NumPy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streameval.client import Client
    from streameval.errors import InputError, SettingsError, StateError, StreamevalError
    from streameval.evaluator import Evaluator
    from streameval.monitor import Monitor
    from streameval.result import Result
    from streameval.snapshot import Snapshot

__all__ = [
    "Client",
    "Evaluator",
    "InputError",
    "Monitor",
    "Result",
    "SettingsError",
    "Snapshot",
    "StateError",
    "StreamevalError",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'streameval' has no attribute {name!r}")
    module = "errors" if name.endswith("Error") else name.lower()
    return getattr(import_module(f"streameval.{module}"), name)


def __dir__() -> list[str]:
    return __all__
