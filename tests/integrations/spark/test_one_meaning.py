"""Spark reads the spellings of tests/values as the other interfaces do."""

import pytest

from tests.values.test_one_meaning import IDS, LABELS, sides, support, text_table

pytestmark = pytest.mark.spark


def test_classes(spark):
    from streameval.integrations.spark import evaluate

    for classes in {case.classes for case in LABELS}:
        cases = [case for case in LABELS if case.classes == classes]
        rows = [row | {"model": n} for n, case in enumerate(cases) for row in case.records()]
        found = evaluate(spark.createDataFrame(text_table(rows).to_pylist()))
        supports = [support(found.result(str(n))) for n in range(len(cases))]
        assert supports == [case.support for case in cases]


def test_ids(spark):
    from streameval.integrations.spark import evaluate

    predictions = [row | {"model": n} for n, case in enumerate(IDS) for row in sides(case)[0]]
    labels = [row for case in IDS for row in sides(case)[1]]
    frames = [spark.createDataFrame(text_table(each).to_pylist()) for each in (predictions, labels)]
    found = evaluate(frames[0], labels=frames[1])
    assert [support(found.result(str(n))) for n in range(len(IDS))] == [c.support for c in IDS]


def test_layouts_logits_and_contradictions(spark):
    from pyspark.ml.linalg import Vectors

    from streameval.integrations.spark import evaluate
    from testkit.tool_layouts import BINARY, LOGITS, PAIR, SAID, SURE, THREE, Y3, P, Y, frame

    def evaluated(columns):
        return evaluate(spark.createDataFrame(frame(columns).to_dict("records")).repartition(2))

    vectors = list(map(Vectors.dense, PAIR))
    for columns, expected in [
        ({"target": Y, "prediction_label": SAID, "prediction_score": SURE}, BINARY),
        ({"label": Y3, "scores": LOGITS + Y[:, None]}, THREE),
        ({"label": Y, "prediction": SAID, "probability": vectors}, BINARY),
    ]:
        result = evaluated(columns).result()
        assert (result.accuracy, result.roc_auc) == pytest.approx(expected)
    assert "--positive=0" in evaluated({"label": Y, "pred": SAID, "score": 1 - P}).result().notes[0]
    assert "risk_prob" in evaluated({"label": Y, "pred": SAID, "risk_prob": P}).notes[0]
