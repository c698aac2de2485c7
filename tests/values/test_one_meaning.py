"""A class, an id, a score and a time each have one meaning, whichever way they come in."""

import csv
import json
import math
from collections import Counter
from contextlib import closing, suppress
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from streameval import Client, Evaluator, InputError, Monitor, columns
from streameval.formats.cells.arrays import text_column
from streameval.formats.cells.ids import ids
from streameval.formats.cells.times import TimeParser
from streameval.pipeline.live import Pipeline
from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from streameval.values.ids import id_text
from streameval.values.times import number_time, text_time
from tests.pipeline.watcher import settle
from tests.support import eventually, fetch, watching, write_jsonl

T = 1_700_000_000.0
ONE, ZERO = {"0": 1, "1": 2}, {"0": 2, "1": 1}
NEITHER = {"0": 1, "1": 1}


class Case(NamedTuple):
    """Three predictions with their labels. The last has the value under test."""

    field: str
    value: object
    support: dict  # the outcomes of each true class
    classes: tuple = ("0", "1")
    partner: object = "42"  # the label's id

    def records(self):
        first, second = self.classes
        return [
            {"id": "a", "label": first, "prediction": first},
            {"id": "b", "label": second, "prediction": second},
            {"id": "42", "label": second, "prediction": second} | {self.field: self.value},
        ]


LABELS = [
    *(Case("label", each, ONE) for each in (1, 1.0, "1.0", True, " True", "1.000000e+00")),
    *(Case("label", each, ONE) for each in ("\uff11", [1], "[1]", "['1']", "+1", "1E+00")),
    *(Case("label", each, ZERO) for each in (False, "-0.0", "0.000000000000000000e+00")),
    *(
        Case("label", each, NEITHER)
        for each in ("NA", "N/A", "None", "\\N", "#N/A", "#REF!", "<NA>")
    ),
    *(Case("label", each, NEITHER) for each in (None, "", "NULL", "nan", [0, 1], "[0, 1]")),
    Case("label", "NA", {"no": 1, "yes": 1}, ("no", "yes")),
    Case("label", "NA", {"EU": 1, "US": 1, "NA": 1}, ("EU", "US")),
    Case("label", "None", {"High": 1, "Low": 1, "None": 1}, ("High", "Low")),
    Case("prediction", "NA", NEITHER),
]
IDS = [
    *(Case("id", each, ONE) for each in (42, 42.0, "42.0", " 42 ", "42,0")),
    Case("id", "042", NEITHER),
    Case("id", True, ONE, partner="true"),
    Case("id", 2**63 - 1, ONE, partner=str(2**63 - 1)),
    *(Case("id", each, NEITHER, partner=each) for each in ("null", "None", "NA", "\\N", "nan")),
    *(Case("id", each, NEITHER, partner=each) for each in ("1.23457E+15", 1.5e17, "x" * 300)),
]


def sides(case):
    records = case.records()
    predictions = [{"id": each["id"], "prediction": each["prediction"]} for each in records]
    labels = [{"id": each["id"], "label": each["label"]} for each in records]
    labels[-1]["id"] = case.partner
    return predictions, labels


def support(result):
    classes = result["classes"] if isinstance(result, dict) else result.classes
    return {name: each["support"] for name, each in classes.items() if each["support"]}


def evaluator(case, folder):
    found = Evaluator()
    for record in case.records():
        with suppress(InputError):
            found.update(record["label"], record["prediction"])
        found.result()
    return support(found.result())


def evaluator_columns(case, folder):
    found = Evaluator()
    for record in case.records():
        with suppress(InputError):
            found.update_many([record["label"]], [record["prediction"]])
    return support(found.result())


def log(target, case, **model):
    predictions, labels = sides(case)
    if case.field != "id":  # so that this label corrects no other model's
        predictions[-1]["id"] = labels[-1]["id"] = model.get("model", "c")
    for each in predictions:
        with suppress(InputError):
            target.log_prediction(each["id"], each["prediction"], **model)
    for each in labels:
        with suppress(InputError):
            target.log_label(each["id"], each["label"])


