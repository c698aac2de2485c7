"""What every envelope shares: whole lines in, flat JSON Lines out, and no line unaccounted for.

Each input line gives rows, is filtered, is rejected, or is held as a fragment. A bad line costs
one exception and never its neighbours.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from streameval.batch import Ints
from streameval.formats.table import Table
from streameval.formats.vocabulary import ROLES, plain
from streameval.limits import MAX_RECORD_BYTES
from streameval.settings.schema import Role, Settings
from streameval.status import Rejection

Row = dict[str, Any]

# Lines are unwrapped in blocks whose Python objects stay in the processor's cache.
_BLOCK_BYTES = 64 * 1024

_decode = msgspec.json.Decoder().decode
_encode_lines = msgspec.json.Encoder().encode_lines


class Refusal(Exception):
    """One record cannot be used. It becomes a `Rejection`."""

    def __init__(self, reason: str, detail: str) -> None:
        self.reason = reason
        self.detail = detail


class Unusual(Exception):
    """A block of lines cannot take the short cut."""


_BAD_RECORD = (Refusal, msgspec.DecodeError, ValueError, RecursionError)


@dataclass
class Unwrapped:
    """Flat JSON Lines, and what became of the other input lines. Lines count from 0."""

    data: bytes = b""
    lines: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    rejections: list[Rejection] = field(default_factory=list)
    filtered: int = 0
    tables: list[Table] = field(default_factory=list)  # rows that need no more parsing

    def reject(self, line: int, error: Exception) -> None:
        reason, detail = _explain(error)
        for position, known in enumerate(self.rejections):
            if known.reason == reason:
                self.rejections[position] = replace(known, count=known.count + 1)
                return
        self.rejections.append(Rejection(reason, detail=detail[:300], line=line))


class Envelope:
    """Unwraps one stream of lines."""

    name: str

    def __init__(self, settings: Settings, role: Role) -> None:
        self.settings = settings
        self.role = role

    @staticmethod
    def recognises(sample: bytes, settings: Settings) -> bool:
        """Whether a stream that starts like this is in this format."""
        raise NotImplementedError

    def unwrap(self, data: bytes, last: bool) -> Unwrapped:
        raise NotImplementedError

    def save(self) -> bytes:
        """What must outlive a restart."""
        return b""

    def restore(self, saved: bytes) -> None:
        """Undo `save`."""


class RecordEnvelope(Envelope):
    """An envelope in which each line is one record that stands for any number of rows."""

    def rows(self, line: bytes) -> Sequence[Row]:
        """The rows of one line; none if it is of no concern. Raises for a bad record."""
        raise NotImplementedError

    def settle(self) -> None:
        """Complete the rows of a block of lines, now that all of them have been seen."""

    def is_plain(self, data: bytes) -> bool:
        """Whether there is certainly nothing to unwrap in these lines."""
        return False

    def usual_rows(self, block: bytes) -> list[Any]:
        """A short cut: what `rows` would give, for lines that all have the commonest shape.

        Gives one row for each line, or None to filter it. Raises if any line has another shape.
        """
        raise Unusual

    def unwrap(self, data: bytes, last: bool) -> Unwrapped:
        if data[-1:] == b"\n" and self.is_plain(data):
            return Unwrapped(data, np.arange(data.count(b"\n")))
        result = Unwrapped()
        encoded: list[bytes] = []
        counts: list[int] = []
        start = 0
        while start < len(data):
            end = data.find(b"\n", start + _BLOCK_BYTES) + 1 or len(data)
            block, start = data[start:end], end
            encoded += self._quickly(block, counts, result) or self._by_line(block, counts, result)
        result.data = b"".join(encoded)
        result.lines = np.repeat(np.arange(len(counts)), np.array(counts, np.int64))
        return result

    def _quickly(self, block: bytes, counts: list[int], result: Unwrapped) -> list[bytes] | None:
        try:
            rows = self.usual_rows(block) if len(block) <= MAX_RECORD_BYTES else []
        except (Unusual, *_BAD_RECORD):
            return None
        if not rows or len(rows) != np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")):
            return None
        kept = [row for row in rows if row is not None]
        result.filtered += len(rows) - len(kept)
        counts += [1] * len(rows) if len(kept) == len(rows) else [row is not None for row in rows]
        return [_encode_lines(kept)]

    def _by_line(self, block: bytes, counts: list[int], result: Unwrapped) -> list[bytes]:
        first = len(counts)
        groups = each_line(self.rows, split_lines(block, result, first), first, result, ())
        self.settle()
        result.filtered += groups.count([])
        encoded = list(_encode(groups, first, result))
        counts += map(len, groups)
        return encoded


def _encode(groups: list[Sequence[Row]], start: int, result: Unwrapped) -> Iterator[bytes]:
    try:
        yield _encode_lines(chain.from_iterable(groups))
    except (UnicodeError, RecursionError):
        for position, rows in enumerate(groups):
            try:
                yield _encode_lines(rows)
            except (UnicodeError, RecursionError) as error:
                result.reject(start + position, error)
                groups[position] = ()


def split_lines(data: bytes, result: Unwrapped, first: int = 0) -> list[bytes]:
    """The lines of ``data``. One past the size limit is rejected, and left blank."""
    lines = data.removeprefix(b"\xef\xbb\xbf").split(b"\n")
    if not lines[-1]:
        lines.pop()
    if len(data) > MAX_RECORD_BYTES:
        for position, line in enumerate(lines):
            if len(line) > MAX_RECORD_BYTES:
                result.reject(first + position, too_large())
                lines[position] = b""
    return lines


def too_large() -> Refusal:
    return Refusal("too_large", f"a record is over {MAX_RECORD_BYTES // 2**20} MiB long")


def each_line(
    read: Callable[[bytes], Any], lines: list[bytes], start: int, result: Unwrapped, failed: Any
) -> list[Any]:
    """``read`` of every line, or ``failed`` for one that is blank or rejected."""
    values: list[Any] = []
    remaining = map(read, lines)
    while len(values) < len(lines):
        try:
            values.extend(remaining)
        except _BAD_RECORD as error:
            if lines[len(values)].strip():
                result.reject(start + len(values), error)
            values.append(failed)
    return values


def _explain(error: Exception) -> tuple[str, str]:
    if isinstance(error, Refusal):
        return error.reason, error.detail
    if isinstance(error, RecursionError):
        return "too_deep", "a record is nested too deeply"
    return "malformed", str(error)


def parse(text: str | bytes) -> Any:
    """One JSON document. Python's bare NaN and Infinity come back as text."""
    try:
        return _decode(text)
    except msgspec.DecodeError:
        return json.loads(text, parse_constant=str)


