"""An SQLite file, opened read-only."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

import msgspec

from streameval.batch import Chunk
from streameval.errors import SettingsError
from streameval.sources.sql.database import (
    FetchedRows,
    Transaction,
    column,
    in_blocks,
    json_chunk,
    select,
)
from streameval.sources.sql.query import ONLY_READS, BadQuery, SqlQuery, Unavailable

_RENAMED_TWIN = re.compile(r":\d+$")  # as a subquery names its second column "id"
_NEEDS_ESCAPE = re.compile(r'[\\"\x00-\x1f]')  # which msgspec refuses in a field's name
_STEPS_BETWEEN_CHECKS = 1_000_000
_encode = msgspec.json.Encoder().encode


class Sqlite:
    def __init__(self, url: str, query: SqlQuery, follow: bool) -> None:
        host, _, path = url.partition("://")[2].partition("/")
        if host or not path:
            raise SettingsError(f"write {url} as sqlite:///relative.db or sqlite:////absolute.db")
        self._path, self._query, self._follow = Path(path).expanduser(), query, follow
        self._cancelled = False

    @contextmanager
    def read(self, since: Any = None) -> Iterator[Transaction]:
        address = f"{self._path.absolute().as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as connection:
                connection.text_factory = partial(str, encoding="utf-8", errors="replace")
                connection.set_progress_handler(lambda: self._cancelled, _STEPS_BETWEEN_CHECKS)
                yield _SqliteTransaction(connection, self._query, self._follow, since)
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def cancel(self) -> None:
        self._cancelled = True

    def _explained(self, error: sqlite3.Error) -> Unavailable:
        kind, option = getattr(error, "sqlite_errorname", None), f"{self._query.prefix}query"
        if kind == "SQLITE_CANTOPEN":
            hint = "" if self._path.is_absolute() else "; an absolute path follows four slashes"
            return Unavailable(f"cannot open {self._path.absolute()}{hint}")
        # SQLite has one code for every fault of a query.
        if kind is None or "syntax error" in str(error):
            return BadQuery(f"{option} is refused: {str(error).rstrip('.')}; {ONLY_READS}")
        if kind == "SQLITE_ERROR" and not str(error).startswith("no such table"):
            return BadQuery(f"{option} failed: {error}")
        return Unavailable(str(error))


class _SqliteTransaction:
    others = frozenset[str]()  # Writers take turns.

    def __init__(
        self, connection: sqlite3.Connection, query: SqlQuery, follow: bool, since: Any
    ) -> None:
        self._connection, self._relation = connection, query.subquery
        connection.execute("BEGIN")
        empty = connection.execute(select("*", self._relation) + " LIMIT 0")
        self.columns = query.columns(
            [_RENAMED_TWIN.sub("", name) for name, *_ in empty.description]
        )
        names, self._id, cursor = self.columns
        self._key_positions = [names.index(n) if follow and n else -1 for n in (self._id, cursor)]
        fields = {f"c{at}": _NEEDS_ESCAPE.sub(" ", name) for at, name in enumerate(names)}
        self._record = msgspec.defstruct("Record", list(fields), rename=fields, gc=False)
        self._is_recent = f"{column(cursor)} >= :since" if cursor and since is not None else ""
        self._values = {"since": since}
        # With no write-ahead log a reader blocks writers, and a copy takes the least time.
        self._copied = connection.execute("PRAGMA journal_mode").fetchone() != ("wal",)
        if self._copied:
            condition = self._is_recent
            if condition and self._id:  # The other rows of their ids show which are edits.
                ids = select(column(self._id), self._relation, condition)
                condition += f" OR {column(self._id)} IN ({ids})"
            rows = select("*", self._relation, condition)
            connection.execute(f"CREATE TEMP TABLE streameval AS {rows}", self._values)
            connection.execute("COMMIT")
            self._relation = "temp.streameval"

    def rows(self, ids: Sequence[Any] = ()) -> Iterator[FetchedRows]:
        condition, order = self._is_recent, self.columns.cursor
        if ids and self._id:
            condition = f"{column(self._id)} IN ({','.join('?' * len(ids))})"
            if self._copied:
                name = column(self._id).partition(".")[2]
                self._connection.execute(
                    f"CREATE INDEX IF NOT EXISTS temp.id ON streameval({name})"
                )
        statement = select("*", self._relation, condition, order)
        cursor = self._connection.execute(statement, ids or self._values)

        def fetch(count: int) -> FetchedRows:
            rows = cursor.fetchmany(count)
            keys = ([row[at] for row in rows] if at >= 0 else () for at in self._key_positions)
            return FetchedRows(list(map(_encode, starmap(self._record, rows))), *keys)

        return in_blocks(fetch)

    def chunk(self, lines: list[bytes]) -> Chunk:
        return json_chunk(lines)
