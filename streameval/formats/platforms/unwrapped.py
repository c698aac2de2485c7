"""What an envelope makes of some lines, with every one of them accounted for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from streameval.batch import Ints
from streameval.formats.cells import arrays
from streameval.formats.platforms import bulk
from streameval.formats.table import RecordTable, RejectionCounts
from streameval.status import Rejection


class Refusal(Exception):
    """One record cannot be used. It becomes a `Rejection`."""

    def __init__(self, reason: str, detail: str) -> None:
        self.reason = reason
        self.detail = detail


@dataclass
class Unwrapped:
    """Rows as flat JSON Lines or as tables, and what became of other lines. Lines count from 0."""

    data: bytes = b""
    lines: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # of the rows in ``data``
    rejections: list[Rejection] = field(default_factory=list)
    filtered: int = 0
    tables: list[RecordTable] = field(default_factory=list)

    def reject(self, line: int, error: Exception) -> None:
        reason, detail = _explain(error)
        for position, known in enumerate(self.rejections):
            if known.reason == reason:
                self.rejections[position] = replace(known, count=known.count + 1)
                return
        self.rejections.append(Rejection(reason, detail=detail[:300], line=line))

    def moved(self, origins: Ints) -> Unwrapped:
        """The same, for lines that were taken from these places."""
        return Unwrapped(
            self.data,
            origins[self.lines],
            [replace(each, line=int(origins[each.line or 0])) for each in self.rejections],
            self.filtered,
            [replace(t, lines=origins[t.lines.astype(int)].astype(float)) for t in self.tables],
        )


def combined(parts: Sequence[Unwrapped]) -> Unwrapped:
    """The results for different lines of one input, in the order of those lines."""
    data = b"".join(part.data for part in parts)
    lines = np.concatenate([Unwrapped().lines, *(part.lines for part in parts)])
    if (np.diff(lines) < 0).any():
        order = np.argsort(lines, stable=True)
        texts = arrays.cut(data, arrays.line_bounds(data))
        data, lines = arrays.bytes_of(bulk.take(texts, order)), lines[order]
    rejected = RejectionCounts()
    rejected.extend(each for part in parts for each in part.rejections)
    return Unwrapped(
        data,
        lines,
        list(rejected.by_reason.values()),
        sum(part.filtered for part in parts),
        [table for part in parts for table in part.tables],
    )


def _explain(error: Exception) -> tuple[str, str]:
    if isinstance(error, Refusal):
        return error.reason, error.detail
    if isinstance(error, RecursionError):
        return "too_deep", "a record is nested too deeply"
    return "malformed", str(error) if isinstance(
        error, msgspec.DecodeError
    ) else "a body cannot be read"
