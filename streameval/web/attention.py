"""Which models need attention, and why."""

from typing import Literal, NamedTuple

from streameval.result import Result
from streameval.snapshot import Snapshot
from streameval.status import ModelStatus
from streameval.values.classes import natural_order

# As in the shipped Prometheus rules. 26 hours lets a daily label job run late.
SILENT_PREDICTION_SECONDS = 3600
SILENT_LABEL_SECONDS = 26 * 3600
_POOR_AUC = 0.55
_MIN_AUC_OUTCOMES = 100

Tone = Literal["bad", "warn", "plain", "good"]
_URGENCY: dict[Tone, int] = {"bad": 0, "warn": 1, "plain": 2, "good": 2}


class Attention(NamedTuple):
    name: str
    tone: Tone
    state: str


def models_by_attention(snapshot: Snapshot, live: bool) -> list[Attention]:
    """Alerts first, then other trouble, then the rest by name."""
    totals = {each.model: each for each in snapshot.results if not (each.slice or each.window)}
    models = (
        Attention(name, *_state(status, totals[name], snapshot.time if live else None))
        for name, status in snapshot.models.items()
    )
    return sorted(models, key=lambda each: (_URGENCY[each.tone], natural_order(each.name)))


def _state(status: ModelStatus, total: Result, now: float | None) -> tuple[Tone, str]:
    if any(alert.resolved_at_outcome is None for alert in status.drift.alerts):
        return "bad", "Alert"
    if trouble := _poor_figures(total) or _silence(status, now):
        return "warn", trouble
    if not status.outcomes:
        return "warn", "No labels yet"
    judged = any(signal.baseline is not None for signal in status.drift.signals)
    return ("good", "No active alert") if judged else ("plain", "No baseline")


def _poor_figures(total: Result) -> str | None:
    """Drift detection cannot see a model that has been poor from the start."""
    if total.outcomes >= _MIN_AUC_OUTCOMES and total.roc_auc < _POOR_AUC:
        return f"AUC {total.roc_auc:.3f} overall"
    if total.outcomes and not (total.resolved.counts.classes or total.resolved.rankings.classes):
        return "Figures withheld"
    return None


def _silence(status: ModelStatus, now: float | None) -> str | None:
    """A finished log has no present, so its labels are judged at its last prediction."""
    predicted, labelled = status.last_prediction_time, status.last_outcome_time
    if now is not None and predicted is not None and now - predicted > SILENT_PREDICTION_SECONDS:
        return f"No predictions for {_rounded(now - predicted)}"
    end = predicted if now is None else now
    if end is not None and labelled is not None and end - labelled > SILENT_LABEL_SECONDS:
        return f"No labels for {_rounded(end - labelled)}"
    return None


def _rounded(seconds: float) -> str:
    """
    >>> _rounded(5000), _rounded(200_000)
    ('1 h', '2 d')
    """
    hours = round(seconds / 3600)
    return f"{hours} h" if hours < 48 else f"{round(hours / 24):,} d"
