"""Run a query again and again, and hand on each row once and each edit of a row once.

A row is new unless its text has been counted. It is an edit if a counted row with its id has left
the result, which the database is asked. A cursor only makes most polls cheaper: no row is missed
because of it, since the whole result is also read from time to time.
"""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from streameval.batch import Array, Chunk, Mask, Origin, Table, group_rows
from streameval.batch.multiset import Multiset
from streameval.settings import Feed
from streameval.sources.base import POSITION
from streameval.sources.sql.counted_rows import CountedRows
from streameval.sources.sql.database import Database, FetchedRows, Transaction
from streameval.sources.sql.query import BadQuery, Columns, SqlQuery, Unavailable
from streameval.utils.codec import Changes

logger = logging.getLogger(__name__)

MAX_ROWS = 100_000_000
MAX_ROWS_PER_ID = 1000  # An id with more names something else than a row, such as a user.
_LOOKUP_ROWS = 10_000


class PollStep(NamedTuple):
    chunks: list[Chunk]
    changes: Changes  # to be committed with the counts of the chunks
    last: bool = False  # of its poll


class _PollPosition(msgspec.Struct):
    next_line: int = 1
    columns: tuple[str, ...] = ()
    has_id: bool = False
    polled_at: float | None = None  # when the last complete poll began
    query: int = 0  # a hash of the query and cursor of that poll
    since: Any = None  # no row with a lower cursor was still to be committed


class _SeenCursor(NamedTuple):
    """A cursor that was seen, and the transactions that may still commit a lower one."""

    value: Any
    awaited: frozenset[str]


class _PolledRows(NamedTuple):
    lines: list[bytes]
    ids: Array  # hashes, or 0
    contents: Array

    @classmethod
    def of(cls, block: FetchedRows) -> "_PolledRows":
        contents = np.fromiter(map(xxh3_64_intdigest, block.lines), np.uint64, len(block.lines))
        ids = _hashes(block.ids) if block.ids else np.zeros_like(contents)
        return cls(block.lines, ids, contents)

    def keep(self, mask: Mask) -> "_PolledRows":
        if mask.all():
            return self
        return _PolledRows(
            list(compress(self.lines, mask.tolist())), self.ids[mask], self.contents[mask]
        )


