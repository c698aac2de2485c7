"""How a baseline reads rows: which class each spelling means, and which classes it can judge."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from streameval.batch import Array, Batch, NameDictionary, Names, group_rows, recode
from streameval.drift.encoding.coded_rows import CodedRows, mistake_column
from streameval.drift.encoding.encoder import Encoder
from streameval.summary import ClassMap, Confusion, Summary
from streameval.values.answers import INVALID
from streameval.values.classes import natural_order

MIN_CLASS_ROWS = 20


def capped_weights(rows: CodedRows, baseline: CodedRows) -> CodedRows:
    """The rows with no weight above the baseline's largest, so no single row can raise an alert."""
    if "weight" not in rows and "weight" not in baseline:
        return rows
    most = float(baseline["weight"].max()) if "weight" in baseline else 1.0
    weight = np.minimum(rows.weights() / (most or 1.0), 1)
    # Lighter rows would be lost in the rounding of running sums.
    return rows.replace(weight=np.where(weight < 1e-7, 0, weight))


def grouped_by_label(rows: CodedRows, fewest_classes: int = 2) -> bool:
    """Whether each class comes in one run, as in a sorted file, whose order is not that of time."""
    labels = rows["label"]
    runs = np.count_nonzero(labels[1:] != labels[:-1]) + 1
    if not fewest_classes <= runs <= len(labels) / 4:
        return False
    return bool(runs == np.count_nonzero(np.bincount(labels)))


class BaselineEncoding:
    def __init__(self, baseline: CodedRows, encoder: Encoder) -> None:
        self._baseline, self._encoder = baseline, encoder
        self._confusion = Confusion.of(
            encoder.labels.decode(baseline["label"]), encoder.classes.decode(baseline["prediction"])
        )
        # Names that come later, and may have been read ahead, have no say in what is judged.
        self._own_map = encoder.task.class_map(Summary(self._confusion))
        self.has_accuracy = self._own_map.mismatch is None and not baseline.undecided()
        self.tags = encoder.tags
        # The metrics that have a column of mistakes. Any model without scores may write free text.
        self.mistakes = [key for key in encoder.task.metrics if mistake_column(key) in baseline]
        if not ("score" in baseline or "own_score" in baseline or encoder.scoring.multilabel):
            self.mistakes.append("invalid_rate")
        class_map = self._match()
        support: dict[str, float] = defaultdict(float)
        for spelling, rows in self._confusion.rows_by_name()[0].items():
            support[class_map.labels[spelling]] += rows
        common = (name for name, rows in support.items() if rows >= MIN_CLASS_ROWS)
        self.watched = sorted(common, key=natural_order)
        # The watched classes have the first codes.
        self.classes = NameDictionary(self.watched)
        self._recode(class_map)
        self._heaviest_error = 1.0
        if "weight" in baseline:
            view = self.view(baseline)
            self._heaviest_error = view["weight"][view["wrong"]].max(initial=0) or 1.0

    def _match(self) -> ClassMap:
        labels, classes, own = self._encoder.labels, self._encoder.classes, self._own_map
        if labels.codes.keys() <= own.labels.keys() and classes.codes.keys() <= set(
            own.predictions
        ):
            return own
        # One row for each spelling of the truth, as some came after the baseline.
        spellings = Confusion.of(
            labels.decode(np.arange(len(labels))),
            Names.constant(self._confusion.predictions[0], len(labels)),
        )
        confusion = Confusion.merge([self._confusion, spellings])
        return self._encoder.task.class_map(Summary(confusion), classes.names)

    def _recode(self, found: ClassMap) -> None:
        truths = [self.classes.code(found.labels[name]) for name in self._encoder.labels.names]
        guesses = [self.classes.code(found.predictions[n]) for n in self._encoder.classes.names]
        # There is room for ``place_and_error``, which is twice a code and one more.
        dtype = np.min_scalar_type(-2 - 2 * len(self.classes))
        self._truth_of, self._class_of = np.array(truths, dtype), np.array(guesses, dtype)
        positive = self._own_map.positive
        self.positive = positive and (found.labels | found.predictions).get(positive, positive)

    def predicted(self, rows: CodedRows) -> Array:
        known = len(self._truth_of), len(self._class_of)
        if known != (len(self._encoder.labels), len(self._encoder.classes)):
            self._recode(self._match())
        return recode(self._class_of, rows["prediction"])

    def _places(self, codes: Array) -> Array:
        """All the unwatched classes share the place after the last watched one."""
        return codes if len(self.classes) == len(self.watched) else codes.clip(0, len(self.watched))

    def view(self, rows: CodedRows) -> CodedRows:
        """The rows with the columns that signals count."""
        rows = capped_weights(rows, self._baseline)
        predicted, truth = self.predicted(rows), recode(self._truth_of, rows["label"])
        wrong = truth != predicted
        columns = {"truth": truth, "predicted": predicted, "wrong": wrong}
        columns["place_and_error"] = 2 * self._places(truth) + wrong
        if "invalid_rate" in self.mistakes:
            invalid = predicted == self.classes.codes.get(INVALID, -1)
            columns[mistake_column("invalid_rate")] = invalid.view(np.int8)
        columns["predicted_place"] = self._places(predicted)
        # The tests are tuned to the baseline's errors, so a heavier one would count as several.
        if self._heaviest_error < 1:
            columns["weight"] = np.minimum(rows["weight"], np.where(wrong, self._heaviest_error, 1))
        for name in ("score", "confidence", "own_score", "rival_score"):
            if name in self._baseline and name not in rows:
                columns[name] = np.full(len(rows), np.nan, np.float32)
        if "score" in self._baseline and self.positive in self.classes.codes:
            columns["positive"] = truth == self.classes.codes[self.positive]
        if "own_score" in self._baseline and "rival_score" in self._baseline:
            columns["rival_place"] = self._places(self._class_of).take(rows.codes("rival"))
        return rows.replace(**columns)

    def batch(self, view: CodedRows) -> Batch:
        """Viewed rows in the form that summaries are made from, without their scores."""
        label, prediction = (self.classes.decode(view[name]) for name in ("truth", "predicted"))
        return Batch(len(view), label, prediction, weight=view.get("weight"))

    def rankings(self, view: CodedRows) -> Iterator[Batch]:
        """The binary problems whose mean AUC is the model's."""
        weight = view.weights()
        if "positive" in view:
            yield _binary(view["positive"], view["score"], weight)
            return
        scores = np.concatenate([view["own_score"], view["rival_score"]])
        is_own, weight = np.arange(len(scores)) < len(view), np.tile(weight, 2)
        places = np.concatenate([view["place_and_error"] >> 1, view["rival_place"]])
        for place, rows in group_rows(places):
            if place < len(self.watched):
                yield _binary(is_own[rows], scores[rows], weight[rows])


def _binary(positive: Array, score: Array, weight: Array) -> Batch:
    truth = Names(positive.astype(np.int32), ("0", "1"))
    return Batch(len(score), truth, truth, score=score.astype(float), weight=weight)
