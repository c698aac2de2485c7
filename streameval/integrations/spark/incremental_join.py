"""On an executor: what new records change, given everything that Spark keeps under their ids.

The single-process join runs on each id's records twice, without the new ones and with them. The
difference is what is counted, so duplicates, corrections and reused ids mean what they do there.
"""

from __future__ import annotations

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streameval.batch import Batch, Ints, Mask, Names
from streameval.integrations.spark import records
from streameval.integrations.spark.aggregate import Aggregate, CountKey, OutcomeKind
from streameval.integrations.spark.aggregator import Aggregator, by_model
from streameval.integrations.spark.options import SOURCES
from streameval.integrations.spark.reading import without_position
from streameval.integrations.spark.records import SideRecords
from streameval.join import Join
from streameval.status import JoinStatus, Rejection
from streameval.values.classes import same_class


@dataclass(frozen=True)
class _JoinedPart:
    """What the join makes of some of the records."""

    accepted: Mask  # for each prediction
    place: Ints  # of each prediction's outcome, or -1
    outcomes: Batch
    status: JoinStatus
    rejections: list[Rejection]

    @property
    def labelled(self) -> Mask:
        return self.place >= 0

    @property
    def waiting(self) -> Mask:
        return self.accepted & ~self.labelled

    def of(self, predictions: Mask) -> Batch:
        return self.outcomes[self.place[predictions]]


