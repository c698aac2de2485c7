"""First labels by cohort, delay, true class, and whether the prediction was right.

A cohort is the predictions of one stretch of time. Cohorts widen as the stream goes on, so that
their number is bounded.
"""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from streameval.batch import Array, Batch, Floats, Ints, Mask, Names, bucket_of
from streameval.summary import Scoring
from streameval.summary.sums import sum_by_key
from streameval.utils.units import DAY
from streameval.values.answers import undecorated
from streameval.values.classes import same_class

MAX_COHORTS = 128
MAX_CLASSES = 15  # the rest share one more place
_FIRST_WIDTH = DAY / 1024
_BINS_PER_DOUBLING = 4
# The longest delay of each bin, from 84 seconds to 2 years. Longer ones are not counted.
DELAY_BOUNDS: Floats = _FIRST_WIDTH * np.exp2(np.arange(78) / _BINS_PER_DOUBLING)
_SHAPE = (len(DELAY_BOUNDS), MAX_CLASSES + 1, 2)
_COHORT_CELLS = int(np.prod(_SHAPE))


class CohortCells(NamedTuple):
    """Columns with an entry for each cell in use, in order of cohort."""

    cohort: Ints  # counted from the oldest
    delay: Ints  # a place in DELAY_BOUNDS
    label: Ints
    right: Mask
    rows: Floats
    weight: Floats
    squared_weight: Floats


class LabelCounts(msgspec.Struct):
    """Stored under these field names."""

    width: float = _FIRST_WIDTH  # of a cohort, in seconds
    classes: list[str] = []
    keys: Any = msgspec.field(default_factory=lambda: np.zeros(0, np.int64))
    counts: Any = msgspec.field(default_factory=lambda: np.zeros((3, 0)))
    added: int = 0

    @property
    def start(self) -> float:
        """When the oldest cohort begins."""
        return float(self.keys[0] // _COHORT_CELLS * self.width)

    def add(self, outcomes: Batch, scoring: Scoring, wait: float) -> None:
        """``time`` is when each prediction was made, and ``known_at`` when its label was."""
        delays = np.maximum(outcomes["known_at"] - outcomes["time"], _FIRST_WIDTH)
        bins = np.ceil(np.log2(delays / _FIRST_WIDTH) * _BINS_PER_DOUBLING - 1e-9).astype(np.int64)
        usable = (bins < len(DELAY_BOUNDS)) & outcomes.has("prediction")
        outcomes, bins = outcomes.keep(usable), bins[usable]
        if not outcomes.size or outcomes.label is None or outcomes.prediction is None:
            return
        self._widen(outcomes["time"], wait)
        places = outcomes.label.lookup(list(map(self._place, outcomes.label.values)), 0)
        cells = (bins * _SHAPE[1] + places) * 2 + _right(
            outcomes.label, outcomes.prediction, scoring
        )
        keys = bucket_of(outcomes["time"], self.width).astype(np.int64) * _COHORT_CELLS + cells
        if outcomes.weight is None:
            keys, rows = np.unique(keys, return_counts=True)
            counts = np.tile(rows.astype(float), (3, 1))
        else:
            counts = np.array([np.ones(outcomes.size), outcomes.weight, outcomes.weight**2])
        keys, counts = sum_by_key(np.append(self.keys, keys), np.hstack([self.counts, counts]))
        kept = keys.searchsorted((keys[-1] // _COHORT_CELLS - MAX_COHORTS + 1) * _COHORT_CELLS)
        self.keys, self.counts = keys[kept:], counts[:, kept:]
        self.added += outcomes.size

    def _widen(self, times: Floats, wait: float) -> None:
        """Once cohorts are wide enough to hold four waits, the oldest are dropped instead."""
        if len(self.keys):
            times = np.append(times, self.keys[[0, -1]] // _COHORT_CELLS * self.width)
        factor, widest = 1, max(DAY, 4 * wait / MAX_COHORTS)
        while self.width < min(float(np.ptp(times)) / (MAX_COHORTS - 2), widest):
            self.width, factor = 2 * self.width, 2 * factor
        if factor > 1 and len(self.keys):
            cohorts, cells = np.divmod(self.keys, _COHORT_CELLS)
            self.keys = cohorts // factor * _COHORT_CELLS + cells

    def _place(self, name: str) -> int:
        for place, known in enumerate(self.classes):
            if same_class(name, known):
                return place
        if len(self.classes) == MAX_CLASSES:
            return MAX_CLASSES
        self.classes.append(name)
        return len(self.classes) - 1

    def cells(self) -> CohortCells:
        cohorts, cells = np.divmod(self.keys, _COHORT_CELLS)
        delay, label = np.divmod(cells // 2, _SHAPE[1])
        return CohortCells(cohorts - cohorts[0], delay, label, cells % 2 == 1, *self.counts)


def _right(label: Names, prediction: Names, scoring: Scoring) -> Array:
    def matches(truth: str, guess: str) -> bool:
        if scoring.positive is not None and guess == scoring.cut_classes[0]:
            return not scoring.is_positive(truth)
        return same_class(undecorated(truth), undecorated(guess))

    return label.pairwise(prediction, matches)
