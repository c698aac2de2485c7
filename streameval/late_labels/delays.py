"""Whether a label's delay depends on its class or on the prediction being wrong.

If it does, the labels that young predictions have so far are a biased sample of all they will get.
"""

from collections.abc import Iterator

import numpy as np

from streameval.batch import Floats, Mask
from streameval.late_labels.label_counts import DELAY_BOUNDS, CohortCells, LabelCounts
from streameval.summary.delays import covering_delay

_DEVIATIONS = 5.0
_MIN_RANK_SUM = 3.0  # about six labels, below which ranks are far from normal
_MIN_RELATIVE_DIFFERENCE = 0.2
# In these, a fall that began halfway would pass for quick labels.
_YOUNGEST_COHORTS = 2
_MIN_GROUP_ROWS = 5


def _groups(cells: CohortCells) -> Iterator[Mask]:
    yield from (cells.right, ~cells.right)
    for label in np.unique(cells.label):
        yield cells.label == label
        yield (cells.label == label) & cells.right


def depends_on_outcome(counts: LabelCounts, now: float) -> bool:
    """A rank test within each cohort (van Elteren's), so a fall in quality does not trip it."""
    cells = counts.cells()
    old = cells.cohort < (now - counts.start) // counts.width - _YOUNGEST_COHORTS
    cells = CohortCells._make(column[old] for column in cells)
    if not old.any() or not np.ptp(cells.delay):
        return False
    size, bins = int(cells.cohort[-1]) + 1, len(DELAY_BOUNDS)
    rows = np.bincount(cells.cohort * bins + cells.delay, cells.rows, size * bins).reshape(size, -1)
    totals = np.maximum(rows.sum(axis=1, keepdims=True), 1)
    ranks = (rows.cumsum(axis=1) - rows / 2) / totals - 0.5
    rank_variance = (rows * ranks**2 / totals).sum(axis=1)
    excess: Floats = DELAY_BOUNDS - rows @ DELAY_BOUNDS[:, None] / totals
    mean_delay = rows.sum(axis=0) @ DELAY_BOUNDS / rows.sum()
    for group in _groups(cells):
        cohort, delay, count = cells.cohort[group], cells.delay[group], cells.rows[group]
        own = np.bincount(cohort, count, size)
        contrast = own * (1 - own / totals[:, 0])
        least = max(_DEVIATIONS * np.sqrt(contrast @ rank_variance), _MIN_RANK_SUM)
        if abs(count @ ranks[cohort, delay]) > least and (
            abs(count @ excess[cohort, delay])
            > _MIN_RELATIVE_DIFFERENCE * mean_delay * contrast.sum()
        ):
            return True
    return False


def slowest_delay_seconds(counts: LabelCounts, now: float) -> float:
    """The age by which even the slowest kind of label has come; inf if the stream is too short."""
    cells, span = counts.cells(), now - counts.start
    # Only the predictions that are old enough can show a long delay.
    weights = cells.rows / np.maximum(span - DELAY_BOUNDS[cells.delay], span / 8)
    groups = (group for group in _groups(cells) if cells.rows[group].sum() >= _MIN_GROUP_ROWS)
    by_bin = (np.bincount(cells.delay[each], weights[each], len(DELAY_BOUNDS)) for each in groups)
    return max((covering_delay(DELAY_BOUNDS, each, span) for each in by_bin), default=0.0)
