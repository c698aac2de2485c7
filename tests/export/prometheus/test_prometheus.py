"""What a snapshot exports, and what the docs and rules say that it exports."""

import json
import logging
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.exposition import choose_encoder
from prometheus_client.openmetrics import exposition as openmetrics
from prometheus_client.openmetrics import parser as openmetrics_parser
from prometheus_client.parser import text_string_to_metric_families
from sklearn import metrics

from streameval import Monitor, status
from streameval.batch import Batch
from streameval.columns import names
from streameval.export.prometheus import Collector, Exposition, families, samples_of, series
from streameval.result import Result
from streameval.snapshot import Snapshot
from streameval.status import ClassCounts, DriftStatus, ModelStatus, Signal, Slice
from streameval.summary import Scoring, Summary
from streameval.tasks import task_of
from tests.deploy.servers import RULES, run
from tests.support import ROOT

SCORING = Scoring(None, None, targets=(("recall", 0.5),))
EU, US = Slice("region", "eu"), Slice("region", "us")


def result(truth, predicted, scores=None, model="m", window="1h", **place):
    scores = None if scores is None else np.array(scores, float)
    batch = Batch(len(truth), label=names(truth), prediction=names(predicted), score=scores)
    return Result(Summary.of(batch, SCORING), SCORING, model=model, window=window, **place)


def snapshot_of(*results, **model_status):
    """A snapshot whose counters are those of each model's first result."""
    models = {}
    for each in reversed(results):
        counts = {name: ClassCounts(c["tp"], c["fp"], c["fn"]) for name, c in each.classes.items()}
        models[each.model] = ModelStatus(each.model, **{"class_counts": counts} | model_status)
    return Snapshot(0.0, list(results), models)


def exposition(snapshot, limit=100_000):
    return generate_latest(SimpleNamespace(collect=lambda: families(snapshot, limit)))


def samples(found):
    listed = [((s.name, *sorted(s.labels.items())), s.value) for f in found for s in f.samples]
    assert len(listed) == len(dict(listed)), "a series appears twice"
    return dict(listed)


def values(snapshot, name, limit=100_000, **labels):
    """One series' values, by the values of the labels that are not given, in the labels' order."""
    text = exposition(snapshot, limit).decode()
    declared = {each.name: each.labels for each in series.ALL}
    order = declared.get(f"streameval_{name}", ("model", "le"))  # the histogram's buckets
    return {
        tuple(sample.labels[key] for key in order if key not in labels): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name == f"streameval_{name}" and labels.items() <= sample.labels.items()
    }


@pytest.fixture(scope="module")
def everything():
    """A snapshot in which every series is defined."""
    rows = [0, 0, 1, 1, 1], [0, 1, 1, 1, 0], [0.1, 0.6, 0.7, 0.9, 0.4]
    signals = (
        Signal("accuracy", None, True, 0.9, alert=7),
        Signal("accuracy", EU, True, 0.8, alert=9),
        Signal("accuracy", US, False, 0.7),
        Signal("scores", None, False, kind="prediction"),
    )
    outlook = status.PredictionStats(9, {"0": 0.4, "1": 0.6}, {"0.5": 0.6}, {"accuracy": 0.7})
    scoring = Scoring(multilabel=True)
    outcomes = task_of(scoring).outcomes(task_of(scoring).batch_of([["a"]], [["a", "b"]], None))
    tagged = Result(Summary.of(outcomes, scoring), scoring, model="tags", window="1h")
    why = status.Explanation("", 0.9, 0.5)
    closed = status.Alert("m", None, "accuracy", 1, 2, why, resolved_at=5.0, resolution="reset")
    snapshot = snapshot_of(
        result(*rows),
        result(*rows, slice=EU),
        label_coverage=0.5,
        feature_shifts={"x": 0.4},
        last_outcome_time=1_800_000_000.25,
        last_prediction_time=1_800_000_001,
        drift=DriftStatus(
            signals,
            (closed, status.Alert("m", EU, "accuracy", 9, None, replace(why, cause="x moved."))),
            {"1h": outlook},
            patterns=(status.Pattern("accuracy", "daily", -0.04, ""),),
            bands=(status.Band("accuracy", "1h", None, None, 0.9, 0.8, 1),),
            floors=(status.Floor("accuracy", 0.5, "held"),),
        ),
    )
    delays = (2, 0, 1, *[0] * (len(status.LABEL_DELAY_BOUNDS_SECONDS) - 3), 1)
    changed = {"accuracy": status.Difference(0.8, 0.9, 0.1, (-0.1, 0.3), "undecided")}
    joined = status.ModelJoinStatus(delay_counts=delays, delay_sum_seconds=9e6)
    return replace(
        snapshot,
        results=[*snapshot.results, tagged],
        models={**snapshot.models, "tags": ModelStatus("tags")},
        join=status.JoinStatus({"m": joined, "shadow": joined}, last_label_time=5.0),
        sources=[
            status.SourceStatus(
                "a.jsonl", "predictions", 9, bytes_behind=3, refused_requests={"bad_token": 1}
            ),
            status.SourceStatus("kafka://k/t", "labels", 5, messages_behind=4, problem="down"),
        ],
        rejections=[status.Rejection(reason, 2, source="a.jsonl") for reason in ("bad", "worse")],
        ignored_values=[status.Rejection("bad_score", source="a.jsonl")],
        limits_hit={"classes": 1},
        compare=lambda: [status.Comparison("m", "v1", "v2", outcomes_needed=9, metrics=changed)],
        losses=[status.Loss("file_gone", source="a.log")],
    )


