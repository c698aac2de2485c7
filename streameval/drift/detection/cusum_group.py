"""Signals that are judged together, a block of rows at a time.

Blocks are counted from the start of the stream, so alerts do not depend on how rows arrive. A
block grows with the counts that it needs, which keeps the cost of a row the same for any number of
classes and slices.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streameval.batch import Array, NameDictionary
from streameval.drift.detection.cusum import CusumReference, Cusums, CusumScan
from streameval.drift.encoding.coded_rows import CodedRows, slice_column
from streameval.drift.signals.blocks import (
    Blocks,
    Scale,
    SignalChange,
    SignalFamily,
    SignalKey,
    count_blocks,
    ratio,
)
from streameval.drift.signals.classification import GAP
from streameval.status import Slice

MIN_TRIALS = 20
_LARGEST_BLOCK = 16_384


class SliceIndex:
    """The values of one field that are watched. Every other row falls in one last group."""

    def __init__(self, field: str, vocabulary: NameDictionary, codes: Sequence[int]) -> None:
        self.column = slice_column(field)
        codes = sorted(codes, key=vocabulary.names.__getitem__)
        self.slices = [Slice(field, vocabulary.names[code]) for code in codes]
        self._group = np.full(max(codes, default=0) + 3, len(codes))
        self._group[np.array(codes, int) + 1] = np.arange(len(codes))

    def blocks(self, rows: CodedRows, block: int) -> Blocks:
        group = self._group.take(rows.codes(self.column) + 1, mode="clip")
        return Blocks(rows, block, group, len(self.slices) + 1)


def dispersion(events: Array) -> float:
    """How many neighbouring rows are worth one independent row; 1 unless that is clearly wrong."""
    rate = np.count_nonzero(events) / len(events)
    return max(_dispersion(events, rate, block) for block in (32, 128, 512))


def _dispersion(events: Array, rate: float, block: int) -> float:
    blocks = len(events) // block
    if blocks < 8 or not 0 < rate < 1:
        return 1.0
    sums = count_blocks(events[: blocks * block], blocks)
    variance = block * rate * (1 - rate)
    # Successive differences do not mistake a trend for bursts.
    found = float(((sums[1:] - sums[:-1]) ** 2).sum()) / (blocks - 1) / 2 / variance
    return found if found > 1 + 3 * math.sqrt((3 + 1 / variance) / blocks) else 1.0


def _side_by_side(parts: Sequence[Array]) -> Array:
    blocks, groups, _ = parts[0].shape
    joined = np.empty((groups, sum(each.shape[2] for each in parts), blocks))
    return np.concatenate([each.transpose(1, 2, 0) for each in parts], axis=1, out=joined)


class Fit:
    """Families with their baseline: arrays by group and signal."""

    def __init__(
        self, families: Sequence[SignalFamily], baseline: Blocks, dispersion: float, rare: Array
    ) -> None:
        """``rare`` marks the rows whose weights matter most, such as the errors."""
        self.families, self.dispersion = families, dispersion
        self.keys = [key for family in families for key in family.keys]
        self.cells = max(len(self.keys), *(family.cells for family in families))
        self._groups = baseline.groups
        trials, loss = (each[..., 0] for each in self._losses(baseline))
        # The weight of one trial, leaning to the heavy rows that make a false alarm likeliest.
        self._unit = np.full(trials.shape, dispersion, float)
        if baseline.weight is not None:
            weight = baseline.weight.astype(float)
            usual = self._heavy(baseline, weight, 2)
            # One of the heaviest errors, if they are few, must not be enough for an alert.
            errors = (self._heavy(baseline, weight * rare, n) / by for n, by in ((2, 1), (8, 2)))
            self._unit *= np.where(usual > 0, np.max([usual, *errors], axis=0), 1)
        self._low = self._each("low")
        self.range = np.maximum(self._each("high") - self._low, 1e-9)
        mean, value = ratio(loss, trials), self._each("value")
        self.value = np.where(np.isnan(value), 1 - mean, value)
        self.size = trials / self._unit
        self.rate = (mean - self._low) / self.range
        self.tolerance = self._each("tolerance") / self.range
        self.exposure = self._each("exposure")
        self.trials_per_row = self.size / len(baseline.rows)

    def _heavy(self, baseline: Blocks, weight: Array, power: int) -> Array:
        """A mean of each signal's weights, which a higher power brings nearer to the largest."""
        higher, lower = (self._losses(baseline.weighted(weight**n))[0] for n in (power + 1, power))
        return ratio(higher, lower)[..., 0]

    def _each(self, name: str) -> Array:
        values, start = np.empty((self._groups, len(self.keys))), 0
        for family in self.families:
            values[:, start : start + len(family.keys)] = getattr(family, name)
            start += len(family.keys)
        return values

    def _losses(self, blocks: Blocks) -> tuple[Array, Array]:
        """By group, signal and block."""
        parts = (
            blocks.counted.get(family) or family.count_trials(blocks) for family in self.families
        )
        trials, losses = zip(*parts, strict=True)
        return _side_by_side(trials), _side_by_side(losses)

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        """Trials and failures, by signal (of each group in turn) and block."""
        trials, loss = self._losses(blocks)
        loss -= self._low[..., None] * trials
        loss /= (self.range * self._unit)[..., None]
        trials /= self._unit[..., None]
        return trials.reshape(-1, blocks.count), loss.reshape(-1, blocks.count)


