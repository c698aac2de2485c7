"""What the logged fields say about an alert: segments, inputs that moved, and example rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypedDict

Change = Literal["missing", "constant", "rescaled", "shifted", "new value"]


class Condition(TypedDict, total=False):
    """A ``value``, which is None for a missing one, or a range whose open ends are None."""

    field: str
    value: str | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Segment:
    """Rows that hold a large share of an alert's extra errors."""

    where: tuple[Condition, ...]
    text: str  # the conditions in words
    share: float
    baseline: float  # the share of its rows that were right
    current: float


@dataclass(frozen=True)
class WeakSegment:
    where: tuple[Condition, ...]
    text: str
    outcomes: int  # estimated, if not every row was sampled
    accuracy: float


@dataclass(frozen=True)
class Bin:
    name: str
    before: float  # its share of the rows
    after: float


@dataclass(frozen=True)
class FeatureShift:
    field: str
    shift: float  # the largest change in the share of rows with a value or in a range
    change: Change
    text: str
    bins: tuple[Bin, ...]
    where: tuple[Condition, ...] = ()  # the segment that the change is confined to


@dataclass(frozen=True)
class Example:
    """A wrong row. It holds an id, so it is in no snapshot unless --examples asks."""

    id: str | None
    label: str
    prediction: str
    score: float | None
    time: float | None
    file: str | None
    line: int | None


@dataclass(frozen=True)
class Mistake:
    label: str
    prediction: str
    examples: tuple[Example, ...]


@dataclass(frozen=True)
class AlertExamples:
    kind: str
    fired_at_outcome: int
    active: bool
    text: str
    examples: tuple[Example, ...]


@dataclass(frozen=True)
class ModelExamples:
    alerts: tuple[AlertExamples, ...]  # those that have any
    mistakes: tuple[Mistake, ...]
