"""Many two-state CUSUM tests at once, each on a stream of failures among trials.

A quiet signal runs several tests, one for each size of drop. An active one runs a test for
recovery instead. Sizes are angles, 2 asin(sqrt(rate)), on which one trial has a standard
deviation of 1 at any rate. Memory is a few numbers for each signal and test.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from streameval.batch import Array
from streameval.drift.signals.blocks import SignalEvent
from streameval.metrics.angles import angle, rate_of

SHIFTS = np.array([1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1])[:, None]
# The two tests that an active signal uses.
RECOVERY, SILENCE = 0, 1
# Its others look for a further fall, which must be this far past the incident so far.
WORSE = slice(2, None)
FURTHER_FALL = 1 / 16
# The evidence against a drop being sampling error in the baseline. More signals need more.
_BASELINE_ERROR_MARGIN = 8.0
_HIGHEST_ANGLE = np.pi - 0.15
# Evidence to resolve: at least odds of 200 to 1, and more where a lasting drop could flap.
_RECOVERY_THRESHOLDS = (5.3, 16.0)
# The odds needed grow as this power of the chances of a lucky run, so that their sum is finite.
_CHANCES_POWER = 1.5
# A signal that fires again this soon needs four times the evidence to resolve, up to a limit.
_RELAPSE_ROWS, _MAX_HYSTERESIS = 2_048, 64
# A signal lapses when this many expected trials, and this many rows, pass without one.
SILENT_TRIALS, SILENT_ROWS = 30.0, 2_000.0
# The evidence that accuracy must still find by itself once the scores have changed.
_EVIDENCE_AFTER_HINT = 3.5
# Evidence adds up in whole units, which is quicker than in floats and the same in any batches.
_UNIT = 2.0**-24
# Above every threshold, and low enough that the sum over one scan's blocks cannot overflow.
_MOST_EVIDENCE = 2.0**25


def _log_likelihood_ratio(null: Array, alternative: Array) -> tuple[Array, Array]:
    """The evidence for each failure, and against each trial."""
    p, q = (rate_of(np.clip(each, 1e-4, _HIGHEST_ANGLE)) for each in (null, alternative))
    cost = np.log((1 - p) / (1 - q))
    return np.log(q / p) + cost, cost


class CusumReference(NamedTuple):
    """What each signal is judged against."""

    rate: Array  # of failures in the baseline
    size: Array  # the baseline's trials
    tolerance: Array  # the rise in the rate that is not worth an alert
    run_length: Array  # the trials that one test may take, on average, to raise a false alarm
    block_trials: Array  # between two looks
    signal_count: Array  # each of which has a baseline with its own sampling error


class Crossing(NamedTuple):
    signal: int
    event: SignalEvent
    onset: int  # the row at which the drop, or the recovery, most likely began


class CusumScan(NamedTuple):
    """Where every test would stand after each block. Nothing changes until it is committed."""

    counts: Array  # failures and trials, by signal, then those two, then block
    walk: Array  # in units, by signal, test and block, after a first column of zeros
    levels: Array
    first_crossing: int | None  # in blocks


class Cusums:
    def __init__(self, reference: CusumReference, start: int) -> None:
        signals = len(reference.rate)
        shape = (len(SHIFTS), signals)
        self.level, self.trials, self.failures = np.zeros((3, *shape))
        self.onset = np.full(shape, start)
        self.active = np.zeros(signals, bool)
        # For an active signal: how far it fell, and how far the recovery test assumes it did.
        self.depth, self.gap = np.zeros((2, signals))
        self.silence, self.trials_active, self.failures_active = np.zeros((3, signals))
        self.plateau = np.zeros(signals)  # a low estimate of the angle during the incident
        self.hysteresis = np.ones(signals)
        self.recovered_at = np.full(signals, -_RELAPSE_ROWS)
        self._reference, self._variation = reference, np.zeros(signals)
        self._tune()
        self._arm()

    def allow(self, variation: Array) -> None:
        """Take rates up to these angles above the baseline's as normal."""
        if (variation != self._variation).any():
            self._variation = variation
            self._tune()
            self._arm()

    def _tune(self) -> None:
        reference = self._reference
        size = np.maximum(reference.size, 1e-9)
        rate = rate_of(angle((reference.rate * size + 1) / (size + 2)) + self._variation)
        tolerated = angle(rate + reference.tolerance)
        allowance = tolerated - angle(rate)
        # No amount of new data can show a drop that the baseline's own error could explain.
        margin = _BASELINE_ERROR_MARGIN + np.log(reference.signal_count)
        resolution = np.sqrt(2 * margin / size)
        drop = np.maximum(SHIFTS, resolution)
        # Siegmund's correction: a test that looks once a block overshoots its threshold.
        overshoot = np.minimum(1.166 * drop * np.sqrt(reference.block_trials), 2)
        threshold = np.log(reference.run_length * drop**2 / 2) - overshoot
        # The last term keeps the false-alarm rate when the baseline is itself an estimate.
        null = tolerated - np.minimum(allowance / 2, drop / 8) + margin / (size * drop)
        self._quiet = (*_log_likelihood_ratio(null, null + drop), threshold)
        self._rate, self._drop = rate, drop
        self._further = np.maximum(allowance, FURTHER_FALL) + self._variation
        self._healthy = tolerated - allowance / 2 + size**-0.5
        self._least_gap = np.maximum(allowance, SHIFTS[0])
        self._most_gap = np.maximum(np.maximum(resolution, 1 / 8), self._least_gap)

    def _arm(self) -> None:
        self._slope, self._cost, self._threshold = (each.copy() for each in self._quiet)
        on = self.active
        if not on.any():
            return
        healthy, gap = self._healthy[on], self.gap[on]
        self._slope[:, on], self._cost[:, on] = 0, 0
        recovery = _log_likelihood_ratio(healthy + gap, healthy)
        self._slope[RECOVERY, on], self._cost[RECOVERY, on] = recovery
        null = np.maximum(self.plateau[on], healthy) + self._further[on]
        worse = _log_likelihood_ratio(null, null + self._drop[WORSE, on])
        self._slope[WORSE, on], self._cost[WORSE, on] = worse
        steadiness = np.maximum(2 * self.depth[on] / gap - 1, 1)
        least, most = _RECOVERY_THRESHOLDS
        # A deep incident may have partly recovered, and a long one has more chances of a lucky run.
        chances = (self.trials_active[on] - self.trials[RECOVERY, on]).clip(0) * gap**2 / 2
        chances *= self.plateau[on] > healthy + self._most_gap[on]
        grown = np.minimum(least + _CHANCES_POWER * np.log1p(chances), most)
        evidence = np.maximum(most / steadiness, grown)
        self._threshold[RECOVERY, on] = evidence * self.hysteresis[on]
        self._cost[SILENCE, on] = 1e9
        self._threshold[SILENCE, on] = np.minimum(self.silence[on], _MOST_EVIDENCE)

    def scan(self, trials: Array, failures: Array, block: int) -> CusumScan:
        """Run every test over counts by signal and block."""
        counts = np.empty((len(trials), 3, trials.shape[1]))
        counts[:, 0], counts[:, 1], counts[:, 2] = failures, trials, 1
        # A slight fall in every block puts an onset after any blocks that had no trials.
        per_block = np.full(self._cost.shape, -_UNIT)
        per_block[SILENCE, self.active] = block
        steps = np.array([self._slope, -self._cost, per_block]).T.copy() / _UNIT @ counts
        steps[..., 0] += self.level.T / _UNIT
        walk = np.empty((*steps.shape[:2], steps.shape[2] + 1), np.int64)
        walk[..., 0], most = 0, _MOST_EVIDENCE / _UNIT
        steps.clip(-most, most, out=walk[..., 1:], casting="unsafe")
        walk.cumsum(axis=2, out=walk)
        levels = np.fmin.accumulate(walk, axis=2)
        np.subtract(walk, levels, out=levels)
        threshold, first = self._threshold.T / _UNIT, None
        if (crossed := levels[..., 1:].max(axis=2) >= threshold).any():
            over = levels[crossed, 1:] >= threshold[crossed][:, None]
            first = int(over.any(axis=0).argmax()) + 1
        return CusumScan(counts[:, :2], walk, levels, first)

    def commit(self, scan: CusumScan, blocks: int, start: int, block: int) -> list[Crossing]:
        """Take in the first ``blocks`` of a scan, which must not go past its first crossing."""
        lowest = scan.walk[..., : blocks + 1].argmin(axis=2).T
        restarted = lowest > 0
        # Counts in the last so many blocks, as far back as some test's restart.
        tails = np.zeros((len(scan.counts), 2, blocks + 1 - lowest.min()))
        scan.counts[..., lowest.min() : blocks][..., ::-1].cumsum(axis=2, out=tails[..., 1:])
        since = tails[np.arange(len(tails)), :, blocks - lowest]
        self.failures = since[..., 0] + self.failures * ~restarted
        self.trials = since[..., 1] + self.trials * ~restarted
        self.onset = np.where(restarted, start + lowest * block, self.onset)
        self.level = scan.levels[..., blocks].T * _UNIT
        if self.active.any():
            failures, trials = scan.counts[self.active, :, :blocks].sum(axis=2).T
            self.trials_active[self.active] += trials
            self.failures_active[self.active] += failures
        if blocks != scan.first_crossing:
            return []
        self._arm()  # The threshold for recovery may have grown since the scan.
        crossings = list(self._cross(start + blocks * block))
        self._arm()
        return crossings

    def _cross(self, now: int) -> Iterator[Crossing]:
        excess = self.level - self._threshold
        for signal in np.flatnonzero((excess >= 0).any(axis=0)).tolist():
            test = int(excess[:, signal].argmax())
            onset = int(self.onset[test, signal])
            counts = self.trials[test, signal], self.failures[test, signal]
            if not self.active[signal]:
                self._activate(signal, *counts, onset, now)
                yield Crossing(signal, SignalEvent.FIRED, onset)
            elif test >= WORSE.start:
                if self._has_worsened(signal, *counts):
                    yield Crossing(signal, SignalEvent.WORSENED, onset)
            elif test == SILENCE or self._has_recovered(signal):
                self.active[signal], self.recovered_at[signal] = False, now
                event = SignalEvent.SILENT if test == SILENCE else SignalEvent.RECOVERED
                yield Crossing(signal, event, onset)
            self._restart(signal, now)

    def _activate(self, signal: int, trials: float, failures: float, onset: int, now: int) -> None:
        self.active[signal] = True
        relapsed = now - self.recovered_at[signal] < _RELAPSE_ROWS
        raised = min(4 * self.hysteresis[signal], _MAX_HYSTERESIS)
        self.hysteresis[signal] = raised if relapsed else 1
        self.trials_active[signal] = self.failures_active[signal] = 0
        self.silence[signal] = max(SILENT_ROWS, SILENT_TRIALS * (now - onset) / trials)
        self._set_depth(signal, angle(failures / trials) - self._healthy[signal])
        self.plateau[signal] = angle(failures / trials) - 3 / np.sqrt(trials)

    def _has_worsened(self, signal: int, trials: float, failures: float) -> bool:
        """Whether a run is worse than the incident before it. If not, the plateau was too low."""
        before = max(self.trials_active[signal] - trials, 1e-9)
        level = angle((self.failures_active[signal] - failures) / before)
        # After a partial recovery, a return to the earlier depth is no further fall.
        level = max(level, self.plateau[signal])
        error, further = np.sqrt(1 / trials + 1 / before), self._further[signal]
        worsened = angle(failures / trials) - level > further + 3 * error
        # A test against too low a plateau fires on less evidence than it should.
        worsened &= level - self.plateau[signal] < further / 4 + 2 / np.sqrt(before)
        if worsened:
            self.trials_active[signal], self.failures_active[signal] = trials, failures
            self._set_depth(signal, angle(failures / trials) - self._healthy[signal])
        trials, failures = self.trials_active[signal], self.failures_active[signal]
        low = angle(failures / trials) - 1 / np.sqrt(trials)
        self.plateau[signal] = max(self.plateau[signal], low)
        return bool(worsened)

    def _set_depth(self, signal: int, depth: float) -> None:
        self.depth[signal] = depth
        self.gap[signal] = np.clip(depth / 2, self._least_gap[signal], self._most_gap[signal])

    def _has_recovered(self, signal: int) -> bool:
        """Whether a crossing is a recovery. If not, look again with a finer test."""
        gap, least, healthy = self.gap[signal], self._least_gap[signal], self._healthy[signal]
        if gap <= least:
            return True
        trials, failures = self.trials[RECOVERY, signal], self.failures[RECOVERY, signal]
        if angle(failures / trials) > healthy + least / 2:
            self._set_depth(signal, gap)
            return False
        # An alarm comes on a bad run, so the drop may be smaller than it first seemed.
        trials = self.trials_active[signal] - trials
        if trials * gap**2 > 4:
            depth = angle((self.failures_active[signal] - failures) / trials) - healthy
            if depth < 1.5 * gap:
                self._set_depth(signal, depth)
                return False
        return True

    def _restart(self, signals: Any, now: int) -> None:
        self.level[:, signals] = self.trials[:, signals] = self.failures[:, signals] = 0
        self.onset[:, signals] = now

    def force(self, signal: int, trials: float, failures: float, onset: int, now: int) -> None:
        """Make a signal active on evidence found elsewhere."""
        self._activate(signal, trials, failures, onset, now)
        self._restart(signal, now)
        self._arm()

    def head_start(
        self, signal: int, rise: float, trials: float, failures: float, onset: int
    ) -> None:
        """Let the one test that suits an expected rise fire on less evidence, this once."""
        rate = self._rate[signal]
        fitting = np.count_nonzero(self._drop[:, signal] <= angle(rate + rise) - angle(rate))
        at = max(int(fitting) - 1, 0), signal
        evidence = self._slope[at] * failures - self._cost[at] * trials
        level = self._threshold[at] - _EVIDENCE_AFTER_HINT + evidence
        if level > self.level[at] and self._slope[at] > 0:
            self.level[at], self.onset[at] = level, onset
            self.trials[at], self.failures[at] = trials, failures

    def recovery_onset(self, signal: int) -> int:
        """The row from which an active signal may have been healthy, or without trials."""
        return int(self.onset[[RECOVERY, SILENCE], signal].min())

    def clear(self, signals: Array, now: int) -> None:
        """Make signals quiet, and forget their evidence."""
        self.active[signals] = False
        self._restart(signals, now)
        self._arm()

    def state(self) -> dict[str, Array]:
        """The stored form. The first four arrays are by test and signal."""
        return {
            "level": self.level,
            "trials": self.trials,
            "failures": self.failures,
            "onset": self.onset,
            "active": self.active,
            "depth": self.depth,
            "gap": self.gap,
            "silence": self.silence,
            "trials_active": self.trials_active,
            "failures_active": self.failures_active,
            "plateau": self.plateau,
            "caution": self.hysteresis,
            "recovered_at": self.recovered_at,
        }

    def adopt(self, state: Mapping[str, Array], sources: Array) -> None:
        """Carry on from ``state``, in which each signal is at its source, or absent if -1."""
        known, sources = np.flatnonzero(sources >= 0), sources[sources >= 0]
        own = self.state()
        for name, stored in state.items():
            own[name][..., known] = stored.take(sources, axis=-1)
        if "plateau" not in state:  # format 1
            self.plateau = self._healthy + self.depth
        self._arm()
