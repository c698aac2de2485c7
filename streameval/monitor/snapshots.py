"""Take snapshots that are as fresh as they can be without slowing ingest.

A small monitor is exact at every read. Where a pipeline drives a large one, whole models get up to
a fifth of the time. So do slices, whose share adds up between reads, and which go a model at a
time. Until the first backlog is read no figure is current, so both get a fifth of that.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from time import monotonic, thread_time

from streameval.monitor.cardinality_limits import MISSING
from streameval.monitor.core import Core
from streameval.monitor.model import ModelTracker
from streameval.monitor.model_status import model_status
from streameval.snapshot import Snapshot
from streameval.status import JoinStatus, SourceStatus
from streameval.utils.pacing import Pacer

_SHARE = 0.2  # of the time, for whole models and again for slices
_FREE_SECONDS = 0.03  # a snapshot this cheap is simply taken again
_MOST_SLICE_SECONDS = 1.0  # at once
_BACKLOG_SLOWING = 5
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
        self._explained_at = 0  # this revision of the core
        self._pacer = Pacer(_SHARE, free=_FREE_SECONDS)
        self._model_cost = inf  # of the last snapshot, without its slices
        self._slices_spent_until = -inf  # the time whose share they have used
        self._stale: list[ModelTracker] = []  # whose slices that snapshot did not reach

    def note_backlog(self, behind: bool, now: float) -> None:
        """Under steady load a source is often a moment behind, which must not silence an alert."""
        if not behind:
            if self.catching_up:
                self.hurry()  # Figures from the middle of a backlog are not worth keeping.
            self._caught_up_at = now
        self.catching_up = now - self._caught_up_at > _BEHIND_SECONDS

    def recent(self) -> Snapshot | None:
        """The last snapshot, if it was too costly to take another yet. Needs no lock."""
        return None if self._pacer.is_due() else self._last

    def hurry(self) -> None:
        """The next read must show a change that a user is waiting for."""
        self._pacer.end_rest()
        self._slices_spent_until = -inf

    def take(self, now: float) -> Snapshot:
        core = self._core
        core.flush(now)
        seen = (core.revision, self.sources, self.catching_up)
        grace = _UNCHANGED_SECONDS if self._paced else 1e-9
        if self._last and seen == self._seen and 0 <= now - self._last.time < grace:
            return self._last
        began, join = thread_time(), core.join_status()
        self._last = None  # So that the old summaries can go as the new ones come.
        for model in core.models.values():
            model.whole.refresh(model.context(now), now)
        self._stale = sorted(core.models.values(), key=lambda each: each.slices.refreshed_at)
        slice_cost = self._refresh_slices(now)
        self._last, self._seen = self._build(now, join), seen
        self.cost, earlier_cost = thread_time() - began, self._model_cost
        self._model_cost = self.cost - slice_cost
        if self._paced:
            # One slow snapshot has mostly done work that was due anyway, such as judging a backlog.
            self._pacer.share = _SHARE / self._slowing()
            self._pacer.note_work(min(self._model_cost, earlier_cost))
        return self._last

    def _slowing(self) -> int:
        return _BACKLOG_SLOWING if self._caught_up_at == -inf else 1

    def work_ahead(self, now: float) -> None:
        """For the next snapshot: new alerts' causes, and the slices that the last did not reach."""
        if self._paced and not self.catching_up and self._explained_at != self._core.revision:
            self._explained_at = self._core.revision
            for model in self._core.models.values():
                if model.causes.is_behind(alerts := model.alerting.alerts()):
                    model.causes.explain_ahead(alerts, model.context(now).class_map, now)
        if self._stale and self._refresh_slices(now):
            self._seen = None

    def _refresh_slices(self, now: float) -> float:
        """Those of the stale models, for as long as their share lasts. Returns the CPU time."""
        share = _SHARE / self._slowing()
        earliest = monotonic() - _MOST_SLICE_SECONDS / share
        self._slices_spent_until, cost = max(self._slices_spent_until, earliest), 0.0
        while self._stale and (not self._paced or self._slices_spent_until < monotonic()):
            began, model = thread_time(), self._stale.pop(0)
            model.slices.refresh(model.context(now), now)
            if self._paced:
                # Computed here, their cost is paced too, and a scrape only has to print them.
                model.slices.compute_headlines()
            cost += thread_time() - began
            if cost > _FREE_SECONDS:
                self._slices_spent_until += (thread_time() - began) / share
        return cost

    def _build(self, now: float, join: JoinStatus | None) -> Snapshot:
        core, record_counts = self._core, self._core.record_counts
        trackers, joined = dict(sorted(core.models.items())), join.models if join else {}
        models = {
            name: model_status(
                model, now, self.catching_up, joined.get(name), waits=not self._paced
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
            [*(join.notes if join else ()), *self._field_notes(), *core.comparer.unmatched()],
            record_counts.losses(),
            compare=look,
        )

    def _field_notes(self) -> list[str]:
        found: dict[str, bool] = {}
        for model in self._core.models.values():
            for key in model.slices.names():
                found[key.field] = found.get(key.field, False) or key.value != MISSING
        absent = [f"No record has a value for --by {name}." for name in found if not found[name]]
        return [*absent, *dict.fromkeys(note for each in self.sources for note in each.notes)]
