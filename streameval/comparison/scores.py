"""The rankings that both sides' AUC is from, whichever kind of score each has."""

from collections.abc import Iterator

import numpy as np

from streameval.batch import Batch, Floats, Names
from streameval.comparison import auc
from streameval.comparison.estimates import Estimate
from streameval.comparison.matching import Matched
from streameval.comparison.sides import Side, Sides, match_sides
from streameval.summary.summary import VECTOR
from streameval.summary.tags import FOUND, has_tags
from streameval.values.classes import match_classes


def compare_scores(sides: Sides, matched: Matched) -> Estimate | None:
    kinds = [side.context.total.resolved.kind == VECTOR for side in sides]
    if not all(side.context.total.resolved.rankings.classes for side in sides):
        return None
    if any(kinds):
        rows = [
            side.arm.samples["class_scores"].rows() if vector else side.arm.outcomes
            for side, vector in zip(sides, kinds, strict=True)
        ]
        if not all(map(len, rows)):
            return None
        matched = match_sides(sides, *rows)
    tables = matched.champion, matched.candidate
    if not all(map(len, tables)):
        return None
    if all(kinds) and sides[0].context.total.resolved.histogram_class is None:
        return auc.difference(_class_rankings(*tables), matched.paired)
    scores = [_positive_scores(side, rows) for side, rows in zip(sides, tables, strict=True)]
    if scores[0] is None or scores[1] is None:
        return None
    known = [~np.isnan(scores[0]), ~np.isnan(scores[1])]
    if matched.paired:
        known = [known[0] & known[1]] * 2
    first, second = (
        (kept["score"], side.positives(kept), kept.weight)
        for side, rows, score, mask in zip(sides, tables, scores, known, strict=True)
        for kept in [rows.select("label", "weight").replace(score=score).keep(mask)]
    )
    return auc.difference([(first, second)], matched.paired)


def _positive_scores(side: Side, rows: Batch) -> Floats | None:
    if rows.scores is None:
        return side.score(rows)
    name = side.context.total.resolved.histogram_class
    return rows.scores[:, rows.score_classes.index(name)] if name in rows.score_classes else None


def _class_rankings(a: Batch, b: Batch) -> Iterator[tuple[auc.Ranking, auc.Ranking]]:
    """A row that leaves a class out ranks below every row that scores it."""

    def ranked(rows: Batch) -> dict[str, auc.Ranking]:
        assert rows.scores is not None
        scores = np.nan_to_num(rows.scores.T, nan=np.nanmin(rows.scores) - 1)
        if FOUND in rows:
            tags = [name.casefold() for name in rows.score_classes]
            sides = zip(tags, scores, has_tags(rows, tags), strict=True)
            return {tag: (score, true, rows.weight) for tag, score, true in sides}
        label = Names.filled(rows.label, "", rows.size)
        matched = match_classes((*label.values, *rows.score_classes), a.score_classes)
        truth = Names.folded(label.codes, [matched[name] for name in label.values])
        codes = {name: code for code, name in enumerate(truth.values)}
        return {
            matched[name]: (score, truth.codes == codes.get(matched[name], -1), rows.weight)
            for name, score in zip(rows.score_classes, scores, strict=True)
        }

    first, second = ranked(a), ranked(b)
    return ((first[name], second[name]) for name in first if name in second)