class IncrementalJoin:
    """All the records of some ids."""

    def __init__(self, aggregator: Aggregator, table: Any) -> None:
        self._aggregator, self._job = aggregator, aggregator.job
        self._aggregate, self._counts = aggregator.aggregate, aggregator.aggregate.counts
        kinds = table["kind"].to_numpy()
        for counts in table[records.PAYLOAD].filter(kinds == records.RECORD_COUNTS).to_pylist():
            self._aggregate.merge(Aggregate.from_bytes(counts, self._job.fingerprint()))
        groups = table["key"].combine_chunks().dictionary_encode().indices.to_numpy()
        self._ids = len(groups)
        is_prediction = np.isin(kinds, (records.PREDICTION, records.WITHOUT_ID))
        self._predictions = SideRecords.of(self._job, table, groups, is_prediction)
        self._labels = SideRecords.of(self._job, table, groups, kinds == records.LABEL)
        batch = self._predictions.batch
        self._models = batch.model or Names.constant(None, batch.size)
        self._steps = self._job.steps(self._predictions.since)
        # The predictions that a report leaves pending, because their labels may be still to come.
        cutoffs = {name: each.cutoff for name, each in self._job.maturity.items()}
        cutoff = self._models.lookup([cutoffs.get(n, np.inf) for n in self._models.values], np.inf)
        self._too_new = (self._predictions.since > cutoff) & batch.has("time")

    def count_changes(self) -> None:
        new, labels = self._predictions.new, self._labels
        every = np.ones(len(new), bool)
        before = self._match(~new, self._usable_labels(~new, ~labels.new, -1))
        after = self._match(every, self._usable_labels(every, np.ones(len(labels.new), bool), 1))
        self._count_predictions(after.accepted & new)
        self._count_outcomes(before, after)
        self._count_waiting(after.waiting & ~before.waiting, 1)
        self._count_waiting(before.waiting & ~after.waiting, -1)
        self._count_status(before.status, -1)
        self._count_status(after.status, 1)
        self._count_rejections(before.rejections, after.rejections)

    def _usable_labels(self, predictions: Mask, labels: Mask, sign: int) -> Mask:
        """The labels that may be for these predictions. The rest are counted here, with a sign.

        A label from long before every kept prediction may be for a dropped use of its id.
        """
        job, side = self._job, self._labels
        if not job.live:
            return labels
        kept, first = self._predictions, np.full(self._ids, np.inf)
        # With no times, the eviction clock measures the gap, as it stops during an outage.
        times, label_times = (each.since if job.timed else each.clock for each in (kept, side))
        times = np.where(kept.clock > self._aggregator.micro_batch.first_drop, times, -np.inf)
        np.minimum.at(first, kept.group[predictions], times[predictions])
        usable: Mask = labels & (label_times >= first[side.group] - job.early_seconds)
        alone = np.flatnonzero(labels & ~usable)
        distinct = alone[_first_of_each(side.group[alone], side.batch[alone])]
        self._aggregate.count_each("waiting_labels", "", job.steps(side.since[distinct]), sign)
        self._counts[CountKey("duplicates")] += sign * (len(alone) - len(distinct))
        return usable

    def _match(self, predictions: Mask, labels: Mask) -> _JoinedPart:
        settings, now = self._job.settings, self._aggregator.micro_batch.now
        tables = {name: {**table, "assume_label": None} for name, table in settings.models.items()}
        settings = replace(settings, assume_label=None, models=tables)
        sides = self._dated(self._predictions)[predictions], self._dated(self._labels)[labels]
        with closing(Join(settings, None, False, SOURCES)) as join:
            steps = [
                step
                for (source, role), batch in zip(SOURCES.items(), sides, strict=True)
                for step in join.add(batch, role, source, "", now)
            ]
            steps += join.finish()
            status = join.status()
        accepted, place = np.zeros(len(predictions), bool), np.full(len(predictions), -1)
        for step in steps:
            if step.predictions.size:
                accepted[step.predictions["serial"]] = True
        outcomes = Batch.concat([step.outcomes for step in steps])
        if outcomes.size:
            place[outcomes["serial"]] = np.arange(outcomes.size)
        rejections = [each for step in steps for each in step.rejections]
        return _JoinedPart(accepted, place, self._placed(outcomes), status, rejections)

    def _dated(self, side: SideRecords) -> Batch:
        """In a stream, rows with no time are ordered by when they were read."""
        batch = side.batch
        if not self._job.live or batch.time is None:
            return batch.replace(known_at=side.read_at) if self._job.live else batch
        return batch.replace(known_at=np.fmin(batch.time, side.read_at))

    def _placed(self, outcomes: Batch) -> Batch:
        """Give outcomes the time that picks their bucket. A retraction must get the same one."""
        predictions, labels = self._predictions, self._labels
        if not self._job.live or not outcomes.size:
            return outcomes
        rows, times = outcomes["serial"], outcomes["known_at"]
        if "time" not in self._job.inputs["labels"].fields.by_role:
            completed = np.fmax(times, predictions.read_at[rows])
            times = np.where(predictions.batch.has("label")[rows], times, completed)
        # An outcome dated by the reading of a backlog row gets that row's earlier time, or none.
        for side in (predictions, labels):
            known_at = side.batch.get("known_at")
            known_at = np.full(side.batch.size, np.nan) if known_at is None else known_at
            if (backlog := ~side.batch.has("time") & (known_at != side.read_at)).any():
                # NumPy sorts complex numbers as pairs: here, by id and then by time.
                pairs = side.group[backlog] + 1j * side.read_at[backlog]
                keys, first = np.unique(pairs, return_index=True)
                wanted = predictions.group[rows] + 1j * times
                at = keys.searchsorted(wanted).clip(max=len(keys) - 1)
                times = np.where(keys[at] == wanted, known_at[backlog][first[at]], times)
        return outcomes.replace(known_at=times)

    def _add(self, outcomes: Batch, kind: OutcomeKind, sign: int = 1) -> None:
        """Under ``assume_label``, a stream holds outcomes for their wait, then corrects them."""
        job, aggregator = self._job, self._aggregator
        for model, batch in by_model(outcomes):
            rows, read_at = batch["serial"], self._predictions.batch.known_at
            batch = batch.replace(predicted_at=None if read_at is None else read_at[rows])
            if not (job.live and job.assumes(model)):
                aggregator.add(batch.keep(~self._too_new[rows]), kind, sign)
                continue
            ended = self._wait_ended(model, rows)
            held = batch.replace(known_at=self._predictions.since[rows])
            aggregator.add(held.keep(~ended), OutcomeKind.HELD, sign)
            counted = batch.replace(known_at=job.end_of_wait(model, self._steps[rows]))
            aggregator.add(counted.keep(ended), OutcomeKind.CORRECTION, sign)

    def _wait_ended(self, model: str, rows: Ints) -> Mask:
        first_open = self._job.first_open_step(model, self._aggregator.micro_batch.progress)
        ended: Mask = (self._steps[rows] < first_open) & ~self._predictions.new[rows]
        return ended

    def _count_predictions(self, accepted: Mask) -> None:
        batch, job = self._predictions.batch[accepted], self._job
        self._aggregator.count_predictions(batch)
        for model, own in () if job.live else by_model(batch):
            if job.assumes(model):
                timed = own["serial"][own.has("time")]
                self._aggregate.count_each("prediction_times", model, self._steps[timed])
                self._counts[CountKey("held", model)] += int(self._too_new[timed].sum())

    def _count_outcomes(self, before: _JoinedPart, after: _JoinedPart) -> None:
        had, has = before.labelled, after.labelled
        both = had & has
        corrected, moved = np.zeros((2, len(both)), bool)
        if both.any():
            corrected[both], moved[both] = _differences(before.of(both), after.of(both))
        self._add(first := after.of(has & ~had), OutcomeKind.FIRST)
        self._add(before.of((had & ~has) | corrected | moved), OutcomeKind.CORRECTION, -1)
        self._add(after.of(corrected | moved), OutcomeKind.CORRECTION)
        for model, rows in self._models.groups():
            name = model or ""
            self._counts[CountKey("labelled", name)] += int(has[rows].sum() - had[rows].sum())
            self._counts[CountKey("corrections", name)] += int(corrected[rows].sum())
        for name, batch in by_model(first):
            self._count_first_labels(name, batch)

    def _count_first_labels(self, model: str, outcomes: Batch) -> None:
        """The evidence that labels are late, or that some predictions can never get one."""
        job, rows = self._job, outcomes["serial"]
        known_at = outcomes.get("known_at")
        if known_at is not None and (job.live or (job.timed and job.assumes(model))):
            timed = ~np.isnan(known_at) & (job.live | outcomes.has("time"))
            delays = np.maximum(known_at - self._predictions.since[rows], 0)[timed]
            self._aggregate.count_each("label_delays", model, job.steps(delays))
            self._aggregate.note_time(
                CountKey("label", model), known_at[timed].max(initial=-np.inf)
            )
        if job.assumes(model):
            flagged = int(self._flagged(model, outcomes).sum())
            self._counts[CountKey("flagged_labelled", model)] += flagged
            self._counts[CountKey("others_labelled", model)] += outcomes.size - flagged
            changed = self._wait_ended(model, rows) & self._not_assumed(model, outcomes, "label")
            self._counts[CountKey("corrections", model)] += int(changed.sum())

    def _flagged(self, model: str, batch: Batch) -> Mask:
        return self._not_assumed(model, self._job.task(model).predict(batch), "prediction")

    def _not_assumed(self, model: str, batch: Batch, column: str) -> Mask:
        assumed = self._job.assumed_label(model) or ""
        classes: Names = batch.columns.get(column) or Names.constant(None, batch.size)
        return classes.where(lambda name: not same_class(name, assumed))

    def _count_waiting(self, rows: Mask, sign: int) -> None:
        """Predictions that began or ceased to lack a label. Any assumed label stands in for it."""
        for model, batch in by_model(self._predictions.batch[rows & ~self._too_new]):
            steps = self._steps[batch["serial"]]
            self._aggregate.count_each("waiting", model, steps, sign)
            if (assumed := self._job.assumed_label(model)) is not None:
                flagged = steps[self._flagged(model, batch)]
                self._aggregate.count_each("waiting_flagged", model, flagged, sign)
                known_at = self._predictions.since[batch["serial"]]
                label = Names.constant(assumed, batch.size)
                self._add(batch.replace(label=label, known_at=known_at), OutcomeKind.FIRST, sign)

    def _count_status(self, status: JoinStatus, sign: int) -> None:
        for name in ("duplicates", "matched_labels", "unmatched_labels"):
            self._counts[CountKey(name)] += sign * getattr(status, name)
        for model, each in status.models.items():
            self._counts[CountKey("delay_ms", model)] += sign * round(1000 * each.delay_sum_seconds)
            for bucket, count in enumerate(each.delay_counts):
                self._counts[CountKey("delays", model, bucket)] += sign * count

    def _count_rejections(self, before: list[Rejection], after: list[Rejection]) -> None:
        counts: Counter[tuple[str, str]] = Counter()
        for rejections, sign in ((before, -1), (after, 1)):
            for each in rejections:
                counts[each.source, each.reason] += sign * each.count
        examples = {(each.source, each.reason): each for each in after}
        new = [replace(examples[key], count=count) for key, count in (+counts).items()]
        self._aggregate.record_counts.reject(without_position(new), "predictions")


def _first_of_each(ids: Ints, labels: Batch) -> Ints:
    """The positions of the labels that repeat no earlier one."""
    if len(np.unique(ids)) == len(ids):
        return np.arange(len(ids))
    names = (each.codes for each in (labels.label, labels.model, labels.version) if each)
    numbers = (np.nan_to_num(each) for each in (labels.time, labels.weight) if each is not None)
    tags = np.unique(labels.lists("true_tags").hashes(), return_inverse=True)[1]
    return np.unique(np.column_stack([ids, *names, *numbers, tags]), axis=0, return_index=True)[1]


def _differences(before: Batch, after: Batch) -> tuple[Mask, Mask]:
    """Which outcomes have another label or weight, and which became known at another time."""
    labels = Names.concat([each.label for each in (before, after) if each.label]).codes
    weights = [1.0 if each.weight is None else each.weight for each in (before, after)]
    corrected = (labels[: before.size] != labels[before.size :]) | (weights[0] != weights[1])
    corrected |= before.lists("true_tags").hashes() != after.lists("true_tags").hashes()
    times = [np.nan_to_num(np.asarray(each.known_at, float)) for each in (before, after)]
    return corrected, times[0] != times[1]
