"""Plain records of what the monitor has read, joined and detected. Every output renders these."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Interval = tuple[float, float]


class Slice(NamedTuple):
    field: str
    value: str


@dataclass(frozen=True)
class Rejection:
    """Records, or single values, set aside for one reason, with the first as the example."""

    reason: str  # a fixed snake_case word: it becomes a Prometheus label
    count: int = 1
    detail: str = ""
    file: str = ""
    line: int | None = None
    source: str = ""  # as configured


class Loss(Rejection):
    """Data that went before it was read or stored. ``count`` is its records, or 1 if unknown."""


@dataclass
class Records:
    """Where every record went: ``read`` is the sum of the rest, without ``ignored_values``."""

    read: int = 0
    evaluated: int = 0
    pending: int = 0  # predictions with no label yet
    expired: int = 0  # predictions whose label never came
    filtered: int = 0
    duplicates: int = 0
    matched_labels: int = 0  # label records that found a prediction, or were superseded
    unmatched_labels: int = 0  # still waiting for a prediction
    expired_labels: int = 0
    rejected: dict[str, int] = field(default_factory=dict)
    # Bad values, such as a NaN score, in records that were otherwise used.
    ignored_values: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class SourceStatus:
    name: str  # as configured, without secrets
    role: str
    records: int = 0
    bytes_behind: int | None = None
    messages_behind: int | None = None
    format: str | None = None
    fields: dict[str, str] = field(default_factory=dict)  # {"label": "y_true", ...}
    problem: str | None = None  # why nothing can be read or evaluated right now
    refused_requests: dict[str, int] | None = None  # pushes, by reason


LABEL_DELAY_BOUNDS_SECONDS = (
    *(1, 10, 60, 300, 1800, 3600, 6 * 3600),
    *(days * 86_400 for days in (1, 3, 7, 14, 30, 60, 90)),
)


@dataclass(frozen=True)
class ModelJoinStatus:
    pending: int = 0
    labelled: int = 0  # predictions that got a real label
    assumed: int = 0
    expired: int = 0
    # One count for each of LABEL_DELAY_BOUNDS_SECONDS and one for longer delays; not cumulative.
    delay_counts: tuple[int, ...] = ()
    delay_sum_seconds: float = 0.0
    # By field: how much later records took back. Adding it gives a counter that never falls.
    undone: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class JoinStatus:
    models: dict[str, ModelJoinStatus] = field(default_factory=dict)
    duplicates: int = 0
    matched_labels: int = 0
    unmatched_labels: int = 0
    expired_labels: int = 0
    evicted: int = 0  # rows dropped early, at the disk budget
    retained_rows: int = 0
    disk_bytes: int = 0
    disk_budget_bytes: int = 0
    effective_wait_seconds: float = 0.0
    last_label_time: float | None = None  # when a label was last read
    undone: dict[str, int] = field(default_factory=dict)  # as for a model
    notes: tuple[str, ...] = ()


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


@dataclass(frozen=True)
class Alert:
    """One incident. A prediction alert counts predictions where a quality alert counts outcomes."""

    model: str
    slice: Slice | None
    metric: str
    fired_at_outcome: int
    resolved_at_outcome: int | None
    explanation: Explanation
    kind: Literal["quality", "prediction"] = "quality"
    class_name: str | None = None
    fired_at: float | None = None
    resolved_at: float | None = None


@dataclass(frozen=True)
class Signal:
    """One watched figure. Only ``active`` pages, and it stays off while catching up."""

    metric: str  # accuracy, f1_macro, roc_auc or recall; or class_rates or scores, before labels
    slice: Slice | None
    active: bool
    baseline: float | None = None
    kind: Literal["quality", "prediction"] = "quality"


@dataclass(frozen=True)
class Outlook:
    """What the predictions of one window say before their labels arrive."""

    predictions: int
    class_rates: dict[str, float] = field(default_factory=dict)
    score_quantiles: dict[str, float] = field(default_factory=dict)  # keyed "0.5", ...
    estimates: dict[str, float] = field(default_factory=dict)  # by metric key


@dataclass(frozen=True)
class DriftStatus:
    signals: tuple[Signal, ...] = ()
    alerts: tuple[Alert, ...] = ()
    outlooks: dict[str, Outlook] = field(default_factory=dict)  # by window; "all" in a report
    baseline: dict[str, Any] = field(default_factory=dict)  # what `baseline show` prints
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ClassCounts:
    tp: float = 0.0
    fp: float = 0.0
    fn: float = 0.0


@dataclass(frozen=True)
class ModelStatus:
    """One model since its state began. Counters keep the first verdict, so they only rise."""

    name: str
    predictions: int = 0
    outcomes: int = 0
    label_corrections: int = 0
    pending: int = 0
    label_coverage: float | None = None
    last_outcome_time: float | None = None
    last_prediction_time: float | None = None
    class_counts: dict[str, ClassCounts] = field(default_factory=dict)
    drift: DriftStatus = field(default_factory=DriftStatus)
    notes: tuple[str, ...] = ()
