"""Each option that a message suggests, once given, leads to the right figures."""

import ast
import json
import re
import shlex
from typing import NamedTuple

import numpy as np
import pytest

from streameval.cli.main import _command_parser
from streameval.errors import StreamevalError
from streameval.pipeline.report import evaluate_files
from streameval.settings import load_settings
from testkit.tool_layouts import (
    AT_CUT,
    BINARY,
    CUT,
    P3,
    PAIR,
    ROWS,
    SAID,
    SAID3,
    SURE,
    THREE,
    UNSCORED,
    UNSCORED3,
    WORDS,
    Y3,
    Figures,
    P,
    Y,
    by_class,
    csv,
    jsonl,
    text,
)  # fmt: skip
from tests.support import ROOT

IDS, MARGIN = np.arange(ROWS), np.log(P / (1 - P))
PLAIN = {"label": Y, "prediction": SAID, "score": P}
PIPELINE = np.array(["NEGATIVE", "POSITIVE"])
ANSWERS = [["cat", f"I am sure that {row} is a dog."][said] for row, said in enumerate(SAID)]


class Case(NamedTuple):
    log: tuple[str, str]
    # In the order given. `--a=b` and `--map` must stand in the message with their values, and
    # for `--a b` the user supplies the value. Each `;` follows one message to the next.
    advice: str
    figures: Figures
    given: str = ""
    labels: tuple[str, str] | None = None


def truth(columns, name="truth.csv"):
    return name, csv(columns)[1]


CASES = {
    "a confidence": Case(csv(PLAIN | {"score": SURE}), "--confidence-field score", BINARY),
    "a confidence in percent": Case(
        csv(PLAIN | {"score": 100 * SURE}), "--confidence-field score", BINARY
    ),
    "SAS": Case(
        csv({"BAD": Y, "I_BAD": SAID, "P_BAD1": P, "P_BAD0": 1 - P}),
        "--prediction-field I_BAD; --label-field BAD", BINARY,
    ),
    "each class's score passed over": Case(
        csv({"label": WORDS[Y3], "pred": WORDS[SAID3], **by_class("v2_prob_", P3, WORDS)}),
        " ".join(f"--score-field={name}=v2_prob_{name}" for name in WORDS), THREE,
    ),
    "log probabilities": Case(
        jsonl({"label": Y3, "pred": SAID3, "log_probs": np.log(P3)}), "--score-field=log_probs",
        THREE,
    ),
    "classes with a prefix": Case(
        csv({"label": Y, "pred": [f"LABEL_{said}" for said in SAID]}),
        "--map '^LABEL_0$=0' --map '^LABEL_1$=1'", UNSCORED,
    ),
    "a score called confidence": Case(
        csv({"label": Y, "pred": SAID, "confidence": P}), "--score-field confidence", BINARY
    ),
    "the score of class 0": Case(csv(PLAIN | {"score": 1 - P}), "--positive=0", BINARY),
    "the other word's score": Case(
        csv({"label": WORDS[Y], "pred": WORDS[SAID], "score": P}), "--positive=dog", BINARY,
        "--positive cat",
    ),
    "a score for words": Case(
        csv({"label": WORDS[Y], "score": P}), "--positive dog", BINARY
    ),
    "swapped columns": Case(
        jsonl({"label": Y, "pred": SAID, "scores": PAIR[:, ::-1]}), "--classes=1,0", BINARY
    ),
    "another order": Case(
        jsonl({"label": Y3, "pred": SAID3, "scores": P3[:, [2, 0, 1]]}), "--classes=2,0,1", THREE
    ),
    "another order of columns": Case(
        csv({"label": Y3, "pred": SAID3, "p0": P3[:, 1], "p1": P3[:, 0], "p2": P3[:, 2]}),
        "--classes=1,0,2", THREE,
    ),
    "an array for words": Case(
        jsonl({"label": WORDS[Y3], "scores": P3}), "--classes cat,dog,eel", THREE
    ),
    "outliers": Case(
        csv({"label": Y, "pred": 1 - 2 * SAID}), "--map '^-1$=1' --map '^1$=0'", UNSCORED
    ),
    "-1 that does mean 0": Case(
        csv({"label": Y, "pred": 1 - 2 * SAID}), "--map '^-1$=0'", Figures(1 - BINARY.accuracy)
    ),
    "outliers with scores": Case(
        csv({"label": Y, "pred": 1 - 2 * SAID, "score": -MARGIN}),
        "--map '^-1$=1' --map '^1$=0'; --positive=0", BINARY,
    ),
    "labels from 1": Case(
        csv({"label": Y3 + 1, "pred": SAID3}),
        "--map '^0$=1' --map '^1$=2' --map '^2$=3'", UNSCORED3
    ),
    "predictions from 1": Case(
        csv({"label": Y, "pred": SAID + 1}), "--map '^1$=0' --map '^2$=1'", UNSCORED
    ),
    "hidden labels": Case(
        csv(PLAIN | {"label": -1, "real": Y}), "--label-field real", BINARY
    ),
    "hidden labels, kept apart": Case(
        csv(PLAIN | {"label": -1, "id": IDS}), "--labels truth.csv", BINARY,
        labels=truth({"id": IDS, "label": Y}),
    ),
    "-1 that is a class": Case(
        csv({"label": -1, "pred": SAID}), "--classes=-1,1", Figures(np.mean(SAID == 0))
    ),
    "a tie": Case(
        csv({"outcome": [*Y, 0.5], "prob": [*P, 0.9]}), "--ignore-label=0.5", BINARY
    ),
    "an answer called Label": Case(
        csv({"age": IDS, "Churn": Y, "Label": SAID, "Score": SURE}),
        "--label-field=Churn --prediction-field=Label --confidence-field=Score", BINARY,
    ),
    "a truth with high scores": Case(
        csv({"other": SAID, "label": Y, "score": 0.5 + P / 2}), "--label-field label",
        Figures(Y.mean(), BINARY.roc_auc),
    ),
    "a pipeline's answers": Case(
        jsonl({"real": PIPELINE[Y], "label": PIPELINE[SAID], "score": SURE}),
        "--format huggingface; --label-field real", BINARY,
    ),
    "a score passed over": Case(
        csv({"label": Y, "pred": SAID, "credit_score": IDS + 300, "churn_risk_prob": P}),
        "--score-field=churn_risk_prob", BINARY,
    ),
    "a margin passed over": Case(
        csv({"label": Y, "pred": SAID, "decision_function": MARGIN}),
        "--score-field=decision_function", BINARY,
    ),
    "a prediction passed over": Case(
        csv({"label": Y, "Prediction (churn)": CUT, "score": P}),
        "--prediction-field='Prediction (churn)'", AT_CUT,
    ),
    "scores called predictions": Case(csv({"label": Y, "pred": P}), "--score-field pred", BINARY),
    "margins": Case(csv({"label": Y, "score": MARGIN}), "--threshold 0", BINARY),
    "two scores": Case(csv(PLAIN | {"prob": IDS}), "--score-field score", BINARY),
    "parallel lists": Case(
        ("log.json", json.dumps({"y_true": Y3.tolist(), "y_pred": SAID3.tolist()})),
        "--unpack=y_true --unpack=y_pred", UNSCORED3,
    ),
    "parallel lists with scores": Case(
        ("log.json", json.dumps({k: v.tolist() for k, v in PLAIN.items()})),
        "--unpack=label --unpack=prediction --unpack=score", BINARY,
    ),
    "tags": Case(
        jsonl({"label": [["a", "b"], ["a"]], "pred": [["a", "b"], ["b"]]}), "--multilabel",
        Figures(0.5),
    ),
    "rankings": Case(
        jsonl({"label": ["a", "b"], "pred": [["a", "b"], ["a", "b"]]}), "--top-k 2", Figures(0.5)
    ),
    "free text": Case(
        csv({"label": WORDS[Y], "pred": ANSWERS}),
        "--map dog=dog", UNSCORED,
    ),
    "logfmt": Case(text("true={} prediction={} score={}"), "--label-field true", BINARY),
    "R's export": Case(
        csv({"biopsy": WORDS[Y], "scan": WORDS[SAID]}, index=True, quoting=1),
        "--prediction-field scan; --label-field biopsy", UNSCORED,
    ),
    "CSV by another name": Case(("log.txt", csv(PLAIN)[1]), "--format csv", BINARY),
    "years": Case(
        csv(PLAIN | {"year": 2015 + IDS % 3}), "--time-format %Y", BINARY,
        "--time-field year --every 12mo",
    ),
    "dates in either order": Case(
        csv(PLAIN | {"date": "04/03/2026"}), "--time-format %d/%m/%Y", BINARY, "--every 1d"
    ),
    "an unusual time": Case(
        csv(PLAIN | {"when": "2026-03-04"}), "--time-field when", BINARY, "--every 1d"
    ),
    "unusual ids": Case(
        csv({"key": IDS, "pred": SAID}), "--id-field key; --label-id-field ref", UNSCORED,
        "--labels truth.csv", truth({"ref": IDS, "label": Y}),
    ),
    "labels by another name": Case(
        csv({"id": IDS, "pred": SAID}), "--label-format csv", UNSCORED, "--labels truth.txt",
        truth({"id": IDS, "label": Y}, "truth.txt"),
    ),
    "a list of ids": Case(
        csv({"id": IDS, "pred": SAID}), "--label-value 1", UNSCORED,
        "--labels truth.csv --assume-label 0", truth({"id": IDS[Y == 1]}),
    ),
}  # fmt: skip


