"""What the page and the HTML report show, as JSON types.

Results are lazy, so a view reads only the results of one model in one window or period.
"""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from streameval.export.descriptions import (
    alert_subject,
    by_urgency,
    floor_text,
    mistakes,
    pattern_text,
    place,
)
from streameval.metrics import CATALOGUE, HEADLINE
from streameval.result import Result
from streameval.snapshot import Snapshot, plain
from streameval.status import LABEL_DELAY_BOUNDS_SECONDS, Alert, ModelStatus, Rejection
from streameval.values.classes import natural_order

MAX_MATRIX_CLASSES = 12
MAX_MISTAKES = 200
MAX_ALERTS = 50

_CLASS_COLUMNS = ("support", "precision", "recall", "f1", "fp", "fn")
_SLICE_METRICS = ("accuracy", "f1_macro", "roc_auc")

Point = list[float]


def overview(snapshot: Snapshot) -> dict[str, Any]:
    """The state of every model and of the pipeline. It computes no metric."""
    return {
        "time": snapshot.time,
        "catalogue": {
            key: {"title": metric.title, "help": metric.help} for key, metric in CATALOGUE.items()
        },
        "headline": HEADLINE,
        "models": [
            {"name": name, "state": _state(snapshot.models[name])}
            for name in sorted(snapshot.models, key=natural_order)
        ],
        "empty": None if snapshot.models else _why_no_models(snapshot),
        "notes": snapshot.notes,
        "records": plain(snapshot.records),
        "sources": plain(snapshot.sources),
        "join": plain(snapshot.join),
        "delay_bounds": LABEL_DELAY_BOUNDS_SECONDS,
        "rejections": [_rejection(each) for each in snapshot.rejections],
        "ignored_values": [_rejection(each) for each in snapshot.ignored_values],
        "losses": [_rejection(each) for each in snapshot.losses],
        "limits_hit": {limit: rows for limit, rows in snapshot.limits_hit.items() if rows},
    }


def model_view(status: ModelStatus) -> dict[str, Any]:
    """What holds for a model whatever the window."""
    ranked = by_urgency(status.drift.alerts)
    return {
        "name": status.name,
        "pending": status.pending,
        "label_coverage": status.label_coverage,
        "last_outcome_time": status.last_outcome_time,
        "baselines": {
            signal.metric: signal.baseline
            for signal in status.drift.signals
            if signal.slice is None and signal.kind == "quality"
        },
        "alerts": [_alert(alert) for alert in ranked[:MAX_ALERTS]],
        "floors": [{**plain(each), "text": floor_text(each)} for each in status.drift.floors],
        "patterns": [{**plain(each), "text": pattern_text(each)} for each in status.drift.patterns],
        "alert_count": len(ranked),
        "active_count": len(_active(status)),
        "notes": [*status.notes, *status.drift.notes],
    }


def result_view(result: Result, slices: Sequence[Result], status: ModelStatus) -> dict[str, Any]:
    """One model in one window, period or total, with its slices there."""
    classes, wrong = result.classes, mistakes(result, MAX_MISTAKES)
    alerting = {alert.slice for alert in _active(status)}
    return {
        "outcomes": result.outcomes,
        "empty": _why_empty(result, status),
        "notes": list(result.notes),
        "metrics": result.metrics,
        "intervals": result.confidence_intervals,
        "bands": {
            band.metric: [band.expected, band.low, band.high]
            for band in status.drift.bands
            if (band.window, band.start) == (result.window, result.start)
        },
        "majority_accuracy": result.majority_accuracy,
        "positive": result.positive,
        "curves": {
            "roc": result.roc_curve,
            "pr": result.pr_curve,
            "calibration": result.calibration_curve,
        },
        "no_curve": _why_no_curve(result),
        "classes": [
            [name, *(classes[name][column] for column in _CLASS_COLUMNS)]
            for name in sorted(classes, key=natural_order)
        ],
        "matrix": _matrix(result, wrong),
        "mistakes": wrong,
        "slices": [_slice_row(each, each.slice in alerting) for each in slices if each.outcomes],
        "sliced": bool(slices),
        "outlook": plain(status.drift.outlooks.get(result.window or "all")),
    }


