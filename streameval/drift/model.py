"""Drift detection for one model: all that the rest of the program sees of this package."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import xxhash

from streameval.batch import Batch
from streameval.drift import status
from streameval.drift.detection.detector import Detector
from streameval.drift.detection.predictions import PredictionDetector
from streameval.drift.detection.quality import QualityDetector
from streameval.drift.encoding.baseline_encoding import grouped_by_label
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.encoding.encoder import Encoder
from streameval.drift.encoding.from_summaries import rows_from_summaries
from streameval.drift.encoding.recent_rows import KEPT_ROWS
from streameval.drift.estimation.prediction_stats import (
    PredictionBucket,
    PredictionWindow,
    prioritised,
    stats_of,
)
from streameval.drift.explanation.label_coverage import Coverage
from streameval.drift.intake import ArrivalOrder, BatchQueue, TimeOrder
from streameval.drift.sorting.spill_file import SpillFile
from streameval.errors import InputError
from streameval.result import Result
from streameval.settings.schema import Settings
from streameval.status import Alert, Band, DriftStatus, PredictionStats, Slice
from streameval.status.slices import VERSION
from streameval.summary import Scoring, Summary
from streameval.summary.tags import as_predicted
from streameval.utils import codec

MIN_GIVEN_ROWS = 50
MAX_GIVEN_ROWS = 150_000
_JUDGE_SECONDS = 1.0


class Drift:
    """Not thread-safe. A report's alerts, by prediction time, are final after `finish`."""

    def __init__(self, model: str, settings: Settings, live: bool) -> None:
        self.label_coverage: float | None = None
        self.withheld = False  # the labels would mislead, so nothing is judged on them
        self._settings, self._live = settings, live
        self._encoder = Encoder(Scoring.of(settings))
        self._quality = QualityDetector(model, settings, self._encoder, live)
        self._predictions = PredictionDetector(model, settings, self._encoder, live)
        self._detectors: tuple[Detector, ...] = (self._predictions, self._quality)
        sorts = not live and settings.drift_detector != "none"
        self._spill = SpillFile()
        spill = self._spill if sorts else None
        self._holds = {each.kind: ArrivalOrder(each) for each in self._detectors if live}
        self._intakes: dict[str, ArrivalOrder | TimeOrder] = {
            each.kind: self._holds.get(each.kind) or TimeOrder(each, spill)
            for each in self._detectors
        }
        self._prediction_queue = BatchQueue(self._take_predictions)
        self._outcome_queue = BatchQueue(self._take_outcomes)
        self._behind = False
        self._judged_at = 0.0
        # Short count windows are read straight from the kept rows.
        spans = [span for span in settings.window if not 0 < span.rows <= KEPT_ROWS]
        windows = {span.name: PredictionWindow(span) for span in spans}
        self._windows = windows if live else {"all": PredictionWindow(None)}
        self._coverage = Coverage()
        # The latest predictions, which often come straight back as outcomes.
        self._encoded: tuple[Batch, CodedRows] | None = None
        self._given = ""  # a fingerprint of the baseline file
        self._revision = 0
        self._saved: set[str] = set()

    def advance(self, now: float, behind: bool) -> None:
        """Let time pass. While a source is ``behind``, rows are held to be put in order."""
        self._behind = behind
        for detector in self._detectors:
            detector.now = now if self._live else None
        if self._live and not behind and not 0 <= now - self._judged_at < _JUDGE_SECONDS:
            self.judge_held(now)

    def add_outcomes(self, batch: Batch, now: float) -> None:
        self.advance(now, self._behind)
        if not self.withheld:
            self._outcome_queue.add(batch, now)
        else:
            self.forget_outcomes()

    def forget_outcomes(self) -> None:
        """Drop what was learned from the outcomes so far, since they mislead."""
        self.judge_held()
        progress = self._quality.progress
        if self._quality.recent.end > progress.origin and not progress.given:
            self._quality.start_over()
            self._revision += 1

    def discount(self, outcomes: Batch) -> None:
        """The assumed labels from the first of these outcomes to the last have proved wrong."""
        self.judge_held()
        times = outcomes["known_at"] if outcomes.time is None else outcomes.time
        first, last = np.nan_to_num([times.min(), times.max()], nan=-math.inf)
        self._quality.discount(first, last)
        self._revision += 1

    def add_predictions(self, batch: Batch, now: float) -> None:
        self.advance(now, self._behind)
        self._prediction_queue.add(batch.keep(batch.has("prediction")), now)

    def correct(self, retracted: Batch, corrected: Batch, now: float) -> None:
        """Drift is judged on each outcome's first label."""

    def add_summaries(
        self, parts: Mapping[Slice | None, Summary], time: float, now: float, _: object = None
    ) -> None:
        """Judge outcomes of which only the counts are known, as if they came in a random order."""
        self._quality.ranks_slices = False
        for batch in rows_from_summaries(parts, self._encoder.scoring, self._revision):
            times = np.full(batch.size, time)
            batch = batch.replace(time=times, known_at=times)
            if not self._encoder.scoring.multilabel:  # whose rows say only whether they matched
                self.add_predictions(batch, now)
            self.add_outcomes(batch, now)
        self.judge_held()

    def _flush(self) -> None:
        self._prediction_queue.flush()
        self._outcome_queue.flush()
        self._encoded = None
        for detector in self._detectors:
            detector.catch_up()

    def judge_held(self, now: float | None = None) -> None:
        """Judge every row or, given the time, all but those of a batch that has not ended."""
        self._flush()
        for hold in self._holds.values():
            if held := hold.held.size:
                hold.pause(math.inf if now is None else now)
                self._revision += held != hold.held.size
        self._judged_at = self._judged_at if now is None else now

    @property
    def held_share(self) -> float:
        """The rows that wait to be put in order, as a share of the most that one model holds."""
        return max((hold.held.fullness for hold in self._holds.values()), default=0.0)

    def _count(self, detector: Detector) -> int:
        return self._intakes[detector.kind].count

    def _take_outcomes(self, batch: Batch, now: float) -> None:
        if not self._live:
            self._coverage.outcomes.add(batch)
        encoded, self._encoded = self._encoded, None
        said = encoded[1] if encoded and encoded[0] is batch else None
        rows = self._encoder.outcomes(batch, self._count(self._quality), said)
        self._judge(self._quality, rows, batch, now)

    def _take_predictions(self, batch: Batch, now: float) -> None:
        if not self._live:
            self._coverage.predictions.add(batch)
        rows = self._encoder.predictions(batch)
        times = np.full(batch.size, np.nan) if batch.known_at is None else batch.known_at
        self._encoded = batch, rows
        rows, start = self._encoder.watched(batch, rows), self._count(self._predictions)
        whole = PredictionBucket.of(rows.replace(**{VERSION: None}))
        whole = whole._replace(sample=prioritised(whole.sample, start, whole.counts))
        for window in self._windows.values():
            window.add(whole, times, start + len(rows), now)
        self._judge(self._predictions, rows, batch, now)

    def _judge(self, detector: Detector, rows: CodedRows, batch: Batch, now: float) -> None:
        self._revision += 1
        self._intakes[detector.kind].add(rows, batch, now)

    def set_baseline(self, batch: Batch) -> None:
        """Judge against these rows. The same rows again, as after a restart, change nothing."""
        self._flush()
        batch = self._encoder.task.predict(batch)
        batch = batch.keep(batch.has("prediction"))
        if batch.size < MIN_GIVEN_ROWS:
            raise InputError(
                f"the baseline of model {self._quality.model!r} has {batch.size} usable rows; "
                f"give --baseline at least {MIN_GIVEN_ROWS}, or leave it out to learn one"
            )
        sample, labelled = _sample(batch), _sample(batch.keep(batch.has("label")))
        given = _fingerprint(sample, labelled)
        predictions = self._encoder.watched(sample, self._encoder.predictions(as_predicted(sample)))
        outcomes = self._encoder.outcomes(labelled, 0) if labelled.size >= MIN_GIVEN_ROWS else None
        if given != self._given:
            self._given = given
            self.judge_held()
            shuffle = outcomes is not None and grouped_by_label(outcomes)
            for detector, rows in zip(self._detectors, (predictions, outcomes), strict=True):
                detector.start_over(_shuffled(rows) if rows and shuffle else rows)
        for detector, rows, times in zip(
            self._detectors, (predictions, outcomes), (sample.time, labelled.time), strict=True
        ):
            if rows and times is not None and detector.progress.given:
                detector.learn_band(rows, times)
        self._revision += 1

    def reset(self) -> None:
        """Close every alert, and learn new baselines from the rows to come."""
        self.judge_held()
        for detector in self._detectors:
            detector.start_over()
        self._revision += 1

    def finish(self) -> None:
        self.judge_held()
        for intake in self._intakes.values():
            intake.finish()
        self._spill.clear()
        if not self._live and self._predictions.incidents.alerts():
            self._quality.is_sorted(self._quality.recent.end)

    def refresh(self, now: float) -> None:
        """Judge the rows that are waiting, before anything is read."""
        if self._behind:
            self._flush()
        else:
            self.judge_held(now)

    def status(self, now: float, catching_up: bool, results: Sequence[Result] = ()) -> DriftStatus:
        """``results`` are the whole model's, for which expected bands are wanted."""
        self.refresh(now)
        # Within a backlog, predictions and labels are read at different speeds.
        if self._live and not (self._behind or catching_up):
            self._quality.note_coverage(self.label_coverage)
        for detector in self._detectors:
            detector.refresh_explanations()
            for incident in detector.incidents.open:
                if not catching_up and not incident.announced:
                    incident.announced = True
                    self._revision += 1
        return DriftStatus(
            signals=tuple(signal for each in self._shown() for signal in status.signals(each)),
            alerts=tuple(self.alerts()),
            outlooks=dict(self._outlooks(now)),
            baseline=status.baseline(self._quality, self._predictions),
            notes=tuple(status.notes(self._quality, self._predictions)),
            patterns=tuple(status.patterns(self._quality)),
            bands=self.bands(results, windows=self._live),
        )

    def bands(self, results: Sequence[Result], windows: bool = False) -> tuple[Band, ...]:
        """What is normal for the whole model's periods of prediction time, or live windows."""
        return () if self.withheld else tuple(status.bands(self._quality, results, windows))

    def estimate(self, predictions: Batch) -> dict[str, float]:
        """The metrics to expect of some predictions, if scores still mean what they did."""
        plan, column = self._quality.plan, "score" if "score" in predictions else "confidence"
        if plan is None or self.withheld:
            return {}
        rows = self._encoder.predictions(predictions)
        return plan.estimate(rows[rows[column].argsort()], column)

    def open_quality_alerts(self) -> list[Alert]:
        return [incident.alert for incident in self._quality.incidents.open]

    def alerts(self) -> Iterator[Alert]:
        for detector in self._shown():
            alerts = detector.incidents.alerts()
            in_report = detector is self._quality and not self._live
            yield from self._coverage.added_to(alerts) if in_report else alerts

    def _shown(self) -> tuple[Detector, ...]:
        if self._quality.grouped and not self._live:
            return ()
        return (self._predictions,) if self.withheld else (self._quality, self._predictions)

    def _outlooks(self, now: float) -> Iterator[tuple[str, PredictionStats]]:
        count, recent = self._count(self._predictions), self._predictions.recent
        spans = {s.name: s.rows for s in self._settings.window} if self._live else {"all": 0}
        plan = None if self.withheld else self._quality.plan
        for name, rows in spans.items() if count else ():
            if name in self._windows:
                buckets = self._windows[name].current(count, now)
            else:
                latest = recent.between(recent.end - rows, recent.end)
                buckets = [PredictionBucket.of(latest)] if latest else []
            yield name, stats_of(buckets, self._encoder, plan)

    def _parts(self) -> dict[str, Any]:
        """The whole state, each part under a name that changes whenever its content does."""
        states = {detector.kind: detector.state() for detector in self._detectors}
        given = self._given, self._settings.baseline
        names = self._encoder.to_plain()
        groups = {str(detector.kind): detector.fixed_parts() for detector in self._detectors}
        groups |= {f"window/{name}": window.parts() for name, window in self._windows.items()}
        for kind, hold in self._holds.items():
            states[kind]["passed"] = hold.held.passed
            groups[f"held/{kind}"] = hold.held.parts(hold.count - hold.held.size)
        return {
            f"state/{self._revision}": (self._revision, given, states),
            f"names/{sum(map(len, names.values()))}": names,
            **{f"{g}/{name}": part for g, parts in groups.items() for name, part in parts.items()},
        }

    def changes(self) -> codec.Changes:
        self._flush()
        if f"state/{self._revision}" in self._saved:
            return {}
        parts = self._parts()
        changes: codec.Changes = dict.fromkeys(self._saved - parts.keys())
        changes |= {name: codec.encode(parts[name]) for name in parts.keys() - self._saved}
        self._saved = set(parts)
        return changes

    def restore(self, entries: Mapping[str, bytes]) -> None:
        if not entries:
            return

        def under(prefix: str) -> dict[str, Any]:
            found = (name for name in entries if name.startswith(f"{prefix}/"))
            return {name[len(prefix) + 1 :]: codec.decode(entries[name]) for name in found}

        [(self._revision, (self._given, file), states)] = under("state").values()
        self._encoder.restore(*under("names").values())
        for detector in self._detectors:
            detector.restore(states[detector.kind], under(detector.kind))
        for kind, hold in self._holds.items():
            hold.held.restore(states[kind].get("passed", -math.inf), under(f"held/{kind}").values())
        for name, window in self._windows.items():
            window.restore(under(f"window/{name}").values())
        self._saved = set(entries)
        self._revision += 1
        if file and not self._settings.baseline:
            self._given = ""
            self.reset()


def _sample(batch: Batch) -> Batch:
    if batch.size <= MAX_GIVEN_ROWS:
        return batch
    return batch[np.sort(np.random.default_rng(0).choice(batch.size, MAX_GIVEN_ROWS, False))]


def _fingerprint(*batches: Batch) -> str:
    content = [each.replace(known_at=None, serial=None, line=None).to_plain() for each in batches]
    return xxhash.xxh3_64_hexdigest(codec.encode(content))


def _shuffled(rows: CodedRows) -> CodedRows:
    return rows[np.random.default_rng(0).permutation(len(rows))]
