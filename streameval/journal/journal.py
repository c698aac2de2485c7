"""Decide which rows of a followed file are new, already counted, or edits.

A log and its rewrites and copies form a lineage. Rows are written here as they are counted, and are
read back only when a second file of their lineage appears. Ids are kept only as hashes. A query
knows which of its lines are replaced, so only those are read back.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from streameval.batch import JOIN_ID, Batch, Ints, Mask, Names, Origin, Reading
from streameval.journal.blocks import QUERY_LINE, BlockFile
from streameval.journal.file_comparison import ComparisonState, FileComparison, Matches
from streameval.journal.hashing import with_id_hashes
from streameval.journal.moves import Moves
from streameval.journal.query_edits import ReplacedRows
from streameval.journal.writer import BlockWriter
from streameval.settings import Role, Settings
from streameval.status import Loss
from streameval.utils import codec

_FILE = "streameval.sqlite-rows"
_HEAD, _COMPARISONS, _DEPARTURES = "head", "comparisons", "departures"
_NO_SERIAL = -2  # matches no row in a count window, where -1 stands for none

# Counts a reading, and returns the rows that it admitted, with their known_at and serial.
Count = Callable[[Reading], Batch]


def budget_for_join(settings: Settings) -> int:
    """The journal takes a fifth of --disk-budget."""
    return settings.disk_budget * 4 // 5


class _StoredJournal(msgspec.Struct):
    last_block: int = 0
    compared_block: int = 0  # see `Moves`
    incomplete: set[str] = set()  # lineages that lost rows to the disk budget


class Journal:
    def __init__(self, folder: Path, settings: Settings, entries: Mapping[str, bytes]) -> None:
        decode, parts = msgspec.msgpack.decode, codec.unnest(entries)
        head = decode(entries[_HEAD], type=_StoredJournal) if entries else _StoredJournal()
        self._settings, self._incomplete = settings, head.incomplete
        self._blocks = BlockFile(folder / _FILE, head.last_block)
        self._writer = BlockWriter(self._blocks)
        # By lineage, then by stream.
        self._comparisons: defaultdict[str, dict[str, FileComparison]] = defaultdict(dict)
        for stream, saved in parts.get(_COMPARISONS, {}).items():
            state = decode(saved, type=ComparisonState)
            self._comparisons[state.lineage][stream] = FileComparison(stream, state, self._blocks)
        self._changed: dict[str, FileComparison | None] = {}
        self._replaced: ReplacedRows | None = None
        departures = parts.get(_DEPARTURES, {})
        self._moves = Moves(self._blocks, self._comparisons, head.compared_block, departures)

    def add(self, reading: Reading, source: str, role: Role, count: Count) -> None:
        """Have ``count`` take what is new or edited in a reading."""
        origin = reading.origin
        if reading.parts:
            self._add_files(reading, source, role, count)
        elif origin is None:
            count(reading)
        elif origin.replaced_lines and role == "labels":  # The join finds what they replace.
            count(replace(reading, revised=True, blanks=_blanks_for_query(reading)))
        elif origin.replaced_lines:
            self._add_query_edits(reading, origin, count)
        elif origin.replaced_lines is not None:
            self._record_lines(origin, [count(reading)])
        elif origin.event == "replayed":
            serial = np.full(reading.batch.size, _NO_SERIAL)
            self._writer.add(self._named(reading.batch, role).replace(serial=serial), reading)
        elif origin.event == "gone":
            if role == "predictions":  # The join tells labels apart, whichever file has them.
                self._writer.flush(origin.lineage)
                self._moves.note_gone(origin, source)
        elif origin.event:
            self._forget(origin)
        elif self._is_original(origin):
            self._writer.add(count(reading), reading)
        else:
            self._add_changes(reading, origin, role, count)

    def _is_original(self, origin: Origin) -> bool:
        return origin.stream == origin.lineage and origin.lineage not in self._comparisons

    def _add_files(self, reading: Reading, source: str, role: Role, count: Count) -> None:
        if all(part.origin and self._is_original(part.origin) for part in reading.parts):
            rows = with_id_hashes(count(reading)).replace(id=None, line=None, sample=None)
            for each in reading.by_file(rows):
                self._writer.add(each.batch, each)
        else:
            for each in reading.by_file(reading.batch):
                self.add(each, source, role, count)

    def _add_changes(self, reading: Reading, origin: Origin, role: Role, count: Count) -> None:
        comparison, batch = self._comparison(origin), self._named(reading.batch, role)
        first = batch.size and not comparison.state.readings
        both = Batch.concat([batch, reading.blanks]) if reading.blanks else batch
        matches = comparison.match(with_id_hashes(both), role == "labels")
        addresses, edited = matches.addresses[: batch.size], matches.edited[: batch.size]
        losses = self._losses(reading, origin, comparison.state.related) if first else ()
        reading = replace(comparison.without_repeats(reading), batch=batch, losses=losses)
        reading = replace(reading, blanks=_withdrawals(both, matches))
        for part in self._new_and_edited(reading, addresses, edited, role):
            rows = count(part)
            if part.revised and part.blanks:  # Only a blank that the file holds is a row of it.
                rows = rows.keep(rows.has("label") | (rows["replaces"] >= 0))
            self._writer.add(rows, part)

    def moved(self) -> Iterator[tuple[str, Reading]]:
        """What undoes the double counting of rows that have moved to another file, by source."""
        if self._moves:
            self._writer.flush()
        for move in self._moves.find():
            for rows in self._blocks.rows_at(move.earlier):
                yield move.source, Reading(Batch(0), moved=_as_counted(rows).replace(address=None))
            # A join took the others for repeats, and refused these as conflicts.
            for rows in self._blocks.rows_at(move.edited):
                if JOIN_ID in rows:
                    edits = _as_counted(rows).replace(address=None)
                    yield move.source, Reading(edits, backlog=True, revised=True)

    def _add_query_edits(self, reading: Reading, origin: Origin, count: Count) -> None:
        if self._replaced is None or self._replaced.origin is not origin:
            self._writer.flush(origin.lineage)
            self._replaced = ReplacedRows(origin, self._blocks)
        batch = self._named(reading.batch, "predictions")
        addresses, edited, unchanged = self._replaced.match(with_id_hashes(batch))
        losses = self._losses(reading, origin, True) if (addresses < 0).any() else ()
        reading = replace(reading, batch=batch, losses=losses)
        parts = self._new_and_edited(reading, addresses, edited, "predictions")
        self._record_lines(
            origin, [*map(count, parts), unchanged, self._replaced.set_aside(reading)]
        )

    def _new_and_edited(
        self, reading: Reading, addresses: Ints, edited: Mask, role: Role
    ) -> Iterator[Reading]:
        batch = reading.batch
        new = batch.keep((addresses < 0) & ~edited)
        yield replace(
            reading,
            batch=new,
            duplicates=reading.duplicates + batch.size - new.size - int(edited.sum()),
            ignored_values=reading.ignored_values if new.size or edited.any() else (),
        )
        if edited.any() or reading.blanks:
            yield Reading(
                batch[edited].replace(replaces=addresses[edited]),
                reading.file,
                reading.backlog,
                revised=True,
                earlier=self._rows_at(addresses[edited]) if role == "predictions" else None,
                blanks=reading.blanks,
                origin=reading.origin,
            )

    def _record_lines(self, origin: Origin, parts: list[Batch]) -> None:
        rows = Batch.concat([with_id_hashes(part).replace(id=None) for part in parts])
        if rows.size:
            rows = rows[np.argsort(rows["line"], stable=True)]
            self._writer.add(rows.replace(**{QUERY_LINE: rows.line}), Reading(rows, origin=origin))

    def _comparison(self, origin: Origin) -> FileComparison:
        others = self._comparisons[origin.lineage]
        if origin.stream not in others:
            copied = origin.stream == origin.lineage and any(
                each.state.copy for each in others.values()
            )
            for each in others.values():
                each.unload()
            related = origin.copy or copied
            state = ComparisonState(origin.lineage, origin.copy, related, origin.reordered)
            others[origin.stream] = FileComparison(origin.stream, state, self._blocks)
        self._writer.flush(origin.lineage, but_for=origin.stream)
        self._changed[origin.stream] = others[origin.stream]
        return others[origin.stream]

    def _losses(self, reading: Reading, origin: Origin, related: bool) -> list[Loss]:
        if origin.lineage in self._incomplete:
            detail = (
                f"{reading.file} was rewritten, and its oldest rows were no longer remembered, so "
                "any that it still holds count again; raise --disk-budget"
            )
            return [Loss("journal_full", 1, detail, reading.file)]
        if origin.after_gap and not related:
            detail = f"the log before {reading.file} went before it was seen to end"
            return [Loss("file_gone", 1, detail, reading.file)]
        return []

    def _named(self, batch: Batch, role: Role) -> Batch:
        """As the monitor will name their models."""
        if role == "labels":
            return batch
        return batch.replace(model=Names.filled(batch.model, self._settings.model, batch.size))

    def _rows_at(self, addresses: Ints) -> Batch:
        """The rows as they were counted, in ascending order of their column "address"."""
        return _as_counted(Batch.concat(list(self._blocks.rows_at(np.sort(addresses)))))

    def _forget(self, origin: Origin) -> None:
        if self._comparisons.get(origin.lineage, {}).pop(origin.stream, None):
            self._changed[origin.stream] = None
        if origin.event == "lineage forgotten":
            self._comparisons.pop(origin.lineage, None)
            self._incomplete.discard(origin.lineage)
            self._moves.forget(origin.lineage)
            self._blocks.delete(origin.lineage)

    def changes(self) -> codec.Changes:
        """Make the rows durable, and return the state entries that refer to them."""
        self._writer.flush()
        shrunk = self._blocks.shrink(self._settings.disk_budget - budget_for_join(self._settings))
        self._incomplete |= shrunk
        for lineage, comparisons in self._comparisons.items():
            for stream, comparison in comparisons.items():
                if lineage in shrunk:
                    comparison.unload()
                elif comparison.end_if_idle():
                    self._changed[stream] = comparison
        self._blocks.commit()
        changed, self._changed = self._changed, {}
        encode = msgspec.msgpack.Encoder(order="deterministic").encode
        changes = {
            stream: encode(each.save()) if each else None for stream, each in changed.items()
        }
        changes = codec.nest(_COMPARISONS, changes) | codec.nest(_DEPARTURES, self._moves.changes())
        head = _StoredJournal(self._blocks.last, self._moves.compared_block, self._incomplete)
        return changes | {_HEAD: encode(head)}

    def close(self) -> None:
        self._blocks.close()


def _as_counted(rows: Batch) -> Batch:
    known_at = np.full(rows.size, np.nan) if rows.known_at is None else rows.known_at
    if rows.time is not None:
        known_at = np.fmin(known_at, rows.time)
    return rows.replace(known_at=known_at, id_hash=None, replaces=None)


def _blanks_for_query(edits: Reading) -> Batch | None:
    """A label's earlier self may have a later time, and outrank it unless it is withdrawn.

    A query gives all the labels of an edited id again, so those that still stand come back.
    """
    if edits.batch.time is None:
        return edits.blanks
    blanks = edits.batch.replace(label=None, true_tags=None)
    return Batch.concat([edits.blanks, blanks]) if edits.blanks else blanks


def _withdrawals(labels: Batch, matches: Matches) -> Batch | None:
    """A blank for each label that is withdrawn. One that was blanked replaces its earlier self."""
    if not matches.withdrawn.any():
        return None
    replaces = np.where(labels.has("label"), -1, matches.addresses)
    return labels.replace(label=None, true_tags=None, replaces=replaces)[matches.withdrawn]
