"""A prediction's label as it is given, corrected, withdrawn or assumed.

The outcome log holds each exactly as it was handed on, so it can be retracted exactly. An
assumed label is an entry with a class and no label row.
"""

from collections.abc import Iterator

import numpy as np

from streameval.batch import Array, Batch, Floats, Ints, Mask
from streameval.join.counts import JoinCounts
from streameval.join.encoding import RowEncoder, own_known_at
from streameval.join.joined import NO_ROWS, Joined
from streameval.join.rows import BACKLOG, READ, JoinRows, same
from streameval.join.store import COUNTED, HELD, REPLACED, RowStore
from streameval.settings.schema import Settings
from streameval.summary import Scoring
from streameval.tasks import task_of
from streameval.values.classes import same_class

# Far above the 5% of late labels that may go on arriving without figures being withheld.
_BACKFILL_SHARE = 0.2
_MIN_BACKFILL_LABELS = 20


class Outcomes:
    def __init__(
        self, settings: Settings, live: bool, store: RowStore, names: RowEncoder, counts: JoinCounts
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

    def _assumed_labels(self, predictions: JoinRows) -> Array:
        """The code of the class that each would be assumed to have, or -1."""
        names = (each.assume_label for each in self.model_settings())
        codes = [-1 if name is None else self._names.code("label", name) for name in names]
        return np.array(codes, np.int32).take(predictions["model"])

    def can_change(self, predictions: JoinRows) -> Mask:
        """Leaves out replaced rows, and those whose outcome format 1 handed on with no entry."""
        entries = self._store.entries_about(predictions)
        usable: Mask = entries["kind"] != REPLACED
        if (closed := predictions["closed"]).any():
            assumed = (entries["label"] < 0) & (self._assumed_labels(predictions) >= 0)
            usable &= ~(closed & (assumed | (entries["kind"] == HELD)))
        return usable

    def give(self, predictions: JoinRows, labels: JoinRows) -> tuple[JoinRows, Joined]:
        """Record the first label of each prediction. Returns their entries too."""
        held = (self._assumed_labels(predictions) >= 0) | (not self._live)
        kinds = np.where(held, np.uint8(HELD), np.uint8(COUNTED))
        entries = _entries(predictions, labels).replace(kind=kinds)
        self._store.record(entries)
        self._counts.count("labelled", predictions["model"])
        self._counts.undo("expired", predictions["model"][predictions["closed"]])
        first_labels = self._note_first_labels(predictions, labels, entries)
        outcomes = self._count(predictions, entries, ~held)
        return entries, Joined(outcomes=outcomes, first_labels=first_labels)

    def _note_first_labels(
        self, predictions: JoinRows, labels: JoinRows, entries: JoinRows
    ) -> Batch:
        """Returns the outcomes whose label has a known delay."""
        times, made_at = entries["known_at"], own_known_at(predictions)
        delays = times - made_at
        timed = ~(labels["inline"] | np.isnan(delays))
        for code, model, rows in self._counts.by_model(predictions["model"]):
            settings = self.model_settings()[code]
            classes = self._names.decode("label", labels["label"][rows])
            model.add_classes(classes.values, settings.ignore_label)
            own = rows if timed.all() else np.arange(len(timed))[rows][timed[rows]]
            model.add_delays(delays[own])
            if self._live:
                # A closed prediction may have had a shorter wait than today's.
                late = (delays[own] > settings.label_wait) | predictions["closed"][own]
                model.late.add(times[own], delays[own], late, settings.label_wait)
            if settings.assume_label is not None and not model.flagged.flagged_labelled:
                flagged = self._flagged(predictions.keep(predictions["model"] == code), settings)
                model.flagged.flagged_labelled += flagged
                model.flagged.others_labelled += len(classes.codes) - flagged
        if not timed.any():
            return NO_ROWS
        predictions = predictions.select("model", "prediction", "score", "scores", "weight")
        return self._names.outcomes(predictions.replace(at=made_at), entries).keep(timed)

    def _flagged(self, predictions: JoinRows, settings: Settings) -> int:
        """How many of one model's predictions are of a class other than the assumed one."""
        predicted = (
            task_of(Scoring.of(settings)).predict(self._names.predictions(predictions)).prediction
        )
        if predicted is None:
            return 0
        flagged = [not same_class(name, settings.assume_label or "") for name in predicted.values]
        return int(predicted.lookup(flagged, False).sum())

    def correct(self, predictions: JoinRows, before: JoinRows, labels: JoinRows) -> Joined:
        """Give predictions another label. A blank label row withdraws the one they had."""
        after = _entries(predictions, labels).replace(kind=before["kind"])
        models, counted = predictions["model"], before["kind"] == COUNTED
        assumed = np.where(counted, self._assumed_labels(predictions), -1)
        had, has = before["label_row"] >= 0, after["label_row"] >= 0
        first_labels = NO_ROWS
        if (first := has & ~had & (assumed >= 0)).any():
            sides = predictions, labels, after
            first_labels = self._note_first_labels(*(side.keep(first) for side in sides))
        after = after.replace(label=np.where(has, after["label"], assumed))
        changed = (after["label"] != before["label"]) | (after["weight"] != before["weight"])
        if width := max(each.matrix("true_tags").shape[1] for each in (before, after)):
            changed |= ~same(before.matrix("true_tags", width), after.matrix("true_tags", width))
        # Among assumed labels, moving only the real ones to a later window would bias both windows.
        moves = changed & (assumed < 0)
        after = after.replace(known_at=np.where(moves, after["known_at"], before["known_at"]))
        self._store.record(after)
        expires = predictions["closed"] & (assumed < 0)
        for counter, rises, falls in (
            ("labelled", has & ~had, had & ~has),
            ("assumed", had & ~has & (assumed >= 0), first),
            ("expired", had & ~has & expires, has & ~had & expires),
        ):
            self._counts.count(counter, models[rises])
            self._counts.undo(counter, models[falls])
        shown = changed & counted
        backfill = self._in_backfill(predictions, first & changed)
        return Joined(
            backfilled=self._names.outcomes(predictions[backfill], after[backfill])
            if backfill.any()
            else NO_ROWS,
            retracted=self._count(predictions, before, shown & (before["label"] >= 0), -1),
            corrected=self._count(predictions, after, shown & (after["label"] >= 0)),
            first_labels=first_labels,
        )

    def _in_backfill(self, predictions: JoinRows, late: Mask) -> Mask:
        """The late labels that are a large share of all that their stretch of rows can expect."""
        backfill = np.zeros(predictions.size, bool)
        for code, model, _ in self._counts.by_model(predictions["model"][late]):
            own = late & (predictions["model"] == code)
            rows = predictions["row"][own]
            expected = model.labelled * np.ptp(rows) / self._store.predictions.end
            backfill |= own & (len(rows) >= max(_MIN_BACKFILL_LABELS, _BACKFILL_SHARE * expected))
        return backfill

    def replace(self, old: JoinRows, new: JoinRows) -> tuple[Ints, Joined]:
        """Move each label from a prediction to its stored edit. Returns the edits' entries too."""
        entries = self._store.entries_about(old)
        kinds = np.full(old.size, REPLACED, np.uint8)
        self._store.record(JoinRows(old.size, {"prediction_row": old["row"], "kind": kinds}))
        numbers, has_entry = np.full(old.size, -1), old["entry"] >= 0
        moved = entries.replace(prediction_row=new["row"]).keep(has_entry)
        numbers[has_entry] = self._store.record(moved)
        # The edit is a new row, so its wait ends again at the next sweep.
        self._counts.undo("expired", old["model"][old["closed"] & (entries["label"] < 0)])
        shown = (entries["label"] >= 0) & (entries["kind"] == COUNTED)
        retracted, corrected = (
            self._count(old, entries, shown, -1),
            self._count(new, entries, shown),
        )
        superseded, edited = map(self._names.predictions, (old, new))
        return numbers, Joined(
            retracted=retracted, corrected=corrected, superseded=superseded, edited=edited
        )

    def conclude(self, predictions: JoinRows) -> Iterator[Joined]:
        """The wait is over: count what was held back, assume what may be, and expire the rest."""
        entries = self._store.entries_about(predictions)
        models, assumed = predictions["model"], self._assumed_labels(predictions)
        unlabelled = (entries["label"] < 0) & (entries["kind"] != REPLACED)
        assuming, held = unlabelled & (assumed >= 0), entries["kind"] == HELD
        if self._live:
            self._counts.count("expired", models[unlabelled & ~assuming])
        due = assuming | (held & ~unlabelled)
        if not due.any():
            return
        self._counts.count("assumed", models[assuming])
        for code, model, _ in self._counts.by_model(models[assuming]):
            if not model.flagged.flagged_labelled:
                own = predictions.keep(assuming & (models == code))
                model.flagged.flagged_assumed += self._flagged(own, self.model_settings()[code])
        # Real and assumed labels become known together, or a window would hold only one kind.
        waits = np.array([each.label_wait for each in self.model_settings()])[models]
        entries = entries.replace(
            prediction_row=predictions["row"],
            kind=np.full(predictions.size, COUNTED, np.uint8),
            label=np.where(assuming, assumed, entries["label"]),
            known_at=np.where(assumed >= 0, own_known_at(predictions) + waits, entries["known_at"]),
        )
        if self._live:
            self._store.record(entries.keep(due))
        first = held | (predictions["entry"] < 0)
        yield Joined(
            outcomes=self._count(predictions, entries, due & first),
            corrected=self._count(predictions, entries, due & ~first),
        )

    def counted(self, predictions: JoinRows) -> Batch:
        """The outcomes that have been handed on for these predictions."""
        entries = self._store.entries_about(predictions)
        known = (entries["label"] >= 0) & (entries["kind"] == COUNTED)
        return self._names.outcomes(predictions.keep(known), entries.keep(known))

    def abandon(self, predictions: JoinRows) -> None:
        """Dropped before the wait was over, so what has not been counted never will be."""
        entries = self._store.entries_about(predictions)
        counted = (entries["label"] >= 0) & (entries["kind"] == COUNTED)
        self._counts.count(
            "expired", predictions["model"][~counted & (entries["kind"] != REPLACED)]
        )

    def _count(self, predictions: JoinRows, entries: JoinRows, which: Mask, step: int = 1) -> Batch:
        if not which.any():
            return NO_ROWS
        predictions = predictions.keep(which)
        self._counts.count("evaluated", predictions["model"], step)
        return self._names.outcomes(predictions, entries.keep(which))


def _entries(predictions: JoinRows, labels: JoinRows) -> JoinRows:
    columns = {
        "prediction_row": predictions["row"],
        "label_row": labels["row"],
        "label": labels["label"],
        "known_at": _known_at(predictions, labels),
    }
    columns |= {name: labels[name] for name in ("weight", "true_tags") if name in labels}
    return JoinRows(predictions.size, columns)


def _known_at(predictions: JoinRows, labels: JoinRows) -> Floats:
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
