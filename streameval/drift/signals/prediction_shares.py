"""Signals that need no labels: the rate of each predicted class, and shares of scores."""

from __future__ import annotations

import numpy as np
import xxhash

from streameval.batch import Array, bincount, recode
from streameval.drift.encoding.coded_rows import CodedRows
from streameval.drift.signals.blocks import Blocks, SignalFamily, SignalKey
from streameval.drift.signals.rates import Rates
from streameval.values.classes import natural_order

QUANTILES = (0.2, 0.5, 0.8)
_PLACES = 32
_DIRECTIONS = ("up", "down")


def _both_ways(counts: Array, total: Array) -> tuple[Array, Array]:
    losses = np.concatenate([counts, total - counts], axis=2)
    return np.broadcast_to(total, losses.shape), losses


class ClassRates(SignalFamily):
    """The rate of each class and then of all new ones, or of groups of classes if there are many.

    Groups go by a hash of the name. Choosing the commonest classes would favour the lucky ones.
    """

    def __init__(self, baseline: CodedRows, names: list[str], tolerance: float) -> None:
        counts = bincount(baseline["prediction"])
        seen = sorted((names[code] for code in np.flatnonzero(counts)), key=natural_order)
        self._names, self._place_of = names, np.zeros(0, np.int8)
        self._own = {n: place for place, n in enumerate(seen)} if len(seen) < _PLACES else None
        self.titles: list[str | None] = [*seen, None] if self._own else [None] * _PLACES
        self.keys = [
            SignalKey("class_rates", None, name, f"{place} {way}")
            for way in _DIRECTIONS
            for place, name in enumerate(self.titles)
        ]
        rate = Rates.shares(baseline, self.places(baseline), len(self.titles)).rate
        # A rare class of two matters when it doubles or halves. One of many must move further.
        moves = np.tile(np.minimum(rate, 1 - rate), 2)
        moves /= np.where(np.concatenate([rate > 0.5, rate < 0.5]), 2, 1)
        self.tolerance = np.clip(moves, tolerance / (100 if len(seen) <= 2 else 5), tolerance)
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

    def tally(self, frame: Blocks) -> tuple[Array, Array]:
        return _both_ways(frame.by_class("place", len(self.titles)), frame.total()[..., None])


class ScoreShares(SignalFamily):
    """The share of scores above each of a few quantiles of a sample."""

    def __init__(self, sample: Array, column: str, tolerance: float) -> None:
        self.column, self.tolerance = column, tolerance
        scores = np.sort(sample)
        self.cuts = scores[(np.array(QUANTILES) * len(scores)).astype(int)]
        self.keys = [
            SignalKey("scores", variant=f"{q} {way}") for way in _DIRECTIONS for q in QUANTILES
        ]

    def tally(self, frame: Blocks) -> tuple[Array, Array]:
        scores = frame.rows[self.column]
        missing = np.isnan(scores)
        above = np.stack([frame.total(scores > cut) for cut in self.cuts], axis=2)
        return _both_ways(above, frame.total(~missing if missing.any() else None)[..., None])
