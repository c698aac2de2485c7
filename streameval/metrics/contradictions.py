"""Which reading of the scores reproduces the logged predictions.

Scores are contradicted only if the stated reading cannot give the predictions at any threshold,
and another reading does. Wrong predictions never count against them, so a bad model keeps its AUC.
"""

from __future__ import annotations

from collections.abc import Callable
from math import comb
from shlex import quote
from typing import NamedTuple

import numpy as np

from streameval.batch import Floats, Mask
from streameval.metrics.column_order import WITHHELD, agreeing_rows, other_order, reorder_note
from streameval.metrics.ranking import Rankings, auc
from streameval.summary import ClassMap, Confusion, ScoreSummary, Summary, agreement
from streameval.summary.histogram import GROUPS
from streameval.summary.summary import IMPLIED, SINGLE, VECTOR

# Each reading, from a logged number and whether its row was flagged to the positive class's score.
POSITIVE, OTHER, CONFIDENCE, REORDERED = "positive", "other", "confidence", "reordered"
_READINGS: dict[str, Callable[[Floats, Mask], Floats]] = {
    POSITIVE: lambda score, flagged: score,
    CONFIDENCE: lambda score, flagged: np.where(flagged, score, 1 - score),
    OTHER: lambda score, flagged: 1 - score,
}
# For each kind of score: its field, its stated reading, and the others, likeliest first.
_KINDS = {
    SINGLE: (agreement.SCORE, POSITIVE, (CONFIDENCE, OTHER)),
    IMPLIED: (agreement.CONFIDENCE, CONFIDENCE, (POSITIVE,)),
    VECTOR: (agreement.COLUMN, POSITIVE, (OTHER,)),
}
# Shares of the rarer prediction's rows that the best threshold gets wrong.
_REPRODUCES, _FAILS = 0.05, 0.2
_FEWEST_ROWS, _LOWEST_ROWS = 10, 8
# Away from 0.5, a fit counts only if there were this many other ways to place the predictions.
_ARRANGEMENTS = 10_000
_SURE, _MOSTLY_RIGHT, _SOMETIMES_RIGHT = 0.9, 0.8, 0.25
_RANKS_WELL = 0.75
_STILL_COMMON, _TOO_SURE = 0.15, 0.1


class ScoreCells(NamedTuple):
    score: Floats
    flagged: Mask
    rows: Floats

    def read(self, reading: str) -> ScoreCells:
        return self._replace(score=_READINGS[reading](self.score, self.flagged))

    @property
    def rarer(self) -> float:
        return float(min(self.rows[self.flagged].sum(), self.rows[~self.flagged].sum()))

    @property
    def are_winning_percentages(self) -> bool:
        """The bin that holds 50 begins at 49."""
        return bool(((self.score >= 49) & (self.score <= 100)).all())

    def misfit(self) -> float:
        """The fewest rows that any threshold gets wrong. It may lie anywhere within a bin."""
        order = np.lexsort((self.flagged, self.score))
        steps = np.where(self.flagged, self.rows, -self.rows)[order].cumsum()
        return float(self.rows[~self.flagged].sum() + steps.min(initial=0))

    def misfit_at_half(self) -> float:
        return float(self.rows[np.where(self.flagged, self.score < 0.5, self.score > 0.5)].sum())

    def flags_its_lowest(self) -> bool:
        """Thresholds that differ by segment still leave the very lowest scores unflagged."""
        _, bins = np.unique(self.score, return_inverse=True)
        rows, flagged = np.bincount(bins, self.rows), np.bincount(bins, self.rows * self.flagged)
        lowest = (max(self.rarer / 2, _LOWEST_ROWS) - (rows.cumsum() - rows)).clip(0, rows)
        usual = min(flagged.sum() / rows.sum(), 0.5)
        return bool(lowest @ (flagged / rows) >= lowest.sum() * usual / 2)


class Contradiction(NamedTuple):
    reading: str  # that reproduces the predictions
    note: str


def contradictions(summary: Summary, class_map: ClassMap) -> dict[str, Contradiction]:
    """By kind of score. What too few rows cannot tell, the model's total does."""
    found = {}
    for kind in _KINDS.keys() & summary.scores.keys():
        inherited = (class_map.contradictions or {}).get(kind)
        if own := _contradiction(kind, summary, class_map):
            found[kind] = own
        elif inherited and could_be(inherited[0], kind, summary):
            found[kind] = Contradiction(*inherited)
    return found


