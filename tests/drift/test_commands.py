"""Drift as users meet it: in a report on real data, and on a running monitor."""

import json

import numpy as np
import pytest

from testkit.drift_streams import estimate_errors, labels_only, read_census
from tests.support import eventually, free_port, report, streameval, watching, write_jsonl


def records(size, accuracy, **fields):
    batch = labels_only(np.random.default_rng(size), size, accuracy)
    pairs = zip(batch.label.to_list(), batch.prediction.to_list(), strict=True)
    return [{"label": label, "prediction": guess, **fields} for label, guess in pairs]


def test_the_census_incident_is_the_only_quality_alert(data):
    folder = data / "census-employment"
    found = report(
        *(folder / "predictions_*.csv", "--labels", folder / "labels_*.csv"),
        *("--score-field", "predicted_probability"),
    )
    [alert] = [each for each in found["alerts"] if each["kind"] == "quality"]
    assert 202_400 <= alert["fired_at_outcome"] <= 203_400
    assert 212_000 < alert["resolved_at_outcome"] < 218_000
    assert alert["explanation"]["classes"][0]["name"] == "1"
    before, now = alert["explanation"]["class_mix"]["1"]
    assert before - now > 0.2


def test_census_estimates_beat_assuming_no_change(data):
    for misses in estimate_errors(read_census(data / "census-employment")).values():
        estimated, unchanged = misses.mean(axis=0)
        assert estimated < 0.7 * unchanged


def test_real_files_with_no_incident_raise_nothing(data):
    assert report(data / "cifar10" / "predictions.csv")["alerts"] == []
    assert report(data / "imagenet-top1" / "resnet34.csv")["alerts"] == []


def test_a_report_is_judged_against_a_baseline_file(tmp_path):
    reference = write_jsonl(tmp_path / "reference.jsonl", records(3_000, 0.9))
    log = write_jsonl(tmp_path / "log.jsonl", records(2_000, 0.7))
    assert report(log)["alerts"] == []
    [alert] = report(log, "--baseline", reference)["alerts"]
    assert alert["resolved_at_outcome"] is None


@pytest.mark.parametrize("timed", [True, False])
def test_a_report_shows_that_labels_went_missing_during_a_drop(tmp_path, timed):
    rows = [*records(8_000, 0.9), *records(4_000, 0.6)]
    for number, row in enumerate(rows):
        row |= {"timestamp": 1.7e9 + number} if timed else {}
        row |= {"label": None} if number >= 8_000 and number % 4 else {}
    [alert] = report(write_jsonl(tmp_path / "log.jsonl", rows))["alerts"]
    assert alert["explanation"]["label_coverage"] == pytest.approx([1, 0.25], abs=0.03)
    assert "Label coverage went from" in alert["explanation"]["text"]


def test_baseline_show_and_reset_work_on_a_running_monitor(tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", records(4_000, 0.9, model="a\x1b[2J"))
    write_jsonl(log, [*records(4_001, 0.9, model="b"), *records(500, 0.4, model="b")])
    with watching(log) as watch:
        address = ("--listen", f"127.0.0.1:{watch.port}")
        eventually(lambda: watch.sample("streameval_drift_active", model="b", metric="accuracy"))
        shown = streameval("baseline", "show", *address).stdout
        assert "a\\x1b[2J: " in shown
        assert "recall of 1" in shown

        assert streameval("baseline", "reset", "--model", "b", *address).returncode == 0
        eventually(lambda: watch.results()["alerts"][0]["resolved_at_outcome"])
        baselines = json.loads(streameval("baseline", "show", "--json", *address).stdout)
        assert [bool(baselines[name]["outcomes"]) for name in sorted(baselines)] == [True, False]
        assert "Accuracy fell" in watch.log()

        unknown = streameval("baseline", "reset", "--model", "c", *address)
        assert unknown.returncode == 2
        assert "'c'" in unknown.stderr


def test_the_model_called_default_can_be_reset_alone(tmp_path):
    rows = [*records(1_000, 0.9, model="default"), *records(1_000, 0.9, model="b")]
    with watching(write_jsonl(tmp_path / "log.jsonl", rows)) as watch:
        address = ("--listen", f"127.0.0.1:{watch.port}")

        def learned():
            models = watch.results()["models"]
            return {name for name in models if models[name]["drift"]["baseline"].get("outcomes")}

        eventually(lambda: learned() == {"default", "b"})
        streameval("baseline", "reset", "--model", "default", *address)
        assert learned() == {"b"}
        streameval("baseline", "reset", *address)
        assert not learned()


def test_baseline_says_when_no_monitor_answers():
    done = streameval("baseline", "show", "--listen", f"127.0.0.1:{free_port()}")
    assert done.returncode == 2
    assert "--listen" in done.stderr
