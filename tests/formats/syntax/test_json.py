"""JSON as people write and ship it gives the clean file's rows."""

import json

import pytest

from tests.formats.reading import read

RECORDS = [
    {"label": 1, "prediction": 1, "score": 0.75, "note": 'a "}{" \\', "x": {"y": [{}]}},
    {"label": "é", "prediction": 0, "score": 0.5},
]
ROWS = [("1", "1", 0.75), ("é", "0", 0.5)]
LINES = [json.dumps(record) for record in RECORDS]
CLEAN = "\n".join([*LINES, ""])
SAVED = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n\n"),
    "unescaped": "\n".join(json.dumps(record, ensure_ascii=False) for record in RECORDS),
    "bare NaN": CLEAN.replace('{"label"', '{"a": NaN, "b": [-Infinity], "label"'),
    "half an emoji": CLEAN.replace('{"label"', '{"a": "\\ud83d", "label"'),
    "numbers as text": CLEAN.replace("0.75", '"0.75"'),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "array": json.dumps(RECORDS),
    "array with NaN": json.dumps([record | {"a": float("nan")} for record in RECORDS]),
    "an array a line": "".join(f"[{line}]\n[]\n" for line in LINES),
    "array, a record a line": "[" + ",\n".join(LINES) + "]",
    "indented array": json.dumps(RECORDS, indent=2),
    "indented objects": "\n".join(json.dumps(record, indent="\t") for record in RECORDS),
    "back to back": "".join(LINES),
    "vector": json.dumps([{"host": "a", "message": line} for line in LINES]),
    "fluent bit": json.dumps([{"date": 1741083311.25, "log": line} for line in LINES]),
    "fluent bit stream": "".join(json.dumps({"date": 1.7e9, "log": line}) for line in LINES),
}


@pytest.mark.parametrize("lines", [None, 1, 3])
@pytest.mark.parametrize("name", SAVED)
def test_saved_files_give_the_clean_rows(name, lines):
    outcome = read(SAVED[name], "a.json", lines=lines)
    assert outcome.rows() == ROWS
    assert (outcome.rejected, outcome.ignored, outcome.problem) == ({}, {}, None)


@pytest.mark.parametrize("copies", [1, 20, 400])
@pytest.mark.parametrize("bad", ["oops", "7", "[1]", '{"label": 1, "sco', '{"a":}', "\0"])
def test_a_bad_line_costs_no_other(bad, copies):
    outcome = read(CLEAN * copies + bad + "\n" + CLEAN * copies)
    assert outcome.rows() == ROWS * 2 * copies
    assert [(each.count, each.line) for each in outcome.rejections] == [(1, 2 * copies + 1)]


def test_records_on_one_line_keep_their_order_and_their_line():
    records = [
        {"label": n, "prediction": n} | ({"score": 0.5} if n % 3 else {}) for n in range(900)
    ]
    outcome = read(LINES[1] + "\n" + json.dumps(records))
    assert outcome.rows("label", "line") == [("é", 1), *((str(n), 2) for n in range(900))]


@pytest.mark.parametrize("lines", [None, 1])
def test_an_indented_record_that_is_cut_short_costs_and_delays_no_other(lines):
    whole = json.dumps(RECORDS[1], indent=2) + "\n"
    outcome = read(whole + '{\n  "label": "cut\n' + whole, lines=lines)
    assert (outcome["line"], outcome.rejected) == ([1, 8], {"malformed": 1})
    assert not list(outcome.reader.finish())


def test_lines_may_end_in_a_carriage_return_alone():
    outcome = read('{"label":1,"prediction":1}\r{"label":0,"prediction":1}\r')
    assert (outcome.rows("label", "line"), outcome.rejected) == ([("1", 1), ("0", 2)], {})


@pytest.mark.parametrize("count", [10, 400, 2000])
@pytest.mark.parametrize(
    "usual", [{}, {"feedback": None}, {"feedback": {}}, {"feedback": {"n": 1}}]
)
@pytest.mark.parametrize("extra", [0, float("nan")])
def test_a_nested_field_is_found_however_few_records_have_it(count, usual, extra):
    records = [{"prediction": 1, "text": "é", "x": extra, **usual} for _ in range(count)]
    records[-2]["feedback"] = {"n": 1, "label": 0}
    assert read(records)["label"] == [None] * (count - 2) + ["0", None]


def test_failed_requests_do_not_hide_the_nested_predictions_of_others():
    outcome = read([{"label": 1, "output": {"prediction": 1} if n % 2 else None} for n in range(9)])
    assert (outcome.batch.size, outcome.rejected) == (4, {"missing_prediction": 5})


def test_the_objects_within_a_torn_record_are_no_records():
    outcome = read(CLEAN + '{"id": 1, "earlier": [' + ",".join(LINES) + ',{"lab\n')
    assert (outcome.rows(), outcome.rejected) == (ROWS, {"malformed": 1})
