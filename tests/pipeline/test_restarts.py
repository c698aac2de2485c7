"""What a restart keeps, and which changes of settings it refuses."""

import gzip
import json
import time

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from streameval.errors import InputError, SettingsError, StateError
from tests.pipeline.driving import open_pipeline, outcomes, run_once
from tests.pipeline.watcher import settle
from tests.sources.rig import append, rotate
from tests.support import write_jsonl


@pytest.fixture
def log(tmp_path):
    return write_jsonl(tmp_path / "log.jsonl", outcomes(10, region="eu", other=1))


def test_state_is_on_by_default(log):
    run_once(log)
    log.write_text("")
    write_jsonl(log, outcomes(30, right=False))
    snapshot = run_once(log)
    assert (snapshot.result().outcomes, snapshot.result().accuracy) == (40, 0.25)
    assert snapshot.result(window="1000rows").outcomes == 40
    assert snapshot.sources[0].records == snapshot.records.read == 40


def test_work_that_was_not_committed_is_done_again_once(log):
    with open_pipeline(log) as pipeline:
        pipeline.step()
        assert pipeline.monitor.snapshot().records.evaluated == 10
    with open_pipeline(log) as pipeline:  # Before anything is served, so no counter falls.
        assert pipeline.monitor.snapshot().records.evaluated == 10
    assert run_once(log).records.evaluated == 10


def test_a_csv_header_and_line_numbers_outlive_a_restart_a_rotation_and_a_new_source(tmp_path):
    log, state = tmp_path / "log.csv", tmp_path / "state"
    append(log, ["prediction,label", "1,1"])
    run_once(log, state=state)
    append(log, ["1,0", ",1"])
    rotate(log, gzipped=True)
    append(log, ["label,prediction", "1,0"])
    rotate(log)
    snapshot = run_once(tmp_path, state=state)
    assert (
        snapshot.result().classes["1"] | {"tp": 1, "fp": 1, "fn": 1}
        == snapshot.result().classes["1"]
    )
    (rejection,) = snapshot.rejections
    assert (rejection.file, rejection.line) == (f"{log}.2.gz", 4)


@pytest.mark.parametrize(
    "change",
    [
        {"by": "region"},
        {"window": ["10m", "5rows"]},
        {"drift_tolerance": 0.05},
        {"label_wait": "30d"},
        {"version_field": "region"},
        {"label_id_field": None, "prediction_field": "prediction"},
        {"models": {"unseen": {"positive": "0"}}},
    ],
    ids=str,
)
def test_a_harmless_change_keeps_counts_and_pending_rows(tmp_path, change):
    records = [{"id": n, "prediction": n % 2, "region": "eu"} for n in range(10)]
    log = write_jsonl(tmp_path / "log.jsonl", records)
    labels = write_jsonl(tmp_path / "labels.jsonl", [{"id": n, "label": 1} for n in range(4)])
    assert run_once(log, labels=labels).records.pending == 6
    log.unlink()
    write_jsonl(labels, [{"id": n, "label": 1} for n in range(4, 10)])
    snapshot = run_once(log, labels=labels, **change)
    assert (snapshot.result().outcomes, snapshot.result().accuracy) == (10, 0.5)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"label_field": "other"}, "--label-field was not set and is now other"),
        ({"where": "region=eu"}, "--where was not set and is now region=eu"),
        ({"positive": "0"}, "--positive"),
        ({"threshold": 0.3}, "--threshold"),
        ({"ignore_label": "0"}, "--ignore-label"),
        ({"weight_field": "other"}, "--weight-field"),
        ({"model": "churn"}, "--model was default and is now churn"),
        ({"models": {"default": {"threshold": 0.3}}}, "--threshold for the model default"),
        ({"labels": "truth.csv"}, "without --labels"),
    ],
    ids=str,
)
def test_a_change_of_meaning_is_refused_by_name_and_harms_nothing(log, tmp_path, change, named):
    state = tmp_path / "state"
    run_once(log, state=state)
    with pytest.raises(StateError, match=f"{named}.*--reset"):
        run_once(log, state=state, **change)
    log.unlink()
    assert run_once(log, state=state).records.evaluated == 10


def test_reset_starts_afresh(log):
    run_once(log)
    assert run_once(log, label_field="other", reset=True).result().accuracy == 0.5
    assert run_once(log, label_field="other").records.read == 10


