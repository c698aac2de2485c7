"""Everything kept about one model: its counters, and the consumers of its rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from math import inf

import msgspec

from streameval.batch import Batch
from streameval.causes import Causes
from streameval.comparison import ModelContext
from streameval.history import Disk, History, PeriodContext, ReportHistory
from streameval.metrics.contradictions import contradictions
from streameval.monitor.alerting import JOINED, Alerting
from streameval.monitor.consumer import Consumer
from streameval.monitor.counters import Counters, class_counters, first_counts, later, latest
from streameval.monitor.record_counts import RecordCounts
from streameval.monitor.selection import for_slices, without_earlier_slices, without_ignored
from streameval.monitor.stale_timestamps import StaleTimestamps
from streameval.result import Result
from streameval.settings import Settings
from streameval.status import Band, ClassCounts, ModelJoinStatus, Slice
from streameval.status.slices import VERSION
from streameval.summary import ClassMap, Confusion, Scoring, Summary
from streameval.summary.summary import COUNTED_COLUMNS, RAW, VECTOR
from streameval.tasks import task_of
from streameval.utils import codec
from streameval.utils.codec import Changes
from streameval.windows import Bucket, Calendar
from streameval.windows.consumer import Context, WindowOptions
from streameval.windows.slices import SliceWindows
from streameval.windows.whole import WholeWindows

# A live slice has a histogram in each of some 180 buckets, so it gets fewer bins.
LIVE_SLICE_BINS = 256
REPORT_SLICE_BINS = 2048
_BANDS_AT_ONCE = 64


class ModelTracker:
    """Batches arrive with their slice columns, version included, already within limits."""

    def __init__(
        self,
        name: str,
        settings: Settings,
        live: bool,
        record_counts: RecordCounts,
        disk: Disk | None,
    ) -> None:
        self.name, self.settings, self._record_counts = name, settings, record_counts
        self.scoring = Scoring.of(settings)
        self.task = task_of(self.scoring)
        slice_bins = LIVE_SLICE_BINS if live else REPORT_SLICE_BINS
        self.counters = Counters(sliced_from=dict.fromkeys(settings.by, 0))
        self.alerting = Alerting(name, settings, live, self.context, lambda: self.counters)
        self.drift = self.alerting.drift
        self.withheld: str | None = None
        self.count_idle_slices: Callable[[], int] = lambda: 0
        spans = settings.window if live else ()
        every = None if live else settings.every
        self.calendar = Calendar(every, settings.timezone) if every else None
        self.stale_timestamps = StaleTimestamps.of(spans)
        assumes = settings.assume_label is not None
        options = WindowOptions(spans, self.calendar, self.scoring, assumes, self._latest_time)
        self.whole = WholeWindows(options)
        self.slices = SliceWindows(options, slice_bins, (*settings.by, VERSION), self._for_slices)
        self.causes = Causes(
            settings, live, lambda: (self.counters.predictions, self.counters.outcomes)
        )
        # By the name that each is stored under.
        self.consumers: dict[str, Consumer] = {
            "whole": self.whole,
            "slices": self.slices,
            "causes": self.causes,
            **self.alerting.consumers,
        }
        self.history: History | ReportHistory | None = None
        if live:
            self.history = History(name, settings, disk, self._for_history)
        elif self.calendar and self.calendar.span.seconds:
            self.history = ReportHistory(self.calendar, self.scoring)
        self.consumers |= {"history": self.history} if self.history else {}
        self._joining = False
        # First labels, which counters show. Until a label is corrected, they are the total.
        self._uncorrected: Bucket | None = None
        self._stored_counters = b""
        self._predicted: set[str] = set()  # labelled or not, so that counters can start at 0
        self._matched: tuple[Confusion, ClassMap] | None = None

    def add_predictions(self, batch: Batch, now: float) -> None:
        self.count_predictions(batch.size, latest(batch.known_at))
        batch = self.task.predict(batch)
        if not self._predicted.issuperset(offered := self.task.offered(batch)):
            self._predicted.update(offered)
            self._matched = None
        if batch.prediction is not None and not self._predicted.issuperset(batch.prediction.values):
            self._predicted.update(batch.prediction.compact().values)
            self._matched = None
        for consumer in self.consumers.values():
            consumer.add_predictions(batch, now)

    def replace_predictions(self, old: Batch, new: Batch) -> None:
        """An edit may move a prediction to another period or slice."""
        if self.history:
            self.history.replace_predictions(self.task.predict(old), self.task.predict(new))

    def count_predictions(self, count: int, time: float | None) -> None:
        self.counters.predictions += count
        self.counters.last_prediction_time = later(self.counters.last_prediction_time, time)

    def add_outcomes(self, batch: Batch, now: float) -> None:
        batch = self.causes.store.attach(self._evaluable(batch, sign=1))
        if batch.size:
            self.counters.count_outcomes(batch.size, latest(batch.known_at))
            self._note_times(batch)
            if self._uncorrected is not None:
                self._uncorrected.add(Summary.of(batch.select(*COUNTED_COLUMNS), self.scoring))
            self.drift.withheld = self.withheld is not None
            judged, batch = self.alerting.judged_at_once(batch), batch.replace(**{JOINED: None})
            for name, consumer in self.consumers.items():
                consumer.add_outcomes(judged if name in self.alerting.consumers else batch, now)

    def add_first_labels(self, batch: Batch) -> None:
        self.alerting.add_first_labels(self._evaluable(batch, sign=0))

    def add_matured(self, batch: Batch, now: float) -> None:
        self.alerting.add_matured(self._evaluable(batch, sign=0), now)

    def add_summaries(
        self,
        parts: Mapping[Slice | None, Summary],
        time: float,
        now: float,
        period: int | None = None,
    ) -> None:
        """Take outcomes summarised elsewhere, all known at ``time``. Count windows get none."""
        self.counters.count_outcomes(parts[None].outcomes, time)
        if self._uncorrected is not None:
            self._uncorrected.add(parts[None].class_counts())
        self.drift.withheld = self.withheld is not None
        for consumer in self.consumers.values():
            consumer.add_summaries(parts, time, now, period)

    def correct(self, retracted: Batch, corrected: Batch, now: float) -> None:
        """Gauges follow a corrected label; counters and drift keep the first label."""
        self.keep_first_labels(now)
        self.counters.corrections += corrected.size
        retracted, corrected = self._evaluable(retracted, sign=-1), self._evaluable(corrected, 1)
        self.counters.evaluated += corrected.size - retracted.size
        self._note_times(corrected)
        retracted, corrected = map(self.causes.store.attach, (retracted, corrected))
        for consumer in self.consumers.values():
            consumer.correct(retracted, corrected, now)

    def keep_first_labels(self, now: float) -> None:
        """Call before a correction, which the counters must not follow."""
        if self._uncorrected is None:
            self.whole.flush(now)
            self._uncorrected = Bucket()
            self._uncorrected.add(self.whole.total().class_counts())

    def first_labels(self) -> tuple[str, ...]:
        """The labels of the outcomes summarised so far, before any correction."""
        counted = self._uncorrected.summary() if self._uncorrected else self.whole.total()
        return counted.confusion.labels

    def set_baseline(self, batch: Batch) -> None:
        batch = self._evaluable(batch, sign=0)
        self.drift.set_baseline(batch)
        self.causes.set_baseline(batch)

    def _evaluable(self, batch: Batch, sign: int) -> Batch:
        """Rows with a prediction and no ignored label. ``sign`` counts the rest as filtered."""
        kept = without_ignored(batch, self.settings.ignore_label)
        self._record_counts.filtered += sign * (batch.size - kept.size)
        return self.task.outcomes(kept)

    def _note_times(self, batch: Batch) -> None:
        counters = self.counters
        counters.last_change_time = later(counters.last_change_time, latest(batch.known_at))
        if self.calendar:
            self.calendar.check(counters.outcomes, batch.time, len(self.whole[None].periods))

    def _latest_time(self) -> float:
        return later(self.counters.last_change_time, self.counters.last_outcome_time) or -inf

    def _for_slices(self, batch: Batch) -> Batch:
        rows = for_slices(batch, self.counters, self.slices.names(), self.count_idle_slices)
        if rows.scores is None and batch.scores is not None:
            self._record_counts.hit_limit("slice_histograms", batch.size)
        return rows

    def _for_history(self, batch: Batch) -> Batch:
        return without_earlier_slices(batch, self.counters)

    def period_context(self, now: float, lock: AbstractContextManager[object]) -> PeriodContext:
        """``lock`` guards this model, for a reader on another thread."""

        def estimate(predictions: Batch) -> dict[str, float]:
            with lock:
                return self.drift.estimate(predictions)

        def bands(periods: Sequence[Result]) -> Iterator[Band]:
            for start in range(0, len(periods), _BANDS_AT_ONCE):
                with lock:
                    found = self.drift.bands(periods[start : start + _BANDS_AT_ONCE])
                yield from found

        wait = self.settings.label_wait if self._joining else None
        return PeriodContext(
            self.context(now), self.scoring, wait, estimate, bands, self.settings.by
        )

    def context(self, now: float) -> Context:
        self.whole.flush(now)
        total = self.whole.total()
        if self._matched is None or self._matched[0] is not total.confusion:
            class_map = self.task.class_map(total, self._predicted)
            class_map = replace(class_map, contradictions=contradictions(total, class_map))
            self._matched = total.confusion, class_map
        counters = self.counters
        return Context(
            self.name, self._matched[1], self.withheld, counters.slice_scores, counters.sliced_since
        )

    def comparison_context(self, now: float) -> ModelContext:
        """Call it after a refresh."""
        total = self.whole.results[0]
        return ModelContext(total, self.context(now).class_map, self.settings, self.withheld)

    @property
    def results(self) -> list[Result]:
        """As of the last refresh."""
        results = [*self.whole.results, *self.slices.results]
        if not isinstance(self.history, ReportHistory):
            return results
        context = self.period_context(self.whole.refreshed_at, nullcontext())
        return self.history.described(results, context)

    def note_coverage(self, joined: ModelJoinStatus | None) -> float | None:
        """The share of predictions that have a label, which drift explanations mention too."""
        self._joining |= joined is not None
        self.drift.label_coverage = coverage = self.counters.coverage(joined)
        return coverage

    def class_counts(self, class_map: ClassMap) -> dict[str, ClassCounts]:
        """By first labels. Call it after a refresh."""
        total = self.whole.results[0]
        if total.outcomes and not total.resolved.counts.classes:
            return {}
        counts = total.resolved.counts
        if self._uncorrected is not None:
            counts = first_counts(
                self._uncorrected.summary(), class_map, self.task, self._predicted
            )
        return class_counters(counts, {*self.settings.classes, *class_map.classes})

    def unstored_bytes(self) -> int:
        archived = self.history.archive.unstored_bytes() if isinstance(self.history, History) else 0
        return archived + self.whole.unstored_bytes() + self.slices.unstored_bytes()

    def changes(self) -> Changes:
        changes: Changes = {}
        counters = codec.encode((self.counters, sorted(self._predicted)))
        if counters != self._stored_counters:
            self._stored_counters = counters
            changes["counters"] = counters
            if self._uncorrected is not None:
                changes["verdicts"] = self._uncorrected.to_bytes()
        for name, consumer in self.consumers.items():
            changes |= codec.nest(name, consumer.changes())
        return changes | codec.nest("early", self.alerting.early.changes())

    def restore(self, entries: Mapping[str, bytes], next_serial: int | None) -> None:
        """``next_serial`` is None where rows are not numbered."""
        parts = codec.unnest(entries)
        self._stored_counters = entries["counters"]
        stored, predicted = codec.decode(self._stored_counters)
        self.counters = msgspec.convert(stored, Counters, strict=False)
        self._predicted = set(predicted)
        self._uncorrected = Bucket(entries["verdicts"]) if "verdicts" in entries else None
        counters, by = self.counters, self.settings.by
        last = counters.last_prediction_time or 0.0
        since = counters.sliced_since | dict.fromkeys(by - counters.sliced_from.keys(), last)
        counters.sliced_since = {name: since[name] for name in by if name in since}
        counters.sliced_from = {n: counters.sliced_from.get(n, next_serial or 0) for n in by}
        if "history" not in parts and isinstance(self.history, History):
            self.history.begin_after(last, next_serial)
        for name, consumer in self.consumers.items():
            consumer.restore(parts.get(name, {}))
        self.alerting.early.restore(parts.get("early", {}))
        scores = self.whole.total().scores
        only_logits = RAW in scores and VECTOR not in scores and scores[RAW].are_logits
        if only_logits and not self.drift.open_quality_alerts():
            self.drift.reset()  # Its baselines hold logits, and the rows to come their softmax.
