"""Labels whose codes cannot be the predictions' codes, though some of them are spelt alike.

Each case needs a predicted code that is never a label. So a model that is merely wrong, however
often, is never taken for one.
"""

import re
from collections.abc import Collection, Mapping
from math import sqrt

from streameval.summary.confusion import Confusion
from streameval.values.classes import natural_order

# Rows by label and prediction, as they were spelt.
Pairs = Mapping[tuple[str, str], float]

_CODE = re.compile(r"0|-?[1-9]\d{0,8}")
_WORD = re.compile(r"[\w -]+")  # which needs no escape in a regex or in quotes
_FEWEST_ROWS, _ROWS_TO_SHIFT = 10, 20
_ROWS_AT_AN_END = 5
_STANDARD_ERRORS = 3
_MOST_RULES = 20


def different_codes(confusion: Confusion, declared: Collection[str]) -> str | None:
    """Why these labels and predictions cannot be compared, if they cannot."""
    labels, predictions = set(confusion.labels), set(confusion.predictions)
    if predictions <= labels or labels | predictions <= set(declared):
        return None
    labels, predictions = (set(filter(_CODE.fullmatch, each)) for each in (labels, predictions))
    if predictions <= labels or not labels:
        return None
    pairs = {
        (label, said): rows
        for a, b, rows in zip(
            *(each.tolist() for each in (*confusion.positions(), confusion.counts[0])), strict=True
        )
        if (label := confusion.labels[a]) in labels
        and (said := confusion.predictions[b]) in predictions
    }
    if 2 * sum(pairs.values()) <= confusion.rows:
        return None
    if (
        labels == {"-1"}
        and "-1" not in {*declared, *predictions}
        and sum(pairs.values()) >= _FEWEST_ROWS
    ):
        return (
            "Every label is -1, which a test split uses to hide its labels, so there are no "
            "figures. Name the real labels with --label-field or --labels. If -1 is a class, "
            "give --classes=-1,1."
        )
    if labels <= {"0", "1"} and predictions == {"-1", "1"}:
        return _outlier_codes(pairs)
    if len(labels) > 1 and len(predictions) > 1 and confusion.rows >= _ROWS_TO_SHIFT:
        return _shifted_codes(pairs, labels, predictions, 1) or _shifted_codes(
            pairs, labels, predictions, -1
        )
    return None


def _outlier_codes(pairs: Pairs) -> str | None:
    """scikit-learn's outlier detectors answer -1 for an outlier, which a truth marks with 1."""
    right = pairs.get(("0", "-1"), 0) + pairs.get(("1", "1"), 0)
    wrong = sum(pairs.values()) - right
    if wrong < 2 * right or not _clearly_more(wrong, right):
        return None
    return (
        "The predictions are -1 and 1, the labels are 0 and 1, and they are mostly opposite, so "
        "they are not compared. If -1 marks an outlier and 1 is its label, give "
        f"{_rules({'-1': '1', '1': '0'})}. If -1 does mean 0, give {_rules({'-1': '0'})}."
    )


def _shifted_codes(pairs: Pairs, labels: set[str], predictions: set[str], step: int) -> str | None:
    """``step`` is what must be added to a prediction."""
    shifted = {name: str(int(name) + step) for name in sorted(predictions, key=natural_order)}
    end = min(predictions, key=lambda name: step * int(name))
    other_end = max(labels, key=lambda name: step * int(name))
    if end in labels or end == "-1":  # -1 is a usual way to abstain.
        return None
    hits = [rows for (label, said), rows in pairs.items() if label == shifted[said]]
    right = sum(rows for (label, said), rows in pairs.items() if label == said)
    at_ends = min(
        sum(rows for pair, rows in pairs.items() if pair[side] == name)
        for side, name in ((0, other_end), (1, end))
    )
    same_classes = set(shifted.values()) == labels and at_ends >= _ROWS_AT_AN_END
    mostly_right = 2 * sum(hits) > sum(pairs.values()) and _clearly_more(sum(hits), right)
    if len(hits) < 2 or sum(hits) <= right or not (same_classes or mostly_right):
        return None
    remedy = "Log both under the same codes"
    if len(shifted) <= _MOST_RULES:
        remedy += f", or give {_rules(shifted)}"
    return (
        f"Each label seems to be numbered one {'higher' if step > 0 else 'lower'} than its "
        f"prediction, and {end} is never a label, so they are not compared. {remedy}."
    )


def _clearly_more(rows: float, others: float) -> bool:
    return rows - others >= _STANDARD_ERRORS * sqrt(rows + others)


def without_prefix(labels: Collection[str], predictions: Collection[str]) -> str | None:
    """The options for predictions that are labels after a prefix, such as LABEL_ or __label__."""
    if not 1 < len(predictions) <= _MOST_RULES or not all(map(_WORD.fullmatch, predictions)):
        return None
    ordered = sorted(predictions, key=natural_order)
    for end in range(1, len(ordered[0])):
        meant = {said: said.removeprefix(ordered[0][:end]) for said in ordered}
        if all(name in labels for name in meant.values()):
            return _rules(meant)
    return None


def _rules(classes: Mapping[str, str]) -> str:
    return " ".join(f"--map '^{said}$={meant}'" for said, meant in classes.items())
