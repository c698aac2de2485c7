"""Every exported series, once: its name, type, labels and help.

Counters only rise, and sum across replicas. Gauges describe one process: never average them.
"""

from dataclasses import dataclass
from typing import Literal

from streameval.metrics import CATALOGUE, HEADLINE
from streameval.metrics.catalogue import TOP_K

SeriesType = Literal["gauge", "counter", "histogram"]


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    kind: SeriesType
    labels: tuple[str, ...]
    help: str


# In the order in which they are exported.
ALL: list[Series] = []


def _series(name: str, labels: str, help: str, kind: SeriesType = "gauge") -> Series:
    kind = "counter" if name.endswith("_total") else kind
    ALL.append(Series(f"streameval_{name}", kind, tuple(labels.split()), help))
    return ALL[-1]


# fmt: off
BUILD_INFO = _series("build_info", "version", "Always 1, with the version of streameval.")
SNAPSHOT_TIME = _series("snapshot_timestamp_seconds", "", "When these figures were taken.")

METRICS = {key: _series(key, "model window", metric.help) for key, metric in CATALOGUE.items()}
METRICS |= {
    m.key: Series(f"streameval_{m.key}", "gauge", ("model", "window"), m.help)
    for m in TOP_K.values()
}
TAGS = _series("tags", "model", "The tags of a multi-label model. Its class series are of tags.")
WINDOW_OUTCOMES = _series("window_outcomes", "model window", "Outcomes in the window.")
INTERVAL_LOWER = _series(
    "interval_lower", "model window metric", "The lower end of the metric's 95% interval.")
INTERVAL_UPPER = _series(
    "interval_upper", "model window metric", "The upper end of the metric's 95% interval.")
MAJORITY_ACCURACY = _series(
    "majority_accuracy", "model window", "The accuracy of always predicting the commonest class.")
ROC_CURVE = _series(
    "roc_true_positive_rate", "model window fpr", "The ROC curve at a fixed false positive rate.")
CONFUSION = _series(
    "confusion_outcomes", "model window label prediction",
    "One cell of the confusion matrix. Rarer classes are pooled as (other).")

CLASS_METRICS = {
    key: _series(f"class_{key}", "model window class", help)
    for key, help in (
        ("precision", "The share of the class's predictions that were right."),
        ("recall", "The share of the class's true cases that were found."),
        ("f1", "The harmonic mean of the class's precision and recall."),
        ("roc_auc", "The ROC AUC of the class's score, against the rest."),
        ("average_precision", "The average precision of the class's score, against the rest."),
        ("support", "Outcomes in the window whose label is the class."),
    )
}
SLICE_METRICS = {
    key: _series(f"slice_{key}", "model window field value", f"In one slice: {CATALOGUE[key].help}")
    for key in HEADLINE
}
SLICE_OUTCOMES = _series(
    "slice_window_outcomes", "model window field value", "The slice's outcomes in the window.")

_AT = "model window at"
POINT_THRESHOLD = _series(
    "operating_point_threshold", _AT, "The threshold that meets the target of --at.")
POINT_REACHABLE = _series(
    "operating_point_reachable", _AT, "1 if some threshold meets the target, else 0.")
POINT = _series(
    "operating_point", f"{_AT} metric", "The precision, recall, fpr or flagged share there.")
POINT_LOWER = _series(
    "operating_point_lower", f"{_AT} metric", "The lower end of that figure's 95% interval.")
POINT_UPPER = _series(
    "operating_point_upper", f"{_AT} metric", "The upper end of that figure's 95% interval.")

_SIDES = "model champion candidate"
VERDICT = _series(
    "comparison_verdict", f"{_SIDES} verdict",
    "1 for the candidate's verdict (better, worse, equivalent or undecided), 0 for the others.")
DIFFERENCE = _series(
    "comparison_difference", f"{_SIDES} metric", "The candidate's metric minus the champion's.")
DIFFERENCE_LOWER = _series(
    "comparison_difference_lower", f"{_SIDES} metric",
    "The lower end of an interval for the difference that holds however often one looks.")
DIFFERENCE_UPPER = _series(
    "comparison_difference_upper", f"{_SIDES} metric", "The upper end of that interval.")
COMPARED_OUTCOMES = _series(
    "comparison_outcomes", _SIDES, "The pairs compared, or else the outcomes of both sides.")
OUTCOMES_NEEDED = _series(
    "comparison_outcomes_needed", _SIDES, "About how many more an undecided comparison needs.")
PAIRED = _series("comparison_paired", _SIDES, "1 if both scored the same ids, else 0.")

TRUE_POSITIVES = _series(
    "true_positives_total", "model class", "Outcomes of the class that were predicted as it.")
FALSE_POSITIVES = _series(
    "false_positives_total", "model class", "Outcomes of other classes that were predicted as it.")
FALSE_NEGATIVES = _series(
    "false_negatives_total", "model class", "Outcomes of the class that were predicted as another.")
PREDICTIONS = _series("predictions_total", "model", "Predictions accepted, labelled or not.")
OUTCOMES = _series("outcomes_total", "model", "Predictions whose true label became known.")
LABEL_CORRECTIONS = _series(
    "label_corrections_total", "model", "Outcomes whose label was changed by a later one.")
PENDING = _series("pending_predictions", "model", "Predictions with no label yet.")
LABEL_COVERAGE = _series(
    "label_coverage_ratio", "model", "The share of predictions that have a label.")
LAST_OUTCOME = _series(
    "last_outcome_timestamp_seconds", "model", "When the latest outcome became known.")
