"""What the page and the HTML report show, as JSON types.

Results are lazy, so a view reads only the results of one model in one window or period.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval.batch import Array
from streameval.drift.explanation.wording import contribution_sentences
from streameval.export.descriptions import (
    alert_subject,
    by_urgency,
    floor_text,
    mistakes,
    pattern_text,
    place,
)
from streameval.metrics import CATALOGUE, HEADLINE, Metric
from streameval.metrics.catalogue import TOP_K
from streameval.metrics.curves import Curve
from streameval.result import Result
from streameval.snapshot import Snapshot, plain
from streameval.status import LABEL_DELAY_BOUNDS_SECONDS, Alert, Interval, ModelStatus, Rejection
from streameval.utils.units import format_time
from streameval.values.classes import natural_order
from streameval.web.attention import models_by_attention
from streameval.web.decision_views import cuts_view

MAX_MATRIX_CLASSES = 12
_MISTAKES_FOR_MATRIX = 200

_CLASS_COLUMNS = (
    *("support", "precision", "recall", "f1"),
    *("fp", "fn", "roc_auc", "average_precision"),
)
_SLICE_METRICS = ("accuracy", "f1_macro", "roc_auc")


class Detail(NamedTuple):
    """How much a result's view holds. Lists that are longer keep their weakest rows."""

    curve_points: int | None = None
    rows: int | None = None  # of classes, and of slices
    mistakes: int = 10_000
    brief: bool = False  # no thresholds to move, and intervals for the tiles alone


FULL_DETAIL = Detail()


def overview(snapshot: Snapshot, live: bool = True) -> dict[str, Any]:
    """The state of every model, the most urgent first, and of the pipeline."""
    return {
        "time": snapshot.time,
        "catalogue": {
            key: {"title": metric.title, "help": metric.help}
            for key, metric in catalogue(snapshot).items()
        },
        "headline": HEADLINE,
        "models": [each._asdict() for each in models_by_attention(snapshot, live)],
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
        "alerts": list(map(_alert, by_urgency(status.drift.alerts))),
        "examples": plain(status.mistakes),
        "floors": {each.metric: each.floor for each in status.drift.floors},
        "remarks": [
            *map(floor_text, status.drift.floors),
            *map(pattern_text, status.drift.patterns),
        ],
        "timezone": status.timezone,
        "options": {flag: values for flag, values in status.options.items() if flag != "--by"},
        "sliced": "--by" in status.options,
        "notes": [*status.notes, *status.drift.notes],
    }


def result_view(
    result: Result, slices: Sequence[Result], status: ModelStatus, detail: Detail = FULL_DETAIL
) -> dict[str, Any]:
    """One model in one window, period or total, with its slices there."""
    filled = [each for each in slices if each.outcomes]
    wrong, mistake_count = _mistakes_of_each_class(result, detail.mistakes)
    return {
        "outcomes": result.outcomes,
        "label_coverage": result.label_coverage,
        "mature": result.mature,
        "since": result.since,
        "empty": _why_empty(result, status),
        "notes": list(result.notes),
        "metrics": result.metrics | ({} if result.resolved.has_answers else {"invalid_rate": None}),
        "intervals": _tile_intervals(result) if detail.brief else result.confidence_intervals,
        "majority_accuracy": result.majority_accuracy,
        "positive": result.positive,
        "weak_segments": plain(result.weak_segments),
        "curves": {
            "roc": _thinned(result.roc_curve, detail.curve_points),
            "pr": _thinned(result.pr_curve, detail.curve_points),
            "calibration": result.calibration_curve,
        },
        "cuts": [] if detail.brief else cuts_view(result, detail.curve_points),
        "no_curve": _why_no_curve(result),
        "classes": _class_rows(result, detail.rows),
        "class_count": len(result.classes),
        "multilabel": result.scoring.multilabel,
        "matrix": _matrix(result),
        "mistakes": wrong,
        "mistake_count": mistake_count,
        "slices": _slice_rows(filled, detail.rows),
        "slice_count": len(filled),
        "slices_since": sorted(
            {(each.slice.field, each.since) for each in slices if each.slice and each.since}
        ),
        "outlook": plain(status.drift.outlooks.get(result.window or "all")),
    }


def catalogue(snapshot: Snapshot) -> dict[str, Metric]:
    asked = {k for result in snapshot.results for k in result.scoring.top_k}
    return CATALOGUE | {TOP_K[k].key: TOP_K[k] for k in sorted(asked)}


