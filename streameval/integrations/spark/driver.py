"""On the driver: aggregates into the windows, counters and drift detection of any other monitor."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import numpy as np

from streameval.batch import Batch, Names
from streameval.history import HistoryView
from streameval.integrations.spark.aggregate import (
    Aggregate,
    BucketSummaries,
    CountKey,
    OutcomeKind,
    PartKey,
    SummaryBySlice,
    add_record_counts,
)
from streameval.integrations.spark.job import Job
from streameval.integrations.spark.label_expiry import LabelExpiry
from streameval.monitor.core import Core
from streameval.monitor.model import ModelTracker
from streameval.monitor.record_counts import RecordCounts
from streameval.status import JoinStatus, Rejection, Slice, SourceStatus
from streameval.utils import codec
from streameval.utils.codec import Changes
from streameval.utils.units import DAY


def _add_to_gauges(model: ModelTracker, summaries: SummaryBySlice, time: float, now: float) -> None:
    """Add to the gauges alone, with nothing for drift detection."""
    for windows in (model.whole, model.slices):
        windows.add_summaries(summaries, time, now, None)


class Driver(Core):
    numbers_rows = False

    def __init__(self, job: Job) -> None:
        super().__init__(job.settings, job.live)
        self.job = job
        self.expiry = LabelExpiry(job)

    def merge(self, data: bytes, now: float) -> None:
        aggregate = Aggregate.from_bytes(data, self.job.fingerprint())
        self.revision += 1
        add_record_counts(self.record_counts, aggregate.record_counts, self.live)
        self._count_predictions(aggregate, now)
        if self.job.joining:
            self.expiry.add(aggregate, now)
        for key in sorted(aggregate.parts, key=lambda key: (key.kind != OutcomeKind.FIRST, key)):
            if key.model in self.models:
                self._add_part(key, aggregate.parts[key], now)
        for name, intake in aggregate.history.items():
            if name in self.models and (history := self.models[name].history):
                history.intake.merge(intake, partial(self._admitted, name))
        if self.job.joining and self.live:
            for name, summaries, time in self.expiry.release():
                if summaries[None].outcomes:
                    self.models[name].add_summaries(summaries, min(time, now), now)

    def _admitted(self, model: str, key: Slice) -> Slice:
        # History gives no time, so it must not make an idle value seem busy.
        batch = Batch(1, time=np.zeros(1), slices={key.field: _each_once((key.value,))})
        (value,) = self._limits.slices(model, batch, (key.field,), None)[key.field].to_list()
        return Slice(key.field, value or key.value)

    def history_view(
        self, name: str | None, now: float, lock: AbstractContextManager[object]
    ) -> HistoryView | None:
        """Executors add an assumed label to history at once, but it counts only after its wait."""
        view = super().history_view(name, now, lock)
        if view and self.job.joining and self.job.assumes(view.model):
            step = self.job.first_open_step(view.model, self.expiry.progress)
            view.counted_until = step * self.job.step_seconds
        return view

    def _count_predictions(self, aggregate: Aggregate, now: float) -> None:
        """Models are admitted here. Each executor could apply the limit only to its own rows."""
        times = {
            n: aggregate.latest.get(CountKey("prediction", n), now) for n in aggregate.models()
        }
        for name in sorted(times, key=lambda name: (times[name] // DAY, name)):
            count = aggregate.counts[CountKey("predictions", name)]
            names = _dated(1, times[name], now).replace(model=Names.constant(name, 1))
            if refused := self._refused(names, now):
                rejection = replace(refused[0], count=count)
                self.record_counts.reject([rejection], "predictions", self.live)
                continue
            model = self.model(name)
            model.count_predictions(count, aggregate.latest.get(CountKey("prediction", name)))
            model.counters.unlabelled += aggregate.counts[CountKey("unlabelled", name)]
            model.counters.corrections += aggregate.counts[CountKey("corrections", name)]

    def _refused(self, names: Batch, now: float) -> list[Rejection]:
        return self._limits.admit(names, "", now if self.live else None)[1]

    def _add_part(self, key: PartKey, part: BucketSummaries, now: float) -> None:
        model = self.models[key.model]
        summaries = self._within_limits(key.model, part.summaries(), part.time, now)
        if summaries is None:
            return
        if key.kind == OutcomeKind.HELD:
            self.expiry.hold(key.model, key.bucket[0], summaries)
        elif key.kind == OutcomeKind.CORRECTION:
            model.keep_first_labels(now)
            model.counters.evaluated += summaries[None].outcomes
            _add_to_gauges(model, summaries, part.time, now)
        elif self.live or key.bucket:
            self._note_labels(model, summaries[None].confusion.labels)
            model.add_summaries(summaries, part.time, now, None if self.live else key.bucket[0])
        else:
            # Outside a period, outcomes have no order in which a drop could show.
            model.counters.count_outcomes(summaries[None].outcomes, part.time)
            _add_to_gauges(model, summaries, part.time, now)
            model.alerting.floors.add_summaries(summaries, part.time, now, None)

    def _within_limits(
        self, model: str, summaries: SummaryBySlice, time: float, now: float
    ) -> SummaryBySlice | None:
        """Fold slice values past their limit together. None if there are too many classes."""
        confusion = summaries[None].confusion
        tags = part.counts.labels if (part := summaries[None].tags) else ()
        sides = ("label", (*confusion.labels, *tags)), ("prediction", confusion.predictions)
        for role, names in sides:
            classes = _dated(len(names), time, now).replace(**{role: _each_once(names)})
            kept, refused = self._limits.admit(classes, "", now if self.live else None)
            if kept.prediction and not refused and kept.prediction.values != names:
                summaries = _renamed(
                    summaries, dict(zip(names, kept.prediction.to_list(), strict=True))
                )
            if refused:
                rejection = replace(refused[0], count=max(confusion.rows, 0))
                self.record_counts.reject([rejection], "predictions", self.live)
                return None
        folded = BucketSummaries()
        folded.add({None: summaries[None]}, 0)
        for field in dict.fromkeys(key.field for key in summaries if key):
            values = tuple(key.value for key in summaries if key and key.field == field)
            batch = _dated(len(values), time, now).replace(slices={field: _each_once(values)})
            # The counts given let idle values make room. They are of values, so are not kept.
            admitted = self._limits.slices(model, batch, (field,), RecordCounts())[field].to_list()
            for value, name in zip(values, admitted, strict=True):
                summary = summaries[Slice(field, value)]
                folded.add({Slice(field, name or value): summary}, 0)
                if name != value:
                    self.record_counts.hit_limit("slice_values", max(summary.outcomes, 0))
        return folded.summaries()

    def _note_labels(self, model: ModelTracker, arriving: tuple[str, ...] = ()) -> None:
        if self.job.joining:
            seen = model.first_labels()
            model.withheld = self.expiry.withheld(model.name, (*seen, *arriving))

    def join_status(self) -> JoinStatus | None:
        if not self.job.joining:
            return None
        status = self.expiry.status(list(self.models))
        for name, model in self.models.items():
            self._note_labels(model)
            model.note_coverage(status.models[name])
        return status

    def sources(self) -> list[SourceStatus]:
        return [
            SourceStatus(role, role, format="spark", fields=side.fields.by_role, notes=side.notes)
            for role, side in self.job.inputs.items()
        ]

    def changes(self, now: float) -> Changes:
        return super().changes(now) | codec.nest("waits", self.expiry.changes())

    def restore(self, entries: Mapping[str, bytes]) -> None:
        super().restore(entries)
        if stored := codec.unnest(entries).get("waits"):
            self.expiry.restore(stored)


def _renamed(summaries: SummaryBySlice, answers: Mapping[str, str | None]) -> SummaryBySlice:
    """With what free text counts as, once it is past the limit on classes."""
    return {
        key: replace(
            each,
            confusion=each.confusion.renamed(
                [answers.get(n, n) for n in each.confusion.predictions]
            ),
        )
        for key, each in summaries.items()
    }


def _dated(size: int, time: float, now: float) -> Batch:
    """Rows for the limits to judge. Spark numbers none, so their day stands for their order."""
    time = float(np.fmin(time, now))
    return Batch(size, time=np.full(size, time), serial=np.full(size, int(time // DAY)))


def _each_once(names: tuple[str, ...]) -> Names:
    return Names(np.arange(len(names), dtype=np.int32), names)
