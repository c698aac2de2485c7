"""Columns of names, and dictionaries that give names codes which never change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from streameval.batch.arrays import (
    Array,
    Mask,
    Rows,
    bincount,
    distinct,
    group_rows,
    lowest,
    recode,
)

# The code of a name that a full dictionary had no room for.
OVERFLOW = -2


class Names(Struct, frozen=True):
    """A column of names: ``values[codes[row]]``, with code -1 where a row has none.

    Values are distinct and already folded by `class_name`. Some may go unused.
    """

    codes: NDArray[np.int32]
    values: tuple[str, ...]

    @classmethod
    def folded(cls, codes: Array, names: Sequence[str | None]) -> Names:
        """Build a column from names that may repeat or be None."""
        positions: dict[str, int] = {}
        recode = [-1 if n is None else positions.setdefault(n, len(positions)) for n in names]
        if len(positions) == len(names):
            return cls(codes.astype(np.int32, copy=False), tuple(positions))
        return cls(np.array([*recode, -1], np.int32).take(codes), tuple(positions))

    @classmethod
    def constant(cls, name: str | None, size: int) -> Names:
        if name is None:
            return cls(np.full(size, -1, np.int32), ())
        return cls(np.zeros(size, np.int32), (name,))

    @classmethod
    def filled(cls, column: Names | None, name: str, size: int) -> Names:
        """The column with ``name`` in every row that has none."""
        if column is None:
            return cls.constant(name, size)
        if column.is_complete:
            return column
        codes = np.where(column.codes < 0, len(column.values), column.codes)
        return cls.folded(codes, [*column.values, name])

    @classmethod
    def concat(cls, columns: Sequence[Names]) -> Names:
        values = columns[0].values
        if all(column.values == values for column in columns):
            return cls(np.concatenate([column.codes for column in columns]), values)
        values = tuple(dict.fromkeys(name for column in columns for name in column.values))
        positions = {name: code for code, name in enumerate(values)}
        codes = [column.lookup([positions[n] for n in column.values], -1) for column in columns]
        return cls(np.concatenate(codes, dtype=np.int32), values)

    def __getitem__(self, rows: Rows) -> Names:
        return Names(self.codes[rows], self.values)

    @property
    def is_complete(self) -> bool:
        """Whether every row has a name."""
        return not len(self.codes) or lowest(self.codes) >= 0

    def where(self, test: Callable[[str], bool]) -> Mask:
        """The rows whose name passes a test, which runs once for each of ``values``."""
        passed = list(map(test, self.values))
        if passed.count(True) == 1:  # Comparing is several times quicker than looking up.
            return np.asarray(self.codes == passed.index(True))
        return self.lookup(passed, False)

    def lookup(self, per_value: Sequence[Any], missing: Any) -> Array:
        """Spread one entry per value over the rows."""
        return np.array([*per_value, missing]).take(self.codes)

    def pairwise(self, other: Names, test: Callable[[str, str], bool]) -> Mask:
        """Test each row's two names, once for each distinct pair. No name may be missing."""
        width = len(other.values)
        pairs, places = distinct(self.codes * np.int64(width) + other.codes)
        names = ((self.values[at // width], other.values[at % width]) for at in pairs.tolist())
        return np.array([test(*each) for each in names], bool).take(places)

    def counts(self) -> list[int]:
        """The number of rows that have each of ``values``."""
        return list(bincount(self.codes + 1, size=len(self.values) + 1)[1:].tolist())

    def compact(self) -> Names:
        """The same column without unused values."""
        used = self.counts()
        if all(used):
            return self
        names = [name if count else None for name, count in zip(self.values, used, strict=True)]
        return Names.folded(self.codes, names)

    def groups(self) -> Iterator[tuple[str | None, Rows]]:
        """Each name in use, with its rows in their order."""
        for code, rows in group_rows(self.codes):
            yield (self.values[code] if code >= 0 else None), rows

    def to_list(self) -> list[str | None]:
        names = (*self.values, None)
        return [names[code] for code in self.codes.tolist()]


class NameDictionary:
    """Gives each name a code, in order of first use.

    >>> dictionary = NameDictionary(["cat"])
    >>> codes = dictionary.encode(Names(np.array([0, -1, 2], np.int32), ("dog", "eel", "cat")))
    >>> codes.tolist(), dictionary.decode(codes).to_list()
    ([1, -1, 0], ['dog', None, 'cat'])
    """

    def __init__(self, names: Iterable[str] = (), limit: int | None = None) -> None:
        self.names = list(names)
        self.codes = {name: code for code, name in enumerate(self.names)}
        self._limit = limit
        # Consecutive batches mostly have the same values, so the last lookup table is kept.
        self._last: tuple[tuple[str, ...], Array] = ((), np.array([-1], np.int8))

    def __len__(self) -> int:
        return len(self.names)

    def code(self, name: str) -> int:
        if name not in self.codes:
            if len(self.names) == self._limit:
                return OVERFLOW
            self.codes[name] = len(self.names)
            self.names.append(name)
        return self.codes[name]

    def encode(self, column: Names) -> Array:
        """Codes in the narrowest type that also holds one more, with -1 where a row has none."""
        values, table = self._last
        if column.values != values:
            if not all(name in self.codes for name in column.values):
                column = column.compact()
            codes = [*map(self.code, column.values), -1]
            table = np.array(codes, np.min_scalar_type(-2 - len(self)))
            self._last = column.values, table
        return recode(table[:-1], column.codes) if column.is_complete else table.take(column.codes)

    def decode(self, codes: Array) -> Names:
        """The column, with every name as a value. `Names.compact` drops the unused ones."""
        return Names(np.maximum(codes, -1, dtype=np.int32), tuple(self.names))
