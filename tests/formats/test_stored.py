"""A reader that format 1 stored goes on where it stopped.

saved/format-1-readers.json holds `Reader.save()` of release 0.1.0, after each case's first text.
"""

import base64
import json
from pathlib import Path

import pytest

from streameval.batch import Chunk
from streameval.formats import Reader
from streameval.settings import Feed, load_settings
from testkit.platform_logs import TIME, capture, compact, docker
from tests.formats.reading import Outcome

SAVED = Path(__file__).parent / "saved" / "format-1-readers.json"
WHOLE = compact({"label": 0, "score": 0.25})
# A file, the text before the restart and after it, and any options. Each ends with a score of 1.
CASES = {
    "csv": ("a.csv", 'Title\nlabel;note;score\n0;a;0,25\n1;"b', 'c";1,0', {}),
    "indented": ("a.json", '[\n {"label": 0,\n  "score": 0.25},\n {"label": 1,', '"score":1}]', {}),
    "sagemaker": ("a.jsonl", capture("a", "0.25", truth="0"), capture("b", "1", truth="1"), {}),
    "docker": (
        "a.log",
        docker(WHOLE + "\n") + "\n" + docker('{"label":1,'),
        docker('"score":1}\n'),
        {},
    ),
    "cri": (
        "a.log",
        f'{TIME} stdout F {WHOLE}\n{TIME} stderr P {{"label":1,',
        f'{TIME} stderr F "score":1}}',
        {},
    ),
    "prefixed": ("a.log", f"INFO {WHOLE}", 'INFO {"label":1,"score":1}', {}),
    "shipped": (
        "a.log",
        compact({"message": WHOLE}),
        compact({"message": '{"label":1,"score":1}'}),
        {},
    ),
    "carried": (
        "a.log",
        docker(capture("a", "0.25", truth="0") + "\n"),
        docker(capture("b", "1", truth="1") + "\n"),
        {},
    ),
    "unpacked": (
        "a.jsonl",
        '{"label":0,"output":[0.25]}',
        '{"label":1,"output":[1]}',
        {"unpack": "output"},
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_format_1(name):
    file, _, after, options = CASES[name]
    reader = Reader(Feed(file, "predictions", load_settings(**options)))
    reader.restore(base64.b64decode(json.loads(SAVED.read_text())[name]))
    assert reader.fields.keys() >= {"label", "score"}
    outcome = Outcome(reader, list(reader.read([Chunk(f"{after}\n".encode(), "s", file, 9)])))
    assert (outcome.rows(), outcome.rejected) == ([("1", None, 1)], {})


@pytest.mark.parametrize("restart", [False, True])
def test_a_stream_goes_on_after_many_others_have_opened(restart):
    feed = Feed("*.csv", "predictions", load_settings())
    reader = Reader(feed)
    texts = [b"score;label\n0,25;0\n", b'label,score,note\n0,0.25,a\n1,0.5,"b\n']
    texts += [b"label,score\n0,0.5\n"] * 100
    list(reader.read(Chunk(text, str(n), f"{n}.csv") for n, text in enumerate(texts)))
    if restart:
        saved, reader = reader.save(), Reader(feed)
        reader.restore(saved)
    later = [Chunk(b"0,75;1\n", "0", "0.csv", 3), Chunk(b'c"\n', "1", "1.csv", 4)]
    outcome = Outcome(reader, list(reader.read(later)))
    assert outcome.rows("label", "score") == [("1", 0.75), ("1", 0.5)]