def test_every_series_is_exported_and_promtool_finds_no_fault(everything):
    exported = set()
    for limit in (100_000, 0):
        text = exposition(everything, limit).decode()
        assert run("promtool", "check", "metrics", input=text) == ""
        exported |= set(re.findall(r"^# TYPE (\w+)", text, re.M))
    assert exported == {each.name for each in series.ALL}


def test_a_registry_gets_the_same_samples_in_both_of_its_formats(everything):
    registry = CollectorRegistry()
    registry.register(Collector(lambda: everything))
    ours = samples(families(everything))
    assert samples(text_string_to_metric_families(generate_latest(registry).decode())) == ours
    text = openmetrics.generate_latest(registry).decode()
    assert samples(openmetrics_parser.text_string_to_metric_families(text)) == ours


def test_a_registry_refuses_a_second_monitor_without_taking_a_snapshot():
    registry = CollectorRegistry()
    registry.register(Collector(pytest.fail))
    with pytest.raises(ValueError, match="Duplicated"):
        registry.register(Collector(pytest.fail))


def test_statuses_keep_their_values(everything):
    assert values(everything, "drift_active") == {("m", "accuracy"): 1}
    assert values(everything, "prediction_drift_active") == {("m", "scores"): 0}
    in_regions = {"model": "m", "metric": "accuracy", "field": "region"}
    assert values(everything, "slice_drift_active", **in_regions) == {("eu",): 1, ("us",): 0}
    assert values(everything, "slice_baseline", **in_regions) == {("eu",): 0.8, ("us",): 0.7}
    assert values(everything, "estimate") == {("m", "1h", "accuracy"): 0.7}
    assert values(everything, "last_outcome_timestamp_seconds") == {("m",): 1_800_000_000.25}
    assert values(everything, "source_rejects_total") == {("a.jsonl",): 4, ("kafka://k/t",): 0}
    assert values(everything, "source_behind_bytes") == {("a.jsonl", "predictions"): 3}
    buckets = values(everything, "label_delay_seconds_bucket", model="m")
    assert [buckets[bound,] for bound in ("1.0", "10.0", "60.0", "+Inf")] == [2, 2, 3, 4]


def test_undefined_is_no_series():
    snapshot = snapshot_of(result([1, 1], [1, 0], [0.9, 0.2]), result([], [], window="5m"))
    assert values(snapshot, "accuracy") == {("m", "1h"): 0.5}
    assert values(snapshot, "window_outcomes") == {("m", "1h"): 2, ("m", "5m"): 0}
    assert values(snapshot, "class_recall", model="m") == {("1h", "1"): 0.5}
    text = exposition(snapshot).decode().lower()
    for absent in ("roc_auc", "last_outcome", " nan\n"):
        assert absent not in text


def test_withheld_figures_cannot_be_rebuilt_from_the_counters():
    with Monitor() as monitor:
        monitor.update_many(["cat", "dog"] * 50, [0, 1] * 50)
        snapshot = monitor.snapshot()
    assert values(snapshot, "outcomes_total") == {("default",): 100}
    assert not re.search("positives_total|precision|accuracy", exposition(snapshot).decode())


