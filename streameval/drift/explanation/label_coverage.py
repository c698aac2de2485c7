"""The share of a report's predictions that got a label, before and during each incident."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from streameval.batch import Array, Batch
from streameval.drift.explanation.wording import coverage_sentence
from streameval.status import Alert

_MOST_MARKS = 65_536
_FEWEST_MARKS = 20


class _Marks:
    """The time of every so-manyth row or, in rows without times, its place in the files."""

    def __init__(self) -> None:
        self.stride, self.rows = 1, 0
        self._parts: list[Array] = [np.zeros(0)]

    def add(self, batch: Batch) -> None:
        clock = batch.serial if batch.time is None else batch.time
        clock = np.full(batch.size, np.nan) if clock is None else clock
        self._parts.append(clock[-self.rows % self.stride :: self.stride].astype(float))
        self.rows += batch.size
        while self.rows > _MOST_MARKS * self.stride:
            self._parts, self.stride = [np.concatenate(self._parts)[::2]], 2 * self.stride

    def sorted(self) -> Array:
        return np.sort(np.concatenate(self._parts))


class Coverage:
    def __init__(self) -> None:
        self.predictions, self.outcomes = _Marks(), _Marks()

    def added_to(self, alerts: list[Alert]) -> list[Alert]:
        if not alerts:
            return alerts
        predicted, labelled = self.predictions.sorted(), self.outcomes.sorted()

        def share(start: int, stop: int) -> float | None:
            period = labelled[start // self.outcomes.stride : stop // self.outcomes.stride]
            if len(period) < _FEWEST_MARKS or np.isnan(period[-1]):
                return None
            outcomes, predictions = (
                int(each.searchsorted(period[-1], "right") - each.searchsorted(period[0])) * stride
                for each, stride in (
                    (labelled, self.outcomes.stride),
                    (predicted, self.predictions.stride),
                )
            )
            return outcomes / max(predictions, outcomes)

        def covered(alert: Alert) -> Alert:
            facts = alert.explanation
            onset, end = facts.onset_outcome or 0, alert.resolved_at_outcome or self.outcomes.rows
            before, during = share(0, onset), share(onset, end)
            if before is None or during is None:
                return alert
            text = " ".join([facts.text, *coverage_sentence(before, during)])
            facts = replace(facts, text=text, label_coverage=(before, during))
            return replace(alert, explanation=facts)

        return [covered(alert) for alert in alerts]
