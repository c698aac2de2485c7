"""The summary of any set of outcomes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streameval.batch import Array, Batch, Mask, Names, Rows
from streameval.summary import agreement as agreements
from streameval.summary.agreement import Agreement
from streameval.summary.confusion import EMPTY, Confusion
from streameval.summary.histogram import GROUPS
from streameval.summary.logits import are_shares, negative_rows
from streameval.summary.scored_rows import ScoredRows
from streameval.summary.scores import ScoreSummary, shared_budget
from streameval.summary.scoring import Scoring, columns_of, decide
from streameval.summary.tags import FOUND, TAG_COLUMNS, TagSummary
from streameval.utils import codec
from streameval.values.answers import undecorated
from streameval.values.classes import same_class

FULL_BINS = 8192
TASK_COLUMNS = ("rank", *TAG_COLUMNS)  # which only some tasks give their outcomes
COUNTED_COLUMNS = ("label", "prediction", "weight", *TASK_COLUMNS)
SUMMARY_COLUMNS = (*COUNTED_COLUMNS, "score", "confidence", "scores", "cut")
# A row's "rank" is its true class's, from 1. If that is not among N ranked, it is NO_RANK - N.
NO_RANK = -1

# Kinds of score. A confidence is also kept as the positive score that it implies for two classes.
SINGLE, VECTOR, CONFIDENCE, IMPLIED = "single", "vector", "confidence", "implied"
# Scores for each class outside 0..1, from a release that did not read logits through the softmax.
RAW = "raw"

# Longer batches are summarised in pieces that stay in the processor's cache.
_PIECE_ROWS = 1 << 17


@dataclass(frozen=True, slots=True)
class Summary:
    confusion: Confusion = EMPTY
    scores: dict[str, ScoreSummary] = field(default_factory=dict)  # by kind
    cut_rows: Any = 0  # predictions that came from a threshold; in a stack, 0 or each group's
    bins: int = FULL_BINS  # the budget of each histogram
    # These parts are made from the columns that a task gives its outcomes.
    ranks: Confusion = EMPTY  # the rows of each rank, as its labels
    tags: TagSummary | None = None
    agreement: Agreement | None = None

    @classmethod
    def of(
        cls, batch: Batch, scoring: Scoring, bins: int = FULL_BINS, by: str | None = None
    ) -> Summary:
        """Summarise the rows that have a label, and a prediction or a score that implies one.

        For a stack, ``by`` names the column of groups that each part keeps apart.
        """
        if batch.size > _PIECE_ROWS:
            pieces = (batch[at : at + _PIECE_ROWS] for at in range(0, batch.size, _PIECE_ROWS))
            return cls.merge(cls.of(piece, scoring, bins, by) for piece in pieces)
        batch = decide(batch, scoring).having("label", "prediction")
        if not batch.size or batch.label is None or batch.prediction is None:
            return cls(bins=bins)
        tagged, group = FOUND in batch, batch[by] if by else None
        scores, agreeing = {}, list[Agreement]()
        for kind, rows, each in () if tagged else scored_rows(batch, scoring):
            own = None if group is None else group[rows]
            scores[kind] = ScoreSummary.of(each, bins, own)
            agreeing += _agreement(kind, batch, rows, each, scoring, own)
        if tagged and batch.scores is not None and (scored := batch.having("scores")).size:
            scores[VECTOR] = ScoreSummary.of_tags(scored, bins)
        return cls(
            Confusion.of(batch.label, batch.prediction, batch.weight, group),
            scores,
            0 if batch.cut is None else _count(batch.cut, group),
            bins,
            _ranks(batch) if "rank" in batch else EMPTY,
            TagSummary.of(batch) if tagged else None,
            Agreement.merge(agreeing),
        )

    @classmethod
    def merge(cls, parts: Iterable[Summary]) -> Summary:
        parts = [part for part in parts if not part.is_empty]
        if len(parts) <= 1:
            return parts[0] if parts else cls()
        bins = min(part.bins for part in parts)
        scores = {
            kind: ScoreSummary.merge([p.scores[kind] for p in parts if kind in p.scores], bins)
            for kind in dict.fromkeys(kind for part in parts for kind in part.scores)
        }
        confusion = Confusion.merge([part.confusion for part in parts])
        ranks = Confusion.merge([part.ranks for part in parts if part.ranks is not EMPTY])
        tagged = [part.tags for part in parts if part.tags]
        tags = TagSummary.merge(tagged) if tagged else None
        agreement = Agreement.merge([part.agreement for part in parts if part.agreement])
        cut_rows = sum(part.cut_rows for part in parts)
        return cls(confusion, scores, cut_rows, bins, ranks, tags, agreement)

    @property
    def is_empty(self) -> bool:
        """A correction may leave the confusion as it was and change only other parts."""
        return not (len(self.confusion.cells) or self.scores or self.tags or len(self.ranks.cells))

    @property
    def used_bins(self) -> int:
        return sum(len(each.histograms.cells) for each in self.scores.values())

    def within(self, all_bins: int) -> Summary:
        """With the histograms of all classes sharing ``all_bins``, as they will in any merge."""
        vectors = self.scores.get(VECTOR)
        bins = shared_budget(all_bins, len(vectors.histograms)) if vectors else self.bins
        if bins >= self.bins:
            return self
        return replace(self, scores={k: v.within(bins) for k, v in self.scores.items()}, bins=bins)

    def class_counts(self) -> Summary:
        """Only the parts that count classes."""
        return Summary(self.confusion, tags=self.tags)

    @property
    def outcomes(self) -> int:
        return self.confusion.rows

    def without(self, names: frozenset[str]) -> Summary:
        """Without the outcomes that have one of these classes. Their scores stay."""
        return replace(self, confusion=self.confusion.without(names)) if names else self

    def negated(self) -> Summary:
        """What, merged in, takes these outcomes back. Bins that were coarsened stay so."""
        scores = {kind: each.negated() for kind, each in self.scores.items()}
        parts = self.ranks.negated(), self.tags.negated() if self.tags else None
        agreement = self.agreement.negated() if self.agreement else None
        return Summary(
            self.confusion.negated(), scores, -self.cut_rows, self.bins, *parts, agreement
        )

    def in_group(self, group: int) -> Summary:
        """As part of a stack, which holds no per-class scores, ranks or tags."""
        scores = {kind: each.in_group(group) for kind, each in self.scores.items()}
        cut_rows = self.cut_rows * (np.arange(GROUPS) == group)
        agreement = self.agreement and self.agreement.in_group(group)
        confusion = self.confusion.in_group(group)
        return Summary(confusion, scores, cut_rows, self.bins, agreement=agreement)

    def of_group(self, group: int) -> Summary:
        """Undo `in_group`."""
        scores = {k: s.of_group(group) for k, s in self.scores.items() if s.sums[group].any()}
        cut_rows = int(self.cut_rows[group]) if np.ndim(self.cut_rows) else 0
        agreement = self.agreement and self.agreement.of_group(group)
        confusion = self.confusion.of_group(group)
        return Summary(confusion, scores, cut_rows, self.bins, agreement=agreement)

    def to_bytes(self) -> bytes:
        """The stored form: (confusion, scores, cut rows, bins), by position.

        A map may follow, with "ranks" as a confusion, "tags" as (confusion, sums), "agreement" as
        (cells, counts, confusion), and "points" if scores outside 0..1 are known to be no logits.
        """
        scores = {kind: each.to_plain() for kind, each in self.scores.items()}
        parts: dict[str, Any] = {"ranks": self.ranks.to_plain()} if len(self.ranks.cells) else {}
        if self.tags:
            parts["tags"] = self.tags.counts.to_plain(), self.tags.sums
        if self.agreement:
            parts["agreement"] = self.agreement.to_plain()
        if VECTOR in self.scores and not self.scores[VECTOR].are_probabilities:
            parts["points"] = True
        stored = self.confusion.to_plain(), scores, self.cut_rows, self.bins
        return codec.encode((*stored, parts) if parts else stored)

    @classmethod
    def from_bytes(cls, data: bytes) -> Summary:
        confusion, stored, cut_rows, bins, *more = codec.decode(data)
        parts = more[0] if more else {}
        scores = {kind: ScoreSummary.from_plain(each) for kind, each in stored.items()}
        tags = parts.get("tags") and TagSummary(
            Confusion.from_plain(parts["tags"][0]), parts["tags"][1]
        )
        ranks = Confusion.from_plain(parts.get("ranks", []))
        if VECTOR in scores and not (scores[VECTOR].are_probabilities or tags or "points" in parts):
            scores[RAW] = scores.pop(VECTOR)
        agreement = Agreement.from_plain(parts["agreement"]) if "agreement" in parts else None
        return cls(Confusion.from_plain(confusion), scores, cut_rows, bins, ranks, tags, agreement)


def _ranks(batch: Batch) -> Confusion:
    ranked = batch.select("rank", "weight").keep(batch["rank"] != NO_RANK)
    ranks, codes = np.unique(ranked["rank"], return_inverse=True)
    names = Names(codes.astype(np.int32), tuple(map(str, ranks.tolist())))
    return Confusion.of(names, Names.constant("", ranked.size), ranked.weight)


def _count(rows: Mask, group: Array | None) -> Any:
    return int(np.count_nonzero(rows)) if group is None else np.bincount(group[rows], None, GROUPS)


def _agreement(
    kind: str,
    batch: Batch,
    rows: Rows,
    scored: ScoredRows,
    scoring: Scoring,
    group: Array | None,
) -> Iterator[Agreement]:
    assert batch.prediction is not None
    prediction = batch.prediction[rows]
    if kind == VECTOR and scored.calibrated is not None and scored.ranked is not None:
        if len(scored.classes) > 2:
            yield Agreement.of_best(scored.calibrated, scored.classes, prediction)
        elif len(scored.classes) == 2:
            column = scored.calibrated[0]
            flagged = columns_of(prediction, scored.classes) == column
            score = np.nan_to_num(scored.ranked[:, column])
            yield Agreement.of_scores(agreements.COLUMN, score, flagged)
    elif kind == IMPLIED:
        flagged = _flagged(prediction, scoring)
        yield Agreement.of_scores(agreements.CONFIDENCE, batch["confidence"][rows], flagged, group)
    elif kind == SINGLE and (batch.cut is None or not batch.cut[rows].all()):
        logged = slice(None) if batch.cut is None else ~batch.cut[rows]
        flagged = _flagged(prediction[logged], scoring)
        group = None if group is None else group[logged]
        yield Agreement.of_scores(agreements.SCORE, batch["score"][rows][logged], flagged, group)


def _flagged(prediction: Names, scoring: Scoring) -> Mask:
    return prediction.where(lambda name: scoring.is_positive(undecorated(name)))


def _without_logits(batch: Batch) -> Batch:
    """Logits come this far only as a bad value, or in rows that an earlier release stored."""
    if batch.scores is None or (negative := negative_rows(batch.scores)) is None:
        return batch
    if 5 * np.count_nonzero(negative) > np.count_nonzero(~(shares := are_shares(batch.scores))):
        negative = ~shares
    return batch.replace(scores=np.where(negative[:, None], np.nan, batch.scores))


def scored_rows(batch: Batch, scoring: Scoring) -> Iterator[tuple[str, Rows, ScoredRows]]:
    """Each kind of score that some outcomes have, with which rows those are."""
    batch = _without_logits(batch)
    label, prediction = batch.label, batch.prediction
    assert label is not None
    assert prediction is not None
    for column in ("score", "scores", "confidence"):
        if (rows := batch.rows_with(column)) is None:
            continue
        truth, weight = label[rows], None if batch.weight is None else batch.weight[rows]
        if column == "score":
            positive = scoring.positives(truth)
            yield SINGLE, rows, ScoredRows.of_single(batch[column][rows], positive, weight)
        elif column == "scores":
            matrix = batch.columns[column]
            scores, classes = matrix.values[rows], matrix.names
            yield VECTOR, rows, ScoredRows.of_vectors(scores, classes, truth, weight, scoring)
        else:
            confidence, plain = batch[column][rows], list(map(undecorated, prediction.values))
            guess = Names.folded(prediction.codes[rows], plain)
            right = truth.pairwise(guess, lambda true, said: same_class(undecorated(true), said))
            yield CONFIDENCE, rows, ScoredRows.of_confidence(confidence, right, weight)
            implied = np.where(scoring.positives(guess), confidence, 1 - confidence)
            yield IMPLIED, rows, ScoredRows.of_single(implied, scoring.positives(truth), weight)
