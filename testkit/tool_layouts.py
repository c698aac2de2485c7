"""One small set of predictions, written as other tools write theirs."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, roc_auc_score

from testkit.readings import class_sample, sample, shares

ROWS = 40
_random = np.random.default_rng(3)
Y, P = sample(_random, ROWS)
P = P.round(4)
SAID, CUT = (P >= 0.5).astype(int), (P >= 0.3).astype(int)
SURE, PAIR = np.maximum(P, 1 - P).round(4), np.column_stack([1 - P, P]).round(4)
Y3, LOGITS = class_sample(_random, ROWS, 3, 1.0)
P3, SAID3 = shares(LOGITS).round(6), LOGITS.argmax(axis=1)
WORDS = np.array(["cat", "dog", "eel"])


class Figures(NamedTuple):
    accuracy: float
    roc_auc: float = np.nan


BINARY = Figures(accuracy_score(Y, SAID), roc_auc_score(Y, P))
AT_CUT = Figures(accuracy_score(Y, CUT), BINARY.roc_auc)
THREE = Figures(accuracy_score(Y3, SAID3), roc_auc_score(np.eye(3)[Y3], P3))
UNSCORED, UNSCORED3 = Figures(BINARY.accuracy), Figures(THREE.accuracy)
assert AT_CUT.accuracy != BINARY.accuracy


def frame(columns):
    return pd.DataFrame({k: v.tolist() if hasattr(v, "tolist") else v for k, v in columns.items()})


def csv(columns, **options):
    return "log.csv", frame(columns).to_csv(**{"index": False} | options)


def jsonl(columns):
    return "log.jsonl", frame(columns).to_json(orient="records", lines=True)


def entries(scores):
    """A list of objects for each row, best first."""
    return [[{"label": int(c), "prob": row[c]} for c in np.argsort(-row)] for row in scores]


def document(orient, **options):
    table = frame({"label": Y, "prediction": SAID, "score": P})
    return "log.json", table.to_json(orient=orient, **options)


def text(layout):
    rows = zip(Y.tolist(), SAID.tolist(), P.tolist(), strict=True)
    lines = (f"2025-01-05 08:00:00,100 INFO {layout.format(*row)}\n" for row in rows)
    return "app.log", "starting with workers=4 {'port': 80}\n" + "".join(lines)


def shipped(field, **event):
    records = (
        json.dumps({"label": y, "prediction": p})
        for y, p in zip(Y.tolist(), SAID.tolist(), strict=True)
    )
    return "log.jsonl", "".join(json.dumps(event | {field: each}) + "\n" for each in records)


def by_class(prefix, values, names=range(3), suffix=""):
    return {
        f"{prefix}{name}{suffix}": column for name, column in zip(names, values.T, strict=False)
    }


def weka():
    names, hidden = np.array(["1:up", "2:down"]), np.arange(2 * ROWS) >= ROWS
    actual = np.where(hidden, "1:?", np.tile(names[Y], 2))
    columns = {"inst#": range(2 * ROWS), "actual": actual, "predicted": np.tile(names[SAID], 2)}
    return csv(columns | {"error": "", "prediction": np.tile(SURE, 2)})


_TIME = "2026-03-02T17:40:00Z"
_ONE_HOT = np.eye(3, dtype=int)[Y3]
_VECTORS = [{"type": 1, "values": row} for row in PAIR.tolist()]
# Each gives the right figures with no option.
LAYOUTS = {
    "PyCaret 3": (csv({"target": Y, "prediction_label": SAID, "prediction_score": SURE}), BINARY),
    "PyCaret 3 at a threshold": (
        csv({"target": Y, "prediction_label": CUT, "prediction_score": np.where(CUT, P, 1 - P)}),
        AT_CUT,
    ),
    "PyCaret's names for a plain score": (
        csv({"target": Y, "prediction_label": CUT, "prediction_score": P}),
        AT_CUT,
    ),
    "PyCaret 3, raw scores": (
        csv({"target": Y, "prediction_label": SAID, **by_class("prediction_score_", PAIR)}),
        BINARY,
    ),
    "PyCaret 2": (csv({"target": Y, "Label": SAID, "Score": SURE}), BINARY),
    "PyCaret 1": (csv({"target": Y, "Label": CUT, "Score": P}), AT_CUT),
    "a truth called Label": (csv({"Label": Y, "Score": P, "member": CUT}), BINARY),
    "H2O": (csv({"predict": CUT, **by_class("p", PAIR), "label": Y}), AT_CUT),
    "mlr3": (csv({"truth": Y, "response": CUT, **by_class("prob.", PAIR)}), AT_CUT),
    "caret": (csv({"obs": WORDS[Y3], "pred": WORDS[SAID3], **by_class("", P3, WORDS)}), THREE),
    "Azure ML": (csv({"label": Y, "Scored Labels": CUT, "Scored Probabilities": P}), AT_CUT),
    "RapidMiner": (csv({"label": WORDS[Y3], **by_class("confidence(", P3, WORDS, ")")}), THREE),
    "Azure ML, three classes": (
        csv({"label": WORDS[Y3], **by_class("Scored Probabilities_", P3, WORDS)}),
        THREE,
    ),
    "Azure ML Studio": (
        csv({"label": Y3, **by_class('Scored Probabilities for Class "', P3, suffix='"')}),
        THREE,
    ),
    "KNIME": (csv({"target": WORDS[Y3], **by_class("P (target=", P3, WORDS, ")")}), THREE),
    "CatBoost": (csv({"Label": Y3, **by_class("Probability:Class=", P3)}), THREE),
    "Ludwig": (csv({"label": WORDS[Y3], **by_class("label_probabilities_", P3, WORDS)}), THREE),
    "DataRobot": (csv({"target": Y, **by_class("target_", PAIR, suffix="_PREDICTION")}), BINARY),
    "BigQuery ML": (
        jsonl({"label": Y, "predicted_label": SAID, "predicted_label_probs": entries(PAIR)}),
        BINARY,
    ),
    "Weka": (weka(), UNSCORED),
    "MLJAR": (csv({"target": Y3, **by_class("prediction_", P3)}), THREE),
    "prediction_proba": (csv({"label": Y, "pred": SAID, "prediction_proba": P}), BINARY),
    "prob_class_1": (csv({"label": Y, "pred": SAID, "prob_class_1": P}), BINARY),
    "logits": (jsonl({"label": Y3, "logits": LOGITS + 9 + Y[:, None]}), THREE),
    "unnamed logits": (jsonl({"label": Y3, "scores": LOGITS + Y[:, None]}), THREE),
    "columns of logits": (csv({"label": Y3, **by_class("logit_", LOGITS + 9)}), THREE),
    "Keras": (jsonl({"y_true": _ONE_HOT, "y_pred": P3}), THREE),
    "Keras, as floats": (csv({"y_true": _ONE_HOT * 1.0, "y_pred": P3}), THREE),
    "one-hot on both sides": (jsonl({"y_true": _ONE_HOT, "y_pred": np.eye(3)[SAID3]}), UNSCORED3),
    "one-hot columns": (
        csv(by_class("true_", _ONE_HOT, WORDS) | by_class("pred_", P3, WORDS)),
        THREE,
    ),
    "Spark ML": (jsonl({"label": Y * 1.0, "probability": _VECTORS, "prediction": SAID}), BINARY),
    **{f"pandas, {o}": (document(o), BINARY) for o in ("columns", "index", "split", "table")},
    "pandas, indented": (document("columns", indent=2), BINARY),
    "logfmt": (text('msg="scored a=b" label={} prediction={} score={}'), BINARY),
    "pairs with commas": (text("label={}, prediction={}, score={}"), BINARY),
    "a printed dict": (
        text("{{'label': {}, 'prediction': np.int64({}), 'score': np.float64({}), 'x': nan}}"),
        BINARY,
    ),
    "Fluent Bit": (shipped("log", date=1.7e9, time=_TIME, stream="stdout", _p="F"), UNSCORED),
    "Vector": (shipped("message", label={"com.docker.compose": "ml"}, stream="stdout"), UNSCORED),
}  # fmt: skip
