"""Drift detection for one model: all that the rest of the program sees of this package."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xxhash

from streameval.batch import Array, Batch
from streameval.drift import status
from streameval.drift.detection.detector import Detector
from streameval.drift.detection.predictions import PredictionDetector
from streameval.drift.detection.quality import QualityDetector
from streameval.drift.encoding.baseline_encoding import grouped_by_label
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.encoding.encoder import Encoder
from streameval.drift.encoding.from_summaries import rows_from_summaries
from streameval.drift.encoding.recent_rows import KEPT_ROWS
from streameval.drift.estimation.prediction_stats import Bucket, Window, outlook, prioritised
from streameval.drift.explanation.label_coverage import Coverage
from streameval.drift.intake import BatchQueue, TimeOrder
from streameval.drift.sorting.spill_file import SpillFile
from streameval.errors import InputError
from streameval.settings.schema import Settings
from streameval.status import Alert, DriftStatus, Outlook, Slice
from streameval.summary import Scoring, Summary, decide
from streameval.utils import codec

MIN_GIVEN_ROWS = 50
MAX_GIVEN_ROWS = 150_000


class Drift:
    """Not thread-safe. A report's verdicts, by prediction time, are final after `finish`."""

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
        self._intakes = {detector.kind: TimeOrder(detector, spill) for detector in self._detectors}
        self._prediction_queue = BatchQueue(self._take_predictions, self._predictions.catch_up)
        self._outcome_queue = BatchQueue(self._take_outcomes, self._quality.catch_up)
        # Short count windows are read straight from the kept rows.
        spans = [span for span in settings.window if not 0 < span.rows <= KEPT_ROWS]
        self._windows = {s.name: Window(s) for s in spans} if live else {"all": Window(None)}
        self._coverage = Coverage()
        # The latest predictions, which often come straight back as outcomes.
        self._encoded: tuple[Batch, CodedRows] | None = None
        self._now = 0.0
        self._given = ""  # a fingerprint of the baseline file
        self._revision = 0
        self._saved: set[str] = set()

    def add_outcomes(self, batch: Batch, now: float) -> None:
        self._now = now
        if not self.withheld:
            self._outcome_queue.add(batch, now)
            return
        self._outcome_queue.flush()
        progress = self._quality.progress
        if self._quality.recent.end > progress.origin and not progress.given:
            self._quality.start_over()
            self._revision += 1

    def add_predictions(self, batch: Batch, now: float) -> None:
        self._now = now
        self._prediction_queue.add(batch.keep(batch.has("prediction")), now)

    def correct(self, retracted: Batch, corrected: Batch, now: float) -> None:
        """A corrected label does not change a verdict."""

    def add_summaries(
        self, parts: Mapping[Slice | None, Summary], time: float, now: float, _: object = None
    ) -> None:
        """Judge outcomes of which only the counts are known, as if they came in a random order."""
        self._quality.ranks_slices = False
        for batch in rows_from_summaries(parts, self._encoder.scoring, self._revision):
            times = np.full(batch.size, time)
            batch = batch.replace(time=times, known_at=times)
            self.add_predictions(batch, now)
            self.add_outcomes(batch, now)
        self._flush()

    def _flush(self) -> None:
        self._prediction_queue.flush()
        self._outcome_queue.flush()
        self._encoded = None

    def _count(self, detector: Detector) -> int:
        return self._intakes[detector.kind].count

    def _times(self, batch: Batch) -> Array:
        times = batch.known_at if self._live else batch.time
        return np.full(batch.size, np.nan) if times is None else times

    def _take_outcomes(self, batch: Batch) -> None:
        if not self._live:
            self._coverage.outcomes.add(batch)
        encoded, self._encoded = self._encoded, None
        said = encoded[1] if encoded and encoded[0] is batch else None
        rows = self._encoder.outcomes(batch, self._count(self._quality), said)
        self._judge(self._quality, rows, self._times(batch))

    def _take_predictions(self, batch: Batch) -> None:
        if not self._live:
            self._coverage.predictions.add(batch)
        rows, times = self._encoder.predictions(batch), self._times(batch)
        self._encoded = batch, rows
        start, counted = self._count(self._predictions), Bucket.of(rows)
        whole = Bucket(len(rows), counted.counts, prioritised(rows, start, counted.counts))
        for window in self._windows.values():
            window.add(whole, times, start + len(rows), self._now)
        self._judge(self._predictions, rows, times)

    def _judge(self, detector: Detector, rows: CodedRows, times: Array) -> None:
        self._revision += 1
        detector.label_coverage = self.label_coverage if self._live else None
        detector.now = self._now if self._live else None
        self._intakes[detector.kind].add(rows, times)

    def set_baseline(self, batch: Batch) -> None:
        """Judge against these rows. The same rows again, as after a restart, change nothing."""
        self._flush()
        batch = decide(batch, self._encoder.scoring)
        batch = batch.keep(batch.has("prediction"))
        if batch.size < MIN_GIVEN_ROWS:
            raise InputError(
                f"the baseline of model {self._quality.model!r} has {batch.size} usable rows; "
                f"give --baseline at least {MIN_GIVEN_ROWS}, or leave it out to learn one"
            )
        sample, labelled = _sample(batch), _sample(batch.keep(batch.has("label")))
        if (given := _fingerprint(sample, labelled)) == self._given:
            return
        predictions = self._encoder.predictions(sample)
        outcomes = self._encoder.outcomes(labelled, 0) if labelled.size >= MIN_GIVEN_ROWS else None
        if outcomes and grouped_by_label(outcomes):
            predictions, outcomes = _shuffled(predictions), _shuffled(outcomes)
        self._given = given
        self._predictions.start_over(predictions)
        self._quality.start_over(outcomes)
        self._revision += 1

    def reset(self) -> None:
        """Close every alert, and learn new baselines from the rows to come."""
        self._flush()
        for detector in self._detectors:
            detector.start_over()
        self._revision += 1

    def finish(self) -> None:
        self._flush()
        for intake in self._intakes.values():
            intake.finish()
        self._spill.clear()
        if not self._live and self._predictions.incidents.alerts():
            self._quality.is_sorted(self._quality.recent.end)

    def status(self, now: float, catching_up: bool) -> DriftStatus:
        self._flush()
        for detector in self._detectors:
            detector.refresh_explanations()
            for incident in detector.incidents.open:
                if not catching_up and not incident.announced:
                    incident.announced = True
                    self._revision += 1
        judged = self._detectors[:1] if self.withheld else self._detectors[::-1]
        if self._quality.grouped and not self._live:
            judged = ()
        return DriftStatus(
            signals=tuple(signal for detector in judged for signal in status.signals(detector)),
            alerts=tuple(alert for detector in judged for alert in self._alerts(detector)),
            outlooks=dict(self._outlooks(now)),
            baseline=status.baseline(self._quality, self._predictions),
            notes=tuple(status.notes(self._quality, self._predictions)),
        )

    def _alerts(self, detector: Detector) -> list[Alert]:
        alerts = detector.incidents.alerts()
        in_report = detector is self._quality and not self._live
        return self._coverage.added_to(alerts) if in_report else alerts

    def _outlooks(self, now: float) -> Iterator[tuple[str, Outlook]]:
        count, recent = self._count(self._predictions), self._predictions.recent
        spans = (
            {span.name: span.rows for span in self._settings.window} if self._live else {"all": 0}
        )
        plan = None if self.withheld else self._quality.plan
        for name, rows in spans.items() if count else ():
            if name in self._windows:
                buckets = self._windows[name].current(count, now)
            else:
                buckets = [Bucket.of(recent.between(count - rows, count))]
            yield name, outlook(buckets, self._encoder.classes.names, plan)

    def _parts(self) -> dict[str, Any]:
        """The whole state, each part under a name that changes whenever its content does."""
        states = {detector.kind: detector.state() for detector in self._detectors}
        given = self._given, self._settings.baseline
        names = self._encoder.to_plain()
        groups: dict[str, Any] = {
            detector.kind: detector.fixed_parts() for detector in self._detectors
        }
        groups |= {f"window/{name}": window.parts() for name, window in self._windows.items()}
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
