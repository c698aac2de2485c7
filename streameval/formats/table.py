"""What every parser hands on: records that have the same fields, as columns loaded on demand."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from streameval.batch import Floats, Ints
from streameval.formats.cells.arrays import Array

_EXAMPLE_DEPTH = 3


class Numbers(NamedTuple):
    """A column of numbers, or of objects or arrays of numbers that are all alike."""

    keys: tuple[str | None, ...]  # empty for lone numbers, and None for each element of an array
    values: Floats  # row after row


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
    numbers: Callable[[str], Numbers | None] = lambda path: None  # if the parser has found them
    texts: Callable[[Iterable[int]], list[bytes]] | None = None  # some rows as JSON, if they are
    # Some rows' values of these keys, in order, as one JSON array; if the parser has them apart.
    json_array: Callable[[Ints, Sequence[str]], bytes] | None = None
    # The lines that a platform made these records of, in blocks, with their numbers.
    wrapped: Sequence[tuple[bytes, Floats]] = ()
    row_bytes: float = math.inf  # in the file, on average

    def __len__(self) -> int:
        return len(self.lines)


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
