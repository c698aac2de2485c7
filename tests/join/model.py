"""The rules of docs/labels.md, one record at a time, in lists. It shares no code with the join."""

from bisect import bisect
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from math import inf
from typing import Any


@dataclass(eq=False)
class Kept:
    record: Any
    serial: int
    at: float  # its own time, else when it was read
    backlog: bool = False
    aim: float = 0.0
    winner: Any = None  # of a prediction: the label that stands
    matched: bool = False  # of a label
    open: bool = True
    reuse: bool = False  # of a prediction with no time, after the wait of its id's last use

    @property
    def use(self):
        return self.at if self.reuse else self.time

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
        self.newest_timed = dict(self.newest)
        self.timed_lead = Counter()
        self.horizons = dict.fromkeys(waits, -inf)
        self.label_horizon = -inf
        self.last_prediction_read = None
        self.models = set()

    def _note(self, role, new):
        self.newest[role] = max(self.newest[role], new.at)
        self.newest_timed[role] = max(self.newest_timed[role], new.time)
        lead = self.timed_lead[role] + (-1 if new.record.time is None else 1)
        self.timed_lead[role] = max(-100, min(lead, 100))

    def _reached(self, role):
        timed = self.timed_lead[role] >= 0 and self.newest_timed[role] > -inf
        return (self.newest_timed if timed else self.newest)[role]

    def predict(self, record, serial, now):
        new = Kept(record, serial, now if record.time is None else record.time)
        self._note("predictions", new)
        self.last_prediction_read = now
        self.models.add(record.model)
        uses = self._uses(record.id, record.model)
        uses = [old for old in uses if old.record.version == record.version]
        new.reuse = record.time is None and not all(old.open for old in uses)
        for old in uses:
            if old.open if -inf in (old.time, new.time) else old.time == new.time:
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
        new.aim = new.at
        if record.time is None and not backlog:
            new.aim = self.newest["predictions"]
        elif record.time is None and not self.live:
            new.aim = inf
        self._note("labels", new)
        if not self._fits_several(new) and self._repeats(new):
            self.counts["duplicates"] += 1
        else:
            self.labels.append(new)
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
            sum(start <= label.aim for start in self._starts(label.record.id, model)) > 1
            for model in self.waits
        )

    def _starts(self, id, model):
        """When each use of the id began. Versions that score it within a minute share a use."""
        uses = self._uses(id, model)
        times = sorted({p.use for p in uses})
        gaps = {later: later - time for time, later in pairwise(times)}
        starts = {*times[:1], *(time for time, gap in gaps.items() if gap > 60)}
        for version in {p.record.version for p in uses}:
            for a, b in pairwise(sorted({p.use for p in uses if p.record.version == version})):
                starts.add(max((time for time in times if a < time <= b), key=gaps.get))
        return sorted(starts)

    def _targets(self, label):
        targets = set()
        for model in self.waits:
            uses, starts = self._uses(label.record.id, model), self._starts(label.record.id, model)
            meant = max(bisect(starts, label.aim), 1)
            targets |= {p for p in uses if bisect(starts, p.use) == meant}
        return targets

    def _state(self, label):
        if label.matched:
            return "matched_labels"
        return "unmatched_labels" if label.open else "expired_labels"

    def _settle(self, id):
        for label in filter(self._fits_several, self._labels(id)):
            self.labels.remove(label)
            self.counts["id_conflict"] += 1
        targets = {label: self._targets(label) for label in self._labels(id)}
        for label, predictions in targets.items():
            label.matched |= bool(predictions)
        for prediction in (p for p in self.predictions if p.record.id == id):
            own = [label for label in targets if prediction in targets[label]]
            prediction.winner = max(own, key=lambda label: (label.at, label.serial), default=None)
            model = prediction.record.model
            if self.live and not (prediction.open and model in self.assumed):
                self._show(prediction, self.assumed.get(model))

    def _show(self, prediction, assumed=None):
        self.gauges.pop(prediction.serial, None)
        label, weight = assumed, prediction.record.weight
        if prediction.winner:
            record = prediction.winner.record
            label, weight = record.label, weight if record.weight == 1 else record.weight
        if label:
            self.gauges[prediction.serial] = label, weight
            self.first.setdefault(prediction.serial, (label, weight))

    def advance(self, now):
        running = -inf
        if self.last_prediction_read is not None:
            running = self._reached("predictions") + now - self.last_prediction_read
        for model in self.models:
            clock = min(running, self._reached("labels"))
            self.horizons[model] = max(self.horizons[model], clock - self.waits[model])
        for prediction in self.predictions:
            if prediction.open and prediction.at <= self.horizons[prediction.record.model]:
                prediction.open = False
                self._show(prediction, self.assumed.get(prediction.record.model))
        horizon = min(map(self._reached, self.newest)) - max(self.waits.values())
        self.label_horizon = max(self.label_horizon, horizon)
        for label in self.labels:
            label.open &= label.at > self.label_horizon

    def finish(self):
        for prediction in self.predictions:
            self._show(prediction, self.assumed.get(prediction.record.model))

    def totals(self):
        left = (p for p in self.predictions if p.serial not in self.gauges)
        states = Counter("pending" if p.open else "expired" for p in left)
        states.update(map(self._state, self.labels), evaluated=len(self.gauges))
        return dict(self.counts + states)
