"""Every command in docs/platforms.md gives scikit-learn's figures, as do SageMaker's own files."""

import json
import re
import shlex
import urllib.request

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from testkit import platform_logs as logs
from testkit.platform_logs import TIME, compact
from tests.support import ROOT, eventually, report, streameval, watching

PAGE = (ROOT / "docs" / "platforms.md").read_text().replace("\\\n", "")
COMMANDS = re.findall(r"^streameval report (.*)$", PAGE, re.MULTILINE)

SIZE = 6000
rng = np.random.default_rng(0)
SCORES = (rng.integers(0, 100, SIZE) / 99).round(3).tolist()  # with some of 0 and 1, and no ties
LABELS = (rng.random(SIZE) < SCORES).astype(int).tolist()
ROWS = list(zip(range(SIZE), LABELS, SCORES, strict=True))
# Requests of one, two and three rows.
BATCHES = [
    ROWS[at + start : at + end]
    for at in range(0, SIZE, 6)
    for start, end in ((0, 1), (1, 3), (3, 6))
]


def column(batch, position):
    return [row[position] for row in batch]


def lines(values):
    return "\n".join(map(str, values))


def instances(batch):
    return [{"customer": f"c{row}", "region": "eu" if row % 2 else "us"} for row, _, _ in batch]


def winner(score):
    return {"label": f"LABEL_{int(score >= 0.5)}", "score": max(score, 1 - score)}


def batch_files():
    for n, batch in enumerate(BATCHES):
        labels, scores, request = column(batch, 1), column(batch, 2), f"r{n}"
        vectors = [[1 - score, score] for score in scores]
        yield "capture/2025/03/04/10/a.jsonl", logs.capture(request, lines(scores))
        yield "ground-truth/2025/03/05/09/a.jsonl", logs.ground_truth(request, lines(labels))
        yield "merged.jsonl", logs.capture(request, lines(scores), truth=lines(labels))
        outputs = [logs.tensor("output-0", "FP64", [len(batch), 2], np.ravel(vectors).tolist())]
        yield "kserve.jsonl", logs.kserve(request, {"instances": instances(batch)}, "request")
        yield (
            "kserve.jsonl",
            logs.kserve(
                request, {"outputs": outputs} if n < len(BATCHES) // 2 else {"predictions": vectors}
            ),
        )
        feedback = logs.feedback(vectors, [[1 - y, y] for y in labels], ("no", "yes"))
        yield "feedback.jsonl", compact(feedback)
        answer = {"data": {"names": ["t:0", "t:1"], "ndarray": vectors}}
        yield "seldon-events.jsonl", logs.seldon("inference.response", request, answer)
        yield "seldon-events.jsonl", logs.seldon("feedback", request, {"truth": feedback["truth"]})
        yield "batches.jsonl", compact({"id": request, "scores": scores, "labels": labels})
        yield "inference-table.jsonl", logs.databricks(request, instances(batch), scores)
        yield "inference-table.jsonl", logs.databricks("failed", instances(batch), None, 400)
        yield "gateway-table.jsonl", logs.ai_gateway(request, instances(batch), scores)
        answers = [{"classes": ["0", "1"], "scores": vector} for vector in vectors]
        yield "vertex.jsonl", logs.vertex(str(2**62 + n), instances(batch), answers)
        for position, (_, label, score) in enumerate(batch):
            row_id = f"{request}#{position}" if len(batch) > 1 else request
            yield "labels.csv", f"{row_id},{label}"
            yield "flat-pipeline.jsonl", compact({"id": row_id, **winner(score)})


def row_files():
    for row, label, score in ROWS:
        record = compact({"label": label, "score": score})
        yield "container-json.log", logs.docker(record[:9])
        yield "container-json.log", logs.docker("GET /healthz\n", "stderr")
        yield "container-json.log", logs.docker(record[9:] + "\n")
        yield "pods/shop/0.log", f"{TIME} stdout P {record[:9]}\n{TIME} stdout F {record[9:]}"
        yield "app.log", f"2025-03-04 10:15:00,123 INFO scored {record}\nINFO idle"
        yield "vector.jsonl", compact({"message": record, "timestamp": TIME, "host": "a"})
        yield "pipeline.jsonl", compact({"id": row, "label": label, "output": [winner(score)]})
        yield "customers.csv", f"c{row},{label}"
        request = 2**63 + row
        bento = {"p": score, "timestamp": "2025-03-04T11:15:04.25", "request_id": str(request)}
        yield f"monitoring/risk/data/data.{row % 2}.log", compact(bento | {"trace_id": "9"})
        yield "bento-labels.csv", f"{request:016x},{label}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, files = tmp_path_factory.mktemp("platforms"), {}
    for name, line in (*batch_files(), *row_files()):
        files.setdefault(name, ["id,label"] if name.endswith(".csv") else []).append(line)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(lines(content))
    return folder


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.split()[0])
def test_documented_command(command, folder, monkeypatch):
    monkeypatch.chdir(folder)
    found = report(*shlex.split(command))
    total = found["results"][0]
    assert (total["outcomes"], found["records"]["rejected"]) == (len(ROWS), {})
    assert not found["records"]["ignored_values"]
    expected = accuracy_score(LABELS, np.array(SCORES) >= 0.5), roc_auc_score(LABELS, SCORES)
    assert (total["metrics"]["accuracy"], total["metrics"]["roc_auc"]) == pytest.approx(expected)


