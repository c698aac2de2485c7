"""Which class each spelling means, settled when a summary is read so that order never matters."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from streameval.batch import Names
from streameval.summary.answers import UNCONFIRMED, match_answers
from streameval.summary.confusion import Confusion
from streameval.summary.label_codes import different_codes, without_prefix
from streameval.summary.scoring import Scoring
from streameval.values.answers import INVALID
from streameval.values.classes import (
    BINARY_PAIRS,
    NULL_WORDS,
    is_binary_pair,
    match_classes,
    natural_order,
    null_words_are_classes,
    polarity,
)
from streameval.values.lists import MARKS

# A few stray names, such as "unknown", do not stop a model from being binary.
_STRAY_SHARE = 0.01
_MOST_STRAYS = 8
# With fewer outcomes, names that never meet may only be a run of mistakes.
_ROWS_TO_TELL = 20
_NO_CLASS = (INVALID, UNCONFIRMED)
_FRACTION = re.compile(r"-?\d*\.\d+(e-\d+)?|-?\d+e-\d+")


@dataclass(frozen=True, slots=True)
class ClassMap:
    labels: dict[str, str]
    predictions: dict[str, str]
    positive: str | None
    # Why truth and predictions cannot be compared, if they cannot.
    mismatch: str | None = None

    # Rare predictions, such as "error", that are counted as wrong but are not the model's classes.
    strays: frozenset[str] = frozenset()
    # The mismatch is one of codes, so the scores belong to other classes than the labels' too.
    codes_differ: bool = False
    # By kind of score: the other reading that the model's total has shown, and its note.
    # None where the rows at hand are the total.
    contradictions: Mapping[str, tuple[str, str]] | None = None
    # Some predictions are free text, so more rows can change what they count as.
    has_answers: bool = False
    # Of a multi-label model: each tag's name, by that name in lower case.
    tags: Mapping[str, str] = field(default_factory=dict)
    # Names such as NA that were counted before they proved to mean no value.
    nulls: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls,
        confusion: Confusion,
        scoring: Scoring,
        before: Collection[str] = (),
        truths: Collection[str] = (),
    ) -> ClassMap:
        """Match the names in ``confusion``. The model also had ``before`` and ``truths``."""
        names = confusion.labels
        shared = names == confusion.predictions and {*names}.issuperset((*before, *truths))
        if shared and not scoring.rules and NULL_WORDS.isdisjoint(names):
            return _of_shared_names(names, scoring)
        return cls._matched(confusion, scoring, before, truths)

    @classmethod
    def _matched(
        cls,
        confusion: Confusion,
        scoring: Scoring,
        before: Collection[str],
        truths: Collection[str],
    ) -> ClassMap:
        if nulls := _nulls(confusion, scoring, before, truths):
            confusion = confusion.without(nulls)
            before, truths = {*before} - nulls, {*truths} - nulls
        label_rows, prediction_rows = confusion.rows_by_name()
        rows = dict.fromkeys(before, 0.0) | prediction_rows
        answers = match_answers(rows, dict.fromkeys(truths, 0.0) | label_rows, scoring)
        for name, count in [(answers[name], rows.pop(name)) for name in answers]:
            rows[name] = rows.get(name, 0.0) + count
        unclassed = {name for name in _NO_CLASS if name in answers.values()}
        strays = _strays({n: c for n, c in rows.items() if n not in unclassed}, label_rows)
        strays |= unclassed
        predictions = _fold_predictions(rows.keys() - strays)
        # Under --positive, a threshold's "not X" stands for a class that only the truth can name.
        unnamed = {scoring.cut_classes[0]} if scoring.positive is not None else set()
        labels = match_classes(confusion.labels, set(predictions.values()) - unnamed)
        if unnamed & predictions.keys():
            _name_the_rest(labels, predictions, scoring)
        classes = set(predictions.values())
        predictions |= {name: name for name in (*strays, *nulls)}
        recoded = different_codes(confusion, scoring.classes)
        return cls(
            labels | {name: name for name in nulls},
            predictions | {name: predictions[found] for name, found in answers.items()},
            _positive(label_rows, labels, classes, scoring),
            recoded or mismatch(set(labels.values()), classes, confusion.rows),
            frozenset(strays),
            codes_differ=recoded is not None,
            has_answers=bool(answers),
            nulls=nulls,
        )

    @property
    def predicts_two_classes(self) -> bool:
        return len(set(self.predictions.values()) - self.strays - self.nulls) <= 2

    @property
    def classes(self) -> list[str]:
        predicted = set(self.predictions.values()) - self.strays.intersection(_NO_CLASS)
        names = {*self.labels.values(), *predicted, *self.tags.values()}
        return sorted(names.difference(MARKS, self.nulls), key=natural_order)


@lru_cache(maxsize=16)
def _of_shared_names(names: tuple[str, ...], scoring: Scoring) -> ClassMap:
    """Where each name is both a label and a prediction, how often it occurs changes nothing."""
    once = Names(np.arange(len(names), dtype=np.int32), names)
    return ClassMap._matched(Confusion.of(once, once), scoring, (), ())


def listed(names: Iterable[str], most: int = 5) -> str:
    """
    >>> listed("cab", most=2)
    "'a', 'b', …"
    """
    names = sorted(names, key=natural_order)
    return ", ".join([*map(repr, names[:most]), *["…"] * (len(names) > most)])


def _nulls(
    confusion: Confusion, scoring: Scoring, before: Collection[str], truths: Collection[str]
) -> frozenset[str]:
    # Those that only ``before`` and ``truths`` have were dropped as they came.
    found = NULL_WORDS.intersection((*confusion.labels, *confusion.predictions))
    if not found:
        return found
    labels, predictions = confusion.rows_by_name()
    sides = dict.fromkeys(truths, 0.0) | labels, dict.fromkeys(before, 0.0) | predictions
    return frozenset() if null_words_are_classes(*sides) else found - {*scoring.named_classes}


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
    label_rows: dict[str, float], labels: dict[str, str], predicted: set[str], scoring: Scoring
) -> str | None:
    # Scores were sorted by the truth, so it must spell the positive class in only one way.
    truths = set(labels.values())
    candidates = sorted(filter(scoring.is_positive, truths))
    if len(candidates) > 1:
        return None
    candidates += sorted(filter(scoring.is_positive, predicted))
    if scoring.positive is not None:
        return candidates[0] if candidates else scoring.positive
    if not is_binary_pair(predicted):
        return None
    sides = {polarity(name) for name in predicted}
    # A true class fits if it is predicted, or is the half of the pair that never has been.
    others = {name for name in truths - predicted if polarity(name) in {None, *sides}}
    if others:
        rows = sum(count for name, count in label_rows.items() if labels[name] in others)
        rare = rows <= _STRAY_SHARE * sum(label_rows.values())
        words_among_numbers = all(map(_is_number, predicted)) and not any(map(_is_number, others))
        if len(truths - others) < 2 or not (rare or words_among_numbers):
            return None
    return candidates[0] if candidates else "1"


def _is_number(name: str) -> bool:
    return not natural_order(name)[0]


def _strays(predictions: dict[str, float], truths: Collection[str]) -> set[str]:
    """Predictions that are never the truth, and are rare beside a spelling or a pair that is."""
    if predictions.keys() <= set(truths):
        return set()
    rows: dict[str, float] = {}
    for name, count in predictions.items():
        rows[name.casefold()] = rows.get(name.casefold(), 0.0) + count
    strays = {n for n, count in predictions.items() if count < _STRAY_SHARE * rows[n.casefold()]}
    if len(rows) <= 2 + _MOST_STRAYS:
        pair = max(BINARY_PAIRS, key=lambda pair: sum(rows.get(name, 0.0) for name in pair))
        outside = {name for name in predictions if name.casefold() not in pair}
        if sum(predictions[name] for name in outside) < _STRAY_SHARE * sum(rows.values()):
            spelt = {name.casefold() for name in truths}
            strays |= {name for name in outside if name.casefold() not in spelt}
    return strays.difference(truths)


def mismatch(truths: set[str], classes: set[str], rows: int) -> str | None:
    fractions = [name for name in classes if _FRACTION.fullmatch(name)]
    if 2 * len(fractions) > len(classes) and not any(map(_FRACTION.fullmatch, truths)):
        return (
            f"The predictions ({listed(fractions)}) look like scores, not classes, so they are not "
            "compared with the labels. Give them as scores, with --score-field."
        )
    if not truths or not classes or not truths.isdisjoint(classes):
        return None
    if all(polarity(name) is not None for name in truths | classes):
        return None
    numeric = [set(map(_is_number, side)) for side in (truths, classes)]
    fewest, most = sorted((len(truths), len(classes)))
    plainly = (
        numeric[0].isdisjoint(numeric[1])
        or (most > 1 and rows >= _ROWS_TO_TELL)
        or (fewest > 1 and rows > most and numeric[0] == {False})
    )
    if not plainly:
        return None
    rules = without_prefix(truths, classes)
    remedy = f"give {rules}" if rules else "check --label-field and --prediction-field"
    return (
        f"The labels ({listed(truths)}) and the predictions ({listed(classes)}) share no class, "
        f"so they are not compared. Log both under the same names, or {remedy}."
    )
