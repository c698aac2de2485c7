"""What every envelope shares: whole lines in, rows out, and no line unaccounted for.

Each input line gives rows, is filtered, is rejected, or is held as a fragment. A bad line costs
one exception and never its neighbours.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streameval.formats.platforms.batches import Row
from streameval.formats.platforms.block import Block
from streameval.formats.platforms.bulk import Unusual
from streameval.formats.platforms.unwrapped import Refusal, Unwrapped, combined
from streameval.formats.syntax import json_split
from streameval.formats.usual_names import ROLES, plain
from streameval.settings.schema import Role, Settings
from streameval.utils.limits import MAX_RECORD_BYTES

# Less than this is read more quickly line by line than as columns.
_LEAST_BULK_BYTES = 64 * 1024
# Where columns fail, they are tried on smaller pieces, so that one odd line slows few others.
_BULK_BYTES = (8 * 2**20, 256 * 1024)
# Lines are read in groups whose Python objects stay in the processor's cache.
_GROUP_BYTES = 64 * 1024

_decode = msgspec.json.Decoder().decode
_encode_lines = msgspec.json.Encoder().encode_lines
_BAD_RECORD = (Refusal, msgspec.DecodeError, ValueError, OverflowError, RecursionError)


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

    def usual(self, block: Block) -> Unwrapped:
        """The result for the lines that ``block`` keeps, worked out on columns.

        It must be what reading them one by one would give. Raises Unusual if it might not be.
        """
        raise Unusual

    def in_bulk(self, data: bytes) -> tuple[Unwrapped, Block] | None:
        if not _LEAST_BULK_BYTES <= len(data) <= MAX_RECORD_BYTES or data[-1:] != b"\n":
            return None
        try:
            return self.usual(block := Block(data)), block
        except (Unusual, pa.ArrowException, *_BAD_RECORD):
            return None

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

    def settle(self, rows: Iterable[Row]) -> None:
        """Complete the rows of a group of lines, now that all of them have been seen."""

    def is_plain(self, data: bytes) -> bool:
        """Whether there is certainly nothing to unwrap in these lines."""
        return False

    def unwrap(self, data: bytes, last: bool) -> Unwrapped:
        if data[-1:] == b"\n" and self.is_plain(data):
            return Unwrapped(data, np.arange(json_split.count_lines(data)))
        return self._as_columns(data, _BULK_BYTES)

    def _as_columns(self, data: bytes, sizes: Sequence[int]) -> Unwrapped:
        def unwrap(piece: bytes) -> Unwrapped:
            if (found := self.in_bulk(piece)) is not None:
                result, block = found
                rest, lines = block.rest()
                return combined([result, self._by_line(rest).moved(lines)])
            smaller = [size for size in sizes[1:] if size < len(piece)]
            return self._as_columns(piece, smaller) if smaller else self._by_line(piece)

        return _in_pieces(data, sizes[0], unwrap)

    def _by_line(self, data: bytes) -> Unwrapped:
        return _in_pieces(data, _GROUP_BYTES, self._group)

    def _group(self, data: bytes) -> Unwrapped:
        result = Unwrapped()
        groups = each_line(self.rows, split_lines(data, result), result, ())
        self.settle(chain.from_iterable(groups))
        result.filtered = groups.count([])
        result.data = b"".join(_encode(groups, result))
        result.lines = np.repeat(np.arange(len(groups)), list(map(len, groups)))
        return result


def _in_pieces(data: bytes, size: int, unwrap: Callable[[bytes], Unwrapped]) -> Unwrapped:
    parts, start, line = [], 0, 0
    while start < len(data):
        end = data.find(b"\n", start + size) + 1 or len(data)
        if end - start == len(data):
            return unwrap(data)
        piece = data[start:end]
        lines = json_split.count_lines(piece)
        parts.append(unwrap(piece).moved(np.arange(line, line + lines + 1)))
        start, line = end, line + lines
    return combined(parts)


def _encode(groups: list[Sequence[Row]], result: Unwrapped) -> Iterator[bytes]:
    try:
        yield _encode_lines(chain.from_iterable(groups))
    except (UnicodeError, RecursionError):
        for position, rows in enumerate(groups):
            try:
                yield _encode_lines(rows)
            except (UnicodeError, RecursionError) as error:
                result.reject(position, error)
                groups[position] = ()


def split_lines(data: bytes, result: Unwrapped) -> list[bytes]:
    """The lines of ``data``. One past the size limit is rejected, and left blank."""
    lines = data.removeprefix(json_split.BOM).split(b"\n")
    if not lines[-1]:
        lines.pop()
    if len(data) > MAX_RECORD_BYTES:
        for position, line in enumerate(lines):
            if len(line) > MAX_RECORD_BYTES:
                result.reject(position, too_large())
                lines[position] = b""
    return lines


def too_large() -> Refusal:
    return Refusal("too_large", f"a record is over {MAX_RECORD_BYTES // 2**20} MiB long")


def each_line(
    read: Callable[[bytes], Any], lines: list[bytes], result: Unwrapped, failed: Any
) -> list[Any]:
    """``read`` of every line, or ``failed`` for one that is blank or rejected."""
    values: list[Any] = []
    remaining = map(read, lines)
    while len(values) < len(lines):
        try:
            values.extend(remaining)
        except _BAD_RECORD as error:
            if lines[len(values)].strip():
                result.reject(len(values), error)
            values.append(failed)
    return values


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
    return chain.from_iterable(each_line(plain_record, lines, Unwrapped(), ()))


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
