"""The summaries of up to 32 groups of outcomes, made, merged and stored in one pass.

``stack[group]`` is the `Summary` that the group's outcomes would have by themselves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streameval.batch import Array, Batch, Floats, Ints, Names, group_rows
from streameval.summary.agreement import Agreement
from streameval.summary.confusion import Confusion, places_among
from streameval.summary.histogram_stack import GROUPS, HistogramStack
from streameval.summary.scored_rows import CALIBRATION_BINS, ScoredRows
from streameval.summary.scores import POSITIVE, ScoreSummary
from streameval.summary.scoring import Scoring, decide
from streameval.summary.summary import (
    FULL_BINS,
    RAW,
    SUMMARY_COLUMNS,
    VECTOR,
    Summary,
    agreement_of,
    scored_rows,
)
from streameval.summary.sums import added_up, sum_by_key
from streameval.utils import codec

GROUP = "group"  # the column that numbers each row's group

_STACKED_COLUMNS = ("label", "prediction", "weight", "score", "confidence", "cut")
_PIECE_ROWS = 1 << 16  # which stay in the processor's cache


class ConfusionStack(NamedTuple):
    labels: tuple[str, ...] = ()  # sorted
    predictions: tuple[str, ...] = ()
    cells: Ints = np.zeros(0, np.int64)  # ascending: by group, label and prediction
    counts: Floats = np.zeros((3, 0))

    @classmethod
    def of(
        cls, group: Array, label: Names, prediction: Names, weight: Floats | None
    ) -> ConfusionStack:
        label, prediction = label.compact(), prediction.compact()
        labels, predictions = tuple(sorted(label.values)), tuple(sorted(prediction.values))
        cells = np.multiply(group, len(labels), dtype=np.int64)
        cells += places_among(label.values, labels).take(label.codes)
        cells *= len(predictions)
        cells += places_among(prediction.values, predictions).take(prediction.codes)
        ones = np.ones(len(cells))
        counts = ones[None] if weight is None else np.array([ones, weight, weight * weight])
        cells, counts = sum_by_key(cells, counts)
        return cls(labels, predictions, cells, counts.repeat(3 // len(counts), axis=0))

    @classmethod
    def of_confusion(cls, group: int, confusion: Confusion) -> ConfusionStack:
        names = confusion.labels, confusion.predictions
        first = group * len(confusion.labels) * len(confusion.predictions)
        return cls(*names, confusion.cells + first, confusion.counts)

    @classmethod
    def merge(cls, parts: Sequence[ConfusionStack]) -> ConfusionStack:
        parts = [part for part in parts if len(part.cells)]
        if len(parts) <= 1:
            return parts[0] if parts else cls()
        labels = tuple(sorted(set().union(*{part.labels for part in parts})))
        predictions = tuple(sorted(set().union(*{part.predictions for part in parts})))
        cells = np.concatenate([part._cells_among(labels, predictions) for part in parts])
        counts = np.concatenate([part.counts for part in parts], axis=1)
        return cls(labels, predictions, *sum_by_key(cells, counts))

    def _cells_among(self, labels: tuple[str, ...], predictions: tuple[str, ...]) -> Ints:
        if (labels, predictions) == (self.labels, self.predictions):
            return self.cells
        group, label, prediction = self.positions()
        rows = group * len(labels) + places_among(self.labels, labels).take(label)
        return rows * len(predictions) + places_among(self.predictions, predictions).take(
            prediction
        )

    def positions(self) -> tuple[Ints, Ints, Ints]:
        """Each cell's group, and its position in ``labels`` and in ``predictions``."""
        rows, prediction = np.divmod(self.cells, max(len(self.predictions), 1))
        group, label = np.divmod(rows, max(len(self.labels), 1))
        return group, label, prediction

    def of_group(self, group: int) -> Confusion:
        size = len(self.labels) * len(self.predictions)
        own = slice(*self.cells.searchsorted((group * size, (group + 1) * size)))
        cells = self.cells[own] - group * size
        return Confusion(self.labels, self.predictions, cells, self.counts[:, own]).tidied()


