"""Keep every known log matched with the file that holds it, as files come, go and are renamed.

A log whose file has gone is remembered for a week or more, in case it turns up again.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import replace
from functools import cache

from streameval.batch import Chunk
from streameval.sources import fingerprint
from streameval.sources.base import REMEMBER_SECONDS, FromFeed, Piece, forgotten
from streameval.sources.content import open_content
from streameval.sources.paths import ListedFile, family, look_at, writing_order
from streameval.sources.tailer import unlisted, upgrade
from streameval.sources.tailer.empty_files import EmptyFiles
from streameval.sources.tailer.lineage import Lineages
from streameval.sources.tailer.log import Log, LogPosition, Moved, Signature, signature
from streameval.sources.tailer.rotation import SETTLING_SECONDS, Relation, UnknownFile
from streameval.status import Loss

REMEMBER_LOGS = 256  # that went longer ago than `REMEMBER_SECONDS`
# A vanished log is recognised under an unrelated name only if it has this many lines.
_TELLING_LINES = 8

Inode = tuple[int, int]


class FileRegistry:
    def __init__(self, sources: Collection[str], repeats_count: bool) -> None:
        self.logs: dict[str, Log] = {}
        self.empty = EmptyFiles()
        self._repeats_count, self._first_update = repeats_count, True
        self.changed: set[str] = set()  # the streams whose positions must be stored
        self.unreadable: dict[str, str] = {}  # by source
        self._sources = sources
        self._notices: list[Piece] = []
        self._updated = False  # since the notices were taken
        self._just_lost: list[Log] = []
        self._missed: dict[Log, int] = {}  # unread bytes of the logs lost since the last update
        self._copies: dict[Inode, tuple[Signature, Log, bool]] = {}
        self._related: defaultdict[object, list[Log]] = defaultdict(list)

    def update(
        self, listing: Iterable[ListedFile], now: float, new_sources: Collection[str], since: float
    ) -> None:
        """Match logs with files. The earlier rotations of a new source are noted but not read.

        All that was written before ``since`` has been read.
        """
        restarted = [log for log in self.logs.values() if log.status is None and not log.lost]
        files: dict[Inode, ListedFile] = {}
        for found in listing:
            if found.inode not in files or found.named > files[found.inode].named:
                files[found.inode] = found
        listed = set(files)
        self.unreadable = {}
        for log in self.logs.values():
            if not log.lost and self._still_there(log, files.get(log.position.inode), now):
                files.pop(log.position.inode, None)
        self._copies = {inode: copy for inode, copy in self._copies.items() if inode in files}
        unknown = [each for each in files.values() if each.stat.st_size and not self._is_copy(each)]
        if self._first_update:
            self._first_update = False
            unknown += self.empty.rotations(listed | self._held(), since)
        if unknown or self._just_lost or restarted:
            unknown = self._recognise(unknown, listed, now, restarted, since)
            self._start_all(unknown, now, new_sources)
        if empty := [each for each in files.values() if each.named and not each.stat.st_size]:
            known = {log.position.first_path for log in self.logs.values() if not log.lost}
            empty = [each for each in empty if each.real_path not in known]
        self.empty.update(empty, listed)
        missed, self._missed = self._missed, {}
        for log, size in missed.items():
            position = log.position
            # If a file takes its name, the journal can tell whether that is a rewrite.
            if log.lost and not position.replaced and not os.path.exists(position.real_path):
                detail = f"{position.path} went with {size:,} bytes unread"
                self._tell(log, Loss("file_gone", 1, detail, position.path))
                position.unfinished = False
        self._forget_old(now)
        self._updated = True

    def take_notices(self) -> list[Piece]:
        """Losses, and which logs have gone, come back or been forgotten."""
        logs = self.logs.values() if self._updated else ()
        changed = {
            log.position.lineage: log
            for log in logs
            if log.lost != log.position.told_gone and log.position.source in self._sources
        }
        present = defaultdict[str, list[str]](list)
        for log in logs:
            if (position := log.position).lineage in changed:
                position.told_gone = log.lost
                self.changed.add(position.stream)
                present[position.lineage] += [position.stream] * (not log.lost)
        for lineage, log in changed.items():
            self._tell(log, log.origin._replace(event="gone", present=tuple(present[lineage])))
        notices, self._notices, self._updated = self._notices, [], False
        return notices

    def _tell(self, log: Log, *pieces: Piece) -> None:
        self._notices += [FromFeed(log.position.source), *pieces]

    def lose(self, log: Log, now: float) -> None:
        found = look_at(log.position.real_path, log.position.source)
        # Not seeing a file when we start says nothing: it may be on a volume mounted afresh.
        gone = found is None or found.stat.st_size < log.position.cursor.offset
        position = log.position
        undated = 0 if log.status or position.read_to_end else position.undated_bytes
        if (missed := log.bytes_behind() or undated - position.cursor.offset) > 0:
            self._missed[log] = missed
        position.unfinished = missed > 0 or log.status is None
        log.detach(now, seen_gone=gone and log.status is not None)
        self.changed.add(log.position.stream)
        self._just_lost.append(log)

    def _forget_old(self, now: float) -> None:
        copied = {log for _, log, _ in self._copies.values()}
        old = [
            log
            for log in self.logs.values()
            if log.position.lost_at is not None
            and now - log.position.lost_at > REMEMBER_SECONDS
            and log.position.source in self._sources
            and log not in copied
        ]
        old = sorted(old, key=lambda log: log.position.lost_at or 0.0)[: -REMEMBER_LOGS or None]
        self.changed.update(self.logs.pop(log.position.stream).position.stream for log in old)
        lineages = {log.position.lineage for log in self.logs.values()} if old else set()
        for log in old:
            ending = Chunk(b"", log.position.stream, log.position.path, last=True)
            self._tell(log, ending, forgotten(log.origin, lineages))

    def _held(self) -> set[Inode]:
        return {log.position.inode for log in self.logs.values() if not log.lost}

    def _still_there(self, log: Log, found: ListedFile | None, now: float) -> bool:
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

    def _confirm(self, log: Log, found: ListedFile, now: float) -> None:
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

    def _is_copy(self, found: ListedFile) -> bool:
        if found.inode not in self._copies:
            return False
        seen, log, was_free = self._copies[found.inode]
        return seen == signature(found.stat) and was_free == (log.lost or log.deleted)

    def _recognise(
        self,
        unknown: list[ListedFile],
        listed: set[Inode],
        now: float,
        moved: list[Log],
        since: float,
    ) -> list[ListedFile]:
        """Find the known logs among files, and return the files that are left."""
        self._related.clear()
        for log in self.logs.values():
            self._index(log)
        unknown.sort(key=lambda found: writing_order(found.path))
        # A rotation has the first claim on a log, and a live file on being a new one.
        unknown = [found for found in unknown if not self._place(found, now)]
        lost, self._just_lost = self._just_lost, []
        near = cache(lambda folder, source: list(unlisted.files_near(folder, source, listed)))
        held = self._held()
        for found, logs in unlisted.candidates(
            [log for log in lost if log.lost], near, self._sources
        ):
            if found.inode not in held:
                self._place(found, now, among=logs)
        taken = {found.real_path: found.inode for found in unknown}
        for log in self.logs.values():
            position = log.position
            if not log.lost and taken.get(position.real_path, position.inode) != position.inode:
                # It was renamed while open, to a name that no source lists.
                files = near(os.path.dirname(position.real_path), position.source)
                if same := [each for each in files if each.inode == position.inode]:
                    log.attach(same[0])
                    self.changed.add(position.stream)
        held = self._held()
        later = {
            found.inode: found
            for log in {*moved, *lost}
            for found in unlisted.later_rotations(log, near, listed, since)
            if found.inode not in held
        }
        return unknown + [found for found in later.values() if not self._place(found, now)]

    def _start_all(
        self, unknown: list[ListedFile], now: float, new_sources: Collection[str]
    ) -> None:
        lineages = Lineages(self.logs.values()) if unknown else Lineages(())
        for found in sorted(unknown, key=lambda each: each.rotated):
            self._place(found, now, lineages=lineages, skip=found.source in new_sources)
        self.changed.update(lineages.finish())

    def _index(self, log: Log) -> None:
        position = log.position
        self._related[family(position.real_path)].append(log)
        if log.lost or log.deleted:
            self._related[position.inode].append(log)
            opening = position.opening
            if len(opening) >= _TELLING_LINES and not fingerprint.is_repetitive(opening):
                self._related[tuple(opening[:_TELLING_LINES])].append(log)

    def _place(
        self,
        found: ListedFile,
        now: float,
        among: list[Log] | None = None,
        lineages: Lineages | None = None,
        skip: bool = False,
    ) -> bool:
        """Match a file with a log, or with ``lineages`` make it a new one. False if unknown."""
        try:
            with closing(open_content(found.path)) as content:
                if _inode(status := content.stat()) != found.inode or not status.st_size:
                    return True  # It changed since it was listed; the next look will tell.
                fresh = abs(now - status.st_mtime) < SETTLING_SECONDS
                found = replace(found, stat=status)
                file = UnknownFile(found, content, fingerprint.read_opening(content), fresh)
                for log in self._relatives(file, among, now):
                    # A bare header fits any log, so it claims a file only if no other does.
                    telling = lineages or len(log.position.opening) > 1 or among
                    if telling and (relation := file.relation_to(log)):
                        self._settle(found, log, relation)
                        return True
                if lineages and not self._resume_format_1(file):
                    lineages.add(self._start(file, skip and not found.named), content)
        except FileNotFoundError:
            return True
        except OSError as error:
            if among is None:
                self.unreadable[found.source] = f"cannot read {found.path}: {error.strerror}"
            return True
        return lineages is not None

    def _resume_format_1(self, file: UnknownFile) -> bool:
        """The journal cannot tell what a rewrite repeats of a log that it never held."""
        found = file.found
        for log in self._related.get(family(found.real_path), ()) if self._repeats_count else ():
            position = log.position
            is_its_name = position.real_path == found.real_path and not position.replaced
            if (
                log.lost
                and position.replayed
                and is_its_name
                and upgrade.move_into_rewrite(position, file.content, file.opening)
            ):
                self._settle(found, log, Relation.SUCCESSOR)
                detail = (
                    f"{found.path} was rewritten during the upgrade, so changes to its first "
                    f"{position.cursor.line - 1:,} lines are not applied"
                )
                self._tell(log, Loss("edit_missed", 1, detail, found.path))
                return True
        return False

    def _relatives(self, file: UnknownFile, among: list[Log] | None, now: float) -> list[Log]:
        """The logs that begin as a file does, likeliest first."""
        found, opening = file.found, file.opening
        keys = (family(found.real_path), found.inode, tuple(opening[:_TELLING_LINES]))
        related = dict.fromkeys(log for key in keys for log in self._related.get(key, ()))
        ranks = {}
        for log in among or related:
            position = log.position
            if fingerprint.shared_lines(position.opening, opening) is not None:
                self._refresh(log, now)  # It may learn more of its opening.
            if (lines := fingerprint.shared_lines(position.opening, opening)) is not None:
                latest = position.lost_at or now
                ranks[log] = lines, not position.replaced, position.cursor.offset, latest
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

    def _settle(self, found: ListedFile, log: Log, relation: Relation) -> None:
        if relation is Relation.SUCCESSOR:
            log.attach(found)
            self.changed.add(log.position.stream)
        elif relation is Relation.COPY:
            self._copies[found.inode] = (signature(found.stat), log, log.lost or log.deleted)

    def _start(self, file: UnknownFile, skipped: bool) -> Log:
        found, opening = file.found, file.opening
        first = found.first_path or family(found.real_path)
        log = Log(LogPosition(found.source, opening=opening, checksum=0, first_path=first))
        log.attach(found)
        log.position.skipped, log.position.first_modified_ns = skipped, found.stat.st_mtime_ns
        self.logs[log.position.stream] = log
        self.changed.add(log.position.stream)
        self._index(log)
        return log


def _inode(status: os.stat_result) -> Inode:
    return status.st_dev, status.st_ino