def could_be(reading: str, kind: str, summary: Summary) -> bool:
    """Whether these rows leave a reading open, which the stated one does not explain better."""
    if summary.agreement is None:
        return True
    if reading == REORDERED:
        best = summary.agreement.best
        return not best.rows or agreeing_rows(best) < best.rows
    cells = ScoreCells(*summary.agreement.scores(_KINDS[kind][0]))
    return cells.read(reading).misfit() <= _FAILS * cells.rarer


def suspect_groups(stack: Summary, class_map: ClassMap) -> Mask:
    """Groups outside these have no contradiction, since their stated reading fits."""
    suspect = np.full(GROUPS, class_map.contradictions != {})
    if stack.agreement is None:
        return suspect
    for kind in _KINDS.keys() & stack.scores.keys():
        if kind == IMPLIED and not class_map.predicts_two_classes:
            continue
        field, stated, _ = _KINDS[kind]
        score, flagged, rows = ScoreCells(*stack.agreement.scores(field)).read(stated)
        group = stack.agreement.groups(field)  # ascending, so it is in the order of the steps
        yes, no = (np.bincount(group, rows * side, GROUPS) for side in (flagged, ~flagged))
        steps = np.where(flagged, rows, -rows)[np.lexsort((flagged, score, group))].cumsum()
        lowest = np.zeros(GROUPS)
        np.minimum.at(lowest, group, steps - ((yes - no).cumsum() - (yes - no)).take(group))
        rarer = np.minimum(yes, no)
        suspect |= (rarer > 0) & (no + lowest >= _FAILS * rarer)
    return suspect


def may_be_contradicted(summary: Summary) -> bool:
    """Whether a few more rows could contradict a single score."""
    others = _KINDS[SINGLE][2]
    return bool(summary.agreement) and any(could_be(each, SINGLE, summary) for each in others)


def _contradiction(kind: str, summary: Summary, class_map: ClassMap) -> Contradiction | None:
    if summary.agreement is None:
        return None
    scores = summary.scores[kind]
    if kind == VECTOR and len(scores.histograms) > 2:
        order = other_order(summary.agreement.best, list(scores.histograms))
        return None if order is None else Contradiction(REORDERED, reorder_note(order))
    if kind == IMPLIED and not class_map.predicts_two_classes:
        return None
    field, stated, others = _KINDS[kind]
    if stated == POSITIVE and summary.agreement.flags_above_half():
        return None
    cells = ScoreCells(*summary.agreement.scores(field))
    if not (scores.are_probabilities or cells.are_winning_percentages):
        others = tuple(each for each in others if each != CONFIDENCE)
    if cells.rarer:
        reading = _other_reading(cells, stated, others)
    else:  # Only a total is judged so, since a window may hold just a run of near misses.
        whole = class_map.contradictions is None and scores.are_probabilities
        reading = _reading_of_one_side(cells, stated, others) if whole else None
    if reading is None:
        return None
    # Rules that overrule high scores leave rows like a confidence's, but mostly true positives.
    flagged = not cells.rarer and bool(cells.flagged.all())
    least = _MOSTLY_RIGHT if not cells.rarer else _SOMETIMES_RIGHT * (reading == CONFIDENCE)
    if least and _share_right(summary.confusion, class_map, flagged) < least:
        return None
    if (kind, reading) == (SINGLE, CONFIDENCE) and _ranks_both_sides(scores, cells):
        return None
    by_segment = (kind, reading) == (SINGLE, CONFIDENCE) and _ends_at_a_threshold(cells)
    if by_segment and _is_too_sure(cells, _share_right(summary.confusion, class_map, False)):
        return None
    if kind == VECTOR:
        return Contradiction(reading, reorder_note(list(scores.histograms)[::-1]))
    return Contradiction(reading, _note(reading, cells, class_map))


