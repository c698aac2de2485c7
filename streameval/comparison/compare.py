"""One comparison, from two arms to its verdict."""

from collections.abc import Iterator
from dataclasses import replace
from math import floor, log10

import numpy as np

from streameval.batch import Floats, Ints, NameDictionary
from streameval.comparison import estimates
from streameval.comparison.estimates import Estimate, Share, Totals
from streameval.comparison.groups import Grouping, changed_groups, interval, uneven_split
from streameval.comparison.label_selection import blocks_flagged, depends_on_score
from streameval.comparison.matching import Matched, outcome_count
from streameval.comparison.scores import compare_scores
from streameval.comparison.sides import ClassCodes, Side, Sides, match_sides
from streameval.comparison.tags import compare_tags
from streameval.comparison.verdict import DECIDING, UNDECIDED, DecisionRule
from streameval.comparison.wording import verdict_text
from streameval.metrics.catalogue import TOP_K
from streameval.status import Comparison
from streameval.status.comparisons import VERDICTS, Difference, PairCounts
from streameval.summary.sums import sum_by_key
from streameval.summary.tags import FOUND
from streameval.tasks import task_of

_ALSO_SHOWN = ("precision_binary", "recall_binary")


def compare(champion: Side, candidate: Side, sequential: bool) -> Comparison:
    sides = champion, candidate
    deciding = (*DECIDING, *_task_metrics(sides))
    rule = DecisionRule(candidate.context.settings.drift_tolerance, sequential, deciding)
    comparison = Comparison(
        candidate.arm.model,
        champion.name,
        candidate.name,
        sequential=sequential,
        tolerance=rule.tolerance,
    )
    if reason := next(_reasons_to_withhold(sides), None):
        return replace(comparison, text=f"No verdict. {reason}")
    matched = match_sides(sides, champion.arm.outcomes, candidate.arm.outcomes)
    if not (matched.champion.size and matched.candidate.size):
        reason = (
            "They have no labelled ids in common, and no outcomes from a time when both served."
        )
        return replace(comparison, text=f"No verdict. {reason}")
    counts = outcome_count(matched.champion), outcome_count(matched.candidate)
    comparison = replace(
        comparison,
        paired=matched.paired,
        outcomes=counts[0] if matched.paired else sum(counts),
        champion_outcomes=counts[0],
        candidate_outcomes=counts[1],
        notes=tuple(_notes(sides, matched)),
    )
    found: dict[str, Estimate | None] = {}
    if all(side.context.total.resolved.counts.classes for side in sides):
        comparison, by_class = _compare_classes(comparison, sides, matched, rule)
        found |= by_class | dict(_compare_ranks(sides, matched))
    found["roc_auc"] = compare_scores(sides, matched)
    shown = (*deciding, *_ALSO_SHOWN)
    defined = {key: e for key in shown if (e := found.get(key)) and not np.isnan(e.difference)}
    if not defined.keys() & deciding:
        return replace(comparison, text="No verdict. No metric is defined for both.")
    comparison = _judged(comparison, defined, min(counts), rule)
    if comparison.verdict in ("better", "equivalent") and (name := _one_class(sides, matched)):
        text = f"It is too soon to tell, since every outcome of {name} has the same label."
        return replace(comparison, verdict="undecided", text=text)
    return comparison


def _one_class(sides: Sides, matched: Matched) -> str | None:
    """Until a rare class has occurred, a model that never predicts it looks perfect."""
    for side, rows in zip(sides, (matched.champion, matched.candidate), strict=True):
        if FOUND not in rows and rows.label is not None and not np.ptp(rows.label.codes):
            return side.name
    return None


def _task_metrics(sides: Sides) -> list[str]:
    """The deciding metrics that only some tasks have."""
    first, second = (side.context.total.scoring for side in sides)
    if first.multilabel:
        return ["f1_micro"]
    return [TOP_K[k].key for k in sorted({*first.top_k} & {*second.top_k})]


def _reasons_to_withhold(sides: Sides) -> Iterator[str]:
    if len({side.context.total.scoring.multilabel for side in sides}) > 1:
        yield "Only one of the two is multi-label."
    for side in sides:
        if side.context.withheld:
            yield side.context.withheld
        if not side.arm.outcomes.size:
            yield f"{side.name} has no outcomes yet."
    if (assumed := sides[0].context.settings.assume_label) and blocks_flagged(sides[0], assumed):
        yield (
            f"Nothing that {sides[0].name} flags has had a label other than {assumed!r}, as when "
            "flagged cases are blocked. Label them, or let a weighted sample of them through."
        )
    for side in sides:
        weight = side.arm.outcomes.weight
        weighted = weight is not None and weight.min() < weight.max()
        checked = not weighted and side.context.settings.assume_label is None
        if checked and depends_on_score(side.arm):
            yield (
                f"Which rows get a label depends on the score of {side.name}, which would bias "
                "the comparison. "
                "Give each label a weight of 1 over its chance of review, with --weight-field."
            )


def _notes(sides: Sides, matched: Matched) -> Iterator[str]:
    if matched.note:
        yield matched.note
    if "stands_for" in matched.champion or "stands_for" in matched.candidate:
        rows = matched.champion.size + (0 if matched.paired else matched.candidate.size)
        yield f"The figures and counts are estimated from a random sample of {rows:,} outcomes."
    for side, other in (sides, sides[::-1]):
        service, began = side.arm.service, other.arm.service.first
        if service.missed and (service.missed_until > began or service.missed_until == np.inf):
            yield (
                f"{service.missed:,} outcomes of {side.name} were read before any of {other.name}, "
                "and are left out. --compare keeps them from the start."
            )


