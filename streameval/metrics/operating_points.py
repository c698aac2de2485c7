"""Thresholds that meet a target, and the figures of flagging every score from there upwards.

A threshold always lies between two bins of the score histogram, so using it gives exactly the
stated figures. It is the shortest decimal that does.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from decimal import ROUND_FLOOR, Decimal
from math import isnan, nan
from typing import Any

import numpy as np

from streameval.batch import Floats, Ints
from streameval.metrics.classification import divide
from streameval.metrics.intervals import rows_per_weight, wilson
from streameval.metrics.resolved_summary import ResolvedSummary
from streameval.status import Interval
from streameval.summary.score_keys import key_scores, lowest_scores, score_keys

FIGURES = ("precision", "recall", "fpr", "flagged")

_ROUNDING = 1e-12
# A bin this narrow, for its score, holds only one value.
_ONE_VALUE = 1e-9


@dataclass(frozen=True)
class OperatingPoint:
    """Its figures are NaN if the target cannot be reached. ``nearest`` is then the best."""

    at: str
    threshold: float = nan
    precision: float = nan
    recall: float = nan
    fpr: float = nan
    flagged: float = nan  # the share of all rows
    intervals: dict[str, Interval] = field(default_factory=dict)
    nearest: OperatingPoint | None = None
    note: str | None = None

    @property
    def reachable(self) -> bool:
        return not isnan(self.threshold)

    def to_dict(self) -> dict[str, Any]:
        plain = {
            k: None if isinstance(v, float) and isnan(v) else v for k, v in asdict(self).items()
        }
        return plain | {
            "reachable": self.reachable,
            "intervals": {key: list(bounds) for key, bounds in self.intervals.items()},
            "nearest": self.nearest and self.nearest.to_dict(),
        }


def target_name(key: str, value: float) -> str:
    """
    >>> target_name("recall", 1.0), target_name("fpr", 0.001)
    ('recall=1', 'fpr=0.001')
    """
    return f"{key}={float(value)!r}".removesuffix(".0")


class Cuts:
    """Every way to cut one class's scores. Cut ``n`` flags the ``n`` highest bins."""

    def __init__(self, resolved: ResolvedSummary, name: str) -> None:
        assert resolved.scores is not None
        self._histogram, rankings = resolved.scores.histograms[name], resolved.rankings
        place = rankings.classes.index(name)
        self.negatives, self.positives = rankings.sizes[:, place].tolist()
        self.false, self.true = np.pad(
            self._histogram.counts[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0))
        )
        self._rows_per_weight = rows_per_weight(resolved)[:, place]
        flagged = self.false + self.true
        self.figures = {
            "precision": divide(self.true, flagged),
            "recall": (self.true / self.positives).clip(max=1),
            "fpr": (self.false / self.negatives).clip(max=1),
            "flagged": (flagged / (self.negatives + self.positives)).clip(max=1),
        }

    def at(self, key: str, value: float) -> OperatingPoint:
        name = target_name(key, value)
        if key == "threshold":
            return self._point(name, *self.cut_at(value))
        figure, at_least = self.figures[key], key in ("precision", "recall")
        slack = _ROUNDING * value
        met = figure >= value - slack if at_least else figure <= value + slack
        met[0] = False  # Flagging nothing is no answer.
        if met.any():
            if key == "flagged":
                return self._point(name, int(np.flatnonzero(met)[-1]))
            # Of the cuts that find the most positives, the first flags the fewest negatives.
            best = met if key == "recall" else np.where(met, self.true, -1)
            return self._point(name, int(best.argmax()))
        ranked = np.nan_to_num(figure[1:], nan=-1) * (1 if at_least else -1)
        best = np.where(ranked == ranked.max(), self.true[1:], -1)
        nearest = self._point(name, 1 + int(best.argmax()))
        note = (
            f"{name} cannot be reached. The {'highest' if at_least else 'lowest'} is "
            f"{getattr(nearest, key):.4g}, at threshold {nearest.threshold!r}."
        )
        nearest = replace(nearest, at=target_name("threshold", nearest.threshold))
        return OperatingPoint(name, nearest=nearest, note=note)

    def cut_at(self, threshold: float) -> tuple[int, float | None]:
        """A threshold inside a bin moves down to the bin's edge, since the bin cannot be split."""
        keys, shift = self._histogram.keys, self._histogram.shift
        key = int(score_keys(np.array([threshold]))[0]) >> shift
        below = int(keys.searchsorted(key))
        if below < len(keys) and keys[below] == key:
            edge = float(lowest_scores(np.array([key << shift]))[0])
            if threshold - edge > _ONE_VALUE * min(abs(threshold), abs(1 - threshold)) and shift:
                return len(keys) - below, None
        return len(keys) - below, threshold

    def thresholds(self, cuts: Ints) -> list[float]:
        """For cuts that flag something."""
        keys, shift = self._histogram.keys, self._histogram.shift
        first = len(keys) - cuts
        edges = np.concatenate([keys[first], np.where(first, keys[first - 1] + 1, keys[0])])
        highest, lowest = np.split(lowest_scores(edges << shift), 2)
        lowest = np.where(first, lowest, highest - np.abs(highest))
        if shift:
            # Neighbouring bins meet at a binary fraction. The few floats under it share its key.
            edge = key_scores(keys[first] << shift)
            meet = (lowest == highest) & (score_keys(edge) == keys[first] << shift)
            highest = np.where(meet, edge, highest)
        # Beside 32-bit scores, NumPy rounds the threshold to 32 bits, which must not cross one.
        with np.errstate(over="ignore"):
            narrow = lowest.astype(np.float32)
            narrow = np.where(narrow < lowest, np.nextafter(narrow, np.float32("inf")), narrow)
        lowest = np.where(narrow <= highest, narrow, lowest)
        return list(map(_shortest, lowest.tolist(), highest.tolist()))

    def _point(self, name: str, cut: int, threshold: float | None = None) -> OperatingPoint:
        if threshold is None:
            (threshold,) = self.thresholds(np.array([cut]))
        figures = {key: float(self.figures[key][cut]) for key in FIGURES}
        low, high = wilson(np.array(list(figures.values())), self._rows(cut))
        intervals = {
            key: (float(low[place]), float(high[place]))
            for place, key in enumerate(FIGURES)
            if not isnan(figures[key])
        }
        precision, recall, fpr, flagged = figures.values()
        return OperatingPoint(name, threshold, precision, recall, fpr, flagged, intervals)

    def _rows(self, cut: int) -> Floats:
        """The unweighted rows that each figure is worth."""
        per_weight = self._rows_per_weight
        totals, flagged = np.array(
            [[self.negatives, self.positives], [self.false[cut], self.true[cut]]]
        )
        # A few flagged negatives may all be missing by chance, so precision leans on their weight.
        share = (flagged[1] * per_weight[1] + 1) / (flagged @ per_weight + 2)
        precise = flagged.sum() / (share / per_weight[0] + (1 - share) / per_weight[1])
        every = totals.sum() ** 2 / (totals / per_weight).sum()
        return np.array([precise, *(totals * per_weight)[::-1], every])


def _shortest(low: float, high: float) -> float:
    """The number with the fewest digits between two others, both included.

    >>> _shortest(0.99999312, 0.99999471), _shortest(0.25, 0.25), _shortest(-3.7, 0.2)
    (0.999994, 0.25, 0.0)
    """
    if low <= 0 <= high:
        return 0.0
    exact = Decimal(repr(high))
    for digits in range(17):
        unit = Decimal(1).scaleb(exact.adjusted() - digits)
        if (rounded := float(exact.quantize(unit, ROUND_FLOOR))) >= low:
            return rounded
    return high


def why_no_cuts(resolved: ResolvedSummary, positive: str | None) -> str:
    if positive is not None:
        return f"There is no score for the class {positive!r}, or no outcome of it and of another."
    if len(resolved.rankings.classes) > 1:
        return "An operating point belongs to one class; name it with --positive."
    return "An operating point needs a score, and outcomes of the positive class and of another."