def _other_reading(cells: ScoreCells, stated: str, others: tuple[str, ...]) -> str | None:
    rows, rarer, as_stated = int(cells.rows.sum()), cells.rarer, cells.read(stated)
    if rows < _FEWEST_ROWS or as_stated.misfit() < _FAILS * rarer:
        return None
    if not as_stated.flags_its_lowest():
        return None
    fitting = [each for each in others if cells.read(each).misfit() <= _REPRODUCES * rarer]
    at_half = [each for each in fitting if cells.read(each).misfit_at_half() <= _REPRODUCES * rarer]
    # One or two odd rows settle it only if the stated reading also fails most of the others.
    if at_half and (rarer > 2 or 2 * as_stated.misfit_at_half() > rows):
        return at_half[0]
    if not fitting or comb(rows, min(int(rarer), 20)) < _ARRANGEMENTS:
        return None
    # Scores within a narrow band, reflected, would pass for a confidence at some threshold.
    fits = fitting[-1] != CONFIDENCE or _meets_its_threshold(cells.read(CONFIDENCE))
    return fitting[-1] if fits else None


def _reading_of_one_side(cells: ScoreCells, stated: str, others: tuple[str, ...]) -> str | None:
    """With a rare class, all predictions may be alike while most scores are sure of the other."""
    rows, as_stated = cells.rows.sum(), cells.read(stated)
    sure = np.abs(as_stated.score - as_stated.flagged) > _SURE
    if rows < 2 * _FEWEST_ROWS or 2 * cells.rows[sure].sum() <= rows:
        return None
    return next((each for each in others if not cells.read(each).misfit_at_half()), None)


def _ranks_both_sides(scores: ScoreSummary, cells: ScoreCells) -> bool:
    """Where both classes are often predicted, a confidence cannot rank the truth well."""
    if cells.rarer < cells.rows.sum() / 4:
        return False
    return bool((auc(Rankings.of(scores.histograms, None)) > _RANKS_WELL).any())


def _ends_at_a_threshold(cells: ScoreCells) -> bool:
    """Whether unflagged rows are common up to some score, above which most rows lie.

    So they are under a segment's higher threshold. As a confidence rises, they only thin out.
    """
    if not cells.rarer:
        return False
    _, bins = np.unique(cells.score, return_inverse=True)
    end = bins[~cells.flagged].max() + 1
    rows, unflagged = (np.bincount(bins, cells.rows * each)[:end] for each in (1, ~cells.flagged))
    upper_half = (rows.cumsum() - rows.sum() / 2).clip(0, rows)
    is_common = upper_half @ (unflagged / rows) > _STILL_COMMON * upper_half.sum()
    return bool(is_common and 2 * rows.sum() < cells.rows.sum())


def _is_too_sure(cells: ScoreCells, share_right: float) -> bool:
    """Whether the unflagged rows are right less often than their scores, as confidences, claim."""
    claimed = np.average(cells.score, weights=cells.rows * ~cells.flagged)
    return bool(share_right < claimed / (100 if claimed > 1 else 1) - _TOO_SURE)


def _share_right(confusion: Confusion, class_map: ClassMap, flagged: bool) -> float:
    """Of the predicted positives, or of the other rows."""
    true, said = (
        np.array([matched.get(name, name) == class_map.positive for name in names], bool)[places]
        for names, matched, places in zip(
            (confusion.labels, confusion.predictions),
            (class_map.labels, class_map.predictions),
            confusion.positions(),
            strict=True,
        )
    )
    rows = confusion.counts[0] * (said == flagged)
    return float(rows @ (true == said) / max(rows.sum(), 1))


def _meets_its_threshold(cells: ScoreCells) -> bool:
    """Whether the two sides come close, as they do at a threshold, and do not just lie apart."""
    flagged, others = cells.score[cells.flagged], cells.score[~cells.flagged]
    return bool(flagged.min() - others.max() < 0.1 and cells.rarer >= _FEWEST_ROWS)


def _note(reading: str, cells: ScoreCells, class_map: ClassMap) -> str:
    if reading == POSITIVE:
        return (
            "Low confidences mark every predicted negative, as the positive class's score would, "
            f"{WITHHELD} Name the field with --score-field (score= in Python)."
        )
    others = set(class_map.predictions.values()) - class_map.strays - {class_map.positive}
    remedy = f"--positive={quote(min(others))}" if len(others) == 1 else "its class as --positive"
    if reading == OTHER:
        return (
            f"Low scores mark the predicted positives, as another class's would, {WITHHELD} "
            f"Give {remedy} (positive= in Python)."
        )
    unsure = cells.read(OTHER).misfit() <= _REPRODUCES * cells.rarer
    return (
        f"The score looks like the confidence of the predicted class, {WITHHELD} Name the field "
        "with --confidence-field (confidence= in Python)."
        + f" If it is the other class's score, give {remedy}."
        * unsure
    )