def test_the_option_that_a_first_run_asked_for_needs_no_reset(tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", [{"verdict": 1, "prediction": 1}] * 3)
    assert run_once(log).records.evaluated == 0
    assert run_once(log, label_field="verdict").records.evaluated == 3


def test_each_model_reads_its_own_source(tmp_path):
    for name, right in (("a", True), ("b", False)):
        write_jsonl(tmp_path / f"{name}.jsonl", outcomes(4, right))
    models = {name: {"sources": [tmp_path / f"{name}.jsonl"]} for name in "ab"}
    for _ in range(2):
        snapshot = run_once(models=models)
        assert [snapshot.result(name).accuracy for name in "ab"] == [1, 0]
        assert snapshot.records.read == 8


def test_a_baseline_file_is_read_and_a_bad_one_is_named(log, tmp_path):
    baseline = tmp_path / "baseline.jsonl.gz"
    rows = outcomes(3600) + outcomes(400, right=False)
    baseline.write_bytes(gzip.compress("\n".join(map(json.dumps, rows)).encode()))
    signals = run_once(log, baseline=baseline).models["default"].drift.signals
    assert [each.baseline for each in signals if each.metric == "accuracy"] == [pytest.approx(0.9)]
    with pytest.raises(InputError, match=r"--baseline .*missing\.csv"):
        run_once(log, baseline=tmp_path / "missing.csv", reset=True)


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        ([], {}, "name a source"),
        (["-"], {"labels": "-"}, "only once"),
        (["ftp://host/log"], {}, "ftp:// is not a kind of source"),
    ],
)
def test_sources_that_cannot_work_stop_start_up(sources, options, message):
    with pytest.raises(SettingsError, match=message):
        open_pipeline(*sources, **options)


@pytest.mark.parametrize("first", [{}, {"label_field": "verdikt"}])
def test_the_advised_label_field_works_on_predictions_that_were_waiting(tmp_path, first):
    log = write_jsonl(tmp_path / "log.jsonl", [{"id": n, "prediction": 1} for n in range(10)])
    rows = [{"id": n, "verdict": n % 2, "reviewer": "x"} for n in range(10)]
    labels = write_jsonl(tmp_path / "labels.jsonl", rows)
    assert "--label-field" in run_once(log, labels=labels, **first).sources[1].problem
    log.write_text("")
    for _ in range(2):
        snapshot = run_once(log, labels=labels, label_field="verdict")
        assert (snapshot.result().outcomes, snapshot.result().accuracy) == (10, 0.5)
        assert (snapshot.records.read, snapshot.records.rejected) == (20, {})
        assert not snapshot.sources[1].problem
    with pytest.raises(StateError, match="--label-field was verdict"):
        run_once(log, labels=labels, label_field="reviewer")


def test_old_buckets_leave_memory_and_still_take_late_rows_across_restarts(tmp_path):
    random, now, parts = np.random.default_rng(0), time.time(), []
    (log := tmp_path / "log.csv").write_text("label,score,timestamp,shop\n")
    for _ in range(2):
        with open_pipeline(log, by="shop", window="24h") as pipeline, log.open("ab", 0) as file:
            for _ in range(2):
                score, age = random.random(8000), random.choice([0, 2000, 4000], 8000)
                parts.append([random.random(8000) < score, score, now - age, np.arange(8000) % 20])
                np.savetxt(file, np.transpose(parts[-1]), "%d,%.8f,%d,%d")
                time.sleep(0.3)  # for the next listing
                snapshot, (label, score, *_) = settle(pipeline), np.hstack(parts)
                whole, own = (snapshot.result(window="24h", slice=s) for s in (None, ("shop", 3)))
                assert (whole.outcomes, own.outcomes) == (len(label), len(label) // 20)
                assert whole.roc_auc == pytest.approx(roc_auc_score(label, score), abs=1e-4)
            pipeline._checkpoint()
            model = pipeline.monitor._core.models["default"]
            for each in (*model.whole.sets.values(), *model.slices.sets.values()):
                *older, _ = (bucket for _, bucket in sorted(each.windows[0]._buckets.items()))
                assert [callable(bucket._packed._source) for bucket in older] == [True, True]
