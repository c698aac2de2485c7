"""What is kept of multi-label outcomes. Its size follows the tags, not their combinations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress
from math import prod

import numpy as np
from msgspec import Struct

from streameval.batch import Batch, Floats, Mask, NameLists, Names
from streameval.batch.arrays import highest
from streameval.summary.confusion import EMPTY, Confusion
from streameval.summary.sums import added_up, count_by_key
from streameval.values.lists import NO_TAGS, SOME_TAGS

# An outcome's columns of true positives, false negatives and false positives.
FOUND, MISSED, EXTRA = TAG_COLUMNS = ("found_tags", "missed_tags", "extra_tags")
# The figures of one row. Their order is a stored form.
ROW_FIGURES = ("row", "exact", "tp", "fn", "fp", "precision", "recall", "f1", "jaccard")
# What divides tp in each of the last four, as multiples of tp, fn and fp.
_WHOLES = np.array([[1, 0, 1], [1, 1, 0], [1, 0.5, 0.5], [1, 1, 1]])


class TagSummary(Struct, frozen=True):
    counts: Confusion  # of each tag, against the one of `TAG_COLUMNS` that it was in
    # The weighted sums of `ROW_FIGURES`. Below them, for intervals, the sums of their products.
    sums: Floats

    @classmethod
    def of(cls, outcomes: Batch) -> TagSummary:
        weight, columns = outcomes.weight, [outcomes.lists(name) for name in TAG_COLUMNS]
        counts = tag_counts(dict(zip(TAG_COLUMNS, columns, strict=True)), weight)
        # Rows with the same three sizes have the same figures.
        sizes = [tags.sizes() for tags in columns]
        shape = [highest(each) + 1 for each in sizes]
        keys = sizes[0] * (shape[1] * shape[2])
        keys += sizes[1] * shape[2]
        keys += sizes[2]
        keys, (_, weights, squares) = count_by_key(keys, weight, prod(shape))
        figures = np.empty((len(ROW_FIGURES), len(keys)))
        tp, fn, fp = figures[2:5] = np.unravel_index(keys, shape)
        figures[0], figures[1] = 1, fn + fp == 0
        # A row's 0/0 counts as 0, as in scikit-learn.
        figures[5:] = tp / np.maximum(_WHOLES @ figures[2:5], 0.5)
        sums = np.concatenate([[figures @ weights], (figures * squares) @ figures.T])
        return cls(counts, sums)

    @classmethod
    def merge(cls, parts: Sequence[TagSummary]) -> TagSummary:
        total = added_up([part.sums for part in parts])
        return cls(Confusion.merge([part.counts for part in parts]), total)

    def negated(self) -> TagSummary:
        return TagSummary(self.counts.negated(), -self.sums)


def as_predicted(outcomes: Batch) -> Batch:
    """With the prediction that said, before the label came, only whether a row has tags."""
    if FOUND not in outcomes:
        return outcomes
    sizes = outcomes.lists(FOUND).sizes() + outcomes.lists(EXTRA).sizes()
    return outcomes.replace(prediction=Names((sizes > 0).astype(np.int32), (NO_TAGS, SOME_TAGS)))


def true_tags(outcomes: Batch) -> list[NameLists]:
    """The two columns that make up the truth, in lower case."""
    return [outcomes.lists(name).lower_case() for name in (FOUND, MISSED)]


def has_tags(outcomes: Batch, tags: Sequence[str]) -> Mask:
    """For each of these tags in lower case, the rows in which it is true."""
    places = {tag: place for place, tag in enumerate(tags)}
    true = np.zeros((len(tags) + 1, outcomes.size), bool)  # the last for other tags
    for each in true_tags(outcomes):
        true[each.names.lookup([places.get(n, -1) for n in each.names.values], -1), each.rows()] = 1
    return true.take([places[tag] for tag in tags], axis=0)


def tag_counts(columns: Mapping[str, NameLists], weight: Floats | None) -> Confusion:
    """The rows of each tag, against the name of each column."""
    if len({tags.values for tags in columns.values()}) > 1:
        return Confusion.merge([tag_counts({name: tags}, weight) for name, tags in columns.items()])
    against = sorted(columns)
    values = columns[against[0]].values
    weights = [None] if weight is None else [None, weight, weight**2]
    totals = np.array([[columns[name].totals(each) for name in against] for each in weights])
    used = sorted(totals[0].any(axis=0).nonzero()[0].tolist(), key=values.__getitem__)
    if not used:
        return EMPTY
    filled = totals[0].any(axis=1)
    counts = totals[:, filled].T.take(used, axis=0).reshape(-1, len(weights)).T
    cells = counts[0].nonzero()[0]
    names = tuple(map(values.__getitem__, used)), tuple(compress(against, filled.tolist()))
    return Confusion(*names, cells, counts.take(cells, axis=1).repeat(3 // len(weights), axis=0))
