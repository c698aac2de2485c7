"""The same fault gets the same cause, however its rows arrive."""

import json

import pytest

from streameval import Monitor
from streameval.batch import Chunk
from streameval.causes import Sampler, consumer
from streameval.cli.main import main
from streameval.formats import Reader
from streameval.pipeline.live import Pipeline
from streameval.pipeline.report import evaluate_files
from streameval.settings import Feed, load_settings
from testkit import platform_logs as logs
from tests.causes.streams import ONSET, assert_names_the_fault, flights, records
from tests.support import eventually, fetch, streameval, watching, write_jsonl

TABLE = flights()
INPUTS = ["carrier", "delay", "seats"]


def evaluate(path, **options):
    return evaluate_files(load_settings(sources=str(path), **options))


def explanation(snapshot):
    [alert] = snapshot.alerts
    return alert.explanation


@pytest.mark.parametrize("form", ["csv", "semicolons.csv", "parquet", "jsonl"])
def test_files(tmp_path, form):
    path = tmp_path / f"log.{form}"
    {
        "csv": lambda: TABLE.to_csv(path, index=False),
        "semicolons.csv": lambda: TABLE.to_csv(path, index=False, sep=";", decimal=","),
        "parquet": lambda: TABLE.to_parquet(path),
        "jsonl": lambda: write_jsonl(path, records(TABLE)),
    }[form]()
    facts = explanation(evaluate(path, examples=True))
    assert_names_the_fault(facts)
    assert len(facts.examples) == 5
    for example in facts.examples:
        number = example.line - 1 - form.endswith("csv")
        row = TABLE.iloc[number]
        assert (example.id, example.file, row["carrier"]) == (row["id"], str(path), "UA")
        assert (example.label, example.prediction) == (str(row["label"]), str(1 - row["label"]))
        assert number > ONSET - 100


def test_nested_fields_through_a_join_with_shuffled_labels(tmp_path):
    rows = [
        {"id": r["id"], "prediction": r["prediction"], "input": {"user": {"carrier": r["carrier"]}}}
        | {"x": [r["seats"], r.get("delay")]}
        for r in records(TABLE)
    ]
    TABLE[["id", "label"]].sample(frac=1, random_state=0).to_csv(tmp_path / "l.csv", index=False)
    snapshot = evaluate(write_jsonl(tmp_path / "p.jsonl", rows), labels=str(tmp_path / "l.csv"))
    assert_names_the_fault(explanation(snapshot), "input.user.carrier", "x.1")


def sagemaker(batch):
    inputs = "\n".join(f"{r['carrier']},{r.get('delay', '')},{r['seats']}" for r in batch)
    answers = "\n".join(str(r["prediction"]) for r in batch)
    return [logs.capture(batch[0]["id"], answers, inputs=inputs)]


def kserve(batch):
    instances = [{name: r.get(name) for name in INPUTS} for r in batch]
    return [
        logs.kserve(batch[0]["id"], {"instances": instances}, "request"),
        logs.kserve(batch[0]["id"], {"predictions": [r["prediction"] for r in batch]}),
    ]


def seldon(batch):
    request = {"data": {"names": INPUTS, "ndarray": [[r.get(n) for n in INPUTS] for r in batch]}}
    response = {"data": {"ndarray": [r["prediction"] for r in batch]}}
    return [
        logs.seldon("inference.request", batch[0]["id"], request),
        logs.seldon("inference.response", batch[0]["id"], response),
    ]


@pytest.mark.parametrize(
    ("lines", "names"),
    [(sagemaker, "01"), (kserve, INPUTS[:2]), (seldon, INPUTS[:2])],
)
def test_request_bodies(tmp_path, lines, names):
    rows = records(TABLE)
    batches = [rows[start : start + 4] for start in range(0, len(rows), 4)]
    (tmp_path / "p.jsonl").write_text("".join(f"{x}\n" for each in batches for x in lines(each)))
    labels = (
        {"id": f"{batch[0]['id']}#{place}", "label": row["label"]}
        for batch in batches
        for place, row in enumerate(batch)
    )
    snapshot = evaluate(tmp_path / "p.jsonl", labels=str(write_jsonl(tmp_path / "l.jsonl", labels)))
    assert_names_the_fault(explanation(snapshot), *(f"request.{name}" for name in names))


def test_a_baseline_file_explains_a_stream_that_starts_broken(tmp_path):
    TABLE[:ONSET].drop(columns="seats").to_csv(tmp_path / "before.csv", index=False)
    TABLE[ONSET:].to_csv(tmp_path / "log.csv", index=False)
    snapshot = evaluate(tmp_path / "log.csv", baseline=str(tmp_path / "before.csv"))
    assert_names_the_fault(explanation(snapshot))


def test_the_feature_option(tmp_path):
    TABLE.to_csv(path := tmp_path / "log.csv", index=False)
    facts = explanation(evaluate(path, feature="carrier"))
    assert ([each.text for each in facts.segments], facts.features) == (["carrier=UA"], ())
    assert explanation(evaluate(path, feature="none")).cause == ""


