"""Signals that only some tasks have: each tag's recall and precision, and shares of outcomes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streameval.batch import Array
from streameval.drift.encoding import tag_bits
from streameval.drift.encoding.baseline_encoding import MIN_CLASS_ROWS
from streameval.drift.encoding.coded_rows import mistake_column
from streameval.drift.signals.blocks import Blocks, SignalFamily, SignalKey, ratio

INVALID_RATE = SignalKey("invalid_rate")


class Mistakes(SignalFamily):
    """The share of outcomes that one metric counts against the model."""

    def __init__(self, baseline: Blocks, metric: str, tolerance: float) -> None:
        self.keys, self.tolerance, self._column = (
            [SignalKey(metric)],
            tolerance,
            mistake_column(metric),
        )
        if metric == INVALID_RATE.metric:  # which is the loss itself
            self.value = ratio(*self.tally(baseline)[::-1])[0]

    def tally(self, frame: Blocks) -> tuple[Array, Array]:
        marks = frame.rows.codes(self._column)
        return frame.total(marks >= 0)[..., None], frame.total(marks > 0)[..., None]


def tag_totals(frame: Blocks, metric: str, tags: int) -> tuple[Array, Array]:
    """Trials and failures, by block, group and tag."""
    sums: Array = np.zeros(2 * frame.blocks * frame.groups * tags)
    for rows, tag, failed in tag_bits.trials(frame.rows, metric, tags):
        weight = 1.0 if frame.weight is None else frame.weight[rows].astype(float)
        np.add.at(sums, (frame.cell[rows] * tags + tag) * 2 + failed, weight)
    sums = sums.reshape(frame.blocks, frame.groups, tags, 2)
    return sums[..., 0] + sums[..., 1], sums[..., 1]


class TagSignals(SignalFamily):
    """The recall or the precision of each tag that has enough rows in the baseline."""

    def __init__(
        self, baseline: Blocks, metric: str, tags: Sequence[str], tolerance: float
    ) -> None:
        rows = tag_totals(
            Blocks(baseline.rows.replace(weight=None), baseline.block), metric, len(tags)
        )[0][0, 0]
        self._metric, self._watched = metric, np.flatnonzero(rows >= MIN_CLASS_ROWS)
        self.keys = [SignalKey(metric, class_name=tags[code]) for code in self._watched.tolist()]
        self.cells, self.tolerance = int(self._watched.max(initial=0)) + 1, 2 * tolerance
        # All the tags together get as many false alarms as one signal that sees every row.
        self.exposure = np.maximum(rows[self._watched] / len(baseline.rows) * len(self.keys), 1e-4)

    def tally(self, frame: Blocks) -> tuple[Array, Array]:
        trials, failures = tag_totals(frame, self._metric, self.cells)
        return trials[..., self._watched], failures[..., self._watched]
