"""Noticing an id given as a class or a slice, before it can fill the monitor with names."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from streameval.batch import Names, Reading
from streameval.causes.slice_ranges import is_quantity
from streameval.formats.fields.class_columns import LOG_OF_LISTS
from streameval.status import Rejection
from streameval.utils.limits import MAX_CLASSES, MAX_SLICE_VALUES

# Even 25,000 equally common classes repeat some 80 times in this many rows.
MAX_ROWS_WITHOUT_A_REPEAT = 2_000


class _NameCounts(Struct):
    """The names in a run of rows. Each run is judged afresh, so a mended log is read again."""

    limit: int
    rows: int = 0
    names: set[str] = set()
    finding: str | None = None

    def add(self, column: Names) -> None:
        self.rows += int(np.count_nonzero(column.codes >= 0))
        self.names.update(column.values)
        variety = len(self.names)
        if variety >= self.rows >= MAX_ROWS_WITHOUT_A_REPEAT or variety > max(
            self.limit, self.rows / 2
        ):
            self.finding = f"has {variety:,} different values in {self.rows:,} rows, like an id"
        elif self.rows >= 2 * self.limit or self.rows >= 2 * variety + MAX_ROWS_WITHOUT_A_REPEAT:
            self.finding = None
        else:
            return
        self.rows, self.names = 0, set()


class CardinalityCheck:
    def __init__(self) -> None:
        self._runs: dict[str, _NameCounts] = {}
        self.problem: str | None = None
        self._lists: Rejection | None = None  # the rows refused as lists in this run of rows
        self._rows = 0

    def screen(self, reading: Reading, fields: dict[str, str]) -> Reading:
        """Reject rows whose classes are ids, and drop a slice that is one."""
        batch = reading.batch
        if refusal := self._as_lists(reading):
            return self._refused(reading, refusal)
        if not batch.size:
            return reading
        self.problem = None
        line = None if batch.line is None else int(batch.line[0])
        for role in ("label", "prediction"):
            if finding := self._judge(role, getattr(batch, role), MAX_CLASSES):
                detail = f"{fields.get(role)} {finding}; give the classes with --{role}-field"
                return self._refused(reading, Rejection("too_many_classes", 0, detail, line=line))
        slices, ignored = dict(batch.slices), list(reading.ignored_values)
        for name, column in batch.slices.items():
            finding = self._judge(f"by {name}", column, MAX_SLICE_VALUES)
            if finding and not is_quantity(name, column.values):
                self.problem = f"{name} {finding}; give --by a field with few values"
                ignored.append(
                    Rejection("too_many_slices", batch.size, self.problem, reading.file, line)
                )
                del slices[name]
        return replace(reading, batch=batch.replace(slices=slices), ignored_values=ignored)

    def _refused(self, reading: Reading, why: Rejection) -> Reading:
        self.problem, batch = why.detail, reading.batch
        own = [replace(why, count=batch.size, file=reading.file)] if batch.size else []
        return replace(reading, batch=batch[:0], rejections=[*reading.rejections, *own])

    def _as_lists(self, reading: Reading) -> Rejection | None:
        """Why a log of lists is refused, though these rows may each have one class."""
        if self._rows > MAX_ROWS_WITHOUT_A_REPEAT:
            self._lists, self._rows = None, 0
        self._rows += reading.records
        for each in reading.rejections:
            if LOG_OF_LISTS in each.detail:
                self._lists = replace(
                    each, count=each.count + (self._lists.count if self._lists else 0)
                )
        count = self._lists.count if self._lists else 0
        return self._lists if count >= max(self._rows / 20, min(10, self._rows / 2), 2) else None

    def _judge(self, key: str, column: Names | None, limit: int) -> str | None:
        if column is None:
            return None
        run = self._runs.setdefault(key, _NameCounts(limit))
        if key == "prediction" and len(column.values) >= 100:
            # Ids have no spaces. Free text is counted as invalid answers.
            column = Names.folded(column.codes, [" " if " " in n else n for n in column.values])
        run.add(column if len(column.values) < 100 else column.compact())
        return run.finding
