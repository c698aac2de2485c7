"""Service levels: alerts for a metric that is surely under its `--floor`."""

from streameval.floors.consumer import Floors, check_floors

__all__ = ["Floors", "check_floors"]
