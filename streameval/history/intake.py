"""Rows on their way into history: buffered, and then summed into tables of minutes.

A row too old for its minute to be kept is put under the first such minute of its hour or day.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Literal, get_args

import msgspec
import numpy as np

from streameval.batch import Batch, Floats, Ints, bucket_of
from streameval.batch.arrays import distinct
from streameval.history.retention import MINUTE, Extent, Tables, Tier
from streameval.history.table import PeriodTable
from streameval.history.tabulate import SLICE_BINS, WHOLE_BINS, Tabulator
from streameval.status import Slice
from streameval.summary import Scoring
from streameval.summary.summary import SUMMARY_COLUMNS
from streameval.summary.sums import run_bounds
from streameval.utils import codec
from streameval.windows.stored_buffer import MOST_BUFFERED_ROWS, StoredBuffer

RowKind = Literal["predictions", "outcomes", "retracted predictions", "retracted outcomes"]

# Rows are summed in pieces that stay in the processor's cache.
_PIECE_ROWS = 1 << 17
# Earlier times, such as the year 1, only stand for a missing one.
_EARLIEST = -2e9


class Intake:
    """With ``sees_all``, no other intake gets this model's rows, so it can tell what is old."""

    def __init__(self, tiers: tuple[Tier, ...], scoring: Scoring, sees_all: bool = True) -> None:
        self.tiers, self._scoring, self._sees_all = tiers, scoring, sees_all
        self.capacity = MOST_BUFFERED_ROWS
        self.extent = Extent()
        self.buffers = {kind: StoredBuffer(scores_per_row=4) for kind in get_args(RowKind)}
        self.tables: Tables = {False: [], True: []}
        self.revision = 0  # rises whenever anything but the buffers changes

    def add_predictions(self, rows: Batch, sign: int = 1) -> None:
        kept = rows.select("slices", "version").replace(time=self._times(rows))
        if not (labelled := rows.has("label")).all():
            said = {"score": rows.score, "confidence": rows.confidence}
            if rows.score is None and rows.confidence is None and rows.scores is not None:
                said["confidence"] = np.fmax.reduce(rows.scores, axis=1)
            if labelled.any():
                said = {k: np.where(labelled, np.nan, v) for k, v in said.items() if v is not None}
            kept = kept.replace(prediction=rows.prediction, weight=rows.weight, **said)
        self.add("predictions" if sign > 0 else "retracted predictions", kept)

    def add_outcomes(self, rows: Batch, sign: int = 1, first: bool = True) -> None:
        """Only ``first`` labels tell how long labels take."""
        joined = first and rows.predicted_at is not None
        kept = rows.select(*SUMMARY_COLUMNS, "slices", *["known_at"] * joined)
        kind: RowKind = "outcomes" if sign > 0 else "retracted outcomes"
        self.add(kind, kept.replace(time=self._times(rows)))

    def _times(self, rows: Batch) -> Floats | None:
        """A prediction with no time of its own counts from when it was read."""
        read = rows.known_at if rows.predicted_at is None else rows.predicted_at
        if rows.time is None or read is None:
            return read if rows.time is None else rows.time
        untimed = np.isnan(rows.time)
        return np.where(untimed, read, rows.time) if untimed.any() else rows.time

    def add(self, kind: RowKind, rows: Batch) -> None:
        buffer = self.buffers[kind]
        buffer.capacity = self.capacity
        if rows.time is not None and buffer.add(rows):
            self._flush(kind)

    def flush(self) -> None:
        for kind, buffer in self.buffers.items():
            if buffer:
                self._flush(kind)

    def _flush(self, kind: RowKind) -> None:
        self.revision += 1
        rows = self.buffers[kind].take()
        rows = rows.keep(rows["time"] > _EARLIEST)
        if rows.known_at is not None:
            self.extent.note_labels(rows["time"], rows.known_at)
        if kind.endswith("outcomes"):
            rows = rows.keep(rows.has("label") & rows.has("prediction"))
        if not rows.size:
            return
        self.extent.first = min(self.extent.first, float(rows["time"].min()))
        self.extent.last = max(self.extent.last, float(rows["time"].max()))
        periods, period = self._periods(rows["time"])
        pieces = -(-self.buffers[kind].load_of(rows) // _PIECE_ROWS)
        step = -(-rows.size // pieces)
        for start in range(0, rows.size, step):
            piece = Tabulator(rows[start : start + step], periods, period[start : start + step])
            outcomes = kind.endswith("outcomes")
            for table in piece.outcomes(self._scoring) if outcomes else piece.predictions():
                self.add_table(table.negated() if kind.startswith("retracted") else table)

    def _periods(self, times: Floats) -> tuple[Ints, Ints]:
        """The ascending periods of the tables, and each time's position among them."""
        # Rows mostly come in order of time, so the work is done on their runs.
        bounds = run_bounds(floors := bucket_of(times, MINUTE))
        minutes, minute = distinct(floors.take(bounds[:-1]).astype(np.int64))
        rows, apart = np.bincount(minute, runs := np.diff(bounds)), np.zeros(len(minutes), bool)
        for tier in self.tiers:
            self.extent.count(tier, numbers := tier.numbers(minutes), rows)
            self.extent.expire(tier, self._sees_all)
            numbers = np.maximum(numbers, self.extent.first_period(tier) - 1)
            apart[1:] |= numbers[1:] != numbers[:-1]
        apart[0] = True
        return minutes[apart], (apart.cumsum() - 1).take(minute).repeat(runs)

    def add_table(self, table: PeriodTable) -> None:
        if table:
            self.tables[table.slices != (None,)].append(table)

    def merge(self, other: Intake, rename: Callable[[Slice], Slice] = lambda key: key) -> None:
        """Take all that another intake has."""
        self.revision += 1
        tables = other.merged_tables()
        self.extent.merge(other.extent)
        for tier in self.tiers:
            self.extent.expire(tier, self._sees_all)
        for table in tables:
            renamed = replace(table, slices=tuple(key and rename(key) for key in table.slices))
            self.add_table(PeriodTable.merge([renamed], WHOLE_BINS))

    def merged_tables(self) -> list[PeriodTable]:
        """That of the whole model and that of its slices, with every row so far."""
        self.flush()
        for sliced, tables in self.tables.items():
            if tables:
                tables[:] = [PeriodTable.merge(tables, SLICE_BINS if sliced else WHOLE_BINS)]
        return [table for tables in self.tables.values() for table in tables]

    def copy(self) -> Intake:
        """A cheap copy, which another thread may flush."""
        other = copy(self)
        other.extent = self.extent.copy()
        other.tables = {sliced: list(tables) for sliced, tables in self.tables.items()}
        other.buffers = {kind: copy(buffer) for kind, buffer in self.buffers.items()}
        for buffer in other.buffers.values():
            buffer.batches = list(buffer.batches)
        return other

    def to_bytes(self) -> bytes:
        tables = [table.to_bytes() for table in self.merged_tables()]
        return codec.encode((self.extent, tables))

    @staticmethod
    def from_bytes(data: bytes) -> Intake:
        """An intake that is good only for merging."""
        intake = Intake((), Scoring())
        intake.extent, tables = msgspec.msgpack.decode(data, type=tuple[Extent, list[bytes]])
        for table in tables:
            intake.add_table(PeriodTable.from_bytes(table))
        return intake
