"""The series that no limit ever drops: whole-model figures, active alerts and pipeline health."""

import numpy as np

from streameval.export.prometheus import series
from streameval.export.prometheus.samples import HistogramSample, Samples
from streameval.metrics.multilabel import ResolvedTags
from streameval.result import Result
from streameval.snapshot import Snapshot
from streameval.status import LABEL_DELAY_BOUNDS_SECONDS, JoinStatus, ModelJoinStatus, ModelStatus
from streameval.utils.text import encodable

# Fixed, so that the curve is the same few series for ever; dense where rare-event models work.
ROC_GRID = (0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3,
            0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)  # fmt: skip


def write_window(samples: Samples, result: Result, labels: tuple[str, str]) -> None:
    samples.set(series.WINDOW_OUTCOMES, labels, result.outcomes)
    if isinstance(resolved := result.resolved, ResolvedTags):
        samples.set(series.TAGS, labels[:1], resolved.known_tags)
    if not result.outcomes:
        return
    for key, value in result.metrics.items():
        samples.set(series.METRICS[key], labels, value)
    for key, (lower, upper) in result.confidence_intervals.items():
        samples.set(series.INTERVAL_LOWER, (*labels, key), lower)
        samples.set(series.INTERVAL_UPPER, (*labels, key), upper)
    samples.set(series.MAJORITY_ACCURACY, labels, result.majority_accuracy)
    if curve := result.roc_curve:
        heights = np.interp(ROC_GRID, *np.array([curve["fpr"], curve["tpr"]])).tolist()
        for fpr, tpr in zip(ROC_GRID, heights, strict=True):
            samples.set(series.ROC_CURVE, (*labels, str(fpr)), tpr)


def write_model(samples: Samples, model: ModelStatus) -> None:
    for each, value in (
        (series.PREDICTIONS, model.predictions),
        (series.OUTCOMES, model.outcomes),
        (series.LABEL_CORRECTIONS, model.label_corrections),
        (series.PENDING, model.pending),
        (series.LABEL_COVERAGE, model.label_coverage),
        (series.LAST_OUTCOME, model.last_outcome_time),
        (series.LAST_PREDICTION, model.last_prediction_time),
    ):
        samples.set(each, (model.name,), value)
    _write_drift(samples, model)
    _write_alerts(samples, model)
    _write_expectations(samples, model)
    for window, outlook in model.drift.outlooks.items():
        samples.set(series.WINDOW_PREDICTIONS, (model.name, window), outlook.predictions)
        for level, score in outlook.score_quantiles.items():
            samples.set(series.SCORE_QUANTILE, (model.name, window, level), score)
        for key, estimate in outlook.estimates.items():
            samples.set(series.ESTIMATE, (model.name, window, key), estimate)


def _write_drift(samples: Samples, model: ModelStatus) -> None:
    # Active signals come last, so that they win where several share a series.
    for signal in sorted(model.drift.signals, key=lambda signal: signal.active):
        labels = (model.name, signal.metric)
        if signal.kind == "prediction":
            samples.set(series.PREDICTION_DRIFT_ACTIVE, labels, signal.active)
        elif signal.slice is None:
            samples.set(series.DRIFT_ACTIVE, labels, signal.active)
            samples.set(series.BASELINE, labels, signal.baseline)
        elif signal.active:
            samples.set(series.SLICE_DRIFT_ACTIVE, (*labels, *signal.slice), True)
            samples.set(series.SLICE_BASELINE, (*labels, *signal.slice), signal.baseline)


def _write_alerts(samples: Samples, model: ModelStatus) -> None:
    # The newest comes last, and so wins its series.
    for signal in sorted(model.drift.signals, key=lambda signal: signal.alert or 0):
        if signal.kind == "quality" and signal.active:
            each = series.SLICE_DRIFT_ALERT if signal.slice else series.DRIFT_ALERT
            samples.set(each, (model.name, *(signal.slice or ())), signal.alert)
    for alert in sorted(model.drift.alerts, key=lambda alert: alert.resolved_at or 0):
        if alert.resolution:
            labels = (model.name, alert.kind, alert.resolution)
            samples.set(series.ALERT_CLOSED, labels, alert.resolved_at)


