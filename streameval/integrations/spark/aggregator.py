"""On an executor: outcomes to summaries, by model, slice and bucket."""

from collections.abc import Iterator
from math import floor, isnan

from streameval.batch import Batch, Names, Rows, group_rows
from streameval.history.intake import Intake
from streameval.history.report import ReportIntake
from streameval.history.retention import tiers_of
from streameval.integrations.spark.aggregate import (
    Aggregate,
    CountKey,
    OutcomeKind,
    PartKey,
    SummaryBySlice,
)
from streameval.integrations.spark.job import Job
from streameval.monitor.cardinality_limits import CardinalityLimits
from streameval.monitor.counters import latest
from streameval.monitor.model import LIVE_SLICE_BINS, REPORT_SLICE_BINS
from streameval.monitor.selection import without_ignored
from streameval.settings import Settings
from streameval.status import Slice
from streameval.summary import Scoring, Summary
from streameval.utils.limits import MAX_SLICE_HISTOGRAMS
from streameval.windows import Calendar, TimeWindow, split_by_bucket


class Aggregator:
    def __init__(self, job: Job) -> None:
        self.job, self.micro_batch = job, job.micro_batch()
        self.aggregate = Aggregate()
        self._limits = CardinalityLimits()

    def add_unjoined(self, batch: Batch) -> None:
        """Count predictions that bring their own labels, or will never have one."""
        self.count_predictions(batch)
        for model, rows in by_model(batch):
            if (assumed := self.job.assumed_label(model)) is not None:
                rows = rows.replace(label=Names.filled(rows.label, assumed, rows.size))
            outcomes = rows.having("label")
            self.aggregate.counts[CountKey("unlabelled", model)] += rows.size - outcomes.size
            self.add(outcomes, OutcomeKind.FIRST)

    def count_predictions(self, batch: Batch) -> None:
        for model, rows in by_model(batch):
            self.aggregate.counts[CountKey("predictions", model)] += rows.size
            self.aggregate.note_time(CountKey("prediction", model), latest(rows.known_at))
            settings = self.job.settings.for_model(model)
            if (history := self._history(model, settings)) is not None:
                slices = self._limits.slices(model, rows, settings.by, None)
                history.add_predictions(self.job.task(model).predict(rows.replace(slices=slices)))

    def _history(self, model: str, settings: Settings) -> Intake | None:
        history, scoring = self.aggregate.history, Scoring.of(settings)
        if model not in history and self.job.live:
            history[model] = Intake(tiers_of(settings), scoring, sees_all=False)
        elif model not in history and settings.every:
            history[model] = ReportIntake(Calendar(settings.every, settings.timezone), scoring)
        return history.get(model)

    def add(self, outcomes: Batch, kind: OutcomeKind, sign: int = 1) -> None:
        """Count outcomes or, with a sign of -1, take them back."""
        for model, rows in by_model(outcomes):
            settings = self.job.settings.for_model(model)
            rows = self._evaluable(model, rows, settings, sign)
            if (history := self._history(model, settings)) is not None:
                history.add_outcomes(rows, sign, first=kind is OutcomeKind.FIRST and sign > 0)
            for bucket, members in self._buckets(rows, settings, kind) if rows.size else ():
                part = rows[members]
                summaries = self._summarise(part, Scoring.of(settings))
                if sign < 0:
                    summaries = {key: summary.negated() for key, summary in summaries.items()}
                key = PartKey(kind, model, bucket)
                self.aggregate.parts[key].add(summaries, latest(part.known_at))

    def _evaluable(self, model: str, rows: Batch, settings: Settings, sign: int) -> Batch:
        record_counts = self.aggregate.record_counts
        rows, offered = without_ignored(rows, settings.ignore_label), rows.size
        record_counts.filtered += sign * (offered - rows.size)
        slices = self._limits.slices(model, rows, settings.by, record_counts if sign > 0 else None)
        return self.job.task(model).outcomes(rows.replace(slices=slices, model=None))

    def _buckets(
        self, rows: Batch, settings: Settings, kind: OutcomeKind
    ) -> Iterator[tuple[tuple[int, ...], Rows]]:
        if kind is OutcomeKind.HELD and rows.known_at is not None:
            for step, members in group_rows(self.job.steps(rows.known_at)):
                yield (step,), members
        elif self.job.live:
            windows, now = [TimeWindow(span) for span in settings.window], self.micro_batch.now
            for _, members in split_by_bucket(rows.known_at, windows, now):
                time = latest(rows[members].known_at)
                places = (max(floor(time / w.width), w.oldest_bucket(now) - 1) for w in windows)
                yield (() if isnan(time) else tuple(places)), members
        elif settings.every and rows.time is not None:
            for period, members in Calendar(settings.every, settings.timezone).split(rows.time):
                yield (() if period is None else (period,)), members
        else:
            yield (), slice(None)

    def _summarise(self, rows: Batch, scoring: Scoring) -> SummaryBySlice:
        bare = rows.replace(slices={}, time=None, known_at=None)
        summaries: dict[Slice | None, Summary] = {None: Summary.of(bare, scoring)}
        values = sum(len(column.values) for column in rows.slices.values())
        if values * len(rows.score_classes) > MAX_SLICE_HISTOGRAMS:
            self.aggregate.record_counts.hit_limit("slice_histograms", rows.size)
            bare = bare.replace(scores=None, score_classes=())
        bins = LIVE_SLICE_BINS if self.job.live else REPORT_SLICE_BINS
        for field, column in rows.slices.items():
            for value, members in column.groups():
                if value is not None:
                    summaries[Slice(field, value)] = Summary.of(bare[members], scoring, bins)
        return summaries


def by_model(batch: Batch) -> Iterator[tuple[str, Batch]]:
    if batch.size and batch.model is not None:
        bare = batch.replace(id=None)
        for name, rows in batch.model.groups():
            yield name or "", bare[rows]
