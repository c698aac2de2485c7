"""Rotations, during an outage, of files that were empty and so had no content to be known by."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterator
from dataclasses import replace
from functools import cache

import msgspec

from streameval.sources.content import uncompressed_name
from streameval.sources.paths import ListedFile, family
from streameval.sources.tailer.rotation import SETTLING_SECONDS
from streameval.sources.tailer.unlisted import files_near


class EmptyFile(msgspec.Struct):
    """A stored form."""

    source: str
    # The path and inode of each file that was named like a rotation of it already.
    neighbours: list[tuple[str, int]]


class EmptyFiles:
    def __init__(self) -> None:
        self.by_path: dict[str, EmptyFile] = {}
        self.changed = False

    def update(self, empty: Collection[ListedFile], listed: Container[object]) -> None:
        before, near = self.by_path, _rotations_near(listed)
        self.by_path = {
            each.real_path: before.get(each.real_path)
            or EmptyFile(each.source, list(map(_identity, near(each.real_path, each.source))))
            for each in empty
        }
        self.changed |= self.by_path != before

    def rotations(self, listed: Container[object], since: float) -> Iterator[ListedFile]:
        """The files that no source lists, and that these have become since they were last seen."""
        near = _rotations_near(listed)
        for path, file in self.by_path.items():
            for found in near(path, file.source):
                is_new = found.stat.st_mtime >= since - SETTLING_SECONDS
                if is_new and _identity(found) not in file.neighbours:
                    yield replace(found, first_path=path)


def _identity(found: ListedFile) -> tuple[str, int]:
    return found.path, found.stat.st_ino


def _rotations_near(listed: Container[object]) -> Callable[[str, str], list[ListedFile]]:
    """For a path and its source. Each folder is listed once."""

    @cache
    def by_first_name(folder: str, source: str) -> dict[str, list[ListedFile]]:
        files = defaultdict(list)
        for found in files_near(folder, source, listed):
            its_folder, name = os.path.split(found.path)
            first = _first_name(name)
            # A folder with a live file of that name has rotations of its own.
            if its_folder == folder or not os.path.exists(os.path.join(its_folder, first)):
                files[first].append(found)
        return files

    return lambda path, source: by_first_name(os.path.dirname(path), source).get(
        os.path.basename(path), []
    )


def _first_name(name: str) -> str:
    """As `family`, but also for logrotate's ``extension``.

    >>> _first_name("app.log.2.gz"), _first_name("app.2.log.gz"), _first_name("app-errors.log")
    ('app.log', 'app.log', 'app-errors.log')
    """
    stem, ending = os.path.splitext(plain := uncompressed_name(name))
    return family(name) if family(name) != plain else family(stem) + ending
