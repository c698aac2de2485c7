"""Each platform's log, from a file to its figures, beside an orjson loop that feeds river.

Where a format has no room for the truth, both sides join a file of labels; the loop uses a dict.
"""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from orjson import loads

from benchmarks.harness import Row, main, race
from benchmarks.peers import RiverPeer
from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from testkit import platform_logs as logs
from testkit.platform_logs import TIME, compact

ROWS = 300_000
BATCH_ROWS = (8, 32)  # the least and the most in one batched request


@dataclass
class Format:
    write: Callable  # a line from an id, a label and a score, or lists of them if batched
    loop: Callable  # reads lines into update(y_true, y_pred, score), given the labels by id
    write_label: Callable | None = None
    read_labels: Callable | None = None
    options: dict = field(default_factory=dict)
    batched: bool = False


def record(request, label, score):
    return compact({"id": request, "label": label, "prediction": int(score >= 0.5), "score": score})


def plain_label(request, label):
    return compact({"id": request, "label": label})


def plain_labels(lines):
    return {(row := loads(line))["id"]: row["label"] for line in lines}


def ground_truth(lines):
    rows = map(loads, lines)
    return {row["eventMetadata"]["eventId"]: int(row["groundTruthData"]["data"]) for row in rows}


def merged_loop(lines, update, labels):
    for row in map(loads, lines):
        score = float(row["captureData"]["endpointOutput"]["data"])
        update(int(row["groundTruthData"]["data"]), int(score >= 0.5), score)


def capture_loop(lines, update, labels):
    for row in map(loads, lines):
        score = float(row["captureData"]["endpointOutput"]["data"])
        update(labels[row["eventMetadata"]["inferenceId"]], int(score >= 0.5), score)


def kserve_v1_loop(lines, update, labels):
    for row in map(loads, lines):
        if row["type"].endswith("response"):
            score = row["data"]["predictions"][0][1]
            update(labels[row["id"]], int(score >= 0.5), score)


def kserve_v2_loop(lines, update, labels):
    for row in map(loads, lines):
        if row["type"].endswith("response"):
            score = row["data"]["outputs"][0]["data"][1]
            update(labels[row["id"]], int(score >= 0.5), score)


def seldon_loop(lines, update, labels):
    for row in map(loads, lines):
        score = row["response"]["data"]["ndarray"][0][1]
        update(row["truth"]["data"]["ndarray"][0].index(1), int(score >= 0.5), score)


def docker_loop(lines, update, labels):
    for line in lines:
        row = loads(loads(line)["log"])
        update(row["label"], row["prediction"], row["score"])


def cri_loop(lines, update, labels):
    for line in lines:
        row = loads(line.split(b" ", 3)[3])
        update(row["label"], row["prediction"], row["score"])


def prefixed_loop(lines, update, labels):
    for line in lines:
        row = loads(line[line.index(b"{") :])
        update(row["label"], row["prediction"], row["score"])


def shipped_loop(lines, update, labels):
    for line in lines:
        row = loads(loads(line)["message"])
        update(row["label"], row["prediction"], row["score"])


def huggingface_loop(lines, update, labels):
    for row in map(loads, lines):
        best = row["output"][0]
        positive = best["label"] == "POSITIVE"
        score = best["score"] if positive else 1 - best["score"]
        update(int(row["label"] == "POSITIVE"), int(positive), score)


def databricks_loop(lines, update, labels):
    for row in map(loads, lines):
        if row["status_code"] == 200:
            score = loads(row["response"])["predictions"][0]
            update(labels[row["client_request_id"]], int(score >= 0.5), score)


def row_labels(request, labels):
    return "\n".join(plain_label(f"{request}#{at}", label) for at, label in enumerate(labels))


def one_column(values):
    return "".join(f"{value}\n" for value in values)


def vectors(scores):
    return [[1 - score, score] for score in scores]


def batched_truth(lines):
    rows = map(loads, lines)
    return {row["eventMetadata"]["eventId"]: row["groundTruthData"]["data"] for row in rows}


