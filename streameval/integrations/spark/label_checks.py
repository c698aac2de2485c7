"""On the driver: what the delays of labels say about the wait, from counts for each step."""

from collections.abc import Mapping
from math import ceil

import msgspec
import numpy as np

from streameval.batch import Floats
from streameval.integrations.spark.aggregate import Aggregate, CountKey
from streameval.integrations.spark.job import Job, MaturityCutoff
from streameval.join.label_bias import LateLabels
from streameval.join.maturity import pending_age_seconds, pending_note
from streameval.utils.units import format_seconds, whole_units

# Labels whose prediction has gone count as late only as far as this many waits could explain.
_MAX_WAITS = 4


class LabelDelays(msgspec.Struct):
    """How late one model's labels are.

    Spark keeps a prediction a little past its wait, so some late labels still find theirs. Later
    ones look like labels for unknown ids. They are taken to go on at the rate of those seen.
    """

    labels: LateLabels = msgspec.field(default_factory=LateLabels)
    seen_late: int = 0
    seconds_late: float = 0.0  # past the wait, summed over those
    orphans: int = 0  # labels that found no prediction, since the first was dropped
    orphans_late: float = 0.0

    def add(
        self, job: Job, model: str, steps: Mapping[int, int], orphans: int, time: float
    ) -> None:
        wait = job.settings.for_model(model).label_wait
        delays, counts = _midpoints(job, steps)
        self.seen_late += int(counts[delays > wait].sum())
        self.seconds_late += float(np.maximum(delays - wait, 0) @ counts)
        self.orphans += orphans
        if self.seen_late:
            span = 2 * self.seconds_late / self.seen_late  # of delays that Spark can see
            rate = self.seen_late / span
            if (more := min(self.orphans, rate * _MAX_WAITS * wait) - self.orphans_late) > 0:
                self.orphans_late += more
                delays = np.append(delays, wait + span + self.orphans_late / rate)
                counts = np.append(counts, more)
        if np.isfinite(time):
            self.labels.add(np.full(len(delays), time), delays, delays > wait, wait, counts)

    def note(self, job: Job, model: str) -> str | None:
        wait = job.settings.for_model(model).label_wait
        if not self.labels.note(wait, wait):
            return None
        needed = format_seconds(whole_units(self.labels.covering_wait(), ceil))
        effect = (
            "many assumed labels are wrong, and figures are withheld"
            if job.assumes(model)
            else "Spark may have dropped their predictions, and figures lean to the quicker labels"
        )
        return (
            f"Labels of {model!r} keep coming after the label wait, so {effect}. Start a new "
            f"checkpoint with --label-wait {needed} or more."
        )


def measure_maturity(job: Job, aggregate: Aggregate) -> dict[str, MaturityCutoff]:
    """The models of a report whose newest predictions are too new for an assumed label."""
    found = {}
    delay_steps, time_steps = map(aggregate.histograms, ("label_delays", "prediction_times"))
    for model in filter(job.assumes, aggregate.models()):
        delays, delay_counts = _midpoints(job, delay_steps[model])
        if len(delays):
            times, counts = _midpoints(job, time_steps[model])
            end = aggregate.latest[CountKey("label", model)]
            wait = job.settings.for_model(model).label_wait
            age = pending_age_seconds(times, delays, end, wait, counts, delay_counts)
            if age is not None:
                found[model] = MaturityCutoff(age, end - age)
    return found


def maturity_note(job: Job, model: str, pending: int) -> str | None:
    maturity = job.maturity.get(model)
    return pending_note(model, maturity.age, pending) if maturity and pending else None


def _midpoints(job: Job, steps: Mapping[int, int]) -> tuple[Floats, Floats]:
    order = sorted(steps)
    return (np.array(order) + 0.5) * job.step_seconds, np.array([steps[n] for n in order], float)
