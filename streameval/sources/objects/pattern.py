"""Which objects a key, prefix or glob stands for. The rules are those of files and folders."""

import glob
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import takewhile

from streameval.sources.paths import is_data_file, is_data_folder, is_scratch, source_key

_REMEMBERED_FOLDERS = 1024


class ObjectPattern:
    """One configured source. ``others`` are read in another role, so a prefix leaves them out.

    >>> pattern = ObjectPattern("s3://b/logs/2025-*/**/*.csv")
    >>> pattern.base, pattern.matches("s3://b/logs/2025-03/04/a.csv")
    ('s3://b/logs', True)
    >>> pattern.may_hold("s3://b/logs/2024-12"), pattern.matches("s3://b/logs/2025-03/a.json")
    (False, False)
    """

    def __init__(self, source: str, others: Sequence[str] = ()) -> None:
        self.source, self.key = source, source_key(source)
        names = self.key.split("/")
        fixed = list(takewhile(lambda name: glob.escape(name) == name, names))
        self.base, self._parts = "/".join(fixed), names[len(fixed) :]
        self.may_be_one_object = not (self._parts or source.endswith("/") or len(fixed) == 3)
        self._others = [ObjectPattern(each) for each in others if each.startswith(self.key + "/")]
        self._others = [other for other in self._others if other.key != self.key]
        self._places = lru_cache(_REMEMBERED_FOLDERS)(self._places_in)

    @property
    def selective_levels(self) -> int:
        """How many levels below the base have folders that the glob may rule out."""
        levels = takewhile(lambda part: part != "**", self._parts[:-1] or self._parts)
        return max((level for level, part in enumerate(levels, 1) if part != "*"), default=0)

    def matches(self, url: str) -> bool:
        if url == self.base:
            return self.may_be_one_object
        folder, _, name = url.rpartition("/")
        places, end = self._places(folder), len(self._parts)
        found = (end in places and is_data_file(name)) or (
            end - 1 in places
            and _fits(name, self._parts[-1])
            and not (self._parts[-1].endswith("*") and is_scratch(name))
        )
        return found and not any(other.matches(url) for other in self._others)

    def may_hold(self, folder: str) -> bool:
        return bool(self._places(folder))

    def why_empty(self) -> str:
        if self._parts:
            return f"no object matches {self.source}"
        hint = "; end it with * to take the keys that begin so" * self.may_be_one_object
        return f"{self.source} holds no data files{hint}"

    def _places_in(self, folder: str) -> frozenset[int]:
        """The parts that a name in a folder may be matched with. Past the last, any data fits."""
        parts, end = self._parts, len(self._parts)
        if folder == self.base:
            places = {0}
        elif not folder.startswith(self.base + "/"):
            return frozenset()
        else:
            parent, _, name = folder.rpartition("/")
            before = self._places(parent)
            places = {at + (parts[at] != "**") for at in before - {end} if _fits(name, parts[at])}
            places |= before & {end} if is_data_folder(name) else set()
        for at, part in enumerate(parts):
            if part == "**" and at in places:
                places.add(at + 1)
        return frozenset(places)


def _fits(name: str, part: str) -> bool:
    hidden = name.startswith(".") and not part.startswith(".")
    return name == part or (fnmatchcase(name, part) and not hidden)
