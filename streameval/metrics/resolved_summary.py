"""A summary made ready for metrics: spellings matched, classes totalled, scores chosen."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property, lru_cache
from math import fsum, nan

import numpy as np

from streameval.batch import Array, Floats, Ints
from streameval.metrics.contradictions import contradictions
from streameval.metrics.ranking import Rankings
from streameval.metrics.stray_labels import stray_labels
from streameval.summary import (
    ClassMap,
    Confusion,
    Histogram,
    Histograms,
    ScoreSummary,
    Scoring,
    Summary,
)
from streameval.summary.class_map import listed
from streameval.summary.histogram import NO_HISTOGRAMS
from streameval.summary.scores import POSITIVE
from streameval.summary.summary import CONFIDENCE, IMPLIED, RAW, SINGLE, VECTOR
from streameval.summary.sums import sum_by_key
from streameval.values.answers import INVALID
from streameval.values.classes import match_classes, natural_order, same_class

_DELIMITER = re.compile(r"[|;,] ?")
_INVALID_WORTH_A_NOTE = 0.01
_STRAY_SCORES = 0.05  # With fewer rows outside 0..1, the scores were meant as probabilities.


class Counts:
    """Confusion cells by class, and each class's weight as truth, as prediction and as both."""

    def __init__(self, classes: list[str], label: Ints, prediction: Ints, cells: Floats) -> None:
        self.classes = classes
        self.label, self.prediction = label, prediction
        self.rows, self.weights, self.squares = cells
        self.tp, self.support, self.predicted = self.by_class(self.weights)
        self.right, self.total = fsum(self.tp.tolist()), fsum(self.support.tolist())
        self.invalid_place = classes.index(INVALID) if INVALID in classes else None

    def averaged(self) -> Floats:
        """1 for each class that is in a macro average, and 0 for invalid answers."""
        return np.array([name != INVALID for name in self.classes], float)

    @property
    def invalid_rate(self) -> float:
        invalid = 0.0 if self.invalid_place is None else float(self.predicted[self.invalid_place])
        return invalid / self.total if self.total > 0 else nan

    @classmethod
    def of(cls, summary: Summary, class_map: ClassMap) -> Counts:
        confusion = summary.confusion.without(class_map.nulls)
        classes, label, prediction = class_places(confusion, class_map)
        at = confusion.positions()
        return cls(classes, label.take(at[0]), prediction.take(at[1]), confusion.counts)

    def by_class(self, per_cell: Floats) -> tuple[Floats, Floats, Floats]:
        """Sums over each class's diagonal cell, its row of the matrix, and its column."""
        size = len(self.classes)
        if not len(per_cell):  # Of nothing, bincount gives whole numbers.
            return np.zeros(size), np.zeros(size), np.zeros(size)
        right: Array = np.bincount(self.label, per_cell * (self.label == self.prediction), size)
        row: Array = np.bincount(self.label, per_cell, size)
        column: Array = np.bincount(self.prediction, per_cell, size)
        return right[:size], row[:size], column[:size]

    def pooled_matrix(self, groups: list[int], size: int) -> Floats:
        """The dense matrix of ``size`` groups of classes, given each class's group."""
        group = np.array(groups, np.int64)
        cells = np.zeros((size, size))
        np.add.at(cells, (group[self.label], group[self.prediction]), self.weights)
        return cells

    def matrix(self) -> tuple[Ints, Ints, Floats]:
        """Each cell's label and prediction, as places in ``classes``, and its weight, in order."""
        size = max(len(self.classes), 1)
        cells, weights = sum_by_key(self.label * size + self.prediction, self.weights[None])
        return cells // size, cells % size, weights[0]


def class_places(confusion: Confusion, class_map: ClassMap) -> tuple[list[str], Ints, Ints]:
    labels, predictions = confusion.labels, confusion.predictions
    return in_order(
        tuple(map(class_map.labels.get, labels, labels)),
        tuple(map(class_map.predictions.get, predictions, predictions)),
    )


@lru_cache(maxsize=16)  # Windows, periods and slices mostly have the same names.
def in_order(*sides: tuple[str, ...]) -> tuple[list[str], Ints, Ints]:
    """The classes among labels and predictions, and the place of each of those among them."""
    classes = sorted(set().union(*sides), key=natural_order)
    places = {name: place for place, name in enumerate(classes)}
    label, prediction = (np.array([places[name] for name in side], np.int64) for side in sides)
    return classes, label, prediction


