"""Spark in local mode gives what one process gives, across a restart and a replay."""

import json
import random
import shutil

import pytest

from streameval.errors import InputError, StateError
from tests.integrations.spark.figures import totals
from tests.support import ROOT, eventually, fetch, report, write_jsonl

pytestmark = pytest.mark.spark

NOW = 1_800_000_000.0
PREDICTIONS = "id long, model string, score double, region string, timestamp double"
LABELS = "id string, label string, timestamp double"


def records(start, end):
    rng = random.Random(start)
    predictions, labels = [], []
    for id in range(start, end):
        chance, region = rng.random(), rng.choice(["eu", "us"])
        for model, score in (("champion", chance), ("shadow", rng.random())):
            predictions.append(
                {"id": id, "model": model, "score": score, "region": region, "timestamp": NOW - 900}
            )
        label = "yes" if rng.random() < chance else "no"
        labels.append({"id": str(id), "label": label, "timestamp": NOW - 600})
    return predictions, labels


def test_evaluate_equals_report(spark, tmp_path):
    from streameval.integrations.spark import evaluate

    predictions, labels = records(0, 500)
    predictions += [*predictions[:7], {"id": 9999, "score": None}]
    labels = [
        *labels[20:],
        {"id": "30", "label": "maybe", "timestamp": NOW},
        {"id": "x", "label": "no"},
    ]
    left, right = write_jsonl(tmp_path / "p", predictions), write_jsonl(tmp_path / "l", labels)
    frames = spark.read.json(str(left), PREDICTIONS), spark.read.json(str(right), LABELS)
    found = evaluate(*frames, by="region", ignore_label="maybe").to_dict()
    expected = report(left, "--labels", right, "--by", "region", "--ignore-label", "maybe")
    assert found.keys() == expected.keys()
    assert found["records"] == expected["records"]
    assert totals(found) == totals(expected)
    with pytest.raises(InputError, match="'country' among id, model"):
        evaluate(*frames, by="country")


def test_watch_counts_each_record_once(spark, tmp_path):
    from streameval.integrations.spark import watch

    left, right, checkpoint = tmp_path / "p", tmp_path / "l", tmp_path / "checkpoint"
    left.mkdir()
    right.mkdir()
    now = [NOW]

    def start(**settings):
        frames = (
            spark.readStream.json(str(left), PREDICTIONS),
            spark.readStream.json(str(right), LABELS),
        )
        options = {"by": "region", "listen": "127.0.0.1:0", "trigger": "0.2s", **settings}
        options["disk_budget"] = "1kB"
        return watch(*frames, checkpoint=checkpoint, clock=lambda: now[0], **options)

    predictions, labels = records(0, 400)
    write_jsonl(left / "1", predictions[:400])
    write_jsonl(right / "1", labels[100:300])
    with start() as monitor:
        monitor.query.processAllAvailable()
        assert monitor.result("champion").outcomes == 100

    # As if the driver had died after merging a micro-batch, and before Spark recorded that.
    for commit in (checkpoint / "commits").iterdir():
        commit.unlink()
    # An outage longer than the label wait must expire nothing.
    now[0] += 30 * 86_400
    correction = {"id": "150", "label": "no" if labels[150]["label"] == "yes" else "yes"}
    write_jsonl(left / "2", predictions[390:])
    with start() as monitor:
        monitor.query.processAllAvailable()
        write_jsonl(tmp_path / "2", [*labels[:110], *labels[300:], correction | {"timestamp": NOW}])
        (tmp_path / "2").rename(right / "2")
        monitor.query.processAllAvailable()
        found = json.loads(fetch(f"{monitor.url}/api/results"))
        assert 'streameval_outcomes_total{model="shadow"} 400' in fetch(f"{monitor.url}/metrics")
        expected = report(left, "--labels", right, "--by", "region")

        # Once both sides have moved past the wait, Spark drops the rows from before the outage.
        kept = monitor.query.lastProgress["stateOperators"][0]["numRowsTotal"]
        for name in "34567":
            for side in (left, right):
                row = {"id": 10**6, "score": 0.5, "label": "no", "timestamp": now[0]}
                write_jsonl(tmp_path / name, [row] * 100).rename(side / name)
            monitor.query.processAllAvailable()
            now[0] += 16 * 86_400
        assert monitor.query.lastProgress["stateOperators"][0]["numRowsTotal"] < kept / 2

    assert found["records"] == expected["records"]
    assert totals(found) == totals(expected)
    assert found["models"]["champion"]["label_corrections"] == 1
    with pytest.raises(StateError, match="threshold"):
        start(threshold=0.9)


