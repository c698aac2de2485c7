"""Damaged logs, from a seed: nothing raises, every line is accounted for, and short cuts agree."""

import csv
import io
import json
import random
from itertools import product

import numpy as np
import pytest

from streameval.formats.fields import class_scores
from streameval.formats.fields.view import FieldView
from streameval.formats.rejections import RejectionCounts
from streameval.formats.syntax import json_split
from streameval.formats.syntax.json_lines import JsonLines
from streameval.formats.template import parser as template
from tests.formats.reading import read

SCRAPS = [
    *(bytes([byte]) for byte in b'",:{}[]\\ \t\r\0\xff-+.eE01nN;'),
    *(b"null", b"true", b"NaN", b"-inf", b"1e999", b'""', b'\\"', b"\\u00e9", b',"x":', b"}{"),
]
VALUES = [0, 1, -1.5, 1e-7, 250, True, False, None, float("nan"), "", "a", "é", "a,b", '"', "\n"]


def record(chance):
    return {
        "id": chance.choice([chance.randrange(10**6), "r-1"]),
        "timestamp": f"2025-03-04T10:15:{chance.randrange(60):02}Z",
        "label": chance.choice(VALUES) if chance.random() < 0.2 else chance.randrange(2),
        "prediction": chance.randrange(2),
        "score": chance.choice([chance.random(), 0.5, 10, 1e-9]),
        "x": {"y": chance.choice(VALUES[:9]), "z": [1, chance.randrange(99)], "e": {}},
    }


def damage(line, chance):
    for _ in range(chance.randint(1, 2)):
        start = chance.randrange(len(line) + 1)
        line = line[:start] + chance.choice([b"", *SCRAPS]) + line[start + chance.randint(0, 2) :]
    return line


def damaged_json(chance, size):
    separators, end = chance.choice([(",", ":"), (", ", ": ")]), chance.choice([b"\n", b"\r\n"])
    lines = [json.dumps(record(chance), separators=separators).encode() for _ in range(size)]
    return [(damage(line, chance) if chance.random() < 0.3 else line) + end for line in lines]


def cells(tables):
    """Each line's keys, and the text and number in each of its fields."""
    found = {}
    for table in tables:
        view, paths = FieldView(table), ["id", "label", "score", "x.y", "x.z.1", "x.e"]
        paths += ["scores.3", "feature_0", "feature_7", "feature_19", "by_class.dog"]
        present = [path for path in paths if path.split(".")[0] in table.keys]
        columns = [view.column(path).to_pylist() for path in present]
        columns += [view.numbers(path).astype(str) for path in present]
        found |= dict(zip(table.lines, zip(*columns, strict=True), strict=False))
    return found


@pytest.mark.parametrize("seed", range(12))
def test_the_short_cut_takes_only_valid_lines_and_reads_them_as_the_general_parser_does(seed):
    lines = damaged_json(random.Random(seed), 3000)
    data, numbers = b"".join(lines), np.arange(len(lines), dtype=float)
    table, rest, others = template.read(data, numbers)
    assert len(table) > 1500
    assert rest == b"".join(lines[int(number)] for number in others)
    assert sorted([*table.lines, *others]) == numbers.tolist()
    taken = [lines[int(number)] for number in table.lines]
    for line in taken:
        assert tuple(json.loads(line.decode("latin-1"))) == table.keys
    rejected = RejectionCounts()
    general = JsonLines(lambda key: True, rejected).general(b"".join(taken), table.lines)
    assert cells([table]) == cells(general)
    assert not rejected.by_reason


def taken_by_the_short_cut(lines):
    table, _, _ = template.read(b"".join(lines), np.arange(len(lines), dtype=float))
    return table


@pytest.mark.parametrize("seed", range(10))
def test_values_of_one_width_hide_no_damage(seed):
    chance = random.Random(seed)
    lines = []
    for number in range(8000):
        text = "x" * chance.randrange(70)
        fields = {"id": f"r-{number:05}", "label": number % 3, "text": text, "model": "a,b", "n": 1}
        line = json.dumps(fields).encode()
        lines.append((damage(line, chance) if chance.random() < 0.02 else line) + b"\n")
    table = taken_by_the_short_cut(lines)
    assert len(table) > 7700
    taken = [lines[int(number)] for number in table.lines]
    assert all(tuple(json.loads(line.decode("latin-1"))) == table.keys for line in taken)
    general = JsonLines(lambda key: True, RejectionCounts()).general(b"".join(taken), table.lines)
    assert cells([table]) == cells(general)


