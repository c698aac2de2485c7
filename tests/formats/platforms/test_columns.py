"""Reading a block as columns gives what reading it line by line gives."""

import base64
import json
import random
from collections import Counter

import pyarrow as pa
import pytest

from streameval.formats import platforms
from streameval.formats.platforms import base
from streameval.formats.platforms.base import named_fields, role_of
from streameval.settings import load_settings
from streameval.values.classes import class_name
from testkit import platform_logs as logs
from testkit.platform_logs import TIME, capture, compact, feedback, ground_truth, kserve, tensor
from tests.formats.platforms.test_fuzz import RECORD, damaged

VECTORS = [[0.3, 0.7], [1, 0]]
NAMED = [{"classes": ["a", "b"], "scores": vector} for vector in VECTORS]
WINNERS = [{"label": "LABEL_1", "score": 0.7}, {"label": "LABEL_0", "score": 0.9}]
RANKING = [{"label": "LABEL_1", "score": 0.7}, {"label": "LABEL_0", "score": 0.3}]
TENSORS = [tensor("p", "FP32", [2, 2], [0.3, 0.7, 1, 0]), tensor("c", "INT8", [2], [1, 0])]
ANSWER = {
    "data": {"names": ["t:0", "t:1"], "tensor": {"shape": [2, 2], "values": [0.3, 0.7, 1, 0]}}
}
SELDON_EVENTS = [
    logs.seldon("inference.request", "a", {"data": {"ndarray": [[5], [6]]}}),
    logs.seldon("inference.response", "a", ANSWER),
    logs.seldon("feedback", "a", {"truth": {"data": {"ndarray": [[0, 1], [1, 0]]}}}),
]
BOTH_SIDES = {"sources": "log", "labels": "log"}
DATABRICKS = {
    "unpack": ["request", "response"],
    "id_field": "client_request_id",
    "where": "status_code=200",
    "by": "request.x",
    "model_field": "request_metadata.model_name",
}


def case(name, *lines, role="predictions", **options):
    return pytest.param(name, role, options, lines, id=name)


def responses(*answers):
    return [kserve("a", {"predictions": each}) for each in answers]


CASES = [
    case("sagemaker", capture("a", "0.25\n", truth="1"), capture("b", "1\n0.5", truth="01,b")),
    case("sagemaker", capture("a", "0.2,0.8", inputs="1,a b\n3,c\n"), capture("b", "0.5")),
    case("sagemaker", capture("a", "0.2,0.7,0.1")),
    case("sagemaker", capture("a", "[0.2, 0.7, 0.1]")),
    case("sagemaker", capture("a", '{"score":0.2}\n{"score":1}\n', "JSON", truth="0\n1")),
    case("sagemaker", capture("a", "cat"), capture("b", "dog\ncat\n")),
    case("sagemaker", capture("a", "2"), capture("b", "0\n1.0")),
    case("sagemaker", capture("a", base64.b64encode(b"0.5\n0.2").decode(), "BASE64")),
    case("sagemaker", capture("a", compact({"predictions": WINNERS}), "JSON")),
    case("sagemaker", capture("a", "0.5\n3"), score_field="output"),
    case("sagemaker", ground_truth("a", "yes"), ground_truth("b", "1\n0"), role="labels"),
    case("sagemaker", ground_truth("a", "1", "JSON"), role="labels"),
    case("sagemaker", ground_truth("a", '{"instances":[{"label":1}]}', "JSON"), role="labels"),
    case("kserve", kserve("a", {"instances": [["x", 1]]}, "request"), *responses(VECTORS)),
    case("kserve", *responses([0.5, 1], [0.25]), by="namespace"),
    case("kserve", *responses([[0.5], [0]])),
    case("kserve", *responses(["cat", "dog"])),
    case("kserve", kserve("a", {"outputs": TENSORS, "model_version": "3"})),
    case("kserve", kserve("a", {"outputs": [tensor("p", "FP32", [2, 2], VECTORS)]})),
    case("kserve", kserve("a", {"outputs": TENSORS[1:], "id": "b"}), id_field="response_id"),
    case("seldon", compact(feedback(VECTORS, [[0, 1], [1, 0]]))),
    case("seldon", compact(feedback(VECTORS, [1, 0]) | {"request": {"meta": {"puid": "a"}}})),
    case("seldon", compact(feedback([[0.5]], [["spam"]], ()))),
    case("seldon", logs.seldon("feedback", "a", feedback(VECTORS, [[1], [0]]))),
    case("seldon", *SELDON_EVENTS, **BOTH_SIDES),
    case("seldon", *SELDON_EVENTS, role="labels", **BOTH_SIDES),
    case("huggingface", compact({"id": 1, "label": "LABEL_0", "out": WINNERS[:1]})),
    case("huggingface", *(compact({"label": 1, "out": each}) for each in (RANKING, RANKING[::-1]))),
    case("huggingface", compact({"id": 1, "out": [RANKING, RANKING]})),
    case("huggingface", compact({"ids": [1, 2], "labels": ["LABEL_0", "1"], "out": WINNERS})),
    case(
        "unpacked",
        logs.databricks("a", [{"x": 1}, {"x": 2}], [0.5, 1]),
        logs.databricks(None, [{"x": 3}], [0.5]),
        **DATABRICKS,
    ),
    case("unpacked", logs.vertex("9", [{}, {}], NAMED), unpack="response_payload"),
    case("unpacked", logs.vertex("9", [{}, {}], [0.5, 1]), unpack="response_payload"),
    case(
        "unpacked",
        compact({"id": 4, "scores": [0.2, 0.9], "labels": [0, 1]}),
        unpack=["scores", "labels"],
    ),
    case("shipped", compact({"message": RECORD, "timestamp": TIME, "host": "a"})),
    case("shipped", compact({"log": f"INFO {RECORD}\n", "date": 1.5}), compact({"log": "up"})),
    case("shipped", compact({"log": RECORD, "kubernetes": {"labels": {"app": "a"}}})),
    case("docker", logs.docker(RECORD + "\r\n"), logs.docker("INFO {main} up\n", "stderr")),
    case("cri", f"{TIME} stdout F {RECORD}", f"{TIME} stderr F "),
    case("prefixed", f"{TIME} INFO {RECORD}", "starting", " "),
]


