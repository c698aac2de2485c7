"""Follow some sources in buckets, as `Tailer` does files, so that each object counts once."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import wait
from typing import Any

import msgspec

from streameval.sources.base import Piece
from streameval.sources.objects.followed import FollowedPrefix
from streameval.sources.objects.pattern import ObjectPattern
from streameval.sources.objects.registry import ObjectRegistry
from streameval.utils.codec import Changes

_FIRST_LISTING_SECONDS = 2.0
_UNDATED_KEY = "undated_until"


class ObjectFollower:
    has_turnover = False  # Its threads wake the pipeline.

    def __init__(
        self, patterns: Sequence[ObjectPattern], poll_seconds: float, wake: Callable[[], None]
    ) -> None:
        self._registry = ObjectRegistry()
        self._prefixes = {
            pattern.key: FollowedPrefix(
                pattern, patterns[:index], self._registry, poll_seconds, wake
            )
            for index, pattern in enumerate(patterns)
        }
        self._notices: list[tuple[str, Piece]] = []

    def start(self) -> None:
        """Wait a moment for the first listing, which gives the size of the backlog."""
        self._look()
        listings = [each.listing for each in self._prefixes.values() if each.listing]
        wait(listings, _FIRST_LISTING_SECONDS)
        self._look()

    def read(self) -> list[tuple[str, Piece]]:
        """The next lines, each with the key of the source that names its object."""
        self._look()
        pieces, self._notices = self._notices, []
        return pieces + [(key, p) for key, each in self._prefixes.items() for p in each.read()]

    def behind(self) -> set[str]:
        return {key for key, each in self._prefixes.items() if each.behind}

    def status(self) -> dict[str, dict[str, Any]]:
        return {key: each.status() for key, each in self._prefixes.items()}

    def changes(self) -> Changes:
        if self._notices:  # They would be lost in a crash, if what led to them were stored.
            return {}
        undated = {key: each.undated_until for key, each in self._prefixes.items()}
        return self._registry.changes() | {_UNDATED_KEY: msgspec.msgpack.encode(undated)}

    def restore(self, entries: Mapping[str, bytes]) -> None:
        objects = dict(entries)
        if saved := objects.pop(_UNDATED_KEY, None):
            undated = msgspec.msgpack.decode(saved)
            for key, each in self._prefixes.items():
                each.undated_until = undated.get(key)
        self._registry.restore(objects)

    def close(self) -> None:
        for each in self._prefixes.values():
            each.close()

    def _look(self) -> None:
        self._notices += [(key, p) for key, each in self._prefixes.items() for p in each.look()]
