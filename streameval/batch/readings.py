"""What sources hand to formats, and what formats make of it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from streameval.batch.batch import Batch
from streameval.status import Loss, Rejection

# Each block's fixed costs hold the interpreter lock. Larger ones gain nothing more.
CHUNK_BYTES = 2**23


class Origin(NamedTuple):
    """Which followed log some rows come from."""

    stream: str
    lineage: str  # shared by a log and the files that may be its rewrites or copies
    copy: bool = False
    after_gap: bool = False  # the log before it went before it was seen to end
    # Replayed rows are counted already. A forgotten log has none.
    event: Literal["replayed", "gone", "forgotten", "lineage forgotten"] | None = None
    # Set for the rows of a query: the lines, ascending, that they take the place of.
    replaced_lines: tuple[int, ...] | None = None
    next_lines: tuple[int, ...] = ()  # for each of those, the first new line with its id
    present: tuple[str, ...] = ()  # with "gone": the lineage's streams that still have a file
    reordered: bool = False  # it has the lines of the log before it, in another order


@dataclass(frozen=True, slots=True)
class Chunk:
    """Bytes from a source, on their way to a format: whole lines, or one whole Parquet file."""

    data: bytes
    # Identifies one run of lines, such as a file across its renames. A rewritten file is a new one.
    stream: str
    file: str  # for messages, and for its ending; a compression ending is already undone
    first_line: int = 1
    backlog: bool = False  # written before we were following, so its age is unknown
    last: bool = False  # the stream has ended, so nothing may be held back
    # Given instead of ``data`` for a file that is not made of lines. One with no name is mapped.
    path: str | memoryview | None = None
    lines: int = 0  # in ``data``, if the source has counted them
    written_at: float | None = None  # places untimed rows in time windows, even in a backlog
    from_query: bool = False  # so ``data`` is JSON Lines, whatever the files beside it are
    table: Any = None  # a query's rows as an Arrow table, given instead of ``data``
    origin: Origin | None = None

    @property
    def size(self) -> int:
        """In bytes; 0 for a file that has gone."""
        if not isinstance(self.path, str):
            return len(self.path or self.data)
        with suppress(OSError):
            return os.path.getsize(self.path)
        return 0


class FilePart(NamedTuple):
    """One file's share of a reading of several."""

    filtered: int
    rejections: Sequence[Rejection]
    file: str = ""
    origin: Origin | None = None


@dataclass(frozen=True, slots=True)
class Reading:
    """What a format made of some records. Each is in ``batch``, filtered or rejected."""

    batch: Batch
    file: str = ""
    backlog: bool = False
    filtered: int = 0
    rejections: Sequence[Rejection] = ()
    ignored_values: Sequence[Rejection] = ()  # bad values in rows that ``batch`` keeps
    losses: Sequence[Loss] = ()
    # The rows are edits: each replaces the row with its id that this source delivered before.
    revised: bool = False
    # Those rows as they were counted, sorted by the "address" that ``batch["replaces"]`` names.
    earlier: Batch | None = None
    # The labels that were rejected as empty. If ``revised``, each withdraws its file's for its id.
    blanks: Batch | None = None
    moved: Batch | None = None  # rows, as they were counted, that another file has given again
    duplicates: int = 0  # records that a rewritten file has given before
    origin: Origin | None = None
    parts: Sequence[FilePart] = ()  # if it is of several files, by their codes in ``batch.file``

    @property
    def records(self) -> int:
        rejected = sum(each.count for each in self.rejections)
        return self.batch.size + self.filtered + self.duplicates + rejected

    @property
    def lineages(self) -> tuple[str, ...]:
        """Of each of its files, if they are followed. A query has none."""
        origins = [part.origin for part in self.parts] or [self.origin]
        return tuple(each.lineage for each in origins if each and each.replaced_lines is None)

    def by_file(self, rows: Batch) -> Iterator["Reading"]:
        """A reading for each part, with its own of these rows from the batch."""
        codes = rows.file.codes if rows.file else ()
        bounds = np.searchsorted(codes, np.arange(len(self.parts) + 1)).tolist()
        rows, ignored = rows.replace(file=None), self.ignored_values
        for part, start, end in zip(self.parts, bounds, bounds[1:], strict=False):
            counts = part.filtered, part.rejections, ignored
            yield Reading(rows[start:end], part.file, self.backlog, *counts, origin=part.origin)
            ignored = ()

    def earlier_of(self, edits: Batch) -> Batch:
        """The row that each of these edits replaces."""
        assert self.earlier is not None
        rows = self.earlier["address"].searchsorted(edits["replaces"])
        return self.earlier[rows].replace(address=None)


def count_rejection(by_reason: dict[str, Rejection], rejection: Rejection) -> None:
    """Add to a reason's count. Its first rejection stays as the example."""
    if first := by_reason.get(rejection.reason):
        rejection = replace(first, count=first.count + rejection.count)
    by_reason[rejection.reason] = rejection
