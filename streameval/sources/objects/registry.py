"""What has been counted of each object. Each has a stored entry, which holds none of its text."""

from collections.abc import Iterator, Mapping

import msgspec

from streameval.batch import Origin
from streameval.settings.object_urls import is_object_url
from streameval.sources.base import REMEMBER_SECONDS, forgotten
from streameval.sources.lines import Cursor
from streameval.sources.objects.bucket import ListedObject
from streameval.utils.codec import Changes

_MOST_ALIKE = 8


class Counted(msgspec.Struct, array_like=True, gc=False):
    size: int  # with ``modified``, of the version that was listed
    modified: float
    stream: str  # see `Origin`
    lineage: str
    likeness: int  # shared by objects that may be copies
    offset: int = 0  # the bytes before it are counted, once any compression is undone
    checksum: int = 0  # of those bytes
    # Until the object has ended: where its format has got to, and in which source.
    cursor: Cursor | None = None
    read_by: str | None = None
    gone_at: float | None = None

    def is_all_of(self, listed: ListedObject) -> bool:
        return (self.size, self.modified) == listed[1:] and not (self.cursor or self.gone_at)


class ObjectRegistry:
    def __init__(self) -> None:
        self.by_url: dict[str, Counted] = {}
        self._alike: dict[int, tuple[str, ...]] = {}
        self.changed: set[str] = set()

    def put(self, url: str, counted: Counted) -> None:
        self.by_url[url] = counted
        self.changed.add(url)
        if url not in (alike := self._alike.get(counted.likeness, ())):
            self._alike[counted.likeness] = (*alike, url)[-_MOST_ALIKE:]

    def alike(self, likeness: int) -> dict[str, Counted]:
        urls = self._alike.get(likeness, ())
        return {url: self.by_url[url] for url in urls if url in self.by_url}

    def gone(self, counted: Counted) -> Origin:
        """Tells the journal that an object, or its earlier content, is no longer there."""
        alike = (counted, *self.alike(counted.likeness).values())
        own = (each for each in alike if each.lineage == counted.lineage and not each.gone_at)
        present = tuple(each.stream for each in own)
        return Origin(counted.stream, counted.lineage, event="gone", present=present)

    def forget_old(self, gone: list[str], now: float) -> Iterator[Origin]:
        """Of objects that are missing, forget those that have been for long."""
        old = [url for url in gone if now - (self.by_url[url].gone_at or now) > REMEMBER_SECONDS]
        entries = [self.by_url.pop(url) for url in old]
        self.changed.update(old)
        lineages = {each.lineage for each in self.by_url.values()} if old else set()
        for each in entries:
            if not self.alike(each.likeness):
                self._alike.pop(each.likeness, None)
            yield forgotten(Origin(each.stream, each.lineage), lineages)

    def changes(self) -> Changes:
        changed, self.changed = self.changed, set()
        encode = msgspec.msgpack.encode
        return {url: encode(each) if (each := self.by_url.get(url)) else None for url in changed}

    def restore(self, entries: Mapping[str, bytes]) -> None:
        decode = msgspec.msgpack.Decoder(Counted).decode
        for url, saved in entries.items():
            if is_object_url(url):
                self.put(url, decode(saved))
        self.changed.clear()
