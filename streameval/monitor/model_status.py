"""A model's status in a snapshot: its counters, alerts and notes."""

from collections.abc import Iterator
from dataclasses import replace

from streameval.monitor.model import ModelTracker
from streameval.settings.evaluation import evaluation_options
from streameval.status import DriftStatus, ModelJoinStatus, ModelStatus
from streameval.windows.consumer import Context


def model_status(
    model: ModelTracker, now: float, catching_up: bool, joined: ModelJoinStatus | None, waits: bool
) -> ModelStatus:
    """Call it after a refresh. Unless it ``waits``, another thread finds alerts' causes."""
    counters, context, total = model.counters, model.context(now), model.whole.results[0]
    coverage = model.note_coverage(joined)
    drift = _by_class(model.alerting.status(now, catching_up, model.whole.results), context)
    status = ModelStatus(
        model.name,
        counters.predictions,
        counters.outcomes,
        counters.corrections,
        counters.unlabelled + (joined.pending if joined else 0),
        coverage,
        counters.last_outcome_time,
        counters.last_prediction_time,
        model.class_counts(context.class_map),
        _without_auc(drift) if total.resolved.contradicted else drift,
        tuple(_notes(model, now, catching_up)),
        model.settings.timezone,
        evaluation_options(model.settings),
    )
    return model.causes.added_to(status, total, context, now, waits)


def _notes(model: ModelTracker, now: float, catching_up: bool) -> Iterator[str]:
    total, *parts = model.whole.results
    yield from [model.withheld] if model.withheld else total.notes
    if model.calendar and (untimed := total.outcomes - sum(part.outcomes for part in parts)):
        yield (
            f"{untimed:,} outcomes have no prediction time, so they count in the total but in "
            "no period. Give --time-field, or use periods of rows, such as --every 5000rows."
        )
    if (stale := model.stale_timestamps) and not catching_up and (note := stale.note(now)):
        # Another source, or labels that come apart, may be filling the window.
        filled = any(part.outcomes for part in parts if part.window == stale.window.name)
        yield from [] if filled else [note]


def _without_auc(drift: DriftStatus) -> DriftStatus:
    """An alert stays, as it may tell when the scores changed their meaning."""
    signals = tuple(each for each in drift.signals if each.metric != "roc_auc" or each.active)
    outlooks = {
        window: replace(each, estimates={k: v for k, v in each.estimates.items() if k != "roc_auc"})
        for window, each in drift.outlooks.items()
    }
    return replace(drift, signals=signals, outlooks=outlooks)


def _by_class(drift: DriftStatus, context: Context) -> DriftStatus:
    """With the share of each class where drift counted each answer, which may be free text."""
    class_map, outlooks = context.class_map, {}
    if not (class_map.has_answers or class_map.tags):
        return drift
    for window, outlook in drift.outlooks.items():
        rates: dict[str, float] = {}
        for answer, rate in outlook.class_rates.items():
            if name := class_map.predictions.get(answer) or class_map.tags.get(answer.casefold()):
                rates[name] = rates.get(name, 0.0) + rate
        outlooks[window] = replace(outlook, class_rates=rates)
    return replace(drift, outlooks=outlooks)
