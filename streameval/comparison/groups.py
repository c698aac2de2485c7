"""The classes and slices in which a candidate is surely right more or less often."""

from collections.abc import Sequence

import numpy as np

from streameval.batch import Array, Floats, Ints, Mask
from streameval.comparison.estimates import Share, paired_share, unpaired_share
from streameval.comparison.matching import Matched
from streameval.comparison.verdict import BETTER, WORSE, DecisionRule
from streameval.status.comparisons import Comparison, GroupDifference

MOST_GROUPS = 10  # of gains, and of losses
# A group's shares of the two sides are uneven if this far apart, beyond so many standard errors.
_UNEVEN, _STANDARD_ERRORS = 0.02, 5

# Each group's name, and the group of each of the champion's and the candidate's rows, or -1.
Grouping = tuple[Sequence[str], Ints, Ints]


def changed_groups(
    groupings: Sequence[Grouping], matched: Matched, right: tuple[Mask, Mask], rule: DecisionRule
) -> tuple[GroupDifference, ...]:
    """Strongest first. All the groups share the risk of a false verdict."""
    tests = sum(len(names) for names, *_ in groupings)
    weights = matched.champion.weight, matched.candidate.weight
    found: list[tuple[float, GroupDifference]] = []
    for names, *codes in groupings:
        size = len(names)
        if matched.paired:
            kinds = 2 * right[0].view(np.int8) + right[1]
            cells = _sums_by_kind(codes[0], kinds, 4, weights[0], size)
            rows, sums, squares = cells.reshape(3, 2, 2, size)
            a, b = (Share(*sums.sum(other)[::-1], *squares.sum(other)[::-1]) for other in (1, 0))
            estimate = paired_share(a, b, squares[0, 1] + squares[1, 0])
            outcomes = fewest = rows.sum(axis=(0, 1))
        else:
            sides = [
                _sums_by_kind(group, hit, 2, weight, size)
                for group, hit, weight in zip(codes, right, weights, strict=True)
            ]
            estimate = unpaired_share(
                *(Share(*sums[::-1], *squares[::-1]) for _, sums, squares in sides)
            )
            counts = [rows.sum(axis=0) for rows, *_ in sides]
            outcomes, fewest = counts[0] + counts[1], np.minimum(*counts)
        difference, margin = estimate.difference, rule.margin(estimate, fewest, tests)
        differs = np.isin(rule.metric(difference, margin), (BETTER, WORSE))
        for at in np.flatnonzero(differs).tolist():
            before, after, change = (
                float(each[at]) for each in (estimate.champion, estimate.candidate, difference)
            )
            bounds = interval(change, float(margin[at]))
            group = GroupDifference(names[at], int(outcomes[at]), before, after, change, bounds)
            found.append((abs(difference[at]) - margin[at], group))
    ordered = [group for _, group in sorted(found, key=lambda each: -each[0])]
    kept = [[g for g in ordered if (g.difference > 0) == gain][:MOST_GROUPS] for gain in (0, 1)]
    return tuple(group for group in ordered if group in kept[group.difference > 0])


def uneven_split(
    groupings: Sequence[Grouping], matched: Matched, comparison: Comparison
) -> str | None:
    """A note on the group that best shows that the sides had different traffic, if one does."""
    worst, note = _UNEVEN, None
    for names, *codes in (each for each in groupings if each[0]):
        shares = []
        for group, rows in zip(codes, (matched.champion, matched.candidate), strict=True):
            weight = np.ones(rows.size) if rows.weight is None else rows.weight
            sums, squares = (np.bincount(group + 1, w, len(names) + 1) for w in (weight, weight**2))
            parts = np.array([sums, sums.sum() - sums, squares, squares.sum() - squares], float)
            shares.append(Share(*parts[:, 1:]))
        estimate = unpaired_share(*shares)
        excess = abs(estimate.difference) - _STANDARD_ERRORS * np.sqrt(estimate.variance)
        if excess[at := excess.argmax()] > worst:
            worst = excess[at]
            note = (
                "Traffic does not look split at random, which may explain any difference: "
                f"{names[at]} is {estimate.champion[at]:.0%} of {comparison.champion}'s outcomes, "
                f"and {estimate.candidate[at]:.0%} of {comparison.candidate}'s."
            )
    return note


def interval(difference: float, margin: float) -> tuple[float, float]:
    return max(difference - margin, -1.0), min(difference + margin, 1.0)


def _sums_by_kind(group: Ints, kind: Array, kinds: int, weight: Floats | None, size: int) -> Floats:
    """The rows, weights and squared weights of each kind of row in each group."""
    places = np.multiply(kind, size + 1, dtype=np.int64) + group + 1
    sums = [np.bincount(places, None, kinds * (size + 1)).astype(float)] * 3
    if weight is not None:
        sums[1:] = (np.bincount(places, each, len(sums[0])) for each in (weight, weight * weight))
    return np.array(sums).reshape(3, kinds, size + 1)[..., 1:]