class ScoreStack(NamedTuple):
    sums: Floats  # for each group, those of a `ScoreSummary`
    histograms: HistogramStack | None  # A confidence has none.

    @classmethod
    def of(cls, group: Array, rows: ScoredRows, bins: int) -> ScoreStack:
        terms, weight, group = rows.terms, rows.weight, group.astype(np.intp)
        unbounded = group[:0] if terms.unbounded is None else group[terms.unbounded]
        totals = [
            np.bincount(group, minlength=GROUPS),
            np.bincount(unbounded, minlength=GROUPS),
            -np.bincount(group, terms.log_likelihood, GROUPS),
            np.bincount(group, terms.squared_error, GROUPS),
        ]
        cells = group * CALIBRATION_BINS + terms.bins
        hits = terms.came_true if weight is None else weight * terms.came_true
        calibration = [
            np.bincount(cells, each, GROUPS * CALIBRATION_BINS).reshape(GROUPS, -1)
            for each in (weight, terms.score, hits)
        ]
        sums = np.column_stack([*totals, *calibration])
        if rows.ranked is None:
            return cls(sums, None)
        return cls(sums, HistogramStack.of(group, rows.ranked, rows.truth, weight, bins))

    @classmethod
    def of_summaries(cls, summaries: Mapping[int, ScoreSummary]) -> ScoreStack:
        rows = np.array([each.sums for each in summaries.values()])
        sums = np.zeros((GROUPS, rows.shape[1]))
        sums[list(summaries)] = rows
        ranked = {group: s.histograms[POSITIVE] for group, s in summaries.items() if s.histograms}
        return cls(sums, HistogramStack.of_histograms(ranked) if ranked else None)

    @classmethod
    def merge(cls, parts: Sequence[ScoreStack], bins: int) -> ScoreStack:
        sums = added_up([part.sums for part in parts])
        ranked = [part.histograms for part in parts if part.histograms]
        return cls(sums, HistogramStack.merge(ranked, bins) if ranked else None)

    def of_group(self, group: int) -> ScoreSummary:
        histograms = {POSITIVE: self.histograms[group]} if self.histograms else {}
        return ScoreSummary(histograms, self.sums[group])


