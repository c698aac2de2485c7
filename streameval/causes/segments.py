"""Finds the conditions on one or two fields that hold the errors.

Half of the rows choose a segment, by a beam search over every value and range. The other half must
confirm it. With rows from before an onset, what counts is the rise in errors; without, their rate.
Several segments that failed together are chosen together, since each would hide the others' rise.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from streameval.batch import Floats, Mask
from streameval.causes.binning import FIRST_TEXT, MISSING, Binned
from streameval.status import Condition

_LISTED = 3
_BEAM = 6
_UNION_BEAM, _MOST_TOGETHER = 3, 8
_SURE = 3.5  # standard errors, on the confirming rows
_NEEDED = 2.5  # for each of two conditions
_STANDS_OUT = 1.5
_LEAST_SHARE = 0.15  # of the extra errors
_MOST_OF_THE_SHARE = 0.75
_FEWEST_ROWS, _SMALLEST, _LARGEST = 15, 0.005, 0.8
_COMPLEXITY = 0.04  # of a segment's gain, for a range's second end or one more condition

# A field, and the first and last of its slots.
Term = tuple[int, int, int]
Terms = tuple[Term, ...]  # a segment, whose rows meet them all


class FoundSegment(NamedTuple):
    where: tuple[Condition, ...]
    rows: Mask
    share: float
    weight: float
    before: float  # error rates
    now: float


def _share(found: list[FoundSegment]) -> float:
    return sum(each.share for each in found)


class _ErrorRise(NamedTuple):
    before: float
    now: float
    variance: float
    weight: float

    @property
    def size(self) -> float:
        return self.now - self.before


class SegmentSearch:
    def __init__(self, binned: Binned, wrong: Mask, now: Mask, weights: Floats) -> None:
        """Rows that are not ``now`` are the reference. Those of weight 0 take no part."""
        self._binned, self._weights = binned, weights
        self._groups = 2 * now.astype(np.int64) + wrong
        self._usable = weights > 0
        self._compares = bool((self._usable & ~now).any())
        self._choosing = np.random.default_rng(0).random(len(now)) < 0.5
        in_group = self._groups == np.arange(4)[:, None]
        self._powers = np.array([in_group * weights, in_group * weights**2])
        self._totals, squares = self._sums(self._usable)
        self._row_weight = self._totals[2:].sum() / max(np.count_nonzero(self._usable & now), 1)
        self._heaviest = (squares / np.maximum(self._totals, 1e-300)).reshape(2, 2).max(axis=1)
        self._whole = self._rise(self._usable)
        self._list_ranges()

    @property
    def rose_clearly(self) -> bool:
        """Whether there are rows enough to have found a segment, had there been one."""
        return self._whole.size > 2 * _SURE * math.sqrt(self._whole.variance)

    def _list_ranges(self) -> None:
        binned, start = self._binned, self._binned.first_number
        first, last = np.triu_indices(binned.slots - start)
        singles = np.array([MISSING, *range(FIRST_TEXT, start)])
        self._first, self._last = (np.append(singles, each + start) for each in (first, last))
        ends = start - 1 + np.array([len(each.points) for each in binned.fields])[:, None]
        bounded = (self._first > start) & (self._last < ends) & (self._first < self._last)
        self._discount = (1 - _COMPLEXITY * bounded) * (self._last <= ends)

    def find(self, moved: Collection[str] = (), without: str | None = None) -> list[FoundSegment]:
        """The strongest segment, then the strongest among the other rows, and so on.

        A field that has ``moved`` no longer picks out the same rows. So it serves only by one of
        its values, such as a new one, and only if other fields do badly.
        """
        names = [each.field for each in self._binned.fields]
        allowed = np.array([name != without for name in names], bool)
        stable = np.array([name not in moved for name in names], bool)
        found: list[FoundSegment] = []
        rest = self._usable
        while len(found) < _LISTED and allowed.any():
            best = self._confirmed(rest, allowed & stable)
            if not (found or stable.all()) and _share(best) < _MOST_OF_THE_SHARE:
                rival = self._confirmed(rest, allowed)
                if all("value" in c or c["field"] not in moved for f in rival for c in f.where):
                    best = max(best, rival, key=_share)
            if not best or (self._compares and _share(best) < _LEAST_SHARE):
                break
            found += best
            rest = rest & ~np.logical_or.reduce([each.rows for each in best])
            if not self._compares and "low" in best[0].where[0]:
                # The next weakest would be a wider range around this one.
                allowed[names.index(best[0].where[0]["field"])] = False
        # Where other rows improved, segments can hold more than the net extra errors.
        whole = max(_share(found), 1)
        return [each._replace(share=each.share / whole) for each in found[:_LISTED]]

    def _confirmed(self, rest: Mask, fields: Mask) -> list[FoundSegment]:
        """The best candidate that the other half of the rows bears out, if any."""
        held_out = rest & ~self._choosing
        for segments in self._candidates(rest & self._choosing, fields):
            masks = [np.logical_and.reduce(list(map(self._mask, terms))) for terms in segments]
            if not self._stands_out(union := np.logical_or.reduce(masks), held_out, _SURE):
                continue
            found, left = [], rest
            for terms, rows in zip(segments, masks, strict=True):
                if self._stands_out(rows, held_out & (~union | rows & left), _NEEDED) and (
                    len(terms) == 1 or all(self._narrows(rows, rest & self._mask(t)) for t in terms)
                ):
                    found.append(self._found(terms, rows, left))
                    left = left & ~rows
            if len(found) > len(segments) / 2:
                return sorted(found, key=lambda each: -each.share)
        return []

    def _found(self, terms: Terms, rows: Mask, unclaimed: Mask) -> FoundSegment:
        rise, own = self._rise(rows & unclaimed), self._rise(rows & self._usable)
        extra = max(self._whole.size * self._whole.weight, 1e-300)
        where = tuple(self._binned.condition(*term) for term in terms)
        return FoundSegment(
            where, rows, rise.size * rise.weight / extra, own.weight, own.before, own.now
        )

    def _narrows(self, rows: Mask, wider: Mask) -> bool:
        """Whether a second condition is needed, and loses few errors beyond any general rise."""
        own, whole = self._rise(rows & wider), self._rise(wider)
        general = max(self._rise(self._usable & ~rows).size, 0)
        kept, extra = ((each.size - general) * each.weight for each in (own, whole))
        needed = self._stands_out(rows, wider & ~self._choosing, _NEEDED)
        return needed and (kept >= _MOST_OF_THE_SHARE * extra or not self._compares)

    def _stands_out(self, rows: Mask, among: Mask, errors: float) -> bool:
        own, others = self._rise(rows & among), self._rise(~rows & among)
        if not own.weight or not others.weight:
            return False
        factor = _STANDS_OUT
        if self._compares:
            # A general fall may multiply each error rate, or flip a share of all answers.
            multiplied = own.before / max(others.before, 1e-3)
            flipped = (1 - 2 * own.before) / max(1 - 2 * others.before, 0.1)
            factor = max(factor, 1.2 * min(max(multiplied, flipped), 5))
        beyond = own.size - factor * max(others.size, 0)
        return beyond > errors * math.sqrt(own.variance + factor**2 * others.variance)

    def _sums(self, rows: Mask) -> Floats:
        """The weights and their squares: of right and wrong rows before the onset, then since."""
        return np.asarray(self._powers @ rows.astype(float))

    def _rise(self, rows: Mask) -> _ErrorRise:
        sums, squares = self._sums(rows)
        is_new = self._is_new(sums, self._totals)
        rates, variance = [0.0, 0.0], 0.0
        for period in (0, 1) if self._compares else (1,):
            right, wrong = (self._totals if is_new and not period else sums)[2 * period :][:2]
            if total := right + wrong:
                rates[period] = rate = float(wrong / total)
                spread = squares[2 * period] * rate**2 + squares[2 * period + 1] * (1 - rate) ** 2
                # Half a row more, since a few rows that all agree prove little.
                variance += (spread + self._heaviest[period] ** 2 / 2) / total**2
        return _ErrorRise(rates[0], rates[1], float(variance), float(sums[2:].sum()))

    @staticmethod
    def _is_new(sums: Floats, totals: Floats) -> Mask:
        """Rows of a kind that was rare before are compared with all the earlier rows."""
        before, now = sums[..., 0] + sums[..., 1], sums[..., 2] + sums[..., 3]
        return np.asarray(before * totals[2:].sum() < 0.2 * now * totals[:2].sum())

    def _mask(self, term: Term) -> Mask:
        field, first, last = term
        return np.asarray(self._binned.codes[field] - np.uint8(first) <= last - first)

    def _candidates(self, rows: Mask, fields: Mask) -> Iterator[list[Terms]]:
        """The best pair and the best union, if they beat the best single condition; then that."""
        totals = self._sums(rows)[0]
        if not totals[2:].all():
            return
        singles = self._best(rows, totals, fields)
        if not singles:
            return
        pairs: list[tuple[float, list[Terms]]] = []
        for _, term in singles[:_BEAM]:
            for _, second in self._best(rows & self._mask(term), totals, fields, term[0])[:1]:
                only = np.arange(len(fields)) == term[0]
                [(gain, first), *_] = self._best(rows & self._mask(second), totals, only)
                pairs.append((gain * (1 - _COMPLEXITY), [(first, second)]))
        seeds = singles[:_UNION_BEAM] if self._compares else []
        unions = [self._union(*seed, rows, totals, fields) for seed in seeds]
        best = sorted((max(each) for each in (pairs, unions) if each), reverse=True)
        yield from (segments for gain, segments in best if gain > singles[0][0])
        yield [(singles[0][1],)]

    def _union(
        self, gain: float, term: Term, rows: Mask, totals: Floats, fields: Mask
    ) -> tuple[float, list[Terms]]:
        """Add the best condition of the other rows, for as long as that raises the gain."""
        segments: list[Terms] = [(term,)]
        while len(segments) < _MOST_TOGETHER:
            rows = rows & ~self._mask(term)
            if not (found := self._best(rows, self._sums(rows)[0], fields)):
                break
            term = found[0][1]
            inside = totals - self._sums(rows & ~self._mask(term))[0]
            wider = float(self._gains(inside, totals)) * (1 - _COMPLEXITY) ** len(segments)
            if wider <= gain:
                break
            gain, segments = wider, [*segments, (term,)]
        return gain, segments

    def _best(
        self, rows: Mask, totals: Floats, fields: Mask, without: int = -1
    ) -> list[tuple[float, Term]]:
        """Each field's best condition among these rows, with its gain, the best first."""
        which = np.flatnonzero(fields & (np.arange(len(fields)) != without))
        places = np.flatnonzero(rows)
        sums = self._binned.sums(places, self._groups[places], 4, self._weights[places], which)
        below = np.zeros((len(which), self._binned.slots + 1, 4))
        sums.cumsum(axis=1, out=below[:, 1:])
        gains = self._gains(below.take(self._last + 1, 1) - below.take(self._first, 1), totals)
        gains *= self._discount[which]
        best = gains.argmax(axis=1) if len(which) else which
        found = [
            (float(gain[at]), (field, int(self._first[at]), int(self._last[at])))
            for field, gain, at in zip(which.tolist(), gains, best, strict=True)
        ]
        return sorted((each for each in found if each[0] > 0), reverse=True)

    def _gains(self, inside: Floats, totals: Floats) -> Floats:
        """The square of how far each candidate's rise passes that of the other rows, in errors."""
        outside = totals - inside
        with np.errstate(all="ignore"):
            weight, others = inside[..., 2] + inside[..., 3], outside[..., 2] + outside[..., 3]
            contrast = inside[..., 3] / weight - outside[..., 3] / others
            variance = self._heaviest[1] * (1 / weight + 1 / others)
            if self._compares:
                is_new = self._is_new(inside, totals)
                earlier = np.where(is_new, totals[:2].sum(), inside[..., 0] + inside[..., 1])
                rest = outside[..., 0] + outside[..., 1]
                contrast -= np.where(is_new, totals[1], inside[..., 1]) / earlier
                contrast += outside[..., 1] / rest
                variance += self._heaviest[0] * (1 / earlier + 1 / rest) / 2
            whole = totals[2:].sum()
            least = max(_SMALLEST * whole, _FEWEST_ROWS * self._row_weight)
            fits = (weight >= least) & (weight <= _LARGEST * whole) & (contrast > 0)
            return np.where(fits & (variance > 0), contrast**2 / variance, 0.0)
