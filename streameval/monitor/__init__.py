"""The monitor: readings in, snapshots out."""

from streameval.monitor.api import Monitor

__all__ = ["Monitor"]
