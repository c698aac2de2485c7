"""Watches predictions, labelled or not: the rate of each class, and where the scores lie."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from streameval.classes import natural_order
from streameval.drift import explain
from streameval.drift.bank import Bank, Change, Fit, block_for, dispersion
from streameval.drift.calibration import score_column
from streameval.drift.explain import Figure, Rates
from streameval.drift.frame import Family, Frame, Key, ratio
from streameval.drift.lens import capped_weights
from streameval.drift.rows import Array, Rows
from streameval.drift.watcher import Watcher
from streameval.metrics.intervals import wilson
from streameval.status import Explanation

METRICS = ("class_rates", "scores")
_QUANTILES = (0.2, 0.5, 0.8)
_MAX_CLASSES = 200
_PATIENCE = 2e10
_LEAST_BLOCK = 128
_DIRECTIONS = ("up", "down")


def _both_ways(counts: Array, total: Array) -> tuple[Array, Array]:
    losses = np.concatenate([counts, total - counts], axis=2)
    return np.broadcast_to(total, losses.shape), losses


class ClassRates(Family):
    """The last of the rates is that of all other classes, which is where a new class shows."""

    def __init__(self, baseline: Frame, classes: Sequence[str], tolerance: float) -> None:
        names = [*classes, None]
        self.keys = [Key("class_rates", None, name, way) for way in _DIRECTIONS for name in names]
        self._classes = len(names)
        rate = ratio(baseline.by_class("place", len(names)), baseline.total()[..., None])[0, 0]
        # A rare class of two matters when it doubles or halves. One of many must move further.
        least = tolerance / (100 if len(classes) <= 2 else 5)
        moves = np.concatenate([np.minimum(rate, 1 - rate)] * 2)
        moves /= np.where(np.concatenate([rate > 0.5, rate < 0.5]), 2, 1)
        self.tolerance = np.clip(moves, least, tolerance)
        self.tolerance[len(classes)] = max(self.tolerance[len(classes)], tolerance / 5)

    def tally(self, frame: Frame) -> tuple[Array, Array]:
        return _both_ways(frame.by_class("place", self._classes), frame.total()[..., None])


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
        counts = np.bincount(self.baseline["prediction"])
        names = self.encoder.classes.names
        used = sorted(np.flatnonzero(counts).tolist(), key=lambda c: (-counts[c], names[c]))
        codes = sorted(used[:_MAX_CLASSES], key=lambda code: natural_order(names[code]))
        self._place_of = np.full(len(counts) + 1, len(codes))
        self._place_of[codes] = np.arange(len(codes))
        column = score_column(self.baseline)
        self._scores: ScoreShares | None = None
        rows = self.view(self.baseline)
        frame, tolerance = Frame(rows, len(rows)), self.settings.prediction_drift_tolerance
        families: list[Family] = []
        bursts = dispersion(rows["prediction"] == used[0])
        if not rows.undecided():
            families.append(ClassRates(frame, [names[code] for code in codes], tolerance))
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
        columns = {"place": self._place_of.take(rows["prediction"], mode="clip")}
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
            rows = rows.take(~np.isnan(rows[column]))
            subject, event = f"{column}s above {cut:.4g}", rows[column] > cut
        elif key.class_name is None:
            subject, event = "new or rare classes", rows["place"] == self._place_of[-1]
        else:
            subject = f"predictions of class {key.class_name}"
            event = rows["prediction"] == self.encoder.classes.codes[key.class_name]
        found = Rates.of(rows, event)
        low, high = wilson(found.rate, found.size)
        return subject, Figure(float(found.rate[0]), (float(low[0]), float(high[0])))

    def explain(self, key: Key, onset: int, stop: int) -> Explanation | None:
        window = self.window(onset, stop)
        if not len(window):
            return None
        before, now = self.view(self.baseline), self.view(window)
        (subject, old), (_, new) = (self._share(key, rows) for rows in (before, now))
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
