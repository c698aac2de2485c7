"""The rules of docs/labels.md, one record at a time, in lists. It shares no code with the join."""

from collections import Counter
from dataclasses import dataclass
from math import inf
from typing import Any


@dataclass(eq=False)
class Kept:
    record: Any
    serial: int
    at: float  # its own time, else when it was read
    backlog: bool = False
    aim: float = 0.0
    verdict: Any = None  # of a prediction: the label that stands
    matched: bool = False  # of a label
    open: bool = True

    @property
    def time(self):
        return -inf if self.record.time is None else self.record.time


class Model:
    def __init__(self, waits, assumed, live=True):
        self.waits, self.assumed, self.live = waits, assumed, live
        self.predictions, self.labels = [], []
        self.counts = Counter()
        self.gauges, self.first = {}, {}
        self.newest = {"predictions": -inf, "labels": -inf}
        self.horizons = dict.fromkeys(waits, -inf)
        self.last_prediction_read = None
        self.any_expired = False
        self.models = set()
        self.serial = None  # of the record at hand

    def predict(self, record, serial, now):
        new = Kept(record, serial, now if record.time is None else record.time)
        self.newest["predictions"] = max(self.newest["predictions"], new.at)
        self.last_prediction_read = now
        self.models.add(record.model)
        self.serial = serial
        for old in self._uses(record.id, record.model):
            if old.record.version == record.version and (
                old.time == new.time or -inf in (old.time, new.time)
            ):
                alike = (old.record.prediction, old.record.weight) == (
                    record.prediction,
                    record.weight,
                )
                self.counts["duplicates" if alike else "id_conflict"] += 1
                break
        else:
            self.predictions.append(new)
        self._settle(record.id)

    def label(self, record, serial, now, backlog):
        new = Kept(record, serial, now if record.time is None else record.time)
        new.backlog = backlog and record.time is None
        new.aim, self.serial = new.at, serial
        if record.time is None and not backlog:
            new.aim = self.newest["predictions"]
        elif record.time is None and not self.live:
            new.aim = inf
        self.newest["labels"] = max(self.newest["labels"], new.at)
        if not self._fits_several(new) and self._repeats(new):
            self.counts["duplicates"] += 1
        else:
            self.labels.append(new)
            self.counts["unmatched_labels"] += 1
        self._settle(record.id)

    def _repeats(self, new):
        earlier = [old for old in self._labels(new.record.id) if old.time == new.time]
        if new.record.time is None:
            earlier = [old for old in earlier[-1:] if self._targets(old) == self._targets(new)]
        return any(old.record == new.record for old in earlier)

    def _uses(self, id, model):
        return [p for p in self.predictions if (p.record.id, p.record.model) == (id, model)]

    def _labels(self, id):
        return [label for label in self.labels if label.record.id == id]

    def _fits_several(self, label):
        return label.backlog and any(
            len({p.time for p in self._uses(label.record.id, model) if p.time <= label.aim}) > 1
            for model in self.waits
        )

    def _targets(self, label):
        firm, early = [], []
        for model in self.waits:
            uses = self._uses(label.record.id, model)
            if before := [p.time for p in uses if p.time <= label.aim]:
                firm += [p for p in uses if p.time == max(before)]
                continue
            for first in (p for p in uses if p.time == min(other.time for other in uses)):
                (firm if first.verdict is label else early).append(first)
        age = label.at
        if label.matched and self.any_expired:
            age = min(age, min((p.at for p in firm), default=-inf))
            early = [p for p in early if p.serial == self.serial]
        return {*firm, *(p for p in early if age > self.horizons[p.record.model])}

    def _settle(self, id):
        for label in filter(self._fits_several, self._labels(id)):
            self.labels.remove(label)
            self.counts["matched_labels" if label.matched else "unmatched_labels"] -= 1
            self.counts["id_conflict"] += 1
        targets = {label: self._targets(label) for label in self._labels(id)}
        for label, predictions in targets.items():
            if predictions and not label.matched:
                self.counts.update(matched_labels=1, unmatched_labels=-1)
                label.matched = True
        for prediction in (p for p in self.predictions if p.record.id == id):
            own = [label for label in targets if prediction in targets[label]]
            winner = max(own, key=lambda label: (label.at, label.serial), default=None)
            if winner is prediction.verdict or not (winner or prediction.verdict.open):
                continue
            prediction.verdict = winner
            if self.live and prediction.record.model not in self.assumed:
                self._show(prediction)

    def _show(self, prediction, assumed=None):
        self.gauges.pop(prediction.serial, None)
        label, weight = assumed, prediction.record.weight
        if prediction.verdict:
            record = prediction.verdict.record
            label, weight = record.label, weight if record.weight == 1 else record.weight
        if label:
            self.gauges[prediction.serial] = label, weight
            self.first.setdefault(prediction.serial, (label, weight))

    def advance(self, now):
        running = -inf
        if self.last_prediction_read is not None:
            running = self.newest["predictions"] + now - self.last_prediction_read
        for model in self.models:
            clock = min(running, self.newest["labels"])
            self.horizons[model] = max(self.horizons[model], clock - self.waits[model])
        for prediction in [p for p in self.predictions if p.at <= self.horizons[p.record.model]]:
            self.predictions.remove(prediction)
            self.any_expired = True
            self._show(prediction, self.assumed.get(prediction.record.model))
            self.counts["expired"] += prediction.serial not in self.gauges
        horizon = min(self.newest.values()) - max(self.waits.values())
        for label in [label for label in self.labels if label.at <= horizon]:
            self.labels.remove(label)
            label.open = False
            if not label.matched:
                self.counts.update(expired_labels=1, unmatched_labels=-1)

    def finish(self):
        for prediction in self.predictions:
            self._show(prediction, self.assumed.get(prediction.record.model))

    def totals(self):
        pending = sum(p.serial not in self.gauges for p in self.predictions)
        return dict(self.counts + Counter(evaluated=len(self.gauges), pending=pending))
