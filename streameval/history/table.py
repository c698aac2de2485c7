"""The summaries of many periods and slices at once, as a few sparse matrices.

Every matrix has a row for each period and slice, named ``period << SLICE_BITS | slice``. A column
is named ``name << NAME_SHIFT | detail``. Slices and names are positions in the table's own lists.

==============  =======================  ==========================================================
Matrix          Column: name, detail     Sums
==============  =======================  ==========================================================
predictions     none                     rows
versions        version                  rows
unlabelled/...  prediction, 2 × bin      weight of predictions that came without a label
confusion       label, prediction        rows, weight, squared weights
cut             none                     rows whose prediction came from a threshold
losses/KIND     none                     rows, log loss, squared error
unbounded/KIND  none                     rows with a score outside 0..1
calibration/... none, calibration bin    weight, weighted scores, weight that came true
ranks/KIND      class, 2 × bin + truth   weight
truths/KIND     label                    rows, weight, squared weights
==============  =======================  ==========================================================
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from zlib_ng import zlib_ng

from streameval.batch import Ints
from streameval.batch.arrays import distinct
from streameval.history.grid import Grid
from streameval.history.sparse import SparseMatrix, differences
from streameval.status import Slice
from streameval.summary import Summary
from streameval.summary.summary import VECTOR
from streameval.utils import codec

SLICE_BITS, NAME_SHIFT = 20, 32
SLICE_MASK, DETAIL_MASK = (1 << SLICE_BITS) - 1, (1 << NAME_SHIFT) - 1
FIRST_PERIOD, LAST_PERIOD = -(1 << 42), 1 << 42
_CELLS_PER_BIN = 2  # of a summary, whose many small histograms take that much more memory
_CELLS_PER_SUMMARY = 500

PREDICTIONS, VERSIONS, UNLABELLED = "predictions", "versions", "unlabelled/"
CONFUSION, CUT = "confusion", "cut"
LOSSES, UNBOUNDED, CALIBRATION = "losses/", "unbounded/", "calibration/"
RANKS, TRUTHS = "ranks/", "truths/"


@dataclass(frozen=True)
class PeriodTable:
    names: tuple[str, ...] = ("",)  # sorted, so a column that needs no name has the first
    slices: tuple[Slice | None, ...] = ()
    matrices: dict[str, SparseMatrix] = field(default_factory=dict)  # none is empty
    grids: dict[str, Grid] = field(default_factory=dict)  # of the matrices that have score bins
    lacks_class_scores: bool = False  # some were left out, so the rest would be partial
    # By row, where a model's summaries have parts that no matrix holds. They replace the matrices'.
    summaries: dict[int, Summary] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.matrices or self.summaries)

    @classmethod
    def merge(
        cls,
        parts: Sequence[PeriodTable],
        bins: int,
        renumber: Callable[[Ints], Ints] | None = None,
    ) -> PeriodTable:
        """The sum of the parts, with each period moved to the one that ``renumber`` gives."""
        parts = [part for part in parts if part]
        if len(parts) == 1 and renumber is None and parts[0]._is_tidy(bins):
            return parts[0]
        names = tuple(sorted({"", *(name for part in parts for name in part.names)}))
        slices = tuple(dict.fromkeys(key for part in parts for key in part.slices))
        grids = {
            key: _merged_grid([part for part in parts if key in part.grids], key, slices, bins)
            for key in {key for part in parts for key in part.grids}
        }
        merged = cls(names, slices, {}, grids, any(part.lacks_class_scores for part in parts))
        renamed = [part._renamed_as(merged, renumber) for part in parts]
        keys = dict.fromkeys(key for each in renamed for key in each)
        summaries = defaultdict(list)
        for part in (part for part in parts if part.summaries):
            rows = part._rows_in(merged, np.array(list(part.summaries)), renumber)
            for row, summary in zip(rows.tolist(), part.summaries.values(), strict=True):
                summaries[row].append(summary)
        return merged._holding(
            {key: SparseMatrix.total([m[key] for m in renamed if key in m]) for key in keys},
            {row: Summary.merge(each) for row, each in summaries.items()},
        )

    def _is_tidy(self, bins: int) -> bool:
        repeats = len(set(self.slices)) < len(self.slices)
        return not repeats and all(grid.fits(bins) for grid in self.grids.values())

    def _renamed_as(
        self, other: PeriodTable, renumber: Callable[[Ints], Ints] | None
    ) -> dict[str, SparseMatrix]:
        names, renamed = _places(self.names, other.names), {}
        # Matrices mostly share their rows.
        rows: dict[bytes, Ints] = {}
        for key, matrix in self.matrices.items():
            if (own := matrix.rows.tobytes()) not in rows:
                rows[own] = self._rows_in(other, matrix.rows, renumber)
            matrix = matrix._replace(rows=rows[own])
            if key in self.grids:
                matrix = _regridded(matrix, self.grids[key], other.grids[key])
            columns = matrix.columns
            detail = columns & DETAIL_MASK
            detail = names.take(detail) if key == CONFUSION else detail
            columns = names.take(columns >> NAME_SHIFT) << NAME_SHIFT | detail
            renamed[key] = matrix._replace(columns=columns)
        return renamed

    def _rows_in(
        self, other: PeriodTable, rows: Ints, renumber: Callable[[Ints], Ints] | None
    ) -> Ints:
        periods = rows >> SLICE_BITS
        slices = _places(self.slices, other.slices).take(rows & SLICE_MASK)
        return (renumber(periods) if renumber else periods) << SLICE_BITS | slices

    def _holding(
        self, matrices: dict[str, SparseMatrix], summaries: dict[int, Summary]
    ) -> PeriodTable:
        matrices = {key: each for key, each in matrices.items() if len(each.cells)}
        grids = {key: each for key, each in self.grids.items() if key in matrices}
        return PeriodTable(
            self.names, self.slices, matrices, grids, self.lacks_class_scores, summaries
        )

    @cached_property
    def size(self) -> int:
        cells = sum(len(each.cells) for each in self.matrices.values())
        bins = sum(summary.used_bins for summary in self.summaries.values())
        return cells + _CELLS_PER_BIN * bins + _CELLS_PER_SUMMARY * len(self.summaries)

    def rows(self) -> Ints:
        """The names of the rows that hold anything."""
        used = [m.rows[np.diff(m.row_bounds()) > 0] for m in self.matrices.values()]
        return distinct(np.concatenate([np.array(list(self.summaries), np.int64), *used]))[0]

    def periods(self) -> Ints:
        return distinct(self.rows() >> SLICE_BITS)[0]

    def between(self, first: int = FIRST_PERIOD, end: int = LAST_PERIOD) -> PeriodTable:
        low, high = first << SLICE_BITS, max(first, end) << SLICE_BITS
        return self._holding(
            {key: each.between(low, high) for key, each in self.matrices.items()},
            {row: each for row, each in self.summaries.items() if low <= row < high},
        )

    def of_slices(self, wanted: Collection[Slice | None]) -> PeriodTable:
        kept = np.array([key in wanted for key in self.slices], bool)
        if kept.all():
            return self
        places, matrices = kept.cumsum() - 1, {}
        for key, matrix in self.matrices.items():
            part = matrix.keep(kept.take(matrix.rows & SLICE_MASK))
            rows = part.rows & ~SLICE_MASK | places.take(part.rows & SLICE_MASK)
            matrices[key] = part._replace(rows=rows)
        slices = tuple(key for key in self.slices if key in wanted)
        summaries = {
            row & ~SLICE_MASK | int(places[row & SLICE_MASK]): each
            for row, each in self.summaries.items()
            if kept[row & SLICE_MASK]
        }
        grids = {key: g._replace(shifts=g.shifts[kept]) for key, g in self.grids.items()}
        return replace(self, slices=slices, grids=grids)._holding(matrices, summaries)

    def negated(self) -> PeriodTable:
        return self._holding(
            {key: each._replace(sums=-each.sums) for key, each in self.matrices.items()},
            {row: each.negated() for row, each in self.summaries.items()},
        )

    def without_outcomes(self) -> PeriodTable:
        kept = (PREDICTIONS, VERSIONS, UNLABELLED)
        return self._holding(
            {key: m for key, m in self.matrices.items() if key.startswith(kept)}, {}
        )

    def within_histograms(self, most: int) -> PeriodTable:
        """Without per-class scores, if slices × classes is over ``most``."""
        grid = self.grids.get(RANKS + VECTOR)
        if grid is None or len(self.slices) * grid.classes <= most:
            return self
        rest = {key: m for key, m in self.matrices.items() if not key.endswith(VECTOR)}
        return replace(self, lacks_class_scores=True)._holding(rest, self.summaries)

    def to_bytes(self) -> bytes:
        stored = {
            "names": self.names,
            "slices": self.slices,
            "matrices": {key: each.to_plain() for key, each in self.matrices.items()},
            "grids": {
                key: (differences(g.keys), g.shifts, g.classes) for key, g in self.grids.items()
            },
            "lacks_class_scores": self.lacks_class_scores,
            "summaries": {row: each.to_bytes() for row, each in self.summaries.items()},
        }
        return zlib_ng.compress(codec.encode(stored), 2)

    @classmethod
    def from_bytes(cls, data: bytes) -> PeriodTable:
        stored = codec.decode(zlib_ng.decompress(data))
        return cls(
            tuple(stored["names"]),
            tuple(key and Slice(*key) for key in stored["slices"]),
            {key: SparseMatrix.from_plain(each) for key, each in stored["matrices"].items()},
            {key: Grid(g[0].cumsum(), g[1], g[2]) for key, g in stored["grids"].items()},
            stored["lacks_class_scores"],
            {row: Summary.from_bytes(each) for row, each in stored["summaries"].items()},
        )


def bins_of(columns: Ints) -> Ints:
    return (columns & DETAIL_MASK) >> 1


def with_bins(columns: Ints, bins: Ints) -> Ints:
    return np.asarray(columns & ~DETAIL_MASK | bins << 1 | columns & 1)


def _merged_grid(
    parts: Sequence[PeriodTable], key: str, slices: Sequence[Slice | None], bins: int
) -> Grid:
    places = [_places(part.slices, slices) for part in parts]

    def cells(matrix: SparseMatrix, places: Ints) -> tuple[Ints, Ints]:
        row, column = matrix.positions()
        return places.take(matrix.rows & SLICE_MASK).take(row), bins_of(matrix.columns).take(column)

    grids = [p.grids[key].moved(own, len(slices)) for p, own in zip(parts, places, strict=True)]
    used = map(cells, (part.matrices[key] for part in parts), places)
    return Grid.merge(grids, bins, None if slices == (None,) else used)


def _regridded(matrix: SparseMatrix, grid: Grid, coarser: Grid) -> SparseMatrix:
    """With a copy of its columns for each shift that its rows have in the coarser grid."""
    shifts, copy = distinct(coarser.shifts.take(matrix.rows & SLICE_MASK))
    bins, cells = bins_of(matrix.columns), matrix.cells
    columns = [with_bins(matrix.columns, grid.positions_in(coarser, s).take(bins)) for s in shifts]
    if len(shifts) > 1:
        row, column = matrix.positions()
        cells = (row * len(shifts) + copy.take(row)) * len(bins) + column
    return matrix._replace(columns=np.concatenate(columns), cells=cells)


def _places(items: Sequence[object], among: Sequence[object]) -> Ints:
    places = {item: place for place, item in enumerate(among)}
    return np.array([places[item] for item in items], np.int64)
