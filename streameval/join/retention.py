"""Ends waits, and drops the oldest rows when the disk budget is reached.

A row whose wait is over is closed: it has been assumed or counted as expired. It stays on disk, so
a later record still finds it.
"""

import shutil
from collections.abc import Iterator, Mapping

import numpy as np

from streameval.join.counts import JoinCounts
from streameval.join.encoding import RowEncoder
from streameval.join.expiry import Expiry
from streameval.join.joined import Joined
from streameval.join.outcomes import Outcomes
from streameval.join.rows import JoinRows, is_record
from streameval.join.store import REPLACED, RowStore
from streameval.join.watermarks import Watermarks
from streameval.settings.schema import Role, Settings
from streameval.utils.units import format_seconds, whole_units

MAX_BUDGET_BYTES = 400 * 10**9
# Times in no order make a sweep read every row. It then pauses, to stay near 2% of a core.
_FREE_ROWS = 200_000
_ROWS_PER_SECOND_OF_PAUSE = 1_000_000


class Retention:
    def __init__(
        self,
        settings: Settings,
        store: RowStore,
        names: RowEncoder,
        counts: JoinCounts,
        outcomes: Outcomes,
        watermarks: Watermarks,
    ) -> None:
        self.predictions = Expiry(store.predictions, "model")
        self.labels = Expiry(store.labels, "scope")
        self.maturing = Expiry(store.predictions, "model")
        self.budget_bytes = min(settings.disk_budget, MAX_BUDGET_BYTES)
        self._store, self._names, self._counts = store, names, counts
        self._outcomes, self._watermarks = outcomes, watermarks
        # A shared label may still be wanted by the model that waits longest.
        shared = (settings.for_model(name) for name in settings.models.keys() - watermarks.private)
        self._shared_wait = max(each.label_wait for each in (settings, *shared))
        self._pause = (0.0, 0.0)

    @property
    def retained_rows(self) -> int:
        return sum(side.log.end - side.log.start for side in (self.predictions, self.labels))

    def _waits(self) -> list[tuple[str, float]]:
        waits = (each.label_wait for each in self._outcomes.model_settings())
        return list(zip(self._names.names("model"), waits, strict=True))

    def is_paused(self, now: float) -> bool:
        return self._pause[0] <= now < self._pause[1]

    def expire(self, now: float, maturity: Mapping[str, float]) -> Iterator[Joined]:
        watermarks = self._watermarks
        waits = [(None, self._shared_wait), *self._waits()]
        horizons = [watermarks.for_predictions(model, now) - wait for model, wait in waits]
        for rows in self.predictions.sweep(np.array(horizons)):
            yield from self._outcomes.conclude(rows)
        horizons = [watermarks.for_labels(model) - wait for model, wait in waits]
        for rows in self.labels.sweep(np.array(horizons)):
            self._expire_labels(rows)
        scanned = self.predictions.scanned + self.labels.scanned
        if maturity:
            horizons = [
                watermarks.for_predictions(model, now) - maturity.get(model or "", np.inf)
                for model, _ in waits
            ]
            for rows in self.maturing.sweep(np.array(horizons)):
                yield Joined(matured=self._outcomes.counted(rows))
            scanned += self.maturing.scanned
        self._pause = now, now + (scanned - _FREE_ROWS) / _ROWS_PER_SECOND_OF_PAUSE
        if scanned:
            self.keep_to_budget(now)
            for side in (self.predictions, self.labels):
                self._free_disk(side, now)

    def _expire_labels(self, labels: JoinRows) -> None:
        unmatched = int(((labels["entry"] < 0) & is_record(labels)).sum())
        self._counts.unmatched_labels -= unmatched
        self._counts.expired_labels += unmatched

    def waited_seconds(self, code: int) -> float:
        """How long a model's newest closed prediction has had to get a label."""
        horizon = float(self.predictions.horizons(np.array([code]))[0])
        newest_closed = min(horizon, self._watermarks.newest("predictions"))
        if newest_closed == -np.inf:
            return np.inf
        return self._watermarks.slowest_labels(self._names.names("model")[code])[0] - newest_closed

    def keep_to_budget(self, now: float) -> None:
        store = self._store
        while (store.disk_bytes > self.budget_bytes or store.is_full) and (log := store.oldest()):
            self._drop_first(self.predictions if log is store.predictions else self.labels, now)

    def _free_disk(self, side: Expiry, now: float) -> None:
        """On a disk too small for the budget, closed rows leave as much free as is in use."""
        while self._store.disk_bytes > shutil.disk_usage(self._store.directory).free:
            segments = side.log.segments
            if not segments or segments[0].end > side.first_open_row:
                # A slow stream never fills a segment, so it could never drop one.
                if segments and 2 * (side.first_open_row - side.log.start) > segments[0].info.rows:
                    segments[0].seal()
                return
            self._drop_first(side, now)

    def _drop_first(self, side: Expiry, now: float) -> None:
        """Drop a segment, and count the rows that could still have matched."""
        counts, role = self._counts, side.log.name
        # Backfilled rows are closed at once, but their other side may be about to follow.
        is_recent = side.log.segments[0].info.written_at > now - self.wait_seconds
        late = max((each.late.covering_wait() for each in counts.models.values()), default=0.0)
        wanted_since = -np.inf if is_recent else self._watermarks.newest("labels") - late
        for rows, is_open in side.evict():
            if side is self.predictions:
                self._outcomes.abandon(rows.keep(is_open))
                counts.forgotten_until = max(counts.forgotten_until, float(rows["at"].max()))
                entries = self._store.entries_about(rows)
                unmatched = (entries["label_row"] < 0) & (entries["kind"] != REPLACED)
            else:
                self._expire_labels(rows.keep(is_open))
                unmatched = (rows["entry"] < 0) & is_record(rows)
            if (lost := is_open | (unmatched & (rows["at"] > wanted_since))).any():
                counts.evicted += int(lost.sum())
                newest = float(rows["at"][lost].max())
                counts.evicted_until[role] = max(counts.evicted_until.get(role, -np.inf), newest)
        if side is self.predictions:
            self.maturing.forget_first()
        self._store.drop_first(side.log)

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
                f"the wait is {format_seconds(whole_units(kept, int))} instead of "
                f"{format_seconds(self.wait_seconds)}. Raise --disk-budget."
            )
        yield from dict.fromkeys(self._stalled_sources(now))
        yield from self._first_waits()

    def _first_waits(self) -> Iterator[str]:
        for code, model in self._counts.models.items():
            own = self._outcomes.model_settings()[code]
            if own.assume_label is not None and not model.evaluated:
                yield (
                    f"With --assume-label, a prediction of {self._names.names('model')[code]!r} "
                    f"counts once labels have come from {format_seconds(own.label_wait)} after it "
                    "(--label-wait). None has waited that long yet."
                )

    def _stalled_sources(self, now: float) -> Iterator[str]:
        clock = self._watermarks.of_predictions(now)
        for model, wait in self._waits():
            reached, source = self._watermarks.slowest_labels(model)
            if clock - wait > max(reached, self.predictions.earliest):
                yield (
                    f"{source or 'The label source'} is more than the label wait behind the "
                    "predictions. None expires or gets an assumed label until it delivers again."
                )