def point(result: Result, time: float) -> Point:
    """A moment of history: time, outcomes, then value, low and high of each headline metric."""
    figures = [time, result.outcomes]
    for key in HEADLINE:
        interval = result.interval(key) or (math.nan, math.nan)
        figures += (getattr(result, key), *interval)
    return figures


def _active(status: ModelStatus) -> list[Alert]:
    return [alert for alert in status.drift.alerts if alert.resolved_at_outcome is None]


def _state(status: ModelStatus) -> str:
    if _active(status):
        return "alert"
    judged = any(signal.baseline is not None for signal in status.drift.signals)
    return "steady" if judged and status.outcomes else "unjudged"


def _alert(alert: Alert) -> dict[str, Any]:
    return {**plain(alert), "subject": alert_subject(alert), "closed_as": alert.closed_as}


def _rejection(rejection: Rejection) -> list[Any]:
    return [rejection.reason, rejection.count, place(rejection), rejection.detail]


def _slice_row(result: Result, alerting: bool) -> list[Any]:
    figures = (getattr(result, key) for key in _SLICE_METRICS)
    return [result.slice, result.outcomes, *figures, result.accuracy_interval, alerting]


def _matrix(result: Result, wrong: Sequence[tuple[str, str, float]]) -> dict[str, Any]:
    """The confusion among the most confused classes, with the rest in a last row and column."""
    counts = result.resolved.counts
    confused = (name for cell in wrong for name in cell[:2])
    largest = (counts.classes[at] for at in np.argsort(-counts.support)[:MAX_MATRIX_CLASSES])
    chosen = list(dict.fromkeys((*confused, *largest)))[:MAX_MATRIX_CLASSES]
    names = sorted(chosen, key=natural_order)
    others = len(counts.classes) - len(names)
    positions = {name: at for at, name in enumerate(names)}
    groups = [positions.get(name, len(names)) for name in counts.classes]
    cells = counts.pooled_matrix(groups, len(names) + bool(others))
    return {"names": names, "others": others, "counts": cells.tolist()}


def _why_no_models(snapshot: Snapshot) -> list[str]:
    """A title and its explanation, as every empty view has."""
    problems = [f"{each.name}: {each.problem}" for each in snapshot.sources if each.problem]
    if problems:
        return ["Nothing can be evaluated yet", *problems]
    if snapshot.records.read:
        return [
            "No prediction has been accepted",
            f"Records read: {snapshot.records.read:,}. Pipeline, below, shows where they went.",
        ]
    return ["Waiting for the first record", "Nothing has been read from any source yet."]


def _why_empty(result: Result, status: ModelStatus) -> list[str] | None:
    if result.outcomes:
        shows_something = result.classes or not math.isnan(result.roc_auc)
        return None if shows_something else ["These figures would mislead", *result.notes]
    if not status.outcomes:
        return [
            "No labels yet",
            f"Predictions read: {status.predictions:,}. Metrics appear once one has its true "
            "label, in the same record or from a --labels source.",
        ]
    title = f"No outcomes in the last {result.window}" if result.window else "No outcomes"
    if result.window is None or result.window.endswith("rows"):
        return [title, "It fills as new outcomes arrive."]
    remedy = "Choose All to see them."
    if status.last_outcome_time is None:
        return [title, f"The outcomes so far carry no time, so no time window has them. {remedy}"]
    latest = f"{datetime.fromtimestamp(status.last_outcome_time, UTC):%Y-%m-%d %H:%M:%S} UTC"
    return [title, f"The outcomes are older: the latest is from {latest}. {remedy}"]


def _why_no_curve(result: Result) -> dict[str, str]:
    if sum(figures["support"] > 0 for figures in result.classes.values()) == 1:
        reason = "Only one class occurs among the true labels here, and a curve needs two."
    elif result.summary.scores:
        reason = "It needs a score for every class, or for a known positive class of two."
    else:
        reason = "These records have no score; --score-field names it."
    calibration = "It needs scores that are probabilities." if result.summary.scores else reason
    return {"roc": reason, "pr": reason, "calibration": calibration}