def batched_capture_loop(lines, update, labels):
    for row in map(loads, lines):
        scores = map(float, row["captureData"]["endpointOutput"]["data"].split())
        truths = map(int, labels[row["eventMetadata"]["inferenceId"]].split())
        for label, score in zip(truths, scores, strict=True):
            update(label, int(score >= 0.5), score)


def batched_v1_loop(lines, update, labels):
    for row in map(loads, lines):
        if row["type"].endswith("response"):
            request = row["id"]
            for at, (_, score) in enumerate(row["data"]["predictions"]):
                update(labels[f"{request}#{at}"], int(score >= 0.5), score)


def batched_v2_loop(lines, update, labels):
    for row in map(loads, lines):
        if row["type"].endswith("response"):
            request = row["id"]
            for at, score in enumerate(row["data"]["outputs"][0]["data"][1::2]):
                update(labels[f"{request}#{at}"], int(score >= 0.5), score)


def batched_seldon_loop(lines, update, labels):
    for row in map(loads, lines):
        truths, answers = row["truth"]["data"]["ndarray"], row["response"]["data"]["ndarray"]
        for truth, (_, score) in zip(truths, answers, strict=True):
            update(truth.index(1), int(score >= 0.5), score)


def batched_databricks_loop(lines, update, labels):
    for row in map(loads, lines):
        if row["status_code"] == 200:
            request = row["client_request_id"]
            for at, score in enumerate(loads(row["response"])["predictions"]):
                update(labels[f"{request}#{at}"], int(score >= 0.5), score)


def vertex_loop(lines, update, labels):
    for row in map(loads, lines):
        for instance, answer in zip(row["request_payload"], row["response_payload"], strict=True):
            score = loads(answer)["scores"][1]
            update(labels[loads(instance)["customer"]], int(score >= 0.5), score)


def vertex_row(request, labels, scores):
    instances = [{"customer": f"{request}#{at}", "x": 1} for at in range(len(scores))]
    answers = [{"classes": ["0", "1"], "scores": vector} for vector in vectors(scores)]
    return logs.vertex(request.removeprefix("order-"), instances, answers)


def pipeline_output(request, label, score):
    names = ("NEGATIVE", "POSITIVE")
    best = {"label": names[score >= 0.5], "score": max(score, 1 - score)}
    return compact({"id": request, "label": names[label], "output": [best]})


def request_and_response(request, label, score):
    asked = logs.kserve(request, {"instances": [[41, 0, 3.5]]}, "request")
    return asked + "\n" + logs.kserve(request, {"predictions": vectors([score])})


def v2_event(request, scores):
    values = [value for vector in vectors(scores) for value in vector]
    return logs.kserve(request, {"outputs": [logs.tensor("p", "FP64", [len(scores), 2], values)]})


DATABRICKS = {"unpack": "response", "id_field": "client_request_id", "where": "status_code=200"}
VERTEX = {"unpack": ["request_payload", "response_payload"], "id_field": "request_payload.customer"}

