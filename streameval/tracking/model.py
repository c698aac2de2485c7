"""Everything kept about one model: its tracks, its counters and its drift detection."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf, isnan

import numpy as np

from streameval import codec
from streameval.batch import Batch, Floats, Names
from streameval.classes import natural_order
from streameval.codec import Changes
from streameval.drift import Drift
from streameval.errors import InputError
from streameval.limits import MAX_PERIODS, MAX_SLICE_HISTOGRAMS
from streameval.metrics import Counts
from streameval.metrics.confidence import is_confidence
from streameval.result import Result
from streameval.settings import Settings
from streameval.status import ClassCounts, ModelJoinStatus, ModelStatus, Slice
from streameval.summary import FULL_BINS, ClassMap, Confusion, Scoring, Summary, decide
from streameval.tracking.admission import VERSION
from streameval.tracking.lateness import Lateness
from streameval.tracking.ledger import Ledger
from streameval.tracking.tracks import Context, Tracks
from streameval.windows import Bucket, Calendar

# A live slice has a histogram in each of some 180 buckets, so it gets fewer bins.
LIVE_SLICE_BINS = 256
REPORT_SLICE_BINS = 2048


@dataclass
class Counters:
    predictions: int = 0
    outcomes: int = 0  # first verdicts
    evaluated: int = 0  # as corrected
    corrections: int = 0
    unlabelled: int = 0  # outside a join, where no label can follow
    last_outcome_time: float | None = None
    last_prediction_time: float | None = None
    last_verdict_time: float | None = None  # corrections included
    slice_scores: bool = True
    # For each slice field, the serial of the first prediction that was read with it.
    sliced_from: dict[str, int] = field(default_factory=dict)


class ModelTracker:
    """Batches arrive with their slice columns, version included, already within limits."""

    def __init__(self, name: str, settings: Settings, live: bool, ledger: Ledger) -> None:
        self.name, self.settings, self._ledger = name, settings, ledger
        self.scoring = Scoring.of(settings)
        self.slice_bins = LIVE_SLICE_BINS if live else REPORT_SLICE_BINS
        self.counters = Counters(sliced_from=dict.fromkeys(settings.by, 0))
        self.drift = Drift(name, settings, live)
        self.withheld: str | None = None
        spans = settings.window if live else ()
        every = None if live else settings.every
        self.calendar = Calendar(every, settings.timezone) if every else None
        self.lateness = Lateness.of(spans)
        self.whole = Tracks(False, spans, self.calendar, self.scoring, FULL_BINS)
        self.slices = Tracks(True, spans, self.calendar, self.scoring, self.slice_bins)
        # First verdicts, which counters show. Until a label is corrected, they are the total.
        self._verdicts: Bucket | None = None
        self._stored_counters = b""
        self._predicted: set[str] = set()  # labelled or not, so that counters can start at 0
        self._matched: tuple[Confusion, ClassMap] | None = None

    def add_predictions(self, batch: Batch, now: float) -> None:
        self.count_predictions(batch.size, _latest(batch.known_at))
        batch = decide(batch, self.scoring)
        if batch.prediction is not None and not self._predicted.issuperset(batch.prediction.values):
            self._predicted.update(batch.prediction.compact().values)
            self._matched = None
        self.drift.observe_predictions(batch, now)

    def count_predictions(self, count: int, time: float | None) -> None:
        self.counters.predictions += count
        self.counters.last_prediction_time = _later(self.counters.last_prediction_time, time)

    def add_outcomes(self, batch: Batch, now: float) -> None:
        batch = self._evaluable(batch, sign=1)
        if batch.size:
            self._count_outcomes(batch.size, _latest(batch.known_at))
            self._add(batch, now)
            if self._verdicts is not None:
                self._verdicts.add(_counts_of(batch))
            self.drift.withheld = self.withheld is not None
            self.drift.observe_outcomes(batch, now)

    def add_summaries(
        self,
        parts: Mapping[Slice | None, Summary],
        time: float,
        now: float,
        period: int | None = None,
    ) -> None:
        """Take outcomes summarised elsewhere, all known at ``time``. Count windows get none."""
        self._count_outcomes(parts[None].outcomes, None if isnan(time) else time)
        if self._verdicts is not None:
            self._verdicts.add(Summary(parts[None].confusion))
        for key, summary in parts.items():
            (self.slices if key else self.whole)[key].add_summary(summary, time, now, period)
        self.drift.withheld = self.withheld is not None
        self.drift.observe_summaries(parts, time, now)

    def correct(self, retracted: Batch, corrected: Batch, now: float) -> None:
        """Gauges follow a corrected label; counters and drift keep the first verdict."""
        self.keep_verdicts(now)
        self.counters.corrections += corrected.size
        retracted, corrected = self._evaluable(retracted, sign=-1), self._evaluable(corrected, 1)
        self.counters.evaluated += corrected.size - retracted.size
        if retracted.size:
            self.whole.retract(retracted, now)
            self.slices.retract(self._for_slices(retracted), now)
        if corrected.size:
            self._add(corrected, now)

    def keep_verdicts(self, now: float) -> None:
        """Call before a correction, which the counters must not follow."""
        if self._verdicts is None:
            self.whole.flush(now)
            self._verdicts = Bucket()
            self._verdicts.add(Summary(self.whole[None].total.summary().confusion))

    def first_labels(self) -> tuple[str, ...]:
        """The labels of the outcomes summarised so far, before any correction."""
        verdicts = self.whole[None].total if self._verdicts is None else self._verdicts
        return verdicts.summary().confusion.labels

    def set_baseline(self, batch: Batch) -> None:
        self.drift.set_baseline(self._evaluable(batch, sign=0))

    def _count_outcomes(self, count: int, time: float | None) -> None:
        self.counters.outcomes += count
        self.counters.evaluated += count
        self.counters.last_outcome_time = _later(self.counters.last_outcome_time, time)

    def _evaluable(self, batch: Batch, sign: int) -> Batch:
        """Rows with a prediction and no ignored label; ``sign`` enters the rest in the accounts."""
        ignored = {name.casefold() for name in self.settings.ignore_label}
        if ignored and batch.label is not None:
            kept = batch.label.lookup(
                [v.casefold() not in ignored for v in batch.label.values], True
            )
            self._ledger.filtered += sign * (batch.size - int(kept.sum()))
            batch = batch.keep(kept)
        return decide(batch, self.scoring)

    def _add(self, batch: Batch, now: float) -> None:
        batch = batch.replace(id=None, model=None, version=None, line=None)
        self._check_periods(batch)
        counters = self.counters
        counters.last_verdict_time = _later(counters.last_verdict_time, _latest(batch.known_at))
        self.whole.add(batch, now)
        if batch.slices:
            self.slices.add(self._for_slices(batch), now)

    def _for_slices(self, batch: Batch) -> Batch:
        """The rows as slices count them: the same for a row when it is added and taken back."""
        columns = dict(batch.slices)
        for name, first in self.counters.sliced_from.items():
            if first and batch.serial is not None and name in columns:
                earlier = (batch.serial >= 0) & (batch.serial < first)
                columns[name] = replace(
                    columns[name], codes=np.where(earlier, -1, columns[name].codes)
                )
        batch = batch.replace(slices=columns)
        if batch.scores is None:
            return batch
        arriving = (Slice(name, value) for name in columns for value in columns[name].values)
        histograms = len({*self.slices.tracks, *arriving}) * len(batch.score_classes)
        self.counters.slice_scores &= histograms <= MAX_SLICE_HISTOGRAMS
        if self.counters.slice_scores:
            return batch
        self._ledger.hit_limit("slice_histograms", batch.size)
        return batch.replace(scores=None, score_classes=())

    def _check_periods(self, batch: Batch) -> None:
        if self.calendar is None:
            return
        span = self.calendar.span
        periods = self.counters.outcomes // span.rows if span.rows else 0
        if span.seconds and batch.time is not None:
            arriving = np.unique(batch.time // span.seconds)
            periods = max(len(self.whole[None].periods.buckets), len(arriving))
        if periods > MAX_PERIODS:
            raise InputError(
                f"--every {span.name} makes over {MAX_PERIODS:,} periods; choose a longer one"
            )

    def context(self, now: float) -> Context:
        self.whole.flush(now)
        total = self.whole[None].total.summary()
        if self._matched is None or self._matched[0] is not total.confusion:
            class_map = ClassMap.of(total.confusion, self.scoring, self._predicted)
            class_map = replace(class_map, score_is_confidence=is_confidence(total, class_map))
            self._matched = total.confusion, class_map
        return Context(self.name, self._matched[1], self.withheld, self.counters.slice_scores)

    @property
    def results(self) -> list[Result]:
        """As of the last refresh."""
        return [*self.whole.results, *self.slices.results]

    def note_coverage(self, joined: ModelJoinStatus | None) -> float | None:
        """The share of predictions that have a label, which drift explanations mention too."""
        counters = self.counters
        labelled = counters.predictions - counters.unlabelled
        if joined:
            labelled -= joined.pending + joined.expired + joined.assumed
        coverage = labelled / counters.predictions if counters.predictions else None
        self.drift.label_coverage = coverage
        return coverage

    def status(self, now: float, catching_up: bool, joined: ModelJoinStatus | None) -> ModelStatus:
        counters = self.counters
        return ModelStatus(
            self.name,
            counters.predictions,
            counters.outcomes,
            counters.corrections,
            counters.unlabelled + (joined.pending if joined else 0),
            self.note_coverage(joined),
            counters.last_outcome_time,
            counters.last_prediction_time,
            self._class_counts(now),
            self.drift.status(now, catching_up),
            (*self._notes(), *self._late_notes(now, catching_up)),
        )

    def _class_counts(self, now: float) -> dict[str, ClassCounts]:
        total = self.whole.results[0]
        if total.outcomes and not total.view.counts.classes:
            return {}
        counts, class_map = total.view.counts, self.context(now).class_map
        if self._verdicts is not None:
            first = self._verdicts.summary()
            # A spelling that corrections have removed from the total still has its first verdicts.
            spellings = ClassMap.of(first.confusion, self.scoring, self._predicted).labels
            counts = Counts.of(first, replace(class_map, labels=spellings | class_map.labels))
        known = sorted({*self.settings.classes, *class_map.classes}, key=natural_order)
        # Summed rather than subtracted, so that rounding cannot make a weighted counter fall.
        _, fn, fp = counts.by_class(counts.weights * (counts.label != counts.prediction))
        columns = np.array([counts.tp, fp, fn])
        return dict.fromkeys(known, ClassCounts()) | {
            name: ClassCounts(*each)
            for name, each in zip(counts.classes, columns.T.tolist(), strict=True)
        }

    def _notes(self) -> list[str]:
        total, *parts = self.whole.results
        notes = [self.withheld] if self.withheld else total.notes
        if self.calendar and (untimed := total.outcomes - sum(part.outcomes for part in parts)):
            notes.append(
                f"{untimed:,} outcomes have no prediction time, so they count in the total but in "
                "no period. Give --time-field, or use periods of rows, such as --every 5000rows."
            )
        return notes

    def _late_notes(self, now: float, catching_up: bool) -> list[str]:
        if self.lateness is None or catching_up or not (note := self.lateness.note(now)):
            return []
        # Another source, or labels that come apart, may be filling the window.
        name = self.lateness.window.name
        filled = any(each.outcomes for each in self.whole.results if each.window == name)
        return [] if filled else [note]

    def changes(self) -> Changes:
        changes = codec.nest("drift", self.drift.changes())
        counters = codec.encode((self.counters, sorted(self._predicted)))
        if counters != self._stored_counters:
            self._stored_counters = counters
            changes["counters"] = counters
            if self._verdicts is not None:
                changes["verdicts"] = self._verdicts.to_bytes()
        for name, tracks in (("whole", self.whole), ("slices", self.slices)):
            changes |= codec.nest(name, tracks.changes())
        return changes

    def restore(self, entries: Mapping[str, bytes], next_serial: int = 0) -> None:
        parts = codec.unnest(entries)
        self._stored_counters = entries["counters"]
        counters, predicted = codec.decode(self._stored_counters)
        self.counters, self._predicted = Counters(**counters), set(predicted)
        self._verdicts = Bucket(entries["verdicts"]) if "verdicts" in entries else None
        known = self.counters.sliced_from
        self.counters.sliced_from = {
            name: known.get(name, next_serial) for name in self.settings.by
        }
        times = (self.counters.last_verdict_time, self.counters.last_outcome_time)
        latest = _later(*times) or -inf
        self.whole.restore(parts.get("whole", {}), (), latest)
        self.slices.restore(parts.get("slices", {}), (*self.settings.by, VERSION), latest)
        if "drift" in parts:
            self.drift.restore(parts["drift"])


def _counts_of(batch: Batch) -> Summary:
    label, prediction = (Names.filled(c, "", batch.size) for c in (batch.label, batch.prediction))
    return Summary(Confusion.of(label, prediction, batch.weight))


def _latest(times: Floats | None) -> float | None:
    latest = np.nan if times is None or not len(times) else float(np.fmax.reduce(times))
    return None if isnan(latest) else latest


def _later(time: float | None, other: float | None) -> float | None:
    return max((each for each in (time, other) if each is not None), default=None)
