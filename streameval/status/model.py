"""One model's counters and status."""

from __future__ import annotations

from dataclasses import dataclass, field

from streameval.status.alerts import DriftStatus
from streameval.status.causes import Mistake


@dataclass(frozen=True)
class ClassCounts:
    tp: float = 0.0
    fp: float = 0.0
    fn: float = 0.0


@dataclass(frozen=True)
class ModelStatus:
    """One model since its state began. Counters keep the first label, so they only rise."""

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
    timezone: str = "UTC"
    # Those given that choose the records or how they count, such as {"--where": ["region=eu"]}.
    options: dict[str, list[str]] = field(default_factory=dict)
    feature_shifts: dict[str, float] = field(default_factory=dict)  # live, by field
    mistakes: tuple[Mistake, ...] = ()  # with --examples
