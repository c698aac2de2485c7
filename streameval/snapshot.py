"""Everything a monitor or report knows at one moment."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from streameval.errors import InputError
from streameval.result import Result
from streameval.status import (
    Alert,
    Comparison,
    JoinStatus,
    ModelStatus,
    Records,
    Rejection,
    Slice,
    SourceStatus,
)
from streameval.summary import Scoring, Summary
from streameval.values.classes import class_name, native

SCHEMA_VERSION = 1
_JSON_KEYS = (
    *("records", "alerts", "models", "rejections", "ignored_values", "sources"),
    *("comparisons", "losses", "join", "limits_hit", "notes", "time"),
)


@dataclass(frozen=True)
class Snapshot:
    """Results with their record counts. It never changes, so any thread may read it.

    For each model, ``results`` holds the total (no window, no period) and then each window or
    period, followed by the same for every slice.
    """

    time: float
    results: list[Result] = field(default_factory=list)
    models: dict[str, ModelStatus] = field(default_factory=dict)
    records: Records = field(default_factory=Records)
    rejections: list[Rejection] = field(default_factory=list)  # one for each source and reason
    ignored_values: list[Rejection] = field(default_factory=list)
    sources: list[SourceStatus] = field(default_factory=list)
    join: JoinStatus | None = None
    limits_hit: dict[str, int] = field(default_factory=dict)  # rows affected, by limit
    notes: list[str] = field(default_factory=list)
    losses: list[Rejection] = field(default_factory=list)  # one for each source and reason
    # Comparing takes time, so it waits until someone asks.
    compare: Callable[[], list[Comparison]] = field(default=list, repr=False, compare=False)

    @property
    def comparisons(self) -> list[Comparison]:
        return self.compare()

    @property
    def alerts(self) -> list[Alert]:
        return [alert for model in self.models.values() for alert in model.drift.alerts]

    def result(
        self,
        model: str | None = None,
        window: str | int | None = None,
        slice: tuple[str, object] | None = None,
    ) -> Result:
        """One model's result, in a window or in total. ``model`` is optional if there is one."""
        if not self.models:
            return Result(Summary(), Scoring())
        if (model := native(model)) is None and len(self.models) > 1:
            raise InputError(f"there are several models; name one of {', '.join(self.models)}")
        name = f"{window}rows" if isinstance(window, int) else window
        part = None if slice is None else (slice[0], class_name(slice[1]))
        for result in self.results:
            if model in (None, result.model) and (result.window, result.slice) == (name, part):
                return result
        windows = dict.fromkeys(result.window for result in self.results if result.window)
        raise InputError(
            f"no result for model={model!r}, window={window!r}, slice={slice!r}; "
            f"the models are {list(self.models)} and the windows {list(windows)}"
        )

    def to_dict(self, results: list[Result] | None = None) -> dict[str, Any]:
        """The form of ``report --json`` and ``/api/results``, for all results or those given."""
        return {
            "schema_version": SCHEMA_VERSION,
            "results": [each.to_dict() for each in (self.results if results is None else results)],
            **{name: plain(getattr(self, name)) for name in _JSON_KEYS},
        }


def plain(value: Any) -> Any:
    """A status record as JSON types, with None for an undefined number."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Slice):
        return value._asdict()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if is_dataclass(value):
        return {each.name: plain(getattr(value, each.name)) for each in fields(value)}
    return value
