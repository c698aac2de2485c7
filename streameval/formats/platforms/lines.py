"""Lines through some platforms, with every line accounted for.

Each line goes to the first platform that takes it for its own, and otherwise passes unchanged.
So a line of one platform changes nothing for other lines, and a bad one costs one exception.
"""

from collections.abc import Callable, Sequence
from io import BytesIO
from itertools import chain, compress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streameval.batch import Floats
from streameval.formats.platforms.base import BAD_RECORD, Platform
from streameval.formats.platforms.text_logs import FILTERED, HELD, UnfinishedError
from streameval.formats.rejections import RecordError, RejectionCounts
from streameval.formats.syntax import json_split
from streameval.utils.limits import MAX_RECORD_BYTES

# Lines are read in groups of about so many rows. With more, their Python objects leave the
# processor's cache and outlive a garbage collection, which then leads to full ones.
_GROUP_ROWS = 200
_GROUP_BYTES = 128 * 1024
_encode_lines = msgspec.json.Encoder().encode_lines

Numbered = tuple[bytes, Floats]  # lines, and the number of each


class LineReader(NamedTuple):
    """``platforms`` are all text logs, which give records, or all serving ones, which give rows."""

    platforms: Sequence[Any]
    rejected: RejectionCounts

    def records(self, lines: list[bytes], numbers: Floats) -> Numbered:
        records, numbers = self._found(lines, numbers, HELD, bytes)
        if FILTERED in records or HELD in records:
            self.rejected.filtered += records.count(FILTERED)
            kept = [record not in (FILTERED, HELD) for record in records]
            records, numbers = list(compress(records, kept)), numbers[kept]
        return b"\n".join([*records, b""]), numbers

    def rows(self, lines: list[bytes], numbers: Floats) -> Numbered:
        groups, numbers = self._found(lines, numbers, (), lambda line: [msgspec.Raw(line)])
        self.rejected.filtered += groups.count([])
        for platform in self.platforms:
            platform.settle(chain.from_iterable(groups))
        try:
            data = _encode_lines(chain.from_iterable(groups))
        except BAD_RECORD:
            encoded = self.each(None, _encode_lines, groups, numbers, b"")
            groups = [rows if text else () for rows, text in zip(groups, encoded, strict=True)]
            data = b"".join(encoded)
        return data, np.repeat(numbers, np.fromiter(map(len, groups), int, len(groups)))

    def _found(
        self, lines: list[bytes], numbers: Floats, nothing: Any, unchanged: Callable[[bytes], Any]
    ) -> tuple[list[Any], Floats]:
        """What became of each line or, where a line holds several records, of each of those."""
        found = self._read(self.platforms, lines, numbers, nothing)
        if None not in found:
            return found, numbers
        results, places = [], []
        for line, number, taken in zip(lines, numbers.tolist(), found, strict=True):
            parts, own = [line], [taken]
            if taken is None and (several := json_split.cut_apart(line)):
                parts = several
                own = self._read(self.platforms, parts, np.full(len(parts), number), nothing)
            for part, each in zip(parts, own, strict=True):
                if each is None:
                    each = unchanged(text) if (text := part.strip()) else nothing
                results.append(each)
                places.append(number)
        return results, np.array(places)

    def _read(
        self, platforms: Sequence[Platform], lines: list[bytes], numbers: Floats, failed: Any
    ) -> list[Any]:
        """What the first platform to take each line makes of it, or None."""
        first, *others = platforms
        found = self.each(first, first.read, lines, numbers, failed)
        if others and (rest := [at for at, each in enumerate(found) if each is None]):
            later = self._read(others, [lines[at] for at in rest], numbers[rest], failed)
            for at, each in zip(rest, later, strict=True):
                found[at] = each
        return found

    def each(
        self,
        platform: Platform | None,
        read: Callable[[Any], Any],
        lines: list[Any],
        numbers: Any,
        failed: Any,
    ) -> list[Any]:
        """``read`` of every line, or ``failed`` for one that is rejected."""
        found: list[Any] = []
        remaining = map(read, lines)
        while len(found) < len(lines):
            try:
                found.extend(remaining)  # keeps what came before an error, and resumes after it
            except BAD_RECORD as error:
                if _is_foreign(platform, lines[len(found)], error):
                    found.append(None)
                    continue
                known = RecordError.of(error)
                self.rejected.add(known.reason, numbers[len(found)], str(known))
                found.append(error.record if isinstance(error, UnfinishedError) else failed)
        return found


def _is_foreign(platform: Platform | None, line: bytes, error: Exception) -> bool:
    """Whether a line that could not be parsed is no single record of this platform."""
    if platform is None or isinstance(error, RecordError):
        return False
    return not platform.mark.search(line) or json_split.cut_apart(line) is not None


def in_groups(
    read: Callable[[list[bytes], Floats], Numbered], data: bytes, numbers: Floats
) -> Numbered:
    texts, places, row, stream = [], [numbers[:0]], 0, BytesIO(data)
    size = _GROUP_BYTES
    while lines := stream.readlines(size):
        own, row = numbers[row : row + len(lines)], row + len(lines)
        # Only the last line of a group can be too large. The parser rejects it.
        large = [lines.pop()] if len(lines[-1]) > MAX_RECORD_BYTES + 1 else []
        text, place = read(lines, own[: len(lines)])
        texts += [text, *large]
        places += [place, own[len(lines) :]]
        size = min(size * _GROUP_ROWS // (len(place) or 1) + 1, _GROUP_BYTES)
    return b"".join(texts), np.concatenate(places)
