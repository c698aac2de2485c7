"""Turns the changes of signals into incidents, each with one alert."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from time import time as wall_clock
from typing import Any

from streameval.drift.band.hours import DAY, HOUR
from streameval.drift.detection.cusum import FURTHER_FALL
from streameval.drift.detection.incidents import Incident, is_model_wide
from streameval.drift.detection.learner import Learner
from streameval.drift.detection.signal_tests import Rise
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.encoding.recent_rows import KEPT_ROWS
from streameval.drift.signals.blocks import SignalChange, SignalEvent, SignalKey
from streameval.metrics.angles import angle
from streameval.status import Alert, Explanation, Resolution

# A fall that deepens this soon after its alert, by both measures, is still the same fall.
_UNFOLDING_ROWS, _UNFOLDING_SECONDS = 1_500, 300
# Of the time that a baseline covers, the part in which labels may prove wrong.
_HARMLESS_SHARE = 0.02


class Detector(Learner):
    mild_depth: float  # the angle up to which an incident may turn out to be normal

    def explain(
        self, key: SignalKey, onset: int, stop: int, time: float | None
    ) -> Explanation | None:
        raise NotImplementedError

    def handle(self, changes: Sequence[SignalChange], count: int) -> None:
        for change in changes:
            if change.event.is_fall:
                self.fired(change, count)
        if recoveries := {each.key: each for each in changes if not each.event.is_fall}:
            self._resolve_recovered(count, recoveries)

    def fired(self, change: SignalChange, count: int) -> None:
        """Open an incident for a signal that fell, or add it to one."""
        incidents = self.incidents.open
        worsened = change.event == SignalEvent.WORSENED
        own = [each for each in incidents if worsened and each.key == change.key]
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
        wider = self.wider(change.key)
        worse = (key for key in wider if self._fell_further(key, incident, change.onset, count))
        key = change.key if own else next(worse, None)
        if key is None or self._is_unfolding(incident, change.onset):
            incident.add(change.key)
            return
        opened = self.open_incident(key, change, count)
        if is_model_wide(key) or key == incident.key or self.kind == "prediction":
            opened.first_onset = incident.began
            opened.members = list(dict.fromkeys(opened.members + incident.members))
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
        soon = not then or not now or now - then < _UNFOLDING_SECONDS
        return soon and onset - fired < _UNFOLDING_ROWS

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
        self.tests.band.restart_fall(key, change.onset)
        time = self.recent.time_at(change.onset) or self.tests.band.history.time_at(change.onset)
        explanation = self.explain(key, change.onset, count, time)
        assert explanation is not None
        alert = Alert(
            *(self.model, key.slice, key.metric, count, None, explanation),
            kind=self.kind,
            class_name=key.class_name,
            fired_at=self.recent.time_at(count, known=True),
        )
        incident = self.incidents.start(alert, key, change.onset, self.live)
        incident.add(change.key)
        return incident

    def _resolve(self, incident: Incident, count: int, resolution: Resolution) -> None:
        by_user = resolution in ("reset", "unwatched") and self.live
        time = (self.now or wall_clock()) if by_user else self.recent.time_at(count, known=True)
        end_time = self.recent.time_at(count)
        self.incidents.resolve(incident, count, time, resolution, self.live, end_time)

    def _explain_again(self, incident: Incident, stop: int) -> None:
        if stop > incident.explained_to:
            incident.explained_to = stop
            time = incident.alert.explanation.onset_time
            newer = self.explain(incident.key, incident.onset, stop, time)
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
        is_plain = resolved.first_onset is None and alert.resolution == "recovered"
        mild = is_plain and depth <= self.mild_depth
        signals = self.tests.band.select(own.__contains__ if others else resolved.covers)
        self.tests.band.close(signals, resolved.key, resolved.began, depth if mild else None, days)

    def keeps(self, key: SignalKey) -> bool:
        """Whether a signal keeps its state when the last incident is resolved."""
        return False

    def start_over(self, given: CodedRows | None = None) -> None:
        for incident in list(self.incidents.open):
            self._resolve(incident, self.recent.end, "reset")
        super().start_over(given)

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

    def restore(self, state: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
        super().restore(state, parts)
        # New settings may have taken away the signals that held an incident open.
        for incident in list(self.incidents.open):
            if not incident.lasts(self.tests.is_active):
                self._resolve(incident, self.recent.end, "unwatched")
