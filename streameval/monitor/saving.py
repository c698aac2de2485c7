"""State for a monitor inside an application, committed in the background."""

import atexit
import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from streameval.errors import StateError
from streameval.monitor.calls import SOURCES
from streameval.monitor.core import Core
from streameval.state import LIBRARY, conflict, meaning_of, open_state
from streameval.utils import codec
from streameval.utils.codec import Changes

logger = logging.getLogger(__name__)

_SAVE_SECONDS = 5.0


class Saver:
    def __init__(self, core: Core, folder: Path, save: Callable[[], None]) -> None:
        self._core, self._save = core, save
        meaning = meaning_of(core.settings, joining=True)
        # Kept until a commit succeeds, so that one that fails loses nothing.
        self._unsaved: Changes = {LIBRARY.key: codec.encode(meaning)}
        with ExitStack() as stack:
            self._store, entries = open_state(stack, folder, LIBRARY)
            core.start_join(self._store.join_folder, SOURCES)
            core.disk = self._store
            core.restore(entries)
            stored = codec.decode(entries[LIBRARY.key]) if entries else meaning
            if change := conflict(stored, meaning, core.models, {}):
                raise LIBRARY.refusal(folder, change)
            stack.pop_all()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_saving, name="streameval-saver", daemon=True).start()
        atexit.register(save)

    def _keep_saving(self) -> None:
        while not self._closed.wait(_SAVE_SECONDS):
            try:
                self._save()
            except StateError as error:
                logger.error("%s", error)

    def commit(self, now: float) -> None:
        with self._store.explaining("write"):
            self._unsaved |= self._core.changes(now)
            self._store.commit(self._unsaved)
            self._unsaved = {}
            self._core.committed()

    def leave_to_parent(self) -> None:
        """Call in a forked child, which must neither save at exit nor keep the folder locked."""
        atexit.unregister(self._save)
        self._store.unlock()

    def close(self) -> None:
        self._closed.set()
        atexit.unregister(self._save)
        self._store.close()