LAST_PREDICTION = _series(
    "last_prediction_timestamp_seconds", "model", "The time of the latest prediction.")

DRIFT_ACTIVE = _series(
    "drift_active", "model metric", "1 while the metric is really below its baseline, else 0.")
BASELINE = _series("baseline", "model metric", "The value that the metric is judged against.")
SLICE_DRIFT_ACTIVE = _series(
    "slice_drift_active", "model metric field value",
    "1 while the slice's metric is really below its baseline, else 0.")
SLICE_BASELINE = _series(
    "slice_baseline", "model metric field value",
    "The value that the slice's metric is judged against.")
PREDICTION_DRIFT_ACTIVE = _series(
    "prediction_drift_active", "model metric",
    "1 while the predicted class_rates or scores differ from the baseline's, else 0.")
DRIFT_ALERT = _series(
    "drift_alert", "model",
    "The outcome at which the newest active alert fired. A further fall changes it.")
SLICE_DRIFT_ALERT = _series("slice_drift_alert", "model field value", "The same, for a slice.")
ALERT_CLOSED = _series(
    "alert_closed_timestamp_seconds", "model kind resolution",
    "When an alert last ended in this way. Only recovered means that the model did.")
EXPECTED = _series(
    "expected", "model window metric", "The value that is normal at this time of day and week.")
EXPECTED_LOWER = _series("expected_lower", "model window metric", "The lowest normal value.")
EXPECTED_UPPER = _series("expected_upper", "model window metric", "The highest normal value.")
PATTERN = _series(
    "pattern_difference", "model metric cycle",
    "How far the worst part of a normal daily or weekly cycle lies from the rest.")
FLOOR = _series("floor", "model metric", "The value given with --floor.")
FLOOR_BREACHED = _series(
    "floor_breached", "model metric", "1 while the metric is surely under its floor, else 0.")
ALERT_CAUSE = _series(
    "alert_cause", "model kind field value cause",
    "Always 1, with an active alert's cause in words. The field and value are its slice, if any.")
FEATURE_SHIFT = _series(
    "feature_shift", "model field",
    "How far a logged field's latest rows differ from its earlier ones, from 0 to 1.")

WINDOW_PREDICTIONS = _series(
    "window_predictions", "model window", "Predictions in the window, labelled or not.")
PREDICTED_CLASS = _series(
    "predicted_class_ratio", "model window class", "The class's share of the predictions.")
SCORE_QUANTILE = _series("score_quantile", "model window q", "A quantile of the scores.")
ESTIMATE = _series(
    "estimate", "model window metric",
    "The metric as estimated from scores, with no labels. It cannot see concept drift.")

LABELLED = _series("labelled_predictions_total", "model", "Predictions joined to a real label.")
ASSUMED = _series("assumed_labels_total", "model", "Predictions given the assumed label.")
EXPIRED = _series("expired_predictions_total", "model", "Predictions unlabelled after the wait.")
LABEL_DELAY = _series(
    "label_delay_seconds", "model", "The time from a prediction to its label.", "histogram")
MATCHED_LABELS = _series("matched_labels_total", "", "Labels that found their prediction.")
UNMATCHED_LABELS = _series("unmatched_labels", "", "Labels still waiting for a prediction.")
EXPIRED_LABELS = _series("expired_labels_total", "", "Labels unmatched after the wait.")
LAST_LABEL = _series("last_label_timestamp_seconds", "", "When a label was last read.")
RETAINED_ROWS = _series("join_retained_rows", "", "Predictions and labels that the join holds.")
EVICTED_ROWS = _series("join_evicted_rows_total", "", "Rows dropped that could still match.")
DISK = _series("join_disk_bytes", "", "The disk that retained rows use.")
DISK_BUDGET = _series("join_disk_budget_bytes", "", "The disk that retained rows may use.")
EFFECTIVE_WAIT = _series(
    "join_effective_wait_seconds", "", "The label wait, shortened if the disk budget is reached.")

RECORDS_READ = _series("read_records_total", "", "Records read from all sources.")
RECORDS_FILTERED = _series("filtered_records_total", "", "Records left out on purpose.")
RECORDS_DUPLICATE = _series("duplicate_records_total", "", "Repeats of an earlier record.")
REJECTED = _series("rejected_records_total", "source reason", "Records that could not be used.")
IGNORED_VALUES = _series(
    "ignored_values_total", "source reason", "Bad values in records that were otherwise used.")
LOSSES = _series(
    "losses_total", "source reason",
    "Records that went before they could be read or stored. A gap of unknown size counts as 1.")
SOURCE_RECORDS = _series("source_records_total", "source role", "Records read from the source.")
SOURCE_REJECTS = _series(
    "source_rejects_total", "source",
    "The source's rejected records for all reasons. It starts at 0, so rate() sees the first.")
BYTES_BEHIND = _series("source_behind_bytes", "source role", "Bytes written but not yet read.")
MESSAGES_BEHIND = _series(
    "source_behind_messages", "source role", "Kafka messages written but not yet read.")
REFUSED_REQUESTS = _series(
    "refused_requests_total", "source role reason", "Pushes that were answered with a 4xx status.")
SOURCE_PROBLEM = _series(
    "source_problem", "source role", "1 while the source cannot be read or evaluated, else 0.")
LIMIT_HITS = _series("limit_hits_total", "limit", "Rows affected by going past a limit.")
DROPPED_SERIES = _series(
    "dropped_series", "model detail", "At most this many series are left out at the series limit.")
# fmt: on
