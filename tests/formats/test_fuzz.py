"""Damaged logs, from a seed: nothing raises, and every line is accounted for."""

import csv
import io
import json
import random

import pytest

from streameval.formats.syntax import json_split
from tests.formats.damage import damage, damaged_json, record
from tests.formats.reading import read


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
