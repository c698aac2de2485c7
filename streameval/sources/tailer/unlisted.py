"""Find the logs that were rotated to names or folders that no source lists."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterator
from dataclasses import replace

from streameval.sources.content import uncompressed_name
from streameval.sources.paths import ListedFile, is_scratch, look_at, names_in
from streameval.sources.tailer.log import Log, LogPosition
from streameval.sources.tailer.rotation import SETTLING_SECONDS

# `files_near` for a folder and a source.
Near = Callable[[str, str], list[ListedFile]]


def files_near(folder: str, source: str, listed: Container[object]) -> Iterator[ListedFile]:
    """The files that a rotation may have made: in a log's folder, or in one just below it."""
    for name in names_in(folder):
        path = os.path.join(folder, name)
        below = [] if name.startswith(".") else names_in(path)
        for each in [os.path.join(path, inner) for inner in below] or [path]:
            if not is_scratch(each) and (found := look_at(each, source, named=False)):
                yield from [found] if found.stat.st_size and found.inode not in listed else []


def rotated_alike(log: str, rotation: str, other: str) -> bool:
    """Whether ``other`` is named as ``log`` was when it became ``rotation``.

    >>> [rotated_alike("w1.log", "old/w1.2.log.xz", n) for n in ("old/w1.1.log", "old/w2.1.log")]
    [True, False]
    """
    name = os.path.basename(rotation)
    kept = os.path.commonprefix([os.path.basename(log), name])  # noqa: RUF071
    parts = re.split(r"\d+", uncompressed_name(name)[len(kept) :])
    start = re.escape(os.path.join(os.path.dirname(rotation), kept))
    shape = start + r"\d+".join(map(re.escape, parts))
    return len(parts) > 1 and re.fullmatch(shape, uncompressed_name(other)) is not None


def candidates(
    lost: list[Log], near: Near, sources: Collection[str]
) -> Iterator[tuple[ListedFile, list[Log]]]:
    """Files near lost logs that may be those logs, such as app-2025-03-04.log.gz for app.log."""
    folders = defaultdict(list)
    for log in lost:
        if log.position.source in sources and not log.position.skipped:
            folders[os.path.dirname(log.position.real_path), log.position.source].append(log)
    for (folder, source), logs in folders.items():
        by_inode = {log.position.inode: log for log in logs}
        for found in near(folder, source):
            alike = [log for log in logs if _may_be_rotation(found, log.position)]
            if likely := [*alike, by_inode[found.inode]] if found.inode in by_inode else alike:
                yield found, likely


def _may_be_rotation(found: ListedFile, position: LogPosition) -> bool:
    name, first = os.path.basename(found.path), os.path.basename(position.first_path)
    if not name.startswith(first.partition(".")[0]):
        return False
    # One line may be a header, which the rotations before the log have too.
    _, modified = position.read_to_end or (0, position.first_modified_ns or math.inf)
    as_late = found.stat.st_mtime_ns >= modified and name != first and name.startswith(first)
    return len(position.opening) > 1 or (bool(position.opening) and as_late)


def later_rotations(
    log: Log, near: Near, listed: Container[object], since: float
) -> Iterator[ListedFile]:
    """Where a log was rotated out of its source, the rotations that have followed it there."""
    position = log.position
    if log.status is None or position.inode in listed or position.skipped:
        return
    after = max(log.status.st_mtime, since - SETTLING_SECONDS)
    for found in near(os.path.dirname(position.real_path), position.source):
        alike = rotated_alike(position.first_path, position.real_path, found.real_path)
        if alike and found.stat.st_mtime >= after:
            yield replace(found, first_path=position.first_path)
