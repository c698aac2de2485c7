"""Drives a Join with plain records, and keeps what a monitor would: gauges and first labels."""

from collections import Counter
from dataclasses import dataclass, replace
from math import nan

import numpy as np
import pyarrow as pa

from streameval.batch import Batch, Names
from streameval.join import Join
from streameval.settings.loading import load_settings

DAY = 86_400.0
SOURCES = {"predictions.jsonl": "predictions", "labels.jsonl": "labels"}


@dataclass(frozen=True)
class Prediction:
    id: str | None
    prediction: str = "1"
    time: float | None = None
    model: str = "default"
    version: str | None = None
    weight: float = 1.0
    label: str | None = None


@dataclass(frozen=True)
class Label:
    id: str | None
    label: str | None = "1"
    time: float | None = None
    model: str | None = None
    weight: float = 1.0
    version: str | None = None


def names(values):
    return Names.folded(np.arange(len(values)), values) if any(values) else None


def to_batch(records, now, backlog, first_serial):
    fields = {name: [getattr(each, name) for each in records] for name in vars(records[0])}
    time = np.array([nan if each is None else each for each in fields.pop("time")], float)
    return Batch(
        len(records),
        id=pa.array(fields.pop("id"), pa.string()),
        weight=np.array(fields.pop("weight"), float),
        time=time,
        known_at=time if backlog else np.where(np.isnan(time), now, time),
        serial=np.arange(len(records)) + first_serial,
        line=np.arange(len(records)) + first_serial + 1,
        **{name: names(values) for name, values in fields.items()},
    )


def rows(batch):
    """Each outcome as serial: (label, weight, known_at)."""
    if not batch.size:
        return {}
    weights = [1.0] * batch.size if batch.weight is None else batch.weight.tolist()
    known_at = [None if np.isnan(each) else each for each in batch.known_at.tolist()]
    labels = zip(batch.label.to_list(), weights, known_at, strict=True)
    found = dict(zip(batch.serial.tolist(), labels, strict=True))
    assert len(found) == batch.size
    return found


class Driver:
    """Records get serials, and lines one higher, in the order in which they are sent."""

    def __init__(self, directory=None, live=True, sources=SOURCES, **options):
        self.settings, self.live, self.sources = load_settings(**options), live, sources
        self.directory = directory
        self.join = Join(self.settings, directory, live, sources)
        self.now = 100 * DAY
        self.read = 0
        self.accepted, self.first, self.gauges = [], {}, {}
        self.corrections = 0
        self.rejections = []
        self.entries = {}

    def send(self, *records, backlog=False, source=None, flush=True, revised=False, file=None):
        role = "labels" if isinstance(records[0], Label) else "predictions"
        source = source or f"{role}.jsonl"
        batch = to_batch(records, self.now, backlog, self.read)
        self.send_batch(batch, role, source, revised, file)
        if flush:
            self.flush()

    def send_batch(self, batch, role, source=None, revised=False, file=None):
        self.read += batch.size
        source = source or f"{role}.jsonl"
        self._apply(self.join.add(batch, role, source, file or source, self.now, revised))

    def flush(self):
        self._apply(self.join.flush(self.now))

    def advance(self, behind=False):
        self._apply(self.join.advance(self.now, behind))

    def finish(self):
        self._apply(self.join.finish())

    def pass_time(self, to):
        """Both sources deliver a record of this time, about an id of its own."""
        self.now = max(self.now, to)
        self.send(Prediction(f"tick {to}", time=to, model="clock"))
        self.send(Label(f"tick {to}", time=to))
        self.advance()

    def _apply(self, results):
        for joined in results:
            if joined.predictions.size:
                self.accepted += joined.predictions.serial.tolist()
            for serial, outcome in rows(joined.outcomes).items():
                assert serial not in self.first
                self.first[serial] = self.gauges[serial] = outcome
            for serial, outcome in rows(joined.retracted).items():
                assert self.gauges.pop(serial) == outcome
            for serial, outcome in rows(joined.corrected).items():
                assert serial in self.first
                assert serial not in self.gauges
                self.gauges[serial] = outcome
                self.corrections += 1
            self.rejections += joined.rejections

    def checkpoint(self):
        self.flush()
        changes = self.join.changes()
        merged = self.entries | changes
        self.entries = {key: value for key, value in merged.items() if value is not None}
        self.join.committed()
        return changes

    def reopen(self, **options):
        """Start again from the last checkpoint, perhaps with other settings."""
        self.join.close()
        self.settings = replace(self.settings, **options)
        self.join = Join(self.settings, self.directory, self.live, self.sources)
        self.join.restore(self.entries)

    @property
    def labels(self):
        return {serial: outcome[0] for serial, outcome in self.gauges.items()}

    @property
    def status(self):
        return self.join.status()

    def counts(self):
        """Where the records went. They must add up to those read."""
        status = self.status
        counts = Counter(
            evaluated=len(self.gauges),
            pending=sum(model.pending for model in status.models.values()),
            expired=sum(model.expired for model in status.models.values()),
            duplicates=status.duplicates,
            matched_labels=status.matched_labels,
            unmatched_labels=status.unmatched_labels,
            expired_labels=status.expired_labels,
        )
        for rejection in self.rejections:
            counts[rejection.reason] += rejection.count
        assert min(counts.values()) >= 0
        assert counts.total() == self.read
        return dict(+counts)
