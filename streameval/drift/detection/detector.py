"""Learns a baseline from one stream of rows, judges the rest against it, and keeps the incidents.

Everything happens at fixed row numbers, so neither batching nor a restart changes a verdict.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from time import time as wall_clock
from typing import Any, Literal

import msgspec
import numpy as np

from streameval.batch import Array
from streameval.drift.band.hours import DAY, HOUR
from streameval.drift.detection.cusum import FURTHER_FALL
from streameval.drift.detection.cusum_group import CusumGroup
from streameval.drift.detection.incidents import Incident, Incidents, is_model_wide, log_alert
from streameval.drift.detection.signal_tests import Rise, SignalTests
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.encoding.encoder import Encoder
from streameval.drift.encoding.recent_rows import KEPT_ROWS, RecentRows
from streameval.drift.signals.blocks import SignalChange, SignalEvent, SignalKey
from streameval.metrics.angles import angle
from streameval.settings.schema import Settings
from streameval.status import Alert, Explanation, Resolution

FIRST_BASELINE_ROWS = 512
_LONGEST_STEP = 32_768
# Every pass over the signals has a fixed cost, so rows gather for one, up to about this many.
_PASS_ROWS = 2**17
# Rows since a whole-model test passed this level stay out of the baseline until it falls back.
_WARNING_LEVEL = 4.0
# A drop that a baseline can show at all fires within about twice its length.
_MAX_WARNING_BASELINES = 4
# A fall that deepens this soon after its alert, by both measures, is still the same fall.
_UNFOLDING_ROWS, _UNFOLDING_SECONDS = 1_500, 300
# Of the time that a baseline covers, the part in which labels may prove wrong.
_HARMLESS_SHARE = 0.02


class LearningProgress(msgspec.Struct):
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
    mild_depth: float  # the angle up to which an incident may turn out to be normal

    def __init__(self, model: str, settings: Settings, encoder: Encoder, live: bool) -> None:
        self.model, self.settings, self.encoder = model, settings, encoder
        self.live = live
        self.recent = RecentRows()
        self.progress = LearningProgress()
        self.incidents = Incidents()
        self.baseline = CodedRows()
        self.tests = self._new_tests()
        self.grouped = False  # the order of the rows follows their classes, not time
        self.now: float | None = None  # in a live stream
        self.judged = 0

    def _new_tests(self) -> SignalTests:
        has_band = self.settings.drift_detector == "cusum" or self.kind == "prediction"
        return SignalTests(self.settings.timezone, self.progress.given, has_band)

    @property
    def groups(self) -> dict[str, CusumGroup]:
        return self.tests.groups

    def fit(self) -> dict[str, CusumGroup]:
        """Groups for the current baseline."""
        raise NotImplementedError

    def view(self, rows: CodedRows) -> CodedRows:
        """The rows with the columns that the groups count."""
        raise NotImplementedError

    def explain(
        self, key: SignalKey, onset: int, stop: int, time: float | None
    ) -> Explanation | None:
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
        if self.judged < self.recent.end:
            self.judge(self.recent.end)
        self.recent.trim()

    def take_in(self, rows: CodedRows) -> None:
        self.recent.append(rows)

    def judge(self, end: int) -> None:
        """Move every group up to row ``end``, handling each change in the order it happened."""
        for stop, changes in self.tests.run(self.recent, self.view, self.judged, end):
            self.judged = max(self.judged, stop)
            for change in changes:
                if change.event.is_fall:
                    self.fired(change, stop)
            if recoveries := {each.key: each for each in changes if not each.event.is_fall}:
                self._resolve_recovered(stop, recoveries)
            if self.tests.band.hours_to_fit <= 0:
                self.tests.fit_band(self.incidents.open)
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
            if stale:
                self.tests.forget_band()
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
        self.progress.label_coverage = None  # until it is next known
        self.tests.use(self.fit() if len(self.baseline) else {})

    def start_over(self, given: CodedRows | None = None) -> None:
        """Close every incident, and judge against ``given`` or else the rows to come."""
        end = self.recent.end
        for incident in list(self.incidents.open):
            self._resolve(incident, end, "reset")
        revision = self.progress.revision
        self.progress = LearningProgress(
            end, end, end + FIRST_BASELINE_ROWS, end, bool(given), revision
        )
        self.tests, self.grouped, self.judged = self._new_tests(), False, end
        self.use(given or CodedRows())

    def discount(self, first: float, last: float) -> None:
        """Drop the baseline, or close the incidents, that rest on rows between these times."""
        progress, end = self.progress, self.recent.end

        def time_at(row: int, unknown: float) -> float:
            return self.recent.time_at(row) or self.tests.band.history.time_at(row) or unknown

        stop = min(progress.learned_to, progress.origin + self.full_baseline)
        since, until = time_at(progress.origin, first), time_at(stop, math.inf)
        overlap = min(last, until) - max(first, since)
        if not (progress.given or overlap < _HARMLESS_SHARE * (until - since) < math.inf):
            self.start_over()
            return
        if last > time_at(progress.learned_to, -math.inf):
            progress.learned_to = end
        for incident in list(self.incidents.open):
            fired = time_at(incident.alert.fired_at_outcome, math.inf)
            if time_at(incident.onset, -math.inf) <= last and fired >= first:
                self._resolve(incident, end, "reset")
                self._forget_evidence(incident, end)

    def learn_band(self, given: CodedRows, times: Array) -> None:
        """Take the patterns and variation from a baseline file's rows."""
        order = times.argsort(stable=True)[: np.count_nonzero(~np.isnan(times))]
        if self.groups and len(order) and not self.tests.band.normal.hours.any():
            self.tests.load_band(self.view(given[order]), times[order])

    def window(self, onset: int, stop: int) -> CodedRows:
        """The rows from ``onset`` to ``stop``, or as many as are sure to be kept."""
        return self.recent.between(max(onset, self.oldest_kept()), stop)

    def oldest_kept(self) -> int:
        return max(self.judged - KEPT_ROWS, self.progress.origin)

    def fired(self, change: SignalChange, count: int) -> None:
        """Open an incident for a signal that fell, or add it to one."""
        incidents = self.incidents.open
        own = [
            each
            for each in incidents
            if each.key == change.key and change.event == SignalEvent.WORSENED
        ]
        for incident in own or incidents:
            if change.onset <= incident.alert.fired_at_outcome:
                incident.add(change.key)
                return
        covering = own or [each for each in incidents if self.covers(each, change.key)]
        if not covering and self.rise(change.key, change.onset, count) is None:
            self.tests.dismiss(change.key, count)  # No kept row is left to show it.
            return
        if not covering:
            self.fired_alone(change, count)
            return
        incident = covering[-1]
        worse = (
            key
            for key in self.wider(change.key)
            if self._fell_further(key, incident, change.onset, count)
        )
        key = change.key if own else next(worse, None)
        if key is None or self._is_unfolding(incident, change.onset):
            incident.add(change.key)
            return
        opened = self.open_incident(key, change, count)
        if is_model_wide(key) or key == incident.key or self.kind == "prediction":
            opened.first_onset, opened.members = (
                incident.began,
                list(dict.fromkeys(opened.members + incident.members)),
            )
            # The series of an announced alert must not drop to 0 in between.
            opened.announced = incident.announced
            self._resolve(incident, count, "superseded")

    def covers(self, incident: Incident, key: SignalKey) -> bool:
        """Whether a signal's fall is part of an open incident unless it is a further one."""
        return True

    def wider(self, key: SignalKey) -> tuple[SignalKey, ...]:
        """The signals that an alert for this one could be named after, the widest first."""
        return (key,)

    def fired_alone(self, change: SignalChange, count: int) -> None:
        self.open_incident(change.key, change, count)

    def _is_unfolding(self, incident: Incident, onset: int) -> bool:
        fired = incident.alert.fired_at_outcome
        then, now = self.recent.time_at(fired), self.recent.time_at(onset)
        return onset - fired < _UNFOLDING_ROWS and (
            not then or not now or now - then < _UNFOLDING_SECONDS
        )

    def _fell_further(self, key: SignalKey, incident: Incident, onset: int, count: int) -> bool:
        """Whether the rows since ``onset`` are clearly worse than each half of the incident."""
        start = max(incident.onset, self.oldest_kept())
        edges = start, (start + onset) // 2, onset, count
        *before, now = (self.rise(key, *part) for part in pairwise(edges))
        return now is not None and all(
            each is not None
            and now.angle - each.angle
            > max(2 * FURTHER_FALL, now.tolerance) + 4 * math.hypot(now.error, each.error)
            for each in before
        )

    def rise(self, key: SignalKey, start: int, stop: int) -> Rise | None:
        """How far a signal's failure rate was above its usual one, in rows that are kept."""
        rows, start = self.window(start, stop), max(start, self.oldest_kept())
        return self.tests.rise(key, self.view(rows), start) if rows else None

    def open_incident(self, key: SignalKey, change: SignalChange, count: int) -> Incident:
        if not self.tests.is_active(key):
            self.tests.force(key, self.view(self.window(change.onset, count)), change.onset, count)
        time = self.recent.time_at(change.onset) or self.tests.band.history.time_at(change.onset)
        explanation = self.explain(key, change.onset, count, time)
        assert explanation is not None
        alert = Alert(
            *(self.model, key.slice, key.metric, count, None, explanation),
            kind=self.kind,
            class_name=key.class_name,
            fired_at=self.recent.time_at(count, known=True),
        )
        incident = self.incidents.start(alert, key, change.onset)
        incident.add(change.key)
        log_alert(alert, self.live)
        return incident

    def _resolve(self, incident: Incident, count: int, resolution: Resolution) -> None:
        by_user = resolution in ("reset", "unwatched") and self.live
        time = (self.now or wall_clock()) if by_user else self.recent.time_at(count, known=True)
        self.incidents.resolve(incident, count, time, resolution, self.recent.time_at(count))
        log_alert(self.incidents.closed[-1], self.live)

    def _explain_again(self, incident: Incident, stop: int) -> None:
        if stop > incident.explained_to:
            incident.explained_to = stop
            newer = self.explain(
                incident.key, incident.onset, stop, incident.alert.explanation.onset_time
            )
            if newer and not math.isnan(newer.current):
                incident.alert = replace(incident.alert, explanation=newer)

    def refresh_explanations(self) -> None:
        """The rows that raised an alert were a bad run; later ones give a fairer figure."""
        for incident in self.incidents.open:
            if self.tests.is_active(incident.key):
                recovering_from = self.tests.recovering_from(incident.key, self.judged)
                explained = min(incident.explained_to - incident.onset, KEPT_ROWS)
                if recovering_from > incident.explained_to + explained // 4:
                    self._explain_again(incident, recovering_from)

    def _resolve_recovered(self, count: int, recoveries: Mapping[SignalKey, SignalChange]) -> None:
        for incident in list(self.incidents.open):
            last = recoveries.get(incident.key)
            if last and not self.tests.is_active(incident.key):
                self._explain_again(incident, last.onset)
            if not incident.lasts(self.tests.is_active):
                silent = all(each.event == SignalEvent.SILENT for each in recoveries.values())
                self._resolve(incident, count, "no_data" if silent else "recovered")
                self.progress.learned_to = count
                self._forget_evidence(incident, count)

    def _forget_evidence(self, resolved: Incident, count: int) -> None:
        """What slower signals gathered during an incident must not raise it a second time."""
        others, alert = self.incidents.open, self.incidents.closed[-1]
        own = set(resolved.members).difference(*(other.members for other in others))
        self.tests.clear(lambda key: key in own if others else not self.keeps(key), count)
        for group in () if others else self.groups.values():
            group.position = count
        facts, fired = alert.explanation, alert.fired_at or math.inf
        depth = abs(angle(facts.current) - angle(facts.baseline))
        earlier = (each for each in self.incidents.closed[:-1] if each.resolution == "recovered")
        days = [(fired - (each.fired_at or 0)) / (DAY * HOUR) for each in earlier]
        mild = (
            depth <= self.mild_depth
            and resolved.first_onset is None
            and alert.resolution == "recovered"
        )
        signals = self.tests.band.select(own.__contains__ if others else resolved.covers)
        self.tests.band.close(signals, resolved.key, resolved.began, depth if mild else None, days)

    def keeps(self, key: SignalKey) -> bool:
        """Whether a signal keeps its state when the last incident is resolved."""
        return False

    def fixed_parts(self) -> dict[str, Any]:
        """The bulky state, under names that change whenever the content does."""
        parts = {f"rows/{name}": part for name, part in self.recent.parts().items()}
        name, band = self.tests.band.part()
        revision = self.progress.revision
        return parts | {
            f"baseline/{revision}": self.baseline.columns,
            f"band/{revision}/{name}": band,
        }

    def state(self) -> dict[str, Any]:
        kept = {"progress": self.progress, "incidents": self.incidents, "grouped": self.grouped}
        return kept | self.tests.state()

    def restore(self, state: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
        self.progress = msgspec.convert(state["progress"], LearningProgress)
        self.incidents = msgspec.convert(state["incidents"], Incidents)
        self.recent.restore(part for name, part in parts.items() if name.startswith("rows/"))
        self.baseline = CodedRows(parts[f"baseline/{self.progress.revision}"])
        band = next((part for name, part in parts.items() if name.startswith("band/")), None)
        self.tests = self._new_tests()
        self.tests.restore(self.fit() if len(self.baseline) else {}, state, band)
        self.judged = self.recent.end
        self.grouped = state["grouped"]
        # New settings may have taken away the signals that held an incident open.
        for incident in [
            each for each in self.incidents.open if not each.lasts(self.tests.is_active)
        ]:
            self._resolve(incident, self.recent.end, "unwatched")
