"""Rows to period tables. What a row adds is worked out once, and then summed for each field."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streameval.batch import Array, Batch, Floats, Ints, Names, Rows, group_rows
from streameval.batch.arrays import distinct
from streameval.history import table as layout
from streameval.history.grid import Grid
from streameval.history.sparse import SparseMatrix
from streameval.history.table import NAME_SHIFT, SLICE_BITS, PeriodTable, bins_of, with_bins
from streameval.status import Slice
from streameval.summary import Scoring, Summary
from streameval.summary.score_keys import score_keys
from streameval.summary.scored_rows import CALIBRATION_BINS, ScoredRows
from streameval.summary.summary import VECTOR, scored_rows
from streameval.utils.limits import MAX_SLICE_HISTOGRAMS

WHOLE_BINS, SLICE_BINS = 1024, 256
_UNLABELLED_BINS = _SUMMARY_BINS = 128
_ALL = slice(None)
_ONE_COLUMN = np.zeros(1, np.int64)


class _Entries(NamedTuple):
    """What some rows add to one matrix."""

    matrix: str
    rows: Rows  # may repeat
    values: Sequence[Array | None] = (None,)
    columns: Ints = _ONE_COLUMN
    column: Array | None = None  # each entry's position in ``columns``
    grid: Grid | None = None
    scores: Floats | None = None  # that the grid bins

    def coarsened(self, bins: int) -> _Entries:
        if self.grid is None or self.column is None or self.grid.fits(bins):
            return self
        grid = Grid.merge([self.grid], bins)
        moved = self.grid.positions_in(grid, grid.shifts[0]).take(bins_of(self.columns))
        columns, places = distinct(with_bins(self.columns, moved))
        return self._replace(columns=columns, column=places.take(self.column), grid=grid)

    def for_slices(self, place: Array, slices: int) -> _Entries:
        """``place`` is each row's slice. Slices for which the grid is too coarse get exact bins."""
        if self.grid is None or self.column is None or self.scores is None:
            return self
        owner, bins, shift = place[self.rows], bins_of(self.columns), self.grid.shifts[0]
        exact = self.grid.too_coarse(owner, bins.take(self.column), slices, SLICE_BINS)
        grid = self.grid._replace(shifts=np.where(exact, 0, shift))
        if not (shift and exact.any()):
            return self._replace(grid=grid)
        picked = exact.take(owner)
        keys, places = distinct(
            np.concatenate([grid.keys.take(bins), score_keys(self.scores[picked])])
        )
        named = np.concatenate([self.columns, self.columns.take(self.column[picked])])
        columns, places = distinct(with_bins(named, places))
        column = places.take(self.column)
        column[picked] = places[len(bins) :]
        return self._replace(columns=columns, column=column, grid=grid._replace(keys=keys))


def needs_summaries(scoring: Scoring) -> bool:
    """Whether a model's summaries have parts that no matrix holds."""
    return scoring.multilabel or bool(scoring.top_k)


