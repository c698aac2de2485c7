"""Every model at a glance. Gauges are shown for each replica; only counters are pooled."""

from grafana.board import TARGETS, WINDOW, board, gauge, rate, window_variable
from grafana.panels import COUNT, PER_SECOND, RATIO, figure, graph, listing, style

HEADLINES = {
    "accuracy": "Accuracy",
    "f1_macro": "Macro F1",
    "f1_micro": "Micro F1",
    "roc_auc": "AUC",
}
MODEL_LINK = (
    "/d/streameval-model?var-model=${__data.fields.Model:percentencode}"
    "&var-replica=${__data.fields.Replica:percentencode}"
    "&${window:queryparam}&${datasource:queryparam}&${__url_time_range}"
)
STATES = {
    "0": {"text": "OK", "color": "green"},
    "1": {"text": "Predictions shifted", "color": "yellow"},
    "2": {"text": "Slice drift", "color": "orange"},
    "3": {"text": "Quality drift", "color": "red"},
    "4": {"text": "Under a floor", "color": "red"},
}


def dashboard():
    rows = {"Now": [*_totals(), _models(), *_information()], "Over time": [*_history(), *_volume()]}
    return board("Fleet", "The quality of every model.", [window_variable(TARGETS)], rows)


def _each(name, matchers=TARGETS):
    return f"max by (model, instance) ({gauge(f'streameval_{name}{{{matchers}}}')})"


def _in_window(name):
    return _each(name, f"{TARGETS}, {WINDOW}")


def _totals():
    models = f"count(group by (model) ({_each('predictions_total')}))"
    drifting = f"sum(max by (model) ({_each('drift_active')}))"
    return [
        figure("Models", "Models that have made a prediction.", COUNT, models, 6),
        figure("Drifting", "Models that are below their baseline.", COUNT, drifting, 6, True),
        figure("Predictions", "Over all models.", PER_SECOND, rate("predictions_total"), 6),
        figure("Outcomes", "Predictions that got a label.", PER_SECOND, rate("outcomes_total"), 6),
    ]


def _models():
    # The worst state that holds; a model with no verdict yet has none.
    state = (
        f"4 * ({_each('floor_breached')} == 1) or "
        f"3 * ({_each('drift_active')} == 1) or 2 * ({_each('slice_drift_active')} == 1)"
        f" or {_each('prediction_drift_active')} == 1 or {_each('drift_active')}"
    )
    columns = {
        "State": (state, "none"),
        **{title: (_in_window(key), RATIO) for key, title in HEADLINES.items()},
        "Outcomes": (_in_window("window_outcomes"), COUNT),
        "Label coverage": (_each("label_coverage_ratio"), RATIO),
    }
    description = "Each replica's figures in the chosen window. Click a model for its details."
    keys = {"model": "Model", "instance": "Replica"}
    panel = listing("Models", description, keys, columns, "-State", 24)
    link = {"title": "Open this model", "url": MODEL_LINK}
    style(panel, "Model", {"links": [link], "custom.width": 280})
    style(panel, "Replica", {"custom.width": 220})
    mappings = [{"type": "value", "options": STATES}]
    return style(
        panel, "State", {"mappings": mappings, "custom.cellOptions": {"type": "color-text"}}
    )


def _information():
    patterns = f"min by (model, metric, cycle) (streameval_pattern_difference{{{TARGETS}}})"
    ends = f"streameval_alert_closed_timestamp_seconds{{{TARGETS}}}"
    closed = f"max by (model, kind, resolution) ({ends})"
    return [
        listing(
            "Patterns", "Daily and weekly cycles that are normal, and raise no alert.",
            {"model": "Model", "metric": "Metric", "cycle": "Cycle"},
            {"At its worst": (patterns, RATIO)}, "At its worst",
        ),
        listing(
            "How alerts ended", "Only recovered means that the model did; a reset accepts a drop.",
            {"model": "Model", "kind": "Kind", "resolution": "Resolution"},
            {"Ago": (f"time() - {closed}", "s")}, "Ago",
        ),
    ]  # fmt: skip


def _history():
    description = "One line for each model and replica, in the chosen window."
    for key, title in HEADLINES.items():
        yield graph(title, description, RATIO, {"{{model}} on {{instance}}": _in_window(key)})


def _volume():
    right, wrong = rate("true_positives_total", "model"), rate("false_negatives_total", "model")
    accuracy = f"{right} / ({right} + {wrong} > 0)"
    return [
        graph(
            "Accuracy, replicas pooled",
            "From the counters of all replicas, over each step. Multi-label models have none.",
            RATIO, {"{{model}}": f"{accuracy} unless on (model) streameval_tags{{{TARGETS}}}"}, 8,
        ),
        graph(
            "Volume", "Predictions a second, over all replicas.",
            PER_SECOND, {"{{model}}": rate("predictions_total", "model")}, 8,
        ),
        graph(
            "Label coverage", "The share of predictions that have a label.",
            RATIO, {"{{model}} on {{instance}}": _each("label_coverage_ratio")}, 8,
        ),
    ]  # fmt: skip
