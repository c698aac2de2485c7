"""One class in each row. The prediction may be a language model's answer in free text."""

from collections.abc import Collection, Mapping
from typing import Any

from streameval import columns
from streameval.batch import Batch
from streameval.columns.row_buffer import RowBuffer
from streameval.metrics import Counts, Metric, ResolvedSummary
from streameval.metrics.catalogue import SINGLE_LABEL
from streameval.summary import ClassMap, Summary, decide
from streameval.tasks.task import Task


class SingleLabel(Task):
    _buffer, _counts, _resolved = RowBuffer, Counts, ResolvedSummary

    def _class_columns(self, y_true: Any, y_pred: Any) -> dict[str, Any]:
        label = columns.names(y_true)
        prediction = None if y_pred is None else columns.names(y_pred, self.scoring.rules)
        return {"label": label, "prediction": prediction}

    def predict(self, batch: Batch) -> Batch:
        return decide(batch, self.scoring)

    def class_map(
        self, total: Summary, predicted: Collection[str] = (), labels: Collection[str] = ()
    ) -> ClassMap:
        return ClassMap.of(total.confusion, self.scoring, predicted, labels)

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return SINGLE_LABEL