@pytest.mark.parametrize("seed", range(10))
def test_long_runs_of_values_hide_no_damage(seed):
    chance = random.Random(seed)
    lines, separators = [], chance.choice([(",", ":"), (", ", ": ")])
    for _ in range(1500):
        fields = {"note": "a, b", "scores": [chance.random() ** 9 for _ in range(12)], "label": 1}
        fields |= {f"feature_{n}": chance.choice(VALUES[:11]) for n in range(20)}
        fields |= {"by_class": {"cat": 0.25, "dog": chance.random()}, "e": {}}
        line = json.dumps(fields, separators=separators).encode()
        lines.append((damage(line, chance) if chance.random() < 0.1 else line) + b"\n")
    table = taken_by_the_short_cut(lines)
    assert len(table) > 1300
    taken = [lines[int(number)] for number in table.lines]
    records = [json.loads(line.decode("latin-1")) for line in taken]
    assert all(tuple(record) == table.keys for record in records)
    general = JsonLines(lambda key: True, RejectionCounts()).general(b"".join(taken), table.lines)
    assert cells([table]) == cells(general)
    for path, classes in (("scores", None), ("by_class", ("cat", "dog"))):
        written = [list(each[path].values()) if classes else each[path] for each in records]
        matrix, names = class_scores.vectors(FieldView(table), path, ())
        assert names == classes
        np.testing.assert_array_equal(matrix, np.array(written, float))


def test_the_short_cut_takes_exactly_the_numbers_that_json_allows():
    texts = ["".join(each) for size in range(7) for each in product("01-+.e", repeat=size)]
    lines = [b'{"n":%s}\n' % text.encode() for text in texts]
    lines += [b'{"n":1}\n'] * len(lines)
    taken = {texts[int(row)] for row in taken_by_the_short_cut(lines).lines if row < len(texts)}
    assert taken == {text for text in texts if is_json(text)}


def test_the_short_cut_reads_extreme_numbers_as_python_does():
    texts = [b"1e999", b"-1E+999", b"1e-999", b"-0", b"5e-324", b"9" * 31, b"0.1234567890123456789"]
    table = taken_by_the_short_cut([b'{"n":%s}\n' % text for text in texts * 100])
    assert FieldView(table).numbers("n").tolist() == list(map(float, texts * 100))


def is_json(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("seed", range(8))
def test_damaged_json_lines_cost_only_themselves_however_they_are_chunked(seed):
    chance = random.Random(seed)
    lines = [b'{"id":1,"prediction":1}\n', *damaged_json(chance, 1200)]
    whole = read(b"".join(lines), joining=True)
    pieces = read(b"".join(lines), joining=True, lines=chance.choice([15, 100]))
    columns = ("line", "id", "prediction", "score", "time")
    assert whole.rows(*columns) == pieces.rows(*columns)
    assert whole.batch.size + sum(whole.rejected.values()) >= len(lines)
    assert whole.rejected == pieces.rejected
    assert whole.batch.size > 700


@pytest.mark.parametrize("seed", range(20))
def test_any_valid_csv_is_read_as_pythons_csv_module_wrote_it(seed):
    chance = random.Random(seed)

    def note():
        return "".join(
            chance.choices(['"', ",", ";", "\n", "\r\n", "a", "é"], k=chance.randrange(5))
        )

    rows = [(note(), str(n % 7), note(), str(n % 3), note()) for n in range(60)]
    text = io.StringIO()
    quoting = chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    writer = csv.writer(text, delimiter=chance.choice(",;\t"), quoting=quoting)
    writer.writerows([("a", "label", "b", "prediction", "c"), *rows])
    outcome = read(text.getvalue(), "a.csv", lines=chance.choice([None, 1, 7]))
    assert outcome.rows("label", "prediction") == [row[1::2] for row in rows]
    assert not outcome.rejected


@pytest.mark.parametrize("seed", range(20))
def test_damaged_csv_lines_cost_only_themselves(seed):
    chance = random.Random(seed)
    lines = [b"r%d,2025-03-04 10:15:00,%d,1,0.5" % (n, n % 2) for n in range(300)]
    hit = set(chance.sample(range(300), 12))
    lines = [damage(line, chance) if n in hit else line for n, line in enumerate(lines)]
    data = b"\n".join([b"id,time,label,pred,score", *lines])
    outcome = read(data, "a.csv", joining=True, lines=chance.choice([None, 50]))
    found = dict(outcome.rows("line", "id"))
    assert all(found[n + 2] == f"r{n}" for n in range(300) if n not in hit)
    assert outcome.batch.size + sum(outcome.rejected.values()) == 300


@pytest.mark.parametrize("seed", range(10))
def test_documents_are_split_where_json_itself_would(seed):
    chance = random.Random(seed)
    records = [record(chance) | {"s": chance.choice(['}\\"{', "\\", "]"])} for _ in range(40)]
    data = json.dumps(records, indent=chance.choice([None, 1])).encode() + b"\n"
    parts = json_split.split(data, last=True).records
    assert json.dumps(list(map(json.loads, parts))) == json.dumps(records)
    for _ in range(20):
        data = damage(data, chance)
    assert read(data, "a.json", lines=chance.choice([None, 5])).batch.size > 0


@pytest.mark.parametrize(("key", "taken"), [("scores", True), ("pixels", False)])
def test_the_short_cut_leaves_long_arrays_that_nothing_reads(key, taken):
    line = json.dumps({"label": 1, "output": {key: [0] * 200}}).encode() + b"\n"
    table, _, _ = template.read(line * 600, np.arange(600.0), {"label", "scores"}.__contains__)
    assert (table is not None) == taken
