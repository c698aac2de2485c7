"""One period and slice of a table, in the forms that the rest of the program reads."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from streameval.batch import Batch, Floats, Ints, Names
from streameval.history import table as layout
from streameval.history.table import DETAIL_MASK, NAME_SHIFT, SLICE_BITS, SLICE_MASK, PeriodTable
from streameval.status import Slice
from streameval.summary import Confusion, Histograms, ScoreSummary, Summary
from streameval.summary.confusion import EMPTY
from streameval.summary.histogram import NO_HISTOGRAMS
from streameval.summary.scored_rows import CALIBRATION_BINS
from streameval.summary.summary import VECTOR
from streameval.summary.sums import run_bounds

_NOTHING = np.zeros(0, np.int64), np.zeros((1, 0))


class TableSummaries:
    """Its methods take the name of one of the table's rows."""

    def __init__(self, table: PeriodTable) -> None:
        self.table = table
        # Most rows have the same few confusion cells.
        self._last_cells: tuple[bytes, Confusion] = b"", EMPTY

    def __iter__(self) -> Iterator[tuple[int, int, Slice | None]]:
        """Each row's name, period and slice."""
        for row in self.table.rows().tolist():
            yield row, row >> SLICE_BITS, self.table.slices[row & SLICE_MASK]

    @cached_property
    def _matrices(self) -> dict[str, tuple[dict[int, tuple[int, int]], Ints, Floats]]:
        """Each matrix's range of cells by row, and each cell's column and sums."""
        return {
            key: (
                dict(zip(each.rows.tolist(), pairwise(each.row_bounds().tolist()), strict=True)),
                each.columns.take(each.positions()[1]),
                each.sums,
            )
            for key, each in self.table.matrices.items()
        }

    def _cells(self, matrix: str, row: int) -> tuple[Ints, Floats]:
        if matrix not in self._matrices:
            return _NOTHING
        bounds, columns, sums = self._matrices[matrix]
        start, end = bounds.get(row, (0, 0))
        return columns[start:end], sums[:, start:end]

    def _count(self, matrix: str, row: int) -> int:
        return int(sum(self._cells(matrix, row)[1][0].tolist()))

    def predictions(self, row: int) -> int:
        return self._count(layout.PREDICTIONS, row)

    def versions(self, row: int) -> dict[str, int]:
        columns, sums = self._cells(layout.VERSIONS, row)
        counts = zip(columns.tolist(), sums[0].tolist(), strict=True)
        return {self.table.names[column >> NAME_SHIFT]: int(count) for column, count in counts}

    def unlabelled(self, row: int) -> Batch:
        """A weighted row for each bin of the predictions that came without a label."""
        for name in ("score", "confidence"):
            columns, sums = self._cells(layout.UNLABELLED + name, row)
            if len(columns):
                grid = self.table.grids[layout.UNLABELLED + name]
                scores = grid.middles().take(layout.bins_of(columns))
                predicted = Names((columns >> NAME_SHIFT).astype(np.int32), self.table.names)
                rows = Batch(len(columns), prediction=predicted.compact(), weight=sums[0])
                return rows.replace(**{name: scores})
        return Batch(0)

    def summary(self, row: int) -> Summary:
        if row in self.table.summaries:
            return self.table.summaries[row]
        scores = {}
        for matrix in self.table.matrices:
            kind = matrix.removeprefix(layout.LOSSES)
            partial = kind == VECTOR and self.table.lacks_class_scores
            if kind != matrix and not partial and self._count(matrix, row) > 0:
                scores[kind] = self._scores(kind, row)
        return Summary(self._confusion(layout.CONFUSION, row), scores, self._count(layout.CUT, row))

    def _confusion(self, matrix: str, row: int) -> Confusion:
        columns, sums = self._cells(matrix, row)
        if not (left := sums[0] > 0).all():  # Rounding may leave weight where no row is left.
            columns, sums = columns[left], sums[:, left]
        if columns.tobytes() != self._last_cells[0]:
            labels, label = np.unique(columns >> NAME_SHIFT, return_inverse=True)
            predictions, prediction = np.unique(columns & DETAIL_MASK, return_inverse=True)
            cells = label * len(predictions) + prediction
            named = Confusion(self._named(labels), self._named(predictions), cells, sums)
            self._last_cells = columns.tobytes(), named
        like, counts = self._last_cells[1], sums.repeat(3 // len(sums), axis=0)
        return Confusion(like.labels, like.predictions, like.cells, counts)

    def _named(self, codes: Ints) -> tuple[str, ...]:
        return tuple(self.table.names[code] for code in codes.tolist())

    def _scores(self, kind: str, row: int) -> ScoreSummary:
        rows, log_loss, brier = self._cells(layout.LOSSES + kind, row)[1][:, 0].tolist()
        calibration = np.zeros((3, CALIBRATION_BINS))
        bins, sums = self._cells(layout.CALIBRATION + kind, row)
        calibration[:, bins] = sums
        unbounded = self._count(layout.UNBOUNDED + kind, row)
        sums = np.concatenate([(rows, unbounded, log_loss, brier), calibration.ravel()])
        truths = self._confusion(layout.TRUTHS + kind, row) if kind == VECTOR else EMPTY
        return ScoreSummary(self._histograms(layout.RANKS + kind, row), sums, truths)

    def _histograms(self, matrix: str, row: int) -> Histograms:
        columns, (weights,) = self._cells(matrix, row)
        if not len(columns):
            return NO_HISTOGRAMS
        grid, bins = self.table.grids[matrix], columns >> 1
        starts = run_bounds(bins)[:-1]
        positives = weights * (columns & 1)
        counts = np.add.reduceat((weights - positives, positives), starts, axis=1)
        bins = bins.take(starts)
        keys, classes = grid.keys.take(bins & DETAIL_MASK >> 1), bins >> NAME_SHIFT - 1
        bounds, shift = run_bounds(classes), grid.shifts[row & SLICE_MASK]
        names = self._named(classes.take(bounds[:-1]))
        return Histograms(names, keys >> shift, counts, bounds, np.full(len(names), shift))
