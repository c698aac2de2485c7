"""Signals that only some tasks have: each tag's recall and precision, and shares of outcomes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streameval.batch import Array
from streameval.drift.encoding import tag_bits
from streameval.drift.encoding.baseline_encoding import MIN_CLASS_ROWS, BaselineEncoding
from streameval.drift.encoding.coded_rows import CodedRows, mistake_column
from streameval.drift.signals.blocks import Blocks, SignalFamily, SignalKey, ratio
from streameval.drift.signals.rates import Rates

INVALID_RATE = SignalKey("invalid_rate")


class Mistakes(SignalFamily):
    """The share of outcomes that one metric counts against the model."""

    def __init__(self, baseline: Blocks, metric: str, tolerance: float) -> None:
        self.keys, self.tolerance = [SignalKey(metric)], tolerance
        self._column = mistake_column(metric)
        if metric == INVALID_RATE.metric:  # which is the loss itself
            self.value = ratio(*self.count_trials(baseline)[::-1])[0]

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        marks = blocks.rows.codes(self._column)
        return blocks.total(marks >= 0)[..., None], blocks.total(marks > 0)[..., None]


def tag_totals(blocks: Blocks, metric: str, tags: int) -> tuple[Array, Array]:
    """Trials and failures, by block, group and tag."""
    sums: Array = np.zeros(2 * blocks.count * blocks.groups * tags)
    for rows, tag, failed in tag_bits.trials(blocks.rows, metric, tags):
        weight = 1.0 if blocks.weight is None else blocks.weight[rows].astype(float)
        np.add.at(sums, (blocks.cell[rows] * tags + tag) * 2 + failed, weight)
    sums = sums.reshape(blocks.count, blocks.groups, tags, 2)
    return sums[..., 0] + sums[..., 1], sums[..., 1]


class TagSignals(SignalFamily):
    """The recall or the precision of each tag that has enough rows in the baseline."""

    def __init__(
        self, baseline: Blocks, metric: str, tags: Sequence[str], tolerance: float
    ) -> None:
        unweighted = Blocks(baseline.rows.replace(weight=None), baseline.block)
        rows = tag_totals(unweighted, metric, len(tags))[0][0, 0]
        self._metric, self._watched = metric, np.flatnonzero(rows >= MIN_CLASS_ROWS)
        self.keys = [SignalKey(metric, class_name=tags[code]) for code in self._watched.tolist()]
        self.cells, self.tolerance = int(self._watched.max(initial=0)) + 1, 2 * tolerance
        # All the tags together get as many false alarms as one signal that sees every row.
        self.exposure = np.maximum(rows[self._watched] / len(baseline.rows) * len(self.keys), 1e-4)

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        trials, failures = tag_totals(blocks, self._metric, self.cells)
        return trials[..., self._watched], failures[..., self._watched]


def tag_rates(view: CodedRows, metric: str, tags: int) -> Rates:
    """How often each tag's recall or precision fails."""
    weight, failed = (each[0, 0] for each in tag_totals(Blocks(view, len(view)), metric, tags))
    weights = view.weights()
    size = weight * ratio(weights.sum(), np.square(weights).sum())
    return Rates(weight, ratio(failed, weight), size)


def trials(
    key: SignalKey, view: CodedRows, encoding: BaselineEncoding
) -> tuple[Array, Array] | None:
    """The rows that one of this file's signals counts, and those that fail. None for any other."""
    if key.class_name is not None and (code := encoding.tags.codes.get(key.class_name)) is not None:
        own, other = (tag_bits.has_tag(view, side, code) for side in tag_bits.SIDES[key.metric])
        return own, ~other
    if key.metric in encoding.mistakes:
        marks = view.codes(mistake_column(key.metric))
        return marks >= 0, marks > 0
    return None
