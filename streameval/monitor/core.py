"""Route readings through limits and the join to each model, keeping the record counts.

Nothing here is thread-safe; `Monitor` holds the lock.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from streameval.batch import JOIN_ID, LIST_COLUMNS, Batch, NameLists, Names, Reading
from streameval.causes import SliceRanges, with_origin
from streameval.comparison import Comparer
from streameval.errors import InputError
from streameval.floors import check_floors
from streameval.history import Disk, History, HistoryView
from streameval.monitor.alerting import JOINED
from streameval.monitor.cardinality_limits import CardinalityLimits
from streameval.monitor.model import ModelTracker
from streameval.monitor.record_counts import RecordCounts
from streameval.settings import Role, Settings
from streameval.status import JoinStatus
from streameval.status.slices import VERSION
from streameval.summary.logits import LogitReader
from streameval.utils import codec
from streameval.utils.codec import Changes
from streameval.utils.limits import MAX_SAMPLE_BYTES, MAX_SAMPLES_BYTES
from streameval.values.classes import ClassKinds
from streameval.windows.stored_buffer import MOST_BUFFERED_ROWS

if TYPE_CHECKING:
    from streameval.join import Join, Joined

EVERY_MODEL = "*"
_BUFFERED_ROWS = 4 * MOST_BUFFERED_ROWS  # for the slices of all models together


class Core:
    numbers_rows = True

    def __init__(self, settings: Settings, live: bool) -> None:
        check_floors(settings)
        self.settings, self.live = settings, live
        self.record_counts = RecordCounts()
        self.models: dict[str, ModelTracker] = {}
        self.join: Join | None = None
        self.comparer = Comparer(settings, live)
        self.disk: Disk | None = None  # where history stays; without one, it is in memory
        # Rises with every change, so a reader can tell whether its snapshot still holds.
        self.revision = 0
        self._limits = CardinalityLimits()
        self._ranges = SliceRanges()
        self._logits = LogitReader(settings)
        self._baselines: dict[str, Batch] = {}
        self._serial = 0
        self._behind = False  # If so, rows are old because they have waited to be read.
        self._unsorted: dict[ModelTracker, list[Batch]] | None = None

    def start_join(self, directory: Path | None, sources: Mapping[str, Role]) -> None:
        from streameval.join import Join  # A report without labels need not load it.

        self.join = Join(self.settings, directory, self.live, sources)

    def add(self, reading: Reading, source: str, role: Role, now: float) -> Batch:
        """Returns the rows that were admitted, with all that it takes to retract them."""
        self.revision += 1
        batch, record_counts = reading.batch, self.record_counts
        record_counts.count_read(source, reading.records)
        record_counts.filtered += reading.filtered
        record_counts.duplicates += reading.duplicates
        record_counts.reject(reading.rejections, source, self.live)
        record_counts.ignore(reading.ignored_values, source, self.live)
        record_counts.lose(reading.losses, source)
        if role == "predictions":
            batch = batch.replace(model=Names.filled(batch.model, self.settings.model, batch.size))
        batch, refused = self._limits.admit(batch, reading.file, now if self.live else None)
        record_counts.reject(refused, source, self.live)
        if reading.moved and not self.join:
            self._take_back(self._ranges.applied(reading.moved), now)
        if reading.revised and reading.blanks:
            blanks, _ = self._limits.admit(reading.blanks, reading.file, now)
            batch = Batch.concat([blanks, batch])
        if not batch.size:
            return batch
        batch = batch.replace(known_at=self._known_at(batch, reading.backlog, now))
        if role == "predictions":
            self._ranges.learn(batch, self._serial)
            batch = self._numbered(self._logits.read(batch), reading)
        as_read, batch = batch.slices, self._ranges.applied(batch)
        if self.join and (batch.id is not None or JOIN_ID in batch or not self.live):
            if (lineages := reading.lineages) and role == "predictions":
                batch = self.join.with_hashed_ids(batch)
            rows = batch.replace(replaces=None, **_earlier_identity(reading, batch))
            steps = self.join.add(rows, role, source, reading.file, now, reading.revised, lineages)
            self._apply(steps, now, source)
        elif reading.earlier is not None:
            earlier = self._ranges.applied(reading.earlier_of(batch))
            batch = self._replace_unjoined(earlier, batch, now)
        else:
            self._add_unjoined(batch, now)
        if self.live and role == "predictions" and not (reading.backlog or self._behind):
            self._note_stale_timestamps(batch, now)
        return batch.replace(slices=as_read) if as_read else batch

    def _numbered(self, batch: Batch, reading: Reading) -> Batch:
        edited, ids = reading.earlier is not None, self.live or self.settings.examples
        batch = with_origin(batch, reading.file, self._serial, edited, ids)
        if self.join or not self.live or (reading.origin and not edited):
            batch = batch.replace(serial=np.arange(self._serial, self._serial + batch.size))
        if batch.serial is not None or batch.sample:
            self._serial += batch.size
        return batch

    def _note_stale_timestamps(self, batch: Batch, now: float) -> None:
        if batch.time is None or batch.label is None or batch.model is None:
            return
        labelled = batch.has("label")
        for name, rows in batch.model.groups():
            if (model := self.models.get(name or self.settings.model)) and model.stale_timestamps:
                model.stale_timestamps.observe(batch.time[rows][labelled[rows]], now)

    def _known_at(self, batch: Batch, backlog: bool, now: float) -> np.ndarray:
        if batch.time is not None and not self.live:
            return batch.time
        untimed: float | np.ndarray = np.nan if backlog or not self.live else now
        if batch.known_at is not None:
            untimed = batch.known_at
        if batch.time is None:
            return np.full(batch.size, untimed)
        # A clock that runs a little fast must not keep its rows in a window for longer.
        return np.where(np.isnan(batch.time), untimed, np.minimum(batch.time, now))

    def _add_unjoined(self, batch: Batch, now: float) -> None:
        for model, rows in self._by_model(batch):
            model.add_predictions(rows, now)
            rows = _with_assumed_labels(rows, model.settings)
            outcomes = rows.keep(rows.has("label"))
            model.counters.unlabelled += rows.size - outcomes.size
            model.note_coverage(None)
            self._add_outcomes(model, outcomes, now)

    def _replace_unjoined(self, earlier: Batch, edits: Batch, now: float) -> Batch:
        """An edit that leaves the label and time alone stays in the windows that its row was in."""
        labels = Names.concat([Names.filled(b.label, "", b.size) for b in (earlier, edits)]).codes
        same = labels[: edits.size] == labels[edits.size :]
        same &= earlier.lists("true_tags").hashes() == edits.lists("true_tags").hashes()
        if edits.time is not None:
            same &= ~edits.has("time") | (edits.time == earlier.get("time"))
        edits = edits.replace(known_at=np.where(same, earlier["known_at"], edits["known_at"]))
        self.record_counts.duplicates += edits.size
        before = dict(self._by_model(earlier, first_sight=False))
        for model, new in self._by_model(edits.replace(replaces=None), first_sight=False):
            model.replace_predictions(before[model], new)
            old, new = (_with_assumed_labels(b, model.settings) for b in (before[model], new))
            had, has = old.has("label"), new.has("label")
            model.counters.unlabelled += int(had.sum() - has.sum())
            if had.any():
                model.correct(old.keep(had), new.keep(had & has), now)
            model.add_outcomes(new.keep(has & ~had), now)
        return edits

    def _take_back(self, rows: Batch, now: float) -> None:
        """They become duplicates of their later selves."""
        self.record_counts.duplicates += rows.size
        for model, old in self._by_model(rows, first_sight=False):
            model.replace_predictions(old, old[:0])
            old = _with_assumed_labels(old, model.settings)
            outcomes = old.keep(old.has("label"))
            model.counters.unlabelled -= old.size - outcomes.size
            model.correct(outcomes, outcomes[:0], now)

    def _apply(self, steps: Iterable["Joined"], now: float, source: str = "") -> None:
        for step in steps:
            self.revision += 1
            self.record_counts.reject(step.rejections, source, self.live)
            for model, rows in self._by_model(step.predictions):
                model.add_predictions(rows, now)
            superseded = dict(self._by_model(step.superseded, first_sight=False))
            for model, rows in self._by_model(step.edited, first_sight=False):
                model.replace_predictions(superseded[model], rows)
            for name, part in step.first_labels.model.groups() if step.first_labels.model else ():
                self.model(name or self.settings.model).add_first_labels(step.first_labels[part])
            if step.outcomes.size:
                self.join_status()
            for model, rows in self._by_model(step.outcomes, first_sight=False):
                if model.alerting.waits_for_maturity:
                    rows = rows.replace(**{JOINED: np.ones(rows.size, bool)})
                self._add_outcomes(model, rows, now)
            for model, rows in self._by_model(step.matured, first_sight=False):
                model.add_matured(rows, now)
            retracted = dict(self._by_model(step.retracted, first_sight=False))
            corrected = dict(self._by_model(step.corrected, first_sight=False))
            for model in {**retracted, **corrected}:
                self._add_sorted(model, now)
                model.correct(retracted.get(model, Batch(0)), corrected.get(model, Batch(0)), now)
            for model, rows in self._by_model(step.backfilled, first_sight=False):
                model.drift.discount(rows)

    @contextmanager
    def sorting_outcomes(self, now: float) -> Iterator[None]:
        """Outcomes of the readings added inside count in the order in which they became known.

        Call `flush` first, or earlier readings are sorted with them.
        """
        self._unsorted = {}
        try:
            yield
            self.flush(now)
        finally:
            for model in list(self._unsorted):
                self._add_sorted(model, now)
            self._unsorted = None

    def _add_outcomes(self, model: ModelTracker, outcomes: Batch, now: float) -> None:
        if self._unsorted is None:
            model.add_outcomes(outcomes, now)
        else:
            if outcomes.predicted_at is None:  # It came with its label.
                outcomes = outcomes.replace(predicted_at=outcomes.known_at)
            self._unsorted.setdefault(model, []).append(outcomes)

    def _add_sorted(self, model: ModelTracker, now: float) -> None:
        if self._unsorted and (rows := Batch.concat(self._unsorted.pop(model, []))).size:
            model.add_outcomes(rows[np.argsort(rows["known_at"], stable=True)], now)

    def _by_model(
        self, batch: Batch, first_sight: bool = True
    ) -> Iterator[tuple[ModelTracker, Batch]]:
        if not batch.size or batch.model is None:
            return
        bare = batch.replace(model=None, file=None)
        for name, rows in batch.model.groups():
            model, part = self.model(name or self.settings.model), bare[rows]
            if len(batch.model.values) > 1:
                part = _with_own_names(part)
            part = _with_own_scores(part)
            record_counts = self.record_counts if first_sight else None
            slices = self._limits.slices(model.name, part, model.settings.by, record_counts)
            yield model, part.replace(slices=slices)

    def class_kinds(self) -> ClassKinds:
        return ClassKinds.of(self._limits.names("labels"), self._limits.names("predictions"))

    def model(self, name: str) -> ModelTracker:
        if name not in self.models:
            self._give_baseline(self._new_model(name))
        return self.models[name]

    def _new_model(self, name: str) -> ModelTracker:
        model = ModelTracker(
            name, self.settings.for_model(name), self.live, self.record_counts, self.disk
        )
        model.count_idle_slices = partial(self._limits.count_idle_slices, name)
        model.consumers["arms"] = self.comparer.consumer(name, self.record_counts.hit_limit)
        self.models[name] = model
        share = _BUFFERED_ROWS // len(self.models)
        for each in self.models.values():
            each.causes.store.budget_bytes = min(
                MAX_SAMPLE_BYTES, MAX_SAMPLES_BYTES // len(self.models)
            )
            each.slices.buffer.capacity = min(MOST_BUFFERED_ROWS, share)
            if each.history:
                each.history.intake.capacity = min(MOST_BUFFERED_ROWS, share // 4)
        return model

    def history_view(
        self, name: str | None, now: float, lock: AbstractContextManager[object]
    ) -> HistoryView | None:
        """``name`` is optional if there is one model. ``lock`` guards this core."""
        if name is None and len(self.models) > 1:
            raise InputError(f"there are several models; name one of {', '.join(self.models)}")
        if name is not None and name not in self.models:
            raise InputError(f"no model is named {name!r}; there are {list(self.models)}")
        model = next(iter(self.models.values()), None) if name is None else self.models[name]
        if model is None or not isinstance(model.history, History):
            return None
        self.join_status()
        model.drift.refresh(now)
        return model.history.view(model.period_context(now, lock))

    def join_status(self) -> JoinStatus | None:
        """Also tells each model what the join knows about its labels."""
        if self.join is None:
            return None
        outcomes = {name: model.counters.outcomes for name, model in self.models.items()}
        status, withheld = self.join.status(), self.join.withheld(outcomes)
        for name, model in self.models.items():
            model.withheld = withheld.get(name)
            model.note_coverage(status.models.get(name))
        return status

    def flush(self, now: float) -> None:
        if self.join:
            self._apply(self.join.flush(now), now)

    def advance(self, now: float, behind: bool) -> None:
        self._behind = behind
        if self.join:
            self._apply(self.join.advance(now, behind, self._maturity()), now)
        drifts = [model.drift for model in self.models.values()]
        # All models together hold as many rows for drift detection as one may.
        while behind and sum(each.held_share for each in drifts) > 1:
            max(drifts, key=lambda each: each.held_share).judge_held()
        for model in self.models.values():
            model.alerting.advance(now, behind)
            if self.join and self.live and not behind and (lag := model.alerting.lag_seconds()):
                self.revision += model.alerting.judge_young(
                    self.join.label_watermark(model.name), lag
                )

    def _maturity(self) -> dict[str, float]:
        """The models whose first labels are a biased sample, with the age that they need."""
        early = {name: model.alerting.early for name, model in self.models.items()}
        return {name: each.maturity_seconds() for name, each in early.items() if each.biased}

    def finish(self, now: float) -> None:
        self.revision += 1
        if self.join:
            self.flush(now)
            for model in self.models.values():
                model.alerting.early.test_delays()
            self._apply(self.join.finish(self._maturity()), now)
        for model in self.models.values():
            model.drift.finish()
            if self.join and (lag := self.join.pending_seconds(model.name)):
                model.alerting.judge_young(self.join.label_watermark(model.name), lag)

    def baselines_wanted(self) -> dict[str, str]:
        tables = {name: table.get("baseline") for name, table in self.settings.models.items()}
        wanted = {EVERY_MODEL: self.settings.baseline} | tables
        return {name: path for name, path in wanted.items() if path}

    def set_baseline(self, name: str, batch: Batch) -> None:
        self._baselines[name] = batch
        for model in self.models.values():
            if name == self._baseline_name(model):
                self._give_baseline(model)

    def _baseline_name(self, model: ModelTracker) -> str:
        return model.name if model.name in self.baselines_wanted() else EVERY_MODEL

    def _give_baseline(self, model: ModelTracker) -> None:
        """A reference file that names this model gives it its own rows; any other gives all."""
        batch = self._baselines.get(self._baseline_name(model))
        if batch is None:
            return
        if batch.model is not None and model.name in batch.model.values:
            batch = batch.keep(batch.model.codes == batch.model.values.index(model.name))
        batch = LogitReader(model.settings).read(batch)
        model.set_baseline(self._ranges.applied(batch))

    def reset_baseline(self, name: str | None) -> None:
        if name is not None and name not in self.models:
            raise InputError(f"there is no model {name!r}; the models are {list(self.models)}")
        self.revision += 1
        for model in self.models.values():
            if name in (None, model.name):
                model.alerting.reset()

    def changes(self, now: float) -> Changes:
        return {key: value for part in self.changes_in_parts(now) for key, value in part.items()}

    def changes_in_parts(self, now: float) -> Iterator[Changes]:
        self.flush(now)
        self.comparer.flush(now)
        changes = codec.nest("admitted", self._limits.changes())
        changes |= codec.nest("ranges", self._ranges.changes())
        if self.join:
            changes |= codec.nest("join", self.join.changes())
        for name, model in self.models.items():
            yield codec.nest("models", codec.nest(name, model.changes()))
        yield changes | {
            "ledger": self.record_counts.to_bytes(),
            "serial": codec.encode(self._serial),
            "logits": codec.encode(self._logits.balances),
        }

    def committed(self) -> None:
        if self.join:
            self.join.committed()
        for model in self.models.values():
            if isinstance(model.history, History):
                model.history.archive.forget_written()

    def restore(self, entries: Mapping[str, bytes]) -> None:
        self.revision += 1
        parts = codec.unnest(entries)
        if "ledger" in entries:
            self.record_counts = RecordCounts.from_bytes(entries["ledger"])
            self._serial = codec.decode(entries["serial"])
        if "logits" in entries:
            self._logits.balances = codec.decode(entries["logits"])
        self._limits.restore(parts.get("admitted", {}))
        if self.join:
            self.join.restore(parts.get("join", {}))
        for name, stored in codec.unnest(parts.get("models", {})).items():
            model = self._new_model(name)
            model.restore(stored, self._serial if self.numbers_rows else None)
            self._limits.keep_slices(name, (*model.settings.by, VERSION))
            self._give_baseline(model)
        counted = {key.field for m in self.models.values() for key in m.slices.names()}
        self._ranges.restore(parts.get("ranges", {}), counted)


def _earlier_identity(reading: Reading, edits: Batch) -> dict[str, object]:
    """The columns by which the join finds a row whose time or version was edited."""
    if reading.earlier is None:
        return {}
    earlier = reading.earlier_of(edits)
    time = np.full(edits.size, np.nan) if earlier.time is None else earlier.time
    return {
        "earlier_time": time,
        "earlier_version": earlier.version or Names.constant(None, edits.size),
    }


def _with_own_names(rows: Batch) -> Batch:
    """Without the tags that only other models' rows have."""
    lists = {name: rows.lists(name) for name in LIST_COLUMNS if name in rows}
    return rows.replace(
        **{name: NameLists(c.starts, c.names.compact()) for name, c in lists.items()}
    )


def _with_own_scores(rows: Batch) -> Batch:
    """Without the kinds of score that only other models' rows have, which would hide its own."""
    kinds = [kind for kind in ("score", "confidence", "scores") if kind in rows]
    if len(kinds) < 2:
        return rows
    return rows.replace(**{kind: None for kind in kinds if not rows.has(kind).any()})


def _with_assumed_labels(rows: Batch, settings: Settings) -> Batch:
    if settings.assume_label is None:
        return rows
    return rows.replace(label=Names.filled(rows.label, settings.assume_label, rows.size))