def test_monitor_calls_with_labels_that_come_after_a_restart(tmp_path):
    reused = {}
    with Monitor(state=tmp_path) as monitor:
        for row in records(TABLE):
            reused["delay"] = row.get("delay")
            monitor.log_prediction(row["id"], row["prediction"], carrier=row["carrier"], x=reused)
    with Monitor(state=tmp_path) as monitor:
        for id, label in zip(TABLE["id"], TABLE["label"], strict=True):
            monitor.log_label(id, label)
        facts = explanation(monitor.snapshot())
        examples = monitor.examples()
    assert_names_the_fault(facts, delay="x.delay")
    assert facts.examples == ()
    [shown] = examples["default"].alerts
    assert {TABLE.set_index("id")["carrier"][each.id] for each in shown.examples} == {"UA"}
    with Monitor(state=tmp_path) as monitor:
        assert explanation(monitor.snapshot()) == facts
        assert monitor.examples() == examples


def test_monitor_columns():
    with Monitor() as monitor:
        monitor.update_many(TABLE["label"], TABLE["prediction"], x=TABLE[INPUTS], site="one")
        assert_names_the_fault(explanation(monitor.snapshot()), "x.carrier", "x.delay")


def test_a_cause_is_found_before_anyone_reads_its_alert(tmp_path, monkeypatch):
    monkeypatch.setattr(consumer, "_FIRST_CAUSE_SECONDS", 0)
    monkeypatch.setattr("streameval.drift.model._JUDGE_SECONDS", 0)
    log = write_jsonl(tmp_path / "log.jsonl", records(TABLE))
    with Pipeline(load_settings(sources=str(log), state=str(tmp_path / "state"))) as pipeline:
        while pipeline.step():
            pass
        consumer._worker().submit(int).result()  # It takes its jobs in turn.
        assert_names_the_fault(explanation(pipeline.snapshot()))


def test_the_first_read_of_an_alert_waits_if_an_earlier_look_found_nothing(monkeypatch):
    monkeypatch.setattr(consumer, "_FIRST_CAUSE_SECONDS", 60)
    monkeypatch.setattr("streameval.drift.model._JUDGE_SECONDS", 0)
    with Monitor() as monitor:
        for rows in (TABLE[: ONSET + 150], TABLE[ONSET + 150 :]):
            monitor.update_many(rows["label"], rows["prediction"], carrier=rows["carrier"])
            monitor.advance()
            model = monitor._core.models["default"]
            [alert], context = model.alerting.alerts(), model.context(0)
            if len(rows) > ONSET:
                model.causes.explain_ahead([alert], context.class_map, 0)
                assert [c.text for _, c in model.causes._running.result().causes.values()] == [""]
        [shown] = model.causes._explained([alert], context.class_map, 1, wait=False)
    assert "carrier=UA" in shown.explanation.cause


def test_watch_tells_the_log_prometheus_and_the_command(tmp_path):
    log = write_jsonl(tmp_path / "log.jsonl", records(TABLE))
    with watching(log, "--state", tmp_path / "state") as watch:
        eventually(lambda: watch.sample("streameval_alert_cause", kind="quality"))
        [alert] = watch.results()["alerts"]
        cause = alert["explanation"]["cause"]
        assert "carrier=UA" in cause
        assert watch.sample("streameval_alert_cause", cause=cause) == 1
        shifts = {name: watch.sample("streameval_feature_shift", field=name) for name in INPUTS}
        assert shifts["delay"] > 0.15 > 0.07 > max(shifts["carrier"], shifts["seats"])
        found = json.loads(fetch(f"{watch.url}/api/examples"))["default"]
        printed = streameval("examples", "--listen", f"127.0.0.1:{watch.port}").stdout
        assert main(["examples", "--model", "x", "--listen", f"127.0.0.1:{watch.port}"]) == 2
    assert cause in watch.log()
    for each in (*found["alerts"][0]["examples"], *found["mistakes"][0]["examples"]):
        assert f"id {each['id']}, {log}:{each['line']}" in printed


def test_fields_come_out_the_same_whichever_parser_reads_the_lines():
    def sampled(rows):
        settings = load_settings()
        reader = Reader(Feed("log.jsonl", "predictions", settings))
        reader.sample_with(Sampler(settings))
        data = "".join(json.dumps(row) + "\n" for row in rows).encode()
        [reading] = reader.read([Chunk(data, "s", "log.jsonl", last=True)])
        table = reading.batch.sample.table[:100]
        texts = {name: column.to_list() for name, column in table["texts"].items()}
        return table["numbers"].names, str(table["numbers"].values.tolist()), texts

    rows = [
        {"label": r["label"], "input": {"carrier": r["carrier"], "x": [r["seats"], None]}}
        | {"prediction": r["prediction"], "full": r["seats"] > 99 or None, "delay": r["delay"]}
        for r in records(TABLE[:2000])
    ]
    found = sampled(rows)
    assert found == sampled(rows[:100])  # too few lines for a template
    assert (found[0], list(found[2])) == (("input.x.0", "full", "delay"), ["input.carrier"])
