import math

import numpy as np
import pytest
from sklearn.metrics import top_k_accuracy_score

from streameval import Evaluator, Monitor
from tests.tasks.logs import report, scrape, value, write


def scored(rows, classes=12, seed=0):
    random = np.random.default_rng(seed)
    labels, scores = random.integers(classes, size=rows), random.random((rows, classes))
    scores[np.arange(rows), labels] += 0.4
    return labels, scores / scores.sum(axis=1, keepdims=True)


LABELS, SCORES = scored(400)
RANKED = np.argsort(-SCORES)[:, :5]
TOP_3 = pytest.approx(top_k_accuracy_score(LABELS, SCORES, k=3), abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_parts_merge_to_scikit_learns_figures_with_ties(seed):
    labels, scores = scored(300, seed=seed)
    scores, weight = scores.round(2), np.random.default_rng(seed).random(300)
    whole = Evaluator(top_k=[1, 5])
    for rows in (slice(100), slice(100, None)):
        part = Evaluator(top_k=[1, 5])
        part.update_many(labels[rows], score=scores[rows], weight=weight[rows])
        whole.merge(part)
    for k in (1, 5):
        expected = top_k_accuracy_score(labels, scores, k=k, sample_weight=weight)
        assert whole.result().metrics[f"top_{k}_accuracy"] == pytest.approx(expected, abs=1e-9)


def test_ranked_lists_in_python_and_through_the_join(tmp_path):
    evaluator = Evaluator(top_k=[3, 6])
    evaluator.update_many(LABELS, RANKED)
    assert evaluator.result().top_3_accuracy == TOP_3
    assert evaluator.result().accuracy == np.mean(RANKED[:, 0] == LABELS)
    assert math.isnan(evaluator.result().top_6_accuracy)
    assert "the log has 5" in evaluator.result().notes[0]
    with Monitor(top_k=3, state=tmp_path) as monitor:
        for row, ranked in enumerate(RANKED.tolist()):
            monitor.log_prediction(row, ranked)
    with Monitor(top_k=3, state=tmp_path) as monitor:
        for row, label in enumerate(LABELS):
            monitor.log_label(row, label)
        assert value(scrape(monitor), "streameval_top_3_accuracy", window="1000rows") == TOP_3


def entries(row):
    return [{"label": f"LABEL_{at}", "score": SCORES[row, at]} for at in RANKED[row].tolist()]


@pytest.mark.parametrize(
    "columns",
    [
        {"prediction": RANKED.tolist()},
        {"prediction": RANKED[:, 0].tolist(), "top5": RANKED.tolist()},
        {"prediction": ["|".join(map(str, row)) for row in RANKED]},
        {"scores": SCORES.tolist()},
        {"output": list(map(entries, range(400)))},
    ],
    ids=lambda columns: ",".join(columns),
)
def test_logs(columns, tmp_path):
    result = report(write(tmp_path / "a.jsonl", label=LABELS.tolist(), **columns), top_k=3).result()
    assert (result.outcomes, result.top_3_accuracy) == (400, TOP_3)


def test_a_fall_below_the_first_rank_raises_an_alert():
    labels, scores = scored(20_000)
    ranked = np.argsort(-scores)[:, :3]
    ranked[12_000:, 1:] = 98, 99
    monitor = Monitor(top_k=3)
    monitor.update_many(labels, ranked)
    assert [alert.metric for alert in monitor.snapshot().alerts] == ["top_3_accuracy"]
