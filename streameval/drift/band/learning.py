"""Keeps each signal's hours and its state, and learns the band from them.

Hours are learned only once a signal has come back to its level after them. So a lasting fall is
never learned, whether or not it is large enough for an alert.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from streameval.batch import Array
from streameval.drift.band.fitting import LEVEL_HOURS, fit_normal
from streameval.drift.band.hidden_fall import find_hidden_falls, without_fall
from streameval.drift.band.history import (
    EXCLUDED,
    KEPT_HOURS,
    PROVISIONAL,
    USABLE,
    HourlyHistory,
)
from streameval.drift.band.hours import DAY, NO_HOUR, WEEK, local
from streameval.drift.band.normal import SPANS, BySignal, Normal, RunningTotals, rise
from streameval.drift.signals.blocks import Scale, SignalEvent, SignalKey
from streameval.drift.signals.classification import ACCURACY

LEAST_TRIALS = 10
_FIRST_FIT = 3
# Multiples of the limit within which an incident was nearly normal.
_NEARLY_WITHIN, _NEARLY_WITHIN_IF_COMMON = 1.5, 2.5
_SHORT_HOURS = 3 * DAY
# Until each day of the week has been seen, an incident that ends may be part of a cycle.
_FIRST_CYCLE_HOURS = 8 * DAY
_PROVISIONAL_HOURS = 22 * DAY
# A mild incident that follows so many others within a week, or one a week ago, is normal.
_RECURRENCES = 2
# Standard errors to find a hidden fall, and to keep it during its alert.
_HIDDEN_ERRORS, _STILL_HIDDEN_ERRORS = 4.5, 3.5


class Tests(BySignal):
    """One column each, but for ``open_hour``. Times are numbers of hours. This is a stored form."""

    open_hour: Array  # its trials and losses so far
    active: Array
    onset: Array
    fired: Array
    since: Array  # spans start no earlier, so a resolved incident cannot fire again
    settled: Array  # earlier hours may be learned from
    hidden: Array  # when a fall was found that the first days had hidden; 0 if none was

    @classmethod
    def empty(cls, signals: int) -> Tests:
        return cls(
            np.zeros((signals, 2)), np.zeros((signals, 1), bool), *np.zeros((5, signals, 1), int)
        )


class _StoredBand(msgspec.Struct):
    keys: list[SignalKey]
    tests: Tests
    open_hour: int
    next_fit: int
    fits: int
    first_hour: int


class LearnedBand:
    def __init__(self, zone: str, fixed_level: bool) -> None:
        self.zone, self.fixed_level = zone, fixed_level
        self.keys: list[SignalKey] = []
        self.index: dict[SignalKey, int] = {}
        self.tests, self.normal = Tests.empty(0), Normal.empty(0)
        self.history = HourlyHistory.empty()
        self.open_hour = self._first_hour = NO_HOUR
        self._next_fit, self._fits = _FIRST_FIT, 0

    def watch(self, keys: Sequence[SignalKey], scale: Scale, models: Sequence[int]) -> None:
        """``models`` gives, for each signal, the one whose band it is held to: mostly itself."""
        sources = np.array([self.index.get(key, -1) for key in keys], int)
        self.scale, self._models = scale, np.array(models, int)
        self.is_whole = np.array([key.slice is None for key in keys], bool)[:, None]
        if keys != self.keys:
            self.keys, self.index = list(keys), {key: signal for signal, key in enumerate(keys)}
            self.tests = self.tests.take(sources)
            self.history.counts = self.history.counts.take(sources)
            self.normal = self.normal.take(sources).take(self._models)
            self._fits += 1

    @property
    def hours_to_fit(self) -> int:
        return self._next_fit - self.history.end

    def view(self, history: HourlyHistory, signals: Array) -> tuple[RunningTotals, Normal, Scale]:
        """Some signals' totals, what is normal for them, and their scales."""
        scale, counts = self.scale.take(signals), history.counts
        normal = self.normal.take(signals).or_baseline(scale)
        trials = counts.trials[signals].astype(float)
        expected = normal.expected(scale, local(history.hours, self.zone))
        failures = scale.failures(trials, counts.losses[signals])
        return RunningTotals.of(trials, failures, expected), normal, scale

    def advance(self, history: HourlyHistory, hours: Array, open_counts: Array) -> None:
        """``hours`` are those that ``history`` has gained, and then the one that is still open."""
        if self.open_hour == NO_HOUR:
            # The hours of a baseline file count as already seen.
            self._first_hour = int(hours[0] - self.normal.hours.max(initial=0))
        self.open_hour, self.tests.open_hour = int(hours[-1]), open_counts
        self.history = history.between(history.end - KEPT_HOURS, history.end)

    def mark(self, signal: int, event: SignalEvent, onset: int) -> None:
        tests = self.tests
        tests.active[signal] = event.is_fall
        tests.onset[signal], tests.fired[signal] = onset, self.history.end
        if not event.is_fall:
            tests.since[signal] = self.history.end + 1

    def select(self, wanted: Callable[[SignalKey], bool]) -> Array:
        return np.flatnonzero(list(map(wanted, self.keys)))

    def is_active(self, key: SignalKey) -> bool:
        return key in self.index and bool(self.tests.active[self.index[key], 0])

    def varies(self, key: SignalKey) -> bool:
        return key in self.index and bool(self.normal.varies[self.index[key], 0])

    def normal_in(self, key: SignalKey, start_row: int, stop_row: int) -> tuple[float, float]:
        """A varying signal's normal failure rate in some rows, and its variation as an angle."""
        history, signal = self.history, np.array([self.index[key]])
        first, last = (history.hour_of(row) - history.first for row in (start_row, stop_row - 1))
        own = slice(first, last + 1)
        hours = local(np.append(history.hours, self.open_hour)[own], self.zone)
        trials = np.append(history.counts.trials[signal], self.tests.open_hour[signal, 0])[own]
        normal = self.normal.take(signal)
        rate = np.average(normal.expected(self.scale.take(signal), hours)[0], weights=trials + 1e-9)
        span = int(SPANS.searchsorted(len(hours), "right")) - 1
        return float(rate), float(normal.deviation(np.full(1, np.inf), span)[0, 0])

    def force(self, key: SignalKey, onset_row: int) -> None:
        """Make a signal active on evidence found elsewhere, so that its recovery is judged here."""
        self.mark(self.index[key], SignalEvent.FIRED, self.history.hour_of(onset_row))
        self.tests.fired[self.index[key]] += 1

    def restart_fall(self, key: SignalKey, onset_row: int) -> None:
        """Measure an active signal's fall from a later row, at which a new incident began."""
        if self.is_active(key) and (
            self.tests.fired[self.index[key], 0] < self.history.hour_of(onset_row)
        ):
            self.force(key, onset_row)

    def dismiss(self, key: SignalKey) -> None:
        """Make a signal quiet, and forget its evidence."""
        self.mark(self.index[key], SignalEvent.RECOVERED, 0)

    def _was_nearly_normal(self, key: SignalKey, onset: int, common: bool) -> bool:
        """Whether a varying signal's incident was short, and never far outside the band.

        Leaving those out too would cut off the tail of its variation, and narrow the band for good.
        """
        history = self.history.between(onset, self.history.end)
        if not self.varies(key) or len(history.hours) > _SHORT_HOURS:
            return False
        multiple = _NEARLY_WITHIN_IF_COMMON if common else _NEARLY_WITHIN
        totals, normal, scale = self.view(history, np.array([self.index[key]]))
        for span, length in enumerate(SPANS.tolist()):
            trials, failures, expected = totals.spans(length, 1)
            excess = rise(trials, failures, expected + scale.tolerance * trials)
            if (excess > multiple * normal.limit(trials, span)).any():
                return False
        return len(history.hours) > 0

    def close(
        self,
        signals: Array,
        key: SignalKey,
        onset_row: int,
        depth: float | None,
        earlier: Sequence[float],
    ) -> None:
        """Make signals quiet after an incident of ``key``, and decide whether it was normal.

        It has a ``depth`` if it was mild and ended by itself. ``earlier`` has the days since each
        other incident that did.
        """
        history, tests, days = self.history, self.tests, np.array(earlier)
        onset = history.hour_of(onset_row)
        began = np.append(history.hours, self.open_hour)[onset - history.first]
        early = began < self._first_hour + _FIRST_CYCLE_HOURS and self.open_hour - began < WEEK
        recurs = (days < 7).sum() >= _RECURRENCES or (abs(days - 7) < 1).any()
        recurs &= depth is not None
        if recurs or self._was_nearly_normal(key, onset, (days < 28).sum() >= _RECURRENCES):
            use = USABLE
        else:
            use = PROVISIONAL if depth is not None and early else EXCLUDED
        history.counts.use[signals, onset - history.first :] = use
        if use == EXCLUDED:
            tests.open_hour[signals] = 0
        if depth and recurs and history.end - onset <= 1:
            history.bursts[-1:] = np.maximum(history.bursts[-1:], depth)
        tests.active[signals], tests.since[signals] = False, history.end + 1
        if early or recurs:
            tests.settled[signals] = history.end
        self._next_fit, self._fits = min(self._next_fit, history.end + 1), self._fits + 1

    def fit(self, incident_rows: Array) -> None:
        """Learn the band. ``incident_rows`` is where each signal's open incident began."""
        history, age = self.history, self.open_hour - self._first_hour
        was_steady = not self.normal.varies.any()
        self._settle()
        tests, numbers = self.tests, np.arange(history.first, history.end)
        trials, use = history.counts.trials.astype(float), history.counts.use
        failures = self.scale.failures(trials, history.counts.losses)
        hours = local(history.hours, self.zone)
        before, steps = self._hidden_falls(trials, failures, hours)
        fell = before > 0
        fallen = fell & (numbers >= before)
        tests.hidden[fell & (tests.hidden == 0)] = history.end
        # An incident does not take back the hours that hid its fall, which may yet prove normal.
        hid = numbers < np.maximum(tests.hidden, tests.hidden[0])
        usable = (numbers < tests.settled) & (hid | (history.end_rows <= incident_rows[:, None]))
        usable &= use <= (PROVISIONAL if age < _PROVISIONAL_HOURS else USABLE)
        if fell.any():
            # With the fall taken off, those hours show the pattern. The level is the others'.
            usable |= fell & hid & ~(fallen & (use == EXCLUDED))
            failures = without_fall(trials, failures, fallen, usable, steps)
        previous = self.normal.or_baseline(self.scale)
        previous.fixed = np.where(previous.fixed, previous.fixed, LEVEL_HOURS * self.fixed_level)
        new = fit_normal(trials, failures, usable, hours, self.scale, previous)
        new.fixed = np.where(fell & (age >= LEVEL_HOURS), new.hours, new.fixed)
        use[fallen & (new.fixed > 0)] = EXCLUDED
        new.worst[:, :1] = np.maximum(new.worst[:, :1], burst := history.bursts.max())
        new.varies = np.maximum(new.varies, burst > 0)
        # A long incident pushes the normal hours out of the history. The last fit then stands.
        enough = new.hours >= np.maximum(self.normal.hours / 2, 2)
        enough &= new.level_trials >= LEAST_TRIALS
        self.normal.put(rows := np.flatnonzero(enough), new.take(rows))
        self.normal = self.normal.take(self._models)
        is_quiet = not (np.isfinite(incident_rows).any() or fell.any())
        self._plan_fit(age, is_calm=was_steady and is_quiet)

    def _plan_fit(self, age: int, is_calm: bool) -> None:
        """While nothing varies or falls, fits change little. An incident brings one forward."""
        end = self.history.end
        longest_wait = DAY if age < 2 * WEEK else 2 * DAY if age < 4 * WEEK else 2 * WEEK
        wait = min(end // 2, 2 * WEEK) if is_calm else min(end // 4, longest_wait)
        self._next_fit, self._fits = end + max(wait, 1), self._fits + 1

    def _settle(self) -> None:
        """Move ``settled`` to the last hour by which a signal was back at its level.

        A short span shows when that was, and a long one that it was more than a good day.
        """
        lengths = min(self.history.end / 12, 2 * DAY), min(self.history.end / 6, 2 * WEEK)
        short, long = np.maximum(SPANS.searchsorted(lengths, "right") - 1, 0)
        history = self.history.between(self.tests.settled.min() - SPANS[long], self.history.end)
        totals, normal, scale = self.view(history, np.arange(len(self.keys)))
        stops = np.arange(SPANS[long], len(history.hours) + 1)
        latest = stops + history.first - SPANS[short] // 2
        for span, deviations in ((short, 0.5), (long, 1.0)):
            trials, failures, expected = totals.between(stops - SPANS[span], stops)
            excess = rise(trials, failures, expected + scale.tolerance / 2 * trials)
            is_back = (excess < deviations * normal.deviation(trials, span)) & (trials > 0)
            latest = latest * is_back
        settled = np.maximum(self.tests.settled, latest.max(axis=1, keepdims=True, initial=0))
        # A level from a few unusually good days is never regained, and would hold alerts open.
        unsure = (normal.varies > 0) & (normal.fixed == 0) & (self.tests.hidden == 0)
        self.tests.settled = np.maximum(settled, unsure * (settled[0] - WEEK))

    def _hidden_falls(self, trials: Array, failures: Array, hours: Array) -> tuple[Array, Array]:
        unsure = (self.is_whole | (self.normal.varies > 0)) & (self.normal.fixed == 0)
        # Other signals move with the class mix, whose first days can be far from usual.
        unsure[self.select(lambda key: key._replace(slice=None) != ACCURACY)] = False
        before, steps = np.zeros(unsure.shape, int), np.zeros(unsure.shape)
        if len(rows := np.flatnonzero(unsure)) and not (self.history.first or self.fixed_level):
            alerting = (self.tests.hidden[rows] > 0) & self.tests.active[rows]
            errors = np.where(alerting, _STILL_HIDDEN_ERRORS, _HIDDEN_ERRORS)
            errors += np.log10(len(rows)) * (rows[:, None] > 0)
            before[rows], steps[rows] = find_hidden_falls(
                trials[rows], failures[rows], hours, self.scale.tolerance[rows], errors
            )
        return before, steps

    def load(self, hours: Array, counts: Array) -> None:
        """Learn the band from a baseline's counts, by signal, trials or losses, and hour."""
        hours, counts = local(hours[-KEPT_HOURS:], self.zone), counts[..., -KEPT_HOURS:]
        trials, baseline = counts[:, 0], self.normal.or_baseline(self.scale)
        failures = self.scale.failures(trials, counts[:, 1])
        normal = fit_normal(trials, failures, trials >= 0, hours, self.scale, baseline)
        self.normal = normal.take(self._models)
        self.normal.fixed = self.normal.hours.copy()
        self._fits += 1

    def state(self) -> _StoredBand:
        return _StoredBand(
            self.keys, self.tests, self.open_hour, self._next_fit, self._fits, self._first_hour
        )

    def part(self) -> tuple[str, tuple[HourlyHistory, Normal]]:
        """The bulky state, under a name that changes whenever its content does."""
        return f"{self.history.end}/{self._fits}", (self.history, self.normal)

    def restore(self, state: object, part: object) -> None:
        stored = msgspec.convert(state, _StoredBand)
        self.history, self.normal = msgspec.convert(part, tuple[HourlyHistory, Normal])
        self.keys, self.tests, self.open_hour = stored.keys, stored.tests, stored.open_hour
        self.index = {key: signal for signal, key in enumerate(self.keys)}
        self._next_fit, self._fits = stored.next_fit, stored.fits
        self._first_hour = stored.first_hour
