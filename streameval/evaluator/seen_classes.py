"""The classes that an evaluator has been given, within the limit on their number."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from streameval.batch import Batch, Names
from streameval.columns.row_buffer import Pair
from streameval.errors import InputError
from streameval.utils.limits import MAX_CLASSES
from streameval.values.answers import stand_ins
from streameval.values.classes import ClassKinds


@dataclass
class SeenClasses:
    labels: set[str] = field(default_factory=set)
    predictions: set[str] = field(default_factory=set)

    def kinds(self) -> ClassKinds:
        return ClassKinds.of(self.labels, self.predictions)

    def admit_pair(self, pair: Pair) -> Pair:
        label, prediction = pair
        others = self._admit([label] if label else [], [prediction] if prediction else [])
        return label, others.get(prediction or "", prediction)

    def admit_batch(self, batch: Batch) -> Batch:
        others = self._admit(batch.classes("label"), batch.classes("prediction"))
        if not others or batch.prediction is None:
            return batch
        if not others.keys() <= set(batch.prediction.values):
            raise _too_many("y_pred")
        names = [others.get(name, name) for name in batch.prediction.values]
        return batch.replace(prediction=Names.folded(batch.prediction.codes, names))

    def merge(self, other: SeenClasses) -> None:
        self._admit(other.labels, other.predictions)

    def _admit(self, labels: Collection[str], predictions: Collection[str]) -> dict[str, str]:
        """What the answers past the limit count as. Raises InputError for any other excess."""
        new_labels = set(labels) - self.labels
        if len(self.labels) + len(new_labels) > MAX_CLASSES:
            raise _too_many("y_true")
        new = [name for name in dict.fromkeys(predictions) if name not in self.predictions]
        room, others = MAX_CLASSES - len(self.predictions), {}
        if excess := new[room:]:
            kept = self.predictions.union(new[:room]) if room else self.predictions
            truths = self.labels | new_labels if new_labels else self.labels
            for name, found in zip(excess, stand_ins(excess, kept, truths), strict=True):
                if found is None:
                    raise _too_many("y_pred")
                others[name] = found
        self.labels |= new_labels
        self.predictions.update(new[:room])
        return others


def _too_many(argument: str) -> InputError:
    return InputError(
        f"{argument} has over {MAX_CLASSES:,} classes; it should hold classes, "
        "not ids, scores or a regression target"
    )