def plain_record(line: bytes) -> list[Row]:
    """A line with no envelope round it, which passes through as it is."""
    record = parse(line)
    if not isinstance(record, dict):
        raise Refusal("malformed", "the line is not a JSON object")
    return [record]


def sample_records(sample: bytes) -> Iterable[Row]:
    """The JSON objects among a stream's first lines."""
    lines = split_lines(sample, Unwrapped())
    return chain.from_iterable(each_line(plain_record, lines, 0, Unwrapped(), ()))


@lru_cache(maxsize=4096)
def role_of(name: str) -> str | None:
    """The part that a field usually plays, going by its name."""
    return ROLES.get(plain(name), (None,))[0]


def named_fields(settings: Settings) -> frozenset[str]:
    """Every field that an option names."""
    single = (
        *(settings.label_field, settings.prediction_field, settings.confidence_field),
        *(settings.time_field, settings.id_field, settings.model_field, settings.version_field),
        *(settings.weight_field, settings.label_id_field, settings.label_time_field),
    )
    return frozenset(
        {name for name in single if name}
        | {name for _, name in settings.score_field}
        | {name for name, _ in settings.where}
        | set(settings.slice_fields())
    )


def has_answer(record: Row, settings: Settings) -> bool:
    """Whether a record holds a label, a prediction or a score at its top level."""
    named = {settings.label_field, settings.prediction_field, *dict(settings.score_field).values()}
    return any(
        key in named or role_of(key) in ("label", "prediction", "score", "scores") for key in record
    )
