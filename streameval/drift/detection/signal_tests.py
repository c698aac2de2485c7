"""Runs both kinds of test on a detector's signals: CUSUM on blocks of rows, and the band on hours.

CUSUM judges a signal that is steady. For one that varies, it looks only for falls past the worst
normal hour, and the band finds the smaller ones.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streameval.batch import Array
from streameval.drift.band.hours import NO_HOUR, HourEnds
from streameval.drift.band.learning import LearnedBand
from streameval.drift.band.span_tests import judge_hours
from streameval.drift.detection.cusum_group import CusumGroup
from streameval.drift.detection.incidents import Incident
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.encoding.recent_rows import RecentRows
from streameval.drift.signals.blocks import Scale, SignalChange, SignalEvent, SignalKey
from streameval.drift.signals.score_hints import HINT
from streameval.metrics.angles import angle
from streameval.status.slices import VERSION

# Each signal with a band keeps about 20 kB of history. Others borrow the first signal's ceiling.
MAX_BANDS = 512
# What a pass found past its first change is thrown away, so the next one starts short.
_ROWS_AFTER_CHANGE = 2**14


class Rise(NamedTuple):
    """All three are angles."""

    angle: float
    error: float
    tolerance: float


class SignalTests:
    def __init__(self, zone: str, fixed_level: bool, has_band: bool) -> None:
        self.groups: dict[str, CusumGroup] = {}
        self.band = LearnedBand(zone, fixed_level)
        self._has_band = has_band
        self._banded: dict[str, Array] = {}  # the signals of each group that have a band

    def use(
        self, groups: Mapping[str, CusumGroup], states: Mapping[str, Any] | None = None
    ) -> None:
        """Carry on with new groups, from stored states or else from the groups so far."""
        states = states or {name: group.state() for name, group in self.groups.items()}
        for name, group in groups.items():
            if name in states and group is not self.groups.get(name):
                group.adopt(states[name])
        self.groups = {name: group for name, group in groups.items() if group.keys}
        if self.groups:
            self._choose_bands()
            self._raise_ceilings()
        else:
            self.forget_band()

    def forget_band(self) -> None:
        self.band = LearnedBand(self.band.zone, self.band.fixed_level)

    def _choose_bands(self) -> None:
        def rank(key: SignalKey) -> tuple[bool, ...]:
            return key.class_name is not None, key.slice is not None, key not in self.band.index

        keys = [key for group in self.groups.values() for key in group.keys if key.metric != HINT]
        chosen = set(sorted(keys, key=rank)[: MAX_BANDS * self._has_band])
        keys = [key for key in keys if key in chosen]
        self._banded = {
            name: np.flatnonzero([key in chosen for key in group.keys])
            for name, group in self.groups.items()
        }
        scales = (self.groups[name].scale.take(signals) for name, signals in self._banded.items())
        index = {key: signal for signal, key in enumerate(keys)}
        # A version is held to its model's band, so a bad deploy cannot be its own reference.
        models = [
            index.get(key._replace(slice=None), signal)
            if key.slice and key.slice.field == VERSION
            else signal
            for signal, key in enumerate(keys)
        ]
        self.band.watch(keys, Scale(*map(np.vstack, zip(*scales, strict=True))), models)

    def _raise_ceilings(self) -> None:
        rate = self.band.scale.rate[:, 0]
        rises = np.maximum(angle(self.band.normal.ceiling(self.band.scale)) - angle(rate), 0)
        start = 0
        for name, signals in self._banded.items():
            own = np.full(len(self.groups[name].keys), rises[0] if len(rises) else 0.0)
            own[signals] = rises[start : start + len(signals)]
            self.groups[name].cusums.allow(own)
            start += len(signals)

    def _running_counts(
        self, counts: Mapping[str, Array], rows: Array, start: int | None = None
    ) -> Array:
        """Trials and losses in the blocks that end by each of ``rows``, for the banded signals."""
        parts = []
        for name, signals in self._banded.items():
            group = self.groups[name]
            first = group.position if start is None else start
            blocks = np.maximum(rows - first, 0) // group.block
            starts = np.array(sorted({0, *blocks.tolist()})[:-1], int)
            running = np.zeros((len(signals), 2, len(starts) + 1))
            if len(starts):
                sums = np.add.reduceat(counts[name][..., : blocks[-1]], starts, axis=2)
                sums[signals].cumsum(axis=2, out=running[..., 1:])
            parts.append(running.take(starts.searchsorted(blocks), axis=2))
        failures, trials = np.concatenate(parts).transpose(1, 0, 2) * self.band.scale.dispersion
        return np.stack([trials, self.band.scale.losses(trials, failures)], axis=1)

    def run(
        self, recent: RecentRows, view: Callable[[CodedRows], CodedRows], judged: int, end: int
    ) -> Iterator[tuple[int, list[SignalChange]]]:
        """Move every test from row ``judged`` to ``end``, pausing at each row where some change."""
        reach = end
        while self.groups:
            due = {name: g for name, g in self.groups.items() if g.position + g.block <= end}
            if not due and judged >= end:
                return
            start = min((group.position for group in due.values()), default=end)
            horizon = min(start + reach, end)
            ends = HourEnds.find(*recent.times_between(judged, horizon), self.band.open_hour)
            ends = ends if self.band.keys else ends.first(0)
            if len(ends.rows) >= self.band.hours_to_fit:
                ends = ends.first(self.band.hours_to_fit)
                horizon = int(ends.rows[-1])
            rows = view(recent.between(start, horizon)) if start < horizon else CodedRows()
            scans = {name: scan for name, g in due.items() if (scan := g.scan(rows, start))}
            crossings = (
                due[name].position + scan.first_crossing * due[name].block
                for name, scan in scans.items()
                if scan.first_crossing
            )
            stop = min(crossings, default=horizon)
            ends = ends.first(int(ends.rows.searchsorted(stop, "right")))
            counts = {name: scan.counts for name, scan in scans.items()}
            quiet = [~self.groups[name].cusums.active[at] for name, at in self._banded.items()]
            running = self._running_counts(counts, np.append(ends.rows, stop))
            changed_at, changes = judge_hours(self.band, ends, running, np.concatenate(quiet))
            stop = stop if changed_at is None else changed_at
            changes = list(map(self._from_block_start, changes))
            recovered = {change.key for change in changes if not change.event.is_fall}
            for name, scan in scans.items():
                changes += map(self._share, due[name].commit(scan, stop))
            if recovered:
                self.clear(recovered.__contains__, stop)
            reach = 2 * reach if stop == horizon else _ROWS_AFTER_CHANGE
            reach, judged = min(reach, end), max(judged, stop)
            yield stop, changes

    def _from_block_start(self, change: SignalChange) -> SignalChange:
        """A block counts in the hour that it ends in, so some of its rows may be earlier."""
        group = self.group_of(change.key)
        assert group is not None
        onset = change.onset - (change.onset - group.position) % group.block
        return change._replace(onset=max(onset, 0))

    def _share(self, change: SignalChange) -> SignalChange:
        """Tell the band what CUSUM found."""
        if change.key in self.band.index:
            varies = self.band.varies(change.key)
            if change.event.is_fall and varies:
                # CUSUM may be late to a fall, and the band needs its hours to find a further one.
                if change.event == SignalEvent.WORSENED or not self.band.is_active(change.key):
                    self.band.force(change.key, change.onset)
            elif change.event == SignalEvent.SILENT or not (change.event.is_fall or varies):
                self.band.dismiss(change.key)
        return change

    def fit_band(self, incidents: Sequence[Incident]) -> None:
        began = np.full(len(self.band.keys), np.inf)
        for incident in incidents:
            covered = self.band.select(incident.covers)
            began[covered] = np.minimum(began[covered], incident.began)
        self.band.fit(began)
        self._raise_ceilings()
        # The band judges the recovery of a signal that has turned out to vary.
        for incident in incidents:
            for key in filter(self.is_active, incident.members):
                if self.band.varies(key) and not self.band.is_active(key):
                    self.band.force(key, incident.onset)

    def load_band(self, rows: CodedRows, times: Array) -> None:
        """Learn the band from a baseline's viewed rows, which are in order of time."""
        ends = HourEnds.find(np.arange(len(rows)), times, NO_HOUR)
        if len(ends.rows) and self.band.keys:
            counts = {}
            for name, group in self.groups.items():
                if size := len(rows) // group.block * group.block:
                    counts[name] = np.stack(
                        group.count_trials(rows[:size], group.block)[::-1], axis=1
                    )
            running = self._running_counts(counts, np.append(ends.rows, len(rows)), start=0)
            self.band.load(ends.hours, np.diff(running, prepend=0))
            self._raise_ceilings()

    def group_of(self, key: SignalKey) -> CusumGroup | None:
        return next((group for group in self.groups.values() if key in group.index), None)

    def is_active(self, key: SignalKey) -> bool:
        group = self.group_of(key)
        return self.band.is_active(key) or bool(group and group.cusums.active[group.index[key]])

    def rise(self, key: SignalKey, rows: CodedRows, start: int) -> Rise | None:
        group = self.group_of(key)
        trials, failures = group.counts(key, rows) if group else (0, 0)
        if group is None or trials < 1:
            return None
        signal, deviation = group.index[key], 0.0
        usual, tolerance = group.scale.rate[signal, 0], group.scale.tolerance[signal, 0]
        if self.band.varies(key):
            usual, deviation = self.band.normal_in(key, start, start + len(rows))
        found, tolerated = angle(np.array([failures / trials, usual + tolerance])) - angle(usual)
        return Rise(found, np.sqrt(1 / trials + deviation**2), tolerated)

    def force(self, key: SignalKey, rows: CodedRows, onset: int, now: int) -> None:
        """Make a signal active on evidence found elsewhere."""
        if self.band.varies(key):
            self.band.force(key, onset)
        elif group := self.group_of(key):
            group.cusums.force(group.index[key], *group.counts(key, rows), onset, now)

    def recovering_from(self, key: SignalKey, now: int) -> int:
        """The row from which an active signal may have been healthy, or without trials."""
        group = self.group_of(key)
        assert group is not None
        return now if self.band.is_active(key) else group.cusums.recovery_onset(group.index[key])

    def dismiss(self, key: SignalKey, now: int) -> None:
        self.clear(key.__eq__, now)
        if key in self.band.index:
            self.band.dismiss(key)

    def clear(self, is_stale: Callable[[SignalKey], bool], now: int) -> None:
        """Make CUSUM tests quiet, and forget their evidence."""
        for group in self.groups.values():
            group.cusums.clear(np.array(list(map(is_stale, group.keys))), now)

    def state(self) -> dict[str, Any]:
        return {
            "banks": {name: group.state() for name, group in self.groups.items()},
            "band": self.band.state(),
        }

    def restore(
        self, groups: Mapping[str, CusumGroup], state: Mapping[str, Any], band: Any
    ) -> None:
        """Format 1 has no band, which is then learned from the rows to come."""
        if band is not None:
            self.band.restore(state["band"], band)
        for group in state["banks"].values():
            group["keys"] = msgspec.convert(group["keys"], list[SignalKey])
        self.use(groups, state["banks"])
