"""One model in depth, on one replica, because gauges and their intervals cannot be pooled."""

from grafana_foundation_sdk.builders.dashboard import AnnotationQuery

from grafana.board import (
    DATASOURCE,
    MODEL,
    TARGETS,
    WINDOW,
    board,
    gauge,
    variable,
    window_variable,
)
from grafana.fleet import HEADLINES
from grafana.panels import (
    COUNT,
    DASHED,
    RATIO,
    banded,
    curve,
    figure,
    graph,
    listing,
    matrix,
    style,
)

CHOSEN = f'{TARGETS}, {MODEL}, instance="$replica"'
ESTIMATED = ("accuracy", "f1_macro", "roc_auc")
VERSIONS = 'field="version"'


def dashboard():
    variables = [
        # A backtick would end the raw string that holds the name.
        variable("model", f"streameval_predictions_total{{{TARGETS}}}").regex("/^[^`]*$/"),
        variable("replica", f"streameval_predictions_total{{{TARGETS}, {MODEL}}}", "instance"),
        window_variable(CHOSEN),
    ]
    rows = {
        "Quality": [*_figures(), *_history()],
        "Causes": _causes(),
        "Classes": _classes(),
        "Tags, rankings and free text": _tasks(),
        "Slices and versions": _slices(),
        "Comparisons and thresholds": _decisions(),
        "Before labels arrive": [*_estimates(), *_predictions()],
    }
    return board("Model", "One model in depth.", variables, rows).annotations(list(_alerts()))


def _gauge(name, *matchers, by=""):
    """``max`` only drops the other labels, since one replica is chosen."""
    grouping = f" by ({by}) " if by else ""
    selector = f"streameval_{name}{{{', '.join((CHOSEN, *matchers))}}}"
    return f"max{grouping}({gauge(selector)})"


def _alerts():
    for title, name, labels, text, color in (
        ("Quality drift", "drift_active", "metric", "{{metric}}", "red"),
        ("Under a floor", "floor_breached", "metric", "{{metric}}", "purple"),
        ("Slice drift", "slice_drift_active", "field, value", "{{field}} = {{value}}", "orange"),
        ("Prediction drift", "prediction_drift_active", "metric", "{{metric}}", "yellow"),
    ):
        yield (
            AnnotationQuery()
            .name(title)
            .datasource(DATASOURCE)
            .enable(True)
            .icon_color(color)
            .expr(f"{_gauge(name, by=labels)} == 1")
            .step("15s")
            .title_format(title)
            .text_format(text)
        )


def _figures():
    for key, title in HEADLINES.items():
        yield figure(title, "In the chosen window.", RATIO, _gauge(key, WINDOW)).decimals(1)
    outcomes = _gauge("window_outcomes", WINDOW)
    yield figure("Outcomes", "Labelled predictions in the chosen window.", COUNT, outcomes)
    drifting = f"sum({_gauge('drift_active', by='metric')})"
    yield figure("Metrics drifting", "Metrics below their baseline.", COUNT, drifting, 4, True)


def _history():
    description = "With its 95% interval, the band that is normal at that hour, and any floor."
    for key, title in HEADLINES.items():
        lower, upper = (_of_metric(f"interval_{end}", key, WINDOW) for end in ("lower", "upper"))
        band = [_of_metric(f"expected_{end}", key, WINDOW) for end in ("lower", "upper")]
        baseline, floor = _of_metric("baseline", key), _of_metric("floor", key)
        yield banded(title, description, _gauge(key, WINDOW), lower, upper, baseline, band, floor)


def _of_metric(name, key, *matchers):
    own = _gauge(name, *matchers, f'metric="{key}"')
    if key != "f1_micro":
        return own
    # With one label per row, micro F1 is accuracy.
    return f"{own} or ({_of_metric(name, 'accuracy', *matchers)} unless {_gauge('tags')})"


def _tasks():
    tags = {"Hamming loss": "hamming_loss", "Per-sample F1": "f1_samples"}
    each_k = f'{{{CHOSEN}, {WINDOW}, __name__=~"streameval_top_.+_accuracy"}}'
    ranks = {"{{__name__}}": f"max by (__name__) ({gauge(each_k)})"}
    invalid = {"Invalid": _gauge("invalid_rate", WINDOW)}
    return [
        graph(
            "Tags", "Needs --multilabel. Accuracy is then the exact match, and classes are tags.",
            RATIO, {legend: _gauge(key, WINDOW) for legend, key in tags.items()}, 8,
        ),
        graph("Top-k accuracy", "Needs --top-k.", RATIO, ranks, 8),
        graph("Invalid answers", "Empty, too long or no known class.", RATIO, invalid, 8),
    ]  # fmt: skip


