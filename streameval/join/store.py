"""Three logs that commit together: predictions, labels, and the outcomes that they have had.

A checkpoint syncs the files that grew and names their new lengths, so its cost follows what
changed. A file that a committed checkpoint names is deleted only after a later one has committed.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streameval.batch import Ints
from streameval.join.rows import JoinRows
from streameval.join.segment import SUFFIXES, LogSegment, SegmentInfo
from streameval.join.segment_log import SegmentLog
from streameval.utils import codec

# The kinds of entry in the outcome log.
COUNTED = 0  # a prediction's label, handed on as an outcome; a label of -1 withdraws the last
HELD = 1  # the same, but not handed on until the wait is over
SUPERSEDED = 2  # a label that matched, but lost to another
REJECTED = 3  # a stored label that turned out to fit several predictions, or was withdrawn
REPLACED = 4  # a prediction that was edited; the edit is a later row

_PREFIX = "segment/"
_SEGMENTS_IN_BUDGET = 32
_REPLAY_ROWS = 1 << 18
# A row points into the outcome log with four bytes. This leaves room for one more step.
_MAX_ENTRIES = 2**32 - 2**28


class RowStore:
    def __init__(self, directory: Path, budget_bytes: int) -> None:
        size = budget_bytes // _SEGMENTS_IN_BUDGET
        self.directory = directory
        self.predictions = SegmentLog(directory, "predictions", size, indexed=True)
        self.labels = SegmentLog(directory, "labels", size, indexed=True)
        self.outcomes = SegmentLog(directory, "journal", size, indexed=False)  # its stored name
        self._logs = (self.predictions, self.labels, self.outcomes)
        self._tick = 0
        self.now = 0.0
        self._dropped: list[LogSegment] = []  # since the last checkpoint
        self._to_delete: list[Path] = []  # to delete once that checkpoint has committed

    @property
    def disk_bytes(self) -> int:
        return sum(segment.disk_bytes for segment in self._segments())

    @property
    def is_full(self) -> bool:
        sides = (log.segments[0] for log in (self.predictions, self.labels) if log.segments)
        return any(self.outcomes.end - each.info.first_entry > _MAX_ENTRIES for each in sides)

    def _segments(self) -> list[LogSegment]:
        return [segment for log in self._logs for segment in log.segments]

    def add(self, log: SegmentLog, rows: JoinRows) -> Ints:
        if not self._tick:
            self._delete_strays()
        self._tick += 1
        numbers = log.append(rows, self._tick, self.outcomes.end)
        for segment in reversed(log.segments):
            if segment.info.last_tick == self._tick:
                segment.info.written_at = self.now
        return numbers

    def record(self, entries: JoinRows) -> Ints:
        """Add to the outcome log. These become the latest entries about the rows they name."""
        numbers = self.add(self.outcomes, entries)
        if entries.size:
            self._point_at(entries, numbers)
            reach = int(entries["prediction_row"].max()), int(entries["label_row"].max())
            for info in (s.info for s in self.outcomes.segments if s.end > numbers[0]):
                info.last_prediction_row = max(info.last_prediction_row, reach[0])
                info.last_label_row = max(info.last_label_row, reach[1])
        return numbers

    def _point_at(self, entries: JoinRows, numbers: Ints) -> None:
        about_prediction = (entries["kind"] <= HELD) | (entries["kind"] == REPLACED)
        rows = np.where(about_prediction, entries["prediction_row"], -1)
        self.predictions.set_entries(rows, numbers)
        self.labels.set_entries(entries["label_row"], numbers)

    def entries_about(self, rows: JoinRows) -> JoinRows:
        """The latest entry about each row; one with no label where there is none."""
        marked = rows["entry"] >= 0
        entries = self.outcomes.take(rows["entry"][marked])
        if marked.all():
            return entries
        if not entries.size:
            return JoinRows(rows.size, {})
        padded = JoinRows.concat([JoinRows(1), entries])
        return padded[np.where(marked, np.cumsum(marked), 0)]

    def oldest(self) -> SegmentLog | None:
        """The side whose first segment was finished longest ago."""
        sides = [log for log in (self.predictions, self.labels) if log.segments]
        return min(sides, key=lambda log: log.segments[0].info.last_tick, default=None)

    def drop_first(self, log: SegmentLog) -> None:
        """Drop a side's oldest segment, and the outcome entries that no row needs any more."""
        dropped = log.segments.pop(0)
        self._drop(dropped)
        # End the segments as old as that one, or a slow log would keep old rows for ever.
        for last in (each.segments[-1] for each in self._logs if each.segments):
            if last.info.first_tick <= dropped.info.last_tick:
                last.seal()
        while self.outcomes.segments:
            info = self.outcomes.segments[0].info
            if (
                info.last_prediction_row >= self.predictions.start
                or info.last_label_row >= self.labels.start
            ):
                break
            self._drop(self.outcomes.segments.pop(0))

    def _drop(self, segment: LogSegment) -> None:
        segment.close()
        if segment.committed:
            self._dropped.append(segment)
        else:
            for path in segment.paths():
                path.unlink()

    def changes(self) -> dict[str, bytes | None]:
        """Make the files durable, then describe them."""
        entries: dict[str, bytes | None] = {_PREFIX + each.name: None for each in self._dropped}
        self._to_delete += [path for segment in self._dropped for path in segment.paths()]
        self._dropped = []
        changed = [segment for segment in self._segments() if segment.changed]
        for path in (path for segment in changed for path in segment.paths()):
            _sync(path)
        if any(segment.info.sealed or not segment.committed for segment in changed):
            _sync(self.directory)
        for segment in changed:
            entries[_PREFIX + segment.name] = codec.encode(segment.info)
            segment.changed, segment.committed = False, True
        return entries

    def committed(self) -> None:
        while self._to_delete:
            self._to_delete.pop().unlink(missing_ok=True)

    def save(self) -> dict[str, Any]:
        logs = {log.name: (log.start, log.end) for log in self._logs}
        return {"tick": self._tick, "logs": logs}

    def restore(self, saved: Mapping[str, Any], entries: Mapping[str, bytes]) -> None:
        self._tick = saved["tick"]
        for log in self._logs:
            log.end, end = saved["logs"][log.name]
            while log.end < end:
                data = entries[f"{_PREFIX}{log.name}-{log.end:015d}"]
                info = msgspec.msgpack.decode(data, type=SegmentInfo)
                log.adopt(info).reopen()
        # Only a state that is whole gets tidied, so a failed start leaves it as it was found.
        for segment in self._segments():
            segment.cut_uncommitted()
        self._delete_strays()
        for segment in self.outcomes.segments:
            for offset in range(0, segment.info.rows, _REPLAY_ROWS):
                replayed = segment.read(slice(offset, offset + _REPLAY_ROWS))
                self._point_at(replayed, np.arange(replayed.size) + segment.start + offset)

    def _delete_strays(self) -> None:
        wanted = {path for segment in self._segments() for path in segment.paths()}
        for log in self._logs:
            for suffix in SUFFIXES:
                for path in set(self.directory.glob(f"{log.name}-{'[0-9]' * 15}{suffix}")) - wanted:
                    path.unlink()

    def close(self) -> None:
        for segment in self._segments():
            segment.close()
        for log in self._logs:
            log.segments.clear()


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