def test_the_truth_may_be_in_the_rows(spark, tmp_path):
    from streameval.integrations.spark import evaluate, watch

    folder, checkpoint = tmp_path / "log", tmp_path / "checkpoint"
    folder.mkdir()
    predictions, labels = records(0, 300)
    rows = [
        row | {"label": labels[row["id"]]["label"], "timestamp": NOW - 1000 * row["id"]}
        for row in predictions
    ]
    schema = PREDICTIONS + ", label string"
    expected = report(write_jsonl(folder / "1", rows), "--every", "1d")
    found = evaluate(spark.read.json(str(folder), schema), every="1d").to_dict()
    for key in ("start", "confusion"):
        assert [r[key] for r in found["results"]] == [r[key] for r in expected["results"]]

    stream = spark.readStream.json(str(folder), schema)
    options = {"checkpoint": checkpoint, "state": str(tmp_path / "state"), "listen": "127.0.0.1:0"}
    with watch(stream, clock=lambda: NOW, trigger="0.2s", **options) as monitor:
        monitor.query.processAllAvailable()
        assert totals(monitor.snapshot().to_dict()) == totals(expected)
        assert monitor.result("shadow", "1h").outcomes == 4
    shutil.rmtree(checkpoint)
    with watch(stream, **options) as monitor, pytest.raises(StateError, match="does not belong"):
        monitor.wait(60)


def test_untimed_labels_win_in_the_order_in_which_report_reads_their_files(spark, tmp_path):
    """Spark reads the larger file first."""
    from streameval.integrations.spark import evaluate, watch

    left, right = tmp_path / "p", tmp_path / "l"
    left.mkdir()
    right.mkdir()
    write_jsonl(left / "1", [{"id": id, "score": 0.9} for id in range(50)])
    write_jsonl(right / "9.json", [{"id": id, "label": 0} for id in range(10)])
    write_jsonl(right / "10.json", [{"id": id, "label": 1} for id in range(50)])
    sides = (str(left), "id long, score double"), (str(right), "id long, label int")
    predictions, labels = (spark.read.json(*side) for side in sides)
    assert report(left, "--labels", right)["results"][0]["metrics"]["accuracy"] == 1
    assert evaluate(predictions, labels).result().accuracy == 1
    dump = spark.read.json(str(right / "10.json"), labels.schema)
    fixes = spark.createDataFrame([(0, 0)], labels.schema)
    assert evaluate(predictions, dump.union(fixes)).result().accuracy == 0.98
    streams = (spark.readStream.json(*side) for side in sides)
    with watch(*streams, checkpoint=tmp_path / "checkpoint", listen="127.0.0.1:0") as monitor:
        eventually(lambda: monitor.snapshot().records.evaluated)
        assert monitor.result().accuracy == 1


def test_evaluate_leaves_the_same_predictions_pending_as_report(spark, tmp_path):
    from streameval.integrations.spark import evaluate

    rng, day = random.Random(0), 86_400
    predictions = [
        {"id": id, "score": rng.random(), "timestamp": NOW - rng.uniform(0, 120) * day}
        for id in range(3000)
    ]
    labels = [
        {"id": str(row["id"]), "label": "1", "timestamp": time}
        for row in predictions
        if rng.random() < row["score"]
        and (time := row["timestamp"] + rng.uniform(3, 44) * day) < NOW
    ]
    left, right = write_jsonl(tmp_path / "p", predictions), write_jsonl(tmp_path / "l", labels)
    frames = spark.read.json(str(left), PREDICTIONS), spark.read.json(str(right), LABELS)
    found = evaluate(*frames, assume_label="0", label_wait="45d").to_dict()
    expected = report(left, "--labels", right, "--assume-label", "0", "--label-wait", "45d")
    assert found["records"]["pending"] > 1000
    assert (totals(found), found["records"]) == (totals(expected), expected["records"])


def test_an_untimed_backlog_enters_no_window_however_many_micro_batches_it_takes(spark, tmp_path):
    from streameval.integrations.spark import watch

    folder, rows = tmp_path / "log", [{"prediction": 1, "label": 1}] * 10
    folder.mkdir()
    for name in "12":
        write_jsonl(folder / name, rows)
    reader = spark.readStream.option("maxFilesPerTrigger", 1)
    stream = reader.json(str(folder), "prediction int, label int")
    options = {"checkpoint": tmp_path / "checkpoint", "listen": "127.0.0.1:0", "trigger": "0.2s"}
    with watch(stream, **options) as monitor:
        write_jsonl(tmp_path / "3", rows).rename(folder / "3")
        monitor.query.processAllAvailable()
        assert (monitor.result().outcomes, monitor.result(window="1h").outcomes) == (30, 10)


def test_the_example_in_the_docs_runs(spark, capsys):
    exec((ROOT / "docs/spark.md").read_text().split("```python\n")[1].split("```")[0], {})
    assert capsys.readouterr().out == "1.0\n"
