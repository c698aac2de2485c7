"""On the driver: the label wait, kept as counts and summaries for each step of time.

Spark need not say which rows expired. Each step knows how many of its predictions still lack a
label and, under ``assume_label``, what they would all count as if their wait ended now. A label
that comes after its step has ended arrives as a negative count, which undoes the expiry.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from math import inf
from typing import Any

import msgspec
import numpy as np

from streameval.integrations.spark.aggregate import (
    Aggregate,
    BucketSummaries,
    CountKey,
    SummaryBySlice,
)
from streameval.integrations.spark.eviction import EvictionClock
from streameval.integrations.spark.job import Job
from streameval.integrations.spark.label_checks import LabelDelays, maturity_note
from streameval.integrations.spark.options import SOURCES
from streameval.join.counts import JoinCounts, ModelCounts, id_shape
from streameval.join.label_bias import FlaggedLabels
from streameval.join.maturity import assumed_early_note
from streameval.join.watermarks import Watermarks
from streameval.status import LABEL_DELAY_BOUNDS_SECONDS, JoinStatus, ModelJoinStatus
from streameval.utils import codec
from streameval.utils.codec import Changes

# Counts that are kept by step, and what each becomes when the step's wait ends.
_ENDINGS = {
    "waiting": "expired",
    "waiting_labels": "expired_labels",
    "waiting_flagged": "flagged_assumed",
}
_HISTOGRAMS = ("predictions_read", "labels_read", "prediction_times", "label_delays")
_STATE = "state"

_KeyedCounts = list[tuple[CountKey, int]]


class _StoredLabelExpiry(msgspec.Struct):
    totals: _KeyedCounts
    steps: _KeyedCounts
    progress: float | None
    watermarks: dict[str, Any]
    eviction: EvictionClock
    id_shapes: dict[str, str]  # by role
    last_label_time: float | None
    undone: _KeyedCounts = []
    delays: dict[str, LabelDelays] = {}  # by model


class LabelExpiry:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.progress: float | None = None
        self.eviction = EvictionClock()
        self._watermarks = Watermarks(job.settings, SOURCES)
        self._totals: Counter[CountKey] = Counter()
        self._undone: Counter[CountKey] = Counter()  # what was taken back from each total
        self._steps: Counter[CountKey] = Counter()
        self._held: dict[tuple[str, int], bytes] = {}  # by model and step
        self._changed: set[tuple[str, int]] = set()
        self._delays: dict[str, LabelDelays] = {}
        self._id_shapes: dict[str, str] = {}
        self._last_label_time: float | None = None

    def add(self, aggregate: Aggregate, now: float) -> None:
        job, unmatched = self._job, self._unmatched_labels()
        for key, count in aggregate.counts.items():
            if key.name in _ENDINGS:
                self._steps[key] += count
                self._totals[key._replace(bucket=0)] += count
            elif key.name not in _HISTOGRAMS:
                self._count(key, count)
        self._id_shapes |= aggregate.id_shapes
        for role in SOURCES.values():
            if steps := aggregate.histograms(f"{role}_read")[""]:
                self.eviction.note(job, role, steps)
                # A watermark takes the records' times, and needs only the sign of this balance.
                untimed = aggregate.counts[CountKey(f"{role}_untimed")]
                lead = int(np.clip(sum(steps.values()) - 2 * untimed, -100, 100))
                timed = np.repeat([True, False], [max(lead, 0) + 1, max(-lead, 0) + 1])
                times = np.where(timed, aggregate.latest.get(CountKey(role), -inf), now)
                self._watermarks.note(role, role, None, times, now, timed)
                self._last_label_time = now if role == "labels" else self._last_label_time
        progress = self._watermarks.for_predictions(None, now)
        if progress > (-inf if self.progress is None else self.progress):
            self.progress = progress
        if job.live:
            orphans = self._unmatched_labels() - unmatched if self._is_dropping else 0
            by_model = aggregate.histograms("label_delays")
            time = self._watermarks.slowest_labels(None)[0]
            for model in aggregate.models() | self._delays.keys():
                delays = self._delays.setdefault(model, LabelDelays())
                delays.add(job, model, by_model[model], orphans, time)

    @property
    def _is_dropping(self) -> bool:
        return self.eviction.clock > self.eviction.first_drop(self._job)

    def _count(self, key: CountKey, count: int) -> None:
        self._totals[key] += count
        self._undone[key] -= min(count, 0)

    def _unmatched_labels(self) -> int:
        return self._totals[CountKey("waiting_labels")] + self._totals[CountKey("expired_labels")]

    def hold(self, model: str, step: int, summaries: SummaryBySlice) -> None:
        key = model, step
        part = (
            BucketSummaries.from_bytes(self._held[key]) if key in self._held else BucketSummaries()
        )
        part.add(summaries, (step + 1) * self._job.step_seconds)
        self._held[key] = part.to_bytes()
        self._changed.add(key)
        self._totals[CountKey("held", model)] += summaries[None].outcomes

    def release(self) -> Iterator[tuple[str, SummaryBySlice, float]]:
        """End the waits that are over. Gives the outcomes that now count, and from when."""
        job = self._job
        models = {key.model for key in self._steps} | {model for model, _ in self._held}
        first_open = {name: job.first_open_step(name or None, self.progress) for name in models}
        for key in [key for key in self._steps if key.bucket < first_open[key.model]]:
            count = self._steps.pop(key)
            assumed = key.name == "waiting" and job.assumes(key.model)
            self._totals[key._replace(bucket=0)] -= count
            self._count(CountKey("assumed" if assumed else _ENDINGS[key.name], key.model), count)
        for model, step in sorted(key for key in self._held if key[1] < first_open[key[0]]):
            summaries = BucketSummaries.from_bytes(self._held.pop((model, step))).summaries()
            self._changed.add((model, step))
            self._totals[CountKey("held", model)] -= summaries[None].outcomes
            yield model, summaries, float(job.end_of_wait(model, np.array(step)))

    def status(self, models: list[str]) -> JoinStatus:
        def total(name: str) -> int:
            return self._totals[CountKey(name)]

        unmatched = total("unmatched_labels") + total("waiting_labels")
        counts = JoinCounts(matched_labels=total("matched_labels"), last_ids=self._id_shapes)
        counts.labels_since_match = 0 if counts.matched_labels else unmatched
        notes = [counts.no_match_note(), self._assumed_early_note()]
        for model in models:
            notes.append(maturity_note(self._job, model, self._totals[CountKey("held", model)]))
            if model in self._delays and self._is_dropping and not self._job.assumes(model):
                notes.append(self._delays[model].note(self._job, model))
        return JoinStatus(
            models={model: self._model_status(model) for model in models},
            duplicates=total("duplicates"),
            # A label that outlives its prediction, and then matches a copy of it, counts once.
            matched_labels=counts.matched_labels
            + min(unmatched, 0)
            + min(total("expired_labels"), 0),
            unmatched_labels=max(unmatched, 0),
            expired_labels=max(total("expired_labels"), 0),
            effective_wait_seconds=self._job.settings.label_wait,
            last_label_time=self._last_label_time,
            undone=self._undone_of(""),
            notes=tuple(filter(None, notes)),
        )

    def _undone_of(self, model: str) -> dict[str, int]:
        return {key.name: count for key, count in (+self._undone).items() if key.model == model}

    def _model_status(self, model: str) -> ModelJoinStatus:
        def total(name: str, bucket: int = 0) -> int:
            return self._totals[CountKey(name, model, bucket)]

        assumes = self._job.assumes(model)
        return ModelJoinStatus(
            pending=total("held" if assumes else "waiting"),
            labelled=total("labelled"),
            # A report assumes at once what a stream holds back.
            assumed=total("waiting" if assumes and not self._job.live else "assumed"),
            expired=total("expired"),
            delay_counts=tuple(
                total("delays", n) for n in range(len(LABEL_DELAY_BOUNDS_SECONDS) + 1)
            ),
            delay_sum_seconds=total("delay_ms") / 1000,
            undone=self._undone_of(model),
        )

    def _assumed_early_note(self) -> str | None:
        job = self._job
        if job.live or not job.timed:
            return None
        labels_end = self._watermarks.slowest_labels(None)[0]
        early = sum(
            count
            for key, count in self._steps.items()
            if key.name == "waiting" and job.assumes(key.model) and key.model not in job.maturity
            if not key.bucket < job.first_open_step(key.model, labels_end)
        )
        return assumed_early_note(early)

    def withheld(self, model: str, classes: tuple[str, ...]) -> str | None:
        """Why a model's figures would mislead, given the classes that its labels have had."""

        def total(name: str) -> int:
            return self._totals[CountKey(name, model)]

        assumed = self._job.settings.for_model(model).assume_label
        if assumed is None:
            counts = ModelCounts(accepted=total("predictions"), labelled=total("labelled"))
            counts.add_classes(classes, ())
            return counts.one_sided_note()
        flagged = FlaggedLabels(
            flagged_labelled=total("flagged_labelled"),
            flagged_assumed=total("flagged_assumed" if self._job.live else "waiting_flagged"),
            others_labelled=total("others_labelled"),
        )
        delays = self._delays.get(model, LabelDelays())
        return flagged.note(assumed) or delays.note(self._job, model)

    def changes(self) -> Changes:
        changed, self._changed = self._changed, set()
        totals, steps, undone = (
            [item for item in each.items() if item[1]]
            for each in (self._totals, self._steps, self._undone)
        )
        saved = _StoredLabelExpiry(
            totals,
            steps,
            self.progress,
            self._watermarks.save(),
            self.eviction,
            self._id_shapes,
            self._last_label_time,
            undone,
            self._delays,
        )
        held: Changes = {json.dumps(key): self._held.get(key) for key in changed}
        return held | {_STATE: codec.encode(saved)}

    def restore(self, entries: Mapping[str, bytes]) -> None:
        plain = codec.decode(entries[_STATE])
        saved = msgspec.convert(
            _from_format_1(*plain) if isinstance(plain, list) else plain, _StoredLabelExpiry
        )
        self._totals, self._steps, self._undone = (
            Counter(dict(each)) for each in (saved.totals, saved.steps, saved.undone)
        )
        self.progress, self.eviction, self._delays = saved.progress, saved.eviction, saved.delays
        self._id_shapes, self._last_label_time = saved.id_shapes, saved.last_label_time
        self._watermarks.restore(saved.watermarks)
        self._held = {tuple(json.loads(k)): part for k, part in entries.items() if k != _STATE}


def _from_format_1(
    counts: list[Any], clocks: list[Any], ids: dict[str, str], last_label_time: float | None
) -> dict[str, Any]:
    progress, watermarks, clock, marks = clocks
    return {
        "totals": counts[0],
        "steps": counts[1],
        "progress": progress,
        "watermarks": watermarks,
        "eviction": {"clock": clock, "marks": marks, "first_clock": min(clock, 1)},
        "id_shapes": {role: id_shape(each) for role, each in ids.items()},
        "last_label_time": last_label_time,
    }
