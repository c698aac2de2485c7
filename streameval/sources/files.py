"""Finished files, each read once from start to end, in the order they were written."""

import logging
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterator
from contextlib import closing, suppress
from typing import Any

from streameval.batch import CHUNK_BYTES, Chunk
from streameval.errors import InputError
from streameval.sources import fingerprint
from streameval.sources.base import FiniteSource, Piece
from streameval.sources.content import Plain, is_parquet, open_content, uncompressed_name
from streameval.sources.lines import Cursor, cut_finished, ending_of, pieces_of
from streameval.sources.paths import FilePattern, ListedFile, writing_order

logger = logging.getLogger(__name__)

_IN_DOUBT = (
    "%s and %s begin alike and then differ, so both count in full; if one is a copy, leave it out"
)


class FileList(FiniteSource):
    """``taken`` is shared by sources that may overlap, so that no file is read twice."""

    def __init__(self, pattern: FilePattern, taken: set[Hashable]) -> None:
        found = sorted(pattern.find(), key=lambda each: writing_order(each.path))
        if pattern.problem or not found:
            raise InputError(pattern.problem or pattern.why_empty())
        paths = {each.path for each in found}
        distinct = []
        for each in found:
            if each.inode not in taken and not _is_compressed_twin(each.path, paths):
                taken.add(each.inode)
                distinct.append(each)
        self._waiting = _without_copies(distinct) if len(distinct) > 1 else distinct
        self._bytes_waiting = sum(each.stat.st_size for each in self._waiting)
        self._bytes_into_file = 0
        super().__init__(self._read_all())

    def status(self) -> dict[str, Any]:
        return {"bytes_behind": max(0, self._bytes_waiting - self._bytes_into_file)}

    def _read_all(self) -> Generator[list[Piece], None, None]:
        for found in self._waiting:
            try:
                with closing(open_content(found.path)) as content:
                    yield from self._read_file(found.path, content)
            except OSError as error:
                raise InputError(f"cannot read {found.path}: {error.strerror}") from None
            self._bytes_waiting -= found.stat.st_size
            self._bytes_into_file = 0

    def _read_file(self, path: str, content: Plain) -> Iterator[list[Piece]]:
        if is_parquet(content):
            yield [Chunk(b"", path, path, backlog=True, last=True, path=path)]
            return
        cursor = Cursor()
        while True:
            cut = cut_finished(content, cursor, CHUNK_BYTES)
            if not cut.passed:
                break
            self._bytes_into_file = content.stored_offset(cut.cursor.offset)
            if pieces := pieces_of(cut, cursor, path, path, backlog=True):
                yield pieces
            cursor = cut.cursor
        yield ending_of(content, path, cursor, backlog=True)


def _without_copies(files: list[ListedFile]) -> list[ListedFile]:
    """Leave out each file that only repeats another, or the start of another."""
    originals: defaultdict[tuple[int, ...], list[str]] = defaultdict(list)
    copies, in_doubt = set(), []
    for each in sorted(files, key=lambda each: -each.stat.st_size):
        with suppress(OSError), closing(open_content(each.path)) as content:
            if type(content) is not Plain or not fingerprint.is_telling(
                opening := fingerprint.read_opening(content)
            ):
                continue
            alike = originals[tuple(opening[: fingerprint.TELLING_LINES])]
            if original := next(
                (path for path in alike if fingerprint.is_copy(content, path)), None
            ):
                logger.info("%s only repeats %s, so it is left out", each.path, original)
                copies.add(each.path)
            else:
                in_doubt += [(alike[0], each.path)] if alike else []
                alike.append(each.path)
    if in_doubt:  # Two runs on the same rows look just like a file and its edited copy.
        logger.warning(_IN_DOUBT, *in_doubt[0])
    return [each for each in files if each.path not in copies]


def _is_compressed_twin(path: str, paths: set[str]) -> bool:
    """Whether a file is a compressed copy of another in the list, as ``gzip -k`` leaves."""
    original = uncompressed_name(path)
    if original == path or original not in paths:
        return False
    try:
        with closing(open_content(path)) as copy, closing(open_content(original)) as plain:
            return fingerprint.read_opening(copy) == fingerprint.read_opening(plain)
    except OSError:
        return False
