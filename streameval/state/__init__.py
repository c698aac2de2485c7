"""A monitor's state on disk: where it lives, how it commits, and which settings it depends on."""

from streameval.state.compatibility import conflict, meaning_of, without_label_options
from streameval.state.folder import state_folder
from streameval.state.opening import LIBRARY, SPARK, WATCH, open_state
from streameval.state.store import Store

__all__ = [
    "LIBRARY",
    "SPARK",
    "WATCH",
    "Store",
    "conflict",
    "meaning_of",
    "open_state",
    "state_folder",
    "without_label_options",
]
