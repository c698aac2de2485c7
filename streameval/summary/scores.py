"""What is kept of one kind of score: histograms, losses and fixed calibration bins."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct

from streameval.batch import Array, Batch, Floats, Mask, Names
from streameval.batch.arrays import lowest
from streameval.summary.confusion import EMPTY, Confusion
from streameval.summary.histogram import GROUPS, NO_HISTOGRAMS, Histograms
from streameval.summary.logits import ROUNDING
from streameval.summary.scored_rows import CALIBRATION_BINS, RowTerms, ScoredRows
from streameval.summary.sums import added_up
from streameval.summary.tags import has_tags, tag_counts, true_tags

# The name of the histogram of a single score, whose class is settled when it is read.
POSITIVE = ""
# Among the truths of scored tags, the name that counts each row once.
EVERY_ROW = ""

_ROWS, _UNBOUNDED_ROWS, _LOG_LOSS, _BRIER, _CALIBRATION = range(5)
_SUMS = _CALIBRATION + 3 * CALIBRATION_BINS
_GROUP_NAMES = tuple(map(str, range(GROUPS)))
_FULL_HISTOGRAMS = 64
_FEWEST_BINS = 32
# Classes are binned together, in blocks of about as many scores as stay in the processor's cache.
_BLOCK_SCORES = 1 << 16


class ScoreSummary(Struct, frozen=True):
    """In a stack, each group has a histogram under its number, and a row of sums."""

    histograms: Histograms  # by class, one against the rest
    sums: Floats
    # The true classes of rows with per-class scores, for rows that leave some classes unscored.
    truths: Confusion = EMPTY

    @classmethod
    def of(cls, rows: ScoredRows, bins: int, group: Array | None = None) -> ScoreSummary:
        score, truth, weight = rows.ranked, rows.truth, rows.weight
        sums = _sums(rows.terms, weight, group)
        if score is None:
            return cls(NO_HISTOGRAMS, sums)
        if group is not None:
            return cls(Histograms.of_groups(_GROUP_NAMES, group, score, truth, weight, bins), sums)
        if rows.label is None:
            return cls(Histograms.of((POSITIVE,), score[None], truth[None], weight, bins), sums)
        columns = np.arange(len(rows.classes))[:, None]
        histograms = _by_class(rows.classes, score, lambda own: truth == columns[own], weight, bins)
        unnamed = Names.constant("", len(truth))
        return cls(histograms, sums, Confusion.of(rows.label, unnamed, weight))

    @classmethod
    def of_tags(cls, outcomes: Batch, bins: int) -> ScoreSummary:
        """Histograms by each tag in lower case."""
        scores, weight = outcomes.scores, outcomes.weight
        assert scores is not None
        tags = tuple(tag.casefold() for tag in outcomes.score_classes)
        histograms = _by_class(tags, scores, has_tags(outcomes, tags).__getitem__, weight, bins)
        sums = np.zeros(_SUMS)
        sums[_ROWS] = len(scores)
        if not 0 <= np.fmin.reduce(scores, None) <= np.fmax.reduce(scores, None) <= 1:
            sums[_UNBOUNDED_ROWS] = ((scores < 0) | (scores > 1)).any(axis=1).sum()
        rows = Names.constant(EVERY_ROW, len(scores))
        truths = [tag_counts({"": each}, weight) for each in true_tags(outcomes)]
        return cls(histograms, sums, Confusion.merge([Confusion.of(rows, rows, weight), *truths]))

    @classmethod
    def merge(cls, parts: Sequence[ScoreSummary], bins: int) -> ScoreSummary:
        classes = set().union(*{part.histograms.names for part in parts})
        return cls(
            Histograms.merge([part.histograms for part in parts], _budget(bins, len(classes))),
            added_up([part.sums for part in parts]),
            Confusion.merge([part.truths for part in parts]),
        )

    def within(self, bins: int) -> ScoreSummary:
        histograms = self.histograms.within(_budget(bins, len(self.histograms)))
        return ScoreSummary(histograms, self.sums, self.truths)

    def negated(self) -> ScoreSummary:
        return ScoreSummary(self.histograms.negated(), -self.sums, self.truths.negated())

    def in_group(self, group: int) -> ScoreSummary:
        sums = np.zeros((GROUPS, _SUMS))
        sums[group] = self.sums
        named = dict(zip([_GROUP_NAMES[group]], self.histograms.values(), strict=False))
        return ScoreSummary(Histograms.of_named(named), sums)

    def of_group(self, group: int) -> ScoreSummary:
        own = self.histograms.get(_GROUP_NAMES[group])
        return ScoreSummary(Histograms.of_named({POSITIVE: own} if own else {}), self.sums[group])

    def to_plain(self) -> tuple[Any, ...]:
        """(histograms, sums, confusion of truths). A stack's sums end with its last group."""
        sums = self.sums
        if sums.ndim > 1:
            sums = sums[: np.flatnonzero(sums.any(axis=1)).max(initial=0) + 1]
        return self.histograms.to_plain(), sums, self.truths.to_plain()

    @classmethod
    def from_plain(cls, plain: Sequence[Any]) -> ScoreSummary:
        histograms, sums, truths = plain
        if sums.ndim > 1:
            sums = np.concatenate([sums, np.zeros((GROUPS - len(sums), _SUMS))])
        return cls(Histograms.from_plain(histograms), sums, Confusion.from_plain(truths))

    @property
    def rows(self) -> int:
        return int(self.sums[_ROWS])

    @property
    def are_probabilities(self) -> bool:
        """Whether every score lies in 0..1. The losses and calibration mean nothing otherwise."""
        return self.unbounded_rows <= 0

    @property
    def unbounded_rows(self) -> int:
        return int(self.sums[_UNBOUNDED_ROWS])

    @property
    def are_often_unbounded(self) -> bool:
        return 5 * self.unbounded_rows > self.rows

    @property
    def are_logits(self) -> bool:
        lowest = (each.thresholds().min(initial=0) for each in self.histograms.values())
        return self.are_often_unbounded and any(score < -ROUNDING for score in lowest)

    @property
    def log_loss_sum(self) -> float:
        return float(self.sums[_LOG_LOSS])

    @property
    def brier_sum(self) -> float:
        return float(self.sums[_BRIER])

    @property
    def calibration(self) -> Floats:
        """For each bin: its weight, its weighted scores, and the weight that came true."""
        return self.sums[_CALIBRATION:].reshape(3, CALIBRATION_BINS)


