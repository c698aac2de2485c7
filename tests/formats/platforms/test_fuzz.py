"""Damaged records never raise or cost a neighbour, and fragments join wherever they are cut."""

import json
import random

import pytest

from streameval.formats.syntax import json_split
from testkit import platform_logs as logs
from testkit.platform_logs import TIME, compact
from tests.formats.platforms.unwrapping import unwrap, unwrapper

RECORD = '{"id":"a","label":"café","score":0.5}'
RANKING = [{"label": "LABEL_1", "score": 0.7}, {"label": "LABEL_0", "score": 0.3}]
OUTPUTS = [
    logs.tensor("p", "FP32", [2, 2], [0.3, 0.7, 1, 0]),
    logs.tensor("c", "INT8", [2], [1, 0]),
]
SEEDS = {
    "sagemaker": [
        logs.capture("a", "0.2,0.8", truth="1"),
        logs.capture("a", '1,"[0.2, 0.8]"\n0,0.3', truth="1\n0"),
        logs.capture("a", compact({"predictions": [{"label": "a", "score": 0.5}]}), "JSON"),
        logs.ground_truth("a", '{"instances":[{"label":1},[0]]}', "JSON"),
    ],
    "kserve": [
        logs.kserve("a", {"outputs": OUTPUTS}),
        logs.kserve("a", {"predictions": [RANKING]}),
    ],
    "seldon": [
        compact(logs.feedback([[0.2, 0.8], [1, 0]], [[0, 1], [0]])),
        logs.seldon("feedback", "a", logs.feedback([[0.2, 0.8]], [1])),
    ],
    "huggingface": [compact({"id": 1, "labels": [0, 1], "out": RANKING}), compact([RANKING] * 2)],
    "unpacked": [
        logs.databricks("a", [{"x": 1}, {"x": 2}], [0.5, 1]),
        logs.vertex("9", [{"x": 1}], [{"classes": ["a", "b"], "scores": [0.4, 0.6]}]),
        compact({"request": {"dataframe_split": {"columns": ["x"], "data": [[1], [2]]}}}),
    ],
    "shipped": [compact({"message": RECORD, "timestamp": TIME})],
    "docker": [logs.docker(RECORD + "\n")],
    "cri": [f"{TIME} stdout F {RECORD}"],
    "prefixed": [f"{TIME} INFO {RECORD}"],
}
UNPACK = {
    "unpack": ["request", "response", "request_payload", "response_payload"],
    "id_field": "client_request_id",
    "by": "request.x",
}
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    2,
    10**400,
    1e308,
    0.5,
    "",
    "x",
    "\ud800",
    "{",
    "1,2",
    [],
    {},
    [[]],
]


def odd(value, rng):
    """The value with one part of it, at any depth, replaced or removed."""
    if isinstance(value, str) and value[:1] in ("{", "[") and rng.random() < 0.8:
        try:
            return json.dumps(odd(json.loads(value), rng))
        except ValueError:
            return value
    if not isinstance(value, list | dict) or not value or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = odd(value[key], rng)
    return value


def damaged(line, rng):
    if line[0] in "{[" and rng.random() < 0.8:
        return json.dumps(odd(json.loads(line), rng)).encode()
    data = bytearray(line.encode())
    at = rng.randrange(len(data))
    data[at : at + rng.choice([0, 1, 5, 500])] = rng.randbytes(rng.randrange(3))
    return bytes(data).replace(b"\n", b"")


@pytest.mark.parametrize("role", ["predictions", "labels"])
@pytest.mark.parametrize("name", SEEDS)
def test_every_damaged_line_is_accounted_for(name, role):
    rng = random.Random(name)
    options = {"unpacked": UNPACK, "shipped": {"unpack": "message"}}.get(name, {"format": name})
    for _ in range(500):
        seed = rng.choice(SEEDS[name])
        line, log = damaged(seed, rng), unwrapper(role, **options)
        unwrap(line, role=role)
        result = unwrap(line, through=log)
        assert result.data.count(b"\n") == len(result.lines)
        fates = bool(result.data) + result.filtered + sum(r.count for r in result.rejections)
        assert (
            fates == 1
            or json_split.cut_apart(line)
            or not line.strip()
            or (name == "docker" and not fates)
        ), line
        fresh = unwrap(seed, role=role, **options)
        assert len(unwrap(seed, through=log).lines) == len(fresh.lines)


@pytest.mark.parametrize("name", ["docker", "cri"])
@pytest.mark.parametrize("seed", range(20))
def test_fragments_join_across_chunks_and_restarts(name, seed):
    rng = random.Random(seed)
    queues = {"stdout": [], "stderr": []}
    for number in range(40):
        stream, text = rng.choice(list(queues)), compact({"id": number, "text": "a b " * number})
        cuts = sorted(rng.sample(range(1, len(text)), rng.randrange(4)))
        for start, end in zip([0, *cuts], [*cuts, None], strict=True):
            piece, ends = text[start:end], end is None
            queues[stream].append(
                logs.docker(piece + "\n" * ends, stream)
                if name == "docker"
                else f"{TIME} {stream} {'PF'[ends]} {piece}"
            )
    order = [stream for stream, queue in queues.items() for _ in queue]
    lines = [queues[stream].pop(0) for stream in rng.sample(order, len(order))]

    saved, found = {}, []
    while lines:
        log, size = unwrapper(format=name), rng.randrange(1, 9)
        log.restore(saved)
        found += map(json.loads, unwrap(*lines[:size], through=log, last=False).data.splitlines())
        lines, saved = lines[size:], log.save()
    assert sorted((row["id"], row["text"]) for row in found) == [(n, "a b " * n) for n in range(40)]