def test_the_sagemaker_sdk_pair_gives_its_known_figures(data):
    folder = data / "sagemaker"
    found = report(folder / "sdk_capture.jsonl", "--labels", folder / "sdk_actuals.jsonl")
    total = found["results"][0]
    assert (total["outcomes"], total["classes"]["1"]["support"]) == (44, 34)
    figures = [total["metrics"][key] for key in ("accuracy", "f1_binary", "roc_auc")]
    assert figures == pytest.approx([0.363636, 0.44, 0.441176], abs=1e-6)


def test_a_real_merged_batch_matches_scikit_learn(data):
    path = data / "sagemaker" / "merged_multirow.jsonl"
    record = json.loads(path.read_text())
    truth = [row["label"] for row in json.loads(record["groundTruthData"]["data"])["instances"]]
    answers = json.loads(record["captureData"]["endpointOutput"]["data"])["predictions"]
    total = report(path)["results"][0]
    assert total["outcomes"] == 334
    predicted, scores = ([row[key] for row in answers] for key in ("predicted_label", "score"))
    assert total["metrics"]["accuracy"] == pytest.approx(accuracy_score(truth, predicted))
    assert total["metrics"]["roc_auc"] == pytest.approx(roc_auc_score(truth, scores))


@pytest.mark.parametrize(
    "name", ["capture_csv", "capture_json", "capture_jsonlines", "sdk_captured-data"]
)
def test_a_real_capture_without_labels_says_so(name, data):
    done = streameval("report", data / "sagemaker" / f"{name}.jsonl")
    assert done.returncode == 2
    assert "--labels" in done.stderr


def test_an_inference_table_may_be_exported_as_parquet_or_csv(folder):
    table = pd.DataFrame(
        map(json.loads, (folder / "inference-table.jsonl").read_text().split("\n"))
    )
    table["note"] = ['a "b" \\', "café\n"] + [None] * (len(table) - 2)
    table.to_parquet(folder / "table.parquet")
    table.assign(request_metadata=table["request_metadata"].map(compact)).to_csv(
        folder / "table.csv"
    )
    options = ["--unpack", "response", "--id-field", "client_request_id"]
    options += ["--where", "status_code=200", "--labels", folder / "labels.csv"]
    options += ["--model-field", "request_metadata.model_name"]
    for name in ("table.parquet", "table.csv"):
        total = report(folder / name, *options)["results"][0]
        assert (total["model"], total["outcomes"]) == ("main.ml.churn", SIZE)
        assert total["metrics"]["roc_auc"] == pytest.approx(roc_auc_score(LABELS, SCORES))


def test_kserve_s_logger_can_post_to_a_running_monitor():
    def post(path, body, **headers):
        headers = {"Content-Type": "application/json", **headers}
        request = urllib.request.Request(watch.url + path, compact(body).encode(), headers)
        with urllib.request.urlopen(request, timeout=30) as response:
            assert response.status == 200

    event = {"Ce-Specversion": "1.0", "Ce-Id": "a", "Ce-Inferenceservicename": "churn"}
    bodies = {"request": {"instances": [[1], [2]]}, "response": {"predictions": [1, 0]}}
    with watching("http") as watch:
        for kind, body in bodies.items():
            kind = {"Ce-Type": f"org.kubeflow.serving.inference.{kind}"}
            post("/v1/predictions", body, **event, **kind)
        post("/v1/labels", [{"id": "a#0", "label": 1}, {"id": "a#1", "label": 1}])
        eventually(lambda: watch.sample("streameval_outcomes_total", model="churn") == 2)
        assert watch.sample("streameval_accuracy", model="churn", window="5m") == 0.5
