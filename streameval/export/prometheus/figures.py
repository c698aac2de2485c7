"""The series that no limit ever drops: whole-model figures, active alerts and pipeline health."""

from itertools import accumulate

import numpy as np
from prometheus_client.utils import floatToGoString

from streameval.export.prometheus import series
from streameval.export.prometheus.sheet import Sheet
from streameval.result import Result
from streameval.snapshot import Snapshot
from streameval.status import LABEL_DELAY_BOUNDS_SECONDS, JoinStatus, ModelJoinStatus, ModelStatus

# Fixed, so that the curve is the same few series for ever; dense where rare-event models work.
ROC_GRID = (0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3,
            0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)  # fmt: skip


def write_window(sheet: Sheet, result: Result, labels: tuple[str, str]) -> None:
    sheet.set(series.WINDOW_OUTCOMES, labels, result.outcomes)
    if not result.outcomes:
        return
    for key, value in result.metrics.items():
        sheet.set(series.METRICS[key], labels, value)
    for key, (lower, upper) in result.confidence_intervals.items():
        sheet.set(series.INTERVAL_LOWER, (*labels, key), lower)
        sheet.set(series.INTERVAL_UPPER, (*labels, key), upper)
    sheet.set(series.MAJORITY_ACCURACY, labels, result.majority_accuracy)
    if curve := result.roc_curve:
        heights = np.interp(ROC_GRID, *np.array([curve["fpr"], curve["tpr"]])).tolist()
        for fpr, tpr in zip(ROC_GRID, heights, strict=True):
            sheet.set(series.ROC_CURVE, (*labels, str(fpr)), tpr)


def write_model(sheet: Sheet, model: ModelStatus) -> None:
    for each, value in (
        (series.PREDICTIONS, model.predictions),
        (series.OUTCOMES, model.outcomes),
        (series.LABEL_CORRECTIONS, model.label_corrections),
        (series.PENDING, model.pending),
        (series.LABEL_COVERAGE, model.label_coverage),
        (series.LAST_OUTCOME, model.last_outcome_time),
        (series.LAST_PREDICTION, model.last_prediction_time),
    ):
        sheet.set(each, (model.name,), value)
    _write_verdicts(sheet, model)
    for window, outlook in model.drift.outlooks.items():
        sheet.set(series.WINDOW_PREDICTIONS, (model.name, window), outlook.predictions)
        for level, score in outlook.score_quantiles.items():
            sheet.set(series.SCORE_QUANTILE, (model.name, window, level), score)
        for key, estimate in outlook.estimates.items():
            sheet.set(series.ESTIMATE, (model.name, window, key), estimate)


def _write_verdicts(sheet: Sheet, model: ModelStatus) -> None:
    # Active signals come last, so that they win where several share a series.
    for signal in sorted(model.drift.signals, key=lambda signal: signal.active):
        labels = (model.name, signal.metric)
        if signal.kind == "prediction":
            sheet.set(series.PREDICTION_DRIFT_ACTIVE, labels, signal.active)
        elif signal.slice is None:
            sheet.set(series.DRIFT_ACTIVE, labels, signal.active)
            sheet.set(series.BASELINE, labels, signal.baseline)
        elif signal.active:
            sheet.set(series.SLICE_DRIFT_ACTIVE, (*labels, *signal.slice), True)
            sheet.set(series.SLICE_BASELINE, (*labels, *signal.slice), signal.baseline)


def write_join(sheet: Sheet, join: JoinStatus) -> None:
    for each, value in (
        (series.MATCHED_LABELS, join.matched_labels),
        (series.UNMATCHED_LABELS, join.unmatched_labels),
        (series.EXPIRED_LABELS, join.expired_labels),
        (series.LAST_LABEL, join.last_label_time),
        (series.RETAINED_ROWS, join.retained_rows),
        (series.EVICTED_ROWS, join.evicted),
        (series.DISK, join.disk_bytes),
        (series.DISK_BUDGET, join.disk_budget_bytes),
        (series.EFFECTIVE_WAIT, join.effective_wait_seconds),
    ):
        sheet.set(each, (), value)
    for name, model in join.models.items():
        sheet.set(series.LABELLED, (name,), model.labelled)
        sheet.set(series.ASSUMED, (name,), model.assumed)
        sheet.set(series.EXPIRED, (name,), model.expired)
        _write_delays(sheet, name, model)


def _write_delays(sheet: Sheet, name: str, model: ModelJoinStatus) -> None:
    bounds = (*LABEL_DELAY_BOUNDS_SECONDS, float("inf"))
    counts = model.delay_counts or (0,) * len(bounds)
    for bound, count in zip(bounds, accumulate(counts), strict=True):
        sheet.set(series.LABEL_DELAY, (name, floatToGoString(bound)), count, "_bucket")
    sheet.set(series.LABEL_DELAY, (name,), sum(counts), "_count")
    sheet.set(series.LABEL_DELAY, (name,), model.delay_sum_seconds, "_sum")


def write_accounts(sheet: Sheet, snapshot: Snapshot) -> None:
    sheet.set(series.RECORDS_READ, (), snapshot.records.read)
    sheet.set(series.RECORDS_FILTERED, (), snapshot.records.filtered)
    sheet.set(series.RECORDS_DUPLICATE, (), snapshot.records.duplicates)
    for source in snapshot.sources:
        labels = (_text(source.name), source.role)
        sheet.add(series.SOURCE_RECORDS, labels, source.records)
        sheet.set(series.SOURCE_REJECTS, labels[:1], 0)
        sheet.set(series.BYTES_BEHIND, labels, source.bytes_behind)
        sheet.set(series.MESSAGES_BEHIND, labels, source.messages_behind)
        sheet.set(series.SOURCE_PROBLEM, labels, source.problem is not None)
    for each in snapshot.rejections:
        sheet.add(series.REJECTED, (_text(each.source), each.reason), each.count)
        sheet.add(series.SOURCE_REJECTS, (_text(each.source),), each.count)
    for each in snapshot.ignored_values:
        sheet.add(series.IGNORED_VALUES, (_text(each.source), each.reason), each.count)
    for limit, rows in snapshot.limits_hit.items():
        sheet.set(series.LIMIT_HITS, (limit,), rows)


def _text(path: str) -> str:
    """A path may hold bytes that are not text, and one of those would fail the whole scrape."""
    return path.encode(errors="replace").decode()
