"""Rows of logits are read through the softmax, however they arrive."""

import pickle

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from streameval import Evaluator, Monitor
from streameval.batch import Batch
from streameval.columns import names
from streameval.result import Result
from streameval.summary import ScoreSummary, Scoring, Summary
from streameval.summary.scored_rows import ScoredRows
from streameval.utils import codec
from testkit.readings import class_sample, shares

RANDOM = np.random.default_rng(0)
LABELS, LOGITS = class_sample(RANDOM, 300, 3)
LOGITS += RANDOM.normal(0, 3, (300, 1))
AUC = roc_auc_score(LABELS, shares(LOGITS), multi_class="ovr")


def test_one_row_at_a_time_equals_all_at_once():
    assert LOGITS[0].min() < 0
    evaluator = Evaluator()
    for row, (label, logits) in enumerate(zip(LABELS, LOGITS, strict=True)):
        evaluator.update(label, score=logits)
        evaluator.result()
        evaluator = pickle.loads(pickle.dumps(evaluator)) if row % 50 == 0 else evaluator
    with Monitor() as monitor:
        monitor.update_many(LABELS, score=LOGITS)
        for result in (evaluator.result(), monitor.result()):
            assert result.roc_auc == pytest.approx(AUC)
            assert result.log_loss == pytest.approx(log_loss(LABELS, shares(LOGITS)))


@pytest.mark.parametrize("scores", [1 / (1 + np.exp(-LOGITS)), (LOGITS - LOGITS.min()).round()])
def test_independent_probabilities_and_votes_stay_as_they_are(scores):
    evaluator = Evaluator()
    evaluator.update_many([*LABELS, 0], score=np.vstack([scores, [-1, -1, -1]]))
    expected = roc_auc_score(np.eye(3)[LABELS], scores)
    assert pickle.loads(pickle.dumps(evaluator)).result().roc_auc == pytest.approx(expected)


def stored_by_the_release(scores):
    """It kept every row's scores as they came, and stored no further parts."""
    label, classes = names(LABELS), ("0", "1", "2")
    counts = Summary.of(Batch(300, label, names(scores.argmax(axis=1))), Scoring())
    kept = ScoreSummary.of(ScoredRows.of_vectors(scores, classes, label, None, Scoring()), 8192)
    stored = codec.decode(Summary(counts.confusion, {"vector": kept}).to_bytes())
    return Summary.from_bytes(codec.encode(stored[:4]))


def summary_of(scores):
    evaluator = Evaluator()
    evaluator.update_many(LABELS, score=scores)
    return evaluator.result().summary


def test_stored_logits_are_never_mixed_with_their_softmax():
    earlier = stored_by_the_release(LOGITS)
    assert np.isnan(Result(earlier, Scoring()).roc_auc)
    both = Summary.from_bytes(Summary.merge([earlier, summary_of(LOGITS)]).to_bytes())
    result = Result(both, Scoring())
    assert (result.outcomes, result.roc_auc) == (600, pytest.approx(AUC))
    assert "leave out 300 outcomes" in result.notes[0]


def test_stored_votes_count_on():
    votes = (LOGITS - LOGITS.min()).round()
    result = Result(Summary.merge([stored_by_the_release(votes), summary_of(votes)]), Scoring())
    assert (result.resolved.scores.rows, result.notes) == (600, [])
