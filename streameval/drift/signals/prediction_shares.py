"""Signals that need no labels: the rate of each predicted class or tag, and shares of scores."""

from __future__ import annotations

import numpy as np
import xxhash

from streameval.batch import Array, bincount, recode
from streameval.drift.encoding import tag_bits
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.signals.blocks import Blocks, SignalFamily, SignalKey, ratio
from streameval.drift.signals.rates import Rates
from streameval.drift.signals.tasks import tag_totals
from streameval.values.classes import natural_order

QUANTILES = (0.2, 0.5, 0.8)
TAG = "tag"  # begins the variant of a tag's signal
_PLACES = 32
_DIRECTIONS = ("up", "down")


def _both_ways(counts: Array, total: Array) -> tuple[Array, Array]:
    losses = np.concatenate([counts, total - counts], axis=2)
    return np.broadcast_to(total, losses.shape), losses


def _tolerances(rate: Array, least: float, most: float) -> Array:
    """Up and then down: the moves that double or halve the rarer side of each rate."""
    moves = np.tile(np.minimum(rate, 1 - rate), 2)
    moves /= np.where(np.concatenate([rate > 0.5, rate < 0.5]), 2, 1)
    return np.asarray(np.clip(moves, least, most))


class ClassRates(SignalFamily):
    """The rate of each class and then of all new ones, or of groups of classes if there are many.

    Groups go by a hash of the name. The commonest classes are partly so by chance.
    """

    def __init__(self, baseline: CodedRows, names: list[str], tolerance: float) -> None:
        counts = bincount(baseline["prediction"])
        seen = [names[code] for code in np.flatnonzero(counts).tolist()]
        self._names, self._place_of = names, np.zeros(0, np.int8)
        own = sorted(seen, key=natural_order) if len(seen) < _PLACES else []
        self._own = {name: place for place, name in enumerate(own)}
        self.titles: list[str | None] = [*own, None] if own else [None] * _PLACES
        self.keys = [
            SignalKey("class_rates", None, name, f"{place} {way}")
            for way in _DIRECTIONS
            for place, name in enumerate(self.titles)
        ]
        rate = Rates.of_codes(baseline, self.places(baseline), len(self.titles)).rate
        # A rare class of two matters when it doubles or halves. One of many must move further.
        self.tolerance = _tolerances(rate, tolerance / (100 if len(seen) <= 2 else 5), tolerance)
        if self._own:
            # Good and Turing: classes not yet seen are as common as those seen once.
            self.tolerance[len(seen)] = tolerance / 5 + 2 * np.sum(counts == 1) / len(baseline)

    def _place(self, name: str) -> int:
        if self._own:
            return self._own.get(name, len(self._own))
        return xxhash.xxh32_intdigest(name.encode()) % _PLACES

    def places(self, rows: CodedRows) -> Array:
        if new := self._names[len(self._place_of) :]:
            self._place_of = np.append(self._place_of, np.fromiter(map(self._place, new), np.int8))
        return recode(self._place_of, rows["prediction"])

    def subject(self, place: int, rows: CodedRows) -> str:
        if (name := self.titles[place]) is not None:
            return f"predictions of class {name}"
        codes = rows["prediction"][rows["place"] == place]
        example = f" such as {self._names[np.bincount(codes).argmax()]}" if len(codes) else ""
        return ("new classes" if self._own else "a group of classes") + example

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        return _both_ways(blocks.by_class("place", len(self.titles)), blocks.total()[..., None])


def tag_shares(rows: CodedRows, tags: int) -> Rates:
    """Each tag's share of the predictions."""
    return Rates.shares(rows, np.append(tag_bits.predicted_weights(rows), np.zeros(tags))[:tags])


class TagRates(SignalFamily):
    """The rate of each tag that the baseline predicts, and then of predictions with any new one."""

    def __init__(self, baseline: CodedRows, names: list[str], tolerance: float) -> None:
        self._names, shares = names, tag_shares(baseline, len(names))
        seen = sorted(np.flatnonzero(shares.weight).tolist(), key=lambda c: natural_order(names[c]))
        self._codes, self.rate = np.array(seen, int), shares.rate[seen]
        self.keys = [
            SignalKey("class_rates", None, name, f"{TAG} {way}")
            for way in _DIRECTIONS
            for name in (*(names[code] for code in seen), None)
        ]
        self.tolerance = _tolerances(np.append(self.rate, 0), tolerance / 5, tolerance)
        # Good and Turing, as for classes.
        self.tolerance[len(seen)] += 2 * self.rate[self.rate * len(baseline) < 1.5].sum()
        # However many the tags, they get no more false alarms than classes do.
        self.exposure = max(len(seen) / _PLACES, 1.0)

    def has(self, tag: str | None, rows: CodedRows) -> Array:
        """The rows with a tag or, for None, with any new one."""
        if tag is None:
            return tag_bits.has_other_tag(rows, "predicted", self._codes)
        return tag_bits.has_tag(rows, "predicted", self._names.index(tag))

    def most_even(self) -> list[str]:
        """The few tags that are nearest to half of the rows, and so show the rows' order best."""
        return [self._names[c] for c in self._codes[abs(self.rate - 0.5).argsort(stable=True)[:3]]]

    def subject(self, tag: str | None, rows: CodedRows) -> str:
        if tag is not None:
            return f"predictions with the tag {tag}"
        rate = tag_shares(rows, len(self._names)).rate
        rate[self._codes] = 0
        return "predictions with new tags" + (
            f" such as {self._names[rate.argmax()]}" if rate.any() else ""
        )

    def moved_most(self, rows: CodedRows) -> SignalKey | None:
        """Of the signals whose tags are clearly past their tolerance in these rows."""
        now = tag_shares(rows, len(self._names))
        rise = np.append(now.rate[self._codes] - self.rate, 0)
        moves = np.concatenate([rise, -rise])
        rate = np.tile(np.append(self.rate, 0), 2)
        noise = 3 * np.sqrt(ratio(rate * (1 - rate), now.size.max(initial=0)))
        moves[moves <= np.maximum(self.tolerance, noise)] = 0
        return self.keys[moves.argmax()] if moves.any() else None

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        tagged = tag_totals(blocks, "precision", int(self._codes.max(initial=0)) + 1)[0]
        new = blocks.total(self.has(None, blocks.rows))[..., None]
        counts = np.concatenate([tagged[..., self._codes], new], axis=2)
        return _both_ways(counts, blocks.total()[..., None])


class ScoreShares(SignalFamily):
    """The share of scores above each of a few quantiles of a sample."""

    def __init__(self, sample: Array, column: str, tolerance: float) -> None:
        self.column, self.tolerance = column, tolerance
        scores = np.sort(sample)
        self.cuts = scores[(np.array(QUANTILES) * len(scores)).astype(int)]
        self.keys = [
            SignalKey("scores", variant=f"{q} {way}") for way in _DIRECTIONS for q in QUANTILES
        ]

    def count_trials(self, blocks: Blocks) -> tuple[Array, Array]:
        scores = blocks.rows[self.column]
        missing = np.isnan(scores)
        above = np.stack([blocks.total(scores > cut) for cut in self.cuts], axis=2)
        return _both_ways(above, blocks.total(~missing if missing.any() else None)[..., None])
