"""One model's floors, and their alerts."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import isfinite
from typing import Any

import msgspec

from streameval.batch import Batch
from streameval.drift.detection.incidents import Incidents
from streameval.drift.signals.blocks import SignalKey
from streameval.errors import SettingsError
from streameval.floors.blocks import MIN_BLOCK_ROWS, BlockQueue, OutcomeBlock, StoredBlock
from streameval.floors.spans import FloorTest, RecentOutcomes
from streameval.metrics import CATALOGUE
from streameval.result import Result
from streameval.settings import Settings, did_you_mean
from streameval.status import Alert, Explanation, Floor, Resolution, Slice
from streameval.summary import Scoring, Summary
from streameval.tasks import task_of
from streameval.utils import codec
from streameval.windows.consumer import Context

_JUDGE_SECONDS = 1.0


def check_floors(settings: Settings) -> None:
    for each in (settings, *map(settings.for_model, settings.models)):
        metrics = task_of(Scoring.of(each)).metrics
        usable = [key for key, metric in metrics.items() if metric.interval]
        for key, floor in each.floor:
            if key not in CATALOGUE:
                problem = f"names no metric; {did_you_mean(key, usable)}"
            elif not CATALOGUE[key].higher_is_better:
                problem = f"would alert on good models, since a lower {key} is better"
            elif key not in metrics:
                problem = "is never defined for this model; check --top-k and --multilabel"
            elif key not in usable:
                problem = (
                    f"cannot be sure, as {key} has no interval; choose from {', '.join(usable)}"
                )
            elif not 0 < floor < 1:
                problem = "must be above 0 and below 1, such as 0.9"
            elif floor != dict(each.floor)[key]:
                problem = f"is not the only floor of {key}; give one"
            else:
                continue
            raise SettingsError(f"--floor {key}={floor:g} {problem}")


class _StoredFloors(msgspec.Struct):
    incidents: Incidents
    tests: list[tuple[Any, list[StoredBlock]]]
    judged: bytes
    queued: list[StoredBlock]


class Floors:
    """A consumer. Like drift detection, it keeps each outcome's first label."""

    def __init__(
        self,
        settings: Settings,
        live: bool,
        context: Callable[[float], Context],
        outcomes: Callable[[], int],
    ) -> None:
        self._live, self._context, self._outcomes = live, context, outcomes
        self._scoring = Scoring.of(settings)
        self._tests = {key: FloorTest(key, floor) for key, floor in settings.floor}
        scored = any(CATALOGUE[key].from_scores for key in self._tests)
        self._queue = BlockQueue(self._scoring, scored)
        self._incidents = Incidents()
        self._judged = Summary()
        self._behind = self._changed = False
        self._judged_at = 0.0

    def add_predictions(self, predictions: Batch, now: float) -> None:
        """Floors are judged on outcomes."""

    def add_outcomes(self, outcomes: Batch, now: float) -> None:
        if self._tests:
            self._queue.add_rows(outcomes)
            self._changed = True

    def correct(self, retracted: Batch, corrected: Batch, now: float) -> None:
        """The first label stands."""

    def add_summaries(
        self, parts: Mapping[Slice | None, Summary], time: float, now: float, period: int | None
    ) -> None:
        if self._tests and parts[None].outcomes:
            self._queue.add_block(OutcomeBlock(parts[None], time, time))
            self._changed = True

    def advance(self, now: float, behind: bool) -> None:
        """A backlog is judged once it is read, in order, so an old breach pages no one."""
        self._behind = behind
        if self._live and not 0 <= now - self._judged_at < _JUDGE_SECONDS:
            self.judge(now)

    def judge(self, now: float) -> None:
        if self._behind or self._queue.rows < (MIN_BLOCK_ROWS if self._live else 1):
            return
        self._judged_at, self._changed = now, True
        context = self._context(now)
        if context.withheld:
            self.restart("unwatched")
            return

        def read(summary: Summary) -> Result:
            return Result(summary, self._scoring, context.class_map)

        count = max(self._outcomes() - self._queue.rows, 0)
        blocks = self._queue.take()
        self._judged = Summary.merge([self._judged, *(block.summary for block in blocks)])
        reference = read(self._judged)
        for block in blocks:
            count += block.summary.outcomes
            thorough = block is blocks[-1] and (len(blocks) > 1 or not self._live)
            for test in self._tests.values():
                if span := test.look(block, count, read, reference, thorough):
                    self._announce(context.model, test, span, count, _time(block.end))

    def _announce(
        self, model: str, test: FloorTest, span: RecentOutcomes, count: int, time: float | None
    ) -> None:
        incident = {each.key.metric: each for each in self._incidents.open}.get(test.metric)
        if incident and not test.breached:
            self._incidents.resolve(incident, count, time, "recovered", self._live)
        elif incident:
            onset = incident.alert.explanation.onset_time
            incident.alert = replace(incident.alert, explanation=_explain(test, span, onset))
        else:
            explanation = _explain(test, span, _time(span.start))
            alert = Alert(model, None, test.metric, count, None, explanation, "floor")
            alert = replace(alert, fired_at=time)
            self._incidents.start(alert, SignalKey(test.metric), test.onset, self._live)

    def restart(self, resolution: Resolution) -> None:
        """Forget the outcomes so far, which would mislead."""
        self._queue.take()
        self._judged, self._changed = Summary(), True
        self._tests = {key: FloorTest(key, each.floor) for key, each in self._tests.items()}
        self._close_all_but_breached(resolution)

    def _close_all_but_breached(self, resolution: Resolution) -> None:
        breached = {key for key, test in self._tests.items() if test.breached}
        for incident in [each for each in self._incidents.open if each.key.metric not in breached]:
            self._incidents.resolve(incident, self._outcomes(), None, resolution, self._live)
            self._changed = True

    def alerts(self) -> list[Alert]:
        return self._incidents.alerts()

    def status(self, waiting: bool) -> tuple[Floor, ...]:
        """While ``waiting`` to judge the latest outcomes, no floor is known to hold."""
        holding: Any = "unjudged" if waiting else "held"
        return tuple(
            Floor(key, t.floor, "breached" if t.breached else holding if t.defined else "unjudged")
            for key, t in self._tests.items()
        )

    def changes(self) -> codec.Changes:
        if not (self._changed and (self._tests or self._incidents.closed)):
            return {}
        self._changed = False
        tests = [test.stored() for test in self._tests.values()]
        queued = [block.stored() for block in self._queue.blocks()]
        saved = _StoredFloors(self._incidents, tests, self._judged.to_bytes(), queued)
        return {"state": codec.encode(saved)}

    def restore(self, entries: Mapping[str, bytes]) -> None:
        """A floor that has changed starts afresh."""
        if not entries:
            return
        saved = msgspec.convert(codec.decode(entries["state"]), _StoredFloors)
        self._incidents, self._judged = saved.incidents, Summary.from_bytes(saved.judged)
        for stored, blocks in saved.tests:
            wanted = self._tests.get(stored["metric"])
            if wanted and wanted.floor == stored["floor"]:
                stored["blocks"] = list(map(OutcomeBlock.restored, blocks))
                self._tests[wanted.metric] = FloorTest(**stored)
        for block in saved.queued if self._tests else ():
            self._queue.add_block(OutcomeBlock.restored(block))
        self._close_all_but_breached("unwatched")


def _time(time: float) -> float | None:
    return time if isfinite(time) else None


def _explain(test: FloorTest, span: RecentOutcomes, onset_time: float | None) -> Explanation:
    value, interval = getattr(span.result, test.metric), span.result.interval(test.metric)
    text = (
        f"{CATALOGUE[test.metric].title} is under its floor of {test.floor:g}: {value:.3f} "
        f"in the {span.result.outcomes:,} outcomes up to outcome {test.last_under:,}."
    )
    return Explanation(text, test.floor, value, None, interval, test.onset + 1, onset_time)
