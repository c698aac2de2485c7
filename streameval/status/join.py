"""The state of the join."""

from __future__ import annotations

from dataclasses import dataclass, field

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
