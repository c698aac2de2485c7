"""Early alerts for one model, from labels that drift detection has yet to be given."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf

import msgspec
import numpy as np

from streameval.batch import Batch, Floats
from streameval.drift.detection.incidents import Incidents
from streameval.drift.signals.blocks import SignalKey
from streameval.late_labels import delays
from streameval.late_labels.label_counts import DELAY_BOUNDS, LabelCounts
from streameval.late_labels.same_age import ShareDifference, Trials, find_fall, find_recovery
from streameval.settings import Settings
from streameval.status import Alert, Explanation, Resolution, Signal
from streameval.summary import Scoring
from streameval.utils import codec
from streameval.utils.units import DAY, format_time
from streameval.values.classes import same_class

_MIN_REFERENCE_COHORTS = 8
# After the start of a stream, its delays are tested again when it has grown by this factor.
_RETEST_GROWTH = 1.1


class _State(msgspec.Struct):
    counts: LabelCounts = msgspec.field(default_factory=LabelCounts)
    incidents: Incidents = msgspec.field(default_factory=Incidents)  # at most one is open
    reference: Trials | None = None  # of the open one
    drop: float = 0.0  # when it fired
    biased: bool = False
    mature_from: float = -inf  # earlier predictions were judged before the bias was found
    tested_labels: int = 0
    latest_label: float = -inf
    judged_until: float = -inf
    # Older cohorts are no reference, since the model has changed since.
    since: float = -inf
    wander: float = 0.0


class EarlyDetector:
    def __init__(self, model: str, settings: Settings, live: bool) -> None:
        self._model, self._settings, self._live = model, settings, live
        self._scoring = Scoring.of(settings)
        self._state = _State()
        self._changed = False
        self._maturity: tuple[object, float] = None, inf

    def add_first_labels(self, outcomes: Batch) -> None:
        """Outcomes as soon as their labels are read, with both times known."""
        if outcomes.size:
            state, self._changed = self._state, True
            state.counts.add(outcomes, self._scoring, self._settings.label_wait)
            state.latest_label = max(state.latest_label, float(outcomes["known_at"].max()))

    @property
    def counts(self) -> LabelCounts:
        return self._state.counts

    @property
    def biased(self) -> bool:
        """Whether the labels that come first differ from the rest, as `test_delays` found."""
        return self._state.biased

    @property
    def mature_from(self) -> float:
        return self._state.mature_from

    @mature_from.setter
    def mature_from(self, time: float) -> None:
        self._state.mature_from = time

    def test_delays(self) -> None:
        state, counts = self._state, self.counts
        if state.biased or self._settings.assume_label is not None or not counts.added:
            return
        # In a young stream, a slower kind of label may only now be turning up.
        is_young = state.latest_label - counts.start < 2 * DELAY_BOUNDS[counts.cells().delay.max()]
        if is_young or counts.added > _RETEST_GROWTH * state.tested_labels:
            state.tested_labels = counts.added
            state.biased = delays.depends_on_outcome(counts, state.latest_label)

    def maturity_seconds(self) -> float:
        """How old predictions must be for their labels to be a fair sample."""
        if self._maturity[0] != self.counts.added:
            seconds = delays.slowest_delay_seconds(self.counts, self._state.latest_label)
            self._maturity = self.counts.added, seconds
        return self._maturity[1]

    def judge(self, clock: float, lag: float, outcomes: int, confirmed: Sequence[Alert]) -> bool:
        """Look at each moment that has passed by the labels' ``clock``, and say if any had.

        Drift detection runs ``lag`` seconds behind, and has the open alerts in ``confirmed``.
        """
        state, counts = self._state, self.counts
        if self._settings.drift_detector == "none":
            self._close(outcomes, None, "unwatched")
            return False
        if not counts.added or clock == -inf:
            return False
        self._defer_to(confirmed, outcomes, clock)
        last = clock // counts.width * counts.width
        if last <= state.judged_until:
            return False
        cells = counts.cells()
        trials = {key: Trials.of(cells, chosen) for key, chosen in self._signals(cells.label)}
        starts = counts.start + counts.width * np.arange(cells.cohort[-1] + 1)
        first = max(state.judged_until, clock - lag, counts.start) + counts.width
        steps = min(max(int((last - first) // counts.width), 0), 2 * len(starts))
        for time in last - counts.width * np.arange(steps, -1, -1):
            # A cohort that has not lived through a whole bin has only its quicker labels.
            complete = starts[:, None] + counts.width + DELAY_BOUNDS <= time
            known = {key: each.only(complete) for key, each in trials.items()}
            self._follow(known, starts, float(time), outcomes)
            self._find(known, starts, clock - lag, float(time), outcomes)
        state.judged_until, self._changed = last, True
        return True

    def _signals(self, labels: np.ndarray) -> Iterator[tuple[SignalKey, np.ndarray]]:
        assumed = self._settings.assume_label
        multilabel = self._settings.multilabel  # whose label says only that it has tags
        if assumed is None:
            yield SignalKey("accuracy"), np.ones(len(labels), bool)
        for place, name in enumerate(() if multilabel else self.counts.classes):
            if assumed is None or not same_class(name, assumed):
                yield SignalKey("recall", class_name=name), labels == place

    def _tolerance(self, key: SignalKey) -> float:
        return self._settings.drift_tolerance * (1 if key.class_name is None else 2)

    def _find(
        self,
        trials: Mapping[SignalKey, Trials],
        starts: Floats,
        young: float,
        time: float,
        count: int,
    ) -> None:
        state, width = self._state, self.counts.width
        # Where labels take weeks anyway, the reference can hold a whole weekly cycle.
        week = min(7 * DAY, self._settings.label_wait / 4)
        learning = max(DAY, week, _MIN_REFERENCE_COHORTS * width)
        onsets = starts >= max(young, max(state.since, starts[0]) + learning)
        if not onsets.any():
            return
        usable = (starts >= state.since)[:, None]
        falls = {
            key: fall
            for key, each in trials.items()
            if (fall := find_fall(each.only(usable), onsets, self._tolerance(key), state.wander))
        }
        if not falls:
            return
        key = max(falls, key=lambda key: falls[key].deviations)
        fall = falls[key]
        # The number tells one alert from the next, even if no outcome has been counted between.
        count = max([count, *(each.fired_at_outcome + 1 for each in state.incidents.alerts()), 1])
        self._close(count, time, "superseded")
        explanation = _explain(key, trials[key], fall.reference, starts, starts[fall.cohort])
        alert = Alert(self._model, None, key.metric, count, None, explanation, "quality")
        alert = replace(alert, class_name=key.class_name, fired_at=time)
        state.incidents.start(alert, key, count, self._live)
        state.drop = explanation.baseline - explanation.current
        # From here on the fallen level is the reference, against which a further fall shows.
        state.reference, state.wander, state.since = fall.reference, fall.wander, time

    def _follow(
        self, trials: Mapping[SignalKey, Trials], starts: Floats, time: float, count: int
    ) -> None:
        """Resolve the open alert, or bring its figures up to date."""
        state = self._state
        if not state.incidents.open or state.reference is None:
            return
        [incident] = state.incidents.open
        key, told = incident.key, incident.alert.explanation
        onset = told.onset_time or 0.0
        since_onset = trials[key].only((starts >= onset)[:, None])
        drop = max(state.drop, told.baseline - told.current)
        cohort = find_recovery(since_onset, state.reference, drop, self._tolerance(key))
        if cohort is not None:
            state.since = float(starts[cohort])
            self._close(count, time, "recovered", state.since)
            return
        # Cohorts after the alert fired may be recovering, which would blur the size of the fall.
        fallen = since_onset.only((starts < (incident.alert.fired_at or inf))[:, None])
        if fallen.labels.any() and starts[0] <= onset:
            explanation = _explain(key, fallen, state.reference, starts, onset)
            incident.alert = replace(incident.alert, explanation=explanation)

    def _defer_to(self, confirmed: Sequence[Alert], count: int, time: float) -> None:
        """Once drift detection has found a fall, its alert is the only one."""
        state = self._state
        for onset in (each.explanation.onset_time for each in confirmed if each.slice is None):
            if onset is None:
                continue
            state.since = max(state.since, onset + self.counts.width)
            for own in [incident.alert for incident in state.incidents.open]:
                began = own.explanation.onset_time or 0.0
                # Both onsets are estimates.
                if onset >= began - ((own.fired_at or began) - began):
                    self._close(count, time, "superseded")

    def _close(
        self, count: int, time: float | None, resolution: Resolution, end_time: float | None = None
    ) -> None:
        incidents = self._state.incidents
        for incident in list(incidents.open):
            count = max(count, incident.alert.fired_at_outcome)
            incidents.resolve(incident, count, time, resolution, self._live, end_time)
            self._state.reference, self._changed = None, True

    def reset(self, count: int) -> None:
        state, self._changed = self._state, True
        self._close(count, state.latest_label, "reset")
        state.since = max(state.since, state.latest_label)

    def alerts(self) -> list[Alert]:
        return self._state.incidents.alerts()

    def signals(self) -> list[Signal]:
        """The active one, or else a quiet one, so that its series is there before it fires."""
        alerts = [incident.alert for incident in self._state.incidents.open]
        active = [Signal(each.metric, None, True, alert=each.fired_at_outcome) for each in alerts]
        return active or [Signal("recall", None, False)] * (self._state.judged_until > -inf)

    def changes(self) -> codec.Changes:
        changed, self._changed = self._changed, False
        return {"state": codec.encode(self._state)} if changed else {}

    def restore(self, entries: Mapping[str, bytes]) -> None:
        if entries:
            self._state = msgspec.convert(codec.decode(entries["state"]), _State)


def _explain(
    key: SignalKey, trials: Trials, reference: Trials, starts: Floats, onset: float
) -> Explanation:
    after = Trials(*(each[starts >= onset].sum(axis=0, keepdims=True) for each in trials))
    before, now = (float(share[0]) for share in ShareDifference.of(reference, after)[:2])
    subject = "Accuracy" if key.class_name is None else f"Recall of class {key.class_name}"
    text = (
        f"{subject} is {now:.3f} on the labels so far of predictions since "
        f"{format_time(onset, seconds=False)}, where older predictions had "
        f"{before:.3f} at the same age. The metrics will show it once their labels are in."
    )
    return Explanation(text, before, now, onset_time=float(onset))
