"""Follow the files of some sources, so that every line is read once, whatever happens to them.

What was there at the start is read in the order it was written. Files that are being written
take turns. Lines are lost only if no copy of them is left by the time we look.
"""

import json
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from streameval.sources.base import (
    POLL_SECONDS,
    QUICK_POLL_SECONDS,
    READ_BYTES,
    FromFeed,
    Piece,
    Source,
)
from streameval.sources.content import BOMB_RATIO
from streameval.sources.paths import FilePattern, ListedFile, family, writing_order
from streameval.sources.tailer.empty_files import EmptyFile
from streameval.sources.tailer.log import Log, LogPosition, Moved
from streameval.sources.tailer.registry import FileRegistry
from streameval.sources.tailer.upgrade import replay, upgraded
from streameval.utils.codec import Changes

logger = logging.getLogger(__name__)

MAX_OPEN_FILES = 64
_LOOK_SECONDS = (0.25, 30.0)  # the least and most time between two listings
_LOOK_SHARE = 0.005  # of the time
# Matching a new file costs more the more files have gone, and the next one may not stay for long.
_MATCHING_SHARE = 0.1
_TURNOVER_SECONDS = 10.0
_BUSY_SECONDS = 600.0  # a file written this recently is polled between listings
_SMALL_BYTES = 1024 * 1024
_BACKLOG_BYTES = 3 * READ_BYTES  # when no busy log waits its turn; parsing pauses between reads
_LEAST_READ_BYTES = 32 * 1024
_SOURCES_KEY = "sources"
_CAUGHT_UP_KEY = "caught_up_at"
_EMPTY_KEY = "empty_files"