def monitor(case, folder):
    with closing(Monitor()) as found:
        log(found, case)
        return support(found.snapshot().result())


def write_csv(path, records):
    with open(path, "w", newline="") as file:
        writer = csv.DictWriter(file, records[0])
        writer.writeheader()
        writer.writerows(records)
    return path


def text_table(records):
    rows = [{k: None if v is None else str(v) for k, v in each.items()} for each in records]
    return pa.Table.from_pylist(rows)


def write_parquet(path, records):
    pyarrow.parquet.write_table(text_table(records), path)
    return path


def files(ending, write):
    def report(case, folder):
        paths = [
            str(write(folder / f"{n}.{ending}", side))
            for n, side in zip("pl", sides(case), strict=True)
        ]
        return support(evaluate_files(load_settings(sources=paths[0], labels=paths[1])).result())

    return pytest.param(report, id=ending)


JOINS = [monitor, files("jsonl", write_jsonl), files("csv", write_csv), files("pq", write_parquet)]


@pytest.mark.parametrize("interface", [evaluator, evaluator_columns, *JOINS])
@pytest.mark.parametrize("case", LABELS, ids=lambda case: ascii(case.value))
def test_classes(case, interface, tmp_path):
    assert interface(case, tmp_path) == case.support


@pytest.mark.parametrize("interface", JOINS)
@pytest.mark.parametrize("case", IDS, ids=lambda case: ascii(case.value)[:20])
def test_ids(case, interface, tmp_path):
    assert interface(case, tmp_path) == case.support


def test_client_and_pushes(tmp_path):
    """Each case is a model of its own."""
    cases = sorted(LABELS + IDS, key=lambda case: case.classes)
    for _, group in groupby(cases, lambda case: case.classes):
        expected = {}
        with watching("http") as watch, Client(watch.url) as client:
            for number, case in enumerate(group):
                expected[f"m{number}"] = case.support
                log(client, case, model=f"m{number}")
                assert client.flush()
            eventually(lambda: watch.results()["records"]["read"] == 6 * len(expected))  # noqa: B023
            totals = {
                name: json.loads(fetch(f"{watch.url}/api/results?model={name}"))["results"][0]
                for name in expected
            }
        assert {name: support(total) for name, total in totals.items()} == expected


TIMES = [
    *((each, T) for each in (T, "1700000000", " 1700000000.0", 1.7e12, "1700000000000000000")),
    *((each, T) for each in ("2023-11-14T22:13:20Z", "2023-11-14 22:13:20 UTC", 20231114221320)),
    *((each, T) for each in ("2023-11-14 23:13:20 +0100", "Tue, 14 Nov 2023 22:13:20 GMT")),
    *((each, T) for each in ("2023/11/14 22:13:20", "2023-11-14 22:13:20,000", "20231114221320")),
    *((each, T - 80_000) for each in (20231114, "20231114", "2023-11-14")),
    *((each, math.nan) for each in ("", "NA", "\\N", "null", -1, 1e30)),
]


@pytest.mark.parametrize(("value", "expected"), TIMES)
@pytest.mark.parametrize("neighbour", [T, "2023-11-14T22:13:20Z", 20231114221320])
def test_times(value, expected, neighbour):
    """`Evaluator` and `Monitor` call ``seconds`` and ``batch_of``, and the rest `TimeParser`."""
    cells = text_column([str(each).encode() for each in (neighbour, value)])
    found = [
        columns.seconds(value),
        columns.batch_of({"label": columns.names([1])}, (), timestamp=[value]).time[0],
        TimeParser("UTC", None, True).read(cells)[1],
        TimeParser("UTC", None, True).read(pa.array([value]))[0],
    ]
    assert found == pytest.approx([expected] * 4, nan_ok=True, abs=1e-3)


