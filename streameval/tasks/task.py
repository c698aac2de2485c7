"""The task of one class in each row, which may be a language model's answer in free text.

The other tasks override parts of it. Its methods are in the order in which a row meets them.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, ClassVar

from streameval.batch import Array, Batch
from streameval.columns import batch_of, names, one_hot, require_prediction, unwrapped
from streameval.columns.classes import settle_objects
from streameval.columns.containers import row_count
from streameval.columns.row_buffer import Admit, RowBuffer
from streameval.errors import InputError
from streameval.metrics import Counts, Metric, ResolvedSummary
from streameval.metrics.advice import advice
from streameval.metrics.catalogue import SINGLE_LABEL
from streameval.summary import ClassMap, Scoring, Summary, decide
from streameval.values.classes import ClassKinds


class Task:
    _buffer: ClassVar[type[RowBuffer]] = RowBuffer
    _counts: ClassVar[type[Counts]] = Counts
    _resolved: ClassVar[type[ResolvedSummary]] = ResolvedSummary

    def __init__(self, scoring: Scoring) -> None:
        self.scoring = scoring

    def row_buffer(self, seen: Callable[[], ClassKinds], admit: Admit | None = None) -> RowBuffer:
        """For Python's values, a row at a time."""
        return self._buffer(self.scoring.classes, self.scoring.rules, admit, seen)

    def batch_of(
        self,
        y_true: Any,
        y_pred: Any,
        score: Any,
        *others: Any,
        seen: Callable[[], ClassKinds] = ClassKinds,
    ) -> Batch:
        """The arguments of `update_many` as a batch. ``seen`` tells of the rows before them."""
        require_prediction(y_pred, score)
        y_true = unwrapped(y_true, size := row_count(y_true, y_pred, score, *others))
        size = row_count(y_true) if size is None else size
        y_pred, score = unwrapped(y_pred, size), unwrapped(score, size)
        try:
            named = self._class_columns(y_true, y_pred)
        except InputError:
            named = self._class_columns(*self._without_one_hot(y_true, y_pred, score))
        return settle_objects(batch_of(named, self.scoring.classes, score, *others), seen)

    def cell(self, rows: RowBuffer, y_true: object, y_pred: object, score: object = None) -> int:
        """`RowBuffer.cell`, for one-hot classes too."""
        try:
            return rows.cell(y_true, y_pred)
        except InputError:
            [y_true], [y_pred] = self._without_one_hot([y_true], [y_pred], [score])
        return rows.cell(y_true, y_pred)

    def _without_one_hot(self, y_true: Any, y_pred: Any, scores: Any) -> tuple[Any, Any]:
        scoring = self.scoring
        if not scoring.multilabel:
            y_true = one_hot.decoded(y_true, scores, scoring.classes)
            y_pred = y_pred if scoring.top_k else one_hot.decoded(y_pred, scores, scoring.classes)
        return y_true, y_pred

    def _class_columns(self, y_true: Any, y_pred: Any) -> dict[str, Any]:
        label = names(y_true)
        prediction = None if y_pred is None else names(y_pred, self.scoring.rules)
        return {"label": label, "prediction": prediction}

    def predict(self, batch: Batch) -> Batch:
        """Give rows that lack a prediction the one that their scores imply."""
        return decide(batch, self.scoring)

    def outcomes(self, batch: Batch) -> Batch:
        """Labelled rows with their prediction, and with the columns that summary parts count."""
        return self.predict(batch)

    def offered(self, batch: Batch) -> Collection[str]:
        """Classes that these rows show the model to have, besides those in ``prediction``."""
        return ()

    def mistakes(self, outcomes: Batch) -> dict[str, Array]:
        """More drift signals: for each metric, 1 in the rows that miss, 0 in hits, else -1."""
        return {}

    def class_map(
        self, total: Summary, predicted: Collection[str] = (), labels: Collection[str] = ()
    ) -> ClassMap:
        """Match the names of a model, which has also had these predictions and labels."""
        return ClassMap.of(total.confusion, self.scoring, predicted, labels)

    def counts(self, summary: Summary, class_map: ClassMap) -> Counts:
        return self._counts.of(summary, class_map)

    def resolve(self, summary: Summary, class_map: ClassMap) -> ResolvedSummary:
        """What the metrics are functions of."""
        return self._resolved(summary, self.scoring, class_map)

    def notes(self, resolved: ResolvedSummary) -> list[str]:
        return [*resolved.notes, *advice(resolved)]

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return SINGLE_LABEL