class Tabulator:
    """``period`` is each row's position in the ascending ``periods``."""

    def __init__(self, rows: Batch, periods: Ints, period: Ints) -> None:
        self._rows, self._periods, self._period = rows, periods, period
        named = (column.values for column in (rows.label, rows.prediction, rows.version) if column)
        self._names = tuple(sorted({"", *rows.score_classes}.union(*named)))
        self._codes = {name: code for code, name in enumerate(self._names)}

    def predictions(self) -> Iterator[PeriodTable]:
        counts = _Entries(layout.PREDICTIONS, _ALL)
        yield self._whole([counts, *self._versions(), *self._unlabelled()])
        yield from self._sliced([counts])

    def outcomes(self, scoring: Scoring) -> Iterator[PeriodTable]:
        rows = self._rows
        if needs_summaries(scoring):
            yield from self._one_by_one(scoring)
            return
        entries = [self._confusion()]
        if rows.cut is not None:
            entries.append(_Entries(layout.CUT, _ALL if rows.cut.all() else rows.cut))
        for kind, which, scored in scored_rows(rows, scoring):
            entries += self._scores(kind, which, scored)
        yield self._whole(entries)
        values = sum(len(column.values) for column in rows.slices.values())
        lacking = values * len(rows.score_classes) > MAX_SLICE_HISTOGRAMS
        kept = (each for each in entries if not (lacking and each.matrix.endswith(VECTOR)))
        if rows.slices:
            for table in self._sliced([each.coarsened(SLICE_BINS) for each in kept]):
                yield replace(table, lacks_class_scores=lacking)

    def _one_by_one(self, scoring: Scoring) -> Iterator[PeriodTable]:
        whole = Names.constant("", self._rows.size)
        bare = self._rows.replace(slices={}, time=None, known_at=None)
        for field, column in [(None, whole), *self._rows.slices.items()]:
            slices = tuple(Slice(field, value) if field else None for value in column.values)
            bins = _SUMMARY_BINS if field else 4 * _SUMMARY_BINS
            # A row with no value gets the name -1.
            names = self._periods[self._period] << SLICE_BITS | column.codes
            summaries = {
                row: Summary.of(bare[members], scoring, bins)
                for row, members in group_rows(names)
                if row != -1
            }
            yield PeriodTable(slices=slices, summaries=summaries)

    def _whole(self, entries: list[_Entries]) -> PeriodTable:
        return self._summed(entries, (None,), self._periods << SLICE_BITS, self._period)

    def _sliced(self, entries: list[_Entries]) -> Iterator[PeriodTable]:
        for field, column in self._rows.slices.items():
            # Rows with no value are summed under None, and then dropped.
            partial = bool(column.codes.min() < 0)
            slices = (*[None] * partial, *(Slice(field, value) for value in column.values))
            codes = column.codes + 1 if partial else column.codes
            own = [each.for_slices(codes, len(slices)) for each in entries]
            row = self._period * len(slices)
            row += codes
            used, row = distinct(row)
            period, place = np.divmod(used, len(slices))
            table = self._summed(own, slices, self._periods[period] << SLICE_BITS | place, row)
            yield table.of_slices({slices[each] for each in set(place.tolist())} - {None})

    def _summed(
        self, entries: list[_Entries], slices: tuple[Slice | None, ...], rows: Ints, row: Ints
    ) -> PeriodTable:
        matrices = {}
        for each in entries:
            cells = row[each.rows]
            if each.column is not None:
                cells = cells * len(each.columns)
                cells += each.column
            if len(cells):
                matrices[each.matrix] = SparseMatrix.of(rows, each.columns, cells, each.values)
        grids = {
            each.matrix: each.grid for each in entries if each.grid and each.matrix in matrices
        }
        return PeriodTable(self._names, slices, matrices, grids)

    def _coded(self, names: Sequence[str], positions: Array) -> tuple[Ints, Array]:
        """The ascending codes of ``names``, and where each of ``positions`` now lies."""
        codes = np.array([self._codes[name] for name in names], np.int64)
        if (codes[1:] > codes[:-1]).all():
            return codes, positions
        codes, places = distinct(codes)
        return codes, places.take(positions)

    def _versions(self) -> Iterator[_Entries]:
        if (version := self._rows.version) is not None:
            which = _picked(self._rows.has("version"))
            codes, column = self._coded(version.values, version.codes[which])
            yield _Entries(layout.VERSIONS, which, (None,), codes << NAME_SHIFT, column)

    def _unlabelled(self) -> Iterator[_Entries]:
        rows = self._rows
        for name in ("score", "confidence"):
            if rows.prediction and (present := rows.has(name) & rows.has("prediction")).any():
                which = _picked(present)
                grid, bins = Grid.of(rows[name][which], 1, _UNLABELLED_BINS)
                classes = self._coded(rows.prediction.values, rows.prediction.codes[which])
                weight = None if rows.weight is None else rows.weight[which]
                yield _binned(layout.UNLABELLED + name, which, weight, classes, grid, bins << 1)

    def _confusion(self) -> _Entries:
        rows = self._rows
        assert rows.label is not None
        assert rows.prediction is not None
        labels, label = self._coded(rows.label.values, rows.label.codes)
        predictions, prediction = self._coded(rows.prediction.values, rows.prediction.codes)
        pairs = np.multiply(label, len(predictions), dtype=np.int64)
        pairs += prediction
        used, column = distinct(pairs)
        label, prediction = np.divmod(used, len(predictions))
        columns = labels[label] << NAME_SHIFT | predictions[prediction]
        return _Entries(layout.CONFUSION, _ALL, _counted(rows.weight), columns, column)

    def _scores(self, kind: str, which: Rows, scored: ScoredRows) -> Iterator[_Entries]:
        terms, weight = scored.terms, scored.weight
        losses = (None, -terms.log_likelihood, terms.squared_error)
        yield _Entries(layout.LOSSES + kind, which, losses)
        if terms.unbounded is not None:
            yield _Entries(layout.UNBOUNDED + kind, which, (terms.unbounded,))
        hits = terms.came_true.astype(float) if weight is None else weight * terms.came_true
        values, bins = (weight, terms.score, hits), np.arange(CALIBRATION_BINS)
        yield _Entries(layout.CALIBRATION + kind, which, values, bins, terms.bins)
        if scored.ranked is not None and scored.label is not None:
            yield self._class_ranks(kind, which, scored, scored.ranked)
            yield self._truths(kind, which, scored.label, weight)
        elif scored.ranked is not None:
            grid, bins = Grid.of(scored.ranked, 1, WHOLE_BINS)
            bins <<= 1
            bins |= scored.truth
            columns = np.arange(2 * len(grid.keys))
            yield _Entries(
                layout.RANKS + kind, which, (weight,), columns, bins, grid, scored.ranked
            )

    def _class_ranks(self, kind: str, which: Rows, scored: ScoredRows, scores: Floats) -> _Entries:
        shape, present = scores.shape, _picked(~np.isnan(scores.ravel()))

        def each_score(values: Array) -> Array:
            return np.broadcast_to(values, shape).ravel()[present]

        grid, bins = Grid.of(scores := each_score(scores), shape[1], WHOLE_BINS)
        bins <<= 1
        bins |= each_score(scored.truth[:, None] == np.arange(shape[1]))
        weight = None if scored.weight is None else each_score(scored.weight[:, None])
        rows = each_score(np.arange(self._rows.size)[which, None])
        codes, place = self._coded(scored.classes, np.arange(shape[1]))
        entries = _binned(layout.RANKS + kind, rows, weight, (codes, each_score(place)), grid, bins)
        return entries._replace(scores=scores)

    def _truths(self, kind: str, which: Rows, label: Names, weight: Floats | None) -> _Entries:
        codes, column = self._coded(label.values, label.codes)
        return _Entries(layout.TRUTHS + kind, which, _counted(weight), codes << NAME_SHIFT, column)


def _binned(
    matrix: str,
    rows: Rows,
    weight: Floats | None,
    classes: tuple[Ints, Array],
    grid: Grid,
    detail: Ints,
) -> _Entries:
    """Entries with a column for each class and each ``detail`` of the grid."""
    (codes, place), width = classes, 2 * len(grid.keys)
    detail += np.multiply(place, width, dtype=np.int64)
    used, column = distinct(detail)
    columns = codes.take(used // width) << NAME_SHIFT | used % width
    return _Entries(matrix, rows, (weight,), columns, column, grid)


def _picked(mask: Array) -> Rows:
    return _ALL if mask.all() else mask


def _counted(weight: Floats | None) -> tuple[Floats | None, ...]:
    return (None,) if weight is None else (None, weight, weight * weight)