def report(arguments):
    """All that it says, and its figures if it has any."""
    options = vars(_command_parser("report").parse_intermixed_args(arguments))
    try:
        snapshot = evaluate_files(load_settings(**options))
    except StreamevalError as error:
        return str(error), None
    result, faults = snapshot.result(), [*snapshot.rejections, *snapshot.ignored_values]
    said = [*snapshot.notes, *result.notes, *(each.detail for each in faults)]
    return "\n".join(said), (result.accuracy, result.roc_auc)


@pytest.mark.parametrize("name", CASES)
def test_following_the_advice_gives_the_right_figures(name, tmp_path, monkeypatch):
    case = CASES[name]
    monkeypatch.chdir(tmp_path)
    for file, content in filter(None, (case.log, case.labels)):
        (tmp_path / file).write_text(content)
    arguments = [case.log[0], *shlex.split(case.given)]
    for step in case.advice.split(";"):
        message, _ = report(arguments)
        for option in re.findall(r"--map '[^']*'|--[\w-]+(?:='[^']*'|=\S+)?", step):
            assert option in message
        arguments += shlex.split(step)
    message, figures = report(arguments)
    assert figures == pytest.approx(case.figures, nan_ok=True), message
    assert "--" not in message


def test_every_option_that_reading_or_a_note_suggests_is_followed():
    suggested = set()
    for folder in ("formats", "metrics", "summary"):
        for path in (ROOT / "streameval" / folder).rglob("*.py"):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                if isinstance(node, ast.Constant) and id(node) not in docstrings:
                    suggested.update(re.findall(r"--[a-z][a-z-]*[a-z]", str(node.value)))
    followed = {flag for case in CASES.values() for flag in re.findall(r"--[\w-]+", case.advice)}
    # Messages name the first three as causes. Other tests give the last two.
    assert suggested - followed <= {"--by", "--where", "--every", "--reset", "--tag-threshold"}
