"""Records with many numeric fields."""

import json
import tracemalloc

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.formats.reading import read
from tests.support import report, write_jsonl


def test_a_score_column_for_each_of_many_classes(tmp_path):
    random = np.random.default_rng(0)
    labels, scores = np.arange(600) % 60, random.dirichlet(np.ones(60), 600)
    records = [
        {"label": int(label), **{f"p{name}": score for name, score in enumerate(row)}}
        for label, row in zip(labels, scores.tolist(), strict=True)
    ]
    (result,) = report(write_jsonl(tmp_path / "wide.jsonl", records))["results"]
    exact = roc_auc_score(labels, scores, multi_class="ovr")
    assert result["metrics"]["roc_auc"] == pytest.approx(exact, abs=1e-6)


def test_a_feature_that_is_sometimes_text_costs_no_row_and_slices_keep_their_digits(tmp_path):
    features = {f"x{n}": n / 7 for n in range(60)}
    records = [{"label": 1, "prediction": 1, "shop": 2**60 + n % 2, **features} for n in range(400)]
    records[123]["x5"], records[124]["x6"] = "n/a", None
    found = report(write_jsonl(tmp_path / "wide.jsonl", records), "--by", "shop")
    assert [each["outcomes"] for each in found["results"]] == [400, 200, 200]


def test_short_lines_among_long_arrays_take_no_memory_for_each_element():
    long = json.dumps({"label": 1, "prediction": 1, "scores": [0.0001] * 10_000}) + "\n"
    tracemalloc.start()
    try:
        outcome = read((long + '{"label":1,"prediction":0}\n' * 8 + "\n" * 200) * 40)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert outcome.batch.size == 360
    assert peak < 200 * 2**20
