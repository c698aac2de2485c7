"""What is asked of a database, and the SQL that all of them share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from streameval.batch import CHUNK_BYTES, Chunk
from streameval.formats.syntax.json_split import LINE_BREAKS_TO_SPACES
from streameval.sources.sql.query import Columns

_FIRST_ROWS = 100
_MOST_ROWS = 50_000


class FetchedRows(NamedTuple):
    lines: list[bytes]  # each row's text, which stays the same for as long as the row does
    # These are for `watch` alone, and are as `Transaction.rows` takes them.
    ids: Sequence[Any] = ()
    cursors: Sequence[Any] = ()


class Transaction(Protocol):
    """The query's result at one moment, however often it is read."""

    columns: Columns
    others: frozenset[str]  # the transactions that were open just before that moment

    def rows(self, ids: Sequence[Any] = ()) -> Iterator[FetchedRows]:
        """The rows that were asked for, or else all that have one of some of their ``ids``."""

    def chunk(self, lines: list[bytes]) -> Chunk:
        """Some rows' lines in a form that formats read. The caller says where they are from."""


class Database(Protocol):
    def read(self, since: Any = None) -> AbstractContextManager[Transaction]:
        """Connect, read-only. For all rows, or those from a cursor on. Raises `Unavailable`."""

    def cancel(self) -> None:
        """End any running query. Any thread may call it."""


def column(name: str) -> str:
    return 'streameval_row."' + name.replace('"', '""') + '"'


def select(what: str, relation: str, condition: str = "", order: str | None = None) -> str:
    clauses = (
        f"SELECT {what} FROM {relation} AS streameval_row",
        condition and f"WHERE {condition}",
        order and f"ORDER BY {column(order)}",
    )
    return " ".join(filter(None, clauses))


def json_chunk(lines: list[bytes]) -> Chunk:
    data = b"\n".join([*lines, b""])
    if data.count(b"\n") != len(lines):  # A json column keeps its line breaks.
        data = b"".join(line.translate(LINE_BREAKS_TO_SPACES) + b"\n" for line in lines)
    return Chunk(data, "", "", lines=len(lines), from_query=True)


def in_blocks(fetch: Callable[[int], FetchedRows]) -> Iterator[FetchedRows]:
    """Fetch about `CHUNK_BYTES` at a time, however wide the rows are."""
    wanted = _FIRST_ROWS
    while (block := fetch(wanted)).lines:
        yield block
        if len(block.lines) < wanted:
            return
        fitting = wanted * CHUNK_BYTES * 0.9 // sum(map(len, block.lines))
        wanted = int(max(1, min(fitting, 100 * wanted, _MOST_ROWS)))
