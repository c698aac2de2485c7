"""How a baseline reads rows: which class each spelling means, and which classes it can judge."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from streameval.batch import Batch, Names, group_rows
from streameval.classes import natural_order
from streameval.drift.counts import MIN_CLASS_ROWS
from streameval.drift.rows import Array, Encoder, Rows, Vocabulary
from streameval.summary import ClassMap, Confusion


def capped_weights(rows: Rows, baseline: Rows) -> Rows:
    """The rows with no weight above the baseline's largest, so no single row can raise an alert."""
    if "weight" not in rows and "weight" not in baseline:
        return rows
    most = float(baseline["weight"].max()) if "weight" in baseline else 1.0
    weight = np.minimum(rows.weights() / (most or 1.0), 1)
    # Lighter rows would be lost in the rounding of running sums.
    return rows.adding(weight=np.where(weight < 1e-7, 0, weight))


def grouped_by_label(rows: Rows, fewest_classes: int = 2) -> bool:
    """Whether each class comes in one run, as in a sorted file, whose order is not that of time."""
    labels = rows["label"]
    runs = np.count_nonzero(labels[1:] != labels[:-1]) + 1
    return bool(fewest_classes <= runs <= len(labels) / 4 and runs == len(np.unique(labels)))


class Lens:
    def __init__(self, baseline: Rows, encoder: Encoder) -> None:
        self._baseline, self._encoder = baseline, encoder
        self._confusion = Confusion.of(
            encoder.labels.decode(baseline["label"]), encoder.classes.decode(baseline["prediction"])
        )
        self.classes = Vocabulary()
        class_map = self._match()
        self.positive = class_map.positive
        self.has_verdicts = class_map.mismatch is None and not baseline.undecided()
        support = np.bincount(self._truth_of.take(baseline["label"]))
        common = (self.classes.names[code] for code in np.flatnonzero(support >= MIN_CLASS_ROWS))
        self.watched = sorted(common, key=natural_order)
        self._place()

    def _match(self) -> ClassMap:
        labels, classes = self._encoder.labels, self._encoder.classes
        self._matched = len(labels), len(classes)
        # One row for each spelling of the truth, as some came after the baseline.
        spellings = Confusion.of(
            labels.decode(np.arange(len(labels))),
            Names.constant(self._confusion.predictions[0], len(labels)),
        )
        confusion = Confusion.merge([self._confusion, spellings])
        found = ClassMap.of(confusion, self._encoder.scoring, before=classes.names)
        self._truth_of = np.array([self.classes.code(found.labels[n]) for n in labels.names])
        self._class_of = np.array([self.classes.code(found.predictions[n]) for n in classes.names])
        return found

    def _place(self) -> None:
        places = {name: place for place, name in enumerate(self.watched)}
        self._place_of = np.array([places.get(name, len(places)) for name in self.classes.names])

    def _follow_new_names(self) -> None:
        if self._matched != (len(self._encoder.labels), len(self._encoder.classes)):
            self._match()
            self._place()

    def predicted(self, rows: Rows) -> Array:
        self._follow_new_names()
        return self._class_of.take(rows["prediction"])

    def view(self, rows: Rows) -> Rows:
        """The rows with the columns that signals count."""
        rows = capped_weights(rows, self._baseline)
        predicted, truth = self.predicted(rows), self._truth_of.take(rows["label"])
        wrong = truth != predicted
        verdict = (2 * self._place_of).take(truth)
        verdict += wrong
        columns = {"truth": truth, "predicted": predicted, "wrong": wrong, "verdict": verdict}
        columns["predicted_place"] = self._place_of.take(predicted)
        for name in ("score", "confidence", "own_score", "rival_score"):
            if name in self._baseline and name not in rows:
                columns[name] = np.full(len(rows), np.nan, np.float32)
        if "score" in self._baseline and self.positive in self.classes.codes:
            columns["positive"] = truth == self.classes.codes[self.positive]
        if "rival" in self._baseline:
            columns["rival_place"] = self._place_of[self._class_of].take(rows.codes("rival"))
        return rows.adding(**columns)

    def batch(self, view: Rows) -> Batch:
        """Viewed rows in the form that summaries are made from, without their scores."""
        label, prediction = (self.classes.decode(view[name]) for name in ("truth", "predicted"))
        return Batch(len(view), label, prediction, weight=view.get("weight"))

    def rankings(self, view: Rows) -> Iterator[Batch]:
        """The binary problems whose mean AUC is the model's."""
        weight = view.weights()
        if "positive" in view:
            yield _binary(view["positive"], view["score"], weight)
            return
        scores = np.concatenate([view["own_score"], view["rival_score"]])
        is_own, weight = np.arange(len(scores)) < len(view), np.tile(weight, 2)
        for place, rows in group_rows(np.concatenate([view["verdict"] >> 1, view["rival_place"]])):
            if place < len(self.watched):
                yield _binary(is_own[rows], scores[rows], weight[rows])


def _binary(positive: Array, score: Array, weight: Array) -> Batch:
    truth = Names(positive.astype(np.int32), ("0", "1"))
    return Batch(len(score), truth, truth, score=score.astype(float), weight=weight)
