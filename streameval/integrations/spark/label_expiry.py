"""On the driver: the label wait, kept as counts and summaries for each step of time.

Spark need not say which rows expired. Each step knows how many of its predictions still lack a
label and, under ``assume_label``, what they would all count as if their wait ended now.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from math import floor, inf

from streameval.integrations.spark.aggregate import Aggregate, CountKey, Part, Summaries
from streameval.integrations.spark.job import Job
from streameval.integrations.spark.options import SOURCES
from streameval.join.counts import JoinCounts, ModelCounts
from streameval.join.watermarks import Watermarks
from streameval.status import LABEL_DELAY_BOUNDS_SECONDS, JoinStatus, ModelJoinStatus
from streameval.utils import codec
from streameval.utils.codec import Changes

_STEPPED = ("waiting", "waiting_labels")


class LabelExpiry:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.progress: float | None = None
        self._sources = Watermarks(job.settings, SOURCES)
        self._totals: Counter[CountKey] = Counter()
        self._steps: Counter[CountKey] = Counter()
        self._held: dict[tuple[str, int], bytes] = {}  # by model and step
        self._changed: set[tuple[str, int]] = set()
        self._sample_ids: dict[str, str] = {}
        self._last_label_time: float | None = None
        self._clock = 0
        # Spark's clock at some micro-batches, each with the newest time read until the next.
        self._marks: list[list[float]] = []

    def add(self, aggregate: Aggregate, now: float) -> None:
        for key, count in aggregate.counts.items():
            if key.name in _STEPPED:
                self._steps[key] += count
                key = key._replace(bucket=0)
            self._totals[key] += count
        self._sample_ids |= aggregate.sample_ids
        for source, role in SOURCES.items():
            if (newest := aggregate.latest.get(CountKey(role))) is not None:
                self._sources.note(source, role, None, newest, now)
                self._mark(newest)
        if CountKey("labels") in aggregate.latest:
            self._last_label_time = now
        progress = self._sources.for_predictions(None, now)
        if progress > (-inf if self.progress is None else self.progress):
            self.progress = progress

    def hold(self, model: str, step: int, summaries: Summaries) -> None:
        key = model, step
        part = Part.from_bytes(self._held[key]) if key in self._held else Part()
        part.add(summaries, (step + 1) * self._job.step_seconds)
        self._held[key] = part.to_bytes()
        self._changed.add(key)
        self._totals[CountKey("held", model)] += summaries[None].outcomes

    def release(self) -> Iterator[tuple[str, Summaries, float]]:
        """End the waits that are over. Gives the outcomes that now count, and from when."""
        job = self._job
        models = {key.model for key in self._steps} | {model for model, _ in self._held}
        first_open = {name: job.first_open_step(name or None, self.progress) for name in models}
        for key in [key for key in self._steps if key.bucket < first_open[key.model]]:
            count = self._steps.pop(key)
            ending = "assumed" if self._assumes(key.model) else "expired"
            self._totals[key._replace(bucket=0)] -= count
            self._totals[CountKey(ending if key.model else "expired_labels", key.model)] += count
        for model, step in sorted(key for key in self._held if key[1] < first_open[key[0]]):
            part = Part.from_bytes(self._held.pop((model, step)))
            self._changed.add((model, step))
            summaries = part.summaries()
            self._totals[CountKey("held", model)] -= summaries[None].outcomes
            yield model, summaries, part.time + job.settings.for_model(model).label_wait

    def _assumes(self, model: str) -> bool:
        return bool(model) and self._job.settings.for_model(model).assume_label is not None

    def next_clock(self, now: float) -> int:
        """The time for Spark's watermark: now, unless that would drop rows still waited for."""
        retention = self._job.retention_seconds
        progress = -inf if self.progress is None else self.progress
        while self._marks and self._marks[0][1] + retention + self._job.step_seconds < progress:
            del self._marks[0]
        limit = self._marks[0][0] + retention if self._marks else inf
        self._clock = max(self._clock, floor(min(now, limit)))
        return self._clock

    def _mark(self, newest: float) -> None:
        if not self._marks or self._clock - self._marks[-1][0] >= self._job.step_seconds:
            self._marks.append([self._clock, newest])
        self._marks[-1][1] = max(self._marks[-1][1], newest)

    def status(self, models: list[str]) -> JoinStatus:
        def total(name: str) -> int:
            return self._totals[CountKey(name)]

        unmatched = total("unmatched_labels") + total("waiting_labels")
        tally = JoinCounts(matched_labels=total("matched_labels"), last_ids=self._sample_ids)
        tally.labels_since_match = 0 if tally.matched_labels else unmatched
        return JoinStatus(
            models={model: self._model_status(model) for model in models},
            duplicates=total("duplicates"),
            matched_labels=tally.matched_labels,
            unmatched_labels=unmatched,
            expired_labels=total("expired_labels"),
            effective_wait_seconds=self._job.settings.label_wait,
            last_label_time=self._last_label_time,
            notes=tuple(filter(None, [tally.no_match_note(), self._assumed_early_note()])),
        )

    def _model_status(self, model: str) -> ModelJoinStatus:
        def total(name: str, bucket: int = 0) -> int:
            return self._totals[CountKey(name, model, bucket)]

        # A report assumes at once what a stream holds back.
        assumed_at_once = total("waiting") if self._assumes(model) and not self._job.live else 0
        return ModelJoinStatus(
            pending=total("held" if self._assumes(model) else "waiting"),
            labelled=total("labelled"),
            assumed=total("assumed") + assumed_at_once,
            expired=total("expired"),
            delay_counts=tuple(
                total("delays", n) for n in range(len(LABEL_DELAY_BOUNDS_SECONDS) + 1)
            ),
            delay_sum_seconds=total("delay_ms") / 1000,
        )

    def _assumed_early_note(self) -> str | None:
        if self._job.live or not self._job.timed:
            return None
        labels_end = self._sources.newest("labels")
        early = sum(
            count
            for key, count in self._steps.items()
            if self._assumes(key.model)
            and not key.bucket < self._job.first_open_step(key.model, labels_end)
        )
        return JoinCounts(assumed_early=early).assumed_early_note()

    def withheld(self, model: str, classes: tuple[str, ...]) -> str | None:
        """Why a model's figures would mislead, given the classes that its labels have had."""
        if self._assumes(model):
            return None
        accepted, labelled = (self._totals[CountKey(n, model)] for n in ("predictions", "labelled"))
        tally = ModelCounts(accepted=accepted, labelled=labelled)
        tally.add_classes(classes, ())
        return tally.one_sided_note()

    def changes(self) -> Changes:
        changed, self._changed = self._changed, set()
        counts = [
            [item for item in each.items() if item[1]] for each in (self._totals, self._steps)
        ]
        clocks = self.progress, self._sources.save(), self._clock, self._marks
        state = codec.encode([counts, clocks, self._sample_ids, self._last_label_time])
        return {json.dumps(key): self._held.get(key) for key in changed} | {"state": state}

    def restore(self, entries: Mapping[str, bytes]) -> None:
        counts, clocks, self._sample_ids, self._last_label_time = codec.decode(entries["state"])
        self._totals, self._steps = (Counter({CountKey(*k): n for k, n in each}) for each in counts)
        self.progress, sources, self._clock, self._marks = clocks
        self._sources.restore(sources)
        self._held = {tuple(json.loads(k)): part for k, part in entries.items() if k != "state"}
