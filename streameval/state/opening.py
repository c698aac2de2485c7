"""The one way to open a state folder, for `watch`, `Monitor` and Spark."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from streameval.errors import StateError
from streameval.state.store import Store


class Owner(NamedTuple):
    """A kind of program that keeps state. None can use the folder of another."""

    name: str
    key: str  # of the entry that holds its manifest
    how_to_start_afresh: str

    def refusal(self, folder: Path, change: str) -> StateError:
        """The error for a change of settings that the stored counts cannot take."""
        return StateError(
            f"the counts in {folder} would change their meaning: {change}. "
            f"Undo that, {self.how_to_start_afresh}"
        )


WATCH = Owner(
    "streameval watch",
    "manifest",
    "start afresh with --reset, or keep both with another --state folder",
)
LIBRARY = Owner("an application's Monitor", "library", "or name an empty folder to start afresh")
SPARK = Owner("a Spark query", "spark", "or start afresh with a new checkpoint")


def open_state(
    stack: ExitStack,
    folder: Path,
    owner: Owner,
    reset: bool = False,
    lazy_prefix: str | None = None,
) -> tuple[Store, Mapping[str, bytes]]:
    """Lock the folder until ``stack`` closes, and read it. A new state has no entries."""
    store = stack.enter_context(closing(Store(folder, lazy_prefix)))
    if reset:
        store.reset()
    entries = store.load()
    if entries and owner.key not in entries:
        found = (each.name for each in (WATCH, LIBRARY, SPARK) if each.key in entries)
        raise StateError(
            f"the state in {folder} belongs to {next(found, 'another program')}, "
            f"not to {owner.name}; name another folder"
        )
    return store, entries