class Tailer(Source):
    rereadable = True

    def __init__(
        self,
        patterns: Sequence[FilePattern],
        clock: Callable[[], float] = time.time,
        repeats_count: bool = True,
    ) -> None:
        """``repeats_count`` unless a record that is read again is harmless, as a label is."""
        self._patterns = {pattern.key: pattern for pattern in patterns}
        self._clock = clock
        self._registry = FileRegistry(self._patterns, repeats_count)
        self._sources_seen: set[str] = set()
        self._next_look: float | None = None
        self._look_rest = self._looked_at = 0.0
        self._caught_up_at: float | None = None  # all that was written before has been read
        self._unread: dict[Log, None] = {}  # in the order they were written
        self._open: dict[Log, None] = {}  # least recently read first
        self._present: set[Log] = set()
        self._turnover_until = 0.0
        self._problems: dict[str, str] = {}

    def start(self, entries: Mapping[str, bytes]) -> None:
        """Take the first look. What is there now is backlog, written since the last run at most."""
        self._restore(entries)
        now, since = self._clock(), self._caught_up_at
        followed = set() if since is None else set(self._sources_seen)
        self._look(now)
        for log in self._unread:
            position = log.position
            log.backlog_bytes, log.written_after = log.status.st_size if log.status else 0, since
            if position.source not in followed:
                position.undated_bytes = log.backlog_bytes * (BOMB_RATIO if log.compressed else 1)
                self._registry.changed.add(position.stream)
        self._caught_up_at = now if since is None else since

    def read(self) -> list[Piece]:
        now = self._clock()
        if self._next_look is None or not 0 < self._next_look - now <= _LOOK_SECONDS[1]:
            self._look(now)
        else:
            self._poll(now)
        pieces = self._registry.take_notices()
        busy, waiting = self._queues(now)
        budget = READ_BYTES
        for logs in busy:
            share = max(READ_BYTES // len(busy), _SMALL_BYTES)
            if budget > 0:
                budget -= self._drain(logs, min(share, budget), now, pieces)
        self._drain(waiting, max(budget, READ_BYTES // 2) if busy else _BACKLOG_BYTES, now, pieces)
        self._unread = {log: None for log in self._unread if log.unread}
        if self._next_look is not None and not any(log.ready(now) for log in self._unread):
            self._caught_up_at = self._looked_at
        return pieces

    @property
    def behind(self) -> bool:
        now = self._clock()
        return any(log.ready(now) for log in self._unread)

    @property
    def poll_seconds(self) -> float:
        """If a file has just come or gone, the next may not stay for long."""
        return QUICK_POLL_SECONDS if self._clock() < self._turnover_until else POLL_SECONDS

    def statuses(self) -> list[dict[str, Any]]:
        behind: Counter[str] = Counter()
        for log in self._unread:
            behind[log.position.source] += log.bytes_behind()
        return [
            {"bytes_behind": behind[source], "problem": self._problems.get(source)}
            for source in self._patterns
        ]

    def changes(self) -> Changes:
        """The positions that changed since the last call. None is a log that was forgotten."""
        logs, changed = self._registry.logs, self._registry.changed
        changes = {key: _encode(logs[key].position) if key in logs else None for key in changed}
        changes[_SOURCES_KEY] = _encode(sorted(self._sources_seen))
        if (empty := self._registry.empty).changed:
            changes[_EMPTY_KEY], empty.changed = _encode(empty.by_path), False
        changes[_CAUGHT_UP_KEY] = _encode(self._caught_up_at)
        changed.clear()
        return changes

    def _restore(self, entries: Mapping[str, bytes]) -> None:
        for key, saved in entries.items():
            if key == _SOURCES_KEY:
                self._sources_seen = set(json.loads(saved))
            elif key == _CAUGHT_UP_KEY:
                self._caught_up_at = json.loads(saved)
            elif key == _EMPTY_KEY:
                empty = msgspec.convert(json.loads(saved), dict[str, EmptyFile])
                self._registry.empty.by_path = {
                    path: file for path, file in empty.items() if file.source in self._patterns
                }
            else:
                self._registry.logs[key] = Log(
                    upgraded(msgspec.convert(json.loads(saved), LogPosition))
                )

    def close(self) -> None:
        for log in self._registry.logs.values():
            log.close()

    def _look(self, now: float) -> None:
        started = time.thread_time()
        problems: dict[str, str] = {}
        listing = [found for each in self._patterns.values() for found in _list(each, problems)]
        listed, new_sources = time.thread_time(), self._patterns.keys() - self._sources_seen
        self._registry.update(listing, now, new_sources, self._caught_up_at or now)
        self._looked_at, logs = now, self._registry.logs.values()
        self._sources_seen |= new_sources
        self._queue(log for log in logs if log.unread)
        before, self._present = self._present, {log for log in logs if not log.lost}
        if before and before != self._present:
            self._turnover_until = now + _TURNOVER_SECONDS
        for log in logs:
            if log.position.damage and not log.lost:
                problems[log.position.source] = f"{log.position.path}: {log.position.damage}"
        self._report(problems | self._registry.unreadable)
        share = _MATCHING_SHARE if now < self._turnover_until else _LOOK_SHARE
        self._plan_look(
            now, (listed - started) / _LOOK_SHARE + (time.thread_time() - listed) / share
        )

    def _plan_look(self, now: float, rest: float) -> None:
        # The shorter of the last two, since meeting many new files is a cost that does not recur.
        usual, self._look_rest = min(rest, self._look_rest), rest
        least, most = _LOOK_SECONDS
        self._next_look = now + min(most, max(least, usual))

    def _queue(self, logs: Iterable[Log]) -> None:
        wanted = dict.fromkeys(logs)
        if wanted.keys() != self._unread.keys() or len(wanted) < MAX_OPEN_FILES:
            rank = {source: index for index, source in enumerate(self._patterns)}
            self._unread = dict.fromkeys(
                sorted(wanted, key=lambda log: (rank[log.position.source], _age(log)))
            )

    def _report(self, problems: dict[str, str]) -> None:
        for source, problem in problems.items():
            if problem != self._problems.get(source):
                logger.warning("%s", problem)
        self._problems = problems

    def _poll(self, now: float) -> None:
        for log in self._open:
            if log.content and log.status and now - log.status.st_mtime < _BUSY_SECONDS:
                log.notice(log.content.stat(), now)
                if log.unread:
                    self._unread.setdefault(log)

    def _queues(self, now: float) -> tuple[list[list[Log]], list[Log]]:
        """The logs that take turns, each with its rotations, and the backlog in its order."""
        families = defaultdict(list)
        for log in self._unread:
            if log.ready(now):
                families[family(log.position.real_path)].append(log)
        busy, waiting = [], []
        for logs in families.values():
            backlog = sum(log.backlog_left() for log in logs)
            if not backlog or (backlog < _SMALL_BYTES and logs[-1].changed_at > 0):
                busy.append(logs)
            else:
                waiting += logs
        turn = {log: index for index, log in enumerate(self._open)}
        return sorted(busy, key=lambda logs: turn.get(logs[0], -1)), waiting

    def _drain(self, logs: list[Log], budget: int, now: float, into: list[Piece]) -> int:
        """Read logs one after another, and return how much of the budget that took."""
        used = 0
        for log in logs:
            while used < budget and log.ready(now):
                position, offset = log.position, log.position.cursor.offset
                try:
                    if position.replayed:
                        pieces = replay(log, position.replayed)
                    else:
                        pieces = log.read(max(budget - used, _LEAST_READ_BYTES), now)
                except Moved:
                    self._registry.lose(log, now)
                    self._next_look = None
                    return used
                except OSError as error:
                    problem = f"cannot read {position.path}: {error.strerror}"
                    self._report(self._problems | {position.source: problem})
                    log.rest(now)
                    break
                into += [FromFeed(position.source), *pieces] if pieces else ()
                used += max(position.cursor.offset - offset, _LEAST_READ_BYTES)
                used += READ_BYTES if position.replayed else 0
                self._registry.changed.add(position.stream)
                self._keep_open(log)
        return used

    def _keep_open(self, log: Log) -> None:
        """An open file can be read to its end even if it is deleted or moved far away."""
        self._open.pop(log, None)
        if log.compressed and not log.unread:
            log.close()
            return
        self._open[log] = None
        spare = (each for each in self._open if not (each.deleted and each.unread))
        if len(self._open) > MAX_OPEN_FILES and (oldest := next(spare, None)):
            del self._open[oldest]
            oldest.close()


def _list(pattern: FilePattern, problems: dict[str, str]) -> list[ListedFile]:
    found = pattern.find(rotations=True)
    if pattern.problem:
        problems[pattern.key] = pattern.problem
    elif not any(each.named for each in found):
        problems[pattern.key] = f"{pattern.why_empty()}; waiting for it"
    return found


def _age(log: Log) -> tuple[object, ...]:
    # A file that was moved out of sight keeps its old name, so the newer of the two comes last.
    return writing_order(log.position.path), log.status.st_mtime if log.status else 0.0


def _encode(value: object) -> bytes:
    # JSON with escapes, because a file's name need not be valid Unicode.
    return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()
