import json
import os
from contextlib import closing

import pytest

from streameval.cli import inspection
from streameval.cli.main import main
from testkit.kafka import Cluster
from tests.support import write_jsonl


@pytest.fixture
def text(capsys):
    def run(*arguments):
        assert main(["inspect", *map(str, arguments)]) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def findings(text):
    return lambda *arguments: json.loads(text(*arguments, "--json"))


def test_real_files_show_their_format_fields_rows_classes_and_ids(findings, text, data):
    folder = data / "census-employment"
    arguments = (folder / "predictions_2015.csv", "--labels", folder / "labels_2015.csv")
    found = findings(*arguments, "--by", "SEX")
    predictions, labels = found["sources"]
    assert (predictions["format"], predictions["complete"]) == ("csv", True)
    assert predictions["fields"]["score"] == "predicted_probability"
    assert labels["fields"] == {"id": "id", "label": "employed"}
    assert labels["rows"][0] == {"line": 2, "id": "0", "label": "0"}
    assert "by SEX" in predictions["rows"][0]
    assert sum(labels["labels"].values()) == found["ids"]["matching"] == 68_785
    assert (found["models"][0]["classes"], found["advice"]) == (["0", "1"], [])
    assert "Ids: 68,785 match" in text(*arguments)


def test_following_the_advice_leads_to_a_file_that_evaluates(findings, data):
    path = data / "proc-asah" / "aSAH.csv"
    [advice] = findings(path)["advice"]
    assert "s100b" in advice
    assert "--score-field" in advice
    assert "--positive" in " ".join(findings(path, "--score-field", "s100b")["advice"])
    found = findings(path, "--score-field", "s100b", "--positive", "Poor", "--threshold", "0.2")
    assert found["records"]["evaluated"] == 113


def test_ids_that_differ_only_in_base_are_noticed(findings, tmp_path):
    predictions = write_jsonl(tmp_path / "p.jsonl", [{"id": 255, "prediction": 1}])
    labels = write_jsonl(tmp_path / "l.jsonl", [{"id": "00ff", "label": 1}])
    found = findings(predictions, "--labels", labels)
    assert (found["ids"]["unmatched_prediction"], found["ids"]["unmatched_label"]) == (
        "255",
        "00ff",
    )
    assert found["advice"][0] == "give --id-base hex, and 1 ids match"
    assert findings(predictions, "--labels", labels, "--id-base", "hex")["advice"] == []


def test_times_are_shown_as_understood_or_the_option_is_named(findings, tmp_path):
    record = {"label": 1, "prediction": 1, "timestamp": "03/04/2025 10:00"}
    path = write_jsonl(tmp_path / "p.jsonl", [record])
    assert "--time-format" in findings(path)["advice"][0]
    found = findings(path, "--time-format", "%d/%m/%Y %H:%M", "--timezone", "Europe/Berlin")
    assert found["sources"][0]["rows"][0]["time"] == "2025-04-03T08:00:00Z"


def test_users_text_cannot_steer_the_terminal(text, tmp_path):
    record = {"label": "\x1b[2J[red]", "prediction": "a\nb", "model": "\x07", "\x1b": 1}
    shown = text(write_jsonl(tmp_path / "p.jsonl", [record]))
    assert "\\x1b[2J[red]" in shown
    assert shown.replace("\n", "").isprintable()


def test_only_the_start_is_read_and_nothing_is_written(findings, tmp_path, monkeypatch):
    monkeypatch.setattr(inspection, "SAMPLE_RECORDS", 5)
    for name in "ab":
        write_jsonl(tmp_path / f"{name}.jsonl", [{"label": 1, "prediction": 1}] * 10)
    [source] = findings(tmp_path)["sources"]
    assert (source["records"], source["complete"]) == (10, False)
    assert os.listdir(os.environ["XDG_STATE_HOME"]) == []
    assert sorted(os.listdir(tmp_path)) == ["a.jsonl", "b.jsonl"]


def test_a_pipe_that_stays_open_does_not_hang_it(findings, tmp_path, monkeypatch):
    monkeypatch.setattr(inspection, "QUIET_SECONDS", 0.1)
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(pipe, "r+b", buffering=0) as writer:
        writer.write(b'{"label": 1, "prediction": 1}\n')
        [source] = findings(pipe)["sources"]
    assert (source["records"], source["complete"]) == (1, False)


@pytest.mark.kafka
def test_kafka_is_sampled_without_being_consumed(findings):
    with closing(Cluster()) as cluster:
        url = cluster.create("t")
        cluster.send("t", [{"label": 1, "prediction": 1}] * 20)
        counts = [findings(url, "--kafka", "group.id=g")["records"]["evaluated"] for _ in "ab"]
    assert counts == [20, 20]


def test_sources_with_nothing_to_show_say_why(findings, tmp_path):
    (empty := tmp_path / "empty.jsonl").touch()
    assert "holds no records" in findings(empty)["advice"][0]
    assert "cannot be sampled" in findings("http")["advice"][0]
    assert main(["inspect", str(tmp_path / "missing.csv")]) == 2
