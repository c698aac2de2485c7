"""Counting records that cannot be used. No message here may quote a record."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import msgspec
import pyarrow as pa
from msgspec import Struct

from streameval.batch.readings import count_rejection
from streameval.errors import InputError
from streameval.status import Rejection
from streameval.utils.limits import MAX_RECORD_BYTES

TOO_LARGE = f"a record is over {MAX_RECORD_BYTES >> 20} MiB; records must be one to a line"
NOT_TEXT = (
    "not UTF-8 text; save the file as UTF-8 CSV or JSON Lines or, "
    "if it is compressed or Parquet, give it its usual ending"
)


class RecordError(Exception):
    """A record, or a whole table, cannot be used. The message names any option that would help."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason

    @classmethod
    def of(cls, error: Exception) -> RecordError:
        """Libraries quote values in their messages. Only msgspec keeps to types and positions."""
        if isinstance(error, RecordError):
            return error
        if isinstance(error, RecursionError):
            return cls("too_deep", "a record is nested too deeply")
        if isinstance(error, pa.ArrowException):
            return cls("unsupported_type", "a column has a type that cannot play its part")
        is_safe = isinstance(error, msgspec.DecodeError | InputError)
        return cls(
            "malformed", str(error)[:300] if is_safe else "a record or its body is not valid"
        )


def too_large() -> RecordError:
    return RecordError("too_large", TOO_LARGE)


def malformed(line: bytes, fault: str) -> str:
    """The detail for a line that cannot be parsed."""
    return NOT_TEXT if b"\0" in line else fault


class RejectionCounts(Struct):
    """Counts by reason, each with its earliest line, so memory does not grow with the faults."""

    by_reason: dict[str, Rejection] = {}
    filtered: int = 0

    def add(self, reason: str, line: float, detail: str, count: int = 1) -> None:
        self.extend([Rejection(reason, count, detail, line=int(line))])

    def extend(self, rejections: Iterable[Rejection]) -> None:
        for each in rejections:
            known = self.by_reason.get(each.reason)
            if known and (each.line or 0) < (known.line or 0):
                self.by_reason[each.reason], each = each, known
            count_rejection(self.by_reason, each)

    def of_file(self, file: str) -> list[Rejection]:
        return [replace(each, file=file) for each in self.by_reason.values()]
