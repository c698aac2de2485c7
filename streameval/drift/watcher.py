"""Learns a baseline from one stream of rows, judges the rest against it, and keeps the incidents.

Everything happens at fixed row numbers, so neither batching nor a restart changes a verdict.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
import numpy as np

from streameval.drift.bank import Bank, Change
from streameval.drift.frame import Key
from streameval.drift.history import KEPT_ROWS, History
from streameval.drift.incidents import Incident, Incidents, log_alert
from streameval.drift.rows import Encoder, Rows
from streameval.settings.schema import Settings
from streameval.status import Alert, Explanation

FIRST_BASELINE_ROWS = 512
_LONGEST_STEP = 32_768
# Every pass over the signals has a fixed cost, so rows gather for one, up to about this many.
_PASS_ROWS = 2**17
# What a pass found past its first change is thrown away, so the next one starts short.
_ROWS_AFTER_CHANGE = 2**14
# Rows since a whole-model test passed this level stay out of the baseline until it falls back.
_SUSPICION = 4.0
# A drop that a baseline can show at all fires within about twice its length.
_DOUBT_BASELINES = 4


@dataclass
class Progress:
    """Row numbers that steer learning."""

    origin: int = 0  # where this baseline began
    step_start: int = 0
    step_end: int = FIRST_BASELINE_ROWS
    learned_to: int = 0
    given: bool = False
    revision: int = 0  # of the baseline's rows
    label_coverage: float | None = None


class Watcher:
    kind: Literal["quality", "prediction"]
    full_baseline: int

    def __init__(self, model: str, settings: Settings, encoder: Encoder, live: bool) -> None:
        self.model, self.settings, self.encoder = model, settings, encoder
        self.live = live
        self.history = History()
        self.progress = Progress()
        self.incidents = Incidents()
        self.baseline = Rows({})
        self.banks: dict[str, Bank] = {}
        self.grouped = False  # the order of the rows follows their classes, not time
        self.label_coverage: float | None = None
        self.now: float | None = None  # stands in for the times of rows that have none
        self.judged = 0

    def fit(self) -> dict[str, Bank]:
        """Banks for the current baseline."""
        raise NotImplementedError

    def view(self, rows: Rows) -> Rows:
        """The rows with the columns that the banks count."""
        raise NotImplementedError

    def explain(self, key: Key, onset: int, stop: int) -> Explanation | None:
        raise NotImplementedError

    def fired(self, change: Change, count: int) -> None:
        """Open an incident for a signal that became active, or add it to one."""
        raise NotImplementedError

    def add(self, rows: Rows) -> None:
        """The last rows may wait for `catch_up`."""
        progress = self.progress
        while len(rows):
            room = progress.step_end - self.history.end
            self.take_in(rows.take(slice(room)))
            rows, end = rows.take(slice(room, None)), self.history.end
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
        self.judge(self.history.end)
        self.history.trim()

    def take_in(self, rows: Rows) -> None:
        self.history.append(rows)

    def judge(self, end: int) -> None:
        """Move every bank up to row ``end``, handling each change in the order it happened."""
        reach = end
        while due := [bank for bank in self.banks.values() if bank.position + bank.block <= end]:
            start = min(bank.position for bank in due)
            horizon = min(start + reach, end)
            rows = self.view(self.history.between(start, horizon))
            scans = [(bank, scan) for bank in due if (scan := bank.scan(rows, start))]
            crossings = (
                b.position + s.first_crossing * b.block for b, s in scans if s.first_crossing
            )
            stop = min(crossings, default=horizon)
            reach = 2 * reach if stop == horizon else _ROWS_AFTER_CHANGE
            self.judged = max(self.judged, stop)
            changes = [change for bank, scan in scans for change in bank.commit(scan, stop)]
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
        progress, end = self.progress, self.history.end
        halfway = (progress.step_start + end) // 2
        start = max(progress.learned_to, end - KEPT_ROWS)
        growing = self.is_growing() and not self.incidents.open
        room = self.full_baseline - len(self.baseline) if growing else 0
        settled = min(halfway, self._first_suspect()) if self.banks else end
        if self.banks and room > 0:
            if settled > start and not self.looks_healthy(start):
                settled = start
            # Doubt that lasts with no alert means that the baseline itself was only lucky.
            settled = max(settled, end - _DOUBT_BASELINES * len(self.baseline))
        if (stop := min(settled, start + room)) > start:
            progress.learned_to = stop
            rows = self.history.between(start, stop)
            stale = self.banks and self.supersedes(rows)
            self.use(rows if stale else Rows.concat([self.baseline, rows]))

    def looks_healthy(self, start: int) -> bool:
        """Whether the rows since ``start`` are fit to learn from."""
        return True

    def supersedes(self, rows: Rows) -> bool:
        """Whether rows that are about to be learned should replace the baseline so far."""
        return False

    def _first_suspect(self) -> int:
        cusums = next(iter(self.banks.values())).cusums
        suspects = (cusums.level > _SUSPICION) & ~cusums.active
        return int(cusums.onset[suspects].min(initial=self.history.end))

    def use(self, baseline: Rows) -> None:
        self.baseline = baseline.without_blanks()
        self.progress.revision += 1
        self.progress.label_coverage = self.label_coverage
        self.refit({name: bank.state() for name, bank in self.banks.items()})

    def refit(self, states: Mapping[str, Any]) -> None:
        banks = self.fit() if len(self.baseline) else {}
        self.banks = {name: bank for name, bank in banks.items() if bank.keys}
        for name in self.banks.keys() & states.keys():
            self.banks[name].adopt(states[name])

    def start_over(self, given: Rows | None = None) -> None:
        """Close every incident, and judge against ``given`` or else the rows to come."""
        end = self.history.end
        for incident in list(self.incidents.open):
            self._resolve(incident, end, "closed by a new baseline")
        revision = self.progress.revision
        self.progress = Progress(end, end, end + FIRST_BASELINE_ROWS, end, bool(given), revision)
        self.banks, self.grouped = {}, False
        self.use(given or Rows({}))

    def bank_of(self, key: Key) -> Bank | None:
        return next((bank for bank in self.banks.values() if key in bank.index), None)

    def is_active(self, key: Key) -> bool:
        bank = self.bank_of(key)
        return bank is not None and bool(bank.cusums.active[bank.index[key]])

    def window(self, onset: int, stop: int) -> Rows:
        """The rows from ``onset`` to ``stop``, or as many as are sure to be kept."""
        return self.history.between(max(onset, self.oldest_kept()), stop)

    def oldest_kept(self) -> int:
        return max(self.judged - KEPT_ROWS, self.progress.origin)

    def time_at(self, count: int) -> float | None:
        time = self.history.time_at(count)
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
            bank = self.bank_of(incident.key)
            if bank and self.is_active(incident.key):
                recovering_from = bank.cusums.recovery_onset(bank.index[incident.key])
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
        for bank in self.banks.values():
            stale = [key in own if others else not self.keeps(key) for key in bank.keys]
            bank.cusums.clear(np.array(stale), count)
            bank.position = bank.position if others else count

    def keeps(self, key: Key) -> bool:
        """Whether a signal keeps its state when the last incident is resolved."""
        return False

    def fixed_parts(self) -> dict[str, Any]:
        """The bulky state, under names that change whenever the content does."""
        parts = {f"rows/{name}": part for name, part in self.history.parts().items()}
        return parts | {f"baseline/{self.progress.revision}": self.baseline.columns}

    def state(self) -> dict[str, Any]:
        banks = {name: bank.state() for name, bank in self.banks.items()}
        kept = {"progress": self.progress, "incidents": self.incidents, "grouped": self.grouped}
        return kept | {"banks": banks}

    def restore(self, state: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
        self.progress = msgspec.convert(state["progress"], Progress)
        self.incidents = msgspec.convert(state["incidents"], Incidents)
        self.history.restore(part for name, part in parts.items() if name.startswith("rows/"))
        self.baseline = Rows(parts[f"baseline/{self.progress.revision}"])
        for bank in state["banks"].values():
            bank["keys"] = msgspec.convert(bank["keys"], list[Key])
        self.refit(state["banks"])
        self.judged = self.history.end
        self.grouped = state["grouped"]
        # New settings may have taken away the signals that held an incident open.
        for incident in [each for each in self.incidents.open if not each.lasts(self.is_active)]:
            self._resolve(incident, self.history.end, "no longer watched")