def _compare_classes(
    comparison: Comparison, sides: Sides, matched: Matched, rule: DecisionRule
) -> tuple[Comparison, dict[str, Estimate]]:
    classes, a, b = ClassCodes(sides[0]), matched.champion, matched.candidate
    (label_a, guess_a), (label_b, guess_b) = classes.of(sides[0], a), classes.of(sides[1], b)
    names = classes.dictionary.names
    positive = classes.dictionary.codes.get(sides[0].context.class_map.positive or "")
    right = label_a == guess_a, label_b == guess_b
    if matched.paired:
        (label, *guesses), sums = _cells(len(names), a.weight, label_a, guess_a, guess_b)
        found = estimates.paired(label, (guesses[0], guesses[1]), sums[0], sums[1], positive)
        kinds = np.bincount(2 * ~right[1] + ~right[0], a.get("stands_for"), 4).astype(int).tolist()
        comparison = replace(comparison, pairs=PairCounts(kinds[0], kinds[2], kinds[1], kinds[3]))
    else:
        first, second = (
            _totals(len(names), *each)
            for each in ((a.weight, label_a, guess_a), (b.weight, label_b, guess_b))
        )
        found = estimates.unpaired(first, second, positive)
    if FOUND in a:  # The classes above only say whether a row's tags were all right.
        by_tag, by_class = compare_tags(matched, sides[0].context.class_map, rule)
        found = {"accuracy": found["accuracy"], **by_tag}
    else:
        by_class = changed_groups([(names, label_a, label_b)], matched, right, rule)
    slices = list(_slices(matched))
    truths = [] if FOUND in a else [([f"the class {name}" for name in names], label_a, label_b)]
    if not matched.paired and (note := uneven_split([*slices, *truths], matched, comparison)):
        comparison = replace(comparison, notes=(*comparison.notes, note))
    by_slice = changed_groups(slices, matched, right, rule)
    return replace(comparison, classes=by_class, slices=by_slice), found


def _compare_ranks(sides: Sides, matched: Matched) -> Iterator[tuple[str, Estimate]]:
    """Each top-k accuracy that is defined for both."""
    tables, totals = (matched.champion, matched.candidate), [side.context.total for side in sides]
    marks = [task_of(t.scoring).mistakes(rows) for t, rows in zip(totals, tables, strict=True)]
    weights = [np.ones(rows.size) if rows.weight is None else rows.weight for rows in tables]
    for key in marks[0].keys() & marks[1].keys():
        if any(np.isnan(total.metrics[key]) for total in totals):
            continue
        a, b = marks[0][key], marks[1][key]
        if matched.paired:
            weight = weights[0] * ((a >= 0) & (b >= 0))
            shares = Share.of(a == 0, a > 0, weight), Share.of(b == 0, b > 0, weight)
            yield key, estimates.paired_share(*shares, np.square(weight) @ (a != b))
        else:
            shares = Share.of(a == 0, a > 0, weights[0]), Share.of(b == 0, b > 0, weights[1])
            yield key, estimates.unpaired_share(*shares)


def _cells(size: int, weight: Floats | None, *codes: Ints) -> tuple[tuple[Ints, ...], Floats]:
    """Each distinct combination of codes, with the sum of its weights and of their squares."""
    keys = codes[0]
    for each in codes[1:]:
        keys = keys * size + each
    rows = np.ones((1, len(keys))) if weight is None else np.array([weight, weight * weight])
    cells, sums = sum_by_key(keys, rows)
    return np.unravel_index(cells, (size,) * len(codes)), sums[[0, -1]]


def _totals(size: int, weight: Floats | None, label: Ints, guess: Ints) -> tuple[Totals, Totals]:
    (label, guess), (weights, squares) = _cells(size, weight, label, guess)
    return Totals.of(label, guess, weights, size), Totals.of(label, guess, squares, size)


def _slices(matched: Matched) -> Iterator[Grouping]:
    for name, column in matched.champion.slices.items():
        if other := column if matched.paired else matched.candidate.slices.get(name):
            values = NameDictionary()
            codes = values.encode(column), values.encode(other)
            yield [f"{name}={value}" for value in values.names], *codes


def _judged(
    comparison: Comparison, found: dict[str, Estimate], outcomes: int, rule: DecisionRule
) -> Comparison:
    # A report gives each metric its usual 95% interval. Only the overall verdict shares the risk.
    tests = rule.tests(found) if rule.sequential else 1
    metrics = {}
    for key, estimate in found.items():
        difference, margin = estimate.difference, rule.margin(estimate, outcomes, tests)
        metrics[key] = Difference(
            float(estimate.champion),
            float(estimate.candidate),
            float(difference),
            interval(float(difference), float(margin)),
            VERDICTS[int(rule.metric(difference, margin))],
            None if rule.sequential else estimate.p_value,
        )
    verdict, needed = int(rule.overall(found, outcomes)), None
    if verdict == UNDECIDED and (growth := rule.growth_needed(found, outcomes)):
        more = max((growth - 1) * comparison.outcomes, 1)
        needed = int(round(more, 1 - floor(log10(more))))
    comparison = replace(
        comparison, verdict=VERDICTS[verdict], metrics=metrics, outcomes_needed=needed
    )
    deciding = {key: VERDICTS[int(each)] for key, (_, each) in rule.each(found, outcomes).items()}
    return replace(comparison, text=verdict_text(comparison, deciding))
