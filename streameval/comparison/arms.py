"""What is kept of one side of a comparison: a whole model, or one of its versions."""

from collections.abc import Callable, Mapping
from copy import copy
from functools import cached_property
from math import inf

import msgspec
import numpy as np

from streameval.batch import Batch, Floats, Mask
from streameval.comparison.sample import RETRACTED, FrozenSample, Sample
from streameval.summary.summary import TASK_COLUMNS
from streameval.utils import codec
from streameval.utils.codec import Changes

MAX_CLASS_SCORES = 1 << 20
_FEWEST_PREDICTIONS = 4096
_FEWEST_SCORED_ROWS = 2000

_SHARED = ("key", "serial", "time", "label_time", "label", "weight", RETRACTED, *TASK_COLUMNS)
_PREDICTED = ("prediction", "score", "confidence")
_SERVICE = "service"


class ServingTimes(msgspec.Struct):
    """When an arm served, by the time of its predictions."""

    order: int  # in which arms were first seen
    first: float = inf
    last: float = -inf
    predictions: int = 0
    missed: int = 0  # outcomes that were let go while there was nothing to compare with
    missed_until: float = -inf

    def extend(self, times: Floats) -> None:
        self.first = float(np.fmin.reduce(times, initial=self.first))
        self.last = float(np.fmax.reduce(times, initial=self.last))


class FrozenArm(msgspec.Struct, frozen=True, dict=True):
    model: str
    version: str | None
    service: ServingTimes
    samples: Mapping[str, FrozenSample]

    @cached_property
    def outcomes(self) -> Batch:
        return self.samples["outcomes"].rows()

    @cached_property
    def predictions(self) -> Batch:
        """A small sample, with ``labelled`` saying which have an outcome."""
        rows = self.samples["predictions"].rows()
        if not rows.size or rows["labelled"].all() or "serial" not in rows:
            return rows
        if "label_time" not in self.outcomes:  # Each record brought its own label, or none.
            return rows
        rows = rows.keep(self.samples["outcomes"].covers(rows["key"]))
        serials = self.outcomes.get("serial")
        joined = False if serials is None else np.isin(rows["serial"], serials[serials >= 0])
        return rows.replace(labelled=rows["labelled"] | joined)

    @property
    def label_coverage(self) -> float:
        return float(self.predictions["labelled"].mean()) if self.predictions.size else 1.0


class Arm:
    def __init__(self, order: int) -> None:
        self.service = ServingTimes(order)
        # Rows with a score for each class are wide, so fewer of them are kept.
        self.samples = {name: Sample() for name in ("outcomes", "class_scores", "predictions")}
        self._stored_service = b""

    def frozen(self, model: str, version: str | None) -> FrozenArm:
        samples = {name: sample.frozen() for name, sample in self.samples.items()}
        return FrozenArm(model, version, copy(self.service), samples)

    def add_predictions(self, batch: Batch, own: Mask | None, limit: int) -> None:
        """``own`` picks this arm's rows, so that only those that are kept get copied."""
        self.service.predictions += batch.size if own is None else int(np.count_nonzero(own))
        columns = batch.select("key", "serial", "time", "labelled", *_PREDICTED)
        self._add("predictions", columns, own, max(limit // 16, _FEWEST_PREDICTIONS), None)

    def add_outcomes(
        self, batch: Batch, own: Mask | None, limit: int, useful: Callable[[Batch], Mask]
    ) -> None:
        self._add("outcomes", batch.select(*_SHARED, *_PREDICTED, "slices"), own, limit, useful)
        if batch.scores is not None:
            most = max(MAX_CLASS_SCORES // len(batch.score_classes), _FEWEST_SCORED_ROWS)
            scored = batch.has("scores") & (True if own is None else own)
            self._add(
                "class_scores", batch.select(*_SHARED, "scores"), scored, min(most, limit), useful
            )

    def _add(
        self,
        name: str,
        batch: Batch,
        own: Mask | None,
        limit: int,
        useful: Callable[[Batch], Mask] | None,
    ) -> None:
        rows = self.samples[name].sampled(batch, own)
        self.service.extend(rows["time"])
        self.samples[name].add(rows, limit, useful)

    def changes(self) -> Changes:
        changes: Changes = {}
        if (service := codec.encode(self.service)) != self._stored_service:
            changes[_SERVICE] = self._stored_service = service
        for name, sample in self.samples.items():
            changes |= codec.nest(name, sample.changes())
        return changes

    def deletions(self) -> Changes:
        changes: Changes = {_SERVICE: None}
        for name, sample in self.samples.items():
            changes |= codec.nest(name, sample.deletions())
        return changes

    def restore(self, entries: Mapping[str, bytes]) -> None:
        self._stored_service = entries[_SERVICE]
        self.service = msgspec.msgpack.decode(self._stored_service, type=ServingTimes)
        for name, stored in codec.unnest(entries).items():
            self.samples[name].restore(stored)