def _causes():
    active = {"Active": (_gauge("alert_cause", by="kind, cause"), COUNT)}
    shifts = {"{{field}}": f"topk(8, {_gauge('feature_shift', by='field')})"}
    return [
        listing(
            "Causes of active alerts", "The segment and the logged inputs behind each.",
            {"cause": "Cause", "kind": "Alert"}, active, "Active",
        ),
        graph(
            "Input shifts", "The 8 fields whose latest rows differ most from their earlier ones.",
            RATIO, shifts,
        ),
    ]  # fmt: skip


def _classes():
    headings = {"precision": "Precision", "recall": "Recall", "f1": "F1", "support": "Support"}
    columns = {
        heading: (_gauge(f"class_{key}", WINDOW, by="class"), COUNT if key == "support" else RATIO)
        for key, heading in headings.items()
    }
    return [
        listing("Classes", "The worst F1 comes first.", {"class": "Class"}, columns, "F1", 8),
        matrix(
            "Confusion matrix",
            "True labels down the side, predictions across. Rarer classes are pooled as (other).",
            _gauge("confusion_outcomes", WINDOW, by="label, prediction"), "label", "prediction", 10,
        ),
        curve(
            "ROC curve", "Needs scores. For several classes, the one-vs-rest mean.",
            _gauge("roc_true_positive_rate", WINDOW, by="fpr"),
            "fpr", "False positive rate", "True positive rate", 6,
        ),
    ]  # fmt: skip


def _slices():
    def columns(matcher, by="field, value", keep=""):
        headings = HEADLINES | {"window_outcomes": "Outcomes"}
        del headings["f1_micro"]
        return {
            heading: (
                _gauge(f"slice_{key}", WINDOW, matcher, by=by) + keep,
                RATIO if key in HEADLINES else COUNT,
            )
            for key, heading in headings.items()
        }

    others = VERSIONS.replace("=", "!=")
    accuracy, outcomes = (columns(others)[heading][0] for heading in ("Accuracy", "Outcomes"))
    worst = f" and bottomk(20, {accuracy} and {outcomes} >= 20)"
    by_version = {"{{value}}": _gauge("slice_accuracy", WINDOW, VERSIONS, by="value")}
    keys = {"field": "Field", "value": "Slice"}
    return [
        listing(
            "Worst slices", "The 20 least accurate slices of --by with at least 20 outcomes.",
            keys, columns(others, keep=worst), "Accuracy", 10,
        ),
        listing(
            "Versions", "Each value of --version-field in the chosen window.",
            {"value": "Version"}, columns(VERSIONS, "value"), "-Outcomes", 8,
        ),
        graph("Accuracy by version", "Needs --version-field.", RATIO, by_version, 6),
    ]  # fmt: skip


def _decisions():
    rivals = {"candidate": "Candidate", "champion": "Champion"}
    by = "candidate, champion"
    current = f"({_gauge('comparison_verdict', by=f'{by}, verdict')} == 1)"
    outcomes = f"{current} * on ({by}) group_left {_gauge('comparison_outcomes', by=by)}"
    differences = {
        heading: (_gauge(f"comparison_difference{end}", by=f"{by}, metric"), RATIO)
        for heading, end in (("Difference", ""), ("From", "_lower"), ("To", "_upper"))
    }
    points = {"Threshold": (_gauge("operating_point_threshold", WINDOW, by="at"), "string")} | {
        heading: (_gauge("operating_point", WINDOW, f'metric="{heading.lower()}"', by="at"), RATIO)
        for heading in ("Precision", "Recall", "FPR", "Flagged")
    }
    return [
        listing(
            "Verdicts", "Each candidate against its champion. Valid however often you look.",
            rivals | {"verdict": "Verdict"}, {"Outcomes": (outcomes, COUNT)}, "-Outcomes", 10,
        ),
        listing(
            "Differences", "Candidate minus champion, with its interval.",
            rivals | {"metric": "Metric"}, differences, "Difference", 14,
        ),
        listing("Operating points", "Needs --at.", {"at": "Target"}, points, "Recall", 24),
    ]  # fmt: skip


def _estimates():
    description = (
        "The estimate comes from scores alone, so it is early but cannot see concept drift. "
        "The realised figure follows when labels arrive."
    )
    for key in ESTIMATED:
        lines = {
            "Realised": _gauge(key, WINDOW),
            "Estimated": _gauge("estimate", WINDOW, f'metric="{key}"'),
        }
        panel = graph(f"{HEADLINES[key]}: estimated and realised", description, RATIO, lines, 8)
        yield style(panel, "Estimated", {"custom.lineStyle": DASHED})


def _predictions():
    rates = {"{{class}}": f"topk(10, {_gauge('predicted_class_ratio', WINDOW, by='class')})"}
    quantiles = {"{{q}}": _gauge("score_quantile", WINDOW, by="q")}
    return [
        graph("Predicted classes", "The shares of the 10 most predicted classes.", RATIO, rates),
        graph("Score quantiles", "The spread of the model's scores.", "none", quantiles),
    ]