def _write_expectations(samples: Samples, model: ModelStatus) -> None:
    for band in model.drift.bands:
        labels = (model.name, band.window or "", band.metric)
        samples.set(series.EXPECTED, labels, band.expected)
        samples.set(series.EXPECTED_LOWER, labels, band.low)
        samples.set(series.EXPECTED_UPPER, labels, band.high)
    for pattern in model.drift.patterns:
        samples.set(series.PATTERN, (model.name, pattern.metric, pattern.cycle), pattern.difference)
    for floor in model.drift.floors:
        samples.set(series.FLOOR, (model.name, floor.metric), floor.floor)
        samples.set(series.FLOOR_BREACHED, (model.name, floor.metric), floor.state == "breached")


def _ever(status: JoinStatus | ModelJoinStatus, count: str) -> int:
    """A count with what later records took back, since a counter must not fall."""
    return int(getattr(status, count)) + status.undone.get(count, 0)


def write_join(samples: Samples, join: JoinStatus) -> None:
    for each, value in (
        (series.MATCHED_LABELS, _ever(join, "matched_labels")),
        (series.UNMATCHED_LABELS, join.unmatched_labels),
        (series.EXPIRED_LABELS, _ever(join, "expired_labels")),
        (series.LAST_LABEL, join.last_label_time),
        (series.RETAINED_ROWS, join.retained_rows),
        (series.EVICTED_ROWS, join.evicted),
        (series.DISK, join.disk_bytes),
        (series.DISK_BUDGET, join.disk_budget_bytes),
        (series.EFFECTIVE_WAIT, join.effective_wait_seconds),
    ):
        samples.set(each, (), value)
    for name, model in join.models.items():
        samples.set(series.LABELLED, (name,), _ever(model, "labelled"))
        samples.set(series.ASSUMED, (name,), _ever(model, "assumed"))
        samples.set(series.EXPIRED, (name,), _ever(model, "expired"))
        counts = model.delay_counts or (0,) * (len(LABEL_DELAY_BOUNDS_SECONDS) + 1)
        delays = HistogramSample(LABEL_DELAY_BOUNDS_SECONDS, counts, model.delay_sum_seconds)
        samples.set_histogram(series.LABEL_DELAY, (name,), delays)


def write_record_counts(samples: Samples, snapshot: Snapshot) -> None:
    samples.set(series.RECORDS_READ, (), snapshot.records.read)
    samples.set(series.RECORDS_FILTERED, (), snapshot.records.filtered)
    samples.set(series.RECORDS_DUPLICATE, (), snapshot.records.duplicates)
    # Several models may each have a query on one database.
    with_problem = {(each.name, each.role) for each in snapshot.sources if each.problem}
    for source in snapshot.sources:
        labels = (encodable(source.name), source.role)
        samples.add(series.SOURCE_RECORDS, labels, source.records)
        samples.set(series.SOURCE_REJECTS, labels[:1], 0)
        samples.set(series.BYTES_BEHIND, labels, source.bytes_behind)
        samples.set(series.MESSAGES_BEHIND, labels, source.messages_behind)
        samples.set(series.SOURCE_PROBLEM, labels, (source.name, source.role) in with_problem)
        for reason, count in (source.refused_requests or {}).items():
            samples.set(series.REFUSED_REQUESTS, (*labels, reason), count)
    for each in snapshot.rejections:
        samples.add(series.REJECTED, (encodable(each.source), each.reason), each.count)
        samples.add(series.SOURCE_REJECTS, (encodable(each.source),), each.count)
    for each in snapshot.ignored_values:
        samples.add(series.IGNORED_VALUES, (encodable(each.source), each.reason), each.count)
    for each in snapshot.losses:
        samples.add(series.LOSSES, (encodable(each.source), each.reason), each.count)
    for limit, rows in snapshot.limits_hit.items():
        samples.set(series.LIMIT_HITS, (limit,), rows)
