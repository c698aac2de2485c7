"""All that raises one model's alerts, and when each part may see an outcome.

Outcomes are normally judged as their labels come. Where a label's delay depends on the outcome,
those that come first are a biased sample. Drift detection and floors then wait until a prediction
is mature, as they do with assumed labels, and the early detector covers the time between.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import inf

import numpy as np

from streameval.batch import Batch
from streameval.drift import Drift
from streameval.floors import Floors
from streameval.late_labels import EarlyDetector
from streameval.monitor.consumer import Consumer
from streameval.monitor.counters import Counters
from streameval.result import Result
from streameval.settings import Settings
from streameval.status import Alert, DriftStatus
from streameval.utils.units import format_seconds, whole_units
from streameval.windows.consumer import Context

# A column that marks the outcomes which the join will hand on again once they are mature.
JOINED = "joined"
_NEARLY_ALL = 0.99


class Alerting:
    def __init__(
        self,
        model: str,
        settings: Settings,
        live: bool,
        context: Callable[[float], Context],
        counters: Callable[[], Counters],
    ) -> None:
        self._settings, self._live, self._counters = settings, live, counters
        self.drift = Drift(model, settings, live)
        self.floors = Floors(settings, live, context, lambda: counters().outcomes)
        self.early = EarlyDetector(model, settings, live)
        self.consumers: dict[str, Consumer] = {"drift": self.drift, "floors": self.floors}

    @property
    def waits_for_maturity(self) -> bool:
        """A report need not, as its join leaves the immature predictions pending."""
        return self._live and self.early.biased

    def lag_seconds(self) -> float:
        """How old a prediction is when drift detection sees it, if that is not at its label."""
        if self._settings.assume_label is not None:
            return self._settings.label_wait
        return self.early.maturity_seconds() if self.early.biased else 0.0

    def add_first_labels(self, outcomes: Batch) -> None:
        self.early.add_first_labels(outcomes)
        if self._live and not self.early.biased:
            self.early.test_delays()
            if self.early.biased:
                self._start_waiting()

    def _start_waiting(self) -> None:
        counters, counts, age = self._counters(), self.early.counts, self.lag_seconds()
        if (latest := counters.last_outcome_time) is None:
            return
        if self._is_mostly_timed() and latest - counts.start < 3 * age:
            # The baseline comes from the stream's start, when only quick labels had come.
            self.drift.forget_outcomes()
            self.floors.restart("reset")
        else:
            self.early.mature_from = latest - min(age, self._settings.label_wait)

    def _is_mostly_timed(self) -> bool:
        """Whether most labels had known delays. If not, the stream is older than those that had."""
        return self._counters().outcomes <= 2 * self.early.counts.added

    def judged_at_once(self, outcomes: Batch) -> Batch:
        return outcomes.keep(~outcomes[JOINED]) if JOINED in outcomes else outcomes

    def add_matured(self, outcomes: Batch, now: float) -> None:
        times = outcomes["known_at"] if outcomes.time is None else outcomes.time
        if outcomes.time is not None:
            mature_at = np.minimum(times + self.lag_seconds(), now)
            outcomes = outcomes.replace(known_at=np.fmax(outcomes["known_at"], mature_at))
        outcomes = outcomes.keep(~(times < self.early.mature_from))
        for consumer in self.consumers.values():
            consumer.add_outcomes(outcomes, now)

    def advance(self, now: float, behind: bool) -> None:
        self.drift.advance(now, behind)
        self.floors.advance(now, behind or self._is_too_early_for_floors(now))

    def _is_too_early_for_floors(self, now: float) -> bool:
        """At a stream's start, only the quickest labels have come, and a bias may not show yet."""
        counters, counts = self._counters(), self.early.counts
        if not (self._settings.floor and counts.added) or self.lag_seconds():
            return False
        return (
            self._is_mostly_timed()
            and now - counts.start < self._settings.label_wait
            and counters.outcomes < _NEARLY_ALL * counters.predictions
            and self.early.maturity_seconds() == inf
        )

    def judge_young(self, label_watermark: float, lag: float) -> bool:
        """Whether anything may have changed."""
        confirmed = self.drift.open_quality_alerts()
        return self.early.judge(label_watermark, lag, self._counters().outcomes, confirmed)

    def reset(self) -> None:
        """Floors are not relative to a baseline, so they stand."""
        self.drift.reset()
        self.early.reset(self._counters().outcomes)

    def alerts(self) -> tuple[Alert, ...]:
        return (*self.early.alerts(), *self.drift.alerts(), *self.floors.alerts())

    def status(self, now: float, catching_up: bool, results: Sequence[Result]) -> DriftStatus:
        drift = self.drift.status(now, catching_up, results)
        too_early = self._live and self._is_too_early_for_floors(now)
        if not (catching_up or too_early):
            self.floors.judge(now)
        return replace(
            drift,
            signals=(*self.early.signals(), *drift.signals),
            alerts=self.alerts(),
            floors=self.floors.status(too_early),
            notes=(*drift.notes, *self._notes()),
        )

    def _notes(self) -> list[str]:
        if not self.waits_for_maturity:
            return []
        age = self.lag_seconds()
        until = "its slowest labels have come"
        if age < inf:
            until = f"it is {format_seconds(whole_units(age, round))} old"
        return [
            "A label's delay depends on its class or on the prediction being wrong. So drift "
            f"detection and floors take a prediction only once {until}. Younger ones are compared "
            "with older ones at the same age, on accuracy and recall."
        ]
