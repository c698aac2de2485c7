"""Where records came from, and what became of them."""

from __future__ import annotations

from dataclasses import dataclass, field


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
    notes: tuple[str, ...] = ()  # on fields that were passed over
