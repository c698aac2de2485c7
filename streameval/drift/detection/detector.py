"""Learns a baseline from one stream of rows, judges the rest against it, and keeps the incidents.

Everything happens at fixed row numbers, so neither batching nor a restart changes a verdict.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import msgspec
import numpy as np

from streameval.drift.detection.cusum_group import Change, CusumGroup
from streameval.drift.detection.incidents import Incident, Incidents, log_alert
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.encoding.encoder import Encoder
from streameval.drift.encoding.recent_rows import KEPT_ROWS, RecentRows
from streameval.drift.signals.blocks import Key
from streameval.settings.schema import Settings
from streameval.status import Alert, Explanation

FIRST_BASELINE_ROWS = 512
_LONGEST_STEP = 32_768
# Every pass over the signals has a fixed cost, so rows gather for one, up to about this many.
_PASS_ROWS = 2**17
# What a pass found past its first change is thrown away, so the next one starts short.
_ROWS_AFTER_CHANGE = 2**14
# Rows since a whole-model test passed this level stay out of the baseline until it falls back.
_WARNING_LEVEL = 4.0
# A drop that a baseline can show at all fires within about twice its length.
_MAX_WARNING_BASELINES = 4


class Progress(msgspec.Struct):
    """Row numbers that steer learning. This is a stored form."""

    origin: int = 0  # where this baseline began
    step_start: int = 0
    step_end: int = FIRST_BASELINE_ROWS
    learned_to: int = 0
    given: bool = False
    revision: int = 0  # of the baseline's rows
    label_coverage: float | None = None


class Detector:
    kind: Literal["quality", "prediction"]
    full_baseline: int

    def __init__(self, model: str, settings: Settings, encoder: Encoder, live: bool) -> None:
        self.model, self.settings, self.encoder = model, settings, encoder
        self.live = live
        self.recent = RecentRows()
        self.progress = Progress()
        self.incidents = Incidents()
        self.baseline = CodedRows()
        self.groups: dict[str, CusumGroup] = {}
        self.grouped = False  # the order of the rows follows their classes, not time
        self.label_coverage: float | None = None
        self.now: float | None = None  # stands in for the times of rows that have none
        self.judged = 0

    def fit(self) -> dict[str, CusumGroup]:
        """Banks for the current baseline."""
        raise NotImplementedError

    def view(self, rows: CodedRows) -> CodedRows:
        """The rows with the columns that the groups count."""
        raise NotImplementedError

    def explain(self, key: Key, onset: int, stop: int) -> Explanation | None:
        raise NotImplementedError

    def fired(self, change: Change, count: int) -> None:
        """Open an incident for a signal that became active, or add it to one."""
        raise NotImplementedError

    def add(self, rows: CodedRows) -> None:
        """The last rows may wait for `catch_up`."""
        progress = self.progress
        while len(rows):
            room = progress.step_end - self.recent.end
            self.take_in(rows[:room])
            rows, end = rows[room:], self.recent.end
            if end < progress.step_end:
                return
            if self.is_learning():
                self.catch_up()
                self.learn()
            elif end - self.judged >= _PASS_ROWS:
                self.catch_up()
            progress.step_start = end
            progress.step_end = end + min((end - progress.origin) // 32 * 16, _LONGEST_STEP)

    def catch_up(self) -> None:
        self.judge(self.recent.end)
        self.recent.trim()

    def take_in(self, rows: CodedRows) -> None:
        self.recent.append(rows)

    def judge(self, end: int) -> None:
        """Move every group up to row ``end``, handling each change in the order it happened."""
        reach = end
        while due := [
            group for group in self.groups.values() if group.position + group.block <= end
        ]:
            start = min(group.position for group in due)
            horizon = min(start + reach, end)
            rows = self.view(self.recent.between(start, horizon))
            scans = [(group, scan) for group in due if (scan := group.scan(rows, start))]
            crossings = (
                b.position + s.first_crossing * b.block for b, s in scans if s.first_crossing
            )
            stop = min(crossings, default=horizon)
            reach = 2 * reach if stop == horizon else _ROWS_AFTER_CHANGE
            self.judged = max(self.judged, stop)
            changes = [change for group, scan in scans for change in group.commit(scan, stop)]
            for change in changes:
                if change.active:
                    self.fired(change, stop)
            if recoveries := {each.key: each.onset for each in changes if not each.active}:
                self._resolve_recovered(stop, recoveries)
        self.judged = max(self.judged, end)

    def is_growing(self) -> bool:
        return not self.progress.given and len(self.baseline) < self.full_baseline

    def is_learning(self) -> bool:
        """Whether the end of a step may change what later rows are judged against."""
        return self.is_growing()

    def learn(self) -> None:
        """Grow the baseline as a step ends. It lags, so a drop is found before it is learned."""
        progress, end = self.progress, self.recent.end
        halfway = (progress.step_start + end) // 2
        start = max(progress.learned_to, end - KEPT_ROWS)
        growing = self.is_growing() and not self.incidents.open
        room = self.full_baseline - len(self.baseline) if growing else 0
        settled = min(halfway, self._first_suspect()) if self.groups else end
        if self.groups and room > 0:
            if settled > start and not self.looks_healthy(start):
                settled = start
            # If a test stays near its threshold without firing, the baseline overestimated
            # accuracy, so let it grow again.
            settled = max(settled, end - _MAX_WARNING_BASELINES * len(self.baseline))
        if (stop := min(settled, start + room)) > start:
            progress.learned_to = stop
            rows = self.recent.between(start, stop)
            stale = self.groups and self.supersedes(rows)
            self.use(rows if stale else CodedRows.concat([self.baseline, rows]))

    def looks_healthy(self, start: int) -> bool:
        """Whether the rows since ``start`` are fit to learn from."""
        return True

    def supersedes(self, rows: CodedRows) -> bool:
        """Whether rows that are about to be learned should replace the baseline so far."""
        return False

    def _first_suspect(self) -> int:
        cusums = next(iter(self.groups.values())).cusums
        suspects = (cusums.level > _WARNING_LEVEL) & ~cusums.active
        return int(cusums.onset[suspects].min(initial=self.recent.end))

    def use(self, baseline: CodedRows) -> None:
        self.baseline = baseline.without_blanks()
        self.progress.revision += 1
        self.progress.label_coverage = self.label_coverage
        self.refit({name: group.state() for name, group in self.groups.items()})

    def refit(self, states: Mapping[str, Any]) -> None:
        groups = self.fit() if len(self.baseline) else {}
        self.groups = {name: group for name, group in groups.items() if group.keys}
        for name in self.groups.keys() & states.keys():
            self.groups[name].adopt(states[name])

    def start_over(self, given: CodedRows | None = None) -> None:
        """Close every incident, and judge against ``given`` or else the rows to come."""
        end = self.recent.end
        for incident in list(self.incidents.open):
            self._resolve(incident, end, "closed by a new baseline")
        revision = self.progress.revision
        self.progress = Progress(end, end, end + FIRST_BASELINE_ROWS, end, bool(given), revision)
        self.groups, self.grouped = {}, False
        self.use(given or CodedRows())

    def group_of(self, key: Key) -> CusumGroup | None:
        return next((group for group in self.groups.values() if key in group.index), None)

    def is_active(self, key: Key) -> bool:
        group = self.group_of(key)
        return group is not None and bool(group.cusums.active[group.index[key]])

    def window(self, onset: int, stop: int) -> CodedRows:
        """The rows from ``onset`` to ``stop``, or as many as are sure to be kept."""
        return self.recent.between(max(onset, self.oldest_kept()), stop)

    def oldest_kept(self) -> int:
        return max(self.judged - KEPT_ROWS, self.progress.origin)

    def time_at(self, count: int) -> float | None:
        time = self.recent.time_at(count)
        return self.now if time is None else time

    def open_incident(self, key: Key, change: Change, count: int) -> None:
        explanation = self.explain(key, change.onset, count)
        assert explanation is not None
        alert = Alert(
            *(self.model, key.slice, key.metric, count, None, explanation),
            kind=self.kind,
            class_name=key.class_name,
            fired_at=self.time_at(count),
        )
        members = list(dict.fromkeys([key, change.key]))
        self.incidents.open.append(Incident(alert, key, change.onset, members, explained_to=count))
        # A report prints its alerts itself.
        log_alert(logging.WARNING if self.live else logging.DEBUG, "firing", alert, count)

    def _resolve(self, incident: Incident, count: int, why: str) -> None:
        self.incidents.resolve(incident, count, self.time_at(count))
        log_alert(logging.INFO if self.live else logging.DEBUG, why, incident.alert, count)

    def _explain_again(self, incident: Incident, stop: int) -> None:
        if stop > incident.explained_to:
            incident.explained_to = stop
            newer = self.explain(incident.key, incident.onset, stop)
            if newer and not math.isnan(newer.current):
                incident.alert = replace(incident.alert, explanation=newer)

    def refresh_explanations(self) -> None:
        """The rows that raised an alert were a bad run; later ones give a fairer figure."""
        for incident in self.incidents.open:
            group = self.group_of(incident.key)
            if group and self.is_active(incident.key):
                recovering_from = group.cusums.recovery_onset(group.index[incident.key])
                explained = min(incident.explained_to - incident.onset, KEPT_ROWS)
                if recovering_from > incident.explained_to + explained // 4:
                    self._explain_again(incident, recovering_from)

    def _resolve_recovered(self, count: int, recoveries: Mapping[Key, int]) -> None:
        for incident in list(self.incidents.open):
            if incident.key in recoveries:
                self._explain_again(incident, recoveries[incident.key])
            if not incident.lasts(self.is_active):
                self._resolve(incident, count, "resolved")
                self.progress.learned_to = count
                self._forget_evidence(incident, count)

    def _forget_evidence(self, resolved: Incident, count: int) -> None:
        """What slower signals gathered during an incident must not raise it a second time."""
        others = self.incidents.open
        own = set(resolved.members).difference(*(other.members for other in others))
        for group in self.groups.values():
            stale = [key in own if others else not self.keeps(key) for key in group.keys]
            group.cusums.clear(np.array(stale), count)
            group.position = group.position if others else count

    def keeps(self, key: Key) -> bool:
        """Whether a signal keeps its state when the last incident is resolved."""
        return False

    def fixed_parts(self) -> dict[str, Any]:
        """The bulky state, under names that change whenever the content does."""
        parts = {f"rows/{name}": part for name, part in self.recent.parts().items()}
        return parts | {f"baseline/{self.progress.revision}": self.baseline.columns}

    def state(self) -> dict[str, Any]:
        groups = {name: group.state() for name, group in self.groups.items()}
        kept = {"progress": self.progress, "incidents": self.incidents, "grouped": self.grouped}
        return kept | {"banks": groups}

    def restore(self, state: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
        self.progress = msgspec.convert(state["progress"], Progress)
        self.incidents = msgspec.convert(state["incidents"], Incidents)
        self.recent.restore(part for name, part in parts.items() if name.startswith("rows/"))
        self.baseline = CodedRows(parts[f"baseline/{self.progress.revision}"])
        for group in state["banks"].values():
            group["keys"] = msgspec.convert(group["keys"], list[Key])
        self.refit(state["banks"])
        self.judged = self.recent.end
        self.grouped = state["grouped"]
        # New settings may have taken away the signals that held an incident open.
        for incident in [each for each in self.incidents.open if not each.lasts(self.is_active)]:
            self._resolve(incident, self.recent.end, "no longer watched")
