import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streameval.formats.syntax import json_split
from streameval.sources.messages import as_lines, cloud_event

texts = st.text('"\\{}[],\n é', max_size=6)
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
records = st.lists(st.dictionaries(texts, values, min_size=1, max_size=3), max_size=5)
LAYOUTS = {
    "array": json.dumps,
    "indented array": lambda rows: json.dumps(rows, indent=1).replace("\n", "\r\n"),
    "lines": lambda rows: "\n".join(map(json.dumps, rows)),
    "back to back": lambda rows: "".join(map(json.dumps, rows)),
    "indented objects": lambda rows: "\n".join(json.dumps(row, indent=1) for row in rows),
    "marked": lambda rows: "\ufeff" + json.dumps(rows, ensure_ascii=False) + "\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(records)
def test_every_layout_gives_one_record_a_line(layout, rows):
    lines = as_lines(LAYOUTS[layout](rows).encode())
    assert [json.loads(line) for line in lines.split(b"\n")[:-1]] == rows


@given(st.text('"\\{}[],\n 1', max_size=30))
def test_any_bytes_give_whole_lines_and_keep_their_values(text):
    lines = as_lines(text.encode())
    assert not lines or lines.endswith(b"\n")
    assert not json_split.spans_lines(lines)
    assert lines.count(b"1") == text.count("1")


@pytest.mark.parametrize(
    "bad",
    [b'{"a": NaN}', b"{'a': 1}", b"7", b'{"a": "\xff"}', b'{"a":' * 10_000 + b"1" + b"}" * 10_000],
    ids=["NaN", "repr", "number", "not UTF-8", "deep"],
)
def test_a_bad_element_leaves_its_neighbours_whole(bad):
    first, middle, last = as_lines(b'[{"a":1},%s,{"a":2}]' % bad).splitlines()
    assert (first, last) == (b'{"a":1}', b'{"a":2}')
    assert bad in middle


@pytest.mark.parametrize("first", [b'{"a": "cut', b'{"a": 1,', b"{", b"[INFO] ready", b"[1]"])
@pytest.mark.parametrize("last", [b'{"a":3}', b"[done]"])
def test_json_lines_survive_a_bad_first_line(first, last):
    body = b'%s\n{"a":1}\n{"a":2}\n%s\n' % (first, last)
    lines = as_lines(body).splitlines()
    assert (len(lines), lines[1:3]) == (4, [b'{"a":1}', b'{"a":2}'])


def test_an_event_keeps_a_body_that_is_not_json():
    line = cloud_event([("Ce-Id", "7"), ("Host", "x")], b"\x00\x01\n")
    assert json.loads(line) == {"id": "7", "data_base64": "AAEK"}
