"""Keep every known log matched with the file that holds it, as files come, go and are renamed.

A log whose file has gone is remembered for a week, in case it turns up compressed or moved.
"""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from streameval.sources import marks
from streameval.sources.content import open_content
from streameval.sources.kinship import SETTLING_SECONDS, Kin, Stranger
from streameval.sources.log import Log, Moved, Position, Signature, signature
from streameval.sources.paths import Found, family, look_at, names_in, writing_order

logger = logging.getLogger(__name__)

REMEMBER_SECONDS = 7 * 86_400.0
# A vanished log is recognised under an unrelated name only if it has this many lines.
_TELLING_LINES = 8

Inode = tuple[int, int]


class Roster:
    def __init__(self, sources: Collection[str], audit: bool) -> None:
        self.logs: dict[str, Log] = {}
        self.changed: set[str] = set()  # the streams whose positions must be stored
        self.unreadable: dict[str, str] = {}  # by source
        self._sources = sources
        self._audit = audit
        self._just_lost: list[Log] = []
        self._missed: dict[Log, int] = {}  # unread bytes of the logs lost since the last update
        self._copies: dict[Inode, tuple[Signature, Log, bool]] = {}
        self._kin: defaultdict[object, list[Log]] = defaultdict(list)

    def update(self, listing: Iterable[Found], now: float, new_sources: Collection[str]) -> None:
        """Match logs with files. The earlier rotations of a new source are noted but not read."""
        files: dict[Inode, Found] = {}
        for found in listing:
            if found.inode not in files or found.named > files[found.inode].named:
                files[found.inode] = found
        listed = set(files)
        self.unreadable = {}
        for log in self.logs.values():
            if not log.lost and self._still_there(log, files.get(log.position.inode), now):
                files.pop(log.position.inode, None)
                listed.add(log.position.inode)
        self._copies = {inode: copy for inode, copy in self._copies.items() if inode in files}
        unknown = [each for each in files.values() if each.stat.st_size and not self._is_copy(each)]
        if unknown or self._just_lost:
            self._place_all(unknown, listed, now, new_sources)
        missed, self._missed = self._missed, {}
        for log in filter(lambda log: log.lost and not log.position.replaced, missed):
            logger.warning(
                "%s went with %s bytes unread; they are lost unless it turns up again",
                log.position.path,
                f"{missed[log]:,}",
            )

    def lose(self, log: Log, now: float) -> None:
        found = look_at(log.position.real_path, log.position.source)
        # Not seeing a file when we start says nothing: it may be on a volume mounted afresh.
        gone = found is None or found.stat.st_size < log.position.cursor.offset
        if missed := log.bytes_behind():
            self._missed[log] = missed
        log.detach(now, seen_gone=gone and log.status is not None)
        self.changed.add(log.position.stream)
        self._just_lost.append(log)

    def forget_old(self, now: float) -> list[Log]:
        copied = {log for _, log, _ in self._copies.values()}
        old = [
            log
            for log in self.logs.values()
            if log.position.lost_at is not None
            and now - log.position.lost_at > REMEMBER_SECONDS
            and log.position.source in self._sources
            and log not in copied
        ]
        self.changed.update(self.logs.pop(log.position.stream).position.stream for log in old)
        return old

    def _still_there(self, log: Log, found: Found | None, now: float) -> bool:
        position = log.position
        if found is None and log.content is None and position.source in self._sources:
            found = look_at(position.real_path, position.source, named=False)
            found = found if found and found.inode == position.inode else None
        try:
            if found:
                self._confirm(log, found, now)
            elif log.content is None:
                raise Moved
            else:
                log.notice(log.content.stat(), now)
                if log.deleted and not log.unread:
                    raise Moved
        except (Moved, FileNotFoundError):
            self.lose(log, now)
        except OSError as error:
            self.unreadable[position.source] = f"cannot read {position.path}: {error.strerror}"
        return not log.lost

    def _confirm(self, log: Log, found: Found, now: float) -> None:
        position = log.position
        seen = signature(log.status) if log.status else position.read_to_end
        if signature(found.stat) != seen:
            if log.content is None and len(position.opening) < 2 and found.path != position.path:
                raise Moved  # Too little is known of the log to rule out a reused inode.
            with closing(open_content(found.path)) as content:
                if _inode(content.stat()) != found.inode:
                    return  # Renamed since it was listed; the next look will tell.
                log.check(content)
        if log.status:
            log.notice(found.stat, now)
        moved = (found.path, found.source) != (position.path, position.source)
        if moved or log.status is None or (found.named and position.skipped):
            log.attach(found)
            self.changed.update([position.stream] if moved else [])

    def _is_copy(self, found: Found) -> bool:
        if found.inode not in self._copies:
            return False
        seen, log, was_free = self._copies[found.inode]
        return seen == signature(found.stat) and was_free == (log.lost or log.deleted)

    def _place_all(
        self, unknown: list[Found], listed: set[Inode], now: float, new_sources: Collection[str]
    ) -> None:
        self._kin.clear()
        for log in self.logs.values():
            self._index(log)
        unknown.sort(key=lambda found: writing_order(found.path))
        # A rotation has the first claim on a log, and a live file on being a new one.
        unknown = [found for found in unknown if not self._place(found, now)]
        lost, self._just_lost = self._just_lost, []
        for found, logs in _strays([log for log in lost if log.lost], listed, self._sources):
            self._place(found, now, among=logs)
        for found in sorted(unknown, key=lambda each: each.rotated):
            self._place(found, now, start=True, skip=found.source in new_sources)

    def _index(self, log: Log) -> None:
        position = log.position
        self._kin[family(position.real_path)].append(log)
        if log.lost or log.deleted:
            self._kin[position.inode].append(log)
            opening = position.opening
            if len(opening) >= _TELLING_LINES and not marks.is_repetitive(opening):
                self._kin[tuple(opening[:_TELLING_LINES])].append(log)

    def _place(
        self,
        found: Found,
        now: float,
        among: list[Log] | None = None,
        start: bool = False,
        skip: bool = False,
    ) -> bool:
        """Match a file with a log, or with ``start`` make it a new one. False if still unknown."""
        try:
            with closing(open_content(found.path)) as content:
                if _inode(status := content.stat()) != found.inode or not status.st_size:
                    return True  # It changed since it was listed; the next look will tell.
                fresh = abs(now - status.st_mtime) < SETTLING_SECONDS
                found = replace(found, stat=status)
                stranger = Stranger(found, content, marks.read_opening(content), fresh)
                for log in self._relatives(stranger, among, now):
                    # A bare header fits any log, so it claims a file only if no other does.
                    telling = start or len(log.position.opening) > 1 or among
                    if telling and (kin := stranger.kin_of(log)):
                        self._settle(found, log, kin)
                        return True
        except FileNotFoundError:
            return True
        except OSError as error:
            if among is None:
                self.unreadable[found.source] = f"cannot read {found.path}: {error.strerror}"
            return True
        if start:
            self._start(stranger, skip and not found.named)
        return start

    def _relatives(self, stranger: Stranger, among: list[Log] | None, now: float) -> list[Log]:
        """The logs that begin as a file does, likeliest first."""
        found, opening = stranger.found, stranger.opening
        keys = (family(found.real_path), found.inode, tuple(opening[:_TELLING_LINES]))
        shared = {}
        for log in among or dict.fromkeys(log for key in keys for log in self._kin.get(key, ())):
            if marks.shared_lines(log.position.opening, opening) is not None:
                self._refresh(log, now)
                shared[log] = marks.shared_lines(log.position.opening, opening)
        ranks = {
            log: (lines, log.position.cursor.offset, log.position.lost_at or now)
            for log, lines in shared.items()
            if lines is not None
        }
        return sorted(ranks, key=ranks.__getitem__, reverse=True)

    def _refresh(self, log: Log, now: float) -> None:
        if log.lost or log.compressed:
            return
        was_open = log.content is not None
        try:
            log.notice(log.open().stat(), now)
            log.check(log.open())
        except Moved:
            self.lose(log, now)
        if not was_open:
            log.close()

    def _settle(self, found: Found, log: Log, kin: Kin) -> None:
        if kin is Kin.SUCCESSOR:
            log.attach(found)
            self.changed.add(log.position.stream)
        elif kin is Kin.COPY:
            self._copies[found.inode] = (signature(found.stat), log, log.lost or log.deleted)

    def _start(self, stranger: Stranger, skipped: bool) -> None:
        found = stranger.found
        for earlier in self._kin.get(family(found.real_path), ()):
            if self._audit and earlier.position.real_path == found.real_path:
                earlier.position.replaced = True
                self.changed.add(earlier.position.stream)
        checksum = 0 if self._audit else None
        log = Log(Position(found.source, opening=stranger.opening, checksum=checksum))
        log.attach(found)
        log.position.skipped = skipped
        self.logs[log.position.stream] = log
        self.changed.add(log.position.stream)
        self._index(log)


def _inode(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino


def _strays(
    lost: list[Log], listed: set[Inode], sources: Collection[str]
) -> Iterator[tuple[Found, list[Log]]]:
    """Files beside lost logs that may be those logs, such as app-2025-03-04.log.gz for app.log."""
    folders = defaultdict(list)
    for log in lost:
        if log.position.source in sources and not log.position.skipped:
            folders[os.path.dirname(log.position.real_path), log.position.source].append(log)
    for (folder, source), logs in folders.items():
        by_inode = {log.position.inode: log for log in logs}
        stems = [(os.path.basename(log.position.real_path).partition(".")[0], log) for log in logs]
        for name in names_in(folder):
            found = look_at(os.path.join(folder, name), source, named=False)
            if found is None or found.inode in listed or name.endswith(".tmp"):
                continue
            alike = [
                log for stem, log in stems if name.startswith(stem) and log.position.opening[1:]
            ]
            if likely := [by_inode[found.inode]] if found.inode in by_inode else alike:
                yield found, likely
