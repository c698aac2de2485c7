"""One platform's line among other records changes nothing for them, then or later."""

import base64
import urllib.request
from itertools import product

import pytest

from streameval.batch import Chunk
from streameval.formats import Reader
from streameval.settings import Feed, load_settings
from testkit import platform_logs as logs
from testkit.platform_logs import TIME, capture, compact, feedback, ground_truth, kserve, tensor
from tests.formats.platforms.test_fuzz import RECORD
from tests.formats.reading import Outcome
from tests.support import eventually, watching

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


def responses(*answers):
    return [kserve("a", {"predictions": each}) for each in answers]


PLATFORM_LINES = [
    capture("a", "0.25\n", truth="1"),
    capture("a", base64.b64encode(b"0.5\n0.2").decode(), "BASE64"),
    ground_truth("a", "yes"),
    *responses(VECTORS, NAMED),
    kserve("a", {"outputs": TENSORS}),
    compact(feedback(VECTORS, [[0, 1], [1, 0]])),
    *SELDON_EVENTS,
    compact({"id": 1, "label": "LABEL_0", "out": WINNERS[:1]}),
    compact({"id": 1, "out": [RANKING, RANKING]}),
    compact({"message": RECORD, "timestamp": TIME, "host": "a"}),
    logs.docker(RECORD + "\n"),
    logs.docker(RECORD[:20]),
    f"{TIME} stdout F {RECORD}",
    f"{TIME} stdout P {RECORD[:20]}",
    f"{TIME} INFO {RECORD}",
]
# Plain records, most with a field that some platform has too.
PLAIN = [
    compact({"id": "p", "label": "LABEL_1", "score": 0.75} | extra)
    for extra in (
        {},
        {"time": TIME, "stream": "stdout", "log": "scored"},
        {"message": 'got {"label": 0}'},
        {"predictions": 1, "outputs": "x", "type": 3, "data": [1]},
        {"response": {"data": {"ndarray": [[0.1, 0.9]]}}, "request": "x"},
        {"response": {"data": {"ndarray": [[0.1, 0.9]]}}},
        {"eventMetadata": 5, "top": [{"label": "b", "score": 0.6}]},
    )
] + ['{"id":"q","prediction":1,"truth":1,"x":NaN}', '{"id":"r","label":1,"sco', f"[{RECORD}]"]


def pushed(*bodies):
    """What the last request gives, with a restart before each."""
    feed, saved = Feed("http", "predictions", load_settings()), None
    for body in bodies:
        reader = Reader(feed, joining=True)
        if saved:
            reader.restore(saved)
        chunk = Chunk("".join(line + "\n" for line in body).encode(), "records", "/v1/predictions")
        outcome, saved = Outcome(reader, list(reader.read([chunk]))), reader.save()
    return outcome


def fates(outcome, skip=0):
    columns = ("line", "id", "label", "prediction", "score", "confidence", "time", "model")
    return [(row[0] - skip, *row[1:]) for row in outcome.rows(*columns) if row[0] > skip]


@pytest.mark.parametrize("line", PLATFORM_LINES)
def test_plain_records_beside_and_after_it(line):
    alone = pushed(PLAIN)
    assert (alone.batch.size, alone.rejected) == (len(PLAIN) - 1, {"malformed": 1})
    later = pushed([line], PLAIN)
    assert (fates(later), later.rejected, later.filtered) == (fates(alone), alone.rejected, 0)
    assert fates(pushed([line, *PLAIN]), skip=1) == fates(alone)


def test_other_platforms_after_it():
    for first, second in product(PLATFORM_LINES, repeat=2):
        alone, later = pushed([second]), pushed([first], [second])
        assert (fates(later), later.filtered) == (fates(alone), alone.filtered), (first, second)


def test_over_http():
    with watching("http") as watch:
        for line in (
            PLAIN[0],
            logs.docker("up\n"),
            f"{TIME} stdout F up",
            PLAIN[0].replace("p", "q"),
        ):
            headers = {"Content-Type": "application/json"}
            request = urllib.request.Request(f"{watch.url}/v1/predictions", line.encode(), headers)
            urllib.request.urlopen(request, timeout=30).close()
        eventually(lambda: watch.results()["records"]["read"] == 4)
        records = watch.results()["records"]
    assert (records["evaluated"], records["filtered"], records["rejected"]) == (2, 2, {})