@pytest.mark.parametrize("score", ["0.25", "0,25", "25%", " 2.5e-1", "[0.25]"])
def test_scores(score, tmp_path):
    found = Evaluator()
    found.update(0, score=score)
    found.update_many([0], score=[score])
    path = write_csv(tmp_path / "a.csv", [{"label": 0, "score": score}])
    from_file = evaluate_files(load_settings(sources=str(path))).result()
    assert found.result().log_loss == from_file.log_loss == pytest.approx(-math.log(0.75))


def test_columns_of_ids_agree_with_the_rule_for_one():
    rng, outcomes = np.random.default_rng(0), Counter()
    parts = ["1", "0", ".", ",", "e", "E", "+", "-", " ", "é", "null", "True", "\\N", "#", "a"]
    for _ in range(3000):
        text = "".join(rng.choice(parts, rng.integers(1, 6)))
        column, bad = ids(text_column([text.encode()]), False)
        try:
            expected = id_text(text), False
        except InputError:
            expected = None, True
        assert (column[0].as_py(), bool(bad)) == expected, text
        outcomes[expected[0] == text] += 1
    assert min(outcomes[True], outcomes[False]) > 300


def test_columns_of_times_agree_with_the_rule_for_one():
    rng = np.random.default_rng(0)
    numbers = np.append(10 ** rng.uniform(0, 21, 2000).round(1), [20250304, 202503041015, 20991399])
    parser = TimeParser("Europe/Berlin", None, True)
    expected = [number_time(each, parser.zone) for each in numbers.tolist()]
    assert parser.read(pa.array(numbers)) == pytest.approx(expected, nan_ok=True)
    moments = np.datetime64(0, "s") + rng.integers(0, 2**31, 2000)
    for zone in ("", "Z", "+05:30"):
        texts = [f"{each}{zone}" for each in moments]
        assert parser.read(pa.array(texts)).tolist() == [text_time(t, parser.zone) for t in texts]


@pytest.mark.parametrize("classes", [("a", "b"), ("a", "b", "c")])
@pytest.mark.parametrize("interface", [Evaluator, Monitor])
def test_one_hot_classes(classes, interface, tmp_path):
    rng, eye = np.random.default_rng(0), np.eye(len(classes), dtype=int)
    truth, scores = eye[rng.integers(len(eye), size=30)], rng.dirichlet(np.ones(len(eye)), 30)
    said = eye[scores.argmax(axis=1)]
    rows = [
        {"label": a.tolist(), "prediction": b.tolist(), "scores": c.tolist()}
        for a, b, c in zip(truth, said, scores, strict=True)
    ]
    path = write_jsonl(tmp_path / "a.jsonl", rows)
    expected = evaluate_files(load_settings(sources=str(path), classes=classes)).result()
    by_row, by_column, by_frame = (interface(classes=classes) for _ in range(3))
    for row in rows:
        by_row.update(*row.values())
    by_column.update_many(truth.astype(float), said)
    by_frame.update_many(pd.DataFrame(truth == 1, columns=classes)[list(classes[::-1])], said)
    for found in (by_row, by_column, by_frame):
        assert support(found.result()) == support(expected)
        assert found.result().accuracy == expected.accuracy
    with pytest.raises(InputError, match="multilabel"):
        by_column.update_many(truth | said, said)


def test_a_restarted_monitor_still_knows_that_na_is_a_class(tmp_path):
    for name in ("EU", "NA"):
        with Monitor(state=tmp_path) as found:
            found.update(name, name)
    assert support(found.result()) == {"EU": 1, "NA": 1}


def test_until_labels_show_their_classes_the_predictions_say_what_na_is(tmp_path):
    left = write_jsonl(tmp_path / "p.jsonl", [{"id": 1, "prediction": "EU"}])
    right = write_csv(tmp_path / "l.csv", [{"id": 1, "label": "NA"}])
    options = {"sources": str(left), "labels": str(right)}
    with Pipeline(load_settings(state=str(tmp_path / "state"), **options)) as run:
        followed = settle(run)
    for found in (followed, evaluate_files(load_settings(**options))):
        assert support(found.result()) == {"NA": 1}