def test_the_roc_series_lie_on_scikit_learns_curve():
    random = np.random.default_rng(0)
    scores = random.beta(0.5, 0.5, 50_000)
    truth = (random.random(len(scores)) < scores).astype(int)
    snapshot = snapshot_of(result(truth, scores > 0.5, scores))
    curve = values(snapshot, "roc_true_positive_rate", model="m", window="1h")
    fpr, tpr, _ = metrics.roc_curve(truth, scores)
    assert len(curve) == 20
    for (x,), y in curve.items():
        assert y == pytest.approx(np.interp(float(x), fpr, tpr), abs=0.01)


def test_the_confusion_matrix_is_bounded_and_loses_no_outcome():
    truth, predicted = np.random.default_rng(0).zipf(1.3, (2, 20_000)) % 500
    cells = values(
        snapshot_of(result(truth, predicted)), "confusion_outcomes", model="m", window="1h"
    )
    assert len({name for cell in cells for name in cell}) == 16
    assert sum(cells.values()) == 20_000
    assert cells["1", "2"] == np.sum((truth == 1) & (predicted == 2))


def test_the_limit_drops_whole_details_of_the_largest_model_and_says_so(caplog):
    def never():
        pytest.fail("a dropped slice was computed")

    signals = (Signal("accuracy", EU, True, 0.9), *[Signal("accuracy", US, False)] * 200)
    snapshot = snapshot_of(
        result(range(50), range(50), model="wide"),
        result([0, 1], [0, 0], model="small"),
        drift=DriftStatus(signals),
    )
    places = [Slice("user", str(number)) for number in range(100)]
    snapshot.results.extend(
        Result(never, SCORING, model="wide", window="1h", slice=s) for s in places
    )
    with caplog.at_level(logging.WARNING):
        dropped = values(snapshot, "dropped_series", 200, model="wide")
        assert values(snapshot, "accuracy", 200) == {("wide", "1h"): 1, ("small", "1h"): 0.5}
    assert dropped[("slice_metrics",)] == 500
    assert dropped[("class_metrics",)] == 200
    assert caplog.text.count("slice metrics of model wide") == 1
    assert len(values(snapshot, "true_positives_total", 200)) == 52
    assert values(snapshot, "class_recall", 200).keys() == {("small", "1h", c) for c in "01"}
    assert list(values(snapshot, "slice_drift_active", 0).values()) == [1, 1]
    assert len(samples(families(snapshot, 200))) <= len(samples(families(snapshot, 0))) + 200


@given(st.text('\\"\n\r\t{}=,# an\u2028é😀', min_size=1))
def test_users_text_stays_a_label_value(text):
    snapshot = snapshot_of(
        result([0], [0], model=text), result([0], [0], model=text, slice=Slice(text, text))
    )
    assert values(snapshot, "slice_accuracy") == {(text, "1h", text, text): 1}


def test_a_source_whose_name_is_not_text_does_not_fail_the_scrape():
    snapshot = Snapshot(0.0, sources=[status.SourceStatus("caf\udce9.csv", "predictions", 3)])
    assert values(snapshot, "source_records_total") == {("caf?.csv", "predictions"): 3}


def test_the_docs_name_every_rule():
    pages = "".join((ROOT / "docs" / page).read_text() for page in ("prometheus.md", "runbooks.md"))
    for rule in RULES:
        assert (rule.get("alert") or rule["record"]) in pages


def test_rules_and_runbooks_name_only_series_that_exist():
    text = json.dumps(RULES) + (ROOT / "docs" / "runbooks.md").read_text()
    named = set(re.findall(r"(?<![:\w])streameval_\w+", text.replace("\\n", " ")))
    assert len(named) > 20
    assert named <= {each.name for each in series.ALL}


@pytest.mark.parametrize("accept", ["", "application/openmetrics-text;version=1.0.0"])
def test_a_scrape_is_what_prometheus_client_writes_as_values_and_series_change(everything, accept):
    encode, _ = choose_encoder(accept)
    exposition, monitor = Exposition(encode), Monitor(by="shop")
    snapshots = [everything]
    for label, shop in ((1, "100%s a"), (0, "100%s a"), (0, '"}\n# \\ \u2028'), (1, "100%s a")):
        monitor.update(label, 1, 0.7, shop=shop)
        snapshots.append(monitor.snapshot())
    for snapshot in snapshots:
        wanted = encode(Collector(lambda snapshot=snapshot: snapshot))
        assert exposition.write(samples_of(snapshot)) == wanted
