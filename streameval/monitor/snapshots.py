"""Take snapshots that are as fresh as they can be without slowing ingest.

A small monitor is exact at every read. Where a pipeline drives a large one, reading gets about a
tenth of the time: whole models come first, and slices are brought up to date a model at a time.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from time import monotonic, thread_time

from streameval.monitor.cardinality_limits import MISSING
from streameval.monitor.core import Core
from streameval.monitor.model import ModelTracker
from streameval.settings.evaluation import evaluation_options
from streameval.snapshot import Snapshot
from streameval.status import ModelJoinStatus, ModelStatus, SourceStatus

_REST_PER_SECOND_WORKED = 10
_FREE_SECONDS = 0.03  # a snapshot this cheap is simply taken again
_SLICE_SECONDS = 0.06  # what one snapshot may spend on slices
_BEHIND_SECONDS = 60
_UNCHANGED_SECONDS = 0.5  # windows move even when nothing arrives


class Snapshots:
    def __init__(self, core: Core, paced: bool) -> None:
        self._core, self._paced = core, paced
        self.sources: Sequence[SourceStatus] = ()
        self.catching_up = paced
        self._caught_up_at = -inf
        self._last: Snapshot | None = None
        self.cost = 0.0
        self._seen: object = None
        self._resting_until = -inf
        self._slices_lag = False
        self._slices_resting_until = -inf

    def note_backlog(self, behind: bool, now: float) -> None:
        """Under steady load a source is often a moment behind, which must not silence an alert."""
        if not behind:
            if self.catching_up:
                self.hurry()  # Figures from the middle of a backlog are not worth keeping.
            self._caught_up_at = now
        self.catching_up = now - self._caught_up_at > _BEHIND_SECONDS

    def recent(self) -> Snapshot | None:
        """The last snapshot, if it was too costly to take another yet. Needs no lock."""
        return self._last if monotonic() < self._resting_until else None

    def hurry(self) -> None:
        """The next read must show a change that a user is waiting for."""
        self._resting_until = -inf

    def take(self, now: float) -> Snapshot:
        core = self._core
        core.flush(now)
        seen = (core.revision, self.sources, self.catching_up)
        if self._last and seen == self._seen and 0 <= now - self._last.time < self._grace():
            return self._last
        began = thread_time()
        self._last, self._seen = self._build(now), seen
        self.cost = thread_time() - began
        if self._paced and self.cost > _FREE_SECONDS:
            self._resting_until = monotonic() + self.cost * _REST_PER_SECOND_WORKED
        return self._last

    def _grace(self) -> float:
        return _UNCHANGED_SECONDS if self._paced else 1e-9

    def work_ahead(self, now: float) -> None:
        """Refresh the stalest model's slices, once snapshots have proved unable to do them all."""
        if self._slices_lag and monotonic() >= self._slices_resting_until:
            began = thread_time()
            self._refresh_slices(self._stalest_first()[0], now)
            rest = (thread_time() - began) * _REST_PER_SECOND_WORKED
            self._slices_resting_until = monotonic() + max(rest, 1 / len(self._core.models))
            self._seen = None

    def _stalest_first(self) -> list[ModelTracker]:
        return sorted(self._core.models.values(), key=lambda model: model.slices.refreshed_at)

    def _refresh_slices(self, model: ModelTracker, now: float) -> None:
        model.slices.refresh(model.context(now), now)
        if self._paced:
            # Computed here, their cost is paced too, and a scrape only has to print them.
            for result in model.slices.results:
                if result.window:
                    result.accuracy  # noqa: B018

    def _refresh(self, now: float) -> None:
        for model in self._core.models.values():
            model.whole.refresh(model.context(now), now)
        began = thread_time()
        for model in self._stalest_first():
            if self._paced and thread_time() - began > _SLICE_SECONDS:
                self._slices_lag = True
                return
            self._refresh_slices(model, now)
        self._slices_lag = self._paced and thread_time() - began > _SLICE_SECONDS

    def _build(self, now: float) -> Snapshot:
        core, record_counts = self._core, self._core.record_counts
        join = core.join_status()
        self._refresh(now)
        trackers = dict(sorted(core.models.items()))
        models = {
            name: replace(
                self._status(model, now, join.models.get(name) if join else None),
                timezone=model.settings.timezone,
                options=evaluation_options(model.settings),
            )
            for name, model in trackers.items()
        }
        look = core.comparer.look(
            now, lambda name: trackers[name].comparison_context(now), self._paced
        )
        evaluated = sum(model.counters.evaluated for model in trackers.values())
        return Snapshot(
            now,
            [result for model in trackers.values() for result in model.results],
            models,
            record_counts.records(evaluated, sum(model.pending for model in models.values()), join),
            record_counts.rejections(),
            record_counts.ignored_values(),
            [
                replace(each, records=each.records or record_counts.read.get(each.name, 0))
                for each in self.sources
            ],
            join,
            dict(record_counts.limits_hit),
            [*(join.notes if join else ()), *self._absent_fields(), *core.comparer.unmatched()],
            record_counts.losses(),
            compare=look,
        )

    def _status(
        self, model: ModelTracker, now: float, joined: ModelJoinStatus | None
    ) -> ModelStatus:
        status, context = model.status(now, self.catching_up, joined), model.context(now)
        return model.causes.added_to(status, model.whole.results[0], context, now, not self._paced)

    def _absent_fields(self) -> list[str]:
        found: dict[str, bool] = {}
        for model in self._core.models.values():
            for key in model.slices.names():
                found[key.field] = found.get(key.field, False) or key.value != MISSING
        return [f"No record has a value for --by {name}." for name in found if not found[name]]
