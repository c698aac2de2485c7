"""Metrics of rows that have any number of tags, as scikit-learn defines them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from math import nan

import numpy as np

from streameval.batch import Floats, Ints
from streameval.metrics import intervals
from streameval.metrics.counts import Counts, in_order
from streameval.metrics.ranking import Rankings
from streameval.metrics.resolved_summary import ResolvedSummary
from streameval.status import Interval
from streameval.summary import ClassMap, Scoring, Summary
from streameval.summary.class_map import listed
from streameval.summary.confusion import EMPTY
from streameval.summary.scores import EVERY_ROW
from streameval.summary.summary import VECTOR
from streameval.summary.tags import EXTRA, MISSED, ROW_FIGURES

_CELLS = [ROW_FIGURES.index(name) for name in ("tp", "fn", "fp")]


class TagCounts(Counts):
    """A missed or extra tag is a cell against one more class, which is in no figure."""

    @classmethod
    def of(cls, summary: Summary, class_map: ClassMap) -> TagCounts:
        cells = summary.tags.counts if summary.tags else EMPTY
        keys = list(map(str.casefold, cells.labels))
        spelt = dict(zip(keys, cells.labels, strict=True)) | dict(class_map.tags)
        classes, places, _ = in_order(tuple(map(spelt.__getitem__, keys)), ())
        at, kind = cells.positions()
        tag = places.take(at)
        label, prediction = (
            np.where(kind == cells.predictions.index(other), len(classes), tag)
            if other in cells.predictions
            else tag
            for other in (EXTRA, MISSED)
        )
        counts = cls(classes, label, prediction, cells.counts)
        counts.total = float(summary.confusion.counts[1].sum())
        return counts

    def matrix(self) -> tuple[Ints, Ints, Floats]:
        """Tags are not confused with each other, so there is no matrix."""
        return self.label[:0], self.prediction[:0], self.weights[:0]

    def pooled_matrix(self, groups: list[int], size: int) -> Floats:
        return np.zeros((0, 0))


class ResolvedTags(ResolvedSummary):
    def __init__(self, summary: Summary, scoring: Scoring, class_map: ClassMap) -> None:
        self.scoring, self.class_map, self.summary = scoring, class_map, summary
        self.positive = None
        self.notes = []
        self.scores = summary.scores.get(VECTOR)
        if self.scores and self.scores.rows <= 0:
            self.scores = None
        self.kind = VECTOR if self.scores else None
        self.counts = TagCounts.of(summary, class_map)
        self._tags = summary.tags
        if incomparable := self._why_incomparable():
            self.counts, self._tags = TagCounts.of(Summary(), class_map), None
            self.notes.append(incomparable)
        elif self.scores and not _scores_a_tag(self.scores.histograms, self.scores.truths.labels):
            self.notes.append(
                f"The scored tags ({listed(self.scores.histograms)}) are not among the labels; "
                "name them with --classes or --score-field TAG=FIELD."
            )
        if unknown := [t for t, _ in scoring.tag_thresholds if t.casefold() not in class_map.tags]:
            self.notes.append(f"--tag-threshold names tags that have no score: {listed(unknown)}.")

    def _why_incomparable(self) -> str | None:
        scoring = self.scoring
        unset = scoring.threshold is None and not scoring.tag_thresholds
        if (
            unset
            and self.summary.cut_rows > 0
            and self.scores
            and not self.scores.are_probabilities
        ):
            return (
                "Some scores lie outside 0..1 and no prediction is logged, so accuracy and F1 "
                "wait for --threshold."
            )
        return self.class_map.mismatch

    @cached_property
    def rankings(self) -> Rankings:
        if self.scores is None:
            return Rankings.of(self.histograms, {})
        truths: dict[str, float] = {}
        for name, weight in zip(
            self.scores.truths.labels, self.scores.truths.counts[1], strict=True
        ):
            truths[name.casefold()] = truths.get(name.casefold(), 0.0) + weight
        return Rankings.of(self.scores.histograms, truths, self._row_weight, truths.get(EVERY_ROW))

    histogram_class = None

    @cached_property
    def class_rankings(self) -> Rankings:
        names = {name.casefold(): name for name in self.counts.classes}
        return self.rankings.named([names.get(name, name) for name in self.rankings.classes])

    def label_rankings(self) -> Ints:
        """The confusion's one label is no tag, so each tag's rows weigh as all rows do."""
        return np.full(len(self.summary.confusion.labels), -1)

    @property
    def majority_accuracy(self) -> float:
        """The commonest set of tags is not kept."""
        return nan

    @property
    def known_tags(self) -> int:
        return len(self.class_map.tags.keys() | {name.casefold() for name in self.counts.classes})

    @property
    def sums(self) -> Floats | None:
        return self._tags.sums if self._tags else None


def _scores_a_tag(scored: Iterable[str], truths: tuple[str, ...]) -> bool:
    tags = {name.casefold() for name in truths} - {EVERY_ROW}
    return not tags or not tags.isdisjoint(scored)


class RowRatio:
    """A ratio of two sums over rows, each given as multiples of `ROW_FIGURES`.

    >>> result = evaluate([["a", "b"], ["a"]], [["a"], ["a"]], multilabel=True, classes=["a", "b"])
    >>> result.accuracy, result.hamming_loss, result.f1_micro, result.jaccard_samples
    (0.5, 0.25, 0.8, 0.75)
    >>> result.precision_samples, result.recall_samples, round(result.f1_samples, 3)
    (1.0, 0.75, 0.833)
    """

    def __init__(
        self, above: dict[str, float], below: dict[str, float] | None = None, per_tag: bool = False
    ) -> None:
        """With ``per_tag``, each row counts once for every tag that the model has."""
        sides, self._per_tag = (above, below or {"row": 1}), per_tag
        self._both = np.array([[side.get(name, 0.0) for name in ROW_FIGURES] for side in sides])

    def _multiples(self, resolved: ResolvedTags) -> Floats:
        return self._both * [[1], [resolved.known_tags]] if self._per_tag else self._both

    def __call__(self, resolved: ResolvedSummary) -> float:
        assert isinstance(resolved, ResolvedTags)
        if resolved.sums is None:
            return nan
        above, below = (self._multiples(resolved) @ resolved.sums[0]).tolist()
        return above / below if below > 0 else nan

    def design_effect(self, resolved: ResolvedSummary) -> float:
        """For a micro average: its variance over what it would be with every tag in its own row."""
        assert isinstance(resolved, ResolvedTags)
        assert resolved.sums is not None
        (above, below), counts = self._multiples(resolved), resolved.counts
        residual = above - self(resolved) * below
        tp, true, predicted = (each.sum() for each in counts.by_class(counts.squares))
        apart = np.square(residual[_CELLS]) @ (tp, true - tp, predicted - tp)
        together = residual @ resolved.sums[1:] @ residual
        return max(float(together / apart), 1.0) if apart > 0 else 1.0

    def interval(self, resolved: ResolvedSummary) -> Interval:
        """Wilson's, for as many trials as give the ratio its variance between rows.

        That allows for the tags of one row going wrong together.
        """
        assert isinstance(resolved, ResolvedTags)
        assert resolved.sums is not None
        sums, products = resolved.sums[0], resolved.sums[1:]
        (above, below), value = self._multiples(resolved), min(max(self(resolved), 0.0), 1.0)
        residual, total = above - value * below, float(below @ sums)
        variance = float(residual @ products @ residual) / total / total
        # The fewest trials: each row as one, all of whose tags go the same way.
        rows = total / max(float(below @ products @ below) / total, 1e-300)
        size = value * (1 - value) / variance if variance > 1e-12 / rows else rows
        # A few rows can agree by chance, which would understate the variance.
        size = min(max(size, 1e-9), rows * (1 + rows / 10))
        low, high = intervals.wilson(np.array([value]), np.array([size]))
        return float(low[0]), float(high[0])