class Poller:
    def __init__(
        self,
        feed: Feed,
        key: str,
        query: SqlQuery,
        database: Database,
        entries: Mapping[str, bytes],
    ) -> None:
        self._feed, self._key, self._database = feed, key, database
        self._query_hash = xxh3_64_intdigest(ascii((query.text, query.cursor)).encode())
        self._counted = CountedRows(entries)
        self._position = _PollPosition()
        if POSITION in entries:
            self._position = msgspec.msgpack.decode(entries[POSITION], type=_PollPosition)
        if not self.has_worked:
            self._position.since = None
        self._newest: Any = None
        self._mark: _SeenCursor | None = None
        self._interrupted = True
        self._warned = False

    @property
    def has_worked(self) -> bool:
        """Whether this query has ever been read to its end."""
        return self._position.query == self._query_hash

    @property
    def has_cursor(self) -> bool:
        return self._position.since is not None

    def poll(self, whole: bool) -> Iterator[PollStep]:
        """Every step that is yielded stands, even if the poll then fails."""
        started, position, counted = time.time(), self._position, self._counted
        # Rows that came during an outage or a restart may be as old as the poll before it.
        age = {"backlog": True, "written_at": position.polled_at} if self._interrupted else {}
        self._interrupted = True
        counted.settle()
        unseen, edited_ids = Multiset(counted.rows["content"]), set[int]()
        with self._database.read(None if whole else position.since) as transaction:
            self._check(transaction.columns)
            self._await(transaction.others)
            for block in transaction.rows():
                rows = _PolledRows.of(block)
                new = (unseen.take(rows.contents) < 0) & _not_among(rows.ids, edited_ids)
                if block.ids and counted.rows.size and new.any():
                    ids = dict(compress(zip(rows.ids.tolist(), block.ids, strict=True), new))
                    for edits, replaced in self._edits(transaction, ids):
                        edited_ids.update(edits.ids.tolist())
                        yield self._hand_on(transaction, edits, replaced, age)
                    new &= _not_among(rows.ids, edited_ids)
                # Rows come in the order of their cursor, but some may have none.
                cursors = (each for each in reversed(block.cursors) if each is not None)
                self._newest = next(cursors, self._newest)
                yield self._hand_on(transaction, rows.keep(new), counted.rows[:0], age)
        if whole:
            counted.note_gone(~unseen.taken)
        self._move_cursor()
        position.polled_at, position.query, self._interrupted = started, self._query_hash, False
        yield self._step([])._replace(last=True)

    def _check(self, columns: Columns) -> None:
        position, has_id = self._position, columns.id is not None
        if self._feed.role == "predictions":
            changed = columns.names != position.columns and self._counted.rows.size
            if changed and not (has_id and position.has_id):
                raise BadQuery(
                    "the query's columns have changed, and rows with no id cannot be told from "
                    "those already counted; select the columns "
                    f"{', '.join(position.columns)} again, or start afresh with --reset"
                )
            if not (has_id or self._warned):
                self._warned = True
                logger.warning(
                    "%s: no column is an id, so an edited row would count as a new one; "
                    "select the table's key AS id",
                    self._feed.source,
                )
        position.columns, position.has_id = columns.names, has_id

    def _edits(
        self, transaction: Transaction, ids: dict[int, Any]
    ) -> Iterator[tuple[_PolledRows, Table]]:
        """All rows of the ids that have lost a counted row, and the rows that they replace."""
        counted = self._counted.with_ids(np.array([id for id in ids if id], np.uint64))
        for old in _in_lookups(counted):
            blocks = list(transaction.rows(ids=[ids[id] for id in np.unique(old["id"]).tolist()]))
            lines = [line for block in blocks for line in block.lines]
            rows = _PolledRows.of(FetchedRows(lines, [id for block in blocks for id in block.ids]))
            lost = old["id"][Multiset(np.sort(rows.contents)).take(old["content"]) < 0]
            if (edits := rows.keep(np.isin(rows.ids, lost))).lines:
                replaced = old.keep(np.isin(old["id"], edits.ids))
                yield edits, replaced[replaced["number"].argsort()]

    def _hand_on(
        self, transaction: Transaction, rows: _PolledRows, replaced: Table, age: Mapping[str, Any]
    ) -> PollStep:
        if not rows.lines:
            return self._step([])
        position = self._position
        if self._counted.size + len(rows.lines) - len(replaced) > MAX_ROWS:
            raise Unavailable(
                f"the query has given over {MAX_ROWS:,} rows; limit it to recent ones with WHERE"
            )
        first, position.next_line = position.next_line, position.next_line + len(rows.lines)
        self._counted.add(first, rows.ids, rows.contents, replaced["number"])
        # The journal keeps predictions so that an edit can retract them. The join keeps labels.
        origin = None
        if len(replaced):
            ids, places = np.unique(rows.ids, return_index=True)
            lines = replaced["number"], first + places[ids.searchsorted(replaced["id"])]
            old, new = (tuple(each.tolist()) for each in lines)
            origin = Origin(self._key, self._key, replaced_lines=old, next_lines=new)
        elif position.has_id and self._feed.role == "predictions":
            origin = Origin(self._key, self._key, replaced_lines=())
        name, chunk = self._feed.source, transaction.chunk(rows.lines)
        return self._step(
            [replace(chunk, stream=name, file=name, first_line=first, origin=origin, **age)]
        )

    def _step(self, chunks: list[Chunk]) -> PollStep:
        position = msgspec.msgpack.encode(self._position)
        return PollStep(chunks, self._counted.changes() | {POSITION: position})

    def _await(self, others: frozenset[str]) -> None:
        if self._mark:
            self._mark = self._mark._replace(awaited=self._mark.awaited & others)
        elif self._newest is not None:
            self._mark = _SeenCursor(self._newest, others)

    def _move_cursor(self) -> None:
        """A mark holds once a poll has begun after all of its transactions ended."""
        if self._position.since is None:
            self._position.since = self._newest
        elif self._mark and not self._mark.awaited:
            self._position.since, self._mark = self._mark.value, None


def _hashes(ids: Sequence[Any]) -> Array:
    """0 for an id that is null or empty."""
    if set(map(type, ids)) != {bytes}:
        ids = [id if type(id) is bytes else b"" if id is None else str(id).encode() for id in ids]
    hashes = np.fromiter(map(xxh3_64_intdigest, ids), np.uint64, len(ids))
    return np.where(hashes == xxh3_64_intdigest(b""), np.uint64(0), hashes)


def _not_among(hashes: Array, others: set[int]) -> Mask:
    if not others:
        return np.ones(len(hashes), bool)
    return np.array([each not in others for each in hashes.tolist()])


def _in_lookups(rows: Table) -> Iterator[Table]:
    """Parts of about `_LOOKUP_ROWS` rows, with all rows of an id in one part."""
    _, which, sizes = np.unique(rows["id"], return_inverse=True, return_counts=True)
    usable = sizes <= MAX_ROWS_PER_ID
    parts = np.where(usable, np.cumsum(sizes * usable) // _LOOKUP_ROWS, -1)[which]
    return (rows[own] for part, own in group_rows(parts) if part >= 0)
