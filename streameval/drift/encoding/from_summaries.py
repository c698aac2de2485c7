"""Rows that stand in for a summary, for outcomes that were counted somewhere else.

They have the summary's confusion counts, in the whole and in each slice, and its single score's
histogram. A summary does not say which scores and weights fell in which slice, nor in what order
rows came.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from streameval.batch import Array, Batch, NameLists, Names
from streameval.drift.signals.blocks import ratio
from streameval.status import Slice
from streameval.summary import Confusion, Histogram, Scoring, Summary
from streameval.summary.scores import POSITIVE
from streameval.summary.summary import NO_RANK, SINGLE
from streameval.summary.tags import FOUND

_PIECE_ROWS = 2**18


def _pairs(confusion: Confusion) -> list[tuple[str, str]]:
    labels, predictions = (each.tolist() for each in confusion.positions())
    places = zip(labels, predictions, strict=True)
    return [(confusion.labels[label], confusion.predictions[guess]) for label, guess in places]


class _FieldRuns:
    """Within each cell's run of rows, a run for each value and then one for rows with none."""

    def __init__(
        self, values: Mapping[str, Confusion], cells: dict[tuple[str, str], int], sizes: Array
    ):
        self.names = tuple(values)
        runs = [
            (cells[pair], code, int(rows))
            for code, confusion in enumerate(values.values())
            for pair, rows in zip(_pairs(confusion), confusion.counts[0], strict=True)
        ]
        cell, code, rows = np.array(runs, int).reshape(-1, 3).T
        rest = sizes - np.bincount(cell, rows, len(sizes)).astype(int)
        order = np.concatenate([cell, np.arange(len(sizes))]).argsort(stable=True)
        self._codes = np.concatenate([code, np.full(len(sizes), -1)]).astype(np.int32)[order]
        self._ends = np.concatenate([rows, rest])[order].cumsum()

    def at(self, positions: Array) -> Names:
        return Names(self._codes[self._ends.searchsorted(positions, "right")], self.names)


def _scores_at(positions: Array, histogram: Histogram, negatives: int, rows: int) -> Array:
    """Negatives come first, and each side's scores rise."""
    scores, thresholds = np.full(len(positions), np.nan), histogram.thresholds()
    for counts, start, stop in zip(
        histogram.counts, (0, negatives), (negatives, rows), strict=True
    ):
        chosen = (positions >= start) & (positions < stop)
        if chosen.any() and counts.sum() > 0:
            below = (positions[chosen] - start + 0.5) / (stop - start) * counts.sum()
            scores[chosen] = thresholds.take(counts.cumsum().searchsorted(below), mode="clip")
    return scores


def _weights(cell: Array, counts: Array, noise: Array) -> Array:
    """Log-normal weights with each cell's mean and spread.

    Equal ones would pass off a few heavy mistakes as many, and raise false alarms.
    """
    rows, weight, squares = counts
    unevenness = np.clip(ratio(ratio(squares, weight), weight) * rows, 1, rows)
    drawn = np.exp(np.sqrt(np.log(unevenness))[cell] * noise)
    wanted = np.bincount(cell, minlength=len(rows)) * weight / rows
    return np.asarray(drawn * ratio(wanted, np.bincount(cell, drawn, len(rows)))[cell])


def _with_task_columns(batch: Batch, whole: Summary, random: np.random.Generator) -> Batch:
    """Ranks and tags with the summary's counts, spread over the rows at random."""
    share = batch.size / whole.outcomes
    if whole.ranks.rows:
        ends = whole.ranks.counts[0].cumsum() * share
        ranks = np.array([*map(int, whole.ranks.labels), NO_RANK], np.int8)
        batch = batch.replace(rank=ranks[ends.searchsorted(random.permutation(batch.size) + 0.5)])
    if whole.tags is None:
        return batch
    cells = whole.tags.counts
    tags, kinds = cells.positions()
    counts = (cells.counts[0] * share + random.random(len(tags))).astype(int).clip(min=0)
    # Each tag takes a run of rows from a random start, so none is twice in a row.
    before = counts.cumsum() - counts
    first = (
        random.integers(batch.size, size=len(cells.labels))[tags]
        + before
        - before[tags.searchsorted(tags)]
    )
    places = (np.repeat(first - before, counts) + np.arange(counts.sum())) % batch.size
    rows, tags, kinds = (
        random.permutation(batch.size)[places],
        tags.repeat(counts),
        kinds.repeat(counts),
    )
    for kind, name in enumerate(cells.predictions):
        own = np.flatnonzero(kinds == kind)
        names = Names(tags[own[rows[own].argsort()]].astype(np.int32), cells.labels)
        batch = batch.replace(
            **{name: NameLists.sized(np.bincount(rows[own], minlength=batch.size), names)}
        )
    return batch.replace(**{FOUND: batch.lists(FOUND)})


def rows_from_summaries(
    parts: Mapping[Slice | None, Summary], scoring: Scoring, seed: int
) -> Iterator[Batch]:
    whole = parts.get(None)
    if whole is None or not whole.outcomes:
        return
    confusion, pairs = whole.confusion, _pairs(whole.confusion)
    sides = [tuple(map(scoring.is_positive, pair)) for pair in pairs]
    order = np.array(sorted(range(len(pairs)), key=sides.__getitem__))
    counts = confusion.counts[:, order]
    sizes, weighted = counts[0].astype(int), (counts != counts[0]).any()
    label, prediction = (each[order].astype(np.int32) for each in confusion.positions())
    cells = {pairs[cell]: place for place, cell in enumerate(order.tolist())}
    by_field: dict[str, dict[str, Confusion]] = {}
    for where, summary in parts.items():
        if where is not None:
            by_field.setdefault(where.field, {})[where.value] = summary.confusion
    fields = {field: _FieldRuns(values, cells, sizes) for field, values in by_field.items()}
    negatives = int(confusion.counts[0] @ [not truth for truth, _ in sides])
    histogram = whole.scores[SINGLE].histograms[POSITIVE] if SINGLE in whole.scores else None
    random, pieces = np.random.default_rng(seed), -(-whole.outcomes // _PIECE_ROWS)
    for piece in range(pieces):
        positions = np.arange(piece, whole.outcomes, pieces)
        cell = sizes.cumsum().searchsorted(positions, "right")
        scores = None
        if histogram is not None:
            scores = _scores_at(positions, histogram, negatives, whole.outcomes)
        batch = Batch(
            len(positions),
            Names(label[cell], confusion.labels),
            Names(prediction[cell], confusion.predictions),
            score=scores,
            cut=np.ones(len(cell), bool) if whole.cut_rows else None,
            weight=_weights(cell, counts, random.standard_normal(len(cell))) if weighted else None,
            slices={name: field.at(positions) for name, field in fields.items()},
        )
        yield _with_task_columns(batch, whole, random)[random.permutation(batch.size)]
