"""Notes on figures that stand, but probably do not mean what was intended."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from shlex import quote

from streameval.metrics.resolved_summary import ResolvedSummary
from streameval.summary import ClassMap, Scoring, Summary
from streameval.summary.class_map import listed
from streameval.values.answers import undecorated

_DELIMITER = re.compile(r"[|;,] ?")
_INVALID_WORTH_A_NOTE = 0.01
_STRAY_SCORES = 0.05  # With fewer rows outside 0..1, the scores were meant as probabilities.
_UNDECIDED = re.compile(r"-1|0\.5|\?|unknown|unlabell?ed|undecided|unsure|tie", re.I)
_MISSED = "is a label but never a prediction, so it counts as a class that is always missed."


def advice(resolved: ResolvedSummary) -> Iterator[str]:
    summary, scores, invalid = resolved.summary, resolved.scores, resolved.counts.invalid_rate
    if resolved.scoring.threshold is not None and summary.cut_rows < summary.outcomes:
        yield (
            "--threshold does not change logged predictions, or those from a score for each "
            "class. The figures of cutting the scores there are given as an operating point."
        )
    if _are_delimited(resolved.class_map.labels):
        yield (
            "Some labels look like several others joined by a delimiter, and each counts as a "
            "class of its own. If they are tags, give --multilabel."
        )
    if invalid >= _INVALID_WORTH_A_NOTE:
        yield (
            f"{invalid:.1%} of the answers are empty, too long or no known "
            "class, and count as wrong. --map REGEX=CLASS reads free text as a class."
        )
    if scores and 0 < scores.unbounded_rows <= _STRAY_SCORES * scores.rows:
        yield (
            f"{scores.unbounded_rows:,} of {scores.rows:,} outcomes have a score outside "
            "0..1, so log loss, Brier score and calibration are undefined."
        )
    if resolved.counts.classes:
        yield from _stray_labels(summary, resolved.scoring, resolved.class_map)


def _are_delimited(labels: Mapping[str, str]) -> bool:
    if not _DELIMITER.search("".join(labels)):
        return False
    splits = (_DELIMITER.split(name) for name in labels)
    return any(len(parts) > 1 and all(part in labels for part in parts) for parts in splits)


def _stray_labels(summary: Summary, scoring: Scoring, class_map: ClassMap) -> Iterator[str]:
    """Labels that are never predicted, and are likelier a slip than a class."""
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
