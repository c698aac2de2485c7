"""Watches predictions, labelled or not: the rate of each class, and where the scores lie."""

from __future__ import annotations

import numpy as np
import xxhash

from streameval.classes import natural_order
from streameval.drift import explain
from streameval.drift.bank import Bank, Change, Fit, block_for, dispersion
from streameval.drift.calibration import score_column
from streameval.drift.explain import Figure, Rates
from streameval.drift.frame import Family, Frame, Key
from streameval.drift.lens import capped_weights
from streameval.drift.rows import Array, Rows, recode, totals
from streameval.drift.watcher import Watcher
from streameval.metrics.intervals import wilson
from streameval.status import Explanation

METRICS = ("class_rates", "scores")
_QUANTILES = (0.2, 0.5, 0.8)
_PLACES = 32
_PATIENCE = 2e10
_LEAST_BLOCK = 256
_DIRECTIONS = ("up", "down")


def _both_ways(counts: Array, total: Array) -> tuple[Array, Array]:
    losses = np.concatenate([counts, total - counts], axis=2)
    return np.broadcast_to(total, losses.shape), losses


class ClassRates(Family):
    """The rate of each class and then of all new ones, or of groups of classes if there are many.

    Groups go by a hash of the name. Choosing the commonest classes would favour the lucky ones.
    """

    def __init__(self, baseline: Rows, names: list[str], tolerance: float) -> None:
        counts = totals(baseline["prediction"], None)
        seen = sorted((names[code] for code in np.flatnonzero(counts)), key=natural_order)
        self._names, self._place_of = names, np.zeros(0, np.int8)
        self._own = {n: place for place, n in enumerate(seen)} if len(seen) < _PLACES else None
        self.titles: list[str | None] = [*seen, None] if self._own else [None] * _PLACES
        self.keys = [
            Key("class_rates", None, name, f"{place} {way}")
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

    def places(self, rows: Rows) -> Array:
        if new := self._names[len(self._place_of) :]:
            self._place_of = np.append(self._place_of, np.fromiter(map(self._place, new), np.int8))
        return recode(self._place_of, rows["prediction"])

    def subject(self, place: int, rows: Rows) -> str:
        if (name := self.titles[place]) is not None:
            return f"predictions of class {name}"
        codes = rows["prediction"][rows["place"] == place]
        example = f" such as {self._names[np.bincount(codes).argmax()]}" if len(codes) else ""
        return ("new classes" if self._own else "a group of classes") + example

    def tally(self, frame: Frame) -> tuple[Array, Array]:
        return _both_ways(frame.by_class("place", len(self.titles)), frame.total()[..., None])


class ScoreShares(Family):
    """The share of scores above each of a few of the baseline's quantiles."""

    def __init__(self, baseline: Frame, column: str, tolerance: float) -> None:
        self.column, self.tolerance = column, tolerance
        scores = np.sort(baseline.rows[column])
        scores = scores[~np.isnan(scores)]
        self.cuts = scores[(np.array(_QUANTILES) * len(scores)).astype(int)]
        self.keys = [Key("scores", variant=f"{q} {way}") for way in _DIRECTIONS for q in _QUANTILES]

    def tally(self, frame: Frame) -> tuple[Array, Array]:
        scores = frame.rows[self.column]
        missing = np.isnan(scores)
        above = np.stack([frame.total(scores > cut) for cut in self.cuts], axis=2)
        return _both_ways(above, frame.total(~missing if missing.any() else None)[..., None])


class PredictionWatcher(Watcher):
    kind = "prediction"
    full_baseline = 20_000

    def fit(self) -> dict[str, Bank]:
        counts = totals(self.baseline["prediction"], None)
        tolerance = self.settings.prediction_drift_tolerance
        self._rates = ClassRates(self.baseline, self.encoder.classes.names, tolerance)
        column = score_column(self.baseline)
        self._scores: ScoreShares | None = None
        rows = self.view(self.baseline)
        frame = Frame(rows, len(rows))
        families: list[Family] = []
        bursts = dispersion(rows["prediction"] == counts.argmax())
        if not rows.undecided():
            families.append(self._rates)
        if column:
            self._scores = ScoreShares(frame, column, tolerance)
            families.append(self._scores)
            bursts = max(bursts, dispersion(rows[column] > self._scores.cuts[1]))
        # Predictions follow the labels of a file that is sorted by them.
        self.grouped = not self.progress.given and _in_runs(rows["prediction"], counts)
        if self.settings.drift_detector == "none" or self.grouped or not families:
            return {}
        fit = Fit(families, frame, bursts)
        block = block_for(2 * fit.cells, _LEAST_BLOCK)
        return {"predictions": Bank(fit, block, _PATIENCE, self.history.end)}

    def view(self, rows: Rows) -> Rows:
        columns = {"place": self._rates.places(rows)}
        if self._scores and self._scores.column not in rows:
            columns[self._scores.column] = np.full(len(rows), np.nan, np.float32)
        return capped_weights(rows, self.baseline).adding(**columns)

    def fired(self, change: Change, count: int) -> None:
        if self.incidents.open:
            self.incidents.open[0].add(change.key)
        else:
            self.open_incident(change.key, change, count)

    def _share(self, key: Key, rows: Rows) -> tuple[str, Figure]:
        """What a signal counts, and its share of some rows."""
        if key.metric == "scores":
            assert self._scores is not None
            column = self._scores.column
            cut = self._scores.cuts[_QUANTILES.index(float(key.variant.split()[0]))]
            rows = rows.where(~np.isnan(rows[column]))
            subject, event = f"{column}s above {cut:.4g}", rows[column] > cut
        else:
            place = int(key.variant.split()[0])
            subject, event = self._rates.subject(place, rows), rows["place"] == place
        found = Rates.of(rows, event)
        low, high = wilson(found.rate, found.size)
        return subject, Figure(float(found.rate[0]), (float(low[0]), float(high[0])))

    def explain(self, key: Key, onset: int, stop: int) -> Explanation | None:
        window = self.window(onset, stop)
        if not len(window):
            return None
        before, now = self.view(self.baseline), self.view(window)
        (_, old), (subject, new) = (self._share(key, rows) for rows in (before, now))
        mix = explain.changed_shares(before, now, "prediction", self.encoder.classes.names)
        time = self.history.time_at(onset)
        text = f"The share of {subject} went from {old} to {new} "
        text += f"{explain.since('prediction', onset, time)}."
        if mix.keys() - {key.class_name}:
            text += f" Predicted classes: {explain.describe_shares(mix)}."
        figures = (old.value, new.value, old.interval, new.interval)
        return Explanation(text, *figures, onset, time, class_mix=mix)


def _in_runs(codes: Array, counts: Array) -> bool:
    """Whether classes change from row to row far less often than their shares imply."""
    expected = len(codes) * (1 - ((counts / len(codes)) ** 2).sum())
    return bool(expected >= 100 and np.count_nonzero(codes[1:] != codes[:-1]) < 0.6 * expected)
