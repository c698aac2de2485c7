"""A summary made ready for metrics: spellings matched, classes totalled, scores chosen."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from math import nan

import numpy as np

from streameval.batch import Ints
from streameval.metrics.contradictions import contradictions
from streameval.metrics.counts import Counts
from streameval.metrics.ranking import Rankings
from streameval.summary import (
    ClassMap,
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
from streameval.values.classes import match_classes, same_class

_MOST_UNLABELLED = 0.001  # scores for each outcome, which then move no figure by much


class ResolvedSummary:
    """Whatever would mislead is left out here, once, with a note that says why."""

    contradicted: Collection[str] = ()  # kinds of score

    def __init__(self, summary: Summary, scoring: Scoring, class_map: ClassMap) -> None:
        self.scoring, self.class_map = scoring, class_map
        self.positive = class_map.positive
        self.notes: list[str] = []
        self.summary = summary = self._without_raw_scores(summary)
        self.kind = self._choose_scores()
        self.scores: ScoreSummary | None = summary.scores[self.kind] if self.kind else None
        incomparable = self._why_incomparable()
        self.counts = Counts.of(Summary() if incomparable else summary, class_map)
        self.notes += filter(None, [incomparable])

    @property
    def positive_place(self) -> int | None:
        classes = self.counts.classes
        return classes.index(self.positive) if self.positive in classes else None

    @property
    def has_answers(self) -> bool:
        """Whether the model has answered in free text, or invalidly."""
        return self.class_map.has_answers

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
        positives = [name for name in histograms if self.scoring.is_positive(name)]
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
            found += filter(self.scoring.is_positive, classes if self.scoring.positive else ())
        else:
            found = [match_classes([name], classes)[name]]
        return found[0] if found and found[0] in classes else None

    def label_rankings(self) -> Ints:
        """For each of the confusion's labels, the ranking in which it is positive, or else -1."""
        labels, classes = self.summary.confusion.labels, self.rankings.classes
        if self.kind != VECTOR:
            return np.array([0 if self.scoring.is_positive(name) else -1 for name in labels])
        matched = match_classes(labels, classes)
        places = {name: place for place, name in enumerate(classes)}
        return np.array([places.get(matched[name], -1) for name in labels])

    def _choose_scores(self) -> str | None:
        """The usable kind of score that the most rows have."""
        rows = {kind: each.rows for kind, each in self.summary.scores.items() if each.rows > 0}
        if (nulls := self.class_map.nulls) and rows:
            labelled = self.summary.confusion.without(nulls).rows
            if max(rows.values()) > (1 + _MOST_UNLABELLED) * labelled:
                self.notes.append(
                    f"Score metrics are withheld, as rows with {listed(nulls)} were counted before "
                    "that proved to mean no value. Log a missing class as null or empty."
                )
                return None
        binary = self.class_map.predicts_two_classes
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
        if self.class_map.codes_differ and not self.summary.cut_rows:
            return None
        found = contradictions(self.summary, self.class_map) if rows else {}
        self.contradicted = sorted(found.keys() & rows)
        for kind in self.contradicted:
            del rows[kind]
            self.notes.append(found[kind].note)
        if self.class_map.mismatch or IMPLIED in self.contradicted:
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

    def _ask_for_positive(self, what: str) -> str:
        classes = listed(set(self.class_map.labels.values()))
        if SINGLE not in self.summary.scores:
            return f"{what} --positive: it is not plain which of {classes} is the positive class."
        return (
            f"{what} --positive: a single score belongs to one class, and it is not plain which "
            f"of {classes}. If it is the score of the predicted class, use --confidence-field."
        )

    def _why_incomparable(self) -> str | None:
        scoring, labels, cut = self.scoring, self.class_map.labels, self.summary.cut_rows > 0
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
        if self._scores_are_off_by_one() and "0" in self.class_map.predictions:
            return "The predictions were numbered from 0, and the labels from 1."
        return self.class_map.mismatch

    def _scores_are_off_by_one(self) -> bool:
        """Whether an unnamed array's columns, taken as 0..N-1, are really for the classes 1..N."""
        vectors, labels = self.summary.scores.get(VECTOR), self.class_map.labels
        if vectors is None or "0" in labels or str(len(vectors.histograms)) not in labels:
            return False
        return vectors.histograms.keys() == set(map(str, range(len(vectors.histograms))))


def _truth_weights(scores: ScoreSummary) -> dict[str, float]:
    matched = match_classes(scores.truths.labels, scores.histograms)
    weights: dict[str, float] = {}
    for label, weight in zip(scores.truths.labels, scores.truths.counts[1].tolist(), strict=True):
        weights[matched[label]] = weights.get(matched[label], 0.0) + weight
    return weights


def _scores_a_label(scores: ScoreSummary) -> bool:
    return not _truth_weights(scores).keys().isdisjoint(scores.histograms)