FORMATS = {
    "SageMaker merged": Format(lambda i, y, s: logs.capture(i, str(s), truth=str(y)), merged_loop),
    "SageMaker capture and ground truth": Format(
        lambda i, y, s: logs.capture(i, str(s)),
        capture_loop,
        lambda i, y: logs.ground_truth(i, str(y)),
        ground_truth,
    ),
    "KServe v1 and labels": Format(
        lambda i, y, s: logs.kserve(i, {"predictions": [[1 - s, s]]}),
        kserve_v1_loop,
        plain_label,
        plain_labels,
    ),
    "KServe v1 with its requests, and labels": Format(
        request_and_response, kserve_v1_loop, plain_label, plain_labels
    ),
    "KServe v2 and labels": Format(
        lambda i, y, s: v2_event(i, [s]), kserve_v2_loop, plain_label, plain_labels
    ),
    "Seldon feedback": Format(
        lambda i, y, s: compact(logs.feedback([[1 - s, s]], [[1 - y, y]], ("no", "yes"))),
        seldon_loop,
    ),
    "Docker": Format(lambda *row: logs.docker(record(*row) + "\n"), docker_loop),
    "CRI": Format(lambda *row: f"{TIME} stdout F {record(*row)}", cri_loop),
    "Text prefix": Format(lambda *row: f"{TIME} INFO scored {record(*row)}", prefixed_loop),
    "Vector events": Format(
        lambda *row: compact({"host": "a", "message": record(*row), "timestamp": TIME}),
        shipped_loop,
    ),
    "Hugging Face": Format(pipeline_output, huggingface_loop),
    "Databricks (`--unpack`) and labels": Format(
        lambda i, y, s: logs.databricks(i, [{"x": 1}], [s]),
        databricks_loop,
        plain_label,
        plain_labels,
        DATABRICKS,
    ),
    "SageMaker capture and ground truth, batched": Format(
        lambda i, y, s: logs.capture(i, one_column(s), inputs="41,0,3.5\n" * len(s)),
        batched_capture_loop,
        lambda i, y: logs.ground_truth(i, one_column(y)),
        batched_truth,
        batched=True,
    ),
    "KServe v1 and labels, batched": Format(
        lambda i, y, s: logs.kserve(i, {"predictions": vectors(s)}),
        batched_v1_loop,
        row_labels,
        plain_labels,
        batched=True,
    ),
    "KServe v2 and labels, batched": Format(
        lambda i, y, s: v2_event(i, s), batched_v2_loop, row_labels, plain_labels, batched=True
    ),
    "Seldon feedback, batched": Format(
        lambda i, y, s: compact(logs.feedback(vectors(s), vectors(y), ("no", "yes"))),
        batched_seldon_loop,
        batched=True,
    ),
    "Databricks (`--unpack`) and labels, batched": Format(
        lambda i, y, s: logs.databricks(i, [{"x": 1}] * len(s), s),
        batched_databricks_loop,
        row_labels,
        plain_labels,
        DATABRICKS,
        batched=True,
    ),
    "Vertex AI (`--unpack`) and labels, batched": Format(
        vertex_row, vertex_loop, row_labels, plain_labels, VERTEX, batched=True
    ),
}


def write(kind: Format, folder: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    scores = rng.random(rows)
    labels = (rng.random(rows) < scores).astype(int).tolist()
    scores = scores.tolist()
    if kind.batched:
        ends = rng.integers(*BATCH_ROWS, rows, endpoint=True).cumsum()
        cuts = list(pairwise([0, *ends[ends <= rows - BATCH_ROWS[0]].tolist(), rows]))
        labels, scores = ([each[start:end] for start, end in cuts] for each in (labels, scores))
    ids = [f"order-{request}" for request in range(len(scores))]
    (folder / "log").write_text("\n".join(map(kind.write, ids, labels, scores)))
    if kind.write_label:
        (folder / "labels").write_text("\n".join(map(kind.write_label, ids, labels)))


def ours(kind: Format, folder: Path) -> tuple[float, float]:
    labels = [str(folder / "labels")] if kind.write_label else []
    settings = load_settings(sources=str(folder / "log"), labels=labels, **kind.options)
    result = evaluate_files(settings).result()
    return result.accuracy, result.roc_auc


def river(kind: Format, folder: Path, window: int = 10_000) -> tuple[float, float]:
    peer, labels = RiverPeer(window), None
    if kind.read_labels:
        with open(folder / "labels", "rb") as lines:
            labels = kind.read_labels(lines)
    with open(folder / "log", "rb") as lines:
        kind.loop(lines, peer.update, labels)
    accuracy, _, _, auc = peer.read()
    return accuracy, auc


def run(scale: float) -> Iterator[Row]:
    rows = int(ROWS * scale)
    for name, kind in FORMATS.items():
        with tempfile.TemporaryDirectory() as path:
            write(kind, folder := Path(path), rows)
            # The timed loop sees only its last 10,000 rows, so one more pass checks all of them.
            accuracy, auc = river(kind, folder, window=rows)

            def agree(answer, _, accuracy=accuracy, auc=auc):
                return abs(answer[0] - accuracy) < 1e-9 and abs(answer[1] - auc) < 0.01

            peers = {"river": partial(river, kind, folder)}
            yield race(name, partial(ours, kind, folder), peers, agree, rows, 1.2, repeats=2)


if __name__ == "__main__":
    main(run)
