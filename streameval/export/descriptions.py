"""How the terminal, the page and the HTML report name the same things. All text is plain."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from streameval.metrics import CATALOGUE
from streameval.result import Result
from streameval.status import Alert, Floor, Pattern, Rejection
from streameval.utils.units import DAY, parse_period

_SIGNALS = {
    "recall": "Recall",
    "precision": "Precision",
    "class_rates": "Predicted share",
    "scores": "Scores",
}


def metric_title(key: str) -> str:
    return CATALOGUE[key].title if key in CATALOGUE else _SIGNALS.get(key, key)


def floor_text(floor: Floor) -> str:
    """
    >>> floor_text(Floor("accuracy", 0.9, "held"))
    'Accuracy has a floor of 0.9, and is not surely under it.'
    """
    verdict = {
        "breached": "is surely under it",
        "held": "is not surely under it",
        "unjudged": "has not been judged: it is undefined, or its labels are yet to come",
    }
    return (
        f"{metric_title(floor.metric)} has a floor of {floor.floor:g}, and {verdict[floor.state]}."
    )


def pattern_text(pattern: Pattern) -> str:
    return f"{metric_title(pattern.metric)} is {pattern.text}."


def alert_subject(alert: Alert) -> str:
    """What an alert is about, such as "Recall of class cat in region=eu"."""
    subject = metric_title(alert.metric) + (" under its floor" if alert.kind == "floor" else "")
    if alert.class_name is not None:
        subject += f" of class {alert.class_name}"
    return f"{subject} in {alert.slice.field}={alert.slice.value}" if alert.slice else subject


def by_urgency(alerts: Sequence[Alert]) -> list[Alert]:
    """Active before resolved, then quality before predictions, then the most recent first."""
    return sorted(
        alerts,
        key=lambda a: (a.resolved_at_outcome is None, a.kind != "prediction", a.fired_at_outcome),
        reverse=True,
    )


def period_name(result: Result, timezone: str) -> str:
    """A report period by its rows, or by its local start, as finely as its length needs."""
    span = parse_period(result.window)
    if result.start is None or result.end is None:
        return span.name
    if span.rows:
        return f"{result.start + 1:,.0f}-{result.end:,.0f}"
    start = datetime.fromtimestamp(result.start, ZoneInfo(timezone))
    if span.name.endswith("mo"):
        return f"{start:%Y-%m}"
    if not span.seconds % DAY:
        return start.date().isoformat()
    precision = (
        "milliseconds" if span.seconds % 1 else "seconds" if span.seconds % 60 else "minutes"
    )
    # When clocks go back an hour comes twice, and only its offset tells the second from the first.
    return (start if start.fold else start.replace(tzinfo=None)).isoformat(" ", precision)


def place(rejection: Rejection) -> str:
    """
    >>> place(Rejection("malformed", file="log.jsonl", line=7))
    'log.jsonl:7'
    """
    file = rejection.file or rejection.source
    if rejection.line is None:
        return file
    return f"{file}:{rejection.line}" if file else f"line {rejection.line}"


def mistakes(result: Result, limit: int) -> list[tuple[str, str, float]]:
    """The largest confusion cells off the diagonal, as label, prediction and count."""
    counts = result.resolved.counts
    label, prediction, weight = counts.matrix()
    wrong = np.flatnonzero(label != prediction)
    largest = wrong[np.argsort(-weight[wrong], kind="stable")[:limit]]
    names = counts.classes
    return [(names[label[at]], names[prediction[at]], float(weight[at])) for at in largest]
