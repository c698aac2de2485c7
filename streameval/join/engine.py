"""The join: either side first, each record counted once, and nothing lost to a crash.

Memory holds one batch and the index of the newest segment of each side; the rest is on disk.
Restoring the entries of the last committed `changes` gives exactly the state they described.
Methods that return `Joined` work as they are iterated, so always run them to the end.
"""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streameval.batch import JOIN_ID, Batch, Ints
from streameval.errors import StateError
from streameval.join.counts import JoinCounts
from streameval.join.encoding import RowEncoder, hash_ids
from streameval.join.expiry import SavedExpiry
from streameval.join.input_buffer import InputBatch, InputBuffer
from streameval.join.joined import Joined
from streameval.join.maturity import MaturityFilter
from streameval.join.outcomes import Outcomes
from streameval.join.retention import Retention
from streameval.join.rows import TIMED
from streameval.join.step import JoinStep
from streameval.join.store import RowStore
from streameval.join.validation import Validator
from streameval.join.watermarks import Watermarks
from streameval.settings.schema import Role, Settings
from streameval.status import JoinStatus
from streameval.utils import codec

FORMAT = 2
_STATE = "state"
# Other system errors, such as a full disk, are no reason to give up a state.
_DAMAGE = (FileNotFoundError, LookupError, TypeError, ValueError, msgspec.MsgspecError)
_STEP_ROWS = 1 << 17
_LONGEST_STEP_ROWS = 1 << 20
_STEP_BYTES = 32 << 20
_STEP_BATCHES = 1000
_IDLE_SECONDS = 1.0  # between looks at the waits, while nothing arrives
_NO_MODELS: Mapping[str, float] = {}


class _StoredJoin(msgspec.Struct):
    format: int
    counts: JoinCounts = msgspec.field(name="tally")
    names: dict[str, int]
    watermarks: dict[str, Any] = msgspec.field(name="progress")
    store: dict[str, Any]
    expiry: tuple[SavedExpiry, SavedExpiry]
    maturing: SavedExpiry | None = None


