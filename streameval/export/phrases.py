"""How the terminal, the page and the HTML report name the same things. All text is plain."""

from datetime import UTC, datetime
from typing import Any

from streameval.metrics import CATALOGUE
from streameval.result import Result
from streameval.status import Alert, Rejection
from streameval.units import parse_span

_SIGNALS = {"recall": "Recall", "class_rates": "Predicted classes", "scores": "Scores"}


def alert_subject(alert: Alert) -> str:
    """What an alert is about, such as "Recall of class cat in region=eu"."""
    metric = CATALOGUE.get(alert.metric)
    subject = metric.title if metric else _SIGNALS.get(alert.metric, alert.metric)
    if alert.class_name is not None:
        subject += f" of class {alert.class_name}"
    return f"{subject} in {alert.slice.field}={alert.slice.value}" if alert.slice else subject


def period_name(result: Result) -> str:
    """A report period by its rows, or by its start in UTC, as finely as its length needs."""
    span = parse_span(result.window)
    if result.start is None or result.end is None:
        return span.name
    if span.rows:
        return f"{result.start + 1:,.0f}-{result.end:,.0f}"
    clock = " %H:%M:%S" if span.seconds % 60 else " %H:%M" if span.seconds % 86_400 else ""
    return datetime.fromtimestamp(result.start, UTC).strftime("%Y-%m-%d" + clock)


def place(rejection: Rejection) -> str:
    """
    >>> place(Rejection("malformed", file="log.jsonl", line=7))
    'log.jsonl:7'
    """
    file = rejection.file or rejection.source
    if rejection.line is None:
        return file
    return f"{file}:{rejection.line}" if file else f"line {rejection.line}"


def mistakes(result: Result) -> list[dict[str, Any]]:
    """The confusion cells off the diagonal, largest first."""
    wrong = (cell for cell in result.confusion if cell["label"] != cell["prediction"])
    return sorted(wrong, key=lambda cell: -cell["count"])
