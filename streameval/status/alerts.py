"""Alerts, their explanations, and all else that drift detection reports."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from streameval.status.causes import Example, FeatureShift, Segment
from streameval.status.slices import Interval, Slice

# Why an alert ended. "superseded" is by the alert for a further fall.
Resolution = Literal["recovered", "reset", "superseded", "no_data", "unwatched"]
_CLOSED_AS: dict[Resolution | None, str] = {
    None: "resolved",  # by a release that kept no reason
    "recovered": "resolved",
    "reset": "closed by a reset",
    "superseded": "replaced by a newer alert",
    "no_data": "closed for lack of data",
    "unwatched": "closed as no longer watched",
}


@dataclass(frozen=True)
class Contribution:
    """A class or slice behind a drop."""

    name: str  # the class, or "field=value"
    share: float  # of the drop
    baseline: float
    current: float


@dataclass(frozen=True)
class Explanation:
    text: str
    baseline: float
    current: float
    baseline_interval: Interval | None = None
    current_interval: Interval | None = None
    onset_outcome: int | None = None
    onset_time: float | None = None
    classes: tuple[Contribution, ...] = ()
    slices: tuple[Contribution, ...] = ()
    class_mix: dict[str, tuple[float, float]] = field(default_factory=dict)  # before, now
    label_coverage: tuple[float, float] | None = None  # before, now
    cause: str = ""  # the end of ``text``, which tells of the segments and features
    segments: tuple[Segment, ...] = ()
    features: tuple[FeatureShift, ...] = ()
    examples: tuple[Example, ...] = ()


@dataclass(frozen=True)
class Alert:
    """One incident. A prediction alert counts predictions where a quality alert counts outcomes."""

    model: str
    slice: Slice | None
    metric: str
    fired_at_outcome: int
    resolved_at_outcome: int | None
    explanation: Explanation
    kind: Literal["quality", "prediction", "floor"] = "quality"
    class_name: str | None = None
    fired_at: float | None = None
    resolved_at: float | None = None
    resolution: Resolution | None = None
    # When the predictions that ended it were made. With late labels, ``resolved_at`` is later.
    end_time: float | None = None

    @property
    def unit(self) -> str:
        return "prediction" if self.kind == "prediction" else "outcome"

    @property
    def closed_as(self) -> str | None:
        """How it ended, in words."""
        return None if self.resolved_at_outcome is None else _CLOSED_AS[self.resolution]


@dataclass(frozen=True)
class Floor:
    """A service level. It is held unless the metric is surely under it."""

    metric: str
    floor: float
    state: Literal["breached", "held", "unjudged"]


@dataclass(frozen=True)
class Signal:
    """One watched figure. Only ``active`` pages, and it stays off while catching up."""

    metric: str  # accuracy, f1_macro, roc_auc, recall, precision; or class_rates or scores
    slice: Slice | None
    active: bool
    baseline: float | None = None
    kind: Literal["quality", "prediction"] = "quality"
    # The ``fired_at_outcome`` of the alert that makes it active. A further fall changes it.
    alert: int | None = None


@dataclass(frozen=True)
class Pattern:
    """A cycle that is normal for a model."""

    metric: str
    cycle: Literal["daily", "weekly"]
    difference: float  # from the other hours or days
    text: str


@dataclass(frozen=True)
class Band:
    """The range that is normal for the whole model's result in one window or period."""

    metric: str
    window: str | None
    start: float | None
    end: float | None
    expected: float
    low: float
    high: float


@dataclass(frozen=True)
class PredictionStats:
    """What the predictions of one window say before their labels arrive."""

    predictions: int
    class_rates: dict[str, float] = field(default_factory=dict)
    score_quantiles: dict[str, float] = field(default_factory=dict)  # keyed "0.5", ...
    estimates: dict[str, float] = field(default_factory=dict)  # by metric key


@dataclass(frozen=True)
class DriftStatus:
    signals: tuple[Signal, ...] = ()
    alerts: tuple[Alert, ...] = ()
    outlooks: dict[str, PredictionStats] = field(default_factory=dict)  # by window, or "all"
    baseline: dict[str, Any] = field(default_factory=dict)  # what `baseline show` prints
    notes: tuple[str, ...] = ()
    patterns: tuple[Pattern, ...] = ()
    bands: tuple[Band, ...] = ()
    floors: tuple[Floor, ...] = ()