@dataclass(frozen=True, slots=True)
class SummaryStack:
    confusion: ConfusionStack = field(default_factory=ConfusionStack)
    scores: dict[str, ScoreStack] = field(default_factory=dict)  # by kind
    cut_rows: Ints = field(default_factory=lambda: np.zeros(GROUPS, np.int64))
    bins: int = FULL_BINS
    # By group, more outcomes. Per-class scores, ranks and tags are summarised a group at a time.
    unstacked: dict[int, Summary] = field(default_factory=dict)
    agreement: Agreement | None = None

    @classmethod
    def of(cls, batch: Batch, scoring: Scoring, bins: int = FULL_BINS) -> SummaryStack:
        batch = decide(batch, scoring)
        batch = batch.keep(batch.has("label") & batch.has("prediction"))
        if not batch.size or batch.label is None or batch.prediction is None:
            return cls(bins=bins)
        group = batch[GROUP]
        if any(name in batch for name in SUMMARY_COLUMNS if name not in _STACKED_COLUMNS):
            each = {at: Summary.of(batch[rows], scoring, bins) for at, rows in group_rows(group)}
            return cls(bins=bins, unstacked=each)
        if batch.size > _PIECE_ROWS:
            starts = range(0, batch.size, _PIECE_ROWS)
            return cls.merge(cls.of(batch[at : at + _PIECE_ROWS], scoring, bins) for at in starts)
        scored = list(scored_rows(batch, scoring))
        agreeing = (agreement_of(k, batch, at, each, scoring, group[at]) for k, at, each in scored)
        return cls(
            ConfusionStack.of(group, batch.label, batch.prediction, batch.weight),
            {kind: ScoreStack.of(group[rows], each, bins) for kind, rows, each in scored},
            np.bincount(group[:0] if batch.cut is None else group[batch.cut], minlength=GROUPS),
            bins,
            agreement=Agreement.merge([part for parts in agreeing for part in parts]),
        )

    @classmethod
    def of_summaries(cls, summaries: Mapping[int, Summary]) -> SummaryStack:
        filled = {group: each for group, each in summaries.items() if not each.is_empty}
        plain = {
            group: each
            for group, each in filled.items()
            if not (each.tags or len(each.ranks.cells) or {VECTOR, RAW} & each.scores.keys())
        }
        confusions = [ConfusionStack.of_confusion(g, each.confusion) for g, each in plain.items()]
        scores: defaultdict[str, dict[int, ScoreSummary]] = defaultdict(dict)
        cut_rows = np.zeros(GROUPS, np.int64)
        for group, summary in plain.items():
            cut_rows[group] = summary.cut_rows
            for kind, each in summary.scores.items():
                scores[kind][group] = each
        return cls(
            ConfusionStack.merge(confusions),
            {kind: ScoreStack.of_summaries(each) for kind, each in scores.items()},
            cut_rows,
            min((each.bins for each in filled.values()), default=FULL_BINS),
            {group: each for group, each in filled.items() if group not in plain},
            Agreement.merge([s.agreement.in_group(g) for g, s in plain.items() if s.agreement]),
        )

    @classmethod
    def merge(cls, parts: Iterable[SummaryStack]) -> SummaryStack:
        parts = [p for p in parts if len(p.confusion.cells) or p.scores or p.unstacked]
        if len(parts) <= 1:
            return parts[0] if parts else cls()
        bins = min(part.bins for part in parts)
        scores = {
            kind: ScoreStack.merge([p.scores[kind] for p in parts if kind in p.scores], bins)
            for kind in dict.fromkeys(kind for part in parts for kind in part.scores)
        }
        unstacked = {
            group: Summary.merge(p.unstacked[group] for p in parts if group in p.unstacked)
            for group in {group for part in parts for group in part.unstacked}
        }
        confusion = ConfusionStack.merge([part.confusion for part in parts])
        cut_rows = np.sum([part.cut_rows for part in parts], axis=0)
        agreement = Agreement.merge([part.agreement for part in parts if part.agreement])
        return cls(confusion, scores, cut_rows, bins, unstacked, agreement)

    def __getitem__(self, group: int) -> Summary:
        scores = {
            k: each.of_group(group) for k, each in self.scores.items() if each.sums[group].any()
        }
        confusion, cut_rows = self.confusion.of_group(group), int(self.cut_rows[group])
        agreement = self.agreement.of_group(group) if self.agreement else None
        own = Summary(confusion, scores, cut_rows, self.bins, agreement=agreement)
        return Summary.merge([own, self.unstacked[group]]) if group in self.unstacked else own

    def outcomes(self) -> list[int]:
        """Of each group."""
        rows = np.bincount(self.confusion.positions()[0], self.confusion.counts[0], GROUPS)
        for group, summary in self.unstacked.items():
            rows[group] += summary.outcomes
        return list(rows.astype(int).tolist())

    def negated(self) -> SummaryStack:
        return SummaryStack(
            self.confusion._replace(counts=-self.confusion.counts),
            {k: ScoreStack(-sums, h and h.negated()) for k, (sums, h) in self.scores.items()},
            -self.cut_rows,
            self.bins,
            {group: each.negated() for group, each in self.unstacked.items()},
            self.agreement.negated() if self.agreement else None,
        )

    def to_bytes(self) -> bytes:
        """The stored form: its fields by position, with the sums of the groups that have any."""
        scores = {
            kind: (
                used := np.flatnonzero(sums.any(axis=1)),
                sums[used],
                ranked and ranked.to_plain(),
            )
            for kind, (sums, ranked) in self.scores.items()
        }
        unstacked = {group: each.to_bytes() for group, each in self.unstacked.items()}
        rest = self.bins, unstacked, self.agreement.to_plain() if self.agreement else None
        return codec.encode((self.confusion, scores, self.cut_rows.tolist(), *rest))

    @classmethod
    def from_bytes(cls, data: bytes) -> SummaryStack:
        confusion, stored, cut_rows, bins, unstacked, agreement = codec.decode(data)
        (labels, predictions, *cells), scores = confusion, {}
        for kind, (used, rows, ranked) in stored.items():
            sums = np.zeros((GROUPS, rows.shape[1]))
            sums[used] = rows
            scores[kind] = ScoreStack(sums, ranked and HistogramStack.from_plain(ranked))
        return cls(
            ConfusionStack(tuple(labels), tuple(predictions), *cells),
            scores,
            np.array(cut_rows),
            bins,
            {group: Summary.from_bytes(each) for group, each in unstacked.items()},
            agreement and Agreement.from_plain(agreement),
        )