def unwrap(name, role, options, data, in_bulk):
    """The result, and whether any of it was read as columns."""
    envelope = platforms.choose(name, b"", load_settings(**options), role)
    envelope = getattr(envelope, "_outer", envelope)
    found, attempt = [], envelope.in_bulk
    envelope.in_bulk = lambda data: (found.append(in_bulk and attempt(data)), found[-1])[1] or None
    return envelope.unwrap(data, True), any(found)


def folded(value):
    """A value without the differences of spelling that the reader removes."""
    if isinstance(value, dict):
        return {key: folded(each) for key, each in value.items() if each not in (None, "")}
    return list(map(folded, value)) if isinstance(value, list) else class_name(str(value)[:200])


def rows_by_line(result, named):
    """The fields of each line's rows that could be chosen."""
    rows = list(zip(result.lines.tolist(), result.data.split(b"\n"), strict=False))
    for table in result.tables:
        columns = zip(*(table.load(key).to_pylist() for key in table.keys), strict=True)
        records = (json.dumps(dict(zip(table.keys, row, strict=True))) for row in columns)
        rows += zip(table.lines.tolist(), records, strict=True)
    by_line = {}
    for line, text in rows:
        try:
            row = folded({k: v for k, v in json.loads(text).items() if role_of(k) or k in named})
        except ValueError:
            row = text
        by_line.setdefault(line, []).append(row)
    return by_line


@pytest.mark.parametrize(("name", "role", "options", "lines"), CASES)
def test_columns_give_what_lines_give(name, role, options, lines, monkeypatch):
    monkeypatch.setattr(base, "_LEAST_BULK_BYTES", 0)
    rng, taken = random.Random(lines[0]), Counter()
    named = named_fields(load_settings(**options))
    for attempt in range(150):
        block = [line.encode() for line in lines * 2]
        odd = b""
        if attempt:
            odd = damaged(rng.choice(lines), rng)
            block = [odd] if rng.random() < 0.3 else rng.sample([odd, *block], len(block) + 1)
        data = b"\n".join([*block, b""])
        found, as_columns = unwrap(name, role, options, data, True)
        taken[bool(attempt)] += as_columns
        if as_columns:
            expected, _ = unwrap(name, role, options, data, False)
            rows, expected_rows = rows_by_line(found, named), rows_by_line(expected, named)
            # Columns overlook damage to what they do not use, and leave some to the reader.
            if len(found.rejections) >= len(expected.rejections):
                assert (rows, found.filtered) == (expected_rows, expected.filtered), odd
                assert found.rejections == expected.rejections
    assert taken[False] == 1
    assert taken[True] > 10


@pytest.mark.parametrize("filler", [{}, None])
def test_one_wide_object_does_not_widen_all_the_others(filler):
    wide = {f"key{at}": "x" for at in range(1000)}
    lines = responses([wide], *[[filler] * 1000] * 100)
    before = pa.default_memory_pool().total_bytes_allocated()
    result, _ = unwrap("kserve", "predictions", {}, "\n".join([*lines, ""]).encode(), True)
    assert len(result.lines) + sum(map(len, result.tables)) == 100_001
    assert pa.default_memory_pool().total_bytes_allocated() - before < 50 * 2**20


def test_odd_lines_leave_the_rest_to_columns():
    lines = responses(*[[0.25, 0.75]] * 5000)
    lines[10], lines[3000] = '{"cut short', kserve("a", {"predictions": ["cat"]})
    result, _ = unwrap("kserve", "predictions", {}, "\n".join([*lines, ""]).encode(), True)
    assert [(each.reason, each.line) for each in result.rejections] == [("malformed", 10)]
    rows = rows_by_line(result, ())
    assert sorted(rows) == [line for line in range(5000) if line != 10]
    assert rows[3000][0]["prediction"] == "cat"
    assert sum(map(len, result.tables)) > 7000
