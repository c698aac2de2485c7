"""Detects falls in the metrics of outcomes, for the model and each slice."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from streameval.batch import Array, Mask
from streameval.drift.band.fitting import MILD_DEPTH
from streameval.drift.detection.cusum_group import CusumGroup
from streameval.drift.detection.detector import Detector
from streameval.drift.detection.incidents import Incident
from streameval.drift.detection.river_detectors import RiverDetector
from streameval.drift.detection.signal_plan import SignalPlan
from streameval.drift.encoding.baseline_encoding import grouped_by_label
from streameval.drift.encoding.coded_rows import CodedRows, slice_column
from streameval.drift.encoding.encoder import Encoder
from streameval.drift.explanation.since_onset import SinceOnset
from streameval.drift.signals.blocks import SignalChange, SignalEvent, SignalKey
from streameval.drift.signals.classification import ACCURACY, GAP
from streameval.drift.signals.rates import Rates
from streameval.drift.signals.score_hints import HINT
from streameval.metrics.angles import angle, rate_of
from streameval.settings.schema import Settings
from streameval.status import Explanation
from streameval.status.slices import VERSION

MAX_VERSIONS = 32
# With more than this many, those that have no outcomes in a step make room.
_IDLE_VERSIONS = MAX_VERSIONS // 2
_VERSION_COLUMN = slice_column(VERSION)
# A slice with fewer baseline rows takes more from later outcomes, up to a total for its field.
_WANTED_SLICE_ROWS, _LEAST_TOP_UP, _MAX_TOP_UP_ROWS = 1_000, 200, 100_000
_WARM_UP_GAIN = 0.15
_RIVER_LOOKBACK = 8_192


class QualityDetector(Detector):
    kind = "quality"
    full_baseline = 100_000
    mild_depth = MILD_DEPTH

    def __init__(self, model: str, settings: Settings, encoder: Encoder, live: bool) -> None:
        super().__init__(model, settings, encoder, live)
        self.plan: SignalPlan | None = None
        self.top_ups: dict[str, CodedRows] = {}  # by field
        self._held_rows: dict[str, Array] = {}  # of each slice, in the baseline and its top-up
        self.versions: list[int] = []  # oldest first
        self.ranks_slices = True
        self._label_coverage: float | None = None
        self._river: RiverDetector | None = None

    def fit(self) -> dict[str, CusumGroup]:
        self._held_rows = {}
        self.plan = SignalPlan(self.baseline, self.encoder, self.settings, self.ranks_slices)
        self.grouped = self._follows_labels(self.baseline)
        if self.settings.drift_detector == "none" or self.grouped:
            return {}
        groups = self.plan.model_groups(self.recent.end)
        fields = (*self.settings.by, VERSION)
        made = {field: self._slice_group(field, self.recent.end) for field in fields}
        return groups | {slice_column(field): group for field, group in made.items() if group}

    def _slice_group(self, field: str, start: int) -> CusumGroup | None:
        if self.plan is None or self.settings.drift_detector != "cusum":
            return None
        if field != VERSION:
            return self.plan.slice_group(field, self._baseline_of(field), start)
        return self.plan.version_group(self.versions, start) if self.versions else None

    def _baseline_of(self, field: str | None) -> CodedRows:
        assert self.plan is not None
        if field not in self.top_ups:
            return self.plan.baseline
        return self.view(CodedRows.concat([self.baseline, self.top_ups[field]]))

    def _rebuild(self, field: str) -> None:
        if self.groups and (group := self._slice_group(field, self.progress.step_start)):
            self.tests.use(self.groups | {slice_column(field): group})

    def view(self, rows: CodedRows) -> CodedRows:
        assert self.plan is not None
        return self.plan.encoding.view(rows)

    def take_in(self, rows: CodedRows) -> None:
        """A version is watched from its first row, and the rows before are judged without it."""
        while len(self.versions) < MAX_VERSIONS and _VERSION_COLUMN in rows:
            new = np.ones(len(self.encoder.vocabulary(_VERSION_COLUMN)) + 1, bool)
            new[[*self.versions, -1]] = False
            if not new.any() or not (new := new.take(rows[_VERSION_COLUMN])).any():
                break
            first = int(new.argmax())
            if first:
                super().take_in(rows[:first])
            rows = rows[first:]
            self.judge(self.recent.end)
            self.versions = [*self.versions, int(rows[_VERSION_COLUMN][0])]
            self._rebuild(VERSION)
        super().take_in(rows)

    def judge(self, end: int) -> None:
        if self.settings.drift_detector != "cusum" and self.groups:
            start = self.groups["accuracy"].position
            # A detector cannot be stored, so after a restart it reads the kept rows again.
            river = self._river or RiverDetector(self.settings.drift_detector, self.oldest_kept())
            self._river, river.position = river, max(river.position, self.oldest_kept())
            unread = self.recent.between(river.position, end)
            for count in river.alarms(self.view(unread)["wrong"]) if unread else ():
                if count > start:
                    super().judge(count)
                    self._river_alarm(count)
        super().judge(end)
        if self.plan and not self.is_growing():
            self.plan.drop_view()

    def _river_alarm(self, count: int) -> None:
        assert self.plan is not None
        rows = self.view(self.window(max(count - _RIVER_LOOKBACK, self.progress.learned_to), count))
        if len(rows) and not self.tests.is_active(ACCURACY):
            surprise = rows["wrong"] - self.plan.baseline["wrong"].mean()
            evidence = surprise[::-1].cumsum() / np.sqrt(np.arange(len(rows)) + 16)
            onset = count - 1 - int(evidence.argmax())
            if self._since(onset, count).fell(ACCURACY, 3):
                change = SignalChange(ACCURACY, SignalEvent.FIRED, onset)
                self.open_incident(ACCURACY, change, count)

    def is_learning(self) -> bool:
        if self.is_growing() or len(self.versions) > _IDLE_VERSIONS:
            return True
        return any(self._wanting_rows(field).any() for field in self.settings.by)

    def learn(self) -> None:
        start, settled = self.progress.step_start, not self.is_growing()
        super().learn()
        if self.incidents.open:
            return
        step = self.recent.between(start, self.recent.end)
        if len(self.versions) > _IDLE_VERSIONS:
            seen = np.bincount(step.codes(_VERSION_COLUMN) + 1, minlength=max(self.versions) + 2)
            if not seen[1:][self.versions].all():
                self.versions = [code for code in self.versions if seen[code + 1]]
                self._rebuild(VERSION)
        if settled and self.progress.learned_to <= start:
            for field in self.settings.by:
                self._top_up(field, step)

    def looks_healthy(self, start: int) -> bool:
        """A rare class takes long to raise an alert, and must not be learned while it does."""
        assert self.plan is not None
        recent = self.view(self.recent.between(start, self.recent.end))
        classes = len(self.plan.encoding.classes)
        before, now = (
            Rates.of_errors(rows, rows["truth"], classes) for rows in (self.plan.baseline, recent)
        )
        compared = max(int(np.count_nonzero(before.size)), 1)
        return bool(now.rise_from(before).max() < 2.25 + math.log10(compared))

    def supersedes(self, rows: CodedRows) -> bool:
        """A model that was warming up, or complaints that came first, must not set a low bar."""
        assert self.plan is not None
        before, now = (Rates.of_errors(r) for r in (self.plan.baseline, self.view(rows)))
        clear = before.rise_from(now)[0] > 6 * math.sqrt(self.plan.dispersion)
        return bool(clear and before.rate[0] - now.rate[0] > _WARM_UP_GAIN)

    def _top_up(self, field: str, step: CodedRows) -> None:
        """Give a slice that came late, or is small, a baseline from the step that just ended."""
        if (wanted := self._wanting_rows(field)).any():
            taken = step.keep(wanted[step.codes(slice_column(field)) + 1])
            self.top_ups[field] = CodedRows.concat([self.top_ups.get(field, CodedRows()), taken])
            self._held_rows.pop(field)
            self._rebuild(field)

    def _wanting_rows(self, field: str) -> Mask:
        """By code plus 1, the slices that this step would top up."""
        column, top_up = slice_column(field), self.top_ups.get(field, CodedRows())
        size = len(self.encoder.vocabulary(column)) + 1

        def count(rows: CodedRows) -> Array:
            return np.bincount(rows.codes(column) + 1, minlength=size)

        if len(self._held_rows.get(field, ())) != size:
            self._held_rows[field] = count(self.baseline) + count(top_up)
        wanted = (held := self._held_rows[field]) < _WANTED_SLICE_ROWS
        wanted &= len(top_up) < _MAX_TOP_UP_ROWS and field != VERSION
        wanted[0] = False
        if wanted.any():
            offered = count(self.recent.between(self.progress.step_start, self.recent.end))
            wanted &= offered >= np.maximum(held, _LEAST_TOP_UP)
        return wanted

    def start_over(self, given: CodedRows | None = None) -> None:
        self.plan, self.top_ups, self._held_rows, self._river = None, {}, {}, None
        super().start_over(given)

    def keeps(self, key: SignalKey) -> bool:
        # A lasting change of scores gives its hint only once.
        return key.metric == HINT and self.tests.is_active(key)

    def fired(self, change: SignalChange, count: int) -> None:
        if change.key.variant == GAP.variant and not self._slice_fell(change, count):
            self.tests.band.dismiss(change.key)
        elif change.key.metric != HINT:
            super().fired(change, count)
        elif change.event == SignalEvent.FIRED:
            self._take_hint(change, self.view(self.window(change.onset, count)))

    def _slice_fell(self, change: SignalChange, count: int) -> bool:
        """A slice's gap also grows when the other rows improve."""
        own = self.rise(change.key._replace(variant=""), change.onset, count)
        return own is not None and own.angle > own.tolerance + own.error

    def covers(self, incident: Incident, key: SignalKey) -> bool:
        return incident.covers(key)

    def wider(self, key: SignalKey) -> tuple[SignalKey, ...]:
        return tuple(dict.fromkeys([ACCURACY, key._replace(variant="")]))

    def fired_alone(self, change: SignalChange, count: int) -> None:
        since = self._since(change.onset, count)
        known = [incident.key for incident in self.incidents.open]
        # A new incident needs a drop that remains once the rows of the open ones are left out.
        if known and not since.fell(change.key, 4, *known):
            self.incidents.open[-1].add(change.key)
        elif not self.is_sorted(count):
            causes = filter(self.tests.group_of, since.causes(change.key, known))
            self.open_incident(next(causes, change.key), change, count)

    def is_sorted(self, count: int) -> bool:
        """Whether the rows so far are in order of their labels."""
        if self.groups and not self.grouped:
            seen = CodedRows.concat([self.baseline, self.window(self.progress.learned_to, count)])
            self.grouped = self._follows_labels(seen)
        return self.grouped

    def _follows_labels(self, rows: CodedRows) -> bool:
        timed_report = not self.live and self.recent.time_at(self.recent.end) is not None
        # In a live stream, one label giving way to another is likelier to be a real fault.
        fewest = 3 if self.live else 2
        return not (self.progress.given or timed_report) and grouped_by_label(rows, fewest)

    def _take_hint(self, change: SignalChange, rows: CodedRows) -> None:
        assert self.plan is not None
        assert self.plan.hints is not None
        group = self.groups["accuracy"]
        if ACCURACY in group.index and not self.tests.is_active(ACCURACY):
            rise = self.plan.hints.implied_rise(change.key, rows)
            counts = group.counts(ACCURACY, rows)
            group.cusums.head_start(group.index[ACCURACY], rise, *counts, change.onset)

    def _since(self, onset: int, stop: int) -> SinceOnset:
        assert self.plan is not None
        band = self.tests.band

        def normal(key: SignalKey) -> tuple[float, float] | None:
            if not band.varies(key := key._replace(variant="")):
                return None
            rate, deviation = band.normal_in(key, max(onset, self.oldest_kept()), stop)
            rates = np.array([rate, rate_of(angle(rate) + 1.5 * deviation)])
            usual, lowest = 1 - band.scale.take(np.array([band.index[key]])).losses(1, rates)[0]
            return float(usual), float(lowest)

        return SinceOnset(self.plan, self._baseline_of, self.view(self.window(onset, stop)), normal)

    def note_coverage(self, coverage: float | None) -> None:
        self._label_coverage = coverage
        if self.progress.label_coverage is None and self.groups and not self.incidents.open:
            self.progress.label_coverage = coverage

    def explain(
        self, key: SignalKey, onset: int, stop: int, time: float | None
    ) -> Explanation | None:
        if not len(self.window(onset, stop)):
            return None
        covered, covering = self.progress.label_coverage, self._label_coverage
        coverage = None if covered is None or covering is None else (covered, covering)
        known = [each.key for each in self.incidents.open]
        return self._since(onset, stop).explain(key, onset, time, coverage, known)

    def fixed_parts(self) -> dict[str, Any]:
        revision = self.progress.revision
        return super().fixed_parts() | {
            f"top-up/{revision}/{len(rows)}/{field}": (field, rows.columns)
            for field, rows in self.top_ups.items()
        }

    def state(self) -> dict[str, Any]:
        return super().state() | {"versions": self.versions, "ranks_slices": self.ranks_slices}

    def restore(self, state: Mapping[str, Any], parts: Mapping[str, Any]) -> None:
        top_ups = (part for name, part in parts.items() if name.startswith("top-up/"))
        self.top_ups = {field: CodedRows(columns) for field, columns in top_ups}
        self.versions, self.ranks_slices = state["versions"], state["ranks_slices"]
        self.plan, self._held_rows, self._river = None, {}, None
        super().restore(state, parts)
