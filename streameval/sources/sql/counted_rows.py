"""The rows of a query that have been handed on: for each, a number and two 64-bit hashes.

That is 24 bytes a row in memory. They are stored as a log of additions and removals.
"""

import time
from collections.abc import Mapping

import numpy as np

from streameval.batch import Array, Ints, Mask, Table
from streameval.utils import codec
from streameval.utils.codec import Changes

# A table may be emptied and loaded again, so a row is remembered for a while after it has gone.
FORGET_SECONDS = 86_400.0
_ENTRY = "rows "
_SPARE_ENTRIES = 1000
_ROWS_PER_SPARE_ENTRY = 1000
_REWRITTEN_ROWS = 2**20  # in each entry
_FILTER_BITS = 22
_NO_NUMBERS = np.zeros(0, np.int64)


def _table(number: Ints, id: Array, content: Array) -> Table:
    return Table(len(number), {"number": number, "id": id, "content": content})


_NO_ROWS = _table(_NO_NUMBERS, np.zeros(0, np.uint64), np.zeros(0, np.uint64))


class CountedRows:
    """What is added or removed shows in `rows` only after the next `settle`."""

    def __init__(self, entries: Mapping[str, bytes]) -> None:
        self.rows = _NO_ROWS  # in order of content
        self._keys = [key for key in entries if key.startswith(_ENTRY)]
        self._next_key = max((int(key.removeprefix(_ENTRY)) for key in self._keys), default=0) + 1
        stored = [codec.decode(entries[key]) for key in self._keys]
        self._added = [_table(*columns) for *columns, _ in stored]
        self._removed = [removed for *_, removed in stored]
        self._stored_rows = sum(map(len, self._added))
        self._changes: Changes = {}
        self._gone, self._forget_at = _NO_NUMBERS, 0.0

    @property
    def size(self) -> int:
        return self.rows.size + sum(map(len, self._added)) - sum(map(len, self._removed))

    def add(self, first: int, ids: Array, contents: Array, replaced: Ints = _NO_NUMBERS) -> None:
        self._added.append(_table(np.arange(first, first + len(ids)), ids, contents))
        self._removed += [replaced] if len(replaced) else []
        self._store(self._added[-1], replaced)

    def settle(self) -> None:
        rows, added = self.rows, Table.concat(self._added)
        if added.size:
            added = added[np.argsort(added["content"])]
            at = rows["content"].searchsorted(added["content"])
            rows = _table(*(np.insert(rows[name], at, added[name]) for name in rows.columns))
        if self._removed:
            rows = rows.keep(~np.isin(rows["number"], np.concatenate(self._removed)))
        self.rows, self._added, self._removed = rows, [], []
        spare = _SPARE_ENTRIES + rows.size // _ROWS_PER_SPARE_ENTRY
        if len(self._keys) > spare or self._stored_rows > 2 * rows.size:
            self._changes |= dict.fromkeys(self._keys)
            self._keys, self._stored_rows = [], 0
            for start in range(0, rows.size, _REWRITTEN_ROWS):
                self._store(rows[start : start + _REWRITTEN_ROWS], _NO_NUMBERS)

    def with_ids(self, ids: Array) -> Table:
        # A table of the low bits rules out nearly all rows, far sooner than sorting would.
        low, possible = np.uint64(2**_FILTER_BITS - 1), np.zeros(2**_FILTER_BITS, bool)
        possible[(ids & low).view(np.int64)] = True
        rows = self.rows[possible[(self.rows["id"] & low).view(np.int64)]]
        return rows.keep(np.isin(rows["id"], ids))

    def note_gone(self, gone: Mask) -> None:
        """These of `rows` are not in the whole result. Forget those that have long been so."""
        numbers = self.rows["number"][gone]
        self._gone = self._gone[np.isin(self._gone, numbers)]
        if time.monotonic() >= self._forget_at:
            if len(self._gone):
                self._removed.append(self._gone)
                self._store(_NO_ROWS, self._gone)
            self._gone, self._forget_at = numbers, time.monotonic() + FORGET_SECONDS

    def changes(self) -> Changes:
        changes, self._changes = self._changes, {}
        return changes

    def _store(self, rows: Table, removed: Ints) -> None:
        self._keys.append(key := f"{_ENTRY}{self._next_key}")
        self._changes[key] = codec.encode([*rows.columns.values(), removed])
        self._next_key += 1
        self._stored_rows += rows.size
