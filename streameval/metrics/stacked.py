"""The headline metrics of all the groups of a stack, in one pass."""

from collections import defaultdict
from collections.abc import Callable
from math import isnan, nan
from types import SimpleNamespace
from typing import Any

import numpy as np

from streameval.batch import Floats
from streameval.metrics import classification, intervals, ranking
from streameval.metrics.contradictions import suspect_groups
from streameval.metrics.counts import class_places
from streameval.metrics.ranking import Rankings
from streameval.metrics.resolved_summary import ResolvedSummary
from streameval.summary import ClassMap, Confusion
from streameval.summary.stack import GROUPS, SummaryStack
from streameval.summary.summary import CONFIDENCE, SINGLE
from streameval.values.answers import INVALID


def headlines(
    stack: SummaryStack, class_map: ClassMap, resolve: Callable[[int], ResolvedSummary]
) -> dict[int, dict[str, Any]]:
    """By group, with the interval of accuracy. A group that must be read by itself is left out."""
    found: dict[int, dict[str, Any]] = {}
    if class_map.nulls or not (sets := _resolved_alike(stack, class_map)):
        return found
    counted = _of_counts(stack.grouped.confusion, class_map)
    for groups in sets:
        resolved = resolve(groups[0])
        if resolved.counts.classes:
            aucs = {}
            if resolved.kind:
                rankings = Rankings.of(stack.grouped.scores[resolved.kind].histograms, None)
                aucs = dict(zip(rankings.classes, ranking.auc(rankings).tolist(), strict=True))
            found |= {at: counted[at] | {"roc_auc": aucs.get(str(at), nan)} for at in groups}
    return found


def _resolved_alike(stack: SummaryStack, class_map: ClassMap) -> list[list[int]]:
    """Sets of groups that agree in all by which `ResolvedSummary` chooses or withholds figures."""
    scores, cut_rows = stack.grouped.scores, np.broadcast_to(stack.grouped.cut_rows, GROUPS)
    single, confidence = (scores[k].sums if k in scores else None for k in (SINGLE, CONFIDENCE))
    rows = np.zeros(GROUPS) if confidence is None else confidence[:, 0]
    traits, suspect = [cut_rows > 0, rows > 0], suspect_groups(stack.grouped, class_map)
    if single is not None:
        traits += [single[:, 0] > 0, single[:, 0] >= rows, single[:, 1] > 0]
    alike, own = defaultdict(list), np.array(traits).T.tolist()
    for group, outcomes in enumerate(stack.outcomes()):
        if outcomes > 0 and not suspect[group] and group not in stack.unstacked:
            alike[tuple(own[group])].append(group)
    return list(alike.values())


def _of_counts(confusion: Confusion, class_map: ClassMap) -> list[dict[str, Any]]:
    classes, labels, predictions = class_places(confusion, class_map)
    group, label, prediction = confusion.grouped_positions()
    label, prediction = labels.take(label), predictions.take(prediction)

    def by_class(of: Any, per_cell: Floats | None) -> Floats:
        sums = np.bincount(group * len(classes) + of, per_cell, GROUPS * len(classes))
        return sums.reshape(GROUPS, -1).astype(float)

    (_, weights, squares), right = confusion.counts, label == prediction
    counts = SimpleNamespace(
        tp=by_class(label, weights * right),
        support=by_class(label, weights),
        predicted=by_class(prediction, weights),
    )
    hits, total = counts.tp.sum(axis=1), counts.support.sum(axis=1)
    occur = (by_class(label, None) + by_class(prediction, None)) > 0
    averaged = occur[:, [name != INVALID for name in classes]].sum(axis=1)
    f1_sum = classification.divide(*classification.f1(counts), 0).sum(axis=1)
    f1_macro = classification.divide(f1_sum, averaged * (total > 0)).tolist()
    accuracy = classification.divide(hits, total).tolist()
    right_squares, all_squares = (
        by_class(label, s).sum(axis=1) for s in (squares * right, squares)
    )
    bounds = intervals.of_shares(hits, right_squares, total, all_squares)
    return [
        {"accuracy": share, "f1_micro": share, "f1_macro": f1}
        | {"accuracy_interval": None if isnan(share) else interval}
        for share, f1, interval in zip(accuracy, f1_macro, bounds, strict=True)
    ]
