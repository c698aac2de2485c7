"""The objects that a source holds now, each read once, in the order of their names."""

import threading
from collections.abc import Generator, Hashable
from typing import Any

from streameval.errors import InputError
from streameval.sources.base import QUICK_POLL_SECONDS, Age, FiniteSource, Piece
from streameval.sources.objects.bucket import ObjectStore, StoreUnreadable
from streameval.sources.objects.downloads import Downloads
from streameval.sources.objects.lister import Lister
from streameval.sources.objects.pattern import ObjectPattern
from streameval.sources.objects.reader import ObjectReader
from streameval.sources.objects.registry import ObjectRegistry
from streameval.sources.paths import writing_order


class ObjectList(FiniteSource):
    """``taken`` is shared by sources that may overlap, so that no object is read twice."""

    def __init__(self, pattern: ObjectPattern, taken: set[Hashable]) -> None:
        bucket = ObjectStore(pattern.base)
        try:
            found = Lister(pattern, bucket).sweep().objects
        except StoreUnreadable as error:
            raise InputError(str(error)) from None
        if not found:
            raise InputError(pattern.why_empty())
        urls = sorted(found.keys() - taken, key=writing_order)
        taken.update(urls)
        self._downloaded = threading.Event()
        self._downloads = Downloads(bucket, self._downloaded.set)
        self._downloads.add((found[url], 0.0) for url in urls)
        self._reader = ObjectReader(pattern.key, ObjectRegistry(), self._downloads)
        super().__init__(self._read_all())

    def status(self) -> dict[str, Any]:
        return {"bytes_behind": max(0, self._downloads.bytes - self._reader.bytes_read)}

    def close(self) -> None:
        self._downloads.close()

    def _read_all(self) -> Generator[list[Piece], None, None]:
        while self._downloads:
            listed, download = self._downloads.first()
            while not download.done():
                yield self._wait()
            try:
                for pieces in self._reader.read(listed, download.result(), Age(backlog=True)):
                    yield pieces or self._wait()
            except StoreUnreadable as error:
                raise InputError(str(error)) from None
            self._downloads.drop_first()

    def _wait(self) -> list[Piece]:
        """Briefly, so that Ctrl-C need not wait for a large object."""
        self._downloaded.wait(QUICK_POLL_SECONDS)
        self._downloaded.clear()
        return []