def _tile_intervals(result: Result) -> dict[str, Interval]:
    average = "binary" if result.positive is not None and len(result.classes) <= 2 else "macro"
    keys = (*HEADLINE, f"precision_{average}", f"recall_{average}")
    return {key: bounds for key in keys if (bounds := result.interval(key))}


def _alert(alert: Alert) -> dict[str, Any]:
    """Its ``summary`` leaves out what the page shows apart: the cause and the contributions."""
    facts = alert.explanation
    summary = facts.text.removesuffix(facts.cause)
    for sentence in contribution_sentences(facts):
        summary = summary.replace(f" {sentence}", "")
    about = {"subject": alert_subject(alert), "summary": summary.strip()}
    return {**plain(alert), **about, "closed_as": alert.closed_as, "unit": alert.unit}


def _rejection(rejection: Rejection) -> list[Any]:
    return [rejection.reason, rejection.count, place(rejection), rejection.detail]


def _thinned(curve: Curve | None, points: int | None) -> Curve | None:
    if curve is None or points is None or len(curve["thresholds"]) <= points:
        return curve
    kept = np.linspace(0, len(curve["thresholds"]) - 1, points).round().astype(int).tolist()
    return {name: [values[at] for at in kept] for name, values in curve.items()}


def _class_rows(result: Result, limit: int | None) -> list[list[Any]]:
    classes = result.classes
    weakest = sorted(classes, key=lambda name: classes[name]["f1"])[:limit]
    return [
        [name, *(classes[name][column] for column in _CLASS_COLUMNS)]
        for name in sorted(weakest, key=natural_order)
    ]


def _slice_rows(slices: Sequence[Result], limit: int | None) -> list[list[Any]]:
    if limit is not None and len(slices) > limit:
        slices = sorted(slices, key=lambda each: (each.accuracy_interval or (1, 1))[1])[:limit]
    return [
        [
            each.slice,
            each.outcomes,
            *(getattr(each, key) for key in _SLICE_METRICS),
            each.accuracy_interval,
        ]
        for each in slices
    ]


def _mistakes_of_each_class(result: Result, limit: int) -> tuple[list[tuple[str, str, float]], int]:
    """Cells off the diagonal, and how many there are.

    Every class's commonest mistake is kept before any class's second, so a rare class has its own.
    """
    counts = result.resolved.counts
    label, prediction, weight = counts.matrix()
    wrong = np.flatnonzero(label != prediction)
    wrong = wrong[np.argsort(-weight[wrong], kind="stable")]
    rank = np.minimum(_rank_in_group(label[wrong]), _rank_in_group(prediction[wrong]))
    kept = wrong[np.sort(np.argsort(rank, kind="stable")[:limit])]
    cells = zip(*(column[kept].tolist() for column in (label, prediction, weight)), strict=True)
    names = counts.classes
    return [(names[row], names[column], rows) for row, column, rows in cells], len(wrong)


def _rank_in_group(groups: Array) -> Array:
    """
    >>> _rank_in_group(np.array([7, 3, 7, 7, 3])).tolist()
    [0, 0, 1, 2, 1]
    """
    order = np.argsort(groups, kind="stable")
    ranks = np.empty(len(groups), int)
    ranks[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return ranks


def _matrix(result: Result) -> dict[str, Any]:
    """The confusion among the most confused classes, with the rest in a last row and column."""
    counts = result.resolved.counts
    confused = (name for cell in mistakes(result, _MISTAKES_FOR_MATRIX) for name in cell[:2])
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
    if result.mature is not None:
        return ["No outcomes in this period", "None of its predictions has a label."]
    if result.window is None or result.window.endswith("rows"):
        return [title, "It fills as new outcomes arrive."]
    remedy = "Choose All to see them."
    if status.last_outcome_time is None:
        return [title, f"The outcomes so far carry no time, so no time window has them. {remedy}"]
    latest = format_time(status.last_outcome_time)
    return [title, f"The outcomes are older: the latest is from {latest}. {remedy}"]


def _why_no_curve(result: Result) -> dict[str, str]:
    if sum(figures["support"] > 0 for figures in result.classes.values()) == 1:
        reason = "Only one class occurs among the true labels here, and a curve needs two."
    elif result.summary.scores:
        reason = "It needs a score for every class, or for a known positive class of two."
    else:
        reason = "These records have no score; --score-field names it."
    calibration = "It needs scores that are probabilities." if result.summary.scores else reason
    calibration = "It is not kept for tags." if result.scoring.multilabel else calibration
    return {"roc": reason, "pr": reason, "calibration": calibration}