class Join:
    def __init__(
        self, settings: Settings, directory: Path | None, live: bool, sources: Mapping[str, Role]
    ) -> None:
        """With no ``directory``, rows are kept in a temporary one until `close`."""
        self._settings, self._live, self._sources = settings, live, list(sources)
        self._failure: str | None = None
        self._temporary = None
        if directory is None:
            directory = Path(tempfile.mkdtemp(prefix="streameval-join-"))
            self._temporary = weakref.finalize(self, _remove, directory, os.getpid())
        self._directory = directory
        with self._writing():
            self._directory.mkdir(parents=True, exist_ok=True)
        self._now = self._idle_until = -np.inf
        self._saved = b""
        self._finished = False
        self._buffer = InputBuffer()
        self._names = RowEncoder()
        self._watermarks = Watermarks(settings, sources)
        self._store = RowStore(self._directory, settings.disk_budget)
        self._counts = counts = JoinCounts()
        shared = self._store, self._names, counts
        self._outcomes = Outcomes(settings, live, *shared)
        self._retention = Retention(settings, *shared, self._outcomes, self._watermarks)
        self._validator = Validator(live, self._names, counts, self._watermarks)
        sides = self._retention.predictions, self._retention.labels
        private = self._watermarks.private
        self._step = JoinStep(*shared, self._outcomes, *sides, private, self._sources)
        self._maturity = MaturityFilter(self._store, self._outcomes, self._names, self._watermarks)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """After a failed write, memory and files disagree, so nothing more may be committed."""
        if self._failure:
            raise StateError(self._failure)
        try:
            yield
        except OSError as error:
            remedy = "The last checkpoint is intact; free some space or lower --disk-budget"
            if self._temporary:
                remedy = "Free some space, or set TMPDIR to a larger disk"
            cause = error.strerror or error
            self._failure = f"cannot write retained rows to {self._directory}: {cause}. {remedy}"
            raise StateError(self._failure) from error
        except BaseException as error:
            self._failure = f"the join was interrupted ({error!r}); restart to continue"
            raise

    @staticmethod
    def with_hashed_ids(batch: Batch) -> Batch:
        """Rows that can be revised later without their ids."""
        return batch if batch.id is None else batch.replace(**{JOIN_ID: hash_ids(batch.id)})

    def add(
        self,
        batch: Batch,
        role: Role,
        source: str,
        file: str,
        now: float,
        revised: bool = False,
        lineages: tuple[str, ...] = (),
    ) -> Iterator[Joined]:
        """Take in records, which are buffered until there are many or until `flush`.

        ``revised`` records replace those with their id that the source delivered before. A revised
        blank label withdraws those of its file, which ``lineages`` knows under all its names.
        """
        self._now = self._idle_until = self._store.now = now = max(self._now, now)
        if revised:  # What they replace must be stored first.
            yield from self.flush(now)
        if role == "labels" and not self._names.names("source"):
            # The first source gets code 0, which takes no space and which format 1's rows have.
            self._names.code("source", (*self._settings.labels, source)[0])
        start = 0
        while start < batch.size:
            step = self._step_rows(len(batch.score_classes))
            room = max(step - self._buffer.size, 1)
            origin = InputBatch(batch[start : start + room], source, file, revised, lineages)
            start += room
            joined = self._validator.admit(origin, role, now, self._buffer)
            if joined.outcomes.size or joined.rejections:
                yield joined
            if self._buffer.size >= step or self._buffer.batches >= _STEP_BATCHES:
                yield from self.flush(now)

    def _step_rows(self, scores: int = 0) -> int:
        # Each step rereads the history of its ids, so ids that are used often get fewer steps.
        rows = min(max(_STEP_ROWS, self._step.reread_rows // 2), _LONGEST_STEP_ROWS)
        width = 8 * max(scores, len(self._names.names("scores")), 1)
        return max(min(rows, _STEP_BYTES // width), 1)

    def flush(self, now: float) -> Iterator[Joined]:
        """Join whatever is waiting."""
        if not self._buffer.size:
            return
        buffer, self._buffer = self._buffer, InputBuffer()
        with self._writing():
            yield from self._step.run(buffer)
            if self._live:
                self._retention.keep_to_budget(self._now)

    def advance(
        self, now: float, behind: bool, maturity: Mapping[str, float] = _NO_MODELS
    ) -> Iterator[Joined]:
        """End the waits that are over. Unread data may hold any label, so it ends none.

        ``maturity`` names the models whose first labels are a biased sample, with the age in
        seconds by which the rest have come.
        """
        self._now = now = max(self._now, now)
        idle = now < self._idle_until
        if self._live and not (behind or idle or self._retention.is_paused(now)):
            self._idle_until = now + _IDLE_SECONDS
            yield from self.flush(now)
            with self._writing():
                yield from self._retention.expire(now, maturity)

    def finish(self, maturity: Mapping[str, float] = _NO_MODELS) -> Iterator[Joined]:
        """In a report, hand on every outcome, by prediction time and then order of reading."""
        yield from self.flush(self._now)
        if self._live or self._finished:
            return
        self._finished = True
        log, step = self._store.predictions, self._step_rows()
        order = self._in_time_order()
        self._maturity.measure(maturity)
        for start in range(0, len(order), step):
            predictions = log.take(order[start : start + step])
            yield from self._outcomes.conclude(self._maturity.mature(predictions))

    def _in_time_order(self) -> Ints:
        log = self._store.predictions
        times, serials = np.empty(log.end), np.empty(log.end, np.int64)
        for segment in log.segments:
            rows, places = segment.read(slice(None)), slice(segment.start, segment.end)
            times[places] = np.where(rows["timing"] == TIMED, rows["at"], np.inf)
            serials[places] = rows["serial"]
        return np.lexsort((serials, times))

    def status(self) -> JoinStatus:
        counts, retention, names = self._counts, self._retention, self._names.names("model")
        notes = [counts.no_match_note(), *counts.unnamed_notes()]
        if self._live:
            notes += retention.notes(self._now)
        else:
            notes += self._maturity.notes()
        return JoinStatus(
            models={names[code]: model.status() for code, model in counts.models.items()},
            duplicates=counts.duplicates,
            matched_labels=counts.matched_labels,
            unmatched_labels=counts.unmatched_labels,
            expired_labels=counts.expired_labels,
            evicted=counts.evicted,
            retained_rows=retention.retained_rows,
            disk_bytes=self._store.disk_bytes,
            disk_budget_bytes=retention.budget_bytes,
            effective_wait_seconds=retention.effective_wait_seconds(),
            last_label_time=counts.last_label_time,
            undone=dict(counts.undone),
            notes=tuple(filter(None, notes)),
        )

    def label_watermark(self, model: str) -> float:
        """The time up to which a model's labels have been read."""
        return self._watermarks.slowest_labels(model)[0]

    def pending_seconds(self, model: str) -> float | None:
        """In a finished report, the age under which a model's predictions were left pending."""
        return self._maturity.ages.get(model)

    def withheld(self, outcomes: Mapping[str, float] = _NO_MODELS) -> dict[str, str]:
        """The models whose figures would mislead because of the labels they lack, with why.

        Each one's ``outcomes`` include those that needed no join.
        """
        names, notes = self._names.names("model"), {}
        for code, model in self._counts.models.items():
            settings = self._outcomes.model_settings()[code]
            if settings.assume_label is None:
                note = model.one_sided_note(max(outcomes.get(names[code], 0) - model.evaluated, 0))
            else:
                note = model.flagged.note(settings.assume_label) or model.late.note(
                    settings.label_wait, self._retention.waited_seconds(code)
                )
            if note:
                notes[names[code]] = note
        return notes

    def changes(self) -> dict[str, bytes | None]:
        """Make the rows durable, and give the entries that changed. None deletes an entry."""
        if self._buffer.size:
            raise RuntimeError("flush the join before a checkpoint")
        with self._writing():
            entries = self._store.changes() | self._names.changes()
        expiry = self._retention.predictions.save(), self._retention.labels.save()
        parts = self._names.sizes(), self._watermarks.save(), self._store.save(), expiry
        state = codec.encode(
            _StoredJoin(FORMAT, self._counts, *parts, self._retention.maturing.save())
        )
        if state != self._saved:
            entries[_STATE] = self._saved = state
        return entries

    def committed(self) -> None:
        """The last `changes` are safely stored, so the files they dropped can go."""
        with self._writing():
            self._store.committed()

    def restore(self, entries: Mapping[str, bytes]) -> None:
        """Continue from committed entries. Call it before anything is added."""
        if not entries:
            return
        with self._writing():
            try:
                self._restore(entries)
            except _DAMAGE as error:
                raise StateError(
                    f"the retained rows in {self._directory} are missing or damaged ({error}). "
                    "Restore the state folder from a backup, or start afresh with --reset"
                ) from error

    def _restore(self, entries: Mapping[str, bytes]) -> None:
        plain = codec.decode(entries[_STATE])
        if plain["format"] not in (1, FORMAT):
            raise StateError(
                f"the retained rows in {self._directory} have format {plain['format']}, and this "
                f"release reads format {FORMAT}. Upgrade, or start afresh with --reset"
            )
        saved = msgspec.convert(plain, _StoredJoin)
        if saved.format == 1 and saved.expiry[0].closed:  # It dropped rows when their wait ended.
            evicted_until = saved.counts.evicted_until.get("predictions", -np.inf)
            saved.counts.forgotten_until = max(evicted_until, *saved.expiry[0].horizons)
        self._names.restore(entries)
        if self._names.sizes() != saved.names:
            raise ValueError("some names are missing")
        for name in JoinCounts.__struct_fields__:  # The parts share this one object.
            setattr(self._counts, name, getattr(saved.counts, name))
        self._watermarks.restore(saved.watermarks)
        self._retention.predictions.restore(saved.expiry[0])
        self._retention.labels.restore(saved.expiry[1])
        if saved.maturing:
            self._retention.maturing.restore(saved.maturing)
        self._store.restore(saved.store, entries)
        self._saved = entries[_STATE]

    def close(self) -> None:
        self._store.close()
        if self._temporary:
            self._temporary()


def _remove(directory: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child runs its parent's exit handlers too.
        shutil.rmtree(directory, ignore_errors=True)
