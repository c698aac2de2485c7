"""On an executor: what new records change, given everything that Spark keeps under their ids.

The single-process join judges each id's records twice, without the new ones and with them. The
difference is what is counted, so duplicates, corrections and reused ids mean what they do there.
"""

from __future__ import annotations

from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streameval.batch import Batch, Ints, Mask, Names, group_rows
from streameval.integrations.spark import records
from streameval.integrations.spark.aggregate import Aggregate, CountKey, Kind
from streameval.integrations.spark.aggregator import Aggregator, by_model
from streameval.integrations.spark.options import SOURCES
from streameval.integrations.spark.reading import without_position
from streameval.integrations.spark.records import Records
from streameval.join import Join
from streameval.status import JoinStatus, Rejection


@dataclass(frozen=True)
class _Matches:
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
        self._counts = aggregator.aggregate.counts
        kinds = table["kind"].to_numpy()
        for accounts in table["digest"].filter(kinds == records.RECORD_COUNTS).to_pylist():
            aggregator.aggregate.merge(Aggregate.from_bytes(accounts, self._job.fingerprint()))
        groups = table["key"].combine_chunks().dictionary_encode().indices.to_numpy()
        self._ids = len(groups)
        is_prediction = np.isin(kinds, (records.PREDICTION, records.WITHOUT_ID))
        self._predictions = Records.of(self._job, table, groups, is_prediction)
        self._labels = Records.of(self._job, table, groups, kinds == records.LABEL)
        batch = self._predictions.batch
        self._models = batch.model or Names.constant(None, batch.size)

    def count_changes(self) -> None:
        predictions, progress = self._predictions, self._aggregator.micro_batch.progress
        first_open = [self._job.first_open_step(name, progress) for name in self._models.values]
        waited = self._job.steps(predictions.since) < self._models.lookup(first_open, 0)
        open_rows = predictions.new | ~waited
        old_labels, labels = self._usable_labels(open_rows)
        before = self._match(~predictions.new, old_labels)
        after = self._match(np.ones(predictions.batch.size, bool), labels)
        self._aggregator.count_predictions(predictions.batch[after.accepted & predictions.new])
        self._count_outcomes(before, after, open_rows)
        self._count_waiting(after.waiting & ~before.waiting & open_rows, 1)
        self._count_waiting(before.waiting & ~after.waiting & open_rows, -1)
        self._count_status(before.status, -1)
        self._count_status(after.status, 1)
        self._count_rejections(before.rejections, after.rejections)

    def _usable_labels(self, open_rows: Mask) -> tuple[Mask, Mask]:
        """The labels to judge, without the new records and with them. The rest are counted here."""
        job, predictions, labels = self._job, self._predictions, self._labels
        if not job.live:
            return ~labels.new, labels.new

        def earliest(rows: Mask) -> np.ndarray:
            since = np.full(self._ids, np.inf)
            np.minimum.at(since, predictions.group[rows], predictions.since[rows])
            return since[labels.group]

        steps = job.steps(labels.since)
        old = ~labels.new & (
            steps >= job.first_open_step(None, self._aggregator.micro_batch.progress)
        )
        first = earliest(np.ones(len(open_rows), bool))
        too_late = labels.new & np.isfinite(first) & np.isinf(earliest(open_rows))
        self._counts[CountKey("expired_labels")] += int(too_late.sum())
        kept = old | (labels.new & ~too_late)
        # A label from long before every prediction that is kept was for an earlier use of its id.
        fitted = labels.since >= earliest(~predictions.new) - job.early_seconds
        fits = labels.since >= first - job.early_seconds
        self._count_steps("waiting_labels", "", steps[kept & ~fits], 1)
        self._count_steps("waiting_labels", "", steps[old & ~fitted], -1)
        return old & fitted, kept & fits

    def _match(self, predictions: Mask, labels: Mask) -> _Matches:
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
                accepted[step.predictions.serial] = True
        outcomes = Batch.concat([step.outcomes for step in steps])
        if outcomes.size:
            place[outcomes.serial] = np.arange(outcomes.size)
        rejections = [each for step in steps for each in step.rejections]
        return _Matches(accepted, place, self._placed(outcomes), status, rejections)

    def _dated(self, side: Records) -> Batch:
        """In a stream, backlog is ordered by when it was read, although it enters no window."""
        if not self._job.live or side.batch.known_at is None:
            return side.batch
        return side.batch.replace(known_at=np.fmin(side.batch.known_at, side.read_at))

    def _placed(self, outcomes: Batch) -> Batch:
        """Give outcomes the time that picks their bucket. A retraction must get the same one."""
        predictions, labels = self._predictions, self._labels
        if not self._job.live or outcomes.known_at is None or outcomes.serial is None:
            return outcomes
        rows, known_at = outcomes.serial, outcomes.known_at
        if "time" not in self._job.inputs["labels"].fields.by_role:
            completed = np.fmax(known_at, predictions.read_at[rows])
            known_at = np.where(predictions.batch.has("label")[rows], known_at, completed)
        backlog = [side.read_at[~side.batch.has("known_at")] for side in (predictions, labels)]
        known_at = np.where(np.isin(known_at, np.unique(np.concatenate(backlog))), np.nan, known_at)
        holds = self._models.lookup(list(map(self._job.holds, self._models.values)), False)
        return outcomes.replace(known_at=np.where(holds[rows], predictions.since[rows], known_at))

    def _count_outcomes(self, before: _Matches, after: _Matches, open_rows: Mask) -> None:
        had, has = before.labelled & open_rows, after.labelled & open_rows
        both = had & has
        corrected, moved = np.zeros((2, len(both)), bool)
        if both.any():
            corrected[both], moved[both] = _differences(before.of(both), after.of(both))
        self._aggregator.add(after.of(has & ~had), Kind.FIRST)
        self._aggregator.add(before.of((had & ~has) | corrected | moved), Kind.CORRECTION, -1)
        self._aggregator.add(after.of(corrected | moved), Kind.CORRECTION)
        for model, rows in self._models.groups():
            name = model or ""
            self._counts[CountKey("labelled", name)] += int(has[rows].sum() - had[rows].sum())
            self._counts[CountKey("corrections", name)] += int(corrected[rows].sum())

    def _count_waiting(self, rows: Mask, sign: int) -> None:
        """Predictions that began or ceased to lack a label. Any assumed label stands in for it."""
        waiting = self._predictions.batch.replace(known_at=self._predictions.since)[rows]
        for model, batch in by_model(waiting):
            assert batch.known_at is not None
            self._count_steps("waiting", model, self._job.steps(batch.known_at), sign)
            if (assumed := self._job.settings.for_model(model).assume_label) is not None:
                outcomes = batch.replace(label=Names.constant(assumed, batch.size))
                self._aggregator.add(outcomes, Kind.FIRST, sign)

    def _count_steps(self, name: str, model: str, steps: Ints, sign: int) -> None:
        for step, rows in group_rows(steps):
            self._counts[CountKey(name, model, step)] += sign * len(steps[rows])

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
        self._aggregator.aggregate.record_counts.reject(without_position(new), "predictions")


def _differences(before: Batch, after: Batch) -> tuple[Mask, Mask]:
    """Which outcomes have another label or weight, and which became known at another time."""
    labels = Names.concat([each.label for each in (before, after) if each.label]).codes
    weights = [1.0 if each.weight is None else each.weight for each in (before, after)]
    corrected = (labels[: before.size] != labels[before.size :]) | (weights[0] != weights[1])
    times = [np.nan_to_num(np.asarray(each.known_at, float)) for each in (before, after)]
    return corrected, times[0] != times[1]
