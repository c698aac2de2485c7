"""A table's columns by the names that people give: any case, and dotted paths into JSON."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from streameval.batch import Floats, Mask, Names
from streameval.formats.cells import arrays, convert, json_values
from streameval.formats.cells.arrays import Array
from streameval.formats.cells.convert import BadCells
from streameval.formats.fields import one_hot
from streameval.formats.table import Numbers, RecordTable
from streameval.formats.usual_names import normalised

EXTRAS = "fields"  # where Client puts a caller's own fields, so that none is taken for a usual one
_FIRST_ROWS = 5


def dotted(name: str) -> str:
    """
    >>> dotted("outputs[0].score")
    'outputs.0.score'
    """
    return re.sub(r"\[(-?\d+)\]", r".\1", name)


class FieldView:
    """Loads each column once."""

    def __init__(self, table: RecordTable) -> None:
        self.table = table
        self._columns: dict[str, Array | None] = {}
        self._numbers: dict[str, Numbers | None] = {}
        self._names: dict[str, tuple[Names, BadCells | None]] = {}

    def find(self, name: str) -> str | None:
        """The path that a user's name for a field means here, if these records have it."""
        if name in self.table.keys:
            return name
        for path in self.table.example:
            if normalised(path) == normalised(name):
                return path
        if name.endswith("*"):
            return None if self.column(name) is None else name
        nested = (path for path in (dotted(name), f"{EXTRAS}.{dotted(name)}") if "." in path)
        return next(
            (p for p in nested if self.column(p) is not None and self.filled(p).any()), None
        )

    def column(self, path: str) -> Array:
        if path not in self._columns:
            column = self.table.load(path)
            if column is None and path.endswith("*"):
                column = one_hot.from_columns(path, self.table.keys, self.table.load)
            elif column is None and (parent := self._parent(path)):
                outer = self.column(parent)
                step = path[len(parent) + 1 :]
                column = None if outer is None else json_values.child(convert.as_text(outer), step)
            self._columns[path] = column
        return self._columns[path]

    def _parent(self, path: str) -> str:
        """The path of the object that holds a field, whose own key may have dots in it."""
        for at, letter in enumerate(path):
            outer = self.table.example.get(path[:at]) if letter == "." else None
            if isinstance(outer, dict) and path[at + 1 :] in outer:
                return path[:at]
        return path.rpartition(".")[0]

    def names(self, path: str) -> tuple[Names, BadCells | None]:
        if path not in self._names:
            self._names[path] = convert.names(self.column(path), self.table.decimal_comma)
        return self._names[path]

    def parsed_numbers(self, path: str) -> Numbers | None:
        if path not in self._numbers:
            self._numbers[path] = self.table.numbers(path)
        return self._numbers[path]

    def numbers(self, path: str) -> Floats:
        if (parsed := self.parsed_numbers(path)) and not parsed.keys:
            return parsed.values
        return convert.numbers(self.column(path), self.table.decimal_comma)

    def filled(self, path: str) -> Mask:
        """Which rows have any value."""
        return arrays.filled(convert.as_text(self.column(path)))

    def cell(self, path: str, row: int) -> bytes:
        return bytes(convert.as_text(self.column(path).slice(row, 1))[0].as_py())

    def first(self, path: str) -> str:
        """A value from the first rows, as text. A typed table's example holds only stand-ins."""
        if (column := self.column(path)) is None:
            return ""
        cells = convert.as_text(column.slice(0, _FIRST_ROWS)).to_pylist()
        return str(next(filter(None, cells), b""), errors="replace")

    def keep(self, rows: Mask) -> FieldView:
        if rows.all():
            return self
        positions = arrays.from_numpy(np.flatnonzero(rows))

        def load(path: str) -> Array | None:
            return None if (column := self.column(path)) is None else column.take(positions)

        lines = self.table.lines[rows]
        return FieldView(replace(self.table, lines=lines, load=load, numbers=lambda path: None))