class ResolvedSummary:
    """Whatever would mislead is left out here, once, with a note that says why."""

    contradicted: Collection[str] = ()  # kinds of score

    def __init__(self, summary: Summary, scoring: Scoring, class_map: ClassMap) -> None:
        self._scoring, self._class_map = scoring, class_map
        self.positive = class_map.positive
        self.notes: list[str] = []
        self.summary = summary = self._without_raw_scores(summary)
        self.kind = self._choose_scores()
        self.scores: ScoreSummary | None = summary.scores[self.kind] if self.kind else None
        incomparable = self._why_incomparable()
        self.counts = Counts.of(Summary() if incomparable else summary, class_map)
        self.notes += filter(None, [incomparable])
        if scoring.threshold is not None and summary.cut_rows < summary.outcomes:
            self.notes.append(
                "--threshold does not change logged predictions, or those from a score for each "
                "class. The figures of cutting the scores there are given as an operating point."
            )
        classes = self.counts.classes
        self.positive_place = classes.index(self.positive) if self.positive in classes else None
        if _are_delimited(class_map.labels):
            self.notes.append(
                "Some labels look like several others joined by a delimiter, and each counts as a "
                "class of its own. If they are tags, give --multilabel."
            )
        if self.counts.invalid_rate >= _INVALID_WORTH_A_NOTE:
            self.notes.append(
                f"{self.counts.invalid_rate:.1%} of the answers are empty, too long or no known "
                "class, and count as wrong. --map REGEX=CLASS reads free text as a class."
            )
        self.notes += filter(None, [self._stray_scores()])
        self.notes += () if incomparable else stray_labels(summary, scoring, class_map)

    @property
    def has_answers(self) -> bool:
        """Whether the model has answered in free text, or invalidly."""
        return self._class_map.has_answers

    @property
    def majority_accuracy(self) -> float:
        counts = self.counts
        return float(counts.support.max()) / counts.total if counts.total > 0 else nan

    @property
    def histograms(self) -> Histograms:
        return self.scores.histograms if self.scores else NO_HISTOGRAMS

    @cached_property
    def rankings(self) -> Rankings:
        histograms = self.histograms
        if (only := self.histogram_class) is not None and len(histograms) > 1:
            histograms = Histograms.of_named({only: histograms[only]})
        truths = _truth_weights(self.scores) if self.scores and self.kind == VECTOR else None
        return Rankings.of(histograms, truths, self._row_weight)

    @property
    def _row_weight(self) -> float:
        _, weight, squares = np.add.reduce(self.summary.confusion.counts, axis=1).tolist()
        return float(squares / weight) if weight > 0 else 1.0

    @cached_property
    def histogram_class(self) -> str | None:
        """The class whose histogram gives a binary model its AUC."""
        histograms = self.histograms.names
        if POSITIVE in histograms:
            return POSITIVE
        positives = [name for name in histograms if self._scoring.is_positive(name)]
        return positives[0] if len(histograms) <= 2 and len(positives) == 1 else None

    @property
    def histogram(self) -> Histogram | None:
        name = self.histogram_class
        return None if name is None else self.histograms[name]

    @cached_property
    def class_rankings(self) -> Rankings:
        """Named by class. Of two classes with one score, the other ranks in the opposite order."""
        own = self.rankings
        if self.scores and self.kind == VECTOR:
            if self.histogram_class is not None:
                own = Rankings.of(self.histograms, _truth_weights(self.scores), self._row_weight)
            matched = match_classes(own.classes, self.counts.classes)
            return own.named([matched[name] for name in own.classes])
        if not own.classes or self.positive is None:
            return Rankings.of(NO_HISTOGRAMS, None)
        others = [name for name in self.counts.classes if name != self.positive]
        if len(others) != 1:
            return own.named([self.positive])
        return own.with_opposite([self.positive, *others])

    def scored_class(self, name: str | None) -> str | None:
        """The ranking of this class's scores, or by default of the positive class's."""
        classes = self.rankings.classes
        if name is None or (self.kind != VECTOR and same_class(name, self.positive or "")):
            found = [self.histogram_class] if self.histogram_class is not None else []
            found += filter(self._scoring.is_positive, classes if self._scoring.positive else ())
        else:
            found = [match_classes([name], classes)[name]]
        return found[0] if found and found[0] in classes else None

    def label_rankings(self) -> Ints:
        """For each of the confusion's labels, the ranking in which it is positive, or else -1."""
        labels, classes = self.summary.confusion.labels, self.rankings.classes
        if self.kind != VECTOR:
            return np.array([0 if self._scoring.is_positive(name) else -1 for name in labels])
        matched = match_classes(labels, classes)
        places = {name: place for place, name in enumerate(classes)}
        return np.array([places.get(matched[name], -1) for name in labels])

    def _choose_scores(self) -> str | None:
        """The usable kind of score that the most rows have."""
        rows = {kind: each.rows for kind, each in self.summary.scores.items() if each.rows > 0}
        binary = self._class_map.predicts_two_classes
        if VECTOR in rows and (
            self._scores_are_off_by_one() or not _scores_a_label(self.summary.scores[VECTOR])
        ):
            del rows[VECTOR]
            self.notes.append(
                f"The scored classes ({listed(self.summary.scores[VECTOR].histograms)}) are not "
                f"the labels ({listed(self.summary.confusion.labels)}); name them with "
                "--classes or --score-field CLASS=FIELD."
            )
        if self.positive is None or not binary:
            waiting = bool(rows.pop(IMPLIED, 0)) and binary
            if (
                self.positive is None
                and (rows.pop(SINGLE, 0) > 0 or waiting)
                and VECTOR not in rows
            ):
                self.notes.append(self._ask_for_positive("AUC waits for"))
        if self._class_map.codes_differ and not self.summary.cut_rows:
            return None
        found = contradictions(self.summary, self._class_map) if rows else {}
        self.contradicted = sorted(found.keys() & rows)
        for kind in self.contradicted:
            del rows[kind]
            self.notes.append(found[kind].note)
        if self._class_map.mismatch or IMPLIED in self.contradicted:
            rows.pop(CONFIDENCE, None)
        preferred = (VECTOR, SINGLE, IMPLIED, CONFIDENCE)
        return max((kind for kind in preferred if kind in rows), key=rows.__getitem__, default=None)

    def _without_raw_scores(self, summary: Summary) -> Summary:
        """Points count on as before. Logits that were ranked without the softmax are left out."""
        if RAW not in summary.scores:
            return summary
        scores = dict(summary.scores)
        raw, later = scores.pop(RAW), scores.get(VECTOR)
        if raw.are_logits or (raw.are_often_unbounded and later and later.are_probabilities):
            self.notes.append(
                f"Score metrics leave out {raw.rows:,} outcomes whose logits an earlier release "
                "stored without the softmax. They leave each window in time, and --reset clears "
                "the total."
            )
        else:
            scores[VECTOR] = ScoreSummary.merge([raw, later], summary.bins) if later else raw
        return replace(summary, scores=scores)

    def _stray_scores(self) -> str | None:
        if (
            not self.scores
            or not 0 < self.scores.unbounded_rows <= _STRAY_SCORES * self.scores.rows
        ):
            return None
        return (
            f"{self.scores.unbounded_rows:,} of {self.scores.rows:,} outcomes have a score outside "
            "0..1, so log loss, Brier score and calibration are undefined."
        )

    def _ask_for_positive(self, what: str) -> str:
        classes = listed(set(self._class_map.labels.values()))
        if SINGLE not in self.summary.scores:
            return f"{what} --positive: it is not plain which of {classes} is the positive class."
        return (
            f"{what} --positive: a single score belongs to one class, and it is not plain which "
            f"of {classes}. If it is the score of the predicted class, use --confidence-field."
        )

    def _why_incomparable(self) -> str | None:
        scoring, labels, cut = self._scoring, self._class_map.labels, self.summary.cut_rows > 0
        unmet = scoring.positive is not None and not any(map(scoring.is_positive, labels))
        if unmet and len({name.casefold() for name in labels}) > 1:
            note = f"--positive {scoring.positive!r} is not among the labels: {listed(labels)}."
            if cut:
                return note
            self.notes.append(note)
        if cut and self.positive is None:
            self.notes.clear()
            return self._ask_for_positive("Every metric waits for")
        if cut and scoring.threshold is None and not self.summary.scores[SINGLE].are_probabilities:
            return (
                "Some scores lie outside 0..1 and no prediction is logged, so accuracy and F1 "
                "wait for --threshold."
            )
        if self._scores_are_off_by_one() and "0" in self._class_map.predictions:
            return "The predictions were numbered from 0, and the labels from 1."
        return self._class_map.mismatch

    def _scores_are_off_by_one(self) -> bool:
        """Whether an unnamed array's columns, taken as 0..N-1, are really for the classes 1..N."""
        vectors, labels = self.summary.scores.get(VECTOR), self._class_map.labels
        if vectors is None or "0" in labels or str(len(vectors.histograms)) not in labels:
            return False
        return vectors.histograms.keys() == set(map(str, range(len(vectors.histograms))))


def _are_delimited(labels: Mapping[str, str]) -> bool:
    if not _DELIMITER.search("".join(labels)):
        return False
    splits = (_DELIMITER.split(name) for name in labels)
    return any(len(parts) > 1 and all(part in labels for part in parts) for parts in splits)


def _truth_weights(scores: ScoreSummary) -> dict[str, float]:
    matched = match_classes(scores.truths.labels, scores.histograms)
    weights: dict[str, float] = {}
    for label, weight in zip(scores.truths.labels, scores.truths.counts[1].tolist(), strict=True):
        weights[matched[label]] = weights.get(matched[label], 0.0) + weight
    return weights


def _scores_a_label(scores: ScoreSummary) -> bool:
    return not _truth_weights(scores).keys().isdisjoint(scores.histograms)
