"""/api/history of a real process, against `report --every` on the same files."""

import json
import urllib.error

import numpy as np
import pytest

from tests.support import Watch, eventually, fetch, report, watching, write_jsonl

DAY, START = 86_400, 1_615_000_000  # New York's clocks change eight days later
EQUAL = ("outcomes", "predictions", "label_coverage", "mature", "confusion", "end")


def by_period(answer):
    keyed = {(r["model"], str(r["slice"]), r["start"]): r for r in answer["results"]}
    assert len(keyed) == len(answer["results"])
    return keyed


def assert_same(history, expected):
    history, expected = by_period(history), by_period(expected)
    assert history.keys() == expected.keys()
    for key, result in expected.items():
        found = history[key]
        assert found.keys() == result.keys()
        assert [found[name] for name in EQUAL] == [result[name] for name in EQUAL], key
        ours, theirs = found["metrics"], result["metrics"]
        assert ours["log_loss"] == pytest.approx(theirs["log_loss"])
        bound = sum(each["roc_auc_error_bound"] or 0 for each in (ours, theirs))
        assert ours["roc_auc"] == pytest.approx(theirs["roc_auc"], abs=bound + 1e-9)
        assert found["classes"].keys() == result["classes"].keys()
        for name, figures in result["classes"].items():
            # Average precision has no bound. A positive that shares a bin can lose its part of it.
            slack = 0.01 + 1 / max(figures["support"], 1)
            binned = {
                "roc_auc": pytest.approx(figures["roc_auc"], abs=bound + 1e-9),
                "average_precision": pytest.approx(figures["average_precision"], abs=slack),
            }
            assert found["classes"][name] == figures | binned, key


def records(size):
    random = np.random.default_rng(0)
    for id, score in enumerate(random.random(size).tolist()):
        time, label = START + id * 12 * DAY // size, int(random.random() < score)
        prediction = {"id": id, "timestamp": time, "model": f"m{id % 2}", "score": score}
        prediction |= {"shop": id % 3, "version": 1 + (id > size / 2)}
        yield prediction, {"id": id, "timestamp": time + DAY + id % 7 * 9000, "label": label}


def test_history_equals_the_report_after_late_labels_corrections_and_kills(tmp_path):
    predictions, labels = zip(*records(40_000), strict=True)
    labels = [each for each in labels if each["id"] % 11 and each["timestamp"] < START + 12 * DAY]
    corrections = [
        each | {"label": 1 - each["label"], "timestamp": each["timestamp"] + 5}
        for each in labels[::13]
    ]
    log, truth = write_jsonl(tmp_path / "p.jsonl", []), write_jsonl(tmp_path / "l.jsonl", [])
    options = [log, "--labels", truth, "--by", "shop", "--timezone", "America/New_York"]
    steps = [
        (predictions[:25_000], labels[:300]),
        (predictions[25_000:39_900], labels[300:] + corrections[:50]),
        (predictions[39_900:], corrections[50:]),
    ]
    written = 0
    for new_predictions, new_labels in steps:
        watch = Watch(*options, "--state", tmp_path / "state")
        try:
            write_jsonl(log, new_predictions)
            write_jsonl(truth, new_labels)
            written += len(new_predictions) + len(new_labels)
            eventually(lambda w=watch, n=written: w.sample("streameval_read_records_total") == n)
            if new_predictions is steps[0][0]:  # Some rows are surely committed, and some not.
                watch.stop()
        finally:
            watch.process.kill()
            watch.process.wait()
    with watching(*options, "--state", tmp_path / "state") as watch:
        eventually(lambda: watch.sample("streameval_read_records_total") == written)
        for every in ("1d", "18h"):
            history = json.loads(fetch(f"{watch.url}/api/history?every={every}&by=*"))
            assert_same(history, report(*options, "--every", every))
        periods = [each for each in history["results"] if each["start"] and not each["slice"]]
        assert {each["mature"] for each in periods} == {True, False}
        assert not periods[-1]["outcomes"]
        assert periods[-1]["estimates"]["accuracy"] == pytest.approx(0.75, abs=0.03)

        day = "model=m0&start=2021-03-14&end=2021-03-15"
        chart = json.loads(fetch(f"{watch.url}/api/history?{day}&form=chart&every=1d&metrics=mcc"))
        ((point),) = chart["points"]
        assert (point["end"] - point["start"], list(point["metrics"])) == (23 * 3600, ["mcc"])
        for query, status, cause in (
            ("model=x", 404, "no model is named 'x'"),
            ("form=chart", 400, "several models"),
            ("every=1M", 400, "minutes or months"),
            ("every=30s", 400, "whole minutes"),
            ("every=100rows", 400, "whole minutes"),
            ("start=soon", 400, "ISO 8601"),
            ("start=1700000001&end=1700000000", 400, "before end"),
            ("by=region", 400, "not sliced by 'region'"),
            ("form=chart&model=m0&metrics=acuracy", 400, "accuracy"),
            ("window=1h", 400, "unknown parameter"),
            (f"{day}&every=1m", 400, "kept only from"),
        ):
            with pytest.raises(urllib.error.HTTPError) as refusal:
                fetch(f"{watch.url}/api/history?{query}")
            with refusal.value as reply:
                assert (reply.status, cause in json.load(reply)["error"]) == (status, True), query
        for query in ("start=9999-12-31", "end=0001-01-01", "start=0001-01-01&end=1971-01-01"):
            assert json.loads(fetch(f"{watch.url}/api/history?{query}&every=1mo"))["results"] == []


@pytest.mark.parametrize("joined", [False, True])
def test_an_edited_prediction_moves_to_its_new_slice(tmp_path, joined):
    predictions, labels = zip(*records(60), strict=True)
    rows = [p if joined else label | p for p, label in zip(predictions, labels, strict=True)]
    options = [write_jsonl(tmp_path / "p.jsonl", rows), "--by", "shop"]
    options += ["--labels", write_jsonl(tmp_path / "l.jsonl", labels)] * joined
    with watching(*options, "--state", tmp_path / "state") as watch:
        eventually(lambda: watch.results()["records"]["evaluated"] == 60)
        rows[30] = rows[30] | {"shop": 7}
        write_jsonl(tmp_path / "new", rows).rename(options[0])
        eventually(lambda: "'7'" in str([each["slice"] for each in watch.results()["results"]]))
        history = json.loads(fetch(f"{watch.url}/api/history?every=1w&by=*"))
    assert_same(history, report(*options, "--every", "1w"))
