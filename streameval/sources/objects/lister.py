"""List a source's objects: all of them, or only where new ones are likely.

Arrow can list a folder, but not the keys after a given one. So a sweep lists everything, and a poll
lists the folders that were written last and those above them, where the next hour's will appear.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from streameval.sources.objects.bucket import ListedObject, ObjectStore, StoreUnreadable
from streameval.sources.objects.pattern import ObjectPattern

MAX_OBJECTS = 1_000_000
_PAGE = 1000  # entries in one answer
_ACTIVE_FOLDERS = 8
_ACTIVE_SECONDS = 3600.0  # before the newest object
_FEW_FOLDERS = 32


@dataclass
class Listing:
    complete: bool
    objects: dict[str, ListedObject] = field(default_factory=dict)
    requests: int = 0


class Lister:
    def __init__(self, pattern: ObjectPattern, bucket: ObjectStore) -> None:
        self._pattern, self._bucket = pattern, bucket
        self._entries: dict[str, int] = {}  # how many each known folder has
        self._newest: dict[str, float] = {}  # of the source's objects, by folder

    def sweep(self) -> Listing:
        pattern, listing = self._pattern, Listing(complete=True)
        self._entries, self._newest = {}, {}
        try:
            self._scan(pattern.base, listing)
        except StoreUnreadable:
            with suppress(StoreUnreadable):  # To read one object takes no right to list.
                self._add_one_object(listing)
            if not listing.objects:
                raise
        if not (listing.objects or self._entries.get(pattern.base)):
            with suppress(
                StoreUnreadable
            ):  # A missing key is refused, where only a prefix is allowed.
                self._add_one_object(listing)
        if len(listing.objects) > MAX_OBJECTS:
            raise StoreUnreadable(
                f"{pattern.source} has over {MAX_OBJECTS:,} objects; narrow it by a glob"
            )
        return listing

    def poll(self) -> Listing:
        listing = Listing(complete=False)
        for folder in self._active_folders():
            for each in self._list(folder, listing, recursive=False):
                if each not in self._entries and self._pattern.may_hold(each):
                    self._scan(each, listing)
        return listing

    def requests_in_poll(self) -> int:
        return sum(self._entries.get(each, 0) // _PAGE + 1 for each in self._active_folders())

    def _add_one_object(self, listing: Listing) -> None:
        pattern = self._pattern
        if pattern.may_be_one_object and (found := self._bucket.look_at(pattern.base)):
            listing.objects[found.url] = found

    def _active_folders(self) -> set[str]:
        newest = self._newest
        latest = heapq.nlargest(_ACTIVE_FOLDERS, newest, key=newest.__getitem__)
        active = [each for each in latest if newest[each] > newest[latest[0]] - _ACTIVE_SECONDS]
        return {self._pattern.base, *(above for each in active for above in self._up_from(each))}

    def _up_from(self, folder: str) -> Iterator[str]:
        while len(folder) > len(self._pattern.base):
            yield folder
            folder = _parent(folder)

    def _scan(self, folder: str, listing: Listing) -> None:
        """Everything below a folder, passing over what a glob rules out if that saves requests."""
        if len(list(self._up_from(folder))) < self._pattern.selective_levels:
            folders = self._list(folder, listing, recursive=False)
            wanted = list(filter(self._pattern.may_hold, folders))
            if len(wanted) <= max(_FEW_FOLDERS, len(folders) // 2):
                for each in wanted:
                    self._scan(each, listing)
                return
        self._list(folder, listing, recursive=True)

    def _list(self, folder: str, listing: Listing, recursive: bool) -> list[str]:
        """Add a folder's objects to the listing, and return its folders."""
        objects, folders = self._bucket.entries(folder, recursive)
        listing.requests += (len(objects) + len(folders) * (not recursive)) // _PAGE + 1
        entries = Counter(map(_parent, folders))
        for each in objects:
            entries[parent := _parent(each.url)] += 1
            if each.size and self._pattern.matches(each.url):
                listing.objects[each.url] = each
                self._newest[parent] = max(each.modified, self._newest.get(parent, 0.0))
        if recursive:  # Google's listing leaves out the folders on the way.
            for parent in entries:
                self._entries |= dict.fromkeys(self._up_from(parent), 0)
            self._entries |= dict.fromkeys(folders, 0)
        self._entries |= {folder: 0, **entries}
        return folders


def _parent(url: str) -> str:
    return url.rpartition("/")[0]
