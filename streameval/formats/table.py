"""What every parser hands on: records that have the same fields, as columns loaded on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from streameval.batch import Floats
from streameval.formats.cells.arrays import Array
from streameval.status import Rejection
from streameval.utils.limits import MAX_RECORD_BYTES

TOO_LARGE = f"a record is over {MAX_RECORD_BYTES >> 20} MiB; records must be one to a line"
NOT_TEXT = (
    "not UTF-8 text; save the file as UTF-8 CSV or JSON Lines or, "
    "if it is compressed or Parquet, give it its usual ending"
)
_EXAMPLE_DEPTH = 3


class RecordError(Exception):
    """No row of a table can be evaluated. The message names the option that would help."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Members(NamedTuple):
    """The contents of a column of objects or arrays that are all alike."""

    keys: tuple[str | None, ...]  # None for each element of an array
    values: Array  # as text, row after row


@dataclass(frozen=True)
class RecordTable:
    # Each row's line. A fraction keeps the order of the records that share one.
    lines: Floats
    keys: tuple[str, ...]
    # A key's column: text, or typed where the format has types. None for any other name.
    load: Callable[[str], Array | None]
    # A value for each key and each dotted path below it, from a few of the records.
    example: Mapping[str, Any]
    decimal_comma: bool = False
    varied: bool = True  # other records of the file may have other keys
    members: Callable[[str], Members | None] = lambda path: None  # where the parser has them apart

    def __len__(self) -> int:
        return len(self.lines)


@dataclass
class RejectionCounts:
    """Counts by reason, each with its earliest example, so memory does not grow with the faults."""

    by_reason: dict[str, Rejection] = field(default_factory=dict)
    filtered: int = 0

    def add(self, reason: str, line: float | None, detail: str, count: int = 1) -> None:
        known = self.by_reason.get(reason)
        if known is not None:
            count += known.count
            if line is None or line >= (known.line or 0):
                line, detail = known.line, known.detail
        self.by_reason[reason] = Rejection(
            reason, count, detail, "", None if line is None else int(line)
        )

    def extend(self, rejections: Iterable[Rejection]) -> None:
        for each in rejections:
            self.add(each.reason, each.line, each.detail, each.count)

    def of_file(self, file: str) -> list[Rejection]:
        return [replace(each, file=file) for each in self.by_reason.values()]


def example_of(records: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """
    >>> example_of([{"a": {"b": None}}, {"a": {"b": 1}}])
    {'a': {'b': None}, 'a.b': 1}
    """
    example: dict[str, Any] = {}

    def visit(record: Mapping[str, Any], prefix: str, depth: int) -> None:
        for key, value in record.items():
            if example.get(path := prefix + key) in (None, ""):
                example[path] = value
            if isinstance(value, dict) and depth < _EXAMPLE_DEPTH:
                visit(value, path + ".", depth + 1)

    for record in records:
        visit(record, "", 1)
    return example


def malformed(line: bytes, fault: str) -> str:
    """The detail for a line that cannot be parsed."""
    return NOT_TEXT if b"\0" in line else fault
