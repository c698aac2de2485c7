"""A monitor's state on disk: where it lives, how it commits, and which settings it depends on."""

from streameval.state.folder import state_folder
from streameval.state.meaning import conflict, meaning_of
from streameval.state.store import Store

__all__ = ["Store", "conflict", "meaning_of", "state_folder"]
