"""Which class a free-text answer means, judged against the classes that are known.

A prediction that is never the truth is usually just a rare or new class. It is invalid only if it
is prose, or if the model has shown that it answers in free text, or if the classes are declared.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import lru_cache

from streameval.summary.scoring import Scoring
from streameval.utils.limits import MAX_CLASSES
from streameval.values.answers import INVALID, is_sentence, undecorated
from streameval.values.classes import is_binary_pair, polarity

# Unlabelled answers that may be free text, while too few labels are in to tell.
UNCONFIRMED = "(other)"

_PROSE_WORDS = 4
# A model answers in free text if this share of its rows shows it, or this many different answers.
_FREE_SHARE, _FREE_ANSWERS = 0.005, 3
# The labels are taken to have shown the usual classes at this many rows for each.
_ROWS_PER_CLASS = 20
# No classifier predicts this many times the classes that its labels have.
_MOST_TIMES_CLASSES = 100


class Answers:
    """``predictions`` and ``labels`` give the rows of each name, which may be 0."""

    def __init__(
        self, predictions: Mapping[str, float], labels: Mapping[str, float], scoring: Scoring
    ) -> None:
        declared = (*scoring.classes, *(name for _, name in scoring.rules))
        by_rows = sorted(labels, key=lambda name: (-labels[name], name))
        self._known = dict.fromkeys((*declared, *by_rows))
        self._cut = scoring.cut_classes if scoring.positive else ()
        self._classes: dict[str, list[str]] = {}  # by key, the preferred spelling first
        for name in self._known:
            self._classes.setdefault(_key(name), []).append(name)
        binary = bool(self._known) and is_binary_pair(self._known)
        self._sides = {polarity(name): name for name in reversed(self._known)} if binary else {}
        self._prose_words = max(_PROSE_WORDS, max(map(_words, self._known), default=0) + 2)
        self._has_sentences = any(map(is_sentence, self._known))
        self._settled = bool(scoring.classes) or (
            sum(labels.values()) >= _ROWS_PER_CLASS * max(len(labels), 1)
        )
        self._spellings: dict[str, int] = {}
        for key in map(_key, predictions):
            self._spellings[key] = self._spellings.get(key, 0) + 1
        self.free_text = bool(scoring.rules) or self._shows_free_text(predictions)
        # Positions in the declared list, such as 0 and 1 for cat and dog, get a note instead.
        self._closed = bool(scoring.classes) and any(map(self._class_of, predictions))

    def _shows_free_text(self, predictions: Mapping[str, float]) -> bool:
        others = [name for name in predictions if name not in self._known and name != INVALID]
        unmatched = {name for name in others if self._class_of(name) is None}
        sure = {
            name
            for name in others
            if (undecorated(name) != name and (name not in unmatched or self._respelt(name)))
            or (name in unmatched and is_sentence(name) and not self._has_sentences)
        }
        rows = sum(predictions[name] for name in sure.union(filter(self._is_prose, unmatched)))
        words = sum(not name.isdecimal() for name in unmatched)
        return (
            len(sure) >= _FREE_ANSWERS
            or rows > _FREE_SHARE * sum(predictions.values())
            or (self._settled and words > _MOST_TIMES_CLASSES * len(self._known))
        )

    def _respelt(self, name: str) -> bool:
        """Before any label, a short answer in several spellings is taken for a class."""
        several = self._spellings.get(_key(name), 0) > 1
        return several and not self._known and not is_sentence(name) and not self._is_prose(name)

    def _class_of(self, name: str) -> str | None:
        key = _key(name)
        if spellings := self._classes.get(key):
            bare = undecorated(name)
            return bare if len(key) == 1 and bare in spellings else spellings[0]
        if self._sides and (side := polarity(key)) is not None:
            return self._sides.get(side, key)
        return name if name in self._cut else None

    def _is_prose(self, name: str) -> bool:
        return _words(name) >= self._prose_words or (is_sentence(name) and not self._has_sentences)

    def match(self, name: str, labelled: bool = True) -> str:
        """The class that a prediction counts as."""
        if name == INVALID:
            return name
        if (found := self._class_of(name)) is None:
            if self.free_text and self._respelt(name):
                return _key(name)
            if self.free_text or self._is_prose(name) or (self._closed and not name.isdecimal()):
                return INVALID if labelled or self._settled else UNCONFIRMED
            return name
        if name in self._known:
            folds = self.free_text and len(name) > 1 and name.casefold() == found.casefold()
            return found if folds else name
        if self.free_text or undecorated(name) != name:
            return found
        # Names such as a and A, or mW and MW, are likelier two classes than two spellings.
        respelt = (
            self._spellings.get(_key(name), 0) > 1 and len(self._classes.get(_key(name), ())) == 1
        )
        return found if respelt and _has_usual_case(name) and _has_usual_case(found) else name


def match_answers(
    predictions: Mapping[str, float], labels: Mapping[str, float], scoring: Scoring
) -> dict[str, str]:
    """The predictions that count under another name, or as invalid.

    >>> match_answers({"yes": 5, "**Yes**": 1, "Hmm": 1}, {"yes": 4, "no": 3}, Scoring())
    {'**Yes**': 'yes', 'Hmm': '(invalid)'}
    >>> match_answers({"cat": 5, "eel": 1}, {"cat": 3, "dog": 3}, Scoring())
    {}
    """
    if not scoring.rules and _are_plain(predictions, labels):
        return {}
    answers = Answers(predictions, labels, scoring)
    matched = ((name, answers.match(name, rows > 0)) for name, rows in predictions.items())
    return {name: found for name, found in matched if found != name or name == INVALID}


def _are_plain(predictions: Collection[str], labels: Collection[str]) -> bool:
    return all(name in labels or name.isdecimal() for name in predictions)


def _key(name: str) -> str:
    return undecorated(name).casefold()


@lru_cache(maxsize=2 * MAX_CLASSES)
def _words(name: str) -> int:
    """Commas separate synonyms in class names such as ImageNet's, so each part counts alone."""
    return max(len(part.split()) for part in name.split(","))


def _has_usual_case(name: str) -> bool:
    return len(name) > 1 and name in (name.lower(), name.upper(), name.capitalize(), name.title())
