"""The summary of any set of outcomes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streameval.batch import Batch, Floats, Names, Rows
from streameval.summary.confusion import EMPTY, Confusion
from streameval.summary.histogram import Histogram
from streameval.summary.scored_rows import ScoredRows
from streameval.summary.scores import ScoreSummary
from streameval.summary.scoring import Scoring, decide
from streameval.utils import codec
from streameval.values.classes import same_class

FULL_BINS = 8192
SUMMARY_COLUMNS = ("label", "prediction", "score", "confidence", "scores", "cut", "weight")

# Kinds of score. A confidence is also kept as the positive score that it implies for two classes.
SINGLE, VECTOR, CONFIDENCE, IMPLIED = "single", "vector", "confidence", "implied"

# Longer batches are summarised in pieces that stay in the processor's cache.
_PIECE_ROWS = 1 << 17


@dataclass(frozen=True, slots=True)
class Summary:
    confusion: Confusion = EMPTY
    scores: dict[str, ScoreSummary] = field(default_factory=dict)  # by kind
    cut_rows: int = 0  # predictions that came from a threshold
    bins: int = FULL_BINS  # the budget of each histogram

    @classmethod
    def of(cls, batch: Batch, scoring: Scoring, bins: int = FULL_BINS) -> Summary:
        """Summarise the rows that have a label, and a prediction or a score that implies one."""
        if batch.size > _PIECE_ROWS:
            starts = range(0, batch.size, _PIECE_ROWS)
            return cls.merge(cls.of(batch[at : at + _PIECE_ROWS], scoring, bins) for at in starts)
        batch = decide(batch, scoring)
        batch = batch.keep(batch.has("label") & batch.has("prediction"))
        if not batch.size or batch.label is None or batch.prediction is None:
            return cls(bins=bins)
        return cls(
            Confusion.of(batch.label, batch.prediction, batch.weight),
            {kind: ScoreSummary.of(each, bins) for kind, _, each in scored_rows(batch, scoring)},
            0 if batch.cut is None else int(np.count_nonzero(batch.cut)),
            bins,
        )

    @classmethod
    def merge(cls, parts: Iterable[Summary]) -> Summary:
        parts = [part for part in parts if len(part.confusion.cells) or part.scores]
        if len(parts) <= 1:
            return parts[0] if parts else cls()
        bins = min(part.bins for part in parts)
        scores = {
            kind: ScoreSummary.merge([p.scores[kind] for p in parts if kind in p.scores], bins)
            for kind in dict.fromkeys(kind for part in parts for kind in part.scores)
        }
        confusion = Confusion.merge([part.confusion for part in parts])
        return cls(confusion, scores, sum(part.cut_rows for part in parts), bins)

    @property
    def outcomes(self) -> int:
        return self.confusion.rows

    def negated(self) -> Summary:
        """What, merged in, takes these outcomes back. Bins that were coarsened stay so."""
        scores = {kind: each.negated() for kind, each in self.scores.items()}
        return Summary(self.confusion.negated(), scores, -self.cut_rows, self.bins)

    def to_bytes(self) -> bytes:
        """The stored form: (confusion, scores, cut rows, bins), by position.

        A confusion is (labels, predictions, cells, counts), or () if empty. Each kind of score is
        (histograms, sums, confusion of truths), and each histogram is (keys, counts, shift).
        """
        scores = {
            kind: (
                {name: (h.keys, h.counts, h.shift) for name, h in each.histograms.items()},
                each.sums,
                _plain(each.truths),
            )
            for kind, each in self.scores.items()
        }
        return codec.encode((_plain(self.confusion), scores, self.cut_rows, self.bins))

    @classmethod
    def from_bytes(cls, data: bytes) -> Summary:
        confusion, stored, cut_rows, bins = codec.decode(data)
        scores = {
            kind: ScoreSummary(
                {
                    name: Histogram(k, counts, shift)
                    for name, (k, counts, shift) in histograms.items()
                },
                sums,
                _confusion(truths),
            )
            for kind, (histograms, sums, truths) in stored.items()
        }
        return cls(_confusion(confusion), scores, cut_rows, bins)


def _plain(confusion: Confusion) -> tuple[Any, ...]:
    if not len(confusion.cells):
        return ()
    return confusion.labels, confusion.predictions, confusion.cells, confusion.counts


def _confusion(plain: list[Any]) -> Confusion:
    return Confusion(tuple(plain[0]), tuple(plain[1]), *plain[2:]) if plain else EMPTY


def scored_rows(batch: Batch, scoring: Scoring) -> Iterator[tuple[str, Rows, ScoredRows]]:
    """Each kind of score that some outcomes have, with which rows those are."""
    label, prediction = batch.label, batch.prediction
    assert label is not None
    assert prediction is not None

    def scored(name: str, column: Floats | None) -> Iterator[tuple[Floats, Any, Floats | None]]:
        """The column with its rows and their weights, if any row has a value in it."""
        if column is not None and (present := batch.has(name)).any():
            rows = slice(None) if present.all() else present
            yield column[rows], rows, None if batch.weight is None else batch.weight[rows]

    for score, rows, weight in scored("score", batch.score):
        yield SINGLE, rows, ScoredRows.of_single(score, scoring.positives(label[rows]), weight)
    for scores, rows, weight in scored("scores", batch.scores):
        classes = batch.score_classes
        yield VECTOR, rows, ScoredRows.of_vectors(scores, classes, label[rows], weight, scoring)
    for confidence, rows, weight in scored("confidence", batch.confidence):
        truth, guess = label[rows], prediction[rows]
        yield CONFIDENCE, rows, ScoredRows.of_confidence(confidence, _right(truth, guess), weight)
        implied = np.where(scoring.positives(guess), confidence, 1 - confidence)
        yield IMPLIED, rows, ScoredRows.of_single(implied, scoring.positives(truth), weight)


def _right(label: Names, prediction: Names) -> np.ndarray:
    width = len(prediction.values)
    cells, rows = np.unique(label.codes * np.int64(width) + prediction.codes, return_inverse=True)
    pairs = (divmod(cell, width) for cell in cells.tolist())
    return np.array([same_class(label.values[t], prediction.values[p]) for t, p in pairs])[rows]
