"""Which class each spelling means, settled when a summary is read so that order never matters."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np

from streameval.classes import is_binary_pair, match_classes, natural_order, polarity
from streameval.summary.confusion import Confusion
from streameval.summary.scoring import Scoring

# A few stray labels, such as "unknown", do not stop a model from being binary.
_STRAY_SHARE = 0.01
# With fewer outcomes, names that never meet may only be a run of mistakes.
_ROWS_TO_TELL = 20
_FRACTION = re.compile(r"-?\d*\.\d+(e-\d+)?|-?\d+e-\d+")


@dataclass(frozen=True, slots=True)
class ClassMap:
    labels: dict[str, str]
    predictions: dict[str, str]
    positive: str | None
    # Why truth and predictions cannot be compared, if they cannot.
    mismatch: str | None = None

    @classmethod
    def of(cls, confusion: Confusion, scoring: Scoring, before: Collection[str] = ()) -> ClassMap:
        """Match the names in ``confusion``; ``before`` adds others that the model predicts."""
        predictions = _fold_predictions({*confusion.predictions, *before})
        # Under --positive, a threshold's "not X" stands for a class that only the truth can name.
        unnamed = {scoring.cut_classes[0]} if scoring.positive is not None else set()
        labels = match_classes(confusion.labels, set(predictions.values()) - unnamed)
        if unnamed & predictions.keys():
            _name_the_rest(labels, predictions, scoring)
        truths, classes = set(labels.values()), set(predictions.values())
        positive = _positive(confusion, labels, classes, scoring)
        return cls(labels, predictions, positive, _mismatch(truths, classes, confusion.rows))

    @property
    def classes(self) -> list[str]:
        return sorted({*self.labels.values(), *self.predictions.values()}, key=natural_order)


def listed(names: Iterable[str], most: int = 5) -> str:
    """
    >>> listed("cab", most=2)
    "'a', 'b', …"
    """
    names = sorted(names, key=natural_order)
    return ", ".join([*map(repr, names[:most]), *["…"] * (len(names) > most)])


def _fold_predictions(names: set[str]) -> dict[str, str]:
    """A threshold predicts 0 or 1, even among rows that were logged as no or yes."""
    words = names - {"0", "1"}
    if words and "-1" not in words and is_binary_pair(words):
        return match_classes(names, words)
    return {name: name for name in names}


def _name_the_rest(labels: dict[str, str], predictions: dict[str, str], scoring: Scoring) -> None:
    """Below the threshold is the other class or, if there are several, any of them."""
    rest = scoring.cut_classes[0]
    others = {
        name for name in (*labels.values(), *predictions.values()) if not scoring.is_positive(name)
    } - {rest}
    if len(others) == 1:
        predictions[rest] = others.pop()
        return
    for names in (labels, predictions):
        names.update({spelt: rest for spelt, name in names.items() if name in others})


def _positive(
    confusion: Confusion, labels: dict[str, str], predicted: set[str], scoring: Scoring
) -> str | None:
    # Scores were sorted by the truth, so it must spell the positive class in only one way.
    candidates = sorted(filter(scoring.is_positive, set(labels.values())))
    if len(candidates) > 1:
        return None
    candidates += sorted(filter(scoring.is_positive, predicted))
    if scoring.positive is not None:
        return candidates[0] if candidates else scoring.positive
    if not is_binary_pair(predicted):
        return None
    stray = [not _fits(labels[name], predicted) for name in confusion.labels]
    if any(stray):
        stray_rows = confusion.counts[0] @ np.take(stray, confusion.positions()[0])
        if stray_rows > _STRAY_SHARE * confusion.rows:
            return None
    return candidates[0] if candidates else "1"


def _fits(truth: str, predicted: set[str]) -> bool:
    """Whether a true class is predicted, or is the half of the pair that never has been."""
    sides = {polarity(name) for name in predicted}
    return truth in predicted or polarity(truth) not in {None, *sides}


def _mismatch(truths: set[str], classes: set[str], rows: int) -> str | None:
    fractions = [name for name in classes if _FRACTION.fullmatch(name)]
    if 2 * len(fractions) > len(classes) and not any(map(_FRACTION.fullmatch, truths)):
        return (
            f"The predictions ({listed(fractions)}) look like scores, not classes, so they are not "
            "compared with the labels. Give them as scores, with --score-field."
        )
    if not truths or not truths.isdisjoint(classes):
        return None
    if all(polarity(name) is not None for name in truths | classes):
        return None
    numeric = [{not natural_order(name)[0] for name in side} for side in (truths, classes)]
    fewest, most = sorted((len(truths), len(classes)))
    plainly = (
        numeric[0].isdisjoint(numeric[1])
        or (most > 1 and rows >= _ROWS_TO_TELL)
        or (fewest > 1 and rows > most and numeric[0] == {False})
    )
    if not plainly:
        return None
    return (
        f"The labels ({listed(truths)}) and the predictions ({listed(classes)}) share no class, "
        "so they are not compared. Log both under the same names, or check --label-field and "
        "--prediction-field."
    )
