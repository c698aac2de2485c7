"""The template parser takes only valid lines, and agrees with the general one."""

import json
import random
from itertools import product

import numpy as np
import pytest

from streameval.formats.fields import class_scores
from streameval.formats.fields.view import FieldView
from streameval.formats.rejections import RejectionCounts
from streameval.formats.syntax.json_lines import JsonLines
from streameval.formats.template import parser as template
from tests.formats.damage import VALUES, damage, damaged_json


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


@pytest.mark.parametrize(("key", "taken"), [("scores", True), ("pixels", False)])
def test_the_short_cut_leaves_long_arrays_that_nothing_reads(key, taken):
    line = json.dumps({"label": 1, "output": {key: [0] * 200}}).encode() + b"\n"
    table, _, _ = template.read(line * 600, np.arange(600.0), {"label", "scores"}.__contains__)
    assert (table is not None) == taken
