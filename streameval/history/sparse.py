"""A sparse matrix of sums, whose rows and columns are named by whole numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval.batch import Array, Floats, Ints, Mask
from streameval.batch.arrays import distinct, fits_a_table, ranges
from streameval.summary.sums import run_bounds, sum_by_key


class SparseMatrix(NamedTuple):
    rows: Ints  # ascending names, some of which may be unused
    columns: Ints
    cells: Ints  # ascending: row's position × len(columns) + column's position
    # For each cell, one or more sums. A single one stands for equal ones, as counts do for weights.
    sums: Floats

    @classmethod
    def of(
        cls, rows: Ints, columns: Ints, cells: Ints, values: Sequence[Array | None]
    ) -> SparseMatrix:
        """Sum each array of values by cell. None stands for ones."""
        if len(columns) == 1 and (cells[1:] >= cells[:-1]).all():
            # Rows mostly come in order of time, and bincount is at its slowest on runs.
            bounds = run_bounds(cells)
            used = cells.take(starts := bounds[:-1])
            sums: list[Array] = [
                np.diff(bounds) if each is None else np.add.reduceat(each, starts, dtype=float)
                for each in values
            ]
        elif fits_a_table(len(rows) * len(columns), len(cells)):
            counts: Array = np.bincount(cells)
            used = (counts > 0).nonzero()[0]
            tables: list[Array] = [counts if v is None else np.bincount(cells, v) for v in values]
            sums = [each.take(used) for each in tables]
        elif all(each is None for each in values):
            # Narrower numbers sort quicker.
            cells = np.sort(cells.astype(np.min_scalar_type(len(rows) * len(columns) | 1 << 16)))
            bounds = run_bounds(cells)
            used, sums = cells.take(bounds[:-1]).astype(np.int64), [np.diff(bounds)] * len(values)
        else:
            used, positions = np.unique(cells, return_inverse=True)
            sums = [np.bincount(positions, each) for each in values]
        return cls(rows, columns, used, np.array(sums, float))

    @classmethod
    def total(cls, parts: Sequence[SparseMatrix]) -> SparseMatrix:
        """The parts' sum. Their names may be in any order, and may repeat."""
        rows, columns = union([p.rows for p in parts]), union([p.columns for p in parts])
        cells = []
        for part in parts:
            row, column = part.positions()
            moved = (rows.searchsorted(part.rows) * len(columns)).take(row)
            moved += columns.searchsorted(part.columns).take(column)
            cells.append(moved)
        depth = max(len(part.sums) for part in parts)
        sums = [p.sums if len(p.sums) == depth else p.sums.repeat(depth, axis=0) for p in parts]
        return cls(rows, columns, *sum_by_key(np.concatenate(cells), np.concatenate(sums, axis=1)))

    def positions(self) -> tuple[Ints, Ints]:
        row = self.cells // len(self.columns)
        return row, self.cells - row * len(self.columns)

    def row_bounds(self) -> Ints:
        """Where each row's cells begin, and the last one's end."""
        return self.cells.searchsorted(np.arange(len(self.rows) + 1) * len(self.columns))

    def between(self, low: int, high: int) -> SparseMatrix:
        """The rows named from ``low`` up to ``high``."""
        first, last = self.rows.searchsorted((low, high)).tolist()
        if last - first == len(self.rows):
            return self
        offset = first * len(self.columns)
        part = slice(*self.cells.searchsorted((offset, last * len(self.columns))).tolist())
        cells = self.cells[part] - offset
        return SparseMatrix(self.rows[first:last], self.columns, cells, self.sums[:, part])

    def keep(self, rows: Mask) -> SparseMatrix:
        bounds, kept = self.row_bounds(), rows.nonzero()[0]
        sizes = np.diff(bounds)[kept]
        picked = ranges(bounds[kept], sizes)
        moves = (np.arange(len(kept)) - kept) * len(self.columns)
        cells = self.cells.take(picked) + moves.repeat(sizes)
        return SparseMatrix(self.rows[kept], self.columns, cells, self.sums.take(picked, axis=1))

    def to_plain(self) -> tuple[Any, ...]:
        """(rows, columns, cells, sums), the first three as differences, which are small."""
        columns, cells = self.columns, self.cells
        if len(columns) > len(cells):
            row, column = self.positions()
            used, column = distinct(column)
            columns, cells = columns[used], row * len(used) + column
        return *map(differences, (self.rows, columns, cells)), list(self.sums)

    @classmethod
    def from_plain(cls, plain: Sequence[Any]) -> SparseMatrix:
        rows, columns, cells, sums = plain
        return cls(rows.cumsum(), columns.cumsum(), cells.cumsum(), np.array(sums))


def differences(values: Ints) -> Ints:
    steps = values.copy()
    steps[1:] -= values[:-1]
    return steps


def union(parts: list[Ints]) -> Ints:
    values = np.concatenate(parts)
    values.sort(stable=True)  # The parts mostly ascend, which a stable sort makes use of.
    return values.take(run_bounds(values)[:-1])
