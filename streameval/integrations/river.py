"""streameval's metrics as river metrics.

They work wherever river's own do: in ``progressive_val_score``, in ``utils.Rolling`` and added
together. Unlike river's, an undefined one is NaN, and AUC needs no thresholds.

>>> from river import datasets, evaluate, linear_model, preprocessing
>>> model = preprocessing.StandardScaler() | linear_model.LogisticRegression()
>>> evaluate.progressive_val_score(datasets.Phishing(), model, Accuracy() + ROCAUC())
Accuracy: 89.28%
ROCAUC: 95.34%
"""

from dataclasses import replace
from typing import Any, ClassVar

from river.metrics.base import MultiClassMetric

from streameval.columns.row_buffer import RowBuffer
from streameval.result import Result
from streameval.settings import load_settings
from streameval.summary import FULL_BINS, Scoring, Summary
from streameval.summary.logits import LogitReader

__all__ = ["F1", "ROCAUC", "Accuracy", "MacroF1", "MicroF1", "WeightedF1"]

_BUFFERED_ROWS = 4096
# Buffered rows are summarised without binning, so those that were reverted cost no resolution.
_UNBINNED = 1 << 30


class _RiverMetric(MultiClassMetric):
    key: ClassVar[str]

    def __init__(self, positive: Any = None) -> None:
        self.positive = positive
        self._scoring = Scoring.of(load_settings(positive=positive))
        self._summary, self._logits = Summary(), LogitReader()
        self._added, self._reverted = RowBuffer(), RowBuffer()

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        self._note(self._added, y_true, y_pred, w)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        self._note(self._reverted, y_true, y_pred, w)

    def get(self) -> float:
        return float(getattr(self.result(), self.key))

    def result(self) -> Result:
        """Every other figure of the same outcomes."""
        self._settle()
        return Result(self._summary, self._scoring)

    def _note(self, rows: RowBuffer, y_true: Any, y_pred: Any, weight: float) -> None:
        scored = isinstance(y_pred, dict) or not self.requires_labels
        prediction, score = (None, y_pred) if scored else (y_pred, None)
        rows.append(rows.cell(y_true, prediction), score, None if weight == 1 else weight)
        if len(rows) >= _BUFFERED_ROWS:
            self._settle()

    def _settle(self) -> None:
        if self._added or self._reverted:
            added, reverted = (
                Summary.of(self._logits.read(rows.batch()), self._scoring, _UNBINNED)
                for rows in (self._added, self._reverted)
            )
            self._added, self._reverted = self._added.successor(), self._reverted.successor()
            merged = Summary.merge([self._summary, added, reverted.negated()])
            self._summary = replace(merged, bins=FULL_BINS)


class Accuracy(_RiverMetric):
    """The share of outcomes predicted correctly."""

    key = "accuracy"


class F1(_RiverMetric):
    """The F1 of the positive class, which is plain for 0/1 and False/True."""

    key = "f1_binary"


class MacroF1(_RiverMetric):
    """The mean F1 of the classes that occur."""

    key = "f1_macro"


class MicroF1(_RiverMetric):
    """The F1 of all classes' counts pooled."""

    key = "f1_micro"


class WeightedF1(_RiverMetric):
    """The mean F1 of the classes, weighted by their support."""

    key = "f1_weighted"


class ROCAUC(_RiverMetric):
    """The area under the ROC curve; for several classes, the one-vs-rest mean."""

    key = "roc_auc"

    @property
    def requires_labels(self) -> bool:
        return False
