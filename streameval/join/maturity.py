"""In a report: which predictions are too new to be evaluated.

A log that was cut while labels were still arriving lacks those of its newest predictions. They stay
pending if labels are assumed, as they would in `watch`, or if the quick labels are a biased sample.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import ceil, inf

import numpy as np

from streameval.batch import Floats
from streameval.join.arrays import code_counts
from streameval.join.encoding import RowEncoder
from streameval.join.outcomes import Outcomes
from streameval.join.rows import TIMED, JoinRows
from streameval.join.store import RowStore
from streameval.join.watermarks import Watermarks
from streameval.summary.delays import covering_delay
from streameval.utils.units import format_seconds, whole_units

# A log whose labels are complete is expected to lack about one, by this estimate.
_MIN_MISSING_LABELS = 10
_STEP_ROWS = 1 << 18
_BIASED = "A label's delay depends on the outcome, so those that came first would bias the figures."


@dataclass
class MaturityFilter:
    store: RowStore
    outcomes: Outcomes
    names: RowEncoder
    watermarks: Watermarks
    ages: dict[str, float] = field(default_factory=dict)  # by model
    _cutoffs: dict[int, float] = field(default_factory=dict)
    _pending: Counter[int] = field(default_factory=Counter)
    _assumed_early: int = 0

    def _waits(self) -> dict[int, float]:
        """The wait of each model that assumes labels."""
        models = enumerate(self.outcomes.model_settings())
        return {code: each.label_wait for code, each in models if each.assume_label is not None}

    def measure(self, biased: Mapping[str, float]) -> None:
        """Call it once every record is joined, with the age that each ``biased`` model needs."""
        log, names = self.store.predictions, self.names.names("model")
        waits = self._waits() | {names.index(name): age for name, age in biased.items()}
        parts: dict[int, list[Floats]] = {code: [] for code in waits}
        for start in range(0, log.end if waits else 0, _STEP_ROWS):
            rows = log.take(np.arange(start, min(start + _STEP_ROWS, log.end)))
            times = np.array([rows["at"], self.store.entries_about(rows)["known_at"]])
            for code in waits:
                parts[code].append(times[:, (rows["model"] == code) & (rows["timing"] == TIMED)])
        for code, wait in waits.items():
            times, label_times = np.concatenate([np.empty((2, 0)), *parts.pop(code)], axis=1)
            if (labelled := ~np.isnan(label_times)).any():
                end = float(label_times[labelled].max())
                delays = np.maximum((label_times - times)[labelled], 0)
                age = pending_age_seconds(np.sort(times), delays, end, wait)
                if age is not None and names[code] in biased:
                    lacking = np.count_nonzero(~labelled & (times > end - wait))
                    age = wait if lacking >= _MIN_MISSING_LABELS else None
                if age is not None:
                    self.ages[names[code]], self._cutoffs[code] = age, end - age

    def mature(self, predictions: JoinRows) -> JoinRows:
        """The predictions that can be evaluated. The rest are counted for the notes."""
        models, timed = predictions["model"], predictions["timing"] == TIMED
        too_new = np.zeros(predictions.size, bool)
        for code, cutoff in self._cutoffs.items():
            too_new |= timed & (models == code) & (predictions["at"] > cutoff)
        for code, wait in self._waits().items():
            if code not in self._cutoffs:
                own = timed & (models == code)
                end = self.watermarks.slowest_labels(self.names.names("model")[code])[0]
                early = own & (predictions["at"] > end - wait) & (predictions["entry"] < 0)
                self._assumed_early += int(early.sum())
        self._pending.update(code_counts(models[too_new]))
        return predictions.keep(~too_new)

    def notes(self) -> Iterator[str | None]:
        yield assumed_early_note(self._assumed_early)
        for code, count in (+self._pending).items():
            name = self.names.names("model")[code]
            note = pending_note(name, self.ages[name], count)
            yield note if code in self._waits() else f"{note} {_BIASED}"


def assumed_early_note(count: int) -> str | None:
    if not count:
        return None
    return (
        f"The labels end less than --label-wait after {count:,} of the predictions that got the "
        "assumed label. Their real labels may be still to come."
    )


def pending_note(model: str, age: float, count: int) -> str:
    delay = "longer than these logs can show"
    if age < inf:
        wait = format_seconds(whole_units(age, ceil))
        delay = f"up to {wait} (--label-wait {wait} for watch)"
    return (
        f"Labels take {delay}, and were still arriving when the logs end. So the newest "
        f"{count:,} predictions of {model!r} are left pending."
    )


def pending_age_seconds(
    times: Floats,
    delays: Floats,
    end: float,
    wait: float,
    time_counts: Floats | None = None,
    delay_counts: Floats | None = None,
) -> float | None:
    """How old a report's predictions must be at its last label, or None if the labels are whole.

    ``times`` are the predictions', in order, and ``end`` is the last label's. With counts, the
    times and delays are the bins of histograms.
    """
    older = np.arange(len(times) + 1) if time_counts is None else np.cumsum([0, *time_counts])
    # Each label stands for one more among the predictions that are too new for its delay.
    too_new = 1 - older[times.searchsorted(end - delays, "right")] / older[-1]
    labels = np.ones(len(delays)) if delay_counts is None else delay_counts
    if min(too_new @ labels, older[-1] - labels.sum()) < _MIN_MISSING_LABELS:
        return None
    needed = covering_delay(delays, delay_counts)
    if needed <= wait:
        # A wait that fits the delays is used as it is, so that `watch` gives the same figures.
        return wait if wait <= 2 * needed else needed
    return covering_delay(delays, delay_counts, span=end - times.min())
