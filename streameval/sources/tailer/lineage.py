"""Which earlier log a new file may be a rewrite or a copy of. The journal then compares rows."""

import math
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from zlib_ng.zlib_ng import crc32

from streameval.batch import CHUNK_BYTES
from streameval.sources import fingerprint
from streameval.sources.content import Plain, is_parquet, uncompressed_name
from streameval.sources.lines import Cursor, cut_finished
from streameval.sources.paths import family, writing_order
from streameval.sources.tailer.log import Log, LogPosition

_FOUND_SHARE = 0.9
_BACKUP_ENDING = re.compile(r"[^\d/]+")


class Lineages:
    """Serves the files that are new in one listing."""

    def __init__(self, logs: Iterable[Log]) -> None:
        self._by_first_path: defaultdict[str, list[Log]] = defaultdict(list)
        self._by_opening: defaultdict[tuple[object, ...], list[LogPosition]] = defaultdict(list)
        self._heirs: defaultdict[Log, list[LogPosition]] = defaultdict(list)
        self._gone: dict[tuple[object, ...], Log] = {}  # by opening
        for log in logs:
            if (position := log.position).skipped:
                continue
            self._by_first_path[position.first_path].append(log)
            if not log.lost:
                self._by_opening[_opening_key(position)].append(position)
            elif not position.replaced:
                self._gone[_opening_key(position)] = log
                if (renamed := family(position.real_path)) != position.first_path:
                    self._by_first_path[renamed].append(log)

    def add(self, log: Log, content: Plain) -> None:
        position = log.position
        position.lineage = position.stream
        if position.skipped:
            return
        earlier = self._predecessor(position)
        if earlier:
            position.lineage = earlier.position.lineage
            position.reordered = _reorders(earlier.position.opening, position.opening, content)
            self._heirs[earlier].append(position)
        if fingerprint.is_telling(position.opening):
            alike = self._by_opening[_opening_key(position)]
            others = (each for each in alike if each.real_path != position.real_path)
            original = next((o for o in others if fingerprint.is_copy(content, o.real_path)), None)
            # A file that is renamed to a backup and written again is a rewrite, not a copy.
            rewritten = earlier.position.lineage if earlier and not earlier.position.copy else None
            if original and original.lineage != rewritten:
                position.lineage, position.copy = original.lineage, True
            alike.append(position)

    def _predecessor(self, position: LogPosition) -> Log | None:
        """The log that last had the file's name, or else a rotated or gone one that began alike."""
        logs = [
            log for log in self._by_first_path[position.first_path] if not log.position.replaced
        ]
        names = (position.real_path, position.first_path)
        same_name = [
            log
            for log in logs
            if log.position.real_path == position.real_path
            or (log.position.real_path in names and (log.lost or _is_begun_rewrite(log.position)))
            or _is_backup(log.position.real_path, position.real_path)
        ]
        lines = set(position.opening)
        alike = (
            log
            for log in logs
            if len(lines.intersection(log.position.opening)) >= fingerprint.TELLING_LINES
        )
        latest = max(same_name, key=lambda log: log.position.lost_at or math.inf, default=None)
        gone = self._gone.get(_opening_key(position))
        return latest or next(
            alike, gone if gone and fingerprint.is_telling(position.opening) else None
        )

    def finish(self) -> list[str]:
        """Returns the streams of the earlier logs that this changed."""
        for log, heirs in self._heirs.items():
            position = log.position
            position.replaced = log.lost or any(h.real_path == position.real_path for h in heirs)
            # An old rotation that has gone was finished, if a later log is still here.
            latest = position.real_path == position.first_path or all(
                other.lost for other in self._by_first_path[position.first_path]
            )
            oldest = min(heirs, key=lambda heir: writing_order(heir.path))
            oldest.after_gap = position.unfinished and latest
        return [log.position.stream for log in self._heirs]


def _reorders(earlier: list[int], opening: list[int], content: Plain) -> bool:
    """Whether a file has an earlier log's first lines elsewhere, each just once.

    Lines have fields that the journal lacks, so they can show a rewrite where rows cannot. In
    unrelated logs, chance gives at most 37% of lines just one equal.
    """
    in_place = sum(map(operator.eq, earlier, opening))
    if not fingerprint.is_telling(earlier) or 4 * in_place > len(earlier) or is_parquet(content):
        return False
    wanted, found, cursor = set(earlier), Counter[int](), Cursor()
    while (cut := cut_finished(content, cursor, CHUNK_BYTES)).passed:
        found.update(filter(wanted.__contains__, map(crc32, cut.lines.split(b"\n"))))
        cursor = cut.cursor
    return list(found.values()).count(1) >= _FOUND_SHARE * len(wanted)


def _is_backup(path: str, of: str) -> bool:
    """As ``sed -i`` names one. A rotation's name has a number or a date.

    >>> [_is_backup(each, "a.csv") for each in ("a.csv.old", "a.csv-e", "a.csv.1", "a.csv.gz")]
    [True, True, False, False]
    """
    ending = uncompressed_name(path)[len(of) :] if path.startswith(of) else ""
    return _BACKUP_ENDING.fullmatch(ending) is not None


def _is_begun_rewrite(position: LogPosition) -> bool:
    """With only a header read, a copy and truncation of its file would go unnoticed."""
    return position.cursor.line <= 2 and position.lineage != position.stream


def _opening_key(position: LogPosition) -> tuple[object, ...]:
    return position.source, *position.opening[: fingerprint.TELLING_LINES]
