"""Rows cut into blocks and groups, and what every kind of signal must offer."""

from __future__ import annotations

import math
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streameval.batch import Array
from streameval.batch.arrays import FEW_CODES
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.status import Slice


class SignalKey(NamedTuple):
    """Names one signal."""

    metric: str
    slice: Slice | None = None
    class_name: str | None = None
    variant: str = ""  # tells apart several tests of one figure


class SignalEvent(IntEnum):
    FIRED = 0
    WORSENED = 1  # an active signal fell further
    RECOVERED = 2
    SILENT = 3  # an active signal has no more trials

    @property
    def is_fall(self) -> bool:
        return self <= SignalEvent.WORSENED


class SignalChange(NamedTuple):
    key: SignalKey
    event: SignalEvent
    onset: int  # the row at which it most likely began


class Scale(NamedTuple):
    """Columns that relate each signal's failure rate to its loss, which is 1 minus its metric."""

    zero: Array  # the loss at a rate of 0
    range: Array
    # Of the baseline:
    rate: Array
    size: Array
    tolerance: Array
    dispersion: Array  # neighbouring trials that are worth one independent trial
    relative: Array  # whether it leaves out the variation that all rows share

    def take(self, signals: Array) -> Scale:
        return Scale(*(each[signals] for each in self))

    def to_rate(self, loss: Array) -> Array:
        return self.failures(1, loss)

    def failures(self, trials: Array | int, losses: Array) -> Array:
        return np.asarray((losses - self.zero * trials) / self.range)

    def losses(self, trials: Array | int, failures: Array) -> Array:
        return np.asarray(self.zero * trials + self.range * failures)


def count_blocks(marks: Array, blocks: int) -> Array:
    """The marks in each block of the last axis: one block, or several of a multiple of 8 rows."""
    bits = np.packbits(marks, axis=-1)
    words = bits.view(f"u{math.gcd(bits.shape[-1] // blocks, 8)}")
    counts = np.bitwise_count(words).astype(float).reshape(*marks.shape[:-1], blocks, -1)
    return np.asarray(np.einsum("...i->...", counts))


class Blocks:
    """Whole blocks of rows, in which each row may belong to one of several groups."""

    def __init__(
        self, rows: CodedRows, block: int, group: Array | None = None, groups: int = 1
    ) -> None:
        self.rows, self.block, self.group, self.groups = rows, block, group, groups
        self.count = len(rows) // block
        self.weight = rows.get("weight")
        self.counted: dict[SignalFamily, tuple[Array, Array]] = {}  # that are already known
        self._by_class: dict[tuple[str, int], Array] = {}

    def weighted(self, weight: Array) -> Blocks:
        return Blocks(self.rows.replace(weight=weight), self.block, self.group, self.groups)

    @cached_property
    def cell(self) -> Array:
        """Each row's block and group, as one number."""
        if self.group is None and self.count == 1:  # A baseline's, which is kept.
            return np.broadcast_to(np.intp(0), self.block)
        cell = np.repeat(np.arange(self.count) * self.groups, self.block)
        return cell if self.group is None else np.add(cell, self.group, out=cell)

    @cached_property
    def sizes(self) -> Array:
        """The number of rows, by block and group."""
        if self.group is None:
            return np.full((self.count, 1), float(self.block))
        sizes = np.bincount(self.cell, minlength=self.count * self.groups)
        return sizes.reshape(self.count, self.groups).astype(float)

    @cached_property
    def errors(self) -> Array:
        """The weight of the wrong rows, by block and group."""
        return self.total(self.rows["wrong"])

    def total(self, values: Array | None = None) -> Array:
        """The weighted sum of ``values``, or of the weights, by block and group."""
        if self.weight is not None:
            values = self.weight if values is None else values * self.weight
        if values is None:
            return self.sizes
        if self.group is None and values.dtype == bool:
            return count_blocks(values, self.count)[:, None]
        if self.group is None:
            blocks = values.reshape(self.count, self.block)
            return np.asarray(np.einsum("ij->i", blocks)[:, None])
        sums = np.bincount(self.cell, values, self.count * self.groups)
        return sums.reshape(self.count, self.groups)

    def by_class(self, column: str, classes: int) -> Array:
        """The weight of each code in a column, by block and group."""
        if (column, classes) not in self._by_class:
            codes = self.rows[column]
            if self.group is None and self.weight is None and classes <= FEW_CODES:
                marks = codes == np.arange(classes, dtype=codes.dtype)[:, None]
                sums = count_blocks(marks, self.count).T
            else:
                cells = self.cell * classes
                cells += codes
                sums = np.bincount(cells, self.weight, self.count * self.groups * classes)
            shape = (self.count, self.groups, classes)
            self._by_class[column, classes] = sums.reshape(shape).astype(float, copy=False)
        return self._by_class[column, classes]


class SignalFamily:
    """Signals of one kind, fitted to a baseline. Each watches the mean of a loss per trial.

    Arrays are by group and signal, or broadcast to that. A loss that is not 0 or 1 is tested as if
    it took only the values ``low`` and ``high``. With the baseline's mean and variance, that is the
    case most prone to false alarms (Bennett's inequality), so the test stays valid.
    """

    keys: list[SignalKey]
    low: Array | float = 0.0
    high: Array | float = 1.0
    tolerance: Array | float  # in units of the loss
    # Scales the trials between false alarms, for signals that see a small part of the rows.
    exposure: Array | float = 1.0
    value: Array | float = np.nan  # the baseline's figure, if it is not 1 minus the mean loss
    cells = 1  # counted for each group in a block, which sets the cost of a block

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        """Trials and total loss, by block, group and signal."""
        raise NotImplementedError


def ratio(part: Array, whole: Array) -> Array:
    """``part / whole``, with 0 where there is no whole."""
    return np.asarray(part / np.where(whole > 0, whole, np.inf))


def lowest_loss(mean: Array, variance: Array, high: Array | float) -> Array:
    """The other value of the two-valued loss with this mean, variance and highest value."""
    return np.asarray(mean - variance / np.maximum(high - mean, 1e-9))
