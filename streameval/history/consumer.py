"""One model's history, as a consumer of its rows.

Summing has a fixed cost that a trickle of rows would not repay. So a checkpoint stores a few rows
as they are, and only many are summed into the archive.
"""

from collections.abc import Callable, Mapping

import msgspec

from streameval.batch import Batch
from streameval.errors import StateError
from streameval.history.archive import Archive, Disk, Index
from streameval.history.intake import Intake
from streameval.history.results import PeriodContext
from streameval.history.retention import Extent, summed_for, tiers_of
from streameval.history.view import HistoryView
from streameval.settings import Settings
from streameval.status import Slice
from streameval.summary import Scoring, Summary
from streameval.utils import codec
from streameval.utils.codec import Changes

_MOST_ROWS_STORED_AT_ONCE = 1 << 16
# Tables wait for a checkpoint while they have at most this many cells for each row of a buffer.
_CELLS_PER_ROW = 4
_STATE = "state"


class _StoredHistory(msgspec.Struct):
    timezone: str
    extent: Extent
    index: Index
    # A state that is older than its history: the last prediction's time, and the next one's serial.
    began: float | None
    first_serial: int


class History:
    """``select`` gives rows with the slices that count them."""

    def __init__(
        self, model: str, settings: Settings, disk: Disk | None, select: Callable[[Batch], Batch]
    ) -> None:
        self._model, self._timezone, self._select = model, settings.timezone, select
        self.intake = Intake(tiers_of(settings), Scoring.of(settings))
        self.archive = Archive(model, disk)
        self._began: float | None = None
        self._first_serial = 0
        self._stored_revision = -1

    def begin_after(self, time: float, next_serial: int | None) -> None:
        """Leave out the predictions of an older state, which could be counted only in part.

        Rows that have no serial are told by their time, so each tier begins with its next period.
        """
        self._began, self._first_serial = time, next_serial or 0
        for tier in self.intake.tiers if next_serial is None else ():
            self.intake.extent.since[tier.name] = tier.calendar.number(time) + 1

    def add_predictions(self, predictions: Batch, now: float) -> None:
        self.intake.add_predictions(self._own(predictions))
        self._limit_memory()

    def replace_predictions(self, old: Batch, new: Batch) -> None:
        self.intake.add_predictions(self._own(old), -1)
        self.intake.add_predictions(self._own(new))

    def add_outcomes(self, outcomes: Batch, now: float) -> None:
        self.intake.add_outcomes(self._own(outcomes))
        self._limit_memory()

    def correct(self, retracted: Batch, corrected: Batch, now: float) -> None:
        self.intake.add_outcomes(self._own(retracted), -1, first=False)
        self.intake.add_outcomes(self._own(corrected), first=False)
        self._limit_memory()

    def add_summaries(
        self, parts: Mapping[Slice | None, Summary], time: float, now: float, period: int | None
    ) -> None:
        """These are by the time of their labels. Spark sends its own tables to the intake."""

    def _own(self, rows: Batch) -> Batch:
        if self._first_serial and rows.serial is not None:
            rows = rows.keep((rows.serial < 0) | (rows.serial >= self._first_serial))
        return self._select(rows)

    def _limit_memory(self) -> None:
        tables = [table for each in self.intake.tables.values() for table in each]
        most_cells = _CELLS_PER_ROW * self.intake.capacity
        if len(tables) > 64 or sum(table.size for table in tables) > most_cells:
            self._archive_tables()

    def _archive_tables(self) -> None:
        intake = self.intake
        tables, intake.tables = intake.tables, {False: [], True: []}
        for tier in intake.tiers:
            intake.extent.expire(tier)
            self.archive.add(tier, intake.extent, tables)
            if tier is intake.tiers[0]:  # The others can share most of their work.
                tables = summed_for(intake.tiers[1:], tables)

    def view(self, context: PeriodContext) -> HistoryView:
        parts = self.intake.copy(), self.archive.reader()
        return HistoryView(*parts, context, self._timezone, self._began)

    def changes(self) -> Changes:
        intake, changes = self.intake, Changes()
        fresh = (rows for buffer in intake.buffers.values() for rows in buffer.unstored())
        cells = sum(rows.size * (1 + len(rows.score_classes)) for rows in fresh)
        summing = intake.revision != self._stored_revision or cells > _MOST_ROWS_STORED_AT_ONCE
        if summing:
            intake.flush()
            self._archive_tables()
            self._stored_revision = intake.revision
        for kind, buffer in intake.buffers.items():
            changes |= codec.nest(kind, buffer.changes())
        if (parts := self.archive.changes()) or summing:
            index = self.archive.index
            stored = _StoredHistory(
                self._timezone, intake.extent, index, self._began, self._first_serial
            )
            changes |= parts | {_STATE: codec.encode(stored)}
        return changes

    def restore(self, entries: Mapping[str, bytes]) -> None:
        if not entries:
            return
        stored = msgspec.msgpack.decode(entries[_STATE], type=_StoredHistory)
        if stored.timezone != self._timezone:
            raise StateError(
                f"the stored days of the model {self._model!r} would change their meaning: "
                f"--timezone was {stored.timezone} and is now {self._timezone}. Undo that, or "
                "start afresh with --reset or an empty state folder"
            )
        self.intake.extent, self._began = stored.extent, stored.began
        self._first_serial, self._stored_revision = stored.first_serial, self.intake.revision
        self.archive.restore(stored.index, entries)
        parts = codec.unnest(entries)
        for kind, buffer in self.intake.buffers.items():
            buffer.restore(parts.get(kind, {}))