def shared_budget(all_bins: int, classes: int) -> int:
    """The budget of a full histogram at which so many classes have ``all_bins`` together."""
    return all_bins // min(max(classes, 1), _FULL_HISTOGRAMS)


def _budget(bins: int, classes: int) -> int:
    """Many classes share the memory of a few full histograms."""
    return max(_FEWEST_BINS, bins * _FULL_HISTOGRAMS // max(classes, _FULL_HISTOGRAMS))


def _by_class(
    classes: tuple[str, ...],
    scores: Floats,
    positives: Callable[[slice], Mask],
    weight: Floats | None,
    bins: int,
) -> Histograms:
    """Of each column that has scores. ``positives`` gives the rows in which each is true."""
    distinct, complete = len(set(classes)), not np.isnan(lowest(scores))
    bins, parts = _budget(bins, distinct), []
    step = max(_BLOCK_SCORES // len(scores), 1)
    step = step if complete else min(step, GROUPS)
    for first in range(0, len(classes), step):
        own = slice(first, first + step)
        block, positive = np.ascontiguousarray(scores[:, own].T), positives(own)
        if complete:
            parts.append(Histograms.of(classes[own], block, positive, weight, bins))
        elif (scored := ~np.isnan(block)).any():
            column, row = scored.nonzero()
            rows = block[scored], positive[scored], None if weight is None else weight[row]
            parts.append(Histograms.of_groups(classes[own], column, *rows, bins))
    return Histograms.concat(parts) if distinct == len(classes) else Histograms.merge(parts, bins)


def _sums(terms: RowTerms, weight: Floats | None, group: Array | None) -> Floats:
    bins, shape = terms.bins, () if group is None else (GROUPS,)
    sums = np.zeros((_SUMS, *shape))
    if group is not None:
        group = group.astype(np.intp)
        bins = bins * GROUPS + group

    def total(values: Array) -> Any:
        return np.add.reduce(values) if group is None else np.bincount(group, values, GROUPS)

    sums[_ROWS] = len(bins) if group is None else np.bincount(group, None, GROUPS)
    sums[_LOG_LOSS], sums[_BRIER] = -total(terms.log_likelihood), total(terms.squared_error)
    if terms.unbounded is not None:
        sums[_UNBOUNDED_ROWS] = total(terms.unbounded)
    calibration = sums[_CALIBRATION:].reshape(3, -1)
    cells = bins + bins
    cells += terms.came_true
    by_truth = np.bincount(cells, weight, 2 * calibration.shape[1])
    calibration[0], calibration[2] = by_truth[::2] + by_truth[1::2], by_truth[1::2]
    calibration[1] = np.bincount(bins, terms.score, calibration.shape[1])
    return sums.T
