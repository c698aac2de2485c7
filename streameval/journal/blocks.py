"""The journal on disk: blocks of counted rows, in an SQLite file of their own.

Blocks are committed just before the state that names the last of them, and any later ones are
deleted on opening. A row's address is its block's number and its position there.
"""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_digest

from streameval.batch import Batch, Ints, group_rows
from streameval.errors import StateError
from streameval.journal import encoding

QUERY_LINE = "query_line"  # a column of a query's rows, which are stored in its order
FILTERED = "(filtered)"  # among the reasons why records were set aside
_ROW_BITS = 32
_SCHEMA = """
    PRAGMA page_size = 65536;
    PRAGMA cache_size = 16;
    PRAGMA secure_delete = OFF;
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = TRUNCATE;
    CREATE TABLE IF NOT EXISTS blocks (
        number INTEGER PRIMARY KEY, lineage TEXT, stream TEXT, last_line INTEGER,
        checksum BLOB, data BLOB
    );
    CREATE INDEX IF NOT EXISTS by_lineage ON blocks (lineage, last_line);
"""


class RowBlock(NamedTuple):
    # A column "replaces" holds the addresses of the rows that these are edits of. With no other
    # column, it holds those of rows that have moved to another file.
    rows: Batch
    set_aside: dict[str, int]  # how many records were rejected or filtered, by reason


def block_of(addresses: Ints) -> Ints:
    return addresses >> _ROW_BITS


class BlockFile:
    def __init__(self, path: Path, last: int) -> None:
        self._path, self.last = path, last
        if not last:
            for each in (path, path.with_name(path.name + "-journal")):
                each.unlink(missing_ok=True)
            path.touch(mode=0o600)
        elif not path.exists():
            raise self._damaged("is missing")
        # The pipeline may be built in one thread and run in another.
        self._database = sqlite3.connect(path, check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._database.execute("DELETE FROM blocks WHERE number > ?", (last,))

    def append(self, lineage: str, stream: str, block: RowBlock) -> None:
        data = encoding.encode(block.rows, block.set_aside)
        self.last += 1
        last_line = int(block.rows[QUERY_LINE][-1]) if QUERY_LINE in block.rows else None
        row = (self.last, lineage, stream, last_line, xxh3_64_digest(data), data)
        self._database.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?, ?)", row)

    def written_by_others(self, lineage: str, stream: str, after: int) -> Iterator[RowBlock]:
        query = "SELECT number FROM blocks WHERE lineage = ? AND number > ? AND stream != ?"
        numbers = self._database.execute(query, (lineage, after, stream)).fetchall()
        return (self.read(number) for (number,) in sorted(numbers))

    def newest_first(self, lineage: str | None = None) -> Iterator[tuple[int, str, str]]:
        """The number, lineage and stream of each block that came from a file."""
        own, values = ("", ()) if lineage is None else ("lineage = ? AND", (lineage,))
        query = f"SELECT number, lineage, stream FROM blocks WHERE {own} last_line IS NULL"
        return self._database.execute(f"{query} ORDER BY number DESC", values)

    def rows_at(self, addresses: Ints) -> Iterator[Batch]:
        """The rows that are still kept, block by block."""
        for number, rows in group_rows(block_of(addresses)):
            if (block := self.read(number).rows).size:
                yield block[addresses[rows] - (number << _ROW_BITS)]

    def rows_of_lines(self, lineage: str, lines: Ints) -> Iterator[Batch]:
        """The rows that are still kept from these ascending lines of a query, block by block."""
        query = (
            "SELECT number, last_line FROM blocks WHERE lineage = ? AND last_line >= ? "
            "AND number > ? ORDER BY last_line, number LIMIT 1"
        )
        number = 0
        while len(lines) and (
            found := self._database.execute(query, (lineage, int(lines[0]), number)).fetchone()
        ):
            number, last_line = found
            rows = self.read(number).rows
            yield rows[np.isin(rows[QUERY_LINE], lines)]
            lines = lines[lines >= last_line]  # One line's rows may go on in the next block.

    def read(self, number: int) -> RowBlock:
        query = "SELECT checksum, data FROM blocks WHERE number = ?"
        if (found := self._database.execute(query, (number,)).fetchone()) is None:
            return RowBlock(Batch(0), {})
        if not isinstance(found[1], bytes) or xxh3_64_digest(found[1]) != found[0]:
            raise self._damaged("is not as it was written")
        rows, set_aside = encoding.decode(found[1])
        addresses = np.arange(rows.size) + (number << _ROW_BITS)
        return RowBlock(rows.replace(address=addresses), set_aside)

    def delete(self, lineage: str, keep_stream: str = "") -> None:
        query = "DELETE FROM blocks WHERE lineage = ? AND stream != ?"
        self._database.execute(query, (lineage, keep_stream))

    def shrink(self, budget_bytes: int) -> set[str]:
        """Delete the oldest blocks if the file is over its budget. Returns their lineages."""
        lineages: set[str] = set()
        if self._used_bytes() > budget_bytes:
            oldest = "SELECT number, lineage FROM blocks ORDER BY number LIMIT 1"
            while self._used_bytes() > 0.9 * budget_bytes and (
                found := self._database.execute(oldest).fetchone()
            ):
                self._database.execute("DELETE FROM blocks WHERE number = ?", found[:1])
                lineages.add(found[1])
        return lineages

    def _used_bytes(self) -> int:
        pages, free, size = (
            self._database.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)

    def commit(self) -> None:
        self._database.commit()

    def close(self) -> None:
        self._database.close()

    def _damaged(self, how: str) -> StateError:
        return StateError(
            f"the state in {self._path.parent} is damaged: {self._path.name} {how}. "
            "Restore the folder from a backup, or start afresh with --reset"
        )