def block_for(cells: int, least: int) -> int:
    return min(max(least, 1 << (4 * cells - 1).bit_length()), _LARGEST_BLOCK)


class CusumGroup:
    """A fit with no groups of its own judges every group against the whole model."""

    def __init__(
        self, fit: Fit, block: int, run_length: float, start: int, slicing: SliceIndex | None = None
    ) -> None:
        self.block, self.position, self.slicing = block, start, slicing
        self._fit = fit
        slices: Sequence[Slice | None] = [*slicing.slices, None] if slicing else [None]
        shape = (len(slices), len(fit.keys))
        watched = np.broadcast_to(fit.size >= MIN_TRIALS, shape).copy()
        watched[-1] &= slicing is None
        self._watched = np.flatnonzero(watched)
        self.keys = [
            fit.keys[signal]._replace(slice=slices[group])
            for group, signal in np.argwhere(watched).tolist()
        ]
        self.index = {key: signal for signal, key in enumerate(self.keys)}

        def pick(values: Array) -> Array:
            return values.ravel().take(self._watched % values.size)

        self.values: list[float] = pick(fit.value).tolist()
        self.baselines = {
            (key.metric, key.slice): None if key.class_name else value
            for key, value in zip(self.keys, self.values, strict=True)
            if key.variant != GAP.variant
        }
        scale = (
            1 - fit.value - fit.range * fit.rate,
            fit.range,
            fit.rate,
            fit.size * fit.dispersion,
            fit.tolerance,
            np.full(1, fit.dispersion),
        )
        relative = np.array([key.variant == GAP.variant for key in self.keys], bool)
        self.scale = Scale._make(each[:, None] for each in (*map(pick, scale), relative))
        self.trials_per_row = pick(fit.trials_per_row) * fit.dispersion
        reference = (fit.rate, fit.size, fit.tolerance, run_length * fit.exposure)
        block_trials = block * fit.trials_per_row / len(slices)
        signal_count = np.array([fit.size.size])
        self.cusums = Cusums(
            CusumReference(*map(pick, (*reference, block_trials, signal_count))), start
        )

    def count_trials(self, rows: CodedRows, block: int) -> tuple[Array, Array]:
        blocks = self.slicing.blocks(rows, block) if self.slicing else Blocks(rows, block)
        trials, failures = self._fit.count_trials(blocks)
        return trials[self._watched], failures[self._watched]

    def scan(self, rows: CodedRows, start: int) -> CusumScan | None:
        """Look ahead over the whole blocks in ``rows``, the first of which is row ``start``."""
        skipped = self.position - start
        size = (len(rows) - skipped) // self.block * self.block
        if size <= 0:
            return None
        counts = self.count_trials(rows[skipped : skipped + size], self.block)
        return self.cusums.scan(*counts, self.block)

    def commit(self, scan: CusumScan, stop: int) -> list[SignalChange]:
        blocks = (stop - self.position) // self.block
        # A group whose blocks just shrank can find a change in rows that the others have passed.
        if blocks <= 0:
            return []
        crossings = self.cusums.commit(scan, blocks, self.position, self.block)
        self.position += blocks * self.block
        return [SignalChange(self.keys[signal], event, onset) for signal, event, onset in crossings]

    def counts(self, key: SignalKey, rows: CodedRows) -> tuple[float, float]:
        """The trials and failures of one signal."""
        trials, failures = self.count_trials(rows, len(rows))
        return float(trials[self.index[key], 0]), float(failures[self.index[key], 0])

    def state(self) -> dict[str, Any]:
        return {"position": self.position, "keys": self.keys, "tests": self.cusums.state()}

    def adopt(self, state: Mapping[str, Any]) -> None:
        """Carry on from another group, for the signals that both have."""
        self.position = self.cusums.onset[:] = state["position"]
        before = {key: signal for signal, key in enumerate(state["keys"])}
        self.cusums.adopt(state["tests"], np.array([before.get(k, -1) for k in self.keys], int))
