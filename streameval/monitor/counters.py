"""A model's running totals and latest times, and the first labels that its counters show."""

from collections.abc import Collection
from dataclasses import replace
from math import isnan

import msgspec
import numpy as np

from streameval.batch import Floats
from streameval.metrics import Counts
from streameval.status import ClassCounts, ModelJoinStatus
from streameval.summary import ClassMap, Summary
from streameval.tasks import Task
from streameval.values.answers import INVALID
from streameval.values.classes import natural_order


class Counters(msgspec.Struct):
    """Stored under these field names."""

    predictions: int = 0
    outcomes: int = 0  # first labels
    evaluated: int = 0  # as corrected
    corrections: int = 0
    unlabelled: int = 0  # outside a join, where no label can follow
    last_outcome_time: float | None = None
    last_prediction_time: float | None = None
    # Of the latest outcome or correction.
    last_change_time: float | None = msgspec.field(default=None, name="last_verdict_time")
    slice_scores: bool = True
    # For each slice field, the serial of the first prediction that was read with it.
    sliced_from: dict[str, int] = {}
    # For each field that was added at a restart, the time of the last prediction without it.
    sliced_since: dict[str, float] = {}

    def count_outcomes(self, count: int, time: float | None) -> None:
        self.outcomes += count
        self.evaluated += count
        self.last_outcome_time = later(self.last_outcome_time, time)

    def coverage(self, joined: ModelJoinStatus | None) -> float | None:
        """The share of predictions that have a label."""
        labelled = self.predictions - self.unlabelled
        if joined:
            labelled -= joined.pending + joined.expired + joined.assumed
        return labelled / self.predictions if self.predictions else None


def latest(times: Floats | None) -> float:
    """NaN if no row has a time."""
    return np.nan if times is None else float(np.fmax.reduce(times, initial=np.nan))


def later(*times: float | None) -> float | None:
    return max((each for each in times if each is not None and not isnan(each)), default=None)


def first_counts(
    first_labels: Summary, class_map: ClassMap, task: Task, predicted: Collection[str]
) -> Counts:
    """A spelling that corrections have removed from the total still has its first labels."""
    spellings = task.class_map(first_labels, predicted).labels
    return task.counts(first_labels, replace(class_map, labels=spellings | class_map.labels))


def class_counters(counts: Counts, known: Collection[str]) -> dict[str, ClassCounts]:
    """The ``known`` classes start at 0. Invalid answers are only misses of their true class."""
    # Summed rather than subtracted, so that rounding cannot make a weighted counter fall.
    _, fn, fp = counts.by_class(counts.weights * (counts.label != counts.prediction))
    columns = np.array([counts.tp, fp, fn])
    return dict.fromkeys(sorted(known, key=natural_order), ClassCounts()) | {
        name: ClassCounts(*each)
        for name, each in zip(counts.classes, columns.T.tolist(), strict=True)
        if name != INVALID
    }
