"""Notes on labels that are never predicted, and are likelier a slip than a class."""

import re
import unicodedata
from collections.abc import Iterator
from shlex import quote

from streameval.summary import ClassMap, Scoring, Summary
from streameval.summary.class_map import listed
from streameval.values.answers import undecorated

_UNDECIDED = re.compile(r"-1|0\.5|\?|unknown|unlabell?ed|undecided|unsure|tie", re.I)
_MISSED = "is a label but never a prediction, so it counts as a class that is always missed."


def stray_labels(summary: Summary, scoring: Scoring, class_map: ClassMap) -> Iterator[str]:
    if summary.confusion.labels == summary.confusion.predictions:
        return
    labels, predicted = class_map.labels, set(class_map.predictions.values())
    known = predicted.union(scoring.classes)
    unmet = [name for name in summary.confusion.labels if labels.get(name, name) not in known]
    if len(set(labels.values())) > 2 and (names := list(filter(_UNDECIDED.fullmatch, unmet))):
        options = " ".join(f"--ignore-label={quote(name)}" for name in names)
        yield f"{listed(names)} {_MISSED} If it means that there is no label, give {options}."
    spellings = {name.casefold() for name in predicted} if unmet else set()
    if names := [n for n in unmet if (bare := _bare(n)) != n.casefold() and bare in spellings]:
        yield f"{listed(names)} {_MISSED} If it is another class misspelt, correct the labels."


def _bare(name: str) -> str:
    return undecorated(unicodedata.normalize("NFKC", name)).casefold()
