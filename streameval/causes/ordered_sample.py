"""A model's sample in the order of its predictions, and the rows before and since an onset."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval.batch import Floats, Mask, Names, Table
from streameval.batch.arrays import filled_forward
from streameval.causes.store import Contents
from streameval.causes.thinning import favouring, thin
from streameval.status import Alert
from streameval.summary import ClassMap

_REFERENCE_LENGTHS = 24  # of the rows since the onset
_SAME_INCIDENT_LENGTHS = 3
_FEWEST_REFERENCE_ROWS = 4000
_FEWEST_STEP_ROWS, _SURE_STEP = 300, 2.0  # chance passes that in one of 3,000 streams


class OnsetSplit(NamedTuple):
    before: Table
    since: Table
    gap: float  # between them, in lengths of the first


class OrderedSample:
    """``rows`` gains ``wrong``, and its classes become codes of ``classes``, as they are shown."""

    def __init__(self, contents: Contents, class_map: ClassMap) -> None:
        rows, codes = contents.table(), np.arange(len(contents.classes))
        self.vocabulary = contents.vocabulary
        sides = {"label": class_map.labels, "prediction": class_map.predictions}
        matched = Names.concat(
            [Names.folded(codes, list(map(side.get, contents.classes))) for side in sides.values()]
        )
        self.classes = matched.values
        self.tags = [class_map.tags.get(name.casefold(), name) for name in contents.classes]
        label, prediction = (
            np.append(table, -1)[rows[side]]
            for side, table in zip(sides, np.split(matched.codes, 2), strict=True)
        )
        label = np.where((prediction < 0) | (rows["weight"] <= 0), -1, label)
        wrong = (label >= 0) & (label != prediction)
        # A row with no time stays behind the row before it.
        rows = rows.replace(label=label, prediction=prediction, wrong=wrong)
        rows = rows[rows["number"].argsort(stable=True)]
        times = filled_forward(rows["time"])
        order = times.argsort(stable=True)
        self.rows, self._times = rows[order], times[order]

    def counted(self, alert: Alert) -> Mask:
        """The rows that an alert's numbers count."""
        return ~self.rows["edited"] if alert.kind == "prediction" else self.rows["label"] >= 0

    def span(self, alert: Alert) -> tuple[int, int]:
        """The places of the first row since an alert's onset, and of the first after its end."""
        facts, places = alert.explanation, np.flatnonzero(self.counted(alert))
        if not len(places):
            return 0, 0
        numbers = self.rows["number" if alert.kind == "prediction" else "outcome"][places]
        start = int(np.count_nonzero(numbers < (facts.onset_outcome or 0)))
        if facts.onset_time is not None and np.isfinite(self._times[-1]):
            # The number only settles ties, as when times are dates.
            times = self._times[places]
            first, last = (times.searchsorted(facts.onset_time, s) for s in ("left", "right"))
            start = int(np.clip(start, first, last))
        stop = len(places)
        if alert.resolved_at_outcome is not None and facts.onset_outcome is not None:
            length = alert.resolved_at_outcome - facts.onset_outcome
            since = self.rows["stands_for"][places[start:]].cumsum()
            stop = start + int(since.searchsorted(length))
        elif alert.resolved_at is not None and np.isfinite(self._times[-1]):
            stop = max(start, int(self._times[places].searchsorted(alert.resolved_at)))
        edges = np.append(places, places[-1] + 1)
        return int(edges[start]), int(edges[stop])

    def split(self, alert: Alert, others: Sequence[Alert]) -> OnsetSplit:
        """The reference leaves out earlier incidents, and this one as another alert dates it."""
        start, stop = self.span(alert)
        wanted = self._in_slice(alert) & (self.counted(alert) | (alert.kind != "prediction"))
        weights = self.rows["stands_for"] * wanted
        step, length = start, weights[start:stop].sum()
        if alert.kind != "prediction":
            step = self._sharp_onset(weights * self.counted(alert), start, stop)
        since = step + np.flatnonzero(wanted[step:stop])
        for first, last in map(self.span, others):
            if last <= start or weights[first:start].sum() < _SAME_INCIDENT_LENGTHS * length:
                wanted[first:last] = False
        before = np.flatnonzero(wanted[:start])
        near = weights[before[::-1]].cumsum().searchsorted(_REFERENCE_LENGTHS * length)
        before = before[-max(int(near), _FEWEST_REFERENCE_ROWS) :]
        gap = weights[before[-1] + 1 : step].sum() / weights[before].sum() if len(before) else 0
        return OnsetSplit(self.rows[before], self.rows[since], float(gap))

    def _sharp_onset(self, weights: Floats, start: int, stop: int) -> int:
        """A fault that follows a mild spell can be dated from that. This finds its own step."""
        wrong, earlier = self.rows["wrong"], weights[:start]
        own = np.flatnonzero(weights[start:stop]) + start
        if len(own) < _FEWEST_STEP_ROWS or not earlier.any():
            return start
        weights, usual = weights[own], np.average(wrong[:start], weights=earlier)
        excess = weights * (wrong[own] - np.average(wrong[own], weights=weights))
        step = int(excess.cumsum()[:-1].argmin()) + 1
        first, second = (
            np.average(wrong[own[part]], weights=weights[part]) - usual
            for part in (slice(step), slice(step, None))
        )
        is_sure = -excess[:step].sum() > _SURE_STEP * np.sqrt((excess**2).sum())
        return int(own[step]) if is_sure and first < second / 3 else start

    def _in_slice(self, alert: Alert) -> Mask:
        if alert.slice is None:
            return np.ones(self.rows.size, bool)
        column = self.rows.columns.get("slices", {}).get(alert.slice.field)
        if column is None:
            return np.zeros(self.rows.size, bool)
        return np.asarray(column.lookup([v == alert.slice.value for v in column.values], False))


def at_most(rows: Table, most: int) -> Table:
    """Fewer rows that stand for the same ones, with errors as likely to stay as the rest."""
    weights: Floats = rows["stands_for"]
    kept, weights = thin(weights, favouring(rows["wrong"], weights), most)
    return rows[kept].replace(stands_for=weights)
