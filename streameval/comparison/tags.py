"""Differences in the metrics of tags. A row's tags go wrong together, so rows are the trials."""

from typing import NamedTuple

import numpy as np

from streameval.batch import Batch, Floats, Ints, Mask, NameDictionary
from streameval.comparison import estimates
from streameval.comparison.estimates import Estimate, Totals
from streameval.comparison.groups import changed_groups
from streameval.comparison.matching import Matched
from streameval.comparison.verdict import DecisionRule
from streameval.metrics.classification import divide
from streameval.status.comparisons import GroupDifference
from streameval.summary import ClassMap
from streameval.summary.tags import EXTRA, FOUND, MISSED


class _Tags(NamedTuple):
    """The row and the code of each true positive, false positive and false negative."""

    rows: list[Ints]
    codes: list[Ints]
    weight: Floats  # of each row

    def totals(self, size: int, power: int = 1) -> Totals:
        weight, cells = self.weight**power, zip(self.rows, self.codes, strict=True)
        return Totals(*(np.bincount(c, weight[r], size).astype(float) for r, c in cells))

    def pooled(self) -> "_Tags":
        """As one tag, whose F1 is the micro average."""
        return self._replace(codes=list(map(np.zeros_like, self.codes)))

    def effects(self, totals: Totals, mix: Floats) -> Floats:
        """How far each row moves the mean F1, by the delta method."""
        f1, scale = _f1(totals), divide(mix, _half_sizes(totals), 0)
        slopes = scale * (1 - f1), -scale * f1 / 2, -scale * f1 / 2
        cells = zip(self.rows, self.codes, slopes, strict=True)
        sums = [np.bincount(rows, slope[codes], len(self.weight)) for rows, codes, slope in cells]
        return np.asarray(self.weight * np.sum(sums, axis=0))

    def truths(self) -> tuple[Ints, Mask, Batch]:
        """Each true tag, whether it was found, and its weight. Pairs of rows give one order."""
        rows, codes = (np.concatenate(each[::2]) for each in (self.rows, self.codes))
        order = np.lexsort((codes, rows))
        weights = Batch(len(order), weight=self.weight[rows[order]])
        return codes[order], order < len(self.rows[0]), weights


def compare_tags(
    matched: Matched, class_map: ClassMap, rule: DecisionRule
) -> tuple[dict[str, Estimate], tuple[GroupDifference, ...]]:
    """Macro and micro F1, and the tags whose recall changed, as ``class_map`` spells them."""
    tags = NameDictionary()
    a, b = (_coded(rows, tags) for rows in (matched.champion, matched.candidate))
    if not (len(a.rows[0]) + len(a.rows[2]) and len(b.rows[0]) + len(b.rows[2])):
        return {}, ()
    found = {
        "f1_macro": _mean_f1(a, b, len(tags), matched.paired),
        "f1_micro": _mean_f1(a.pooled(), b.pooled(), 1, matched.paired),
    }
    (codes_a, hits_a, rows_a), (codes_b, hits_b, rows_b) = a.truths(), b.truths()
    names = [class_map.tags.get(name, name) for name in tags.names]
    trials = Matched(rows_a, rows_b, matched.paired)
    return found, changed_groups([(names, codes_a, codes_b)], trials, (hits_a, hits_b), rule)


def _coded(rows: Batch, tags: NameDictionary) -> _Tags:
    lists = [rows.lists(name) for name in (FOUND, EXTRA, MISSED)]
    codes = [tags.encode(each.lower_case().names).astype(np.int64) for each in lists]
    weight = np.ones(rows.size) if rows.weight is None else rows.weight
    return _Tags([each.rows() for each in lists], codes, weight)


def _half_sizes(totals: Totals) -> Floats:
    return totals.tp + (totals.fp + totals.fn) / 2


def _f1(totals: Totals) -> Floats:
    return divide(totals.tp, _half_sizes(totals), 0)


def _mean_f1(a: _Tags, b: _Tags, size: int, paired: bool) -> Estimate:
    """Over the tags that occur as truth."""
    totals = a.totals(size), b.totals(size)
    both = Totals(*((first + second) / 2 for first, second in zip(*totals, strict=True)))
    true = both.tp + both.fn > 0
    mix = true / max(int(true.sum()), 1)
    if not paired:
        own = (totals[0], a.totals(size, 2)), (totals[1], b.totals(size, 2))
        apart = estimates.unpaired(*own, None)["f1_macro"]  # as if no two tags shared a row
        effects = np.concatenate([a.effects(totals[0], mix), b.effects(totals[1], mix)])
        return apart._replace(variance=np.maximum(apart.variance, effects @ effects))
    # As for classes, the larger of the variance as found and as if both were equally good.
    changes = (b.effects(own[1], mix) - a.effects(own[0], mix) for own in (totals, (both, both)))
    variance = max(each @ each for each in changes)
    # One outcome can change as many tags as a row usually has.
    sizes = np.bincount(np.concatenate(a.rows[::2]), minlength=len(a.weight))
    usual = divide(np.array((a.weight * sizes) @ (a.weight * sizes)), np.array(a.weight @ sizes), 0)
    step = usual * (divide(mix, _half_sizes(both), 0) @ mix)
    return Estimate(*map(np.array, (_f1(totals[0]) @ mix, _f1(totals[1]) @ mix, variance, step)))
