"""A prediction's label as it is given, corrected, withdrawn or assumed, each time on record.

The journal holds every verdict exactly as it was handed on, so it can be retracted exactly.
"""

from collections.abc import Iterator

import numpy as np

from streameval.batch import Batch, Floats, Mask
from streameval.join.arrays import Array
from streameval.join.counts import JoinCounts
from streameval.join.encoding import RowEncoder, own_known_at
from streameval.join.joined import NO_ROWS, Joined
from streameval.join.store import COUNTED, HELD, Store
from streameval.join.table import BACKLOG, READ, Table
from streameval.settings.schema import Settings


class LabelJournal:
    def __init__(
        self, settings: Settings, live: bool, store: Store, names: RowEncoder, counts: JoinCounts
    ) -> None:
        self._settings = settings
        self._live = live
        self._store = store
        self._names = names
        self._counts = counts
        self._by_code: list[Settings] = []

    def model_settings(self) -> list[Settings]:
        """The settings of each model, by its code."""
        new = self._names.names("model")[len(self._by_code) :]
        self._by_code += map(self._settings.for_model, new)
        return self._by_code

    def _kinds(self, predictions: Table) -> Array:
        holds = [not self._live or each.assume_label is not None for each in self.model_settings()]
        return np.where(holds, HELD, COUNTED).astype(np.uint8).take(predictions["model"])

    def give(self, predictions: Table, labels: Table) -> tuple[Table, Joined]:
        """Record the first label of each prediction. Returns the journal's entries too."""
        entries = _entries(predictions, labels).adding(kind=self._kinds(predictions))
        entries = entries.adding(row=self._store.record(entries))
        delays = entries["known_at"] - own_known_at(predictions)
        for code, model, rows in self._counts.by_model(predictions["model"]):
            classes = self._names.decode("label", labels["label"][rows])
            model.labelled += len(classes.codes)
            model.add_classes(classes.values, self.model_settings()[code].ignore_label)
            model.add_delays(delays[rows][~labels["inline"][rows]])
        outcomes = self._count(predictions, entries, entries["kind"] == COUNTED)
        return entries, Joined(outcomes=outcomes)

    def revise(self, predictions: Table, before: Table, labels: Table) -> Joined:
        """Replace verdicts. A label row that is blank withdraws one."""
        after = _entries(predictions, labels).adding(kind=before["kind"])
        changed = (after["label"] != before["label"]) | (after["weight"] != before["weight"])
        after = after.adding(known_at=np.where(changed, after["known_at"], before["known_at"]))
        self._store.record(after)
        had, has = before["label"] >= 0, after["label"] >= 0
        self._counts.count("labelled", predictions["model"][has])
        self._counts.count("labelled", predictions["model"][had], -1)
        shown = changed & (before["kind"] == COUNTED)
        return Joined(
            retracted=self._count(predictions, before, shown & had, -1),
            corrected=self._count(predictions, after, shown & has),
        )

    def conclude(self, predictions: Table) -> Iterator[Joined]:
        """The wait is over: count what was held back, assume what may be, and expire the rest."""
        verdicts = self._store.entries_about(predictions)
        models = predictions["model"]
        assumed = np.array([self._assumed_code(s) for s in self.model_settings()], np.int16)[models]
        labelled, held = verdicts["label"] >= 0, verdicts["kind"] == HELD
        assuming = ~labelled & (assumed >= 0)
        self._counts.count("assumed", models[assuming])
        if self._live:
            self._counts.count("expired", models[~labelled & ~assuming])
        # Real and assumed labels become known together, or a window would hold only one kind.
        waits = np.array([each.label_wait for each in self.model_settings()])[models]
        known_at = np.where(assumed >= 0, own_known_at(predictions) + waits, verdicts["known_at"])
        label = np.where(assuming, assumed, verdicts["label"])
        verdicts = verdicts.adding(label=label, known_at=known_at)
        due = assuming | (labelled & held)
        first = held | (predictions["entry"] < 0)
        if due.any():
            yield Joined(
                outcomes=self._count(predictions, verdicts, due & first),
                corrected=self._count(predictions, verdicts, due & ~first),
            )

    def abandon(self, predictions: Table) -> None:
        """Dropped before the wait was over, so what has not been counted never will be."""
        verdicts = self._store.entries_about(predictions)
        counted = (verdicts["label"] >= 0) & (verdicts["kind"] == COUNTED)
        self._counts.count("expired", predictions["model"][~counted])

    def _assumed_code(self, settings: Settings) -> int:
        name = settings.assume_label
        return -1 if name is None else self._names.code("label", name)

    def _count(self, predictions: Table, verdicts: Table, which: Mask, step: int = 1) -> Batch:
        if not which.any():
            return NO_ROWS
        predictions = predictions.keep(which)
        self._counts.count("evaluated", predictions["model"], step)
        return self._names.outcomes(predictions, verdicts.keep(which))


def _entries(predictions: Table, labels: Table) -> Table:
    columns = {
        "prediction_row": predictions["row"],
        "label_row": labels["row"],
        "label": labels["label"],
        "known_at": _known_at(predictions, labels),
    }
    if "weight" in labels:
        columns["weight"] = labels["weight"]
    return Table(predictions.size, columns)


def _known_at(predictions: Table, labels: Table) -> Floats:
    """The label's time, else the moment that the pair was complete, or NaN if that was backlog."""
    # A clock that runs a little fast must not put outcomes in the future.
    by_label = np.fmin(labels["at"], np.fmax(labels["read_at"], predictions["read_at"]))
    if "timing" not in labels:
        return np.asarray(by_label)
    by_label[labels["timing"] == BACKLOG] = np.nan
    made_since = own_known_at(predictions) >= labels["at"]
    was_live = (labels["timing"] == READ) | ((labels["timing"] == BACKLOG) & made_since)
    completed_by_prediction = was_live & (labels["arrival"] < predictions["arrival"])
    return np.where(completed_by_prediction, predictions["read_at"], by_label)
