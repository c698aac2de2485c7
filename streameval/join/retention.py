"""When rows leave: at the end of their wait, or sooner and counted at the disk budget."""

from collections.abc import Iterator

import numpy as np

from streameval.join.counts import JoinCounts
from streameval.join.encoding import RowEncoder
from streameval.join.expiry import Expiry
from streameval.join.joined import Joined
from streameval.join.label_journal import LabelJournal
from streameval.join.store import Store
from streameval.join.table import TIMED, Table
from streameval.join.watermarks import Watermarks
from streameval.settings.schema import Role, Settings
from streameval.units import format_seconds

# Beyond this, a journal could outgrow the four bytes that point into it.
MAX_BUDGET_BYTES = 400 * 10**9
# Times in no order make a sweep read every row. It then rests, to stay near 2% of a core.
_FREE_ROWS = 200_000
_ROWS_PER_SECOND_OF_REST = 1_000_000


class Retention:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        names: RowEncoder,
        counts: JoinCounts,
        journal: LabelJournal,
        watermarks: Watermarks,
    ) -> None:
        self.predictions = Expiry(store.predictions, "model")
        self.labels = Expiry(store.labels, "scope")
        self.budget_bytes = min(settings.disk_budget, MAX_BUDGET_BYTES)
        self._store, self._names, self._counts = store, names, counts
        self._journal, self._watermarks = journal, watermarks
        # A shared label may still be wanted by the model that waits longest.
        shared = (settings.for_model(name) for name in settings.models.keys() - watermarks.private)
        self._shared_wait = max(each.label_wait for each in (settings, *shared))
        self._resting = (0.0, 0.0)

    @property
    def retained_rows(self) -> int:
        return sum(side.log.end - side.closed for side in (self.predictions, self.labels))

    def _waits(self) -> list[tuple[str, float]]:
        waits = (each.label_wait for each in self._journal.model_settings())
        return list(zip(self._names.names("model"), waits, strict=True))

    def rests_at(self, now: float) -> bool:
        return self._resting[0] <= now < self._resting[1]

    def expire(self, now: float) -> Iterator[Joined]:
        watermarks = self._watermarks
        waits = [(None, self._shared_wait), *self._waits()]
        horizons = [watermarks.for_predictions(model, now) - wait for model, wait in waits]
        for rows in self.predictions.sweep(np.array(horizons)):
            yield from self._journal.conclude(rows)
        horizons = [watermarks.for_labels(model) - wait for model, wait in waits]
        for rows in self.labels.sweep(np.array(horizons)):
            self._expire_labels(rows)
        scanned = self.predictions.scanned + self.labels.scanned
        self._resting = now, now + (scanned - _FREE_ROWS) / _ROWS_PER_SECOND_OF_REST
        if scanned:
            for side in (self.predictions, self.labels):
                self._drop_closed(side)

    def _drop_closed(self, side: Expiry) -> None:
        while side.first_is_closed():
            self._store.drop_first(side.log)
        # A slow stream never fills a segment, which would keep its expired rows for ever.
        segments = side.log.segments
        if len(segments) == 1 and side.closed - side.log.start > segments[0].info.rows / 2:
            segments[0].seal()

    def _expire_labels(self, labels: Table) -> None:
        unmatched = int(((labels["entry"] < 0) & ~labels["inline"]).sum())
        self._counts.unmatched_labels -= unmatched
        self._counts.expired_labels += unmatched

    def assumed_early(self, predictions: Table) -> int:
        """How many of these a report assumes a label for, though the labels end within the wait."""
        latest = [
            self._watermarks.slowest_labels(model)[0] - wait if own.assume_label else np.inf
            for (model, wait), own in zip(
                self._waits(), self._journal.model_settings(), strict=True
            )
        ]
        young = predictions["at"] > np.array(latest)[predictions["model"]]
        return int((young & (predictions["timing"] == TIMED) & (predictions["entry"] < 0)).sum())

    def keep_to_budget(self) -> None:
        while self._store.disk_bytes > self.budget_bytes and (log := self._store.oldest()):
            if log is self._store.predictions:
                for rows in self._evict(self.predictions, "predictions"):
                    self._journal.abandon(rows)
            else:
                for rows in self._evict(self.labels, "labels"):
                    self._expire_labels(rows)
            self._store.drop_first(log)

    def _evict(self, side: Expiry, role: Role) -> Iterator[Table]:
        until = self._counts.evicted_until
        for rows in side.evict():
            self._counts.evicted += rows.size
            until[role] = max(until.get(role, -np.inf), float(rows["at"].max()))
            yield rows

    @property
    def wait_seconds(self) -> float:
        return max([self._shared_wait, *(wait for _, wait in self._waits())])

    def effective_wait_seconds(self) -> float:
        """How far back nothing has been dropped early."""
        roles: tuple[Role, ...] = ("predictions", "labels")
        until = self._counts.evicted_until
        kept = (self._watermarks.newest(role) - until[role] for role in roles if role in until)
        return max(min([self.wait_seconds, *kept]), 0.0)

    def notes(self, now: float) -> Iterator[str]:
        if (kept := self.effective_wait_seconds()) < self.wait_seconds:
            yield (
                f"The disk budget is full: {self._counts.evicted:,} rows were dropped early, and "
                f"the wait is {_roughly(kept)} instead of {format_seconds(self.wait_seconds)}. "
                "Raise --disk-budget or shorten --label-wait."
            )
        yield from dict.fromkeys(self._hold_ups(now))
        yield from self._first_waits()

    def _first_waits(self) -> Iterator[str]:
        for code, model in self._counts.models.items():
            own = self._journal.model_settings()[code]
            if own.assume_label is not None and not model.evaluated:
                yield (
                    f"With --assume-label, a prediction of {self._names.names('model')[code]!r} "
                    f"counts once labels have come from {format_seconds(own.label_wait)} after it "
                    "(--label-wait). None has waited that long yet."
                )

    def _hold_ups(self, now: float) -> Iterator[str]:
        clock = self._watermarks.of_predictions(now)
        for model, wait in self._waits():
            reached, source = self._watermarks.slowest_labels(model)
            if clock - wait > max(reached, self.predictions.earliest):
                yield (
                    f"{source or 'The label source'} is more than the label wait behind the "
                    "predictions. None expires or gets an assumed label until it delivers again."
                )


def _roughly(seconds: float) -> str:
    unit = next((unit for unit in (86_400, 3600, 60) if seconds >= 2 * unit), 1)
    return format_seconds(seconds // unit * unit)
